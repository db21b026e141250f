"""What a caller who waits for a task is given: its result, or its status as an error."""

from copy import deepcopy
from itertools import chain
from typing import Any, NamedTuple

from boardkit.errors import DOUBT_ADVICE, InDoubt, ResultLost, TaskFailed, TimedOut
from boardkit.format.inert import quoted
from boardkit.state.state import State
from boardkit.state.status import NO_LEASE_ENDS, condition_of
from boardkit.state.tasks import Task
from boardkit.state.why import closing_entry, said, why_of

_VERBS = {
    "in-doubt": "is in doubt",
    "failed": "failed",
    "cancelled": "was cancelled",
    "denied": "was denied",
    "not-needed": "is not needed",
    "done-late": "was done too late to count",
}


class Setback(NamedTuple):
    """Why a task has no result: its condition or an earlier task's, and the entry behind it."""

    condition: str
    at: int


def setback_of(state: State, task: Task) -> Setback | None:
    for each in () if state.has_result(task) else chain([task], state.unfinished_before(task)):
        condition = condition_of(state, each, NO_LEASE_ENDS)
        if condition in _VERBS:
            terms = each.terms if condition == "denied" else None
            return Setback(condition, terms.answer_index if terms else each.changed_index)
    return None


def error_for(state: State, label: str, setback: Setback) -> TaskFailed | InDoubt:
    last, verb = state.history[setback.at], _VERBS.get(setback.condition, "failed")
    if setback.condition == "denied":
        verb += f" by {state.who(last.key)}"
    between = "" if last.task == label else f" waits for {quoted(str(last.task))}, which"
    message = f"task {quoted(label)}{between} {verb}{said(state, last)}"
    return (
        InDoubt(message, DOUBT_ADVICE) if setback.condition == "in-doubt" else TaskFailed(message)
    )


def has_outcome(state: State, task: Task) -> bool:
    return state.has_result(task) or setback_of(state, task) is not None


def outcome_of(state: State, task: Task) -> Any:
    """The result of a task that `has_outcome`, or else the reason, raised."""
    if setback := setback_of(state, task):
        raise error_for(state, task.label, setback)
    closing = closing_entry(state, task)
    assert closing
    if closing.payload.result_error is not None:
        raise ResultLost(
            f"task {quoted(task.label)} is done, but its result could not be stored"
            + said(state, closing),
            "Do not run it again.",
        )
    return deepcopy(state.value_at(closing.index).result)


def timed_out(state: State, label: str, seconds: float, now_ms: int) -> TimedOut:
    """It names whatever only a person can clear."""
    task = state.tasks.get(label)
    still = task.state if task else "missing"
    message = f"task {quoted(label)} is still {still} after {seconds:g} s"
    for each in chain([task], state.unfinished_before(task)) if task else ():
        if (condition := condition_of(state, each, now_ms)) in ("in-doubt", "approval"):
            subject = "it" if each is task else quoted(each.label)
            text = why_of(state, each.label, now_ms).text
            advice = DOUBT_ADVICE if condition == "in-doubt" else ""
            return TimedOut(f"{message}, and {subject} is {text}", advice)
    return TimedOut(message)
