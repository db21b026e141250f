"""Small worlds, each as unkind as it can be in one way. Effects are counted outside the log."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from boardkit.state.outcomes import outcome_of
from boardkit.sync.adapter import USUAL_SETTLE_SECONDS
from boardkit.sync.effects import Flow, HandlerRaised, Sleep
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.testing.machines import Machine
from boardkit.testing.memory import Faults
from boardkit.testing.timeline import quietly
from boardkit.work.agent import Agent
from boardkit.work.call import TaskCall
from boardkit.work.clocks import has_gone_silent
from boardkit.work.lease import LeaseState
from boardkit.work.manage import NewTask
from boardkit.work.parking import Parked
from boardkit.work.resolve import resolve
from boardkit.work.scheduler import Ask, Scheduler
from boardkit.work.steps import step
from boardkit.work.worker.loop import Settings, WorkerLoop
from simulation.scenes.forks import Forks
from simulation.scenes.locks import Locks
from simulation.scenes.scene import TASK, Scene
from simulation.scenes.secrets import Secrets
from simulation.scenes.twins import Twins


class Sleepers(Scene):
    """Pauses of any length before a start, wrong clocks, and an admin who requeues."""

    def play(self) -> Iterator[str]:
        random, admin = self.random, self.open()
        self.board.faults = Faults(drop_replies=random.choice((0, 0.2)))
        clocks = (0, 0, 0, 3, -40, -3600, 3600)
        # Its clock jumps after it has written, and the board gives no date that would show it.
        admin.clock_ahead = random.choice(clocks)
        admin.session.board.clock_offset_seconds = None
        for number in range(3):
            machine = Machine(self.world, f"m{number}", random.choice(clocks))
            self.world.injected["skewed_clocks"] += machine.clock_ahead != 0
            length = random.choice((1, 12, 12, 25, 100)) * random.uniform(0.5, 1.5)
            self.world.injected["pauses_before_a_start"] += 1
            if random.random() < 0.3:
                machine.process.trap(random.randint(1, 25), partial(machine.pause, length))
                length = 0
            self.try_task(machine, number and random.uniform(0, 25), length)
        for _ in range(2):
            requeue = partial(self.requeue_if_safe, is_safe=self._has_not_run)
            self.begin(admin, requeue, random.uniform(1, 15))
        self.finish()
        yield from self.double_runs()
        yield from self.accusations()

    def _has_not_run(self, _: Agent) -> bool:
        # The sleeper may wake while the requeue is on its way, and the next claim come at once.
        if self.random.random() < 0.5:
            self.timeline.after(self.random.uniform(0, 3) * self.trip, self.alarm.fire)
            self.try_task(
                Machine(self.world, f"prompt-{self.world.injected['requeues']}"), 6 * self.trip
            )
        return not self.executions


class Cancellations(Scene):
    """A caller is cancelled at any yield. If it never started the task, it leaves no doubt."""

    def play(self) -> Iterator[str]:
        random = self.random
        self.open()
        self.board.faults = Faults(drop_replies=random.choice((0, 0, 0.2)))
        for number in range(random.randint(1, 3)):
            machine = Machine(self.world, f"m{number}")
            flow = self.try_task(machine, random.uniform(0, 4 * self.trip), random.choice((0, 2)))
            for _ in range(random.choice((1, 1, 2))):
                machine.process.trap(random.randint(2, 24), partial(machine.cancel, flow))
        self.finish()
        self.timeline.run(40)
        task = self.audit()[0].tasks[TASK]
        if task.state == "running" and task.claim in self.cancelled:
            yield "an_orderly_stop_leaves_no_doubt: a cancelled claim still holds the task"
        self.try_task(Machine(self.world, "successor"))
        self.finish()
        if task.state == "queued" and not self.executions:
            yield "a_task_that_was_handed_back_runs: it did not"
        yield from self.double_runs()
        yield from self.accusations()


class LateAppends(Scene):
    """An append may show ahead of one that readers have seen, as on Gitea and ntfy."""

    def play(self) -> Iterator[str]:
        random, slowest = self.random, self.random.choice((1, 3, 12, 25))
        self.open()
        self.world.settle, self.lease = USUAL_SETTLE_SECONDS, 60
        self.board.lateness = lambda: random.choice((0, slowest * random.random(), slowest))
        for number in range(random.randint(2, 4)):
            self.try_task(Machine(self.world, f"m{number}"), random.uniform(0, slowest))
        self.finish()
        yield from self.double_runs()
        if slowest + 5 * self.trip < self.world.settle:
            if self.halted or not self.executions:
                yield f"a_board_within_its_settle_time_works: {self.halted} halted, or nobody ran"
            yield from self.accusations()


class Restores(Scene):
    """The board goes back to a backup. With no guards, only a machine's memory protects a task."""

    def play(self) -> Iterator[str]:
        random = self.random
        self.open()
        machines = [Machine(self.world, f"m{number}") for number in range(random.randint(1, 2))]
        for _ in range(random.randint(2, 3)):
            for machine in machines:
                machine.restart()
                if random.random() < 0.3:
                    machine.process.trap(random.randint(1, 30), machine.crash)
                self.try_task(machine, random.uniform(0, 4 * self.trip))
            self.finish()
            self.board.restore(random.randint(2, len(self.board.appends)))
        for name, runs in Counter(run.worker for run in self.executions).items():
            if runs > 1:
                yield f"once_tasks_run_once: {TASK} ran {runs} times on {name}"


class KilledSteps(Scene):
    """A worker is killed at any point of a task with three steps, and so may its successors be."""

    def play(self) -> Iterator[str]:
        admin = self.open(safety="idempotent")
        # The first kill goes through every point in turn.
        kills = [1 + self.seed % 150, self.random.randint(1, 300), None]
        for number, kill in enumerate(kills):
            machine = Machine(self.world, f"m{number}")
            if kill:
                machine.process.trap(kill, machine.crash)
            for _ in range(5):
                if machine.alive:
                    loop = WorkerLoop(
                        machine.session, partial(self._fulfil, machine), Settings(lease=12)
                    )
                    self.do(machine, lambda _, loop=loop: loop.run(until_idle=True))
                    self.timeline.run(4)
                    self.do(admin, self._settle_doubts)
                if admin.session.replica.tasks[TASK].state == "done":
                    break
        self.do(admin, lambda session: ready_to_read(session, session.deadline()))
        task = admin.session.replica.tasks[TASK]
        if (effects := self._steps_run()) != list("abc"):
            yield f"each_step_has_one_effect: {effects}"
        if task.state != "done" or outcome_of(admin.session.replica, task) != "abc":
            yield f"the_task_ends_with_its_value: it is {task.state}"
        yield from self.accusations()

    def _steps_run(self) -> list[str]:
        return [run.task.removeprefix(f"{TASK}/") for run in self.executions]

    def _fulfil(self, machine: Machine, held: LeaseState) -> Flow[str]:
        def effect(name: str, own: LeaseState) -> Flow[str]:
            yield Sleep(0.1)
            self.record(machine, own)
            yield Sleep(0.1)
            return name

        value, run = "", Scheduler(machine.session, held)
        try:
            for name in "abc":
                call = TaskCall(NewTask(name), 0)
                value += yield from step(run, Ask("step"), TASK, call, partial(effect, name))
        except Parked as parked:
            raise HandlerRaised(parked) from None
        return value

    def _settle_doubts(self, session: Agent) -> Flow[None]:
        yield from ready_to_read(session, session.deadline())
        for name in "abc":
            label = f"{TASK}/{name}"
            if label in session.replica.tasks and (yield from has_gone_silent(session, label)):
                self.world.injected["steps_in_doubt"] += 1
                outcome, value = ("done", name) if name in self._steps_run() else ("requeue", None)
                yield from resolve(session, label, outcome, None, None, False, value)


SCENES: dict[str, type[Scene]] = {
    "sleepers": Sleepers,
    "cancellations": Cancellations,
    "late-appends": LateAppends,
    "restores": Restores,
    "forks": Forks,
    "killed-steps": KilledSteps,
    "twins": Twins,
    "secrets": Secrets,
    "locks": Locks,
}


def play(kind: type[Scene], seed: int) -> tuple[Scene, list[str]]:
    """Returns the finished scene, and the invariants that it broke. A seed always plays alike."""
    with quietly():
        scene = kind(seed)
        problems = list(scene.play())
    return scene, problems + [f"no_flow_breaks: {error}" for error in scene.world.errors]
