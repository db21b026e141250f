"""`Simulation`: workers and a board in virtual time, running the flows that real clients run."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from boardkit.client.arguments import labels, with_keys
from boardkit.errors import BoardkitError, InvalidInput, TimedOut
from boardkit.format.inert import quoted
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding
from boardkit.state.tasks import Task
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.write import grants, open
from boardkit.testing.invariants import LIVENESS, SAFETY, History, violations
from boardkit.testing.machines import Machine, World
from boardkit.testing.memory import Faults
from boardkit.testing.network import Latency, SimulatedBoard
from boardkit.testing.timeline import EPOCH_MS, Timeline, quietly
from boardkit.testing.workers import Execution, SimulatedWorker
from boardkit.work import manage
from boardkit.work.manage import NewTask
from boardkit.work.resolve import resolve
from boardkit.work.worker.loop import Settings
from boardkit.work.worker.steal_policy import never_steal

T = TypeVar("T")
_DAY_SECONDS = 86_400.0


class Simulation:
    """The same seed and the same calls give the same board, byte for byte."""

    def __init__(
        self,
        seed: int = 0,
        *,
        read_seconds: float | Latency = 0.005,
        members: bool = False,
        waits: bool = True,
        deduplicates: bool = True,
    ) -> None:
        """An operator opens the board. Time passes only inside the methods.

        read_seconds: how long a request takes, or a function that draws it from a `Random`.
        members: open a members' board, on which each new worker is granted `work`.
        waits, deduplicates: whether the board has long polls, and idempotency keys.
        """
        if not callable(read_seconds) and not read_seconds >= 0.001:
            raise InvalidInput("a simulated read takes at least a millisecond")

        def jittered(random: Any) -> float:
            return float(read_seconds * random.uniform(0.8, 1.2))

        timeline = self._timeline = Timeline()
        #: A `MemoryBoard`: set its `faults`, take its `text`, or give it to `verify`.
        self.board = SimulatedBoard(timeline, seed, deduplicates)
        latency = read_seconds if callable(read_seconds) else jittered
        self._world = World(
            seed, timeline, lambda _: self.board, latency, waits, self.board.checker
        )
        #: Every start of a handler, in order.
        self.executions: list[Execution] = []
        self.workers: dict[str, SimulatedWorker] = {}
        self._receipts: list[Receipt] = []
        self._members = members
        self._operator = Machine(self._world, "operator")
        self._finish(open.init(self._operator.session, "members" if members else "public"))

    @property
    def now(self) -> float:
        """Virtual seconds since the start."""
        return self._timeline.now

    @property
    def tasks(self) -> Mapping[str, Task]:
        return self.board.auditor.tasks

    @property
    def entries(self) -> list[Entry]:
        return self.board.entries

    @property
    def findings(self) -> list[Finding]:
        """What an auditor with a true clock would find now."""
        standing = self.board.auditor.standing_findings(EPOCH_MS + int(self.now * 1000))
        return [*self.board.findings, *standing]

    @property
    def injected(self) -> Counter[str]:
        """How often each fault has struck, on the board and on the machines."""
        return self.board.injected + self._world.injected

    def key_of(self, name: str) -> str:
        """The key that a worker of this name has or will have, unless it is a twin."""
        return self._world.identity(name).key

    def add_worker(
        self,
        name: str,
        *,
        speed: float = 1.0,
        clock_ahead: float = 0.0,
        twin_of: SimulatedWorker | None = None,
        until_idle: bool = False,
        **options: Any,
    ) -> SimulatedWorker:
        """Start a worker with `Worker`'s options. A twin shares another's key and outbox."""
        if name in self.workers or name == self._operator.name:
            raise InvalidInput(f"the name {quoted(name)} is taken")
        if not speed > 0:
            raise InvalidInput("a speed must be above 0")
        if "steal" in options:
            options["steal"] = options["steal"] or never_steal
        options["can"] = labels(options.get("can", ()))
        settings = Settings(**options)
        worker = self.workers[name] = SimulatedWorker(
            self._world,
            name,
            clock_ahead,
            twin_of,
            settings=settings,
            speed=speed,
            until_idle=until_idle,
            executions=self.executions,
        )
        if self._members and twin_of is None:
            session = self._operator.session
            self._finish(grants.grant(session, worker.key, ["work"], False, name))
        worker.start()
        return worker

    def add_tasks(self, tasks: Iterable[NewTask | str]) -> None:
        self._receipts += self._finish(manage.add_tasks(self._operator.session, with_keys(tasks)))

    def resolve(self, task: str, outcome: str, *, force: bool = False) -> None:
        flow = resolve(self._operator.session, task, outcome, None, None, force)
        self._receipts.append(self._finish(flow))

    def run(self, seconds: float = _DAY_SECONDS, until: Callable[[], object] | None = None) -> bool:
        """Let time pass. Returns whether it stopped early, as `until` came true."""
        with quietly():
            return self._timeline.run(seconds, until)

    def settle(self, seconds: float = _DAY_SECONDS) -> list[str]:
        """Stop the board's faults, and run until the work has settled or the time is up.

        Returns what is wrong with the whole run, by every invariant. It should be empty.
        """
        self.board.faults = Faults()
        began = self.now
        while self.now < began + seconds and violations(self._history(), LIVENESS):
            self.run(min(1 + (self.now - began) / 10, seconds))
        return violations(self._history(), SAFETY + LIVENESS)

    def _history(self) -> History:
        world = self._world
        return History(
            self.entries,
            self.findings,
            self.tasks,
            self.executions,
            self._receipts,
            world.orphaned,
            [entry for each in self.workers.values() if each.alive for entry in each.unsent()],
            world.errors,
        )

    def _finish(self, flow: Flow[T]) -> T:
        """Run a flow of the operator's to its end, as a `Client` would."""
        results: list[T] = []
        errors: list[BoardkitError] = []

        def keeping_the_outcome() -> Flow[None]:
            try:
                results.append((yield from flow))
            except BoardkitError as error:
                errors.append(error)

        operator = self._operator
        operator.process.spawn(keeping_the_outcome())
        self.run(until=lambda: results or errors or not operator.alive)
        if not results:
            raise errors[0] if errors else TimedOut(f"the operator failed: {self._world.errors}")
        return results[0]
