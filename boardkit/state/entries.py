"""Entries, and the rule that each id counts once (format, section 3)."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from boardkit.format.bodies import DIGEST_BYTES, Body
from boardkit.state.log import Author, Log
from boardkit.state.store import Store


@dataclass(slots=True)
class Entry:
    """An accepted entry. Only the reader makes one, so its signature has been checked."""

    #: The place in the log of the frame that completed it.
    index: int
    kind: str
    id: str
    key: str
    name: str
    at: str
    body: Body
    at_ms: int
    #: The size of the log that its author had seen, and whether that head agrees with this log.
    seen: int
    agrees: bool
    line: int
    parts: int
    #: False for a task entry that changed nothing, such as a claim that lost its race; and for an
    #: `approval`, a `start` or a `move` that does not count as one.
    effective: bool = True


class Accepted(NamedTuple):
    """What is kept of an accepted entry, in place of its body."""

    position: int
    #: For a post, the number of its thread; otherwise 0.
    thread: int
    digest: bytes


AUTHOR_BYTES = 4
TAG_BYTES = AUTHOR_BYTES + 16
_ACCEPTED = struct.Struct(f"<II{DIGEST_BYTES}s")


def entry_tag(author: Author, uuid: str) -> bytes:
    """A key and a UUID in one, which takes a third of the memory.

    Not an int: anyone can pick UUIDs whose ints share a hash, and make a table quadratic.
    """
    return author.number.to_bytes(AUTHOR_BYTES) + bytes.fromhex(uuid.replace("-", ""))


class AcceptedIds:
    def __init__(self, store: Store, log: Log) -> None:
        self._log = log
        self._packed = store.packed_table("ids", TAG_BYTES, _ACCEPTED.size)

    def add(self, tag: bytes, index: int, thread: int, digest: bytes) -> None:
        self._packed[tag] = _ACCEPTED.pack(index, thread, digest)

    def get(self, tag: bytes) -> Accepted | None:
        packed = self._packed.get(tag)
        return None if packed is None else Accepted(*_ACCEPTED.unpack(packed))

    def find(self, key: str, uuid: str) -> Accepted | None:
        author = self._log.authors.get(key)
        return None if author is None else self.get(entry_tag(author, uuid))
