"""The steps, pauses and waits of a task that runs again from the top, each a task of its own."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from boardkit.errors import BoardMissing, InvalidInput, LeaseLost
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.times import format_time
from boardkit.limits import LABEL_CHARS
from boardkit.state.outcomes import has_sure_outcome, outcome_of
from boardkit.state.tasks import Task
from boardkit.state.terms import RUN_ONLY, Parking
from boardkit.state.why import known_task
from boardkit.sync.effects import Await, Flow, HandlerRaised, Sleep
from boardkit.sync.read.catch_up import catch_up
from boardkit.sync.read.outcomes import wait_through_outages
from boardkit.sync.retries import Deadline
from boardkit.sync.session import Session
from boardkit.work.claim import withdraw
from boardkit.work.finish import OUTAGE, OUTAGE_PAUSE_SECONDS, end, in_background
from boardkit.work.handler import Perform
from boardkit.work.lease import LeaseState, check
from boardkit.work.manage import NewTask
from boardkit.work.once import Once, Parked, run_once, seconds_until_due

logger = logging.getLogger("boardkit")

T = TypeVar("T")
_MOST_AWAITED = 100


def step(session: Session, hold: LeaseState, wanted: NewTask, perform: Perform) -> Flow[Any]:
    """`wanted.task` is the step's name. Returns its result, whoever ran it and whenever."""
    name, label = wanted.task, f"{hold.task.label}/{wanted.task}"
    if not (isinstance(name, str) and name):
        raise InvalidInput("a step's name is a string that is not empty")
    if len(label) > LABEL_CHARS:
        raise InvalidInput(
            f"the step {quoted(name)} would have a label of {len(label)} characters, with its"
            f" task's, and the limit is {LABEL_CHARS}",
            "Shorten the step's name, or the task's label.",
        )
    if name in hold.step_names:
        raise InvalidInput(
            f"the step name {quoted(name)} is used twice in one run of {quoted(hold.task.label)}",
            'Give each step a name of its own, as in f"mail-{n}".',
        )
    hold.step_names.add(name)
    attempts = max(wanted.max_attempts, hold.task.max_attempts if wanted.safety != "once" else 0)
    once = Once(
        replace(wanted, task=label, needs=[RUN_ONLY], max_attempts=attempts),
        hold.task.lease,
        lambda session, task: _wait(session, hold, task),
        parent=hold,
    )
    try:
        ran = yield from _under_way(session, hold, lambda: run_once(session, once, perform))
    except LeaseLost:
        if label in session.claims.open_claims:
            yield from in_background(session, _withdraw_claim(session, label), 0)
        raise
    if ran.error is not None:
        raise HandlerRaised(ran.error)
    return outcome_of(session.replica, known_task(session.replica, label))


def pause(session: Session, hold: LeaseState, name: str, seconds: float) -> Flow[None]:
    """A step that does nothing, and is not due before its time."""

    def nothing(_: LeaseState) -> Flow[None]:
        yield from ()

    if seconds is None:
        raise InvalidInput("a pause is a number of seconds, from 0 up")
    wanted = NewTask(name, safety="idempotent", max_attempts=1000, delay=seconds)
    yield from step(session, hold, wanted, nothing)


def wait_for(session: Session, hold: LeaseState, label: str, missing_ok: bool) -> Flow[Any]:
    if label == hold.task.label:
        raise InvalidInput(f"task {quoted(label)} cannot wait for itself")

    def wait() -> Flow[Task]:
        task = session.replica.tasks.get(label)
        if not (task and task.state == "done"):
            yield from catch_up(session, session.deadline())
        if not missing_ok:
            known_task(session.replica, label)
        while not (
            (task := session.replica.tasks.get(label)) and has_sure_outcome(session.replica, task)
        ):
            yield from _wait(session, hold, task or label)
        return task

    return outcome_of(session.replica, (yield from _under_way(session, hold, wait)))


def _under_way(session: Session, hold: LeaseState, attempt: Callable[[], Flow[T]]) -> Flow[T]:
    """Count a step or a wait as under way. It outlasts an outage for as long as the lease does."""
    hold.steps_under_way += 1
    try:
        while True:
            _check_not_parked(session, hold)
            try:
                return (yield from attempt())
            except LeaseLost:
                _check_not_parked(session, hold)
                raise
            except OUTAGE as trouble:
                if isinstance(trouble, BoardMissing):
                    raise
                logger.warning("%s; task %s keeps trying", trouble.message, quoted(hold.task.label))
            yield Sleep(OUTAGE_PAUSE_SECONDS)
    finally:
        hold.steps_under_way -= 1
        session.changed.fire()


def _withdraw_claim(session: Session, label: str) -> Flow[None]:
    """An outage hid the fate of a step's claim. If it won, the step must not be left in doubt."""
    open_claims = session.claims.open_claims
    while not session.halted and (pending := open_claims.pop(label, None)):
        try:
            yield from withdraw(session, pending)
        except OUTAGE:
            open_claims[label] = pending
            yield Sleep(OUTAGE_PAUSE_SECONDS)


def _check_not_parked(session: Session, hold: LeaseState) -> None:
    if hold.is_parked:
        raise Parked
    check(session, hold)


def _wait(session: Session, hold: LeaseState, awaited: Task | str) -> Flow[bool]:
    """A `once` task waits in place. A movable one is parked, and this raises `Parked`."""
    _check_not_parked(session, hold)
    seconds = math.inf if isinstance(awaited, str) else seconds_until_due(session, awaited)
    if not hold.task.movable:
        left = min(seconds, hold.stop_at - session.host.monotonic())
        yield from wait_through_outages(session, left, Deadline(session.host, math.inf))
        return True
    hold.waits.append(terms := _terms(session, hold, awaited))
    try:
        if hold.steps_under_way > len(hold.waits):
            # Another step of this run is at work, and would be cut off.
            yield Await(session.changed, min(seconds, 1.0))
            return True
        yield from _park(session, hold)
    finally:
        hold.waits.remove(terms)
    raise Parked


def _terms(session: Session, hold: LeaseState, awaited: Task | str) -> Parking:
    """What may end the wait, as the log stands."""
    size, now_ms = session.replica.tree.size, session.host.now_ms()
    if isinstance(awaited, str):
        return Parking(None, (awaited,), size)
    labels = [
        awaited.label,
        *(each.label for each in islice(session.replica.unfinished_before(awaited), _MOST_AWAITED)),
    ]
    due_ms: int | None = None
    if awaited.state == "running" and not awaited.is_in_doubt(now_ms):
        # A lease that runs out is no news. If its holder's clock is slow, it has run out already.
        due_ms = awaited.until_ms if awaited.until_ms > now_ms else now_ms + awaited.lease * 1000
    elif awaited.state == "queued" and awaited.label.startswith(f"{hold.task.label}/"):
        # Nobody else will run our own step, so we wake whenever it would.
        seconds = seconds_until_due(session, awaited)
        if session.replica.is_due(awaited, now_ms):
            seconds = 0
        due_ms = None if seconds == math.inf else now_ms + math.ceil(seconds * 1000)
        labels += awaited.parking.wakes_on if awaited.parking else ()
    return Parking(due_ms, tuple(labels), size)


def _park(session: Session, hold: LeaseState) -> Flow[None]:
    waits = hold.waits
    due_ms = min((each.not_before_ms for each in waits if each.not_before_ms), default=None)
    labels = list(dict.fromkeys(label for each in waits for label in each.wakes_on))
    # The head at which the first of them found that it must wait, so that no news is missed.
    size = min(each.seen for each in waits)
    hold.is_parked = True
    with suppress(*OUTAGE):  # The outbox has it.
        yield from end(
            session,
            hold,
            "release",
            seen=Head(size, session.replica.tree.root(size).hex()),
            not_before=due_ms and format_time(due_ms),
            wakes_on=labels,
        )
