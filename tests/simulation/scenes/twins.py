"""The scene in which two processes share a key, and one of them dies at each yield in turn."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from boardkit.sync.effects import Flow, Sleep
from boardkit.sync.outgoing import Receipt
from boardkit.sync.write.outbox import empty_outbox
from boardkit.sync.write.posts import post
from boardkit.testing.machines import Machine
from boardkit.testing.memory import Faults
from boardkit.work.agent import Agent
from boardkit.work.finish import end_by_label
from boardkit.work.lease import LeaseState
from boardkit.work.manage import NewTask, add_tasks
from boardkit.work.worker.loop import Settings, WorkerLoop
from simulation.scenes.scene import TASK, Scene

# On a calm board the worker takes fewer steps than this, so each of its yields gets its turn.
STEPS = 120


class Twins(Scene):
    """A worker's handlers post, and hand some of their claims to a shell that ends them."""

    def play(self) -> Iterator[str]:
        random, admin = self.random, self.open()
        self.do(admin, lambda agent: add_tasks(agent, [NewTask(f"{TASK}-{n}") for n in (1, 2)]))
        self.world.answers_with_text = random.random() < 0.5
        self.board.faults = Faults(drop_replies=random.choice((0, 0, 0.2)))
        self._worker = worker = Machine(self.world, "worker")
        # They may share the state folder too.
        self._shell = Machine(self.world, "shell", 0, random.choice((worker, None)), "worker")
        #: The claims whose handler has returned, and the writes that were said to have landed.
        self._finished: list[str] = []
        self._acknowledged: list[Receipt] = []

        is_the_shell = self.seed // STEPS % 4 == 3
        victim, step = (
            (self._shell, self.seed % 60) if is_the_shell else (worker, self.seed % STEPS)
        )
        victim.process.trap(1 + step, victim.crash)
        loop = WorkerLoop(worker.session, self._handle, Settings(random.choice((1, 1, 3))))
        self.do(worker, lambda _: loop.run(until_idle=True))

        self.board.faults = Faults()
        for machine in (worker, self._shell):
            machine.process.disarm()
            if not machine.alive:
                machine.restart()
            self.do(machine, partial(empty_outbox, discard=False))
        yield from self._losses()
        yield from self.accusations()

    def _handle(self, held: LeaseState) -> Flow[str]:
        random, shell, has_ended = self.random, self._shell, list[bool]()
        self.record(self._worker, held)

        def end_it(agent: Agent) -> Flow[None]:
            kind = random.choice(("done", "done", "fail"))
            try:
                ending = end_by_label(agent, held.task.label, held.claim, kind)
                self._acknowledged.append((yield from ending))
                self.world.injected["endings_by_a_twin"] += 1
            finally:
                has_ended.append(True)

        if random.random() < 0.3:
            self._acknowledged += yield from post(self._worker.session, [held.task.label])
        if shell.alive and random.random() < 0.5:
            self.begin(shell, end_it)
            while shell.alive and not has_ended:
                yield Sleep(2 * self.trip)
        self._finished.append(held.claim)
        return "by the worker"

    def _losses(self) -> Iterator[str]:
        state = self.audit()[0]
        for label, runs in Counter(run.task for run in self.executions).items():
            if runs > 1:
                yield f"once_tasks_run_once: {label} ran {runs} times"
        reported = {each.body["claim"] for each in state.history.after() if each.claimed}
        for claim in set(self._finished) - reported:
            yield f"finished_work_has_a_receipt: claim {claim} has none"
        for receipt in self._acknowledged:
            if not (
                (entry := state.find(receipt.key, receipt.id)) and entry.index == receipt.index
            ):
                yield f"acknowledged_writes_are_in_the_log: the {receipt.kind} is not there"
