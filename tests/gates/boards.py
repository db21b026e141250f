"""Seeded boards on which a release was built, with the local files that are about to ship.

Each task's story is a generator, and the stories take turns with changes of membership. The
teller keeps just enough state to stay within the format, so that the gates decide most verdicts.
"""

import base64
import hashlib
import io
from dataclasses import dataclass, field
from datetime import datetime
from random import Random

import boardkit
from gates.reference import Keys, command_field
from support.walls import PrivateWall, Wall, key_of, signing_key_of

CAST = {
    "adam": ("post", "task", "work", "admin"),
    "bo": ("task", "work"),
    "cy": ("task", "work"),
    "ada": ("post",),
    "ann": ("post", "work"),
}
STRANGERS = ["eve", "mal"]
EVERYBODY = ["olga", *CAST, *STRANGERS]
ROLES = {"adam": "lead", "bo": "builder", "cy": "ci", "ada": "qa-ada", "ann": "qa-ann"}
COMMANDS = [["make", "c1"], ["make c1"], ["make", "{HOME}", "é"]]
OUTPUTS = {
    "build/c1/linux": ["dist/linux/app", "dist/a.whl", "dist/.sums"],
    "build/c1/mac": ["dist/mac/app", "dist/b.whl", "dist/a.whl"],
}
FULL_FRAMES = 44  # No story goes on past this, which leaves room for the aftermath.


@dataclass
class OtherBoard:
    data: bytes
    id: str
    keys: Keys
    checkpoints: list  # (key, head)
    at_ms: int


@dataclass
class Board:
    """The text, and the facts that the format alone gives about it."""

    data: bytes
    id: str
    now: datetime
    heads: list
    entries: list
    findings: list
    tasks: dict
    keys: Keys
    other: OtherBoard | None = None
    files: dict = field(default_factory=lambda: {None: {}})


def read(wall):
    entries = []
    report = boardkit.verify(io.BytesIO(wall.data), now=wall.now, on_entry=entries.append)
    for each in entries:
        each.body |= getattr(wall, "fields", {}).get(each.id, {})
    heads = [(size, wall.root(size)) for size in range(1, wall.size + 1)]
    tasks = {task.label: task for task in report.tasks}
    return Board(
        wall.data, wall.id, wall.now, heads, entries, report.findings, tasks, Keys(entries)
    )


def random_board(seed, is_private=False):
    teller = Teller(Random(f"board {seed}"), is_private)
    teller.tell()
    board = read(teller.wall)
    board.other = random_other_board(teller.random, board)
    board.files = {name: local_files(teller.random, teller.made) for name in (None, "one", "two")}
    return board


class Stopped(Exception):
    """The story's next author has no scope for it."""


class Teller:
    def __init__(self, random, is_private):
        self.random, self.pick = random, random.choice
        self.mischief = self.pick([0.3, 0.6, 1, 1, 2])
        access = self.pick(["members", "members", "public"])
        self.wall, self.is_private = PrivateWall() if is_private else Wall(access), is_private
        access = "private" if is_private else access
        public = ("post", "task", "work") if access == "public" else ()
        self.scopes = {"olga": CAST["adam"], "*": public}
        self.settled_size = 1  # A `seen` from here on knows of every grant.
        self.made = {}

    def chance(self, share):
        return self.random.random() < share

    def mishap(self, share):
        return self.chance(share * self.mischief)

    def may(self, author, scope):
        scopes = self.scopes.get(author, self.scopes["*"])
        return scope in scopes if scope else bool(scopes)

    def somebody(self, scope, *usual):
        able = [author for author in EVERYBODY if self.may(author, scope)]
        likely = [author for author in usual if author in able]
        return self.pick(likely if likely and not self.mishap(0.15) else able)

    def write(self, author, scope, kind, **body):
        if not self.may(author, scope):
            raise Stopped
        wall = self.wall
        wall.wait(self.pick([0, 1, 10, 60, 300]))
        at, seen = wall.seconds, wall.size
        if self.mishap(0.04):
            at += self.pick([-86_400, -3600, -600, 300, 3600, 86_400])
        if kind in ("claim", "approval", "witness") and self.mishap(0.15):
            seen = max(self.settled_size, seen - self.random.randint(1, 4))
        if kind in ("claim", "approval", "witness") and self.mishap(0.01):
            seen = f"{seen}:{'0' * 64}"
        return wall.add(author, kind, body, at=at, seen=seen)

    def grant(self, author, to, scopes, **more):
        if to == "*" and self.is_private:
            return
        key = to if to == "*" else key_of(to)
        self.write(author, "admin", "grant", key=key, scopes=scopes, **more)
        self.scopes[to], self.settled_size = scopes, self.wall.size

    def tell(self):
        for member, scopes in CAST.items():
            if self.chance(0.9):
                name = {"name": ROLES[member]} if self.chance(0.9) else {}
                self.grant(self.somebody("admin", "olga"), member, scopes, **name)
        if not self.scopes["*"] and self.chance(0.4):
            self.grant("olga", "*", self.pick([("task",), ("post", "task")]))
        tests = [f"test/c1/{leg}" for leg in "abc"[: self.pick([1, 2, 2, 3])]]
        builds = list(OUTPUTS)[: self.pick([1, 2])]
        extras = ["deploy", "deploy", "test/c2/a", "test/c1/x", "lint[ab]", "linta", "test/c*/a"]
        later = dict.fromkeys(builds + self.random.sample(extras, self.pick([0, 1, 1, 2])))
        for labels in [tests, later] if self.chance(0.8) else [[*tests, *later]]:
            stories = [self.task(label) for label in labels]
            self.take_turns(stories + [self.upset() for _ in range(3) if self.mishap(0.25)])
        self.take_turns([self.witness() for _ in range(self.pick([0, 1, 2, 3]))])
        self.take_turns([self.upset() for _ in range(2) if self.mishap(0.2)])
        self.take_turns([self.noise()] if self.mishap(0.12) else [])
        self.wall.wait(self.pick([0, 60, 600, 7200]))

    def take_turns(self, stories):
        while stories and self.wall.size < FULL_FRAMES + 4:
            story = stories[0] if self.chance(0.5) else self.pick(stories)
            try:
                next(story)
            except (StopIteration, Stopped):
                stories.remove(story)

    # The story of a task

    def task(self, label, holder=None):
        if self.wall.size > FULL_FRAMES - 4:
            return
        is_extra = label in ("test/c1/x", "lint[ab]") and self.chance(0.6)
        maker = holder or self.somebody(
            "task", *(STRANGERS if is_extra else ["olga", "bo", "adam"])
        )
        safety = self.pick(["once", "once", "idempotent"])
        body = {"task": label, "safety": safety, **({"needs": ["boardkit-run"]} if holder else {})}
        approvers = self.random.sample(["ada", "ann"], 2)[: self.pick([1, 2])]
        approvers = approvers if self.chance(0.2) else []
        if approvers:
            body["approvers"] = [key_of(each) for each in approvers]
        yield self.write(maker, "task", "task", **body)
        if (holder and self.chance(0.5)) or self.mishap(0.03):
            if approvers and self.chance(0.3):
                yield self.answer(label, approvers[0], approved=False)
            return
        if (is_extra and self.chance(0.7)) or self.mishap(0.04):
            yield self.resolve(label, 0, "cancel", maker)
            if self.chance(0.15):
                yield self.resolve(label, 0, "cancel", maker)
            return
        if approvers and not (yield from self.approval(label, approvers)):
            return
        yield from self.opinions(label, 0.15)
        yield from self.runs(label, maker, holder, bool(approvers))
        yield from self.opinions(label, 0.7 if label in OUTPUTS else 0.2)

    def answer(self, label, author, approved=True):
        return self.write(author, None, "approval", task=label, approved=approved)

    def opinions(self, label, share):
        while self.chance(share):
            yield self.answer(label, self.somebody(None, "ada", "ann"), not self.mishap(0.2))
            share /= 2

    def approval(self, label, approvers):
        approved = not self.mishap(0.08)
        if self.chance(0.85):
            yield self.answer(label, self.pick(approvers), approved)
            if not approved or self.chance(0.75):
                return approved or self.chance(0.3)
        return (yield from self.ask_again(label, 0))

    def ask_again(self, label, attempt):
        approver = self.pick(["ada", "ann", "adam"])
        yield self.resolve(label, attempt, "requeue", approvers=[key_of(approver)])
        yield self.answer(label, approver)
        return True

    def resolve(self, label, attempt, outcome, maker=None, **more):
        by_maker = maker and self.chance(0.3)
        author = maker if by_maker else self.somebody("admin", "olga", "adam")
        scope = "task" if by_maker else "admin"
        return self.write(
            author, scope, "resolve", task=label, attempt=attempt, outcome=outcome, **more
        )

    def runs(self, label, maker, holder, has_approvers):
        interrupted = []
        for attempt in (1, 2, 3):
            worker = holder or self.somebody("work", "bo" if label in OUTPUTS else "cy")
            claim = self.write(worker, "work", "claim", task=label, attempt=attempt, lease=604_800)
            yield
            under = {"task": label, "claim": claim.id}
            if label.count("+") < 2 and self.chance(0.6 if holder or label == "deploy" else 0.08):
                yield from self.task(f"{label}/+", worker)
            if not self.mishap(0.4 if holder else 0.2):
                yield from self.finish(label, [*interrupted, (worker, under)])
                return
            ending = self.pick(["fail", "fail", "release", "none", "none"])
            if ending == "none":
                interrupted = [(worker, under)] if self.chance(0.7) else []
            else:
                yield self.write(worker, "work", ending, **under, final=True)
            outcome = self.pick(["requeue"] * 5 + ["done", "done", "cancel", None])
            if outcome == "requeue" and has_approvers and self.chance(0.5):
                yield from self.ask_again(label, attempt)
            elif outcome:
                yield self.resolve(label, attempt, outcome, maker)
            if outcome != "requeue" or (holder and self.chance(0.5)):
                if ending == "none" and self.chance(0.3):
                    yield self.write(worker, "work", "fail", **under)
                return

    def finish(self, label, claims):
        if self.mishap(0.01):
            claims.append((self.somebody("work"), {"task": label}))
        for worker, under in claims if self.chance(0.5) else reversed(claims):
            yield self.write(worker, "work", "done", **under, result=self.result(label))

    def result(self, label):
        if self.mishap(0.03):
            return self.pick([None, "ok", [0], {}])
        command = self.pick(COMMANDS) if self.mishap(0.15) else COMMANDS[0]
        failed = self.pick([1, False, "0", None]) if self.mishap(0.15) else 0
        result = {"exit": 0, "failed": failed, "commit": "c1", **command_field(command)}
        if label in OUTPUTS and not self.mishap(0.05):
            names = OUTPUTS[label][:1] + [name for name in OUTPUTS[label][1:] if self.chance(0.6)]
            result["artifacts"] = [self.artifact(name) for name in names]
        return result

    def artifact(self, name):
        self.made[name] = self.pick([b"same", b"other"]) if self.mishap(0.1) else name.encode()
        digest = {"sha256": hashlib.sha256(self.made[name]).hexdigest()}
        leftover = {"annotations": {"leftover": True}} if self.mishap(0.15) else {}
        return {"name": name, "digest": digest, **leftover}

    # What else happens on the board

    def witness(self):
        yield self.write(self.somebody(None), None, "witness")

    def upset(self):
        stories = [self.theft] * 4 + [self.renaming] * 2 + [self.revocation] * 2 + [self.opening]
        yield from self.pick(stories)()

    def revocation(self):
        member = self.pick([*CAST, "eve"])
        yield self.grant(self.somebody("admin", "olga"), member, ())
        if self.chance(0.5):
            yield self.grant("olga", member, CAST.get(member, ("task", "work")))
        elif self.chance(0.3) and self.wall.size == self.settled_size:
            self.wall.grant("olga", member, "task", "work", seen=self.wall.size - 1)  # Stale.
            self.settled_size = self.wall.size

    def renaming(self, admin=None):
        to = self.pick([*CAST, *STRANGERS, "olga"])
        scopes = self.scopes.get(to, self.pick([(), ("task", "work")]))
        yield self.grant(
            admin or self.somebody("admin"), to, scopes, name=self.pick([*ROLES.values()])
        )

    def opening(self, admin=None):
        before = self.scopes["*"]
        scopes = self.pick([("task", "work"), ("post",), CAST["adam"]])
        yield self.grant(admin or self.somebody("admin"), "*", scopes)
        if self.chance(0.5):
            yield self.grant("olga", "*", before)

    def theft(self):
        victim, since = self.pick(["adam"] * 5 + [*CAST, "olga"]), self.wall.size
        if self.chance(0.5):
            since = self.random.randint(0, since)
        thief = victim
        while self.may(thief, "admin") and self.chance(0.65):
            friend = self.pick(["mal", "mal", "eve", "bo", "cy", "ada"])
            if self.chance(0.3):
                yield from self.pick([self.renaming, self.renaming, self.opening])(thief)
                continue
            name = {"name": self.pick([*ROLES.values()])} if self.chance(0.4) else {}
            yield self.grant(thief, friend, self.pick([CAST["adam"], CAST["bo"]]), **name)
            thief = friend if self.may(friend, "admin") and self.chance(0.5) else thief
        kept = self.scopes.get(victim, ()) if victim == "olga" or self.chance(0.6) else ()
        yield self.grant("olga", victim, kept, doubt_from=since)

    def noise(self):
        match self.pick(["torn", "forged", "foreign", "replayed"]):
            case "torn":
                self.wall.junk(self.wall.lines[-1][:60])
            case "forged":
                self.wall.post("eve", sig="0" * 128, joins=False)
            case "foreign":
                self.wall.post("eve", board="f" * 32, joins=False)
            case "replayed":
                self.wall.junk(self.wall.lines[-1])
        yield


def local_files(random, made):
    """The files that the builds made, as they might arrive at the gate."""
    move = random.choice(
        [lambda path: path] * 4
        + [
            lambda path: path.replace("dist/", "got/"),
            lambda path: f"got/{path}",
            lambda path: path.replace("dist/", "got/").replace("/app", "-job/app"),
            lambda path: "got/" + path.rpartition("/")[2],
        ]
    )
    files = {move(path): content for path, content in made.items()}
    paths = sorted(files)
    match random.choice(["right"] * 6 + ["swapped", "changed", "added", "copied", "missing"]):
        case "swapped" if len(paths) > 1:
            one, other = random.sample(paths, 2)
            files[one], files[other] = files[other], files[one]
        case "changed" if paths:
            files[random.choice(paths)] += b"!"
        case "added":
            files[move(random.choice(["dist/c.whl", "dist/.hidden", "dist/bsd/app"]))] = b"new"
        case "copied" if paths:
            folder, _, name = (path := random.choice(paths)).rpartition("/")
            files[f"{folder}/copy/{name}"] = files[path]
        case "missing" if paths:
            del files[random.choice(paths)]
    return files


def random_head(random, board):
    size, root = random.choice(board.heads)
    return random.choice([(size, root)] * 5 + [(size, "1" * 64), (len(board.heads) + 1, root)])


def checkpoint_text(board, head, author=None):
    """A C2SP checkpoint, which is signed if it has an author."""
    text = f"boardkit/{board.id}\n{head[0]}\n{base64.b64encode(bytes.fromhex(head[1])).decode()}\n"
    if not author:
        return text
    name = f"boardkit/key/{key_of(author)}"
    key_id = hashlib.sha256(f"{name}\n\1".encode() + bytes.fromhex(key_of(author))).digest()[:4]
    signature = signing_key_of(author).sign(text.encode()).signature
    return f"{text}\n— {name} {base64.b64encode(key_id + signature).decode()}\n"


def other_board(board, posts, stolen=None):
    """A public board with a checkpoint for each (author, head)."""
    wall = Wall(opener="wanda")
    for author, head in posts:
        wall.post(author, checkpoint_text(board, head, author), thread="checkpoints")
    if stolen:
        wall.grant("wanda", stolen, doubt_from=1)
    checkpoints = [(key_of(author), head) for author, head in posts]
    return OtherBoard(wall.data, wall.id, read(wall).keys, checkpoints, wall.now_ms)


def random_other_board(random, board):
    authors = random.sample(["wanda", "ada", "adam", "bo", "eve"], random.choice([1, 2, 3]))
    posts = [(author, random_head(random, board)) for author in authors]
    stolen = random.choice(["ada", "bo"]) if random.random() < 0.2 else None
    return other_board(board, posts, stolen)
