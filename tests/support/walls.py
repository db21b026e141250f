"""Builds signed boards for tests, straight from the format's text and with none of boardkit.

    wall = Wall()                          # opened by "olga", public
    wall.task("ada", "build")
    claim = wall.claim("bo", "build")
    wall.done("bo", "build", claim)
    wall.done("eve", "build")              # unclaimed, and a duplicate
    path.write_text(wall.text)             # to be read at wall.now

An author is just a name, and its key follows from the name. Every method takes the frame's
fields (`FRAME_FIELDS`) as keywords to override them; any other keyword goes into the body.
"""

import functools
import hashlib
import json
import os
import uuid
from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nacl.public import SealedBox
from nacl.secret import Aead
from nacl.signing import SigningKey

START = datetime(2026, 6, 1, 9, tzinfo=UTC)
NO_BOARD = "0" * 32
FRAME_FIELDS = ("name", "id", "part", "at", "board", "seen", "key", "sig", "joins")


@functools.cache
def seed_of(author):
    return hashlib.sha256(f"test key of {author}".encode()).digest()


@functools.cache
def signing_key_of(author):
    return SigningKey(seed_of(author))


@functools.cache
def key_of(author):
    """The author's public key, in hex."""
    return bytes(signing_key_of(author).verify_key).hex()


def signed_data(message):
    """What OpenSSH hands to Ed25519 when it signs `message` in our namespace."""
    fields = [b"boardkit-v1", b"", b"sha512", hashlib.sha512(message).digest()]
    return b"SSHSIG" + b"".join(len(field).to_bytes(4, "big") + field for field in fields)


def time_text(seconds):
    """The frame's TIME for so many seconds after START."""
    moment = START + timedelta(seconds=seconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def body_text(body):
    """JSON that is safe in a frame, however it is cut."""
    text = json.dumps(body, separators=(",", ":")).replace("bk1", r"\u0062k1")
    return text.replace(" ", r"\u0020")


@dataclass(frozen=True)
class Signed:
    """One frame. `line` has no newline, and `message` is the part of it that is signed."""

    line: str
    message: bytes
    id: str
    key: str

    @property
    def hash(self):
        return hashlib.sha256(b"\0" + self.message).digest()


class Wall:
    """A board's text, and the log as its builder believes it to be.

    The builder applies no rules. Pass `joins=False` with a frame that readers will keep out of
    the log, so that the `seen` of later frames still agrees.
    """

    def __init__(self, access="public", opener="olga", **fields):
        self.lines = []
        self.id = NO_BOARD
        self.size = 0
        self.seconds = 0  # The authors' clock. It moves only by `wait`.
        self._levels = [[]]  # Level k holds the root of each full run of 2**k leaves.
        self._ids_drawn = 0
        if access:
            self.id = self._write(opener, "open", {"access": access}, fields).hash.hex()[:32]

    @property
    def text(self):
        return "".join(line + "\n" for line in self.lines)

    @property
    def data(self):
        return self.text.encode()

    @property
    def now(self):
        return START + timedelta(seconds=self.seconds)

    @property
    def now_ms(self):
        return round(self.now.timestamp() * 1000)

    def wait(self, seconds):
        self.seconds += seconds

    def new_id(self):
        self._ids_drawn += 1
        drawn = hashlib.sha256(f"id {self._ids_drawn}".encode()).digest()
        return str(uuid.UUID(bytes=drawn[:16], version=4))

    def root(self, size=None):
        """The root of the first `size` frames of the log, in hex."""
        size = self.size if size is None else size
        root = None
        for height, level in enumerate(self._levels):
            if size >> height & 1:
                peak = level[(size >> height) - 1]
                root = peak if root is None else hashlib.sha256(b"\1" + peak + root).digest()
        return (root or hashlib.sha256().digest()).hex()

    def sign(
        self,
        author,
        kind,
        body,
        *,
        name=None,
        id=None,
        part="1/1",
        at=None,
        board=None,
        seen=None,
        key=None,
        sig=None,
    ):
        """A frame that is not on the board yet.

        `body` is a dict, or the piece as it is to stand. `at` is seconds after START, and `seen`
        a size of the log; either may be the field's text instead.
        """
        piece = body if isinstance(body, str) else body_text(body)
        id = id or self.new_id()
        key = key or key_of(author)
        at = self.seconds if at is None else at
        at = at if isinstance(at, str) else time_text(at)
        seen = self.size if seen is None else seen
        seen = seen if isinstance(seen, str) else f"{seen}:{self.root(seen)}"
        text = (
            f"[bk1 {kind} {name or author} {piece} |bk1 id={id} part={part} at={at} "
            f"board={board or self.id} seen={seen} key={key}"
        )
        message = text.encode()
        sig = sig or signing_key_of(author).sign(signed_data(message)).signature.hex()
        return Signed(f"{text} sig={sig}]", message, id, key)

    def sign_parts(self, author, kind, body, count, **fields):
        """One sending of `count` frames that are not on the board yet."""
        text = body if isinstance(body, str) else body_text(body)
        cuts = [len(text) * number // count for number in range(count + 1)]
        fields.setdefault("id", self.new_id())
        return [
            self.sign(author, kind, text[cuts[i] : cuts[i + 1]], part=f"{i + 1}/{count}", **fields)
            for i in range(count)
        ]

    def append(self, *frames, joins=True):
        for frame in frames:
            self.lines.append(frame.line)
            if joins:
                self.add_leaf(frame.hash)

    def add_leaf(self, node):
        self.size += 1
        for level in self._levels:
            level.append(node)
            if len(level) % 2:
                return
            node = hashlib.sha256(b"\1" + level[-2] + level[-1]).digest()
        self._levels.append([node])

    def junk(self, text):
        self.lines.append(text)

    def add(self, author, kind, body, *, joins=True, **fields):
        """Sign a frame, append it and return it. Here a keyword is never part of the body."""
        frame = self.sign(author, kind, body, **fields)
        self.append(frame, joins=joins)
        return frame

    def grant(self, author, to, *scopes, give_name=None, **fields):
        body = {"key": to if to == "*" else key_of(to), "scopes": scopes}
        if give_name:
            body["name"] = give_name
        return self._write(author, "grant", body, fields)

    def post(self, author, text="hello", *, reply_to=None, **fields):
        body = {"thread": "general", "text": text}
        if reply_to:
            body["reply_to"] = {"key": reply_to.key, "id": reply_to.id}
        return self._write(author, "post", body, fields)

    def witness(self, author, **fields):
        return self._write(author, "witness", {}, fields)

    def task(self, author, task, *, assignee=None, **fields):
        return self._write(author, "task", {"task": task, **_key_field("for", assignee)}, fields)

    def claim(self, author, task, attempt=1, lease=60, **fields):
        body = {"task": task, "attempt": attempt, "lease": lease}
        return self._write(author, "claim", body, fields)

    def renew(self, author, task, claim, **fields):
        return self._write(author, "renew", _under(task, claim), fields)

    def done(self, author, task, claim=None, **fields):
        return self._write(author, "done", _under(task, claim), fields)

    def fail(self, author, task, claim=None, **fields):
        return self._write(author, "fail", _under(task, claim), fields)

    def release(self, author, task, claim, *, to=None, **fields):
        return self._write(author, "release", _under(task, claim) | _key_field("to", to), fields)

    def steal(self, author, task, victim, **fields):
        return self._write(author, "steal", {"task": task, "from": key_of(victim)}, fields)

    def resolve(self, author, task, attempt, outcome, *, to=None, **fields):
        body = {"task": task, "attempt": attempt, "outcome": outcome, **_key_field("to", to)}
        return self._write(author, "resolve", body, fields)

    def _write(self, author, kind, body, keywords):
        fields = {name: keywords.pop(name) for name in FRAME_FIELDS if name in keywords}
        return self.add(author, kind, body | keywords, **fields)


def _under(task, claim):
    return {"task": task, "claim": claim.id} if claim else {"task": task}


def _key_field(field, author):
    return {field: key_of(author)} if author else {}


PRIVATE_FIELDS = {
    "post": ("text", "data", "file"),
    "task": ("input",),
    **dict.fromkeys(("renew", "release"), ("checkpoint",)),
    **dict.fromkeys(("done", "fail", "resolve"), ("result", "error", "error_types", "reason")),
    "approval": ("reason",),
}


class PrivateWall(Wall):
    """It seals each body, and has the reader "audrey" make a new secret after each revocation."""

    def __init__(self):
        #: The private fields of each entry, by its id.
        self.fields, self._secret = {}, None
        super().__init__("private")
        self.grant("olga", "audrey", "read")

    def new_secret(self, *readers):
        self._secret = os.urandom(32)
        publics = {key_of(each): signing_key_of(each).verify_key for each in ("audrey", *readers)}
        boxes = {
            key: b64encode(
                SealedBox(public.to_curve25519_public_key()).encrypt(self._secret)
            ).decode()
            for key, public in publics.items()
        }
        return self.add("audrey", "secret", {"secret": self._secret_id, "for": boxes})

    @property
    def _secret_id(self):
        return hashlib.sha256(b"boardkit secret" + self._secret).hexdigest()

    def seal(self, author, kind, id, text):
        """The `sealed` of an entry whose box holds this text."""
        data, label = text.encode(), f"{self.id} {key_of(author)} {kind} {id}".encode()
        box = Aead(self._secret).encrypt(data + b" " * (-len(data) % 64), label)
        return {"secret": self._secret_id, "box": b64encode(box).decode()}

    def add(self, author, kind, body, **fields):
        body = dict(body)
        private = {name: body.pop(name) for name in PRIVATE_FIELDS.get(kind, ()) if name in body}
        if private:
            if self._secret is None:
                self.new_secret()
            id = fields.setdefault("id", self.new_id())
            self.fields[id], body["sealed"] = (
                private,
                self.seal(author, kind, id, json.dumps(private)),
            )
        if kind == "grant" and (not body["scopes"] or fields.get("seen", self.size) != self.size):
            self._secret = None
        return super().add(author, kind, body, **fields)
