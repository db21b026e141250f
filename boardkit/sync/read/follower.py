"""One board as it is followed: by a client, by a verifier, or as a guard.

The flows in `catch_up.py` keep it up to date.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self
from weakref import WeakValueDictionary

from boardkit.errors import BoardkitError, InvalidInput
from boardkit.format.merkle import EMPTY_HEAD
from boardkit.format.sealing import Opener
from boardkit.format.signatures import Checker
from boardkit.state.entries import Entry
from boardkit.state.store import Store
from boardkit.sync.adapter import Board
from boardkit.sync.effects import Flow, Host, Lock, Signal, call
from boardkit.sync.read.blobs import Blobs, OpenStore, no_store
from boardkit.sync.read.pages import OnSighting, Sighting
from boardkit.sync.read.places import Places, nowhere
from boardkit.sync.read.progress import Progress
from boardkit.sync.read.replica import Replica
from boardkit.sync.retries import Deadline
from boardkit.sync.stores import Bookmark, Cache, CacheLost, DamagedNotes, Notebook, Notes

_SAVE_EVERY_SECONDS = 5.0
_SAVE_EVERY_FRAMES = 50_000
_JUMP_SECONDS = 0.5


@dataclass(slots=True)
class ReadState:
    """How reading the board is going."""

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
    beginning: Lock = field(default_factory=Lock)
    #: On a board that settles late: the claimants who must see text as soon as it shows.
    claimants: dict[str, OnSighting] = field(default_factory=dict)

    def see(self, sighting: Sighting) -> None:
        for claimant in list(self.claimants.values()):
            claimant(sighting)


@dataclass(eq=False)
class Follower:
    places: Places
    host: Host
    notebook: Notebook = field(default_factory=Notebook)
    cache: Cache = field(default_factory=Cache)
    checker: Checker = field(default_factory=Checker)
    pinned: str | None = None
    timeout: float = 30.0
    #: Gives one of our own kind for a guard.
    connect: "Callable[[str], Follower]" = nowhere
    #: For a private board: the key that reads it, if there is one, and the way to its store.
    opener: Callable[[], Opener | None] = lambda: None
    open_store: OpenStore = no_store
    #: It takes the place of the first read, until it has once come to its end.
    first_read: "Callable[[Follower, Deadline], Flow[None]] | None" = None

    def __post_init__(self) -> None:
        #: Fires when the log grows, and when a flow changes what others wait for.
        self.changed = Signal()
        self._news: WeakValueDictionary[str, Signal] = WeakValueDictionary()
        self.guards: dict[str, Self] = {}
        self.reading = ReadState(self.home.poll_seconds[0])
        self.progress = Progress(self.host.monotonic)
        #: Why no more work may start: a rewrite, damaged notes, or the client was closed.
        self.halted: BoardkitError | None = None
        try:
            self.notes = self.notebook.load()
        except DamagedNotes as damage:
            self.notes, self.halted = Notes(held=True), damage
        if self.pinned not in (None, self.notes.board):
            self.notes = Notes(held=self.notes.held, mangles=self.notes.mangles)
        self.replica = self._resumed() or self.new_replica(self.cache.blank())
        self._saved = (self.replica.tree.size, self.host.monotonic())
        self._unsaved = False
        self._clock_settings, self._clock_offset = 0, self._offset()

    def _resumed(self) -> Replica | None:
        """The cached replica, unless it disagrees with the notes."""
        with suppress(CacheLost):
            cached = self.cached_replica()
            if cached and cached.tree.size < self.notes.head.size:
                self.reading.owes_head = True
                return cached
            if cached and cached.tree.extends(self.notes.head):
                self.notes.head = cached.head
                return cached
        return None

    @property
    def home(self) -> Board:
        """At the address that the user gave. If the board has moved, `board` is another."""
        return self.places.home

    @property
    def board(self) -> Board:
        return self.place_of(self.replica)

    def place_of(self, replica: Replica) -> Board:
        """Where the board goes on, as far as that replica has read."""
        return self.places.at(replica.route.at)

    @property
    def board_id(self) -> str | None:
        """The board that this client holds to: the pinned one, or the first that it saw here."""
        return self.pinned or self.notes.board

    def deadline(self) -> Deadline:
        return Deadline(self.host, self.timeout)

    def clock_settings(self) -> int:
        """How often the clock has been seen to jump. That wakes whatever waits for a time."""
        if abs((offset := self._offset()) - self._clock_offset) > _JUMP_SECONDS:
            self._clock_settings, self._clock_offset = self._clock_settings + 1, offset
            self.changed.fire()
        return self._clock_settings

    def _offset(self) -> float:
        return self.host.now_ms() / 1000 - self.host.monotonic()

    def new_replica(self, store: Store, bookmark: Bookmark | None = None) -> Replica:
        replica = Replica(self.board_id, store, self.checker, bookmark, on_entry=self._tell)
        replica.keyring.opener = self.opener
        return replica

    def blobs(self) -> Blobs:
        """The board's store. Raises `InvalidInput` if this machine has no way to it."""
        address, first = self.replica.opening.store, self.places.at(self.replica.route.first)
        if address is None:
            raise InvalidInput("the board has no store")
        return self.open_store(address, first.kind == "file")

    def cached_replica(self) -> Replica | None:
        cached = self.cache.load(self.notes.board) if self.notes.board else None
        return cached and self.new_replica(*cached)

    def news_of(self, label: str) -> Signal:
        """It fires when something happens to that one task. Keep hold of it while you wait."""
        return self._news.setdefault(label, Signal())

    def _tell(self, entry: Entry) -> None:
        if self._news and entry.effective and (signal := self._news.get(entry.task or "")):
            signal.fire()

    def check_not_forgotten(self) -> None:
        """Another flow may accept a rewrite in the middle of a write, which then reads again."""
        if self.replica.board is None:
            raise CacheLost("the board was forgotten in the middle of a write", "Try again.")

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
        """Believe whatever the board shows from now on."""
        self.cache.discard()
        self.notes.owes_secret |= self.notes.board is not None
        self.notes.board, self.notes.head = None, EMPTY_HEAD
        self.replica, self.halted = self.new_replica(self.cache.blank()), None
        self.reading.owes_head = False

    def halt(self, reason: BoardkitError) -> Flow[None]:
        self.halted = reason
        for signal in (self.changed, self.reading.waited, *self._news.values()):
            signal.fire()
        yield from self.save()
