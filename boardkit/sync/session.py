"""The state that one client's flows share."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from boardkit.errors import BoardkitError, StorageError
from boardkit.format.signatures import Checker
from boardkit.format.writer import Signer
from boardkit.sync.adapter import Board
from boardkit.sync.effects import Flow, Host, Lock, Signal, call
from boardkit.sync.read.places import Places, nowhere
from boardkit.sync.read.progress import Progress
from boardkit.sync.read.replica import Replica
from boardkit.sync.read.trail import Trail
from boardkit.sync.retries import Deadline
from boardkit.sync.signed import SignedEntry
from boardkit.sync.stores import Cache, DamagedNotes, Notebook, Notes, Outbox

if TYPE_CHECKING:
    from boardkit.sync.read.pages import Look, OnLook
    from boardkit.work.claim import OpenClaim
    from boardkit.work.lease import LeaseState
    from boardkit.work.worker.backlog import Backlog

_SAVE_EVERY_SECONDS = 5.0
_SAVE_EVERY_FRAMES = 50_000


@dataclass(slots=True)
class ReadState:
    """How reading the board is going. `read/catch_up.py` keeps it."""

    poll_seconds: float
    #: Reads are numbered as they begin. `fresh_as_of` is the latest that reached the tail.
    reads: int = 0
    fresh_as_of: int = 0
    #: When that read's page was taken.
    fresh_at: float = -math.inf
    next_reread_at: float = -math.inf
    #: The cache is older than the notes. The replica has yet to show that it leads to their head.
    owes_head: bool = False
    #: A cursor up to which blind posts have found no `move`.
    looked_through: str | None = None
    #: How many plain reads are under way. It fires as each ends.
    under_way: int = 0
    read_ended: Signal = field(default_factory=Signal)
    #: One flow at a time waits on the board. The others wait for `waited`.
    is_waiting: bool = False
    waited: Signal = field(default_factory=Signal)
    trail: Trail = field(default_factory=Trail)


@dataclass(slots=True)
class WriteState:
    """How writing to the board is going. The flows in `write/` keep it."""

    #: How long an append and its read-back have been taking.
    round_trip_seconds: float = 0.0
    #: On a guard: when each announcement that is still under way began.
    unanswered_since: list[float] = field(default_factory=list)
    #: Signed entries that go along with the next append, whoever makes it, to save one.
    riders: list[SignedEntry] = field(default_factory=list)
    granting: Lock = field(default_factory=Lock)


@dataclass(slots=True)
class ClaimState:
    """This process's claims. The flows in `tasks/` keep it."""

    #: Those whose fate is unknown, by task.
    open_claims: "dict[str, OpenClaim]" = field(default_factory=dict)
    #: The latest that won each task, until the log has its ending.
    won: "dict[str, LeaseState]" = field(default_factory=dict)
    #: For each running task: its last change, and when this process first saw that.
    watched: dict[str, tuple[int, float]] = field(default_factory=dict)
    #: What `claim_next` chooses from, by what its caller can do.
    backlogs: "dict[frozenset[str], Backlog]" = field(default_factory=dict)
    #: On a board that settles late: who wants to see the text as soon as it shows, by claim.
    onlookers: "dict[str, OnLook]" = field(default_factory=dict)
    #: How many flows are handing a claim back, or ending one, for a caller who has gone.
    errands: int = 0
    has_warned_of_clock: bool = False

    def see(self, look: "Look") -> None:
        for onlooker in list(self.onlookers.values()):
            onlooker(look)


@dataclass(slots=True)
class KeeperState:
    """The leases that are being renewed. `tasks/keeper.py` keeps it."""

    leases: "dict[LeaseState, None]" = field(default_factory=dict)
    #: Whether each of the keeper's two flows is running.
    renews: bool = False
    listens: bool = False
    woken: Signal = field(default_factory=Signal)
    wakes_at: float = math.inf
    #: When the keeper last woke far too late.
    stalled_until: float = -math.inf


@dataclass(eq=False)
class Session:
    places: Places
    host: Host
    #: Called when a key or an outbox is first needed, so that a reader needs neither.
    signer: Callable[[], Signer]
    outbox: Callable[[], Outbox]
    notebook: Notebook = field(default_factory=Notebook)
    cache: Cache = field(default_factory=Cache)
    checker: Checker = field(default_factory=Checker)
    pinned: str | None = None
    timeout: float = 30.0
    base64: bool = False
    #: Gives a session on a guard.
    connect: "Callable[[str], Session]" = nowhere

    def __post_init__(self) -> None:
        #: Fires when the log grows, and when a flow changes what others wait for.
        self.changed = Signal()
        self._news: WeakValueDictionary[str, Signal] = WeakValueDictionary()
        self.guards: dict[str, Session] = {}
        self.reading = ReadState(self.home.poll_seconds[0])
        self.progress = Progress(self.host.monotonic)
        self.writing = WriteState()
        self.claims = ClaimState()
        self.keeping = KeeperState()
        #: Why no more work may start: a rewrite, damaged notes, or the client was closed.
        self.halted: BoardkitError | None = None
        try:
            self.notes = self.notebook.load()
        except DamagedNotes as damage:
            self.notes, self.halted = Notes(held=True), damage
        if self.pinned not in (None, self.notes.board):
            self.notes = Notes(held=self.notes.held, mangles=self.notes.mangles)
        cached, head = self.cached_replica(), self.notes.head
        with suppress(StorageError):
            if cached and cached.tree.extends(head):
                self.notes.head = cached.tree.head()
        self.reading.owes_head = cached is not None and cached.tree.size < head.size
        is_usable = cached and (self.reading.owes_head or self.notes.head is not head)
        self.replica = cached if cached and is_usable else self.blank_replica()
        self._saved = (self.replica.tree.size, self.host.monotonic())
        self._unsaved = False

    @property
    def home(self) -> Board:
        """At the address that the user gave. If the board has moved, `board` is another."""
        return self.places.home

    @property
    def board(self) -> Board:
        return self.replica.place()

    @property
    def key(self) -> str:
        return self.signer().key

    @property
    def board_id(self) -> str | None:
        """The board that this client holds to: the pinned one, or the first that it saw here."""
        return self.pinned or self.notes.board

    def deadline(self) -> Deadline:
        return Deadline(self.host, self.timeout)

    def blank_replica(self) -> Replica:
        return Replica(
            self.cache.blank(), self.board_id, self.checker, self.places, None, self._tell
        )

    def cached_replica(self) -> Replica | None:
        cached = self.cache.load(self.notes.board) if self.notes.board else None
        with suppress(StorageError):
            return cached and Replica(
                cached[0], self.board_id, self.checker, self.places, cached[1], self._tell
            )
        return None

    def news_of(self, label: str) -> Signal:
        """It fires when something happens to that one task. Keep hold of it while you wait."""
        return self._news.setdefault(label, Signal())

    def _tell(self, label: str) -> None:
        if self._news and (signal := self._news.get(label)):
            signal.fire()

    def is_intact(self) -> bool:
        return not self.replica.torn and self.cache.is_intact(self.replica.store)

    def is_sound(self) -> bool:
        """Whether the replica holds all that this client has ever verified here."""
        has_head = self.replica.tree.size >= self.notes.head.size and not self.reading.owes_head
        return has_head and self.is_intact()

    def advance(self) -> Flow[None]:
        """The replica has taken some text."""
        replica, notes = self.replica, self.notes
        self._unsaved = True
        if self.reading.owes_head and replica.tree.size >= notes.head.size:
            self.reading.owes_head, replica.torn = False, not replica.tree.extends(notes.head)
        if replica.board is None or replica.torn or replica.tree.size <= notes.head.size:
            return
        first_sight = notes.board is None
        notes.board, notes.head, notes.held = replica.board, replica.tree.head(), True
        self.reading.poll_seconds = self.board.poll_seconds[0]
        self.changed.fire()
        size, saved_at = self._saved
        overdue = self.host.monotonic() - saved_at > _SAVE_EVERY_SECONDS
        backlog = replica.tree.size - size > _SAVE_EVERY_FRAMES
        if first_sight or overdue or backlog:
            yield from self.save()

    def save(self) -> Flow[None]:
        replica, unsaved = self.replica, self._unsaved
        self._saved, self._unsaved = (replica.tree.size, self.host.monotonic()), False
        if unsaved and replica.board and self.is_sound():
            yield from self.save_notes()
            yield from replica.save_in(self.cache)

    def save_notes(self) -> Flow[None]:
        return call(partial(self.notebook.save, replace(self.notes)), shielded=True)

    def start_afresh(self) -> None:
        self.cache.discard()
        self.replica, self.halted = self.blank_replica(), None
        self.reading.owes_head = False
        self.claims.watched.clear()
        self.claims.backlogs.clear()

    def halt(self, reason: BoardkitError) -> Flow[None]:
        self.halted = reason
        for signal in (self.changed, self.reading.waited, self.keeping.woken, *self._news.values()):
            signal.fire()
        yield from self.save()
