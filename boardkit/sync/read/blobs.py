"""A private board's store, and fetching the blobs that a question has turned out to need."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from boardkit.errors import BoardkitError, BoardUnreachable, InvalidInput, Unreadable
from boardkit.format.sealing import Blob, blob_named
from boardkit.state.entries import Entry
from boardkit.state.keyring import NotFetched
from boardkit.sync.adapter import Service
from boardkit.sync.effects import Flow
from boardkit.sync.retries import Deadline, persistently

_BLOBS_AT_ONCE = 256
_BYTES_AT_ONCE = 64 * 1024 * 1024


class StoreUnreachable(BoardUnreachable):
    """The board itself may be up."""


class Blobs(Service, ABC):
    """Each method is safe to repeat, and raises as a `Board` does."""

    @abstractmethod
    def get(self, blobs: Sequence[Blob]) -> Flow[list[bytes | None]]:
        """None for one that is not there. Of one that is too long, a byte too many."""

    @abstractmethod
    def put(self, blobs: Mapping[str, bytes]) -> Flow[None]:
        """Durably."""

    @abstractmethod
    def delete(self, names: Sequence[str]) -> Flow[None]: ...

    def create(self) -> Flow[None]:
        yield from ()


#: Gives the store that a board names. The flag says whether that board is in a file.
OpenStore = Callable[[str, bool], Blobs]


def no_store(address: str, is_from_a_file: bool) -> Blobs:
    raise InvalidInput("no store can be reached from here")


def blobs_of(
    store: Blobs, entries: Sequence[Entry], deadline: Deadline, take: Callable[..., object]
) -> Flow[None]:
    """Call `take` with each entry and its blob. Only a few blobs are in memory at a time."""
    for batch in _batches(entries):
        found = yield from persistently(store, partial(store.get, [b for _, b in batch]), deadline)
        for (entry, _), data in zip(batch, found, strict=True):
            take(entry, data)
        deadline.restart()


def fetch(store: Callable[[], Blobs], lack: NotFetched, deadline: Deadline) -> Flow[list[Entry]]:
    """The entries that opened. The keyring is told why each of the others did not."""
    opened: dict[int, Entry | None] = {}

    def take(entry: Entry, data: bytes | None) -> None:
        opened[entry.index] = lack.keyring.take_blob(entry, data)

    try:
        yield from blobs_of(store(), lack.entries, deadline, take)
    except (BoardUnreachable, InvalidInput) as trouble:
        is_outage = isinstance(trouble, BoardUnreachable)
        why: BoardkitError = (StoreUnreachable if is_outage else Unreadable)(*trouble.args)
        lack.keyring.troubles |= {e.index: why for e in lack.entries if e.index not in opened}
    return list(filter(None, opened.values()))


def _batches(entries: Sequence[Entry]) -> Iterator[list[tuple[Entry, Blob]]]:
    batch, size = list[tuple[Entry, Blob]](), 0
    for entry in entries:
        if blob := blob_named(entry.body):
            batch.append((entry, blob))
            size += blob.size_bytes
        if len(batch) == _BLOBS_AT_ONCE or size >= _BYTES_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
