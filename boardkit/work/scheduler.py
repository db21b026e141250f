"""Decides, for one run of a handler, which of its steps and waits goes on, and when it parks.

Each time that the handler has come to rest, the first of these rules that fits applies:

1. Of the outcomes that it waits for, it takes the first in the log.
2. New steps start. Those that had to wait go on one at a time, the earliest first.
3. If all that it waits for is far off, and it holds no lock, its task is parked.

So a replay is told the same things, in the same order, as the run before it. A lock is taken anew
by each run, and an outcome that may lie inside one is not overtaken meanwhile.
"""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Literal, TypeVar

from boardkit.errors import (
    BoardkitError,
    BoardMissing,
    IdConflict,
    InvalidInput,
    LeaseLost,
)
from boardkit.format.inert import quoted
from boardkit.state.entries import Entry
from boardkit.state.outcomes import Setback, setback_of
from boardkit.state.status import reason_of
from boardkit.state.tasks import Task
from boardkit.state.why import closing_entry
from boardkit.sync.effects import Await, Flow, Signal, Sleep, Spawn
from boardkit.sync.read.catch_up import LONGEST_WAIT_SECONDS, mending, wait_for_change
from boardkit.sync.retries import Deadline
from boardkit.work.agent import Agent
from boardkit.work.claim import takeover_in
from boardkit.work.clearance import UNOPENED
from boardkit.work.earlier_runs import REACHING_SECONDS, EarlierRuns
from boardkit.work.finish import OUTAGE, OUTAGE_PAUSE_SECONDS
from boardkit.work.holding import check, seconds_until_lost, why_lost
from boardkit.work.lease import LeaseState
from boardkit.work.locks import Taker
from boardkit.work.once import seconds_until_due
from boardkit.work.parking import Parked, park

logger = logging.getLogger("boardkit")

T = TypeVar("T")
Kind = Literal["step", "pause", "wait", "lock"]
# A backoff that is shorter than this is not worth a replay.
_SHORT_SECONDS = 3.0
_IDLE_CHECK_SECONDS = 0.25


class Dropped(BaseException):
    """Nobody waits for the outcome any more."""


@dataclass(eq=False)
class Ask:
    """A step, a pause, or a wait for another task or a lock, from its call until it returns."""

    kind: Kind
    #: Whether it comes from the handler's own thread.
    is_main: bool = True
    label: str = ""
    is_once: bool = False
    #: The handler says that it is a new step, and no old one under a new name.
    is_new: bool = False
    #: For a wait: whether the board has been read for it.
    is_fresh: bool = False
    #: Its outcome, where the task's present state does not give that.
    setback: Setback | None = None
    turn: Literal["go", "take"] | None = None
    #: Whether it has gone on after a wait, and so holds up the other waits.
    has_waited: bool = False
    #: Whether the scheduler has it, and its caller has nothing to do.
    is_pending: bool = False
    is_abandoned: bool = False
    running: LeaseState | None = None
    #: The entry that gives its outcome, kept open; or why that cannot be read.
    outcome: Entry | BoardkitError | None = None
    woken: Signal = field(default_factory=Signal)
    taker: Taker | None = None
    #: The handler's locks in whose blocks it was asked for.
    inside: tuple[Taker, ...] = ()
    #: Asks reach the scheduler on threads, in any order. This is the order of the calls.
    number: int = field(default_factory=count().__next__)

    @property
    def has_task(self) -> bool:
        return self.kind in ("step", "pause")


class Scheduler:
    """It has no flow of its own. One of the asks that wait *conducts* for them all."""

    def __init__(
        self, agent: Agent, held: LeaseState, rest: Callable[[], Flow[bool]] | None = None
    ) -> None:
        """`rest` returns once an async handler has come to rest, and says whether it is idle."""
        self.agent, self.held, self._rest = agent, held, rest
        self.earlier = EarlierRuns(agent, held)
        #: The names of this run's steps, and how often it has waited for each other task.
        self.names: set[str] = set()
        self.waits: dict[str, int] = {}
        self._asks: dict[Ask, None] = {}
        self._is_conducted = self._is_following = False
        #: None while the handler may be on the move.
        self._is_idle: bool | None = None
        self._stirs = 0
        self._told_of: set[str] = set()
        #: Each decision goes by one look at the clock.
        self._now_ms = 0
        self._reaching: Deadline | None = None

    def serve(self, ask: Ask, go: Callable[[], Flow[None]]) -> Flow[None]:
        """Call `go` whenever it is the ask's turn, and return when its outcome is to be taken."""
        steps = self.held.steps
        self._asks[ask], ask.is_pending = None, True
        self._stir()
        try:
            with self._cutting():
                self.check()
                if self.held.task.movable:  # It may be a `finally` block of a stopped handler.
                    check(self.agent, self.held)
                while (yield from self._outlasting(lambda: self._turn(ask))) != "take":
                    if ask.turn is None:  # An outage came between.
                        continue
                    steps.going += 1
                    try:
                        yield from self._outlasting(go)
                    finally:
                        steps.going -= 1
                if isinstance(ask.outcome, BoardkitError):
                    raise ask.outcome
        finally:
            del self._asks[ask]
            ask.is_pending = False
            self._stir()
            self._pass_on()

    def look(self, at_the_log: Callable[[], None]) -> Flow[None]:
        """Outside a turn. It may need values from a store."""

        def attempt() -> Flow[bool]:
            yield from ()
            at_the_log()
            return True

        with self._cutting():
            while not (yield from self._outlasting(attempt)):
                pass

    @contextmanager
    def _cutting(self) -> Iterator[None]:
        try:
            yield
        except BoardkitError as trouble:
            # Only an outcome or the caller's own mistake would be the same on a replay.
            if not isinstance(trouble, InvalidInput | IdConflict):
                self._cut(trouble)
            raise

    def abandon(self, ask: Ask) -> None:
        """Its caller has been cancelled."""
        ask.is_abandoned = True
        if self.held.lost:
            self._cut(LeaseLost(f"the handler was cancelled, as {self.held.lost}"))
        if ask.running:
            ask.running.recall("its caller was cancelled")
        ask.woken.fire()
        self._stir()

    def _cut(self, trouble: BoardkitError) -> None:
        steps = self.held.steps
        if self.held.task.movable and steps.cut_by is None and not steps.is_over:
            steps.cut_by = trouble

    def check(self) -> None:
        steps = self.held.steps
        if steps.is_parked:
            raise Parked
        if steps.cut_by is not None:
            raise steps.cut_by
        if self.agent.halted:
            raise copy(self.agent.halted)
        if steps.is_over or self.held.ending:
            raise LeaseLost(
                f"the lease on {quoted(self.held.task.label)} is lost: it has been ended"
            )

    def _outlasting(self, attempt: Callable[[], Flow[T]]) -> Flow[T | None]:
        """A step outlasts an outage for as long as the lease does."""
        try:
            return (yield from mending(self.agent, attempt))
        except OUTAGE as trouble:
            if isinstance(trouble, BoardMissing):
                raise
            label = quoted(self.held.task.label)
            logger.warning("%s; task %s keeps trying", trouble.message, label)
        yield Sleep(OUTAGE_PAUSE_SECONDS)
        check(self.agent, self.held)
        return None

    def _stir(self) -> None:
        self._is_idle, self._stirs = None, self._stirs + 1
        self.held.news.fire()

    def _pass_on(self) -> None:
        waiting = (each for each in self._asks if each.turn is None)
        if not self._is_conducted and (heir := next(waiting, None)):
            heir.woken.fire()

    def _turn(self, ask: Ask) -> Flow[str]:
        ask.turn, ask.is_pending = None, True
        self.held.news.fire()
        try:
            while ask.turn is None:
                self.check()
                if self._is_dropped(ask):
                    raise Dropped
                if self._is_conducted:
                    yield Await(ask.woken, math.inf)
                    continue
                self._is_conducted = True
                try:
                    yield from self._conduct()
                finally:
                    self._is_conducted = False
            return ask.turn
        finally:
            self._pass_on()

    def _is_dropped(self, ask: Ask) -> bool:
        """A `once` step that has started is waited for all the same, on a replay too."""
        if not ask.is_abandoned or ask.turn is not None:
            return False
        step = self.agent.replica.tasks.get(ask.label) if ask.kind == "step" else None
        stays = step and step.has_started and self.held.task.movable and not step.movable
        return not stays or ask.label in self.agent.claims.open_claims

    def _give(self, ask: Ask, turn: Literal["go", "take"]) -> None:
        ask.turn = turn
        ask.woken.fire()
        if turn == "take":
            ask.is_pending = False
            self._stir()

    def _conduct(self) -> Flow[None]:
        """Make one decision, or wait for a reason to make one."""
        if self._is_idle is None:
            stirs = self._stirs
            is_idle = (
                (yield from self._rest()) if self._rest else any(a.is_main for a in self._asks)
            )
            self._is_idle = is_idle if stirs == self._stirs else None
            return
        if any(map(self._is_dropped, self._asks)):
            return (yield from self._wait(_IDLE_CHECK_SECONDS))  # Its caller is about to go on.
        outcomes = {ask: at for ask in self._asks if (at := self._outcome_at(ask)) is not None}
        is_catching_up = self._is_catching_up(min(outcomes.values(), default=math.inf))
        if outcomes and not is_catching_up:
            first = min(outcomes, key=outcomes.__getitem__)
            if first.turn is not None:
                return (yield from self._wait(math.inf))  # It is on its way back.
            if (
                self._rest
                and not self._is_idle
                and self.earlier.has_outcome_before(outcomes[first])
            ):
                return (yield from self._wait(_IDLE_CHECK_SECONDS))
            try:  # Now, since no fetch may come between the turns of two asks.
                state = self.agent.replica
                first.outcome = state.unsealed(state.history[outcomes[first]])
            except UNOPENED as trouble:
                first.outcome = trouble
            return self._give(first, "take")
        check(self.agent, self.held)
        self._now_ms = self.agent.host.now_ms()
        asks = self._locks() if is_catching_up else list(self._asks)
        ready = [each for each in asks if self._can_go(each)] + self._next_lock()
        for ask in ready:
            step = self.agent.replica.tasks.get(ask.label) if ask.kind == "step" else None
            if step and step.changed_kind == "fail" and self.earlier.went_on_from(step):
                ask.setback = Setback("failed", step.changed_index)
                return None
        ready = self._in_turn(self._unless_changed(ready))
        for ask in ready:
            self._give(ask, "go")
        if not ready:
            yield from self._wait_or_park(asks)
        return None

    # Rule 1.

    def _outcome_at(self, ask: Ask) -> int | None:
        """The index of the entry that gives its outcome. A doubt is none: it is waited out."""
        if ask.taker:
            return 0 if ask.taker.leases else None
        state = self.agent.replica
        task = state.tasks.get(ask.label)
        if ask.setback or task is None:
            return ask.setback and ask.setback.at
        if state.has_result(task) and (closing := closing_entry(state, task)):
            return closing.index
        setback = None if task.state == "running" else setback_of(state, task)
        unsure = ("in-doubt",) if ask.kind == "wait" else ("in-doubt", "not-needed")
        return setback.at if setback and setback.condition not in unsure else None

    def _is_catching_up(self, index: float) -> bool:
        """Whether a lock may be all that keeps a branch from an outcome before that entry."""
        if not ((locks := self._locks()) and self.earlier.next_outcome() < index):
            return False
        # A run that holds a lock has to go on, since others may be waiting for that.
        return not self.held.locks or any(each.turn for each in locks) or bool(self._next_lock())

    # Rule 2.

    def _locks(self) -> list[Ask]:
        waiting = (each for each in self._asks if each.taker and not each.taker.leases)
        return sorted(waiting, key=lambda each: each.number)

    def _next_lock(self) -> list[Ask]:
        """One at a time, so that its branches get their locks in the same order on a replay."""
        locks = self._locks()
        free = (each for each in locks if each.taker and not each.taker.prospect().blockers)
        return [] if any(each.turn for each in locks) else list(islice(free, 1))

    def _can_go(self, ask: Ask) -> bool:
        agent, step = self.agent, self.agent.replica.tasks.get(ask.label)
        if ask.turn is not None or not ask.has_task:
            return ask.turn is None and ask.kind == "wait" and not ask.is_fresh
        if step is None or ask.label in agent.claims.open_claims:
            return True
        if step.state == "running":
            return step.may_run_again and takeover_in(agent, step) <= 0
        is_free = step.state == "queued" and step.assignee in (None, agent.key)
        return is_free and agent.replica.is_due(step, self._now_ms)

    def _unless_changed(self, ready: list[Ask]) -> list[Ask]:
        """No new `once` step starts until this run has reached those of the earlier ones."""
        suspects = list(filter(self._is_a_new_once_step, ready))
        if not (found := suspects and self.skipped_step()):
            self._reaching = None
            return ready
        skipped, is_for_good = found
        ready = [each for each in ready if each not in suspects]
        self._reaching = self._reaching or Deadline(self.agent.host, REACHING_SECONDS)
        may_reach = ready or any(each.turn or each.is_new for each in self._asks)
        if self._locks():
            may_reach, is_for_good = may_reach or not self.held.locks, False
        if not may_reach and (is_for_good or not self._reaching.left):
            self.earlier.refuse(suspects[0].label, skipped)
            self.check()
            check(self.agent, self.held)
        return ready

    def _is_a_new_once_step(self, ask: Ask) -> bool:
        if ask.kind != "step" or not ask.is_once or ask.is_new:
            return False
        step = self.agent.replica.tasks.get(ask.label)
        return step is None or not step.attempt or step.changed_kind == "release"

    def skipped_step(self, inside: Ask | None = None) -> tuple[Task, bool] | None:
        """Here or further out; and whether for good. A running step asks from `inside` itself."""
        if inside and inside.is_new:
            return None
        if step := self.earlier.skipped_step():
            return step, bool(self._is_idle) and (inside is None or len(self._asks) == 1)
        return self.held.work.skipped_outside()

    def _in_turn(self, ready: list[Ask]) -> list[Ask]:
        """Of those that had to wait, only one goes on. So a race between them has one winner."""
        tasks = self.agent.replica.tasks
        steps = {each: tasks.get(each.label) for each in self._asks if each.has_task}
        waits = {ask: step for ask, step in steps.items() if step and _has_waited(ask, step)}
        due = {each: waits[each] for each in ready if each in waits and not _has_gone(waits[each])}
        ready = [each for each in ready if each not in due]
        if not due:
            return ready
        first, going = min(due, key=lambda each: self._due_since(due[each])), set(ready)
        for ask, step in steps.items():
            is_at_work = ask.turn or ask in going or (step and _has_gone(step))
            if is_at_work and (
                step is None or ask in waits or (first.kind == "pause" and not step.movable)
            ):
                return ready
        first.has_waited = True
        return [*ready, first]

    def _due_since(self, step: Task) -> int:
        state, terms, parking = self.agent.replica, step.terms, step.parking
        times = [0]
        if terms:
            times.append(terms.not_before_ms or 0)
            times.append(state.history[terms.answer_index].at_ms if terms.approved else 0)
        if parking:
            awaited = filter(None, map(state.tasks.get, parking.wakes_on))
            news = [
                state.history[e.news_index].at_ms for e in awaited if e.news_index >= parking.seen
            ]
            times.append(min(filter(None, [parking.not_before_ms, *news]), default=0))
        return max(times)

    # Rule 3.

    def _wait_or_park(self, asks: list[Ask]) -> Flow[None]:
        agent, tasks = self.agent, self.agent.replica.tasks
        waiting = [each for each in asks if each.turn is None]
        own = [each.label for each in waiting if each.has_task]
        locks = [lock for each in waiting if each.taker for lock in each.taker.prospect().blockers]
        steps = [*filter(None, map(tasks.get, own)), *locks]
        seconds = min(
            (seconds_until_due(agent, each, self._now_ms) for each in steps), default=math.inf
        )
        may_park = self.held.task.movable and not self.held.locks
        may_park &= all(each.turn is None for each in self._asks)
        if may_park and self._is_idle and not (self._reaching or any(map(self._is_near, steps))):
            others = [each.label for each in waiting if each.kind == "wait"]
            return park(agent, self.held, self._now_ms, own, others + [e.label for e in locks])
        for label in set(own) - self._told_of if self.held.locks else ():
            if label in tasks and reason_of(agent.replica, label, self._now_ms) == "in-doubt":
                self._told_of.add(label)
                logger.warning("%s is in doubt, and its task waits with its lock", quoted(label))
        is_watched = self._reaching or (may_park and not self._is_idle)
        return self._wait(min(seconds, _IDLE_CHECK_SECONDS if is_watched else math.inf))

    def _is_near(self, step: Task) -> bool:
        """Whether it is in a short backoff, or is being watched for a takeover."""
        if step.state == "running":
            return step.may_run_again and step.until_ms <= self._now_ms
        is_resting = step.parking and not step.parking.wakes_on
        seconds = seconds_until_due(self.agent, step, self._now_ms)
        return bool(is_resting) and seconds <= _SHORT_SECONDS

    def _wait(self, seconds: float) -> Flow[None]:
        if not self._is_following:
            self._is_following = True
            yield Spawn(self._follow())
        else:
            left = (
                math.inf
                if why_lost(self.agent, self.held)
                else seconds_until_lost(self.agent, self.held)
            )
            yield Await(self.held.news, min(seconds, left))
            self._is_idle = None

    def _follow(self) -> Flow[None]:
        try:
            while any(each.turn is None for each in self._asks) and not self.agent.halted:
                with suppress(BoardkitError):
                    yield from wait_for_change(self.agent, LONGEST_WAIT_SECONDS)
                    self.held.news.fire()
                    continue
                yield Sleep(OUTAGE_PAUSE_SECONDS)
        finally:
            self._is_following = False
            self.held.news.fire()


def _has_waited(ask: Ask, step: Task) -> bool:
    """For a time, an approval, or a wait of its own. A backoff does not count."""
    is_woken = ask.has_waited and ask.turn is not None
    return is_woken or step.terms is not None or bool(step.parking and step.parking.wakes_on)


def _has_gone(step: Task) -> bool:
    """One that its approval has let go keeps its turn, through a backoff too."""
    return step.state != "queued" or bool(step.terms and step.attempt and not step.lacks_approval)
