"""Seeded boards that crowd the format's rules and edges into about a hundred frames.

The generator follows its own board with the model, so that most moves are nearly right.
"""

import base64
import json
import random

from core.model import Model
from support.walls import NO_BOARD, Wall, body_text, key_of

AUTHORS = ["olga", "ada", "bo", "cy"]
LABELS = ["a", "b", "c", "d"]
SCOPES = ["post", "task", "work", "admin"]
NEXT_MOVES = {
    "queued": ["claim", "claim", "steal", "steal"],
    "running": ["claim", "claim", "claim", "renew", "release", "release", "fail", "done"],
    "failed": ["resolve", "resolve", "done"],
    "cancelled": ["resolve", "resolve", "done"],
    "done": ["done", "task", "post"],
}
ODD_VALUES = [
    *["null", "true", "false", "[]", "{}", '""', '"x"', '["a"]', '[""]', "[1]", "[null]", '"*"'],
    *["0", "-0", "-1", "1", "1.0", "1e0", "0.0", "-0.0", "01", "1.", "+1", "NaN", "-Infinity"],
    *["1000", "1001", "-1000", "-1001", "604800", "604801", str(2**53 - 1), str(2**53)],
    *["1e308", "1e309", "-1e309", "1e-999", "9" * 100, "9" * 101, "-" + "9" * 100],
    *["0." + "1" * 98, "0." + "1" * 99, '"once"', '"done"', '"public"', '{"a":1,"\\u0061":2}'],
    *['"\\ud83d"', '"\\ud83d\\ude80"', '{"\\udc00":1}', '"\\x"', '"\x01"', '"\u2028\x85"'],
    *[json.dumps(letter * size, ensure_ascii=False) for letter in "x🚀" for size in (200, 201)],
    *[json.dumps("n" * size) for size in (32, 33)],
    *["[" * depth + "]" * depth for depth in (63, 64, 2000)],
    *['{"a":' * depth + "1" + "}" * depth for depth in (63, 64)],
    *[json.dumps(key) for key in (key_of("ada"), key_of("ada").upper(), key_of("ada") + "\n")],
    *['{"name":"n","base64":"!"}', '{"name":"n"}', '{"key":null,"id":null}'],
]
OPTIONAL_FIELDS = {
    "open": ["title"],
    "grant": ["name"],
    "post": ["reply_to", "text", "data", "file"],
    "task": ["safety", "for", "after", "needs", "priority", "max_attempts", "cooldown", "input"],
    "renew": ["checkpoint"],
    "done": ["claim", "result"],
    "fail": ["claim", "error", "final"],
    "release": ["to", "checkpoint"],
    "resolve": ["to", "reason"],
}
ODD_FIELDS = {
    "name": ["ADA", "Olga", "bo", "spare", "n" * 32, "n" * 33, "_x", "a.b_c-d", "é"],
    "part": ["0/1", "2/1", "01/1", "1/2", "99999/99999", "1/100000", "\u0661/1"],
    "board": [NO_BOARD, "1" * 32, "A" * 32, "1" * 31],
    "id": ["0" * 36, "ABCDEF00-0000-0000-0000-000000000000"],
    "key": [key_of("olga"), "01" + "00" * 31],
    "sig": ["0" * 128, "0" * 127],
    "seen": [f"{size}:{'0' * 64}" for size in ("0", "1", "01", "9" * 15, "9" * 16)],
    "at": [
        *["1969-12-31T23:59:59.999Z", "1970-01-01T00:00:00.000Z", "9999-12-31T23:59:59.999Z"],
        *["2024-02-29T00:00:00.000Z", "2026-02-29T00:00:00.000Z", "2026-06-01T24:00:00.000Z"],
        *["2026-06-01T23:59:60.000Z", "2026-06-01T09:00:00Z", "0000-01-01T00:00:00.000Z"],
    ],
}
JUNK = ["hello", "[bk1", "[bk1[bk1[bk1", "[bk", "|bk1", "]", "\r", "[bk1 post ada {} ]", "\0"]
WHITE_SPACE = ["  ", "\n", "\r\n", "\t", "\xa0", " \xa0\n", "\x0c", "\u2003"]


def nasty_board(seed):
    """The board's bytes, the reader's clock in milliseconds, and the id to pin or None."""
    return _Generator(seed).board()


class _Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.wall = Wall(access=None)
        self.model = Model(b"", 0)
        self.delayed = []
        self.written = []
        self.labels = LABELS[: self.random.randint(1, 4)]
        # Each board has a temper of its own, or the faults would drown the long histories.
        self.oddness = self.pick([0, 0.01, 0.03, 0.15])
        self.lateness = self.pick([0, 0.1, 0.4])
        self.purpose = self.pick([0, 0.5, 0.9])
        self.kinds = ["claim"] * 4 + ["task", "done", "fail", "renew", "release"]
        self.kinds += ["steal", "resolve"] * self.pick([1, 3]) + ["witness", "x-note"]
        self.kinds += ["grant"] * self.pick([0, 1, 12]) + ["post"] * self.pick([1, 6])

    def chance(self, probability):
        return self.random.random() < probability

    def board(self):
        while self.model.board is None and len(self.wall.lines) < 5:
            self.write("olga", "post" if self.chance(self.oddness) else "open")
            self.wall.id = self.model.board or NO_BOARD
        for _ in range(self.random.randint(5, 110)):
            self.step()
        data = self.wall.data
        if self.chance(self.oddness * 3):
            cut = self.random.randrange(len(data))
            data = data[:cut] + self.pick([b"", b"\xff" + data[cut:], b"\xe2\x82" + data[cut:]])
        now_ms = self.wall.now_ms + self.pick([0, 1000, 60_000, -300_000, -300_001, 10**9])
        return data, now_ms, self.pick([None] * 20 + [self.model.board] * 9 + ["1" * 32])

    def step(self):
        self.wall.wait(self.pick([0, 0, 0, 0, 0, 1, 1, 1, 30, 60]))
        if self.delayed and self.chance(0.4):
            self.land(self.delayed.pop(self.random.randrange(len(self.delayed))))
        elif self.chance(self.oddness):
            self.put(self.pick([self.pick(JUNK), self.pick(self.wall.lines or JUNK)]))
        elif self.written and self.chance(0.06):
            author, kind, body, id = self.pick(self.written)
            kind = "x-note" if self.chance(0.1) else kind
            self.send(author, kind, dict(reversed(body.items())), id if self.chance(0.7) else None)
        else:
            kind = "open" if self.chance(0.005) else self.pick(self.kinds)
            self.write(self.pick(AUTHORS), kind)

    def write(self, author, kind):
        label = self.pick(self.labels)
        task = self.model.tasks.get(label)
        if task and self.chance(self.purpose):
            kind = self.pick(NEXT_MOVES[task.state])
        if kind in ("grant", "resolve") and self.chance(0.7):
            author = "olga"
        if kind in ("open", "grant", "post", "task"):
            body = getattr(self, f"{kind}_body")()
        elif task is None and self.chance(0.7):
            kind, body = "task", self.task_body()
        else:
            body = self.move_body(kind, label, task)
            if "claim" in body and task and task.winners and self.chance(0.9):
                claim = task.winners[-1] if self.chance(0.65) else self.pick(task.winners)
                body["claim"] = claim.id
                author = author if self.chance(0.1) else self.author_of(claim.key)
        self.send(author, kind, body, None)

    def author_of(self, key):
        return next(author for author in AUTHORS if key_of(author) == key)

    def some_key(self):
        return key_of(self.pick(AUTHORS))

    def some_of(self, **fields):
        return {name: value for name, value in fields.items() if self.chance(0.5)}

    def open_body(self):
        access = "public" if self.kinds.count("grant") < 2 else self.pick(["public", "members"])
        return {"access": access}

    def grant_body(self):
        scopes = [scope for scope in [*SCOPES, "other"] if self.chance(0.7)]
        to = "*" if self.chance(0.25) else key_of(self.pick(AUTHORS + AUTHORS[1:] * 3))
        names = self.some_of(name=self.pick([None, "Spare", "BO", "olga"]))
        return {"key": to, "scopes": [] if self.chance(0.2) else scopes, **names}

    def post_body(self):
        body = {"thread": self.pick("tu"), "text": self.pick(["hi", "a b", "先 🚀", "\ufffd"])}
        if self.written and self.chance(0.6):
            author, _, _, id = self.pick(self.written[-4:])
            body["reply_to"] = {"key": key_of(author), "id": id}
        return body

    def task_body(self):
        body = self.some_of(max_attempts=self.pick([1, 2]), cooldown=self.pick([0, 1, 60]))
        body |= self.some_of(**{"for": self.some_key()})
        if self.chance(0.25):
            body["after"] = self.random.sample(LABELS, self.pick([0, 1, 1, 2]))
        safety = self.pick([None, "once", "idempotent", "idempotent", "checkpointed"])
        return {"task": self.pick(self.labels), "safety": safety, **body}

    def move_body(self, kind, label, task):
        attempt = (task.attempt if task else 0) + self.pick([0] * 8 + [1, -1])
        claim = {"claim": self.wall.new_id()}
        maybe_claim = claim if self.chance(0.9) else {}
        checkpoint = self.some_of(checkpoint=self.pick([None, 0, False, {"n": self.wall.size}]))
        victim = task.assignee if task and task.assignee and self.chance(0.8) else self.some_key()
        outcome = self.pick(["requeue"] * 4 + ["cancel"] * 2 + ["done"])
        return {"task": label} | {
            "claim": {"attempt": attempt + 1, "lease": self.pick([1, 2, 30, 60])},
            "renew": claim | checkpoint,
            "done": maybe_claim,
            "fail": maybe_claim | self.some_of(final=self.chance(0.4)),
            "release": claim | checkpoint | self.some_of(to=self.some_key()),
            "steal": {"from": victim},
            "resolve": {"attempt": attempt, "outcome": outcome} | self.some_of(to=self.some_key()),
        }.get(kind, {})

    def spell(self, kind, body):
        text = body_text(body) if self.chance(0.8) else json.dumps(body, ensure_ascii=False)
        if self.chance(self.oddness * 2):
            field = self.pick([*body, *OPTIONAL_FIELDS.get(kind, []), "unknown"])
            text = body_text(body | {field: "@"}).replace('"@"', self.pick(ODD_VALUES))
        if self.chance(self.oddness / 2):
            text = self.pick([text + "{}", text[:-1], f"[{text}]", "\ufeff" + text, "null"])
        if self.chance(0.05):
            padded = self.pick(["", "", " ", "\n"]) + text + self.pick(["", "", "\t", "\xa0"])
            text = base64.b64encode(padded.encode()).decode()
            if self.chance(self.oddness * 2):
                text = self.pick([text.rstrip("="), text + "=", text[:4] + " " + text[4:], "e31="])
        return text

    def send(self, author, kind, body, id):
        fields = {"id": id or self.wall.new_id()}
        self.written.append((author, kind, body, fields["id"]))
        if self.chance(self.lateness):
            fields["seen"] = max(0, self.wall.size - self.pick([1, 1, 2, 3, 8, 200]))
        if self.chance(0.2):
            fields["at"] = self.wall.seconds + self.pick([-0.001, 0.001, -30])
        if self.chance(self.oddness):
            field = self.pick(list(ODD_FIELDS))
            fields[field] = self.pick(ODD_FIELDS[field])
        text = self.spell(kind, body)
        if "part" in fields or not self.chance(0.1):
            frames = [self.wall.sign(author, kind, text, **fields)]
        else:
            frames = self.sign_in_parts(author, kind, text, fields)
        for frame in frames:
            if self.model.board and self.chance(self.lateness):
                self.delayed.append(frame)
            else:
                self.land(frame)

    def sign_in_parts(self, author, kind, text, fields):
        count = self.pick([2, 3])
        frames = self.wall.sign_parts(author, kind, text, count, **fields)
        if self.chance(0.4):
            # A rival sending under the same id, which differs in at most one thing.
            author, kind, count, change = self.pick(
                [
                    (author, kind, count, {}),
                    (author, kind, count, {"at": self.wall.seconds + 0.5}),
                    (author, kind, count, {"seen": max(0, self.wall.size - 1)}),
                    (author, kind, count, {"seen": f"{self.wall.size}:{'0' * 64}"}),
                    (author, kind, count, {"name": author.upper()}),
                    (author, kind, count + 1, {}),
                    (author, "x-note", count, {}),
                    ("cy", kind, count, {"name": author}),
                ]
            )
            text = text.replace("{", '{"z":1,', 1)
            frames += self.wall.sign_parts(author, kind, text, count, **fields | change)
        self.random.shuffle(frames)
        return frames[1:] if self.chance(0.15) else frames

    def land(self, frame):
        line = frame.line
        if self.chance(0.05):
            words = line.split(" ")
            at = self.random.randrange(1, len(words))
            line = " ".join(words[:at]) + self.pick(WHITE_SPACE) + " ".join(words[at:])
        if self.chance(self.oddness / 2):
            at = self.random.randrange(len(line))
            line = line[:at] + self.pick(["", self.pick(JUNK) + line[at:], "0" + line[at + 1 :]])
        if self.chance(self.oddness / 10):
            length = self.pick([65_535, 65_536, 65_537])
            line = line.replace(" ", " " * (length - len(line) + 1), 1)
        self.put(self.pick([""] * 9 + JUNK[:1]) + line + self.pick([""] * 9 + [" ", "\r", "]"]))

    def put(self, line):
        size = len(self.model.log)
        self.model.read(line.encode())
        self.wall.junk(line)
        for frame in self.model.log[size:]:
            self.wall.add_leaf(frame.hash)
