"""A session on one board, with the driver that runs its flows."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from boardkit.boards.address import Address, parse_address
from boardkit.boards.blobs import open_store
from boardkit.boards.registry import BoardOptions, open_board, options_for, places_of
from boardkit.client.driver import Driver, SystemHost
from boardkit.client.old_frames import OldFrames
from boardkit.client.parallel import ParallelChecker
from boardkit.errors import InvalidInput
from boardkit.storage.cache.database import DiskCache, summary_under
from boardkit.storage.home import folder_name, state_folder
from boardkit.storage.identity import Identity
from boardkit.storage.notebook import DiskNotebook
from boardkit.storage.outbox import DiskOutbox
from boardkit.storage.public_keys import key_of_agent
from boardkit.sync.adapter import Board
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import mending
from boardkit.sync.read.follower import Follower
from boardkit.sync.retries import Deadline
from boardkit.sync.stores import Cache, Notebook, Outbox
from boardkit.work.agent import Agent
from boardkit.work.claim import wind_up
from boardkit.work.keeper import seconds_to_spare
from boardkit.work.worker.backlog import Backlog
from boardkit.work.worker.choice import Fit

if TYPE_CHECKING:
    from boardkit.boards.summary_place import SummaryPlace

T = TypeVar("T")


_connecting = threading.Lock()


def _free_in_child() -> None:
    global _connecting
    _connecting = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_in_child)


class _Parts(NamedTuple):
    session: Agent
    driver: Driver
    backlogs: dict[Fit, Backlog]
    #: The process that they belong to.
    pid: int


@dataclass(eq=False)
class Connection:
    """Clients, workers, the doctor and the witness all work through one of these."""

    target: Address | Board
    options: BoardOptions
    identity: Callable[[], Identity]
    #: Whether that would give a key without making one.
    has_key: Callable[[], bool]
    home: str | os.PathLike[str] | None
    timeout: float
    cap: int | None
    base64: bool
    summary: "SummaryPlace | None" = None

    def __post_init__(self) -> None:
        self._connect()

    @property
    def session(self) -> Agent:
        return self._live().session

    @property
    def driver(self) -> Driver:
        return self._live().driver

    @property
    def backlogs(self) -> dict[Fit, Backlog]:
        return self._live().backlogs

    def run(self, flow: Flow[T]) -> T:
        """Run a flow to its end, blocking this thread."""
        return self.driver.run(flow)

    def run_mending(self, attempt: Callable[[], Flow[T]]) -> T:
        """As `run`, for a flow that may have to begin again."""
        return self.run(mending(self.session, attempt))

    def go_to(self, address: str) -> None:
        """The service has chosen the new board's address."""
        self.target = parse_address(address)
        self._parts = self._live()._replace(session=self._new_session(self.target, self.options))

    def close(self) -> None:
        self.run(self.closing())

    def closing(self) -> Flow[None]:
        session, driver = self.session, self.driver
        try:
            if not session.halted:
                yield from wind_up(session)
            for each in (session, *session.guards.values()):
                yield from each.halt(InvalidInput("this client has been closed"))
        finally:
            for each in (session, *session.guards.values()):
                if each.writing.saves.written:
                    each.outbox().close()
                each.cache.close()
                each.checker.rest()
            driver.close()

    def _live(self) -> _Parts:
        # A forked child shares no socket, database handle or claim with its parent.
        if self._parts.pid != os.getpid():
            with _connecting:
                if self._parts.pid != os.getpid():
                    self._connect()
        return self._parts

    def _connect(self) -> None:
        self._parts = _Parts(
            self._new_session(self.target, self.options), Driver(), {}, os.getpid()
        )

    def beside(self, address: str) -> Agent:
        """A session on another board, such as a guard. The same driver runs its flows."""
        other, home = parse_address(address), self.session.home
        return self._new_session(other, options_for(other, home.address, self.options, home.kind))

    def _new_session(self, target: Address | Board, options: BoardOptions) -> Agent:
        identity = self.identity
        board = open_board(target, options)
        if target is self.target:
            board.cap = self.cap or board.cap
        pinned = target.pinned if isinstance(target, Address) else None
        notebook, kept, places = Notebook(), Cache(), places_of(board, options)

        fetch = OldFrames(
            lambda: session, lambda: self.driver, lambda: seconds_to_spare(self.session)
        )
        outbox: Callable[[], Outbox] = cache(Outbox)
        if board.lasting:
            home, name = state_folder(self.home), folder_name(board.address)
            folder = home / "boards" / name
            outbox = cache(lambda: DiskOutbox(folder / "outbox" / folder_name(identity().key)))
            notebook = DiskNotebook(folder / "notes.json")
            kept = DiskCache(home / "cache" / name, fetch)
        session = Agent(
            places,
            SystemHost(board),
            notebook,
            kept,
            ParallelChecker(),
            pinned,
            self.timeout,
            self.beside,
            lambda: identity() if self.has_key() else None,
            cache(open_store),
            signer=identity,
            outbox=outbox,
            base64=self.base64,
            key_of_agent=partial(key_of_agent, self.home),
        )
        if target is not self.target:
            session.first_read = partial(self._start_guard, fetch)
        elif self.summary:
            from boardkit.client.from_summary import FromSummary

            session.first_read = FromSummary(self.summary, fetch)
        return session

    def _start_guard(self, fetch: OldFrames, guard: Follower, deadline: Deadline) -> Flow[None]:
        # The cache may rest on a summary, though this client was given none.
        if summary := summary_under(self.session.replica.store):
            from boardkit.client.from_summary import start_guard

            yield from start_guard(guard, summary.file, fetch, deadline)
