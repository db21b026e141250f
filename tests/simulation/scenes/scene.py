"""What the scenes share: one task, machines that try it, and an admin."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from random import Random
from typing import Any

from boardkit.errors import HistoryRewritten, LeaseLost
from boardkit.format.bodies import Body
from boardkit.state.findings import Finding
from boardkit.state.state import State
from boardkit.state.tasks import Safety
from boardkit.sync.effects import Await, Flow, Signal, Sleep
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.write.open import init
from boardkit.testing.invariants import is_accusation
from boardkit.testing.machines import EXPECTED, Machine, World
from boardkit.testing.network import SharedVerdicts
from boardkit.testing.timeline import Cancelled, Timeline
from boardkit.testing.workers import Execution
from boardkit.work.agent import Agent
from boardkit.work.claim import claim, wind_up
from boardkit.work.clocks import has_gone_silent
from boardkit.work.finish import give_back
from boardkit.work.handler import execute
from boardkit.work.lease import LeaseState
from boardkit.work.manage import NewTask, add_tasks
from boardkit.work.resolve import resolve
from boardkit.work.start import start
from simulation.scenes.shifting import ShiftingBoard

#: A flow that is running already, by which it can be cancelled.
Begun = Flow[None]
TASK = "pay"
_ENOUGH_SECONDS = 3000


class Scene:
    """One `once` task, and machines that each try it as `boardkit run` does."""

    def __init__(self, seed: int) -> None:
        self.seed, self.random = seed, Random(f"{seed} {type(self).__name__}")
        self.timeline = Timeline()
        self.board = ShiftingBoard(self.timeline, seed)
        trip = self.random.choice((0.01, 0.1, 0.5))
        self.world = World(
            seed,
            self.timeline,
            lambda _: self.board,
            lambda random: trip * random.uniform(0.5, 1.5),
            waits=True,
            checker=SharedVerdicts(),
        )
        self.trip, self.lease = trip, 6
        self.executions: list[Execution] = []
        #: The machines that have halted, and the claims whose caller was cancelled.
        self.halted: list[str] = []
        self.cancelled: set[str] = set()
        #: It wakes whoever dawdles between a claim and its start.
        self.alarm = Signal()
        self._busy: list[Callable[[], bool]] = []

    @property
    def injected(self) -> Counter[str]:
        return self.board.injected + self.world.injected

    def play(self) -> Iterator[str]:
        """Gives each invariant that is broken."""
        raise NotImplementedError

    def double_runs(self) -> Iterator[str]:
        if len(self.executions) > 1:
            names = " and ".join(run.worker for run in self.executions)
            yield f"once_tasks_run_once: {TASK} ran on {names}"

    def open(self, guarding: Flow[Body] | None = None, safety: Safety = "once") -> Machine:
        admin = Machine(self.world, "admin")
        self.do(admin, lambda session: init(session, "public", guarding=guarding))
        self.do(admin, lambda session: add_tasks(session, [NewTask(TASK, safety=safety)]))
        return admin

    def begin(self, machine: Machine, act: Callable[[Agent], Flow[Any]], after: float = 0) -> Begun:
        """Start a flow, which the faults may defeat. `finish` waits for it."""
        process, session, ended = machine.process, machine.session, list[bool]()

        def flow() -> Flow[None]:
            try:
                yield Sleep(after)
                with suppress(*EXPECTED, LeaseLost):
                    yield from act(session)
            except Cancelled:
                yield from wind_up(session)
            except HistoryRewritten:
                self.halted.append(machine.name)
            finally:
                ended.append(True)

        self._busy.append(lambda: process.alive and not ended)
        process.spawn(running := flow())
        return running

    def do(self, machine: Machine, act: Callable[[Agent], Flow[Any]]) -> None:
        self.begin(machine, act)
        self.finish()

    def finish(self) -> None:
        def is_quiet() -> bool:
            while self._busy and not self._busy[-1]():
                self._busy.pop()
            return not self._busy

        if not self.timeline.run(_ENOUGH_SECONDS, is_quiet):
            self.world.errors.append("a flow never ends")

    def record(self, machine: Machine, held: LeaseState) -> None:
        task, now = held.task, self.timeline.now
        run = Execution(task.label, machine.name, machine.key, held.claim, task.attempt, now)
        self.executions.append(run)

    def try_task(self, machine: Machine, after: float = 0, dawdle: float = 0) -> Begun:
        """`dawdle` is the time between the claim and its start."""

        def perform(held: LeaseState) -> Flow[None]:
            self.record(machine, held)
            with suppress(Cancelled):  # A command that has begun is seen to its end.
                yield Sleep(self.random.choice((0, 1, 10, 40)))

        def flow(session: Agent) -> Flow[None]:
            drawn = len(machine.process.uuids)
            try:
                if held := (yield from claim(session, TASK, self.lease)):
                    try:
                        yield Await(self.alarm, dawdle)
                    except Cancelled:
                        yield from give_back(session, held)
                        raise
                    yield from start(session, held)
                    yield from execute(session, held, perform)
            except Cancelled:
                self.cancelled.update(machine.process.uuids[drawn:])
                raise

        return self.begin(machine, flow, after)

    def requeue_if_safe(self, session: Agent, is_safe: Callable[[Agent], bool]) -> Flow[None]:
        """As an admin who sees a task in doubt, finds out the truth, and never forces anything."""
        yield from ready_to_read(session, session.deadline())
        if (yield from has_gone_silent(session, TASK)) and is_safe(session):
            self.world.injected["requeues"] += 1
            yield from resolve(session, TASK, "requeue", None, None, False)

    def audit(self) -> tuple[State, list[Finding]]:
        found: list[Finding] = []
        reader = State(on_finding=found.append, checker=self.world.checker)
        reader.feed(self.board.text)
        return reader, found

    def accusations(self) -> Iterator[str]:
        for found in self.audit()[1]:
            if is_accusation(found):
                yield f"nobody_honest_is_accused: {found.code}: {found.message}"
