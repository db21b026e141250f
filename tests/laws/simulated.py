"""Runs a handler in virtual time, on the real worker, leases and asyncio tasks."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import count
from random import Random

from boardkit.client.async_driver import await_flow
from boardkit.client.driver import Driver
from boardkit.client.handlers import perform
from boardkit.client.lease import AsyncLease
from boardkit.client.threads import Turns
from boardkit.errors import Refused
from boardkit.format import results
from boardkit.format.writer import draft
from boardkit.state.outcomes import outcome_of
from boardkit.state.status import condition_of
from boardkit.sync.effects import Sleep
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import init, ready_to_write
from boardkit.testing.invariants import is_accusation
from boardkit.testing.machines import Machine, World
from boardkit.testing.network import SimulatedBoard
from boardkit.testing.timeline import Timeline, quietly
from boardkit.work import approvals, claim, finish, resolve
from boardkit.work.manage import NewTask, add_tasks
from boardkit.work.worker.loop import Settings, WorkerLoop
from laws.handlers import SECRET, Handler, Maker, Outside, Value
from laws.reference import faults, what_people_do

TASK = "order"
LEASE = 12
_ENOUGH_SECONDS = 20_000
_MOST_JOBS = 1_000_000


class Process(asyncio.BaseEventLoop):
    """A worker's event loop, threads and timers, which all stop when it is killed."""

    def __init__(self, story, machine):
        super().__init__()
        self._story, self._timeline, self._machine = story, story.timeline, machine
        self._timers, self._numbers = set(), count()
        self.is_alive, self.trap = True, None
        self.set_exception_handler(self._complain)
        driver = Driver()
        driver.pool = driver.timers = self
        driver.turns = Turns(self)
        run = partial(perform, AsyncLease, machine.session, driver, story.handler)
        self.worker = WorkerLoop(machine.session, run, Settings(lease=LEASE, grace=0.2))
        self.main = self.create_task(await_flow(driver, self.worker.run(False)))

    def submit(self, job):
        def counted():
            self._story.turns += 1
            if self.trap and self._story.turns >= self.trap[0]:
                (_, action), self.trap = self.trap, None
                action()
            if self.is_alive:
                job()

        self._later(0, counted)

    def after(self, seconds, action):
        self._timers.add(number := next(self._numbers))
        self._later(seconds, lambda: number in self._timers and action())
        return number

    def cancel(self, number):
        self._timers.discard(number)

    def time(self):
        return self._timeline.now

    def call_soon(self, callback, *arguments, context=None):
        return self.call_at(0, callback, *arguments, context=context)

    call_soon_threadsafe = call_soon

    def call_at(self, when, callback, *arguments, context=None):
        handle = asyncio.Handle(callback, arguments, self, context)
        self._later(when - self.time(), lambda: handle.cancelled() or handle._run())
        return handle

    def _later(self, seconds, action):
        def act():
            self._story.jobs += 1
            if self.is_alive:
                outer = asyncio._get_running_loop()
                asyncio._set_running_loop(self)
                try:
                    action()
                finally:
                    asyncio._set_running_loop(outer)

        self._timeline.after(seconds, act)

    def _complain(self, _, context):
        if self.is_alive and "never retrieved" not in context["message"]:
            self._story.world.errors.append(f"{context['message']}: {context.get('exception')!r}")

    def kill(self):
        self.is_alive = False
        self._machine.crash()
        self.close()


class Story:
    """Workers are stopped, killed and frozen at random points, and each is followed by another."""

    def __init__(self, seed):
        self.random, self.timeline = Random(f"story {seed}"), Timeline()
        self.board = SimulatedBoard(self.timeline, seed, deduplicates=True)
        trip = self.random.choice((0.004, 0.05, 0.3))
        self.world = World(
            seed,
            self.timeline,
            lambda _: self.board,
            lambda random: trip * random.uniform(0.5, 1.5),
            waits=True,
            checker=self.board.checker,
            answers_with_text=self.random.random() < 0.7,
        )
        self.admin, self.maker = Machine(self.world, "admin"), Maker(seed)
        self.outside = Outside(self.admin.key)
        self.handler = Handler(self.maker, self.outside)
        self.turns = self.jobs = 0
        self._faults_left = self.random.choice((0, 1, 2, 4))
        self._cancel_at = self.random.uniform(0, 10) if self.random.random() < 0.1 else None
        self._is_timed, self._may_repeat, self._retried = True, set(), set()
        self._worker, self._process = Machine(self.world, "worker"), None

    @property
    def _task(self):
        return self.board.auditor.tasks.get(TASK)

    def play(self):
        self.admin.process.spawn(self._operate())
        self.timeline.run(60, lambda: self._task)
        self._start()

        def is_over():
            has_ended = self._task.state in ("done", "failed", "cancelled")
            is_quiet = has_ended and not (self._process.is_alive and self._process.worker._jobs)
            return is_quiet or self.world.errors or self.jobs > _MOST_JOBS

        self.timeline.run(_ENOUGH_SECONDS, is_over)
        found = list(self._faults())
        self._process.kill()
        self.admin.crash()
        return found

    def _faults(self):
        state, task = self.board.auditor, self._task
        yield from (f"error: {each}" for each in self.world.errors)
        if task.state in ("queued", "running"):
            yield f"never finished: it is {task.state}"
            return
        result = {"failed": "failed", "cancelled": None}.get(task.state, "done")
        result = outcome_of(state, task) if result == "done" else result
        yield from faults(self.maker, self.outside, result, self._may_repeat, self._is_timed)
        yield from (f"accused: {e.message}" for e in self.board.findings if is_accusation(e))
        if SECRET in self.board.text:
            yield "a secret is on the board"
        for step in state.family(task) if task.state == "cancelled" else ():
            if step.has_started and state.history[step.won_index].seen > task.changed_index:
                yield f"started after the cancel: {step.label}"

    def _start(self):
        if self.random.random() < 0.5:
            self._worker.restart()
        else:
            self._worker = Machine(self.world, f"worker-{self.turns}")
        self._process = process = Process(self, self._worker)
        process.main.add_done_callback(lambda _: self._on_exit(process))
        if self._faults_left:
            self._faults_left -= 1
            fault = self.random.choice((self._kill, self._kill, self._stop, self._go_away))
            process.trap = self.turns + self.random.randint(1, 150), fault

    def _on_exit(self, process):
        if error := process.main.exception():
            self.world.errors.append(f"the worker raised {error!r}")
        self._replace(process, 0)

    def _replace(self, process, seconds):
        process.kill()
        self.outside.at_work.clear()
        self.timeline.after(seconds, self._start)

    def _stop(self):
        self.world.injected["stops"] += 1
        self._process.worker.stop()

    def _kill(self):
        self.world.injected["kills"] += 1
        self._may_repeat |= {
            label.rpartition("/")[2]
            for label, task in self.board.auditor.tasks.items()
            if task.state == "running"
        }
        self._replace(self._process, self.random.choice((0, 5)))

    def _go_away(self):
        """While the task is parked, for so long that all its waits are over on the return."""
        if self._task.state == "queued" and not self._process.worker._jobs:
            self.world.injected["absences"] += 1
            self._replace(self._process, 500)
        else:
            self._process.trap = self.turns + 1, self._go_away

    def _operate(self):
        session, since = self.admin.session, {}
        yield from init(session, "public")
        yield from add_tasks(session, [NewTask(TASK, safety="idempotent", max_attempts=1000)])
        while True:
            yield Sleep(1 if self._task.state == "running" else 3)
            now, state = self.timeline.now, self.board.auditor
            if self._cancel_at is not None and now > self._cancel_at:
                self._cancel_at = None
                with suppress(Refused):
                    yield from resolve.cancel(session, TASK, None)
            for verb, label in list(
                what_people_do(self.maker, self.outside, state.tasks, now, since)
            ):
                with suppress(Refused):
                    yield from self._do(session, verb, label)
            for label in list(state.history.unfinished):
                if condition_of(state, state.tasks[label], session.host.now_ms()) == "in-doubt":
                    with suppress(Refused):
                        yield from self._find_out(session, label)
            yield from self._retry_another_task(session)

    def _do(self, session, verb, label):
        if verb in ("approve", "deny"):
            yield from approvals.answer(session, label, verb == "approve", None, None)
        else:
            yield from add_tasks(session, [NewTask(label, needs=["a person"])])
            held = yield from claim.claim(session, label, 60)
            fields = {"result": label} if verb == "finish" else {"error": "no"}
            yield from finish.end(session, held, "done" if verb == "finish" else "fail", **fields)

    def _retry_another_task(self, session):
        """One whose failure the handler has gone on from. That must not change its replays."""
        steps = self.board.auditor.family(self._task)
        made = (self.board.auditor.history[step.index] for step in steps)
        for label in {wait.split()[1] for each in made for wait in each.body.get("saw", ())}:
            if label not in self._retried:
                self._retried.add(label)
                yield from resolve.retry(session, label, False)
                held = yield from claim.claim(session, label, 60)
                yield from finish.end(session, held, "done", result="at last")

    def _find_out(self, session, label):
        """As a person does who asks the bank."""
        self.world.injected["doubts"] += 1
        name = label.rpartition("/")[2]
        if name not in self.outside.values:
            yield from resolve.resolve(session, label, "requeue", None, None, False)
            return
        yield from ready_to_write(session, session.deadline())
        result, form = results.stored(self.outside.values[name], Value)
        task = session.replica.tasks[label]
        body = {"task": label, "attempt": task.attempt, "outcome": "done", "result": result}
        entry = draft("resolve", session.host.uuid(), body | {"result_form": form})
        yield from commit(session, [entry], durable=True)


def simulate(seed):
    """The story, and each law that it broke."""
    with quietly():
        story = Story(seed)
        return story, story.play()
