"""Signed notes and checkpoints, as in c2sp.org/signed-note and c2sp.org/tlog-checkpoint.

    boardkit/BOARD
    SIZE
    ROOT, in base64

    — boardkit/key/KEY SIGNATURE

A signature is four bytes that identify the key, and then Ed25519 over the lines before the blank
one, in base64. Ours are named for the whole key, so a checkpoint can be checked by itself.
"""

import base64
import re
from dataclasses import dataclass
from hashlib import sha256

from boardkit.format.frames import BOARD_ID, KEY
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.signatures import is_valid
from boardkit.format.writer import Signer
from boardkit.limits import CHECKPOINT_BYTES, CHECKPOINT_SIGNATURES

ORIGIN_PREFIX = "boardkit/"
_ORIGIN = re.compile(f"{ORIGIN_PREFIX}({BOARD_ID.pattern})")
_KEY_PREFIX = "boardkit/key/"
_KEY_NAME = re.compile(f"{_KEY_PREFIX}({KEY.pattern})")
_SIGNATURE_LINE = re.compile(r"— ([^\s+]+) (\S+)")
_SIZE = re.compile("0|[1-9][0-9]{0,18}")
_FORBIDDEN = re.compile("[\x00-\x09\x0b-\x1f\ud800-\udfff]")
_ED25519 = b"\x01"


class MalformedNote(Exception):
    """Its text finishes the sentence "the checkpoint …"."""


@dataclass(frozen=True, slots=True)
class Note:
    text: str
    #: Each signature's key name, and its bytes.
    signatures: tuple[tuple[str, bytes], ...] = ()

    def __str__(self) -> str:
        lines = "".join(f"— {name} {to_base64(data)}\n" for name, data in self.signatures)
        return f"{self.text}\n{lines}" if lines else self.text

    def signed(self, name: str, signer: Signer) -> "Note":
        data = _key_id(name, signer.key) + signer.sign(self.text.encode())
        return Note(self.text, (*self.signatures, (name, data)))

    def signatures_of(self, name: str, key: str) -> list[bytes]:
        """A signature under the same name with another key id is some other key's."""
        start = _key_id(name, key)
        return [data[4:] for each, data in self.signatures if (each, data[:4]) == (name, start)]

    def is_signed_by(self, name: str, key: str) -> bool:
        given, text = self.signatures_of(name, key), self.text.encode()
        return bool(given) and all(is_valid(bytes.fromhex(key), each, text) for each in given)


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A board's head, to be held somewhere else. `str` gives its text."""

    board: str
    head: Head
    #: The keys whose signatures were checked.
    keys: tuple[str, ...]
    text: str

    def __str__(self) -> str:
        return self.text


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str) -> bytes | None:
    """None unless `text` is the one standard spelling of some bytes."""
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return data if to_base64(data) == text else None


def _key_id(name: str, key: str) -> bytes:
    return sha256(f"{name}\n".encode() + _ED25519 + bytes.fromhex(key)).digest()[:4]


def verifier_key(key: str) -> str:
    """A key as other readers of signed notes take it."""
    name = _KEY_PREFIX + key
    return f"{name}+{_key_id(name, key).hex()}+{to_base64(_ED25519 + bytes.fromhex(key))}"


def parse_note(whole: str) -> Note:
    """A text with no blank line is a note that nobody has signed."""
    if len(whole) > CHECKPOINT_BYTES:
        raise MalformedNote(f"is over the limit of {CHECKPOINT_BYTES:,} bytes")
    if _FORBIDDEN.search(whole) or not whole.endswith("\n"):
        raise MalformedNote("is not lines of plain text")
    text, blank, rest = whole.rpartition("\n\n")
    if not blank:
        return Note(whole)
    signatures = []
    for line in rest[:-1].split("\n"):
        match = _SIGNATURE_LINE.fullmatch(line)
        data = from_base64(match[2]) if match else None
        if match is None or data is None or len(data) < 5:
            raise MalformedNote(f"has a damaged signature line, {quoted(line, 30)}")
        signatures.append((match[1], data))
    if len(signatures) > CHECKPOINT_SIGNATURES:
        raise MalformedNote(f"has over {CHECKPOINT_SIGNATURES} signatures")
    return Note(text + "\n", tuple(signatures))


def parse_head(note: Note) -> tuple[str, Head]:
    """The origin and the head of any log's checkpoint."""
    lines = note.text[:-1].split("\n")
    if len(lines) < 3 or not all(lines):
        raise MalformedNote("needs three lines in a row: an origin, a size and a root")
    if not _SIZE.fullmatch(lines[1]):
        raise MalformedNote("has no size on its second line")
    root = from_base64(lines[2])
    if root is None or len(root) != 32:
        raise MalformedNote("has no root on its third line")
    return lines[0], Head(int(lines[1]), root.hex())


def parse_checkpoint(whole: str) -> Checkpoint:
    """Signatures in boardkit's form must be valid. Any others are passed over."""
    note = parse_note(whole)
    origin, head = parse_head(note)
    board = _ORIGIN.fullmatch(origin)
    if board is None:
        raise MalformedNote(f"is for {quoted(origin)}, which is not boardkit/ and a board's id")
    if head.size == 0:
        raise MalformedNote("is of an empty log, which every board extends")
    if any(line.startswith("—") for line in note.text.split("\n")):
        raise MalformedNote("needs one blank line before its signatures, and none after")
    keys = {match[1]: name for name, _ in note.signatures if (match := _KEY_NAME.fullmatch(name))}
    keys = {key: name for key, name in keys.items() if note.signatures_of(name, key)}
    for key, name in keys.items():
        if not note.is_signed_by(name, key):
            raise MalformedNote(f"is not what {key[:8]} signed: it was changed")
    return Checkpoint(board[1], head, tuple(keys), whole)


def make_checkpoint(board: str, head: Head, signer: Signer | None = None) -> Checkpoint:
    note = Note(f"{ORIGIN_PREFIX}{board}\n{head.size}\n{to_base64(bytes.fromhex(head.root))}\n")
    if signer is None:
        return Checkpoint(board, head, (), str(note))
    signed = note.signed(_KEY_PREFIX + signer.key, signer)
    return Checkpoint(board, head, (signer.key,), str(signed))
