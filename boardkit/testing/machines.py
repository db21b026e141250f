"""A simulated machine: a key, a state folder and a clock, which outlive its processes."""

import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from boardkit.errors import BoardUnreachable, InDoubt, PossiblyCommitted, Refused
from boardkit.format.signatures import Checker
from boardkit.format.writer import Draft
from boardkit.storage.identity import Identity
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Outgoing
from boardkit.sync.read.places import Places
from boardkit.sync.stores import Batch, Notebook, Outbox
from boardkit.testing.network import Connection, Latency
from boardkit.testing.timeline import Process, Timeline
from boardkit.work.agent import Agent

#: What the faults may cause a caller to see. Any other error is a bug.
EXPECTED = (BoardUnreachable, PossiblyCommitted, Refused, InDoubt)


@dataclass
class World:
    """What all machines share."""

    seed: int
    timeline: Timeline
    #: The board as a machine of that name sees it.
    board: Callable[[str], Any]
    latency: Latency
    waits: bool
    checker: Checker
    settle: float = 0
    answers_with_text: bool = False
    timeout: float = 30
    #: The same for each guard, by its address.
    guards: dict[str, Callable[[str], Any]] = field(default_factory=dict)
    #: Each exception that escaped from a flow, with its traceback.
    errors: list[str] = field(default_factory=list)
    #: How often each fault has struck a machine.
    injected: Counter[str] = field(default_factory=Counter)
    #: The UUIDs of processes that have ended, and so of every claim that has lost its holder.
    orphaned: set[str] = field(default_factory=set)

    def identity(self, name: str) -> Identity:
        return Identity(sha256(f"{self.seed} {name}".encode()).digest(), name)


class _OpenOutbox(Outbox):
    """One process's use of a folder's outbox. What it holds is free again when it dies."""

    def __init__(self, folder: Outbox) -> None:
        self._held = folder._held
        self._ours: dict[Batch, None] = {}

    def put(self, board: str, entries: list[Outgoing]) -> Batch:
        batch = super().put(board, entries)
        self._ours[batch] = None
        return batch

    def adopt(self) -> list[Batch]:
        batches = super().adopt()
        self._ours.update(dict.fromkeys(batches))
        return batches

    def let_go(self, batch: Batch) -> None:
        if batch in self._ours:
            del self._ours[batch]
            super().let_go(batch)

    def close(self) -> None:
        for batch in list(self._ours):
            self.let_go(batch)


class Machine:
    def __init__(
        self,
        world: World,
        name: str,
        clock_ahead: float = 0,
        twin_of: "Machine | None" = None,
        identity_of: str | None = None,
    ) -> None:
        self._world, self.name = world, name
        #: Seconds that its clock is fast. It can be changed at any time.
        self.clock_ahead = clock_ahead
        self._identity: Identity = (
            twin_of._identity if twin_of else world.identity(identity_of or name)
        )
        self._outbox: Outbox = twin_of._outbox if twin_of else Outbox()
        self._notebook = Notebook()
        self._boots = 0
        self._boot()

    @property
    def key(self) -> str:
        return self._identity.key

    @property
    def alive(self) -> bool:
        return self.process.alive

    def unsent(self) -> list[Draft]:
        return [outgoing.draft for batch in self._outbox.contents() for outgoing in batch.entries]

    def crash(self) -> None:
        """As `kill -9`: only the state folder is left."""
        self._world.injected["crashes"] += self.alive
        self._exit()

    def restart(self) -> None:
        """Start a new process, after crashing the old one if it still runs."""
        self.crash()
        self._boot()

    def pause(self, seconds: float) -> None:
        """Freeze all of its threads, while its clocks go on."""
        self._world.injected["pauses"] += 1
        self.process.paused_until = self._world.timeline.now + seconds

    def cancel(self, flow: Flow[Any]) -> None:
        """As a signal or asyncio would, at whatever the flow is waiting for."""
        self._world.injected["cancellations"] += 1
        self.process.cancel(flow)

    def attempt(self, act: Callable[[Agent], Flow[Any]]) -> None:
        """Start a flow, which the faults and the rules of the log may defeat."""

        def flow(session: Agent) -> Flow[None]:
            with suppress(*EXPECTED):
                yield from act(session)

        if self.alive:
            self.process.spawn(flow(self.session))

    def _boot(self) -> None:
        world = self._world
        self._boots += 1
        seed = f"{world.seed} {self.name} {self._boots}"
        self._open_outbox = outbox = _OpenOutbox(self._outbox)
        self.process = Process(world.timeline, seed, lambda: self.clock_ahead, self._die_of)

        def session_on(board: Any, notebook: Notebook, pinned: str | None = None) -> Agent:
            connection = Connection(
                board, world.latency, world.waits, f"{seed} connection{pinned or ''}"
            )
            connection.settle, connection.answers_with_text = world.settle, world.answers_with_text
            connection.clock_offset_seconds = self.clock_ahead
            return Agent(
                Places(connection),
                self.process,
                notebook,
                signer=lambda: self._identity,
                opener=lambda: self._identity,
                outbox=lambda: outbox,
                checker=world.checker,
                pinned=pinned,
                timeout=world.timeout,
                connect=lambda at: session_on(world.guards[at](self.name), Notebook(), at[-32:]),
            )

        self.session = session_on(world.board(self.name), self._notebook)

    def _exit(self) -> None:
        self._world.orphaned.update(self.process.uuids)
        self._open_outbox.close()
        self.process.kill()

    def _die_of(self, error: Exception) -> None:
        self._world.errors.append(f"{self.name}: {''.join(traceback.format_exception(error))}")
        self._exit()
