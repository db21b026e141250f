"""A worker: claim tasks, run several at once, steal when idle, and stop cleanly."""

import logging
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from boardkit.errors import (
    BoardkitError,
    BoardMissing,
    IdConflict,
    InDoubt,
    InvalidInput,
    LeaseLost,
    TryAgain,
)
from boardkit.sync.effects import Await, Flow, HandlerRaised, Signal, Sleep, Spawn
from boardkit.sync.read.blobs import StoreUnreachable
from boardkit.sync.read.catch_up import (
    LONGEST_WAIT_SECONDS,
    catch_up,
    mending,
    wait_for_change,
    was_read_within,
)
from boardkit.sync.retries import Deadline
from boardkit.sync.stores import CacheLost
from boardkit.sync.write.open import ready_to_write, resume
from boardkit.work.agent import Agent
from boardkit.work.claim import claim_along_with, try_claim
from boardkit.work.clearance import UNOPENED
from boardkit.work.failures import log_failure
from boardkit.work.finish import (
    OUTAGE,
    OUTAGE_PAUSE_SECONDS,
    give_back,
    see_through,
)
from boardkit.work.handler import Perform, execute
from boardkit.work.lease import LeaseState, Work, check_lease, ending_id
from boardkit.work.manage import NewTask, add_tasks
from boardkit.work.retry import backing_off
from boardkit.work.start import start
from boardkit.work.worker import steal
from boardkit.work.worker.backlog import LONGEST_NAP_SECONDS, Backlog
from boardkit.work.worker.choice import CHOICES, DEFAULT_BACKOFF_SECONDS, choose, hang_back_seconds
from boardkit.work.worker.schedules import Schedule
from boardkit.work.worker.steal_policy import StealPolicy, never_steal, steal_from_slowest

logger = logging.getLogger("boardkit")

_LONGEST_FIRST_TRIP_SECONDS = 2.0
_STEAL_CHECK_SECONDS = (0.5, 10.0)
_FLUSH_EVERY_SECONDS = 30.0
# As with signals: the first asks, the second recalls, and the third does not wait.
_MOST_STOPS = 2


@dataclass(frozen=True, slots=True)
class Settings:
    concurrency: int = 1
    lease: int | None = None
    can: frozenset[str] = frozenset()
    time_limit: float | None = None
    backoff: float = DEFAULT_BACKOFF_SECONDS
    grace: float = 10.0
    steal: StealPolicy = steal_from_slowest
    cold_start: float = 0.0
    #: It takes only the tasks whose label matches one of these.
    patterns: tuple[str, ...] = ("*",)
    schedules: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        if self.concurrency < 1:
            raise InvalidInput("the concurrency must be 1 or more")
        check_lease(self.lease, self.time_limit)
        for name, cron in self.schedules:
            Schedule(name, cron)
        lengths = (self.backoff, self.grace, self.cold_start)
        if not all(length >= 0 for length in lengths):
            raise InvalidInput("a length of time cannot be negative")


class WorkerLoop:
    """One run of a worker."""

    def __init__(self, agent: Agent, perform: Perform, settings: Settings) -> None:
        self._agent, self._perform, self._settings = agent, perform, settings
        self._retry = backing_off(settings.backoff)
        #: How many claims ended in each way: done, fail, release.
        self.tally: Counter[str] = Counter()
        #: The tasks in hand. The lease is None until the claim has won.
        self._jobs: dict[str, LeaseState | None] = {}
        #: It fires when a slot comes free, and on `stop`.
        self._freed = Signal()
        #: For a task in hand: the one whose claim goes along with its receipt.
        self._lined_up: dict[str, str] = {}
        self._backlog: Backlog
        self._recall_at = math.inf
        self._stopping = self._over = False
        self._stops = 0
        self._error: BaseException | None = None
        self._next_steal_at = self._next_flush_at = self._idle_since = 0.0
        self._first_trip_seconds = 0.0

    @property
    def _trip_seconds(self) -> float:
        """What an append and its read-back take. Until our first, a guess from the first read."""
        return self._agent.writing.round_trip_seconds or self._first_trip_seconds

    @property
    def _is_full(self) -> bool:
        return len(self._jobs) >= self._settings.concurrency

    def stop(self) -> None:
        """Take no new task. After the grace, or a second call, movable tasks are handed back."""
        grace = 0 if self._stopping else self._settings.grace
        self._stopping, self._stops = True, self._stops + 1
        self._recall_at = min(self._recall_at, self._agent.host.monotonic() + grace)
        self._agent.changed.fire()
        self._freed.fire()

    def run(self, until_idle: bool) -> Flow[Counter[str]]:
        agent = self._agent
        began = agent.host.monotonic()
        yield from ready_to_write(agent, agent.deadline())
        self._idle_since = now = agent.host.monotonic()
        self._first_trip_seconds = min(2 * (now - began), _LONGEST_FIRST_TRIP_SECONDS)
        self._next_flush_at = now + _FLUSH_EVERY_SECONDS
        settings = self._settings

        def look() -> Flow[Backlog]:
            yield from ()
            return Backlog(agent, settings.can, settings.patterns)

        backlog = self._backlog = yield from mending(agent, look)
        try:
            yield Spawn(self._watch())
            for name, cron in self._settings.schedules:
                yield Spawn(self._add_slots(Schedule(name, cron)))
            yield from self._take_tasks(backlog, until_idle)
        except GeneratorExit:
            raise
        except BaseException as error:  # Being cancelled, too, first winds down.
            self._abort(error)
        try:
            yield from self._wind_down()
        finally:
            self._over = True
        if self._error is not None:
            raise self._error
        return self.tally

    def _take_tasks(self, backlog: Backlog, until_idle: bool) -> Flow[None]:
        while not self._stopping:
            try:
                if not (yield from self._step(backlog, until_idle)):
                    return
            except OUTAGE as trouble:
                yield from self._wait_out(trouble)

    def _step(self, backlog: Backlog, until_idle: bool) -> Flow[bool]:
        """Do the next thing. Returns False when there is nothing left to wait for."""
        agent = self._agent
        if agent.halted:
            raise agent.halted
        if agent.host.monotonic() >= self._next_flush_at:
            # A receipt may have been waiting for a grant, or left behind by a twin that died.
            self._next_flush_at = agent.host.monotonic() + _FLUSH_EVERY_SECONDS
            yield from resume(agent)
            return True
        if self._is_full:
            yield Await(self._freed, _FLUSH_EVERY_SECONDS)
            return True
        backlog.update()
        if choices := backlog.best(self._jobs, CHOICES):
            yield from self._take_one(backlog, choices)
            return True

        nap = backlog.next_timer()
        others = [key for key in backlog.lines if key not in (None, agent.key)]
        if others and self._settings.steal is not never_steal:
            if (yield from self._try_stealing(backlog)):
                return True
            nap = min(nap, max(self._next_steal_at - agent.host.monotonic(), 0.001))
        if until_idle and not self._jobs and not self._expects_work(backlog):
            size = agent.replica.tree.size
            yield from catch_up(agent, agent.deadline())
            return agent.replica.tree.size > size
        yield Await(agent.changed, nap)
        return True

    def _take_one(self, backlog: Backlog, choices: list[str]) -> Flow[None]:
        agent = self._agent
        turn = Deadline(agent.host, hang_back_seconds(agent, backlog, choices, self._trip_seconds))
        while turn.left:
            # The watcher keeps the replica fresh meanwhile, so we see what the others take.
            yield Await(agent.changed, turn.left)
            backlog.update()
            choices = backlog.best(self._jobs, CHOICES)
            if self._stopping or not choices:
                return
        label = choose(agent, backlog, choices)
        self._jobs[label] = None
        yield Spawn(self._fill_slot(label))

    def _try_stealing(self, backlog: Backlog) -> Flow[bool]:
        agent, now = self._agent, self._agent.host.monotonic()
        if now < self._next_steal_at:
            return False
        idle, cold_start = now - self._idle_since, self._settings.cold_start
        situation = steal.situation(
            agent, backlog, trip=self._trip_seconds, cold_start=cold_start, idle=idle
        )
        wanted = self._settings.steal(situation)
        # The longer there has been nothing to do, the less a prompt steal can matter.
        shortest, longest = _STEAL_CHECK_SECONDS
        gap = max(shortest, self._trip_seconds, min(idle / 10, longest))
        self._next_steal_at = now + gap * (0.5 + agent.host.random())
        return (yield from steal.steal(agent, backlog, wanted))

    def _expects_work(self, backlog: Backlog) -> bool:
        """Whether a task may yet come our way with nobody adding or resolving one."""
        agent = self._agent
        tasks = agent.replica.tasks
        if backlog.has_timer_in_sight():
            return True
        stealing = self._settings.steal is not never_steal
        elsewhere = (tasks[label] for key in backlog.lines for label in backlog.in_order(key))
        if stealing and any(task.movable and backlog.can_run(task) for task in elsewhere):
            return True
        return backlog.awaits_work_under_way()

    def _add_slots(self, schedule: Schedule) -> Flow[None]:
        agent, is_over = self._agent, lambda: self._over or self._stopping

        def add(label: str) -> Flow[None]:
            with suppress(IdConflict):  # `boardkit run --every` has this slot.
                yield from add_tasks(agent, [NewTask(label)])

        try:
            while label := (yield from schedule.next_task(agent, is_over)):
                yield from schedule.take(agent, label, partial(add, label), is_over)
        except Exception as error:
            self._abort(error)

    def _watch(self) -> Flow[None]:
        agent = self._agent
        while not (self._over or agent.halted):
            try:
                if self._is_full:  # News matters only to the leases, whose keeper listens.
                    yield Await(self._freed, LONGEST_NAP_SECONDS)
                else:
                    yield from wait_for_change(agent, LONGEST_WAIT_SECONDS)
            except OUTAGE as trouble:
                yield from self._wait_out(trouble)
            except Exception as error:
                self._abort(error)
                return

    def _fill_slot(self, first: str) -> Flow[None]:
        label: str | None = first
        while label:
            yield from self._job(label)
            label = self._lined_up.pop(label, None)
        self._idle_since = self._agent.host.monotonic()
        self._agent.changed.fire()
        self._freed.fire()

    def _line_up_next(self, held: LeaseState) -> None:
        """After a short task, what we have read is still fresh. So one append can do for two."""
        agent, backlog, finished = self._agent, self._backlog, held.task.label
        # Where a claimant has to look first, a claim that was signed early only gets old.
        if (
            self._stopping
            or agent.board.settle
            or not was_read_within(agent, 2 * self._trip_seconds)
        ):
            return
        backlog.update()
        # A task that this receipt sets free may be the better choice.
        choices = [] if backlog.is_awaited(finished) else backlog.best(self._jobs, CHOICES)
        if choices and not hang_back_seconds(agent, backlog, choices, self._trip_seconds):
            label = choose(agent, backlog, choices)
            if claim_along_with(agent, ending_id(held.claim), label, self._settings.lease):
                self._jobs[label], self._lined_up[finished] = None, label

    def _job(self, label: str) -> Flow[None]:
        agent, held = self._agent, None
        try:
            held = self._jobs[label] = yield from self._claim(label)
            if held:
                with suppress(*OUTAGE):
                    yield from self._run_or_release(held)
                yield from see_through(agent, held, self._is_out_of_time)
            else:
                self._backlog.look_again(label)
        except Exception as error:
            self._abort(error)
        finally:
            if held and held.ending:
                self.tally[held.ending.kind] += 1
            del self._jobs[label]

    def _claim(self, label: str) -> Flow[LeaseState | None]:
        agent, attempt = self._agent, partial(try_claim, self._agent, label, self._settings.lease)
        while not self._stopping or (
            label in agent.claims.open_claims and not self._is_out_of_time()
        ):
            try:
                return (yield from mending(agent, attempt))
            except UNOPENED as trouble:
                self._backlog.pass_over(label, trouble)
                break
            except InDoubt as doubt:
                logger.warning("%s", doubt)
                break
            except OUTAGE as trouble:
                if isinstance(trouble, StoreUnreachable) and label not in agent.claims.open_claims:
                    self._backlog.pass_over(label, trouble)  # The fault may be in that blob alone.
                    break
                yield from self._wait_out(trouble)
        return None

    def _run_or_release(self, held: LeaseState) -> Flow[None]:
        agent = self._agent
        if self._stopping:
            return (yield from give_back(agent, held))
        try:
            yield from start(agent, held, self._settings.time_limit)
        except (InDoubt, LeaseLost) as lost:
            logger.warning("%s", lost)
        else:
            held.work = Work(retry=self._retry)
            yield from execute(agent, held, self._perform_and_log)

    def _perform_and_log(self, held: LeaseState) -> Flow[Any]:
        try:
            result = yield from self._perform(held)
        except HandlerRaised as raised:
            if held.ending is None and not isinstance(raised.error, TryAgain):
                log_failure(held.task.label, raised.error, self._agent.replica.opening.is_private)
            raise
        if held.ending is None and not (held.steps.going or held.steps.cut_by):
            with suppress(BoardkitError):  # Nothing may come between the work and its receipt.
                self._line_up_next(held)
        return result

    def _wind_down(self) -> Flow[None]:
        agent = self._agent
        while self._jobs:
            left = self._recall_at - agent.host.monotonic()
            for held in self._jobs.values():
                if held and left <= 0:
                    held.recall()
            try:
                yield Await(agent.changed, min(left if left > 0 else math.inf, LONGEST_NAP_SECONDS))
            except GeneratorExit:
                raise
            except BaseException as interruption:
                if self._stops >= _MOST_STOPS:
                    raise
                self._error = self._error or interruption
                self.stop()

    def _is_out_of_time(self) -> bool:
        return bool(self._agent.halted) or self._agent.host.monotonic() >= self._recall_at

    def _wait_out(self, trouble: BoardkitError) -> Flow[None]:
        if isinstance(trouble, BoardMissing):
            self._abort(trouble)
        elif isinstance(trouble, CacheLost):
            with suppress(*OUTAGE):
                return (yield from catch_up(self._agent, self._agent.deadline()))
        else:
            logger.warning("%s; the worker keeps trying", trouble.message)
        yield Sleep(OUTAGE_PAUSE_SECONDS)

    def _abort(self, error: BaseException) -> None:
        self._error = self._error or error
        if not self._stopping:
            self.stop()
