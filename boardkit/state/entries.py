"""Entries, and the rule that each id counts once (format, section 3)."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from boardkit.format.bodies import DIGEST_BYTES, Body
from boardkit.format.kinds import RECEIPT_KINDS, TASK_KINDS
from boardkit.format.payloads import ERASED, SEALED, Payload, Sealed, payload_of
from boardkit.state.log import Author, Log
from boardkit.state.store import Store
from boardkit.state.terms import is_approval

NO_KEY = "no key was given"
WAS_ERASED = "it was erased"


@dataclass(slots=True, weakref_slot=True)
class Entry:
    """An accepted entry. Only the reader makes one, so its signature has been checked."""

    #: The place in the log of the frame that completed it.
    index: int
    kind: str
    id: str
    key: str
    #: The name that was granted to the key, or else the one that it gives itself.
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
    #: For a `done` or a `fail`: whether a claim that won the task is behind it.
    claimed: bool = False
    #: In a history: the index of the entry before it about the same task, or in the same thread.
    previous: int | None = field(default=None, compare=False, repr=False)
    #: On a private board: why its private fields are not in `body`. None if they are.
    sealed: str | None = None
    #: If it came in several frames: the place of each part in the log.
    part_indexes: tuple[int, ...] = field(default=(), compare=False, repr=False)

    @property
    def payload(self) -> Payload:
        return payload_of(self.kind, self.body, self.stand_in)

    @property
    def stand_in(self) -> Sealed | None:
        """The word that is shown in place of its private fields."""
        if self.sealed is None:
            return None
        return ERASED if self.sealed.startswith(WAS_ERASED) else SEALED

    @property
    def task(self) -> str | None:
        """The label of the task that it is about."""
        is_about = self.kind in TASK_KINDS or (self.kind == "approval" and is_approval(self.body))
        return self.body["task"] if is_about else None

    @property
    def is_denial(self) -> bool:
        return self.kind == "approval" and self.effective and not self.body["approved"]

    @property
    def remark(self) -> str | None:
        """What a history says beside it. A receipt that changed no state still tells of a run."""
        if self.effective:
            return None
        return "ran anyway" if self.kind in RECEIPT_KINDS else "no effect"


class Accepted(NamedTuple):
    """What is kept of an accepted entry, in place of its body."""

    position: int
    #: For a post, the number of its thread; otherwise 0.
    thread: int
    digest: bytes


AUTHOR_BYTES = 4
TAG_BYTES = AUTHOR_BYTES + 16
ACCEPTED = struct.Struct(f"<II{DIGEST_BYTES}s")


def entry_tag(author: Author, uuid: str) -> bytes:
    """A key and a UUID in one, which takes a third of the memory.

    Not an int: anyone can pick UUIDs whose ints share a hash, and make a table quadratic.
    """
    return author.number.to_bytes(AUTHOR_BYTES) + bytes.fromhex(uuid.replace("-", ""))


class AcceptedIds:
    def __init__(self, store: Store, log: Log) -> None:
        self._log = log
        self._packed = store.packed_table("ids", TAG_BYTES, ACCEPTED.size)

    def add(self, tag: bytes, index: int, thread: int, digest: bytes) -> None:
        self._packed[tag] = ACCEPTED.pack(index, thread, digest)

    def get(self, tag: bytes) -> Accepted | None:
        packed = self._packed.get(tag)
        return None if packed is None else Accepted(*ACCEPTED.unpack(packed))

    def find(self, key: str, uuid: str) -> Accepted | None:
        author = self._log.authors.get(key)
        return None if author is None else self.get(entry_tag(author, uuid))
