"""Seeded boards on which two readers might differ: nasty ones, with sections 7, 9 and 10 added."""

import base64
import random

from checker.locking import Locking
from checker.private_model import PRIVATE_FIELDS, PrivateModel
from core.nasty_boards import AUTHORS, LABELS, SCOPES, _Generator
from support.walls import key_of, time_text

_MANGLED_WITH = [b"", b" ", b"\n", b"\xff", b"\xc2\xa0", b"[bk1", b"]", b"0", b"\xf0\x9f\x9a"]


def differing_board(seed):
    """The board's bytes, the reader's clock in milliseconds, and the id to pin or None."""
    generator = PrivateBoard if is_private(seed) else _Later if seed % 3 else _Generator
    generator = LockBoard if seed % 7 == 6 else generator
    data, now_ms, pinned = generator(seed).board()
    return _mangled(data, random.Random(seed)) if seed % 4 == 0 else data, now_ms, pinned


def is_private(seed):
    return seed % 7 in (1, 4)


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


class LockBoard(Locking, _Later):
    def post_body(self):
        return super().post_body() | self.some_of(to=self.some_approvers())


class PrivateBoard(_Later):
    """Its boxes are random bytes, since neither reader opens one."""

    def __init__(self, seed):
        super().__init__(seed)
        self.model = PrivateModel()
        self.kinds += ["grant", "x-note", "x-note", "xnote", "post"]
        self.moving = self.pick([0] * 7 + [0.02])
        self.secrets = [self.some_hash()]
        self.newcomers = AUTHORS[1:]
        self.carelessness = self.pick([0.05, 0.5])

    def step(self):
        if self.newcomers and self.chance(0.8):
            scopes = self.pick([SCOPES] * 2 + [SCOPES[:3]] * 5 + [["read"]])
            grant = {"key": key_of(self.newcomers.pop()), "scopes": scopes}
            self.send("olga", "grant", grant, None)
        elif self.chance(0.12):
            self.write_secret()
        elif self.chance(0.03):
            self.race_grants()
        elif self.model.tasks and self.chance(0.02):
            made = self.pick(list(self.model.tasks.values())).made
            self.send(self.pick(AUTHORS), "task", made.body, None)
        elif self.chance(0.02):
            blobs = self.some_list([self.some_hash(), self.some_hash()])
            self.send(self.pick(AUTHORS), "erase", self.some_of(blobs=blobs, reason="asked"), None)
        else:
            super().step()

    def race_grants(self):
        """The second is stale, and may leave no scope."""
        to, seen = self.pick(["*", key_of("a stranger"), key_of("cy")]), self.wall.size
        for scope in self.random.choices(["read", "work"], k=2):
            self.land(self.wall.sign("olga", "grant", {"key": to, "scopes": [scope]}, seen=seen))

    def write_secret(self):
        if self.chance(0.6):
            self.secrets.append(self.some_hash())
        boxes = {self.some_key(): self.some_box()}
        readers = self.pick([boxes] * 12 + [{}, {"ada": 1}, [], "ada", None])
        body = {"secret": self.some_secret(), "for": readers}
        if self.chance(0.7):
            return self.send(self.pick(AUTHORS), "secret", body, None)
        if self.chance(0.3):
            self.race_grants()
        size = max(0, self.wall.size - self.pick([0, 1, 2, 8]))
        seen = self.pick([size, size, f"{size}:{'0' * 64}", f"{size + 5}:{'0' * 64}"])
        return self.land(self.wall.sign(self.pick(AUTHORS), "secret", body, seen=seen))

    def some_hash(self):
        return self.random.randbytes(32).hex()

    def some_box(self):
        return base64.b64encode(self.random.randbytes(24)).decode()

    def some_secret(self):
        last = self.secrets[-1]
        return self.pick([last] * 16 + self.secrets[-4:] + [last.upper(), "", 7, None])

    def some_sealed(self):
        place = self.pick([{"box": self.some_box()}, {"blob": self.some_hash(), "bytes": 104}, {}])
        sealed = {"secret": self.some_secret(), **place}
        return self.pick([sealed] * 16 + [[sealed], place, "erased", None])

    def open_body(self):
        return {"access": "private"}

    def grant_body(self):
        body = super().grant_body()
        if self.chance(0.2):
            body["key"] = key_of("a stranger")
        scopes = body["scopes"]
        return body | {"scopes": self.pick([scopes, scopes, [*scopes, "read"], ["read"]])}

    def send(self, author, kind, body, id):
        """Each sending has a box of its own, a retry included."""
        fields = PRIVATE_FIELDS.get(kind, [])
        body = {name: value for name, value in body.items() if name not in [*fields, "sealed"]}
        if kind == "x-note" and not id:
            body = {}
        if self.chance(self.carelessness):
            # Now and then it is a field that is private only in other kinds.
            field = self.pick(fields * 8 + ["input", "reason"])
            value = {"name": "n", "base64": ""} if field == "file" else self.pick(["", "x"])
            body[field] = self.pick([value, value, None])
        if self.chance(0.8 if fields else 0.1):
            body["sealed"] = self.some_sealed()
        super().send(author, kind, body, id)
