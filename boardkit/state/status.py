"""The one status of a task. docs/reference/status.md has these rules, and every view prints them.

Nothing here needs an entry, so a verifier that keeps none gives the same status.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from boardkit.state.state import State
from boardkit.state.tasks import Task
from boardkit.state.terms import KNOWS_TERMS


class Reason(NamedTuple):
    #: The word that a person is shown. Several reasons to wait share one.
    status: str
    tone: Literal["error", "warning", "running", "ok", ""]
    #: Whether it is likely to stay so until a person acts.
    is_stuck: bool = False


#: By code, the most urgent first.
REASONS = {
    "run-twice": Reason("run twice", "error", True),
    "run-unclaimed": Reason("run unclaimed", "error", True),
    "run-unapproved": Reason("run unapproved", "error", True),
    "in-doubt": Reason("in doubt", "error", True),
    "failed": Reason("failed", "error", True),
    "done-late": Reason("done late", "warning", True),
    "lease-expired": Reason("lease expired", "warning", True),
    "denied": Reason("denied", "warning", True),
    "approval": Reason("needs approval", "warning", True),
    "blocked": Reason("blocked", "warning", True),
    "repeated": Reason("repeated", "warning"),
    "maybe-twice": Reason("may have run twice", "warning"),
    "result-lost": Reason("result lost", "warning"),
    "running": Reason("running", "running"),
    "after": Reason("waiting", ""),
    "not-before": Reason("waiting", ""),
    "parked": Reason("waiting", ""),
    "queued-for": Reason("queued", ""),
    "needs": Reason("queued", ""),
    "ready": Reason("queued", ""),
    "not-needed": Reason("not needed", ""),
    "resolved": Reason("resolved by hand", ""),
    "cancelled": Reason("cancelled", ""),
    "done": Reason("done", "ok"),
}
TONES = {each.status: each.tone for each in REASONS.values()}
#: A time at which every lease is live, for questions that a clock must not decide.
NO_LEASE_ENDS = -1
_FAULTS = {
    "duplicate-execution": "run-twice",
    "unclaimed-execution": "run-unclaimed",
    "unapproved-execution": "run-unapproved",
    "repeated-execution": "repeated",
}


def reason_of(state: State, label: str, now_ms: int) -> str:
    """For a task; or for a label that nobody added, but that has receipts."""
    return _reason(state, label, state.tasks.get(label), now_ms)


def _reason(state: State, label: str, task: Task | None, now_ms: int) -> str:
    incidents = state.incidents.get(label)
    if incidents is None:
        return condition_of(state, task or state.tasks[label], now_ms)
    fault = next((reason for code, reason in _FAULTS.items() if code in incidents.codes), None)
    if fault and fault != "repeated":
        return fault
    task = task or state.tasks[label]
    condition = condition_of(state, task, now_ms)
    if task.state != "done":
        return condition
    return fault or (
        "maybe-twice" if incidents.is_doubted and condition != "resolved" else condition
    )


def condition_of(state: State, task: Task, now_ms: int) -> str:
    """Where the task stands, whatever has gone wrong with its runs."""
    if task.state == "done":
        return "resolved" if task.changed_kind == "resolve" else str(task.ending)
    if state.is_done_late(task):
        return "done-late"
    if task.state == "running" and task.until_ms <= now_ms:
        return "lease-expired" if task.may_run_again else "in-doubt"
    if task.state == "failed" and task.ending != "fail":
        return "in-doubt"
    if task.state == "queued":
        return next(waits_of(state, task, now_ms), "ready")
    return task.state


def waits_of(state: State, task: Task, now_ms: int) -> Iterator[str]:
    """All that keeps a queued task from a worker, the weightiest first."""
    if task.is_denied or state.is_needless(task):
        yield "denied" if task.is_denied else "not-needed"
        return
    is_barred = task.assignee and "work" not in state.members.scopes(task.assignee)
    is_blocked = state.is_blocked(task)
    facts = {
        "blocked": is_blocked or is_barred,
        "approval": state.needs_approval(task),
        "after": not is_blocked and task.waits_for(state.tasks) is not None,
        "not-before": task.terms and (task.terms.not_before_ms or 0) > now_ms,
        "parked": task.is_parked(state.tasks, now_ms),
        "queued-for": task.assignee and not is_barred,
        "needs": any(each != KNOWS_TERMS for each in task.needs),
    }
    yield from filter(facts.get, facts)


def is_stuck(state: State, label: str, reason: str) -> bool:
    """A step that failed or was denied is its task's to handle, or to fail with."""
    is_handled = reason in ("failed", "denied") and state.tasks[label].step_of is not None
    return REASONS[reason].is_stuck and not is_handled


def reasons_of(state: State, now_ms: int) -> dict[str, str]:
    """For each task, and then for each label that has only receipts. A lock is no work."""
    tasks = (t for t in state.tasks.values() if not t.is_lock or _is_misused(state, t.label))
    reasons = {task.label: _reason(state, task.label, task, now_ms) for task in tasks}
    for label in (each for each in state.incidents if each not in state.tasks):
        reasons[label] = reason_of(state, label, now_ms)
    return reasons


def _is_misused(state: State, lock: str) -> bool:
    return lock in state.incidents and reason_of(state, lock, NO_LEASE_ENDS) in _FAULTS.values()


def troubles_of(state: State, reasons: Mapping[str, str]) -> dict[str, int]:
    """How many tasks need a person, by status. `reasons` has the code of each label."""
    stuck = Counter(code for label, code in reasons.items() if is_stuck(state, label, code))
    return {each.status: stuck[code] for code, each in REASONS.items() if code in stuck}
