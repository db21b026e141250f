"""Joins the parts of an entry that was sent in several frames (format, section 3)."""

import struct
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from hashlib import sha256
from uuid import UUID

from boardkit.format.bodies import DIGEST_BYTES, MalformedBody
from boardkit.format.frames import Frame
from boardkit.format.times import format_time
from boardkit.limits import BODY_BYTES
from boardkit.state.entries import AUTHOR_BYTES, TAG_BYTES, AcceptedIds, entry_tag
from boardkit.state.findings import Evidence, Finding, OnFinding, cite, finding, who
from boardkit.state.log import Author
from boardkit.state.packed import PackedTable
from boardkit.state.store import Store

# A sending's name: its entry's tag, its number of parts, and a digest of all else that they share.
_NAME = struct.Struct(f"<{TAG_BYTES}sI{DIGEST_BYTES}s")
# Anyone can begin sendings and finish none, so one with a single part is kept packed:
# line, time, frame hash, part and index, followed by "KIND NAME PIECE".
_LONE_PART = struct.Struct("<QQ32sII")


@dataclass(slots=True)
class Sending:
    first: Evidence
    parts: int
    pieces: dict[int, str]
    size_bytes: int
    #: The place in the log of each part.
    indexes: dict[int, int]

    @classmethod
    def of(cls, frames: Mapping[int, Frame]) -> "Sending":
        """From the parts that have come, by their places."""
        first = frames[min(frames)]
        sending = cls(cite(first), first.parts, {}, 0, {})
        for index, frame in sorted(frames.items()):
            sending.take(frame, index)
        return sending

    def take(self, frame: Frame, index: int) -> None:
        self.size_bytes += len(frame.piece.encode())
        self.pieces[frame.part] = "" if self.size_bytes > BODY_BYTES else frame.piece
        self.indexes[frame.part] = index


def indexes_in(kept: Sending | bytes) -> list[int]:
    if isinstance(kept, Sending):
        return sorted(kept.indexes.values())
    return [_LONE_PART.unpack_from(kept)[-1]]


def _pack(frame: Frame, index: int) -> bytes:
    numbers = _LONE_PART.pack(frame.line, frame.at_ms, frame.hash, frame.part, index)
    return numbers + f"{frame.kind} {frame.name} {frame.piece}".encode()


def _unpack(kept: Sending | bytes, key: str, uuid: str, parts: int) -> Sending:
    if isinstance(kept, Sending):
        return kept
    line, at_ms, frame_hash, part, index = _LONE_PART.unpack_from(kept)
    kind, name, piece = kept[_LONE_PART.size :].decode().split(" ", 2)
    at = format_time(at_ms)
    first = Evidence("first part to arrive", line, frame_hash.hex(), kind, name, key, uuid, at)
    return Sending(first, parts, {part: piece}, len(piece.encode()), {part: index})


def _sending_of(frame: Frame, author: Author) -> bytes:
    shared = f"{frame.kind} {frame.name} {frame.at} {frame.seen_size}:{frame.seen_root}"
    digest = sha256(shared.encode()).digest()[:DIGEST_BYTES]
    return _NAME.pack(entry_tag(author, frame.id), frame.parts, digest)


class Sendings:
    """The entries that have parts still to come."""

    def __init__(self, store: Store, report: OnFinding) -> None:
        self._unfinished: MutableMapping[bytes, Sending | bytes] = store.table(
            "sendings", Sending | bytes
        )
        self._report = report

    def add(self, frame: Frame, author: Author, index: int) -> tuple[str, tuple[int, ...]] | None:
        """Take one of several parts. If it is the last to come: their text, and their places."""
        name = _sending_of(frame, author)
        kept = self._unfinished.get(name)
        if kept is None:
            self._unfinished[name] = _pack(frame, index)
            return None
        sending = self._unfinished[name] = _unpack(kept, frame.key, frame.id, frame.parts)
        if frame.part in sending.pieces:
            message = f"{who(frame.name, frame.key)} sent two different parts {frame.part}"
            self._report(finding("id-conflict", message, sending.first, cite(frame)))
            return None

        sending.take(frame, index)
        if len(sending.pieces) < frame.parts:
            return None
        del self._unfinished[name]
        if sending.size_bytes > BODY_BYTES:
            raise MalformedBody(f"is over {BODY_BYTES:,} bytes")
        parts = range(1, frame.parts + 1)
        return "".join(map(sending.pieces.__getitem__, parts)), tuple(
            map(sending.indexes.__getitem__, parts)
        )

    def standing_findings(
        self, accepted: AcceptedIds, authors: Mapping[str, Author], who: Callable[[str], str]
    ) -> Iterator[Finding]:
        keys = {author.number: key for key, author in authors.items()}
        reported = PackedTable(TAG_BYTES, 0)
        for name, kept in self._unfinished.items():
            tag, parts, _ = _NAME.unpack(name)
            if tag not in reported and accepted.get(tag) is None:
                reported[tag] = b""
                key = keys[int.from_bytes(tag[:AUTHOR_BYTES])]
                sending = _unpack(kept, key, str(UUID(bytes=tag[AUTHOR_BYTES:])), parts)
                first = sending.first
                yield finding(
                    "incomplete-entry",
                    f"a {first.kind} by {who(key)} has only {len(sending.pieces)}"
                    f" of its {sending.parts} parts",
                    first,
                )
