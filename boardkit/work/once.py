"""Run one task once, however many callers try: for `once`, for a step and for `boardkit run`."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from boardkit.errors import DOUBT_ADVICE, IdConflict, InDoubt, LeaseLost
from boardkit.format.bodies import is_equal
from boardkit.format.inert import quoted
from boardkit.format.payloads import payload_of
from boardkit.state.outcomes import has_outcome, has_sure_outcome, outcome_of, timed_out
from boardkit.state.tasks import Task
from boardkit.state.terms import RUN_ONLY
from boardkit.state.why import known_task, why_of
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import past_a_lost_cache, was_read_within
from boardkit.sync.read.outcomes import is_known_done, wait_through_outages
from boardkit.sync.retries import Deadline
from boardkit.sync.write.open import ready_to_write
from boardkit.work.agent import Agent
from boardkit.work.claim import takeover_in, try_claim, watch_if_expired
from boardkit.work.clocks import has_gone_silent
from boardkit.work.finish import give_back
from boardkit.work.handler import Perform, execute
from boardkit.work.holding import check, note_contest
from boardkit.work.lease import LeaseState
from boardkit.work.manage import NewTask, add_read_tasks, draft_task
from boardkit.work.start import start

#: Waits a while for a task that cannot be claimed now. Returns False to give up.
Wait = Callable[[Agent, Task], Flow[bool]]


class Parked(BaseException):
    """The task has been released until it is due. This only ends its handler: let it pass."""


@dataclass(frozen=True, slots=True)
class Once:
    wanted: NewTask
    lease: int
    wait: Wait
    time_limit: float | None = None
    #: A command runs whatever task has its label, and at most one time. A function insists on
    #: its own settings, and runs again if the task's safety lets it.
    is_command: bool = False
    #: For a step: the lease of its task.
    parent: LeaseState | None = None


@dataclass(slots=True)
class Ran:
    """What this caller's part was."""

    started: bool = False
    error: BaseException | None = None
    has_failed: bool = False
    #: For a function or a step: the task's result, whoever ran it.
    result: Any = None


def run_once(agent: Agent, once: Once, perform: Perform) -> Flow[Ran]:
    """Returns once the task has an outcome, our own run has failed, or `wait` has given up.

    For a function or a step, an outcome that is no result is raised.
    """
    label, ran = once.wanted.task, Ran()
    is_over = has_sure_outcome if once.parent else has_outcome

    def attempt() -> Flow[None]:
        yield from _add(agent, once)
        while not (ran.has_failed or is_over(agent.replica, known_task(agent.replica, label))):
            if once.parent:
                check(agent, once.parent)
            may_claim = not (ran.started and once.is_command)
            if may_claim and (once.is_command or once.parent):
                yield from watch_if_expired(agent, known_task(agent.replica, label))
            before = _progress(agent, label)
            if may_claim and (held := (yield from _claim_and_start(agent, once))):
                ran.started = True
                ran.error = yield from _execute(agent, once, held, perform)
                ran.has_failed = _has_failed(once, held, ran.error)
            elif _progress(agent, label) == before:
                task = known_task(agent.replica, label)
                if not (is_over(agent.replica, task) or (yield from once.wait(agent, task))):
                    break
        if once.is_command and not ran.started:
            yield from note_contest(agent, label)
        elif ran.error is None and not once.is_command:
            ran.result = outcome_of(agent.replica, known_task(agent.replica, label))

    yield from past_a_lost_cache(agent, attempt)
    return ran


def _progress(agent: Agent, label: str) -> tuple[int, bool]:
    """If this changes while we try to claim, the task may be free, and no news will say so."""
    task = known_task(agent.replica, label)
    return task.changed_index, agent.replica.is_due(task, agent.host.now_ms())


def _execute(
    agent: Agent, once: Once, held: LeaseState, perform: Perform
) -> Flow[BaseException | None]:
    steps = once.parent.steps.running if once.parent else []
    steps.append(held)
    try:
        error = yield from execute(agent, held, perform, error_comes_first=not once.is_command)
    finally:
        steps.remove(held)
    return None if held.steps.is_parked else error


def _has_failed(once: Once, held: LeaseState, error: BaseException | None) -> bool:
    if error is None:
        return held.ending is not None and held.ending.kind == "fail"
    # A command that was stopped, since another took over, waits for that one.
    return not (once.is_command and isinstance(error, LeaseLost))


def _claim_and_start(agent: Agent, once: Once) -> Flow[LeaseState | None]:
    held = None
    with suppress(InDoubt):  # The task's outcome says so now, to every caller alike.
        held = yield from try_claim(agent, once.wanted.task, once.lease)
    if held is None:
        return None
    try:
        yield from start(agent, held, once.time_limit)
    except InDoubt:
        return None
    except LeaseLost:
        if held.ending and not held.is_done_late(agent):  # It was ours, and has been handed back.
            raise
        return None
    if once.parent:
        held.stop_at = once.parent.stop_at
        try:
            check(agent, once.parent)
        except LeaseLost:
            yield from give_back(agent, held)
            raise
    return held


def _add(agent: Agent, once: Once) -> Flow[None]:
    """It reads first, so it never opens a board. A task that is done needs no new read."""
    wanted = once.wanted
    checked = draft_task(None, wanted)  # A bad label or input is refused at once.
    # A step often comes right after a write of its task's, which has read the board.
    is_fresh = once.parent and was_read_within(agent, agent.writing.round_trip_seconds)
    if not (is_fresh or is_known_done(agent, wanted.task)):
        yield from ready_to_write(agent, agent.deadline())
    if wanted.task not in agent.replica.tasks:
        try:
            yield from add_read_tasks(agent, [wanted], [checked])
            return  # It is there just as asked.
        except IdConflict:
            if wanted.task not in agent.replica.tasks:
                raise
    task = known_task(agent.replica, wanted.task)
    ours, theirs = draft_task(agent, wanted).body, agent.replica.history[task.index]
    differences = {
        "input": not is_equal(payload_of("task", ours).input, theirs.payload.input)
        and not (once.is_command and wanted.input is None),
        "safety": task.safety != wanted.safety and not once.is_command,
        "approvers": set(task.approvers) != set(ours.get("approvers", ()))
        and not (once.is_command and not wanted.approvers),
        "purpose": once.parent is not None and RUN_ONLY not in task.needs,
    }
    for name in filter(differences.get, differences):
        raise IdConflict(
            f"task {quoted(task.label)} exists with another {name.removesuffix('s')}"
            f" (entry {task.index})",
            "Use a new label for different work.",
        )


def seconds_until_due(agent: Agent, task: Task) -> float:
    """Until something about the task changes with no news from the board."""
    now_ms = agent.host.now_ms()
    if task.state == "running" and task.may_run_again:
        return max(0.001, takeover_in(agent, task))
    timers = [each.not_before_ms or 0 for each in (task.terms, task.parking) if each]
    times = [task.until_ms] if task.state == "running" else timers
    return min(((ms - now_ms) / 1000 for ms in times if ms > now_ms), default=math.inf)


def for_up_to(patience: Deadline) -> Wait:
    """As `boardkit run --wait` does."""

    def wait(agent: Agent, task: Task) -> Flow[bool]:
        if patience.left:
            yield from wait_through_outages(agent, seconds_until_due(agent, task), patience)
            return True
        return False

    return wait


def unless_in_doubt(patience: Deadline, approval: Deadline | None = None) -> Wait:
    """As `once` does. It raises `InDoubt` or `TimedOut`. An `approval` may have less patience."""

    def wait(agent: Agent, task: Task) -> Flow[bool]:
        label = task.label
        if task.is_in_doubt(agent.host.now_ms()):
            if (yield from has_gone_silent(agent, label, patience.left)):
                text = why_of(agent.replica, label, agent.host.now_ms()).text
                raise InDoubt(f"task {quoted(label)} is {text}", DOUBT_ADVICE)
            if has_outcome(agent.replica, task := known_task(agent.replica, label)):
                return True
        limit = approval if approval and task.lacks_approval else patience
        if not (yield from for_up_to(limit)(agent, task)):
            raise timed_out(agent.replica, label, limit.seconds, agent.host.now_ms())
        return True

    return wait
