"""What a client keeps between runs. These classes keep it in memory; `boardkit.storage` on disk."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from boardkit.errors import StorageError
from boardkit.format.merkle import EMPTY_HEAD, Head, Tree
from boardkit.format.scanner import Scanner
from boardkit.state.route import Route
from boardkit.state.store import Store
from boardkit.sync.effects import Flow, Signal

if TYPE_CHECKING:
    from boardkit.sync.outgoing import Outgoing


@dataclass(slots=True)
class Notes:
    """What is known about an address. Unlike the cache, it cannot be rebuilt from the board."""

    board: str | None = None
    #: The largest head that was verified there.
    head: Head = EMPTY_HEAD
    #: Whether it has ever held a board. If so, it is never opened as a side effect.
    held: bool = False
    #: Whether it changes text, so that bodies go in base64.
    mangles: bool = False
    #: Whether a rewrite was accepted, and no secret has been made since. The lost entries may
    #: have given any older one to a key that is no member now.
    owes_secret: bool = False


class Start(NamedTuple):
    """A claim on a `once` task that won on this machine, and the head that showed that."""

    board: str
    size: int
    root: str
    task: str
    key: str
    claim: str
    #: Whether the work is known to have begun. A shell that claims a task never says so.
    begun: bool
    #: It has ended with no work done.
    withdrawn: bool = False


class DamagedNotes(StorageError):
    pass


class Notebook:
    def __init__(self) -> None:
        self._notes = Notes()
        self._starts: list[Start] = []
        self._contested: set[str] = set()
        self._shown: dict[tuple[str, str], Head] = {}

    def load(self) -> Notes:
        return replace(self._notes)

    def save(self, notes: Notes) -> None:
        further = self._notes.board == notes.board and self._notes.head.size > notes.head.size
        self._notes = replace(notes, head=self._notes.head if further else notes.head)

    def note_start(self, start: Start) -> None:
        """`load` then gives a head of at least the start's. `sync` makes that durable."""
        self._starts.append(start)
        if self._notes.board == start.board and self._notes.head.size < start.size:
            self._notes.head = Head(start.size, start.root)

    def sync(self) -> None:
        """Flush the starts that have been noted."""

    def starts(self) -> list[Start]:
        return list(self._starts)

    def other_copies(self, board: str) -> set[str]:
        """The other addresses of the same board at which this machine has started a task."""
        return set()

    def starts_elsewhere(self, board: str, label: str) -> list[Start]:
        """Those of one task that it has made there."""
        return []

    def forgotten_starts(self, board: str, label: str) -> list[Start]:
        """Those of one task that it had made at this address before a `forget`."""
        return []

    def note_contest(self, claim: str) -> None:
        """Another process with this claim's key has tried for its task."""
        self._contested.add(claim)

    def is_contested(self, claim: str) -> bool:
        return claim in self._contested

    def shown(self, board: str, key: str) -> Head:
        """Up to where that key's inbox has been shown."""
        return self._shown.get((board, key), EMPTY_HEAD)

    def note_shown(self, board: str, key: str, head: Head) -> None:
        self._shown[board, key] = head

    def forget(self, notes: Notes, lost: dict[str, str]) -> str | None:
        """Drop the board, the head and the starts. Returns where a record of them is kept."""
        owes_secret = notes.owes_secret or notes.board is not None
        self._notes = replace(notes, board=None, head=EMPTY_HEAD, owes_secret=owes_secret)
        self._starts = []
        return None

    def note_new_secret(self) -> None:
        self._notes.owes_secret = False


@dataclass(slots=True, eq=False)
class Batch:
    """The entries of one commit, as the outbox has them."""

    board: str
    entries: list["Outgoing"]


class Outbox:
    """Entries that have not been read back. One flow at a time holds each batch."""

    def __init__(self) -> None:
        self._held: dict[Batch, bool] = {}

    def put(self, board: str, entries: list["Outgoing"]) -> Batch:
        """The caller holds it. It outlives this process at once, and a power cut after `sync`."""
        batch = Batch(board, list(entries))
        self._held[batch] = True
        return batch

    def sync(self) -> None:
        """Flush all that has been put."""

    def adopt(self) -> list[Batch]:
        """Take hold of every batch that nobody holds, oldest first."""
        orphans = [batch for batch, held in list(self._held.items()) if not held]
        self._held.update(dict.fromkeys(orphans, True))
        return orphans

    def gather(self, board: str) -> None:
        """Take in what this key has left for that board under its other addresses."""

    def has_orphans(self) -> bool:
        orphans = self.adopt()
        for batch in orphans:
            self.let_go(batch)
        return bool(orphans)

    def contents(self) -> list[Batch]:
        """Every batch, held or not, to look at."""
        return list(self._held)

    def holds(self, uuid: str) -> bool:
        """Whether any batch has an entry with this id."""
        return any(each.draft.id == uuid for batch in self.contents() for each in batch.entries)

    def let_go(self, batch: Batch) -> None:
        """Leave it for whoever comes next. Does nothing if it is gone."""
        if batch in self._held:
            self._held[batch] = False

    def remove(self, batch: Batch) -> None:
        self._held.pop(batch, None)

    def set_aside(self, batch: Batch) -> str:
        """Stop trying to send it. Returns where its text can still be found."""
        self.remove(batch)
        return "nowhere, as this outbox is in memory"

    def close(self) -> None:
        pass


@dataclass(slots=True)
class Bookmark:
    """How far a store's state has read."""

    cursor: str | None
    scanner: Scanner
    #: A frame hinted at a rewrite, and the text has not been read again since.
    suspect: bool
    route: Route


class Mark(NamedTuple):
    """A cursor from which old text can be read again."""

    #: How many frames of the log end before it, and its line.
    size: int
    line: int
    cursor: str | None


#: About one mark is kept for so many frames.
FRAMES_A_MARK = 256


class CacheLost(StorageError):
    """A lookup has found the cache damaged. `catch_up.mending` reads the board again."""

    #: Or else what it lacks is on its way, and this fires when it has come.
    arrival: Signal | None = None


class Cache:
    """Verified state, so that the next client reads only what is new. This one keeps nothing."""

    def load(self, board: str) -> tuple[Store, Bookmark] | None:
        return None

    def blank(self) -> Store:
        return Store()

    def is_intact(self, store: Store) -> bool:
        """Whether a store from this cache can still be used."""
        return True

    def save(self, store: Store, board: str, tree: Tree, bookmark: Bookmark) -> Flow[None]:
        """Best effort: a cache that cannot be written only costs time."""
        yield from ()

    def discard(self) -> None:
        pass

    def close(self) -> None:
        pass
