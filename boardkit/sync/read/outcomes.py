"""How a task has ended, and waiting for that."""

import math
from collections.abc import Iterator
from copy import copy, deepcopy
from itertools import chain
from typing import Any

from boardkit.errors import (
    DOUBT_ADVICE,
    BoardMissing,
    BoardUnreachable,
    InDoubt,
    NoSuchTask,
    ResultLost,
    TaskFailed,
    TimedOut,
)
from boardkit.format.inert import quoted
from boardkit.state.entries import Entry
from boardkit.state.findings import who
from boardkit.state.tasks import Task
from boardkit.state.terms import claims_in
from boardkit.sync.effects import Flow, Sleep
from boardkit.sync.read.catch_up import ready_to_read, wait_for_change
from boardkit.sync.retries import Deadline
from boardkit.sync.session import Session

_QUOTED_CHARS = 300


def known_task(session: Session, label: str) -> Task:
    task = session.replica.tasks.get(label)
    if task is None:
        raise no_such_task(label)
    return task


def no_such_task(label: str) -> NoSuchTask:
    return NoSuchTask(
        f"there is no task {quoted(label)} on this board", "`boardkit task list` shows them."
    )


def copy_of(session: Session, task: Task) -> Task:
    """For a caller, who may change it: with its input and result, and sharing nothing."""
    given = copy(task)
    given.input = session.replica.known_entry(task.index).body.get("input")
    if task.state == "done":
        given.result = last_change(session, task).body.get("result")
    for name in ("input", "result", "checkpoint", "terms"):
        if (value := getattr(given, name)) is not None:
            setattr(given, name, deepcopy(value))
    return given


def last_change(session: Session, task: Task) -> Entry:
    return session.replica.known_entry(task.changed_index)


def name_of(session: Session, key: str | None) -> str:
    """The name in the key's latest frame, with the start of the key."""
    author = session.replica.reader.log.authors.get(str(key))
    return who(author.name, author.key) if author else str(key)[:8]


def started_elsewhere(session: Session, task: Task) -> tuple[str, ...]:
    """The claims because of which its last holder did not start it. They may have."""
    ending = last_change(session, task)
    return claims_in(ending.body, "elsewhere") if ending.kind == "fail" else ()


def unfinished_before(session: Session, task: Task) -> Iterator[Task]:
    """The tasks that it comes after, directly or not, and that are not done."""
    tasks, seen, ahead = session.replica.tasks, {task.label}, [task]
    while ahead:
        later = ahead.pop()
        for earlier in filter(None, map(tasks.get, later.after if later.state == "queued" else ())):
            if earlier.state != "done" and earlier.label not in seen:
                seen.add(earlier.label)
                ahead.append(earlier)
                yield earlier


def failure_of(session: Session, task: Task) -> TaskFailed | InDoubt | None:
    """Why the task will have no result unless somebody resolves it, or one that it comes after."""
    for culprit in chain([task], unfinished_before(session, task)):
        if culprit.state in ("failed", "cancelled") or culprit.is_denied:
            subject = f"task {quoted(task.label)}"
            if culprit is not task:
                subject += f" waits for {quoted(culprit.label)}, which"
            return _failure(session, culprit, subject)
    return None


def _failure(session: Session, task: Task, subject: str) -> TaskFailed | InDoubt:
    ending = last_change(session, task)
    verb = "failed" if task.state == "failed" else "was cancelled"
    if task.terms and task.is_denied:
        ending = session.replica.known_entry(task.terms.answer_index)
        verb = f"was denied by {name_of(session, ending.key)}"
    why = ending.body.get("error" if ending.kind == "fail" else "reason")
    said = f": {quoted(why, _QUOTED_CHARS)}" if why and isinstance(why, str) else ""
    if started_elsewhere(session, task):
        return InDoubt(f"{subject} is in doubt{said}", DOUBT_ADVICE)
    return TaskFailed(f"{subject} {verb}{said}")


def has_outcome(session: Session, task: Task) -> bool:
    return task.state == "done" or failure_of(session, task) is not None


def outcome_of(session: Session, task: Task) -> Any:
    """The result of a task that `has_outcome`, or else the reason, raised."""
    if failure := failure_of(session, task):
        raise failure
    ending = last_change(session, task)
    if ending.kind == "done" and isinstance(why := ending.body.get("result_error"), str):
        raise ResultLost(
            f"task {quoted(task.label)} is done, but its result could not be stored:"
            f" {quoted(why, _QUOTED_CHARS)}",
            "Do not run it again.",
        )
    return deepcopy(ending.body.get("result"))


def timed_out(session: Session, label: str, seconds: float) -> TimedOut:
    """It names whatever only a person can clear."""
    task, now_ms = session.replica.tasks.get(label), session.host.now_ms()
    message = (
        f"task {quoted(label)} is still {task.state if task else 'missing'} after {seconds:g} s"
    )
    for each in chain([task], unfinished_before(session, task)) if task else ():
        subject = "it" if each is task else quoted(each.label)
        if each.is_in_doubt(now_ms):
            held = f"{name_of(session, each.holder)} held it until {each.until}"
            return TimedOut(f"{message}, and {subject} is in doubt: {held}", DOUBT_ADVICE)
        if each.lacks_approval:
            return TimedOut(f"{message}, and {subject} waits for approval")
    return TimedOut(message)


def wait_through_outages(session: Session, seconds: float, patience: Deadline) -> Flow[None]:
    """Wait for news for up to `seconds`. An outage is an error only once `patience` is up."""
    try:
        yield from wait_for_change(session, min(seconds, patience.left))
    except BoardUnreachable as trouble:
        if isinstance(trouble, BoardMissing) or not patience.left:
            raise
        yield Sleep(min(1.0, patience.left))


def is_known_done(session: Session, label: str) -> bool:
    """Then no new read can change its result."""
    if session.halted or not (session.reading.fresh_as_of and session.is_sound()):
        return False
    return label in session.replica.tasks and session.replica.tasks[label].state == "done"


def result(session: Session, label: str, timeout: float | None, missing_ok: bool) -> Flow[Any]:
    patience = Deadline(session.host, math.inf if timeout is None else timeout)
    if not is_known_done(session, label):
        yield from ready_to_read(session, session.deadline())
    if not missing_ok:
        known_task(session, label)
    while not ((task := session.replica.tasks.get(label)) and has_outcome(session, task)):
        if not patience.left:
            raise timed_out(session, label, patience.seconds)
        yield from wait_through_outages(session, math.inf, patience)
    return outcome_of(session, task)
