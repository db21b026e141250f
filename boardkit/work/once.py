"""Run one task once, however many callers try: for `once`, for a step and for `boardkit run`."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from boardkit.errors import DOUBT_ADVICE, IdConflict, InDoubt, LeaseLost
from boardkit.format.bodies import is_equal
from boardkit.format.inert import quoted
from boardkit.format.payloads import payload_of
from boardkit.state.outcomes import has_outcome, has_sure_outcome, timed_out
from boardkit.state.tasks import Task
from boardkit.state.terms import RUN_ONLY
from boardkit.state.why import known_task, why_of
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import was_read_within
from boardkit.sync.read.outcomes import is_known_done, wait_through_outages
from boardkit.sync.retries import Deadline
from boardkit.sync.session import Session
from boardkit.sync.write.open import ready_to_write
from boardkit.work.claim import takeover_in, try_claim, watch_if_expired
from boardkit.work.clocks import has_gone_silent
from boardkit.work.finish import give_back
from boardkit.work.handler import Perform, execute
from boardkit.work.lease import LeaseState, check
from boardkit.work.manage import NewTask, add_read_tasks, draft_task
from boardkit.work.start import start

#: Waits a while for a task that cannot be claimed now. Returns False to give up.
Wait = Callable[[Session, Task], Flow[bool]]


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


def run_once(session: Session, once: Once, perform: Perform) -> Flow[Ran]:
    """Returns once the task has an outcome, our own run has failed, or `wait` has given up."""
    label, ran = once.wanted.task, Ran()
    is_over = has_sure_outcome if once.parent else has_outcome
    yield from _add(session, once)
    while not is_over(session.replica, known_task(session.replica, label)):
        if once.parent:
            check(session, once.parent)
        may_claim = not (ran.started and once.is_command)
        if may_claim and (once.is_command or once.parent):
            yield from watch_if_expired(session, known_task(session.replica, label))
        before = _standing(session, label)
        if may_claim and (hold := (yield from _claim_and_start(session, once))):
            ran.started, ran.error = True, (yield from _execute(session, once, hold, perform))
            if _has_failed(once, hold, ran.error):
                break
        elif _standing(session, label) == before:
            task = known_task(session.replica, label)
            if not (is_over(session.replica, task) or (yield from once.wait(session, task))):
                break
    return ran


def _standing(session: Session, label: str) -> tuple[int, bool]:
    """If this changes while we try to claim, the task may be free, and no news will say so."""
    task = known_task(session.replica, label)
    return task.changed_index, session.replica.is_due(task, session.host.now_ms())


def _execute(
    session: Session, once: Once, hold: LeaseState, perform: Perform
) -> Flow[BaseException | None]:
    steps = once.parent.steps if once.parent else []
    steps.append(hold)
    try:
        error = yield from execute(session, hold, perform, error_comes_first=not once.is_command)
    finally:
        steps.remove(hold)
    return None if hold.is_parked else error


def _has_failed(once: Once, hold: LeaseState, error: BaseException | None) -> bool:
    if error is None:
        return hold.ending is not None and hold.ending.kind == "fail"
    # A command that was stopped, since another took over, waits for that one.
    return not (once.is_command and isinstance(error, LeaseLost))


def _claim_and_start(session: Session, once: Once) -> Flow[LeaseState | None]:
    hold = None
    with suppress(InDoubt):  # The task's outcome says so now, to every caller alike.
        hold = yield from try_claim(session, once.wanted.task, once.lease)
    if hold is None:
        return None
    try:
        yield from start(session, hold, once.time_limit)
    except LeaseLost:
        if hold.ending:  # It was still ours, and has been handed back.
            raise
        return None
    if once.parent:
        hold.stop_at = once.parent.stop_at
        try:
            check(session, once.parent)
        except LeaseLost:
            yield from give_back(session, hold)
            raise
    return hold


def _add(session: Session, once: Once) -> Flow[None]:
    """It reads first, so it never opens a board. A task that is done needs no new read."""
    wanted = once.wanted
    checked = draft_task(None, wanted)  # A bad label or input is refused at once.
    # A step often comes right after a write of its task's, which has read the board.
    is_fresh = once.parent and was_read_within(session, session.writing.round_trip_seconds)
    if not (is_fresh or is_known_done(session, wanted.task)):
        yield from ready_to_write(session, session.deadline())
    if wanted.task not in session.replica.tasks:
        try:
            yield from add_read_tasks(session, [wanted], [checked])
            return  # It is there just as asked.
        except IdConflict:
            if wanted.task not in session.replica.tasks:
                raise
    task = known_task(session.replica, wanted.task)
    ours, theirs = draft_task(session, wanted).body, session.replica.history[task.index]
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


def seconds_until_due(session: Session, task: Task) -> float:
    """Until something about the task changes with no news from the board."""
    now_ms = session.host.now_ms()
    if task.state == "running" and task.may_run_again:
        return max(0.001, takeover_in(session, task))
    timers = [each.not_before_ms or 0 for each in (task.terms, task.parking) if each]
    times = [task.until_ms] if task.state == "running" else timers
    return min(((ms - now_ms) / 1000 for ms in times if ms > now_ms), default=math.inf)


def for_up_to(patience: Deadline) -> Wait:
    """As `boardkit run --wait` does."""

    def wait(session: Session, task: Task) -> Flow[bool]:
        if patience.left:
            yield from wait_through_outages(session, seconds_until_due(session, task), patience)
            return True
        return False

    return wait


def unless_in_doubt(patience: Deadline, approval: Deadline | None = None) -> Wait:
    """As `once` does. It raises `InDoubt` or `TimedOut`. An `approval` may have less patience."""

    def wait(session: Session, task: Task) -> Flow[bool]:
        label = task.label
        if task.is_in_doubt(session.host.now_ms()):
            if (yield from has_gone_silent(session, label, patience.left)):
                text = why_of(session.replica, label, session.host.now_ms()).text
                raise InDoubt(f"task {quoted(label)} is {text}", DOUBT_ADVICE)
            if has_outcome(session.replica, task := known_task(session.replica, label)):
                return True
        limit = approval if approval and task.lacks_approval else patience
        if not (yield from for_up_to(limit)(session, task)):
            raise timed_out(session.replica, label, limit.seconds, session.host.now_ms())
        return True

    return wait
