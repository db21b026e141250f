"""Turns a body into signed frames that survive a board's tidying (format, section 1, "Writing")."""

import base64
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Protocol, TypeVar
from uuid import UUID

from boardkit.errors import InvalidInput, InvalidKey
from boardkit.format.bodies import Body, MalformedBody, parse_body
from boardkit.format.frames import KIND, Frame
from boardkit.format.inert import quoted
from boardkit.format.kinds import check_fields
from boardkit.format.merkle import Head
from boardkit.format.signatures import signed_data
from boardkit.format.times import format_time
from boardkit.limits import BODY_BYTES, FRAME_BYTES, PARTS, SMALLEST_CAP_BYTES, STORED_BYTES

_RISKY_ASCII = re.compile(r"[<>&\x7f]|[\[|](?=bk1)|(?<= ) ")
_OTHER_SCRIPTS = re.compile(r"([\x00-\x7f])([^\x00-\x7f]+)")
_INVISIBLE = frozenset({"Cc", "Cf", "Cn", "Zl", "Zp", "Zs"})
compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

T = TypeVar("T")


class NotSigned(InvalidKey):
    """Whatever holds the key did not sign this time. It may the next."""


class Signer(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def name(self) -> str: ...

    def sign(self, data: bytes) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Draft:
    """An entry that is well formed, and not yet signed."""

    kind: str
    id: str
    body: Body
    #: The body as compact JSON.
    text: str
    digest: bytes


@dataclass(frozen=True, slots=True)
class Stamp:
    """What a frame says about where and when it was written."""

    name: str
    board: str
    seen: Head
    at_ms: int


def derived_uuid(*parts: str) -> str:
    """A UUID that depends only on `parts`, shaped as version 4."""
    digest = sha256(json.dumps(parts).encode()).digest()
    return str(UUID(bytes=digest[:16], version=4))


def draft(kind: str, uuid: str, body: Body) -> Draft:
    """Check a body by the reader's own rules, so that nothing malformed is ever sent."""
    if not KIND.fullmatch(kind):
        raise InvalidInput(
            f"{quoted(kind)} cannot be a kind",
            "Use up to 32 lower-case letters, digits and dashes.",
        )
    if not isinstance(body, dict):
        raise InvalidInput(f"the body of the {kind} must be a dict")
    try:
        text = compact_json(body)
        if len(text) > STORED_BYTES + BODY_BYTES:  # Its board's own limit comes when it is signed.
            _check_size(len(text))
        parsed, digest = parse_body(kind, text)
        check_fields(kind, parsed)
    except MalformedBody as fault:
        raise InvalidInput(f"the {kind} was not sent: its body {fault}") from None
    except InvalidInput:
        raise
    except (TypeError, ValueError, RecursionError) as fault:
        raise InvalidInput(f"the {kind} was not sent: its body is not JSON ({fault})") from None
    return Draft(kind, uuid, parsed, text, digest)


def check_cap(cap: int) -> None:
    if cap < SMALLEST_CAP_BYTES:
        raise InvalidInput(
            f"a cap of {cap:,} is too small for a frame",
            f"It takes {SMALLEST_CAP_BYTES:,} or more.",
        )


def sign_frames(
    entry: Draft, signer: Signer, stamp: Stamp, cap: int, in_base64: bool = False
) -> list[str]:
    """The entry's frames. Each, with its newline, fits the cap in UTF-8 bytes."""
    check_cap(cap)
    tail = f"at={format_time(stamp.at_ms)} board={stamp.board} seen={stamp.seen} key={signer.key}"

    def message(piece: str, part: int, parts: int) -> str:
        return (
            f"[bk1 {entry.kind} {stamp.name} {piece} |bk1 id={entry.id} part={part}/{parts} {tail}"
        )

    body = encoded(entry, in_base64)
    room = min(cap, FRAME_BYTES) - len(f"{message('', PARTS, PARTS)} sig={'0' * 128}]\n")
    pieces = list(_cut(body, room))
    _check_size(sum(map(len, pieces)))
    if entry.kind == "open" and len(pieces) > 1:
        raise InvalidInput("the title is too long for the one frame that opens a board")
    messages = (message(piece.decode(), at, len(pieces)) for at, piece in enumerate(pieces, 1))
    return [f"{each} sig={signer.sign(signed_data(each.encode())).hex()}]" for each in messages]


def encoded(entry: Draft, in_base64: bool) -> bytes:
    """The body as its frames carry it. Raises `InvalidInput` if that is too large."""
    _check_size(len(entry.text))
    body = base64.b64encode(entry.text.encode()) if in_base64 else escape(entry.text).encode()
    _check_size(len(body))
    return body


def pack_appends(frames: Iterable[Frame], cap: int) -> Iterator[list[Frame]]:
    """The frames in order, in as few appends as the cap allows."""
    append: list[Frame] = []
    used = 0
    for frame in frames:
        size = frame.size_bytes + 1
        if append and used + size > cap:
            yield append
            append, used = [], 0
        append.append(frame)
        used += size
    if append:
        yield append


def _check_size(size_bytes: int) -> None:
    # At the smallest cap this many bytes take far fewer than the most parts.
    if size_bytes > BODY_BYTES:
        raise InvalidInput(
            f"the entry was not sent: once encoded, its body is over {BODY_BYTES:,} bytes",
            "Store it elsewhere, and post its digest.",
        )


def escape(text: str) -> str:
    """The same JSON, with nothing that a board would tidy or a reader take for a frame."""
    text = _RISKY_ASCII.sub(lambda match: _escaped(match.group()), text)
    return text if text.isascii() else _OTHER_SCRIPTS.sub(_escape_run, text)


def _escaped(char: str) -> str:
    return f"\\u{ord(char):04x}" if char.isascii() else json.dumps(char)[1:-1]


def _escape_run(match: re.Match[str]) -> str:
    before, run = match.groups()
    if run.isprintable() and unicodedata.is_normalized("NFC", before + run):
        return before + run
    # Whether NFC joins or moves a character depends on the last base and the last mark before it.
    written, base, mark = [before], before, ""
    for char in run:
        stable = unicodedata.is_normalized("NFC", base + mark + char)
        if not stable or unicodedata.category(char) in _INVISIBLE:
            written.append(_escaped(char))
            base, mark = written[-1][-1], ""
        else:
            written.append(char)
            base, mark = (base, char) if unicodedata.combining(char) else (char, "")
    return "".join(written)


def _cut(body: bytes, room: int) -> Iterator[bytes]:
    """Pieces of whole characters that neither start nor end with a space."""
    start = 0
    while start < len(body):
        lead = b""
        if body[start] == ord(" "):
            lead, start = b"\\u0020", start + 1
        end = min(start + room - len(lead), len(body))
        while end < len(body) and body[end] & 0xC0 == 0x80:
            end -= 1
        if body[end - 1] == ord(" "):
            end -= 1
        yield lead + body[start:end]
        start = end


def without_absent(**fields: Any) -> Body:
    return {name: value for name, value in fields.items() if value is not None}


def several(given: Iterable[T | str]) -> list[T | str]:
    """A bare string is one item, and not one for each of its characters."""
    return [given] if isinstance(given, str) else list(given)
