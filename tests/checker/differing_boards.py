"""Seeded boards on which two readers might differ: nasty ones, with sections 7 and 9 added."""

import random

from core.nasty_boards import AUTHORS, LABELS, _Generator
from support.walls import key_of, time_text

_MANGLED_WITH = [b"", b" ", b"\n", b"\xff", b"\xc2\xa0", b"[bk1", b"]", b"0", b"\xf0\x9f\x9a"]


def differing_board(seed):
    """The board's bytes, the reader's clock in milliseconds, and the id to pin or None."""
    data, now_ms, pinned = (_Later if seed % 3 else _Generator)(seed).board()
    return _mangled(data, random.Random(seed)) if seed % 4 == 0 else data, now_ms, pinned


def _mangled(data, dice):
    """As a board's operator or a copy might: lines are dropped, swapped, doubled or changed."""
    lines = data.split(b"\n")
    for _ in range(dice.randint(1, 3)):
        at, other = dice.randrange(len(lines)), dice.randrange(len(lines))
        line, cut = lines[at], dice.randint(0, len(lines[at]))
        match dice.randrange(4):
            case 0:
                lines[at] = b""
            case 1:
                lines[at], lines[other] = lines[other], line
            case 2:
                lines.insert(other, line)
            case _:
                lines[at] = line[:cut] + dice.choice(_MANGLED_WITH) + line[cut + 1 :]
    return b"\n".join(lines)


class _Later(_Generator):
    """Its model takes these fields and kinds for unknown ones, which keeps its log right."""

    def __init__(self, seed):
        super().__init__(seed)
        self.approving, self.moving = self.pick([0.05, 0.15]), self.pick([0, 0.01, 0.04])

    def step(self):
        if self.chance(self.approving):
            said = self.pick([True] * 5 + [False] * 2 + [None, 1, "true"])
            label = self.pick(self.labels * 4 + ["", 7, None])
            self.send(self.pick(AUTHORS), "approval", {"task": label, "approved": said}, None)
        elif self.model.board and self.chance(self.moving):
            self.move()
        else:
            super().step()

    def move(self):
        """Now and then it is one that takes no effect, or whose marker never comes."""
        marker = self.wall.sign(
            "olga", "arrive", {"from": "/old"}, sig=self.pick([None, "0" * 128])
        )
        body = {"to": self.pick(["/new"] * 9 + [7, None]), "marker": marker.hash.hex()}
        if self.chance(0.05):
            body["marker"] = self.pick([body["marker"].upper(), None, "0" * 64])
        seen = self.wall.size - self.pick([0] * 5 + [1, self.wall.size])
        seen = f"{seen}:{'0' * 64}" if self.chance(0.05) else seen
        self.land(self.wall.sign(self.pick(["olga"] * 6 + ["ada"]), "move", body, seen=seen))
        for late in range(self.pick([0, 0, 1, 2])):
            self.wall.junk(self.wall.sign("bo", "post", {"thread": "t"}).line[: -late or None])
        self.wall.junk(marker.line)
        if self.chance(0.1):
            self.land(marker)

    def some_time(self):
        moment = time_text(self.wall.seconds + self.pick([-1, 0, 1, 60, 10**5]))
        return self.pick([moment] * 6 + [moment[:-5] + "Z", "2026-02-30T00:00:00.000Z", 5, None])

    def some_list(self, items):
        listed = self.random.sample(items, self.pick([1, 1, 2]))
        return self.pick([listed] * 8 + [[], listed[0], [*listed, 1], [listed[0].upper()], None])

    def some_approvers(self):
        return self.some_list([key_of(author) for author in AUTHORS])

    def some_doubt(self, about):
        index = max(0, about + self.pick([-1, 0, 0, 1]))
        odd = [-1, float(index), str(index), [index], True, False, None, 2**53]
        return self.pick([index] * 12 + [0, 2**53 - 1, *odd])

    def grant_body(self):
        return super().grant_body() | self.some_of(doubt_from=self.some_doubt(self.wall.size // 2))

    def task_body(self):
        approvers = self.some_approvers()
        return super().task_body() | self.some_of(approvers=approvers, not_before=self.some_time())

    def move_body(self, kind, label, task):
        claims = self.some_list([self.wall.new_id(), self.wall.new_id()])
        fields = {
            "release": {"not_before": self.some_time(), "wakes_on": self.some_list(LABELS)},
            "done": {"result_error": self.pick(["too large", None, 1])},
            "fail": {"elsewhere": claims},
            "resolve": {"despite": claims, "result": 1, "approvers": self.some_approvers()},
        }
        return super().move_body(kind, label, task) | self.some_of(**fields.get(kind, {}))
