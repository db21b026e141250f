"""Run one task once, however many callers try: for `once` and for `boardkit run`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from boardkit.errors import DOUBT_ADVICE, InDoubt, LeaseLost, ResultLost
from boardkit.format.inert import quoted
from boardkit.state.outcomes import Setback, has_outcome, setback_of, timed_out
from boardkit.state.recorded import error_of, value_of
from boardkit.state.status import condition_of
from boardkit.state.tasks import Task
from boardkit.state.why import known_task, why_of
from boardkit.sync.effects import Flow, HandlerRaised
from boardkit.sync.read.catch_up import mending
from boardkit.sync.read.outcomes import is_known_done, wait_through_outages
from boardkit.sync.retries import Deadline
from boardkit.sync.write.open import ready_to_write
from boardkit.work.agent import Agent
from boardkit.work.call import TaskCall, add, claim_and_start, compare
from boardkit.work.claim import takeover_in, watch_if_expired
from boardkit.work.clocks import has_gone_silent
from boardkit.work.handler import Perform, execute
from boardkit.work.holding import note_contest
from boardkit.work.lease import LeaseState
from boardkit.work.manage import draft_task
from boardkit.work.resolve import rerun

#: Waits a while for a task that could not be claimed at that time. Returns False to give up.
Wait = Callable[[Agent, Task, int], Flow[bool]]


@dataclass(slots=True)
class Ran:
    """What this caller's part was."""

    started: bool = False
    error: BaseException | None = None
    has_failed: bool = False
    has_asked_to_rerun: bool = False


def run_once(agent: Agent, call: TaskCall, wait: Wait, perform: Perform) -> Flow[Ran]:
    """Returns once the task has an outcome, our own run has failed, or `wait` has given up."""
    label, ran = call.label, Ran()

    def attempt() -> Flow[None]:
        # It reads first, so it never opens a board. A task that is done needs no new read.
        if not is_known_done(agent, label):
            draft_task(None, call.wanted)  # A bad label or input is refused at once.
            yield from ready_to_write(agent, agent.deadline())
            yield from add(agent, call)
        while not ran.has_failed:
            task = known_task(agent.replica, label)
            may_claim = not (ran.started and call.is_command)
            is_over = has_outcome(agent.replica, task)
            if not (ran.started and is_over):
                compare(agent, call, task)
            if (
                call.reruns
                and not (ran.started or ran.has_asked_to_rerun)
                and _is_down(agent, task)
            ):
                ran.has_asked_to_rerun = True
                yield from rerun(agent, task)
                continue
            if is_over:
                break
            if may_claim and call.is_command:
                yield from watch_if_expired(agent, task)
            change, tried_ms = known_task(agent.replica, label).changed_index, agent.host.now_ms()
            if may_claim and (held := (yield from claim_and_start(agent, call))):
                ran.started = True
                error = yield from execute(
                    agent, held, perform, error_comes_first=not call.is_command
                )
                ran.has_failed = _has_failed(call, held, error)
                ran.error = error if ran.has_failed or call.is_command else None
            elif (task := known_task(agent.replica, label)).changed_index == change and not (
                yield from wait(agent, task, tried_ms)
            ):
                break
        if call.is_command and not ran.started:
            yield from note_contest(agent, label)

    yield from mending(agent, attempt)
    return ran


def call_once(agent: Agent, call: TaskCall, wait: Wait, perform: Perform) -> Flow[Any]:
    """The function's value, whoever ran it. Only the caller that did can get the original."""
    originals: list[Any] = []

    def remembering(held: LeaseState) -> Flow[Any]:
        originals[:] = [(yield from perform(held))]
        return originals[0]

    def outcome() -> Flow[Any]:
        yield from ()
        state, task = agent.replica, known_task(agent.replica, call.label)
        if not state.has_result(task):
            setback = setback_of(state, task) or Setback("failed", task.changed_index)
            state.value_at(setback.at)  # Its error's class is in there.
            raise error_of(state, call.label, setback)
        try:
            return value_of(state, task, call.work.returns)
        except ResultLost:
            if not originals:
                raise
            return originals[0]

    ran = yield from run_once(agent, call, wait, remembering)
    if ran.error is not None:
        raise HandlerRaised(ran.error)
    return (yield from mending(agent, outcome))


def _is_down(agent: Agent, task: Task) -> bool:
    return condition_of(agent.replica, task, agent.host.now_ms()) in ("failed", "in-doubt")


def _has_failed(call: TaskCall, held: LeaseState, error: BaseException | None) -> bool:
    ending = held.ending
    if ending is None or ending.kind != "fail":
        return error is not None and not (call.is_command and isinstance(error, LeaseLost))
    if call.work.retry and held.task.may_run_again and isinstance(error, Exception | None):
        return bool(ending.body.get("final"))
    # A command that was stopped, since another took over, waits for that one.
    return not (call.is_command and isinstance(error, LeaseLost))


def seconds_until_due(agent: Agent, task: Task, since_ms: int) -> float:
    """Until the task changes with no news from the board, from what it was at `since_ms`.

    A second look at the clock would lose a timer that has run out since the first.
    """
    if task.state == "running" and task.may_run_again:
        return max(0.001, takeover_in(agent, task))
    timers = [each.not_before_ms or 0 for each in (task.terms, task.parking) if each]
    times = [task.until_ms] if task.state == "running" else timers
    due_ms = min((ms for ms in times if ms > since_ms), default=math.inf)
    return max(1, due_ms - agent.host.now_ms()) / 1000


def for_up_to(patience: Deadline) -> Wait:
    """As `boardkit run --wait` does."""

    def wait(agent: Agent, task: Task, tried_ms: int) -> Flow[bool]:
        if patience.left:
            seconds = seconds_until_due(agent, task, tried_ms)
            yield from wait_through_outages(agent, seconds, patience)
            return True
        return False

    return wait


def unless_in_doubt(patience: Deadline, approval: Deadline | None = None) -> Wait:
    """As `once` does. It raises `InDoubt` or `TimedOut`. An `approval` may have less patience."""

    def wait(agent: Agent, task: Task, tried_ms: int) -> Flow[bool]:
        label = task.label
        if task.is_in_doubt(agent.host.now_ms()):
            if (yield from has_gone_silent(agent, label, patience.left)):
                text = why_of(agent.replica, label, agent.host.now_ms()).text
                raise InDoubt(f"task {quoted(label)} is {text}", DOUBT_ADVICE)
            if has_outcome(agent.replica, task := known_task(agent.replica, label)):
                return True
        limit = approval if approval and agent.replica.needs_approval(task) else patience
        if not (yield from for_up_to(limit)(agent, task, tried_ms)):
            error = timed_out(agent.replica, label, limit.seconds, agent.host.now_ms())
            error.is_under_way = task.state == "running"
            raise error
        return True

    return wait
