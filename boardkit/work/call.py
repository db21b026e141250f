"""One call of a function or command as a task: add it, compare it, and try to run it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from boardkit.errors import IdConflict, InDoubt, InvalidInput, LeaseLost
from boardkit.format.annotations import family_of
from boardkit.format.bodies import Body, is_equal
from boardkit.format.inert import quoted
from boardkit.state.outcomes import has_outcome
from boardkit.state.tasks import Task
from boardkit.state.terms import RUN_ONLY, approvers_in, claims_in
from boardkit.sync.effects import Flow
from boardkit.sync.read.guards import is_requeue
from boardkit.sync.write.commit import commit
from boardkit.sync.write.grants import key_of
from boardkit.work.agent import Agent
from boardkit.work.claim import try_claim
from boardkit.work.lease import LeaseState, Work
from boardkit.work.manage import NewTask, draft_task
from boardkit.work.start import start

_SAME_INPUT = "Give the step that input again, since under a new name it would run again."


@dataclass(frozen=True, slots=True)
class TaskCall:
    wanted: NewTask
    lease: int | None
    work: Work = field(default_factory=Work)
    #: Whether a task's input is that of this call, though it is not stored alike.
    matches: Callable[[Any], bool] = lambda _: False
    #: Those of the data in its input, whose JSON alone may be that of another class.
    classes: Collection[type] = ()
    #: A command runs whatever task has its label, and at most one time. A function insists on
    #: its own settings, and runs again if the task's safety lets it.
    is_command: bool = False
    #: Whether a task of our own that has failed or is in doubt is requeued, at most one time.
    reruns: bool = False
    #: Why it may not be added. Version 0.1.0 may have added it all the same.
    refusal: InvalidInput | None = None

    @property
    def label(self) -> str:
        return self.wanted.task


def add(agent: Agent, call: TaskCall, marks: Body | None = None) -> Flow[None]:
    """On a board that has been read."""
    if call.label not in agent.replica.tasks:
        if call.classes:
            marks = (marks or {}) | {"classes": sorted({each.__name__ for each in call.classes})}
        yield from commit(agent, [draft_task(agent, call.wanted, marks)], durable=True)


def compare(agent: Agent, call: TaskCall, task: Task) -> None:
    """Raise `IdConflict` unless the task is this call. Once finished, only its input counts."""
    if task.is_lock:
        raise _conflict(task, "another purpose", "It is a lock: use another label.")
    wanted, made = call.wanted, agent.replica.history[task.index]
    is_open = call.is_command and wanted.input is None
    made = made if is_open else agent.replica.unsealed(made)
    theirs = made.payload.input
    is_same = is_open or is_equal(wanted.input, theirs) or call.matches(theirs)
    if not is_same or (call.classes and _are_other_classes(call.classes, made.body.get("classes"))):
        advice = _SAME_INPUT if call.work.parent else "Use a new label only for different work."
        raise _conflict(task, "another input", f"`boardkit task show` prints that. {advice}")
    if call.work.parent and RUN_ONLY not in task.needs and not _was_put_back(agent, task):
        advice = "If that is other work, give the step another name, under which it will run."
        raise _conflict(task, "another purpose", advice)
    if not has_outcome(agent.replica, task):
        _compare_terms(agent, call, task)
    if holder := agent.claims.won.get(task.step_of or ""):
        holder.steps.reached.add(task.label)


def _was_put_back(agent: Agent, task: Task) -> bool:
    """After a restore, a person has added the task of a lost start, and resolved it."""
    last = agent.replica.history[task.changed_index]
    return task.state == "done" and last.kind == "resolve" and bool(claims_in(last.body, "despite"))


def _are_other_classes(ours: Collection[type], theirs: Any) -> bool:
    """A class that our package no longer has was renamed, and so is no other class."""
    if not isinstance(theirs, list):
        return False
    names = {each.__name__ for each in ours}
    packages = {each.__module__.partition(".")[0] for each in ours if each.__name__ not in theirs}
    loaded = family_of(object) if packages else ()
    others = {
        each.__name__ for each in loaded if str(each.__module__).partition(".")[0] in packages
    }
    return any(each in theirs for each in others - names)


def _compare_terms(agent: Agent, call: TaskCall, task: Task) -> None:
    if task.movable and call.wanted.safety == "once" and not call.is_command:
        advice = "It could run twice. Let it finish under its own safety, or cancel it."
        raise _conflict(task, "another safety", advice)
    named = {key_of(agent, each) for each in call.wanted.approvers}
    if not named or (task.state == "running" and not task.may_run_again):
        return
    state = agent.replica
    # It can wait until its approvers are put right.
    if state.doubted_approver(task) or (call.work.parent and task.approvers and not task.approved):
        return
    counted = [str(task.terms.answer_key)] if task.terms and task.approved else task.approvers
    wanted = state.members.with_forerunners([*named, *_named_by_admins(agent, task)])
    if wanted.isdisjoint(state.members.with_forerunners(counted)):
        advice = "It runs only on an approval by a key that this call names."
        raise _conflict(task, "another approver", advice)


def _named_by_admins(agent: Agent, task: Task) -> Iterator[str]:
    """In asking again. A rotation only passes on the list that it found."""
    state = agent.replica
    for each in state.history.of_task(task.label) if task.terms and task.terms.asked_by else ():
        is_admins = "admin" in state.members.scopes_at(each.key, each.index)
        is_sound = is_admins and not state.members.may_be_a_thiefs(each.key, each.index)
        if is_requeue(each) and is_sound and "replaces" not in each.body:
            yield from approvers_in(each.body)


def _conflict(task: Task, difference: str, advice: str) -> IdConflict:
    message = f"task {quoted(task.label)} exists with {difference} (entry {task.index})"
    return IdConflict(message, advice)


def claim_and_start(agent: Agent, call: TaskCall) -> Flow[LeaseState | None]:
    held = None
    with suppress(InDoubt):  # The task's outcome says so now, to every caller alike.
        held = yield from try_claim(agent, call.label, call.lease)
    if held is None:
        return None
    try:
        yield from start(agent, held)
    except InDoubt:
        return None
    except LeaseLost:
        if held.ending and not held.is_done_late(agent):  # It was ours, and has been handed back.
            raise
        return None
    held.work = call.work
    return held
