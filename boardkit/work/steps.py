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
from boardkit.sync.read.catch_up import catch_up, past_a_lost_cache
from boardkit.sync.read.outcomes import wait_through_outages
from boardkit.sync.retries import Deadline
from boardkit.work.agent import Agent
from boardkit.work.claim import withdraw
from boardkit.work.finish import OUTAGE, OUTAGE_PAUSE_SECONDS, end, in_background
from boardkit.work.handler import Perform
from boardkit.work.holding import check
from boardkit.work.lease import LeaseState
from boardkit.work.manage import NewTask
from boardkit.work.once import Once, Parked, run_once, seconds_until_due

logger = logging.getLogger("boardkit")

T = TypeVar("T")
_MOST_AWAITED = 100


def step(agent: Agent, held: LeaseState, wanted: NewTask, perform: Perform) -> Flow[Any]:
    """`wanted.task` is the step's name. Returns its result, whoever ran it and whenever."""
    name, label = wanted.task, f"{held.task.label}/{wanted.task}"
    if not (isinstance(name, str) and name):
        raise InvalidInput("a step's name is a string that is not empty")
    if len(label) > LABEL_CHARS:
        raise InvalidInput(
            f"the step {quoted(name)} would have a label of {len(label)} characters, with its"
            f" task's, and the limit is {LABEL_CHARS}",
            "Shorten the step's name, or the task's label.",
        )
    if name in held.steps.names:
        raise InvalidInput(
            f"the step name {quoted(name)} is used twice in one run of {quoted(held.task.label)}",
            'Give each step a name of its own, as in f"mail-{n}".',
        )
    held.steps.names.add(name)
    attempts = max(wanted.max_attempts, held.task.max_attempts if wanted.safety != "once" else 0)
    once = Once(
        replace(wanted, task=label, needs=[RUN_ONLY], max_attempts=attempts),
        held.task.lease,
        lambda agent, task: _wait(agent, held, task),
        parent=held,
    )
    try:
        ran = yield from _under_way(agent, held, lambda: run_once(agent, once, perform))
    except LeaseLost:
        if label in agent.claims.open_claims:
            yield from in_background(agent, _withdraw_claim(agent, label), 0)
        raise
    if ran.error is not None:
        raise HandlerRaised(ran.error)
    return ran.result


def pause(agent: Agent, held: LeaseState, name: str, seconds: float) -> Flow[None]:
    """A step that does nothing, and is not due before its time."""

    def nothing(_: LeaseState) -> Flow[None]:
        yield from ()

    if seconds is None:
        raise InvalidInput("a pause is a number of seconds, from 0 up")
    wanted = NewTask(name, safety="idempotent", max_attempts=1000, delay=seconds)
    yield from step(agent, held, wanted, nothing)


def wait_for(agent: Agent, held: LeaseState, label: str, missing_ok: bool) -> Flow[Any]:
    if label == held.task.label:
        raise InvalidInput(f"task {quoted(label)} cannot wait for itself")

    def wait() -> Flow[Task]:
        task = agent.replica.tasks.get(label)
        if not (task and task.state == "done"):
            yield from catch_up(agent, agent.deadline())
        if not missing_ok:
            known_task(agent.replica, label)
        while not (
            (task := agent.replica.tasks.get(label)) and has_sure_outcome(agent.replica, task)
        ):
            yield from _wait(agent, held, task or label)
        return task

    return outcome_of(agent.replica, (yield from _under_way(agent, held, wait)))


def _under_way(agent: Agent, held: LeaseState, attempt: Callable[[], Flow[T]]) -> Flow[T]:
    """Count a step or a wait as under way. It outlasts an outage for as long as the lease does."""
    held.steps.under_way += 1
    try:
        while True:
            _check_not_parked(agent, held)
            try:
                return (yield from past_a_lost_cache(agent, attempt))
            except LeaseLost:
                _check_not_parked(agent, held)
                raise
            except OUTAGE as trouble:
                if isinstance(trouble, BoardMissing):
                    raise
                logger.warning("%s; task %s keeps trying", trouble.message, quoted(held.task.label))
            yield Sleep(OUTAGE_PAUSE_SECONDS)
    finally:
        held.steps.under_way -= 1
        agent.changed.fire()


def _withdraw_claim(agent: Agent, label: str) -> Flow[None]:
    """An outage hid the fate of a step's claim. If it won, the step must not be left in doubt."""
    open_claims = agent.claims.open_claims
    while not agent.halted and (pending := open_claims.pop(label, None)):
        try:
            yield from withdraw(agent, pending)
        except OUTAGE:
            open_claims[label] = pending
            yield Sleep(OUTAGE_PAUSE_SECONDS)


def _check_not_parked(agent: Agent, held: LeaseState) -> None:
    if held.steps.is_parked:
        raise Parked
    check(agent, held)


def _wait(agent: Agent, held: LeaseState, awaited: Task | str) -> Flow[bool]:
    """A `once` task waits in place. A movable one is parked, and this raises `Parked`."""
    _check_not_parked(agent, held)
    seconds = math.inf if isinstance(awaited, str) else seconds_until_due(agent, awaited)
    if not held.task.movable:
        left = min(seconds, held.stop_at - agent.host.monotonic())
        yield from wait_through_outages(agent, left, Deadline(agent.host, math.inf))
        return True
    held.steps.waits.append(terms := _terms(agent, held, awaited))
    try:
        if held.steps.under_way > len(held.steps.waits):
            # Another step of this run is at work, and would be cut off.
            yield Await(agent.changed, min(seconds, 1.0))
            return True
        yield from _park(agent, held)
    finally:
        held.steps.waits.remove(terms)
    raise Parked


def _terms(agent: Agent, held: LeaseState, awaited: Task | str) -> Parking:
    """What may end the wait, as the log stands."""
    size, now_ms = agent.replica.tree.size, agent.host.now_ms()
    if isinstance(awaited, str):
        return Parking(None, (awaited,), size)
    labels = [
        awaited.label,
        *(each.label for each in islice(agent.replica.unfinished_before(awaited), _MOST_AWAITED)),
    ]
    due_ms: int | None = None
    if awaited.state == "running" and not awaited.is_in_doubt(now_ms):
        # A lease that runs out is no news. If its holder's clock is slow, it has run out already.
        due_ms = awaited.until_ms if awaited.until_ms > now_ms else now_ms + awaited.lease * 1000
    elif awaited.state == "queued" and awaited.label.startswith(f"{held.task.label}/"):
        # Nobody else will run our own step, so we wake whenever it would.
        seconds = seconds_until_due(agent, awaited)
        if agent.replica.is_due(awaited, now_ms):
            seconds = 0
        due_ms = None if seconds == math.inf else now_ms + math.ceil(seconds * 1000)
        labels += awaited.parking.wakes_on if awaited.parking else ()
    return Parking(due_ms, tuple(labels), size)


def _park(agent: Agent, held: LeaseState) -> Flow[None]:
    waits = held.steps.waits
    due_ms = min((each.not_before_ms for each in waits if each.not_before_ms), default=None)
    labels = list(dict.fromkeys(label for each in waits for label in each.wakes_on))
    # The head at which the first of them found that it must wait, so that no news is missed.
    size = min(each.seen for each in waits)
    held.steps.is_parked = True
    with suppress(*OUTAGE):  # The outbox has it.
        yield from end(
            agent,
            held,
            "release",
            seen=Head(size, agent.replica.tree.root(size).hex()),
            not_before=due_ms and format_time(due_ms),
            wakes_on=labels,
        )
