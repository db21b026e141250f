"""A second reader of bk1: slow, whole-text, and as close to the format's sentences as code gets.

It shares no code with boardkit. It keeps everything and works each answer out afresh from the
history, where the real reader keeps indexes and summaries.
"""

import base64
import json
import math
import re
import struct
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from hashlib import sha256

from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from support.walls import signed_data

ALL_SCOPES = {"post", "task", "work", "admin"}
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,31}"
UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
KEY = r"[0-9a-f]{64}"
FORM = re.compile(
    rf"(?P<message>\[bk1 (?P<kind>[a-z][a-z0-9-]{{0,31}}) (?P<name>{NAME}) "
    rf"(?P<piece>((?!\|bk1).)+) \|bk1 id=(?P<id>{UUID}) "
    r"part=(?P<part>[1-9][0-9]{0,4})/(?P<parts>[1-9][0-9]{0,4}) "
    r"at=(?P<at>[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{3}Z) "
    r"board=(?P<board>[0-9a-f]{32}) seen=(?P<size>0|[1-9][0-9]{0,14}):(?P<root>[0-9a-f]{64}) "
    rf"key=(?P<key>{KEY})) sig=(?P<sig>[0-9a-f]{{128}})\]"
)


# 1. Frames


@dataclass
class Frame:
    line: int
    message: bytes
    kind: str
    name: str
    piece: str
    id: str
    part: int
    parts: int
    at: int
    board: str
    size: int
    root: str
    key: str
    sig: str
    # Set when it joins the log, and when it completes an entry.
    index: int = None
    agrees: bool = None
    body: dict = None
    effective: bool = True

    @cached_property
    def hash(self):
        return sha256(b"\0" + self.message).digest()


def candidates(data):
    before, *rests = data.decode(errors="replace").split("[bk1")
    line = 1 + before.count("\n")
    for rest in rests:
        yield line, ("[bk1" + rest)[:65_536]
        line += rest.count("\n")


def parse_frame(line, candidate):
    match = FORM.match(re.sub("[\t\n\r \u00a0]+", " ", candidate))
    if not match:
        return None
    fields = match.groupdict()
    try:
        at = datetime(*map(int, re.findall("[0-9]+", fields["at"])[:6]), tzinfo=UTC)
    except ValueError:
        return None
    if at.year < 1970 or int(fields["part"]) > int(fields["parts"]):
        return None
    since_1970 = at - datetime(1970, 1, 1, tzinfo=UTC)
    fields["at"] = since_1970 // timedelta(milliseconds=1) + int(fields["at"][-4:-1])
    fields["message"] = fields["message"].encode()
    for number in ("part", "parts", "size"):
        fields[number] = int(fields[number])
    return Frame(line, **fields)


def is_signed(frame):
    key = VerifyKey(bytes.fromhex(frame.key))
    try:
        key.verify(signed_data(frame.message), bytes.fromhex(frame.sig))
    except BadSignatureError:
        return False
    return True


@lru_cache(4096)
def merkle_root(leaves):
    if len(leaves) <= 1:
        return leaves[0] if leaves else sha256().digest()
    left = 1
    while left * 2 < len(leaves):
        left *= 2
    return sha256(b"\1" + merkle_root(leaves[:left]) + merkle_root(leaves[left:])).digest()


# 3. Bodies


def require(condition):
    if not condition:
        raise ValueError("malformed")


def parse_number(text):
    require(len(text) <= 100 and math.isfinite(float(text)))
    return int(text) if re.fullmatch("-?[0-9]+", text) else float(text)


def parse_object(pairs):
    require(len(pairs) == len(dict(pairs)))
    return dict(pairs)


def check_value(value, depth):
    if isinstance(value, str):
        require(not re.search("[\ud800-\udfff]", value))
    elif isinstance(value, list | dict):
        require(depth <= 64)
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            check_value(inner, depth + 1)


def parse_body(kind, text):
    """The body, or None if the entry is malformed."""
    try:
        require(len(text.encode()) <= 16 * 2**20)
        if not text.startswith("{"):
            raw = base64.b64decode(text)
            require(base64.b64encode(raw).decode() == text)
            text = raw.decode()
        body = json.loads(
            text,
            parse_int=parse_number,
            parse_float=parse_number,
            parse_constant=lambda _: require(False),
            object_pairs_hook=parse_object,
        )
        require(isinstance(body, dict))
        check_value(body, 1)
        for name, is_good in FIELDS.get(kind, {}).items():
            value = body.get(name.rstrip("?"))
            require((value is None and name.endswith("?")) or is_good(value))
    except (ValueError, RecursionError):
        return None
    return body


def matches(pattern):
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value, re.DOTALL)


def integer(low, high=2**53 - 1):
    return lambda value: type(value) is int and low <= value <= high


def list_of(is_good):
    return lambda value: isinstance(value, list) and all(map(is_good, value))


def object_of(**checks):
    return lambda value: isinstance(value, dict) and all(checks[k](value.get(k)) for k in checks)


string, label, key, uuid = matches(".*"), matches(".{1,200}"), matches(KEY), matches(UUID)
FIELDS = {
    "open": {"access": matches("public|members"), "title?": string},
    "grant": {"key": matches(rf"{KEY}|\*"), "scopes": list_of(string), "name?": matches(NAME)},
    "post": {
        "thread": label,
        "reply_to?": object_of(key=key, id=uuid),
        "text?": string,
        "file?": object_of(name=string, base64=string),
    },
    "task": {
        "task": label,
        "safety?": matches("once|idempotent|checkpointed"),
        "for?": key,
        "after?": list_of(label),
        "needs?": list_of(label),
        "priority?": integer(-1000, 1000),
        "max_attempts?": integer(1, 1000),
        "cooldown?": integer(0, 604_800),
    },
    "claim": {"task": label, "attempt": integer(1), "lease": integer(1, 604_800)},
    "renew": {"task": label, "claim": uuid},
    "done": {"task": label, "claim?": uuid},
    "fail": {"task": label, "claim?": uuid, "error?": string, "final?": lambda v: type(v) is bool},
    "release": {"task": label, "claim": uuid, "to?": key},
    "steal": {"task": label, "from": key},
    "resolve": {
        "task": label,
        "attempt": integer(0),
        "outcome": matches("requeue|done|cancel"),
        "to?": key,
        "reason?": string,
    },
}
SCOPE = {"grant": "admin", "resolve": "admin", "post": "post", "task": "task"}
SCOPE |= dict.fromkeys(["claim", "renew", "done", "fail", "release", "steal"], "work")


def equal(a, b):
    if type(a) is not type(b):
        return False
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(equal(a[name], b[name]) for name in a)
    if isinstance(a, list):
        return len(a) == len(b) and all(map(equal, a, b))
    if isinstance(a, float):
        return struct.pack("d", a) == struct.pack("d", b)
    return a == b


# 5. Tasks


@dataclass
class Task:
    made: Frame
    assignee: str | None
    last_effect: int
    state: str = "queued"
    attempt: int = 0
    tries: int = 0
    checkpoint: object = None
    until: int = None
    last_steal_at: int = None
    last_cancel: int = None
    winners: list = field(default_factory=list)
    released: list = field(default_factory=list)

    def setting(self, name, default):
        value = self.made.body.get(name)
        return default if value is None else value

    @property
    def movable(self):
        return self.setting("safety", "once") != "once"

    @property
    def may_run_again(self):
        unlimited = "boardkit-lock" in self.setting("needs", [])
        return self.movable and (unlimited or self.tries < self.setting("max_attempts", 3))

    def claim_of(self, entry):
        """The winning, unreleased claim that the entry names."""
        for claim in self.winners:
            named = (claim.key, claim.id) == (entry.key, entry.body.get("claim"))
            if named and claim not in self.released:
                return claim
        return None

    def is_holders(self, entry):
        return self.state == "running" and self.claim_of(entry) is self.winners[-1]

    def could_steal(self, entry):
        victim = entry.body["from"]
        return self.state == "queued" and self.movable and self.assignee == victim != entry.key

    def save_checkpoint(self, entry):
        if entry.body.get("checkpoint") is not None:
            self.checkpoint = entry.body["checkpoint"]


class Model:
    """Reads a whole board. A finding is (code, line), or (code, subject) for the board's end."""

    def __init__(self, data, now_ms, pinned=None):
        self.pinned = pinned
        self.board = None
        self.findings = []
        self.noise = set()
        self.log = []
        self.grants = []  # (index, key, scopes)
        self.names = {}
        self.clashes = set()
        self.sendings = {}
        self.accepted = []
        self.posts = []  # (entry, parent)
        self.tasks = {}
        self.dones = []  # (entry, claim)
        self.read(data)
        self.finish(now_ms)

    def read(self, data):
        for line, candidate in candidates(data):
            if frame := parse_frame(line, candidate):
                self.take_frame(frame)
            else:
                self.report_noise("damaged-frame", line)

    def report(self, code, frame):
        self.findings.append((code, frame.line))

    def report_noise(self, code, line):
        self.findings.append((code, line))
        self.noise.add((code, line))

    def root(self, size):
        return merkle_root(tuple(frame.hash for frame in self.log[:size])).hex()

    @property
    def witnessed(self):
        return max((frame.size for frame in self.log if frame.agrees), default=0)

    # 2. The log

    def take_frame(self, frame):
        if not is_signed(frame):
            self.report_noise("bad-signature", frame.line)
        elif any(frame.message == earlier.message for earlier in self.log):
            self.report("replayed-frame", frame)
        elif frame.kind == "open":
            self.take_open(frame)
        elif self.board is None or frame.board != self.board:
            self.report_noise("foreign-frame", frame.line)
        elif not (scopes := self.scopes_of(frame)):
            had = self.scopes_at(frame.key, frame.size)
            self.report_noise("lost-scope" if had else "outsider", frame.line)
        else:
            had = self.scopes_at(frame.key, frame.size)
            self.join(frame)
            self.take_part(frame, scopes, had)

    def take_open(self, frame):
        frame.body = parse_body("open", frame.piece)
        board = frame.hash.hex()[:32]
        if (
            self.board is None
            and frame.board == "0" * 32
            and (frame.part, frame.parts) == (1, 1)
            and frame.body is not None
            and self.pinned in (None, board)
        ):
            self.board = board
            self.join(frame)
            self.accepted.append(frame)
            everyone = {"post", "task", "work"} if frame.body["access"] == "public" else set()
            self.grants += [(0, frame.key, ALL_SCOPES), (0, "*", everyone)]
        else:
            self.report("extra-open", frame)

    def join(self, frame):
        frame.index = len(self.log)
        frame.agrees = frame.size <= frame.index and frame.root == self.root(frame.size)
        self.log.append(frame)
        name = frame.name.lower()
        if self.names.setdefault(name, frame.key) != frame.key:
            if (name, frame.key) not in self.clashes:
                self.report("name-clash", frame)
            self.clashes.add((name, frame.key))

    # 3. Members

    def grant_in_force(self, key, s):
        s = min(max(s, 1), len(self.log))
        made = [grant for grant in self.grants if grant[0] < s]
        own = [grant for grant in made if grant[1] == key]
        return (own or [grant for grant in made if grant[1] == "*"])[-1]

    def scopes_at(self, key, s):
        return self.grant_in_force(key, s)[2]

    def scopes_of(self, frame):
        present = len(self.log)
        sizes = range(min(frame.size, present), present + 1)
        return set.intersection(*(self.scopes_at(frame.key, s) for s in sizes))

    def take_grant(self, entry):
        to, scopes = entry.body["key"], ALL_SCOPES & set(entry.body["scopes"])
        index, _, present = self.grant_in_force(to, len(self.log))
        if index >= entry.size:
            if scopes - present:
                self.report("stale-grant", entry)
            scopes &= present
        self.grants.append((entry.index, to, scopes))
        if entry.body.get("name") is not None and to != "*":
            self.names[entry.body["name"].lower()] = to

    # 3. Entries

    def take_part(self, frame, scopes, had):
        same = (frame.key, frame.id, frame.kind, frame.name, frame.parts, frame.at)
        same += (frame.size, frame.root)
        pieces = self.sendings.setdefault(same, {})
        if frame.part in pieces:
            self.report("id-conflict", frame)
            return
        pieces[frame.part] = frame.piece
        if len(pieces) == frame.parts:
            del self.sendings[same]
            frame.body = parse_body(frame.kind, "".join(pieces[part] for part in sorted(pieces)))
            self.take_entry(frame, scopes, had)

    def find_accepted(self, key, id):
        return next((each for each in self.accepted if (each.key, each.id) == (key, id)), None)

    def take_entry(self, entry, scopes, had):
        if entry.body is None:
            self.report("malformed-entry", entry)
        elif first := self.find_accepted(entry.key, entry.id):
            same = first.kind == entry.kind and equal(first.body, entry.body)
            self.report("retried-entry" if same else "id-conflict", entry)
        elif not self.permits(scopes, entry):
            self.report("lost-scope" if self.permits(had, entry) else "out-of-scope", entry)
        else:
            self.accepted.append(entry)
            if entry.kind == "grant":
                self.take_grant(entry)
            elif entry.kind == "post":
                self.take_post(entry)
            elif entry.kind == "task":
                self.take_task(entry)
            elif entry.kind in SCOPE:
                self.take_move(entry)

    def permits(self, scopes, entry):
        if entry.kind == "resolve" and "task" in scopes:
            task = self.tasks.get(entry.body["task"])
            if task and task.made.key == entry.key:
                return True
        return entry.kind not in SCOPE or SCOPE[entry.kind] in scopes

    # 4. Threads

    def take_post(self, entry):
        parent = None
        if to := entry.body.get("reply_to"):
            wanted = (to["key"], to["id"], entry.body["thread"])
            for post, _ in self.posts:
                if (post.key, post.id, post.body["thread"]) == wanted:
                    parent = post
            if parent is None:
                self.report("orphan-reply", entry)
        self.posts.append((entry, parent))

    # 5. Tasks

    def take_task(self, entry):
        task = self.tasks.get(entry.body["task"])
        entry.effective = task is None
        if task is None:
            self.tasks[entry.body["task"]] = Task(entry, entry.body.get("for"), entry.index)
        elif not equal(task.made.body, entry.body):
            self.report("task-conflict", entry)

    def take_move(self, entry):
        task = self.tasks.get(entry.body["task"])
        is_receipt = entry.kind in ("done", "fail")
        if is_receipt:
            self.judge_receipt(task, entry)
        entry.effective = task is not None and getattr(self, f"try_{entry.kind}")(task, entry)
        if entry.effective:
            task.last_effect = entry.index
        elif not is_receipt:
            self.judge_void(task, entry)

    def state_of(self, label):
        return self.tasks[label].state if label in self.tasks else "missing"

    def try_claim(self, task, entry):
        ready = all(self.state_of(other) == "done" for other in task.setting("after", []))
        starts = task.state == "queued" and ready and task.assignee in (None, entry.key)
        takes_over = task.state == "running" and task.may_run_again and entry.at >= task.until
        if entry.body["attempt"] != task.attempt + 1 or not (starts or takes_over):
            return False
        task.state, task.assignee = "running", None
        task.attempt += 1
        task.tries += 1
        task.until = entry.at + 1000 * entry.body["lease"]
        task.winners.append(entry)
        return True

    def try_renew(self, task, entry):
        if not task.is_holders(entry):
            return False
        task.until = max(task.until, entry.at + 1000 * task.winners[-1].body["lease"])
        task.save_checkpoint(entry)
        return True

    def try_done(self, task, entry):
        claim = task.claim_of(entry)
        if claim is None or claim is not task.winners[-1] or task.state in ("done", "cancelled"):
            return False
        task.state = "done"
        return True

    def try_fail(self, task, entry):
        if not task.is_holders(entry):
            return False
        task.state = "queued" if task.may_run_again and not entry.body.get("final") else "failed"
        return True

    def try_release(self, task, entry):
        if not task.is_holders(entry):
            return False
        task.state, task.assignee = "queued", entry.body.get("to")
        task.tries -= 1
        task.released.append(task.winners[-1])
        task.save_checkpoint(entry)
        return True

    def try_steal(self, task, entry):
        cooldown = 1000 * task.setting("cooldown", 30)
        cooled = task.last_steal_at is None or entry.at >= task.last_steal_at + cooldown
        if not (task.could_steal(entry) and cooled):
            return False
        task.assignee, task.last_steal_at = entry.key, entry.at
        return True

    def try_resolve(self, task, entry):
        outcome = entry.body["outcome"]
        if entry.body["attempt"] != task.attempt or task.state == "done":
            return False
        if task.state == "cancelled" and not entry.size > task.last_cancel:
            return False
        if outcome == "done" and task.attempt == 0:
            return False
        if outcome == "requeue":
            task.state, task.assignee = "queued", entry.body.get("to")
            task.tries, task.last_steal_at = 0, None
        elif outcome == "done":
            task.state = "done"
        else:
            task.state, task.last_cancel = "cancelled", entry.index
        self.report("resolved", entry)
        return True

    def judge_receipt(self, task, entry):
        claim = task.claim_of(entry) if task else None
        if claim is None:
            self.report("unclaimed-execution", entry)
        earlier = [c for done, c in self.dones if done.body["task"] == entry.body["task"]]
        if entry.kind == "done" and earlier:
            claims = [*earlier, claim]
            each_its_own = all(c is not None and claims.count(c) == 1 for c in claims)
            self.report("repeated-execution" if each_its_own else "duplicate-execution", entry)
        elif claim is not None and not task.is_holders(entry):
            self.report("late-receipt", entry)
        if entry.kind == "done":
            self.dones.append((entry, claim))

    def judge_void(self, task, entry):
        if task is None:
            self.report("illegal-move", entry)
            return
        if not (entry.agrees and entry.size > task.last_effect):
            return
        claims, steals = entry.kind == "claim", entry.kind == "steal"
        running = task.state == "running"
        for_another = task.state == "queued" and task.assignee not in (None, entry.key)
        if (claims or steals) and running and entry.at < task.until:
            self.report("in-flight-theft", entry)
        elif not task.movable and (steals or (claims and (running or for_another))):
            self.report("unstealable-theft", entry)
        elif steals and task.could_steal(entry):
            self.report("churn", entry)
        else:
            self.report("illegal-move", entry)

    # 6. Findings about the text as it ends

    def finish(self, now_ms):
        found = set()
        if self.board is None:
            found.add(("no-board", None))
        if not all(frame.agrees for frame in self.log):
            found.add(("history-mismatch", None))
        found |= {("future-time", frame.key) for frame in self.log if frame.at > now_ms + 300_000}
        for key, id, *_ in self.sendings:
            if not self.find_accepted(key, id):
                found.add(("incomplete-entry", key, id))
        for label, task in self.tasks.items():
            waits_for = {self.state_of(other) for other in task.setting("after", [])}
            if task.state == "queued" and waits_for & {"missing", "failed", "cancelled"}:
                found.add(("blocked", label))
            if task.state == "running" and task.until <= now_ms and not task.may_run_again:
                found.add(("in-doubt", label))
        self.findings += [finding[:2] for finding in found]
