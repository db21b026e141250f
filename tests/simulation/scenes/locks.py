"""The scene in which callers and handlers want the same locks, and are paused or killed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations

from boardkit.errors import LeaseLost
from boardkit.state.locks import overlap
from boardkit.sync.adapter import USUAL_SETTLE_SECONDS
from boardkit.sync.effects import Flow, HandlerRaised, Sleep
from boardkit.sync.write.open import init
from boardkit.testing.machines import EXPECTED, Machine
from boardkit.testing.memory import Faults
from boardkit.work import steps
from boardkit.work.agent import Agent
from boardkit.work.lease import LeaseState
from boardkit.work.locks import Taker
from boardkit.work.manage import NewTask, add_tasks
from boardkit.work.parking import Parked
from boardkit.work.scheduler import Ask, Scheduler
from boardkit.work.worker.loop import Settings, WorkerLoop
from simulation.scenes.scene import Scene

_NAMES = ("a", "b", "src/", "src/x", "src/y/", "src/y/z")
_POOL, _POOL_SLOTS = "pool", 2
#: Of a handler's own task, when its worker was paused or killed.
_OF_WORK = ("late-receipt", "repeated-execution")


@dataclass
class _Stay:
    """From the first to the last moment at which a holder was told that it had its locks."""

    who: str
    names: list[str]
    token: int
    start: float
    end: float


class Locks(Scene):
    """Every caller waits without end, so one that never gets its turn shows."""

    def play(self) -> Iterator[str]:
        random = self.random
        self._stays: list[_Stay] = []
        self._names = random.sample(_NAMES, random.randint(1, 4))
        self._served: set[str] = set()
        admin = Machine(self.world, "admin")
        self.do(admin, lambda session: init(session, "public"))
        jobs = [f"job-{n}" for n in range(random.choice((0, 0, 3)))]
        if jobs:
            wanted = [NewTask(each, safety="idempotent", max_attempts=100) for each in jobs]
            self.do(admin, lambda session: add_tasks(session, wanted))
        if random.random() < 0.25:
            self.world.settle = USUAL_SETTLE_SECONDS
            self.board.lateness = lambda: random.choice((0, 0, random.uniform(0, 3)))
        machines = [self._machine(f"m{n}") for n in range(random.randint(2, 4))]
        self.board.faults = Faults(drop_replies=random.choice((0, 0.1)))
        for machine in machines:
            self._set_to_work(machine, bool(jobs))
            self._arm(machine)
        self.timeline.run(random.uniform(5, 40))

        self.board.faults = Faults()
        for machine in machines:
            machine.process.disarm()
            if not machine.alive:
                machine.restart()
                self._set_to_work(machine, bool(jobs))
        self.finish()
        self.timeline.run(3000, lambda: self._served.issuperset(jobs))
        for each in {*jobs, *(machine.name for machine in machines)} - self._served:
            yield f"every_waiter_gets_its_turn: {each} never did"
        yield from self._overlaps()
        for found in self.audit()[1]:
            if found.severity != "note" and not (jobs and found.code in _OF_WORK):
                yield f"nobody_honest_is_accused: {found.code}: {found.message}"

    def _machine(self, name: str) -> Machine:
        skew = self.random.choice((0, 0, self.random.uniform(-120, 120)))
        self.world.injected["skewed_clocks"] += bool(skew)
        return Machine(self.world, name, skew)

    def _arm(self, machine: Machine) -> None:
        pause = partial(machine.pause, self.random.uniform(0.5, 4) * self.lease)
        if fault := self.random.choice((None, pause, machine.crash)):
            machine.process.trap(self.random.randint(5, 150), fault)

    def _set_to_work(self, machine: Machine, has_jobs: bool) -> None:
        self.begin(machine, partial(self._call, machine), self.random.uniform(0, 2 * self.trip))
        if has_jobs:
            handle = partial(self._handle, machine, machine.session)
            worker = WorkerLoop(machine.session, handle, Settings(2, self.lease))
            machine.attempt(lambda _: worker.run(until_idle=False))

    def _taker(self, session: Agent) -> Taker:
        random = self.random
        if random.random() < 0.25:
            return Taker(session, _POOL, _POOL_SLOTS, self.lease)
        names = random.sample(self._names, random.randint(1, min(3, len(self._names))))
        return Taker(session, names, 1, self.lease)

    def _call(self, machine: Machine, session: Agent) -> Flow[None]:
        turns = 2
        while turns:
            taker = self._taker(session)
            with suppress(*EXPECTED, LeaseLost):
                yield from taker.take(None)
                turns -= 1
                yield from self._stay(machine, taker)
            yield from taker.release()
        self._served.add(machine.name)

    def _handle(self, machine: Machine, session: Agent, held: LeaseState) -> Flow[None]:
        taker, error = self._taker(session), None
        try:
            yield from steps.lock(Scheduler(session, held), Ask("lock"), taker)
            yield from self._stay(machine, taker)
            self._served.add(held.task.label)
        except (*EXPECTED, LeaseLost, Parked) as raised:
            error = raised
        yield from taker.release()
        self.world.injected["parked_waiters"] += isinstance(error, Parked)
        if error:
            raise HandlerRaised(error)

    def _stay(self, machine: Machine, taker: Taker) -> Flow[None]:
        taker.check()
        now = self.timeline.now
        self._stays.append(stay := _Stay(machine.name, taker.names, taker.token, now, now))
        self.record(machine, taker.leases[0])
        for _ in range(self.random.choice((1, 2, 10))):
            yield Sleep(self.random.uniform(0, 1.5))
            taker.check()
            stay.end = self.timeline.now

    def _overlaps(self) -> Iterator[str]:
        pooled = [each for each in self._stays if each.names == [_POOL]]
        for stay in pooled:
            if sum(each.start <= stay.start <= each.end for each in pooled) > _POOL_SLOTS:
                yield f"no_more_holders_than_slots: {stay.who} got in at {stay.start:.2f}"
        for first, second in combinations((e for e in self._stays if e not in pooled), 2):
            if any(a == b or overlap(a, b) for a in first.names for b in second.names):
                if second.start <= first.end:
                    yield f"no_more_holders_than_slots: {first} and {second}"
                elif second.token <= first.token:
                    yield f"tokens_only_grow: {first} and then {second}"
