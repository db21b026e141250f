"""Add tasks."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import Any

from boardkit.errors import (
    BoardMissing,
    IdConflict,
    InvalidInput,
)
from boardkit.format.bodies import Body, is_equal
from boardkit.format.inert import quoted
from boardkit.format.payloads import boxed_names
from boardkit.format.times import format_time, parse_time
from boardkit.format.writer import Draft, derived_uuid, draft, several
from boardkit.state.entries import Entry
from boardkit.state.tasks import DEFAULTS, Safety
from boardkit.state.terms import KNOWS_TERMS
from boardkit.state.why import known_task, known_work
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.catch_up import look_up
from boardkit.sync.write.commit import commit
from boardkit.sync.write.grants import key_of
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import receipt_for

_TASK_FIELDS = ("task", "input", "for", "after", "needs", *DEFAULTS, "not_before", "approvers")
_ROUNDED_FROM_SECONDS = 10


@dataclass(frozen=True, slots=True)
class NewTask:
    task: str
    input: Any = None
    #: `once` runs at most once. The other two may be retried, taken over and stolen.
    safety: Safety = "once"
    #: Whose queue it waits in: a key, or a name granted on the board.
    assignee: str | None = None
    after: Sequence[str] = ()
    needs: Sequence[str] = ()
    priority: int = DEFAULTS["priority"]
    max_attempts: int = DEFAULTS["max_attempts"]
    cooldown: int = DEFAULTS["cooldown"]
    #: It is not claimed for so many seconds from its first add; or not before that time.
    delay: float | None = None
    not_before: datetime | str | None = None
    #: It is not claimed until one of these keys, or names granted on the board, approves it.
    approvers: Sequence[str] = ()


def add_tasks(session: Session, wanted: Iterable[NewTask]) -> Flow[list[Receipt]]:
    """A task that is there already, just as asked, is not written again."""
    wanted = list(wanted)
    drafts = [draft_task(None, each) for each in wanted]
    deadline = session.deadline()
    # Tasks that name other tasks or members are meant for a board that has those.
    named = {label for entry in drafts for label in entry.body.get("after", ())}
    is_self_contained = named <= {each.task for each in wanted}
    if is_self_contained:
        _check_order({entry.body["task"]: entry for entry in drafts}, ())
    try:
        yield from ready_to_write(session, deadline, opens_for=drafts if is_self_contained else ())
    except BoardMissing as missing:
        if session.board_id is None:
            advice = f"Check its label, and the address: {missing.message}."
            _check_order({entry.body["task"]: entry for entry in drafts}, (), advice)
        raise
    is_private = session.replica.opening.is_private
    drafts = [
        draft_task(session, each) if is_private or _needs_board(each) else entry
        for each, entry in zip(wanted, drafts, strict=True)
    ]
    # Held, so that they stay open until they have been compared.
    _opened = yield from look_up(session, lambda: _makers(session, wanted))
    new: dict[str, Draft] = {}
    for each, entry in zip(wanted, drafts, strict=True):
        if each.task in session.replica.tasks:
            _receipt_of_maker(session, each, entry)
        elif not _is_same(each, new.setdefault(each.task, entry).body, entry):
            raise IdConflict(f"task {quoted(each.task)} is given twice, differently")
    _check_order(new, session.replica.tasks)
    for label in {each for entry in new.values() for each in entry.body.get("after", ())} - {*new}:
        known_work(session.replica, label)
    yield from commit(session, list(new.values()), durable=True)
    return [_receipt_of_maker(session, *pair) for pair in zip(wanted, drafts, strict=True)]


def _makers(session: Session, wanted: list[NewTask]) -> list[Entry]:
    replica = session.replica
    tasks = (replica.tasks.get(each.task) for each in wanted) if replica.opening.store else ()
    return [replica.opened(replica.history[task.index]) for task in tasks if task]


def _needs_board(wanted: NewTask) -> bool:
    return wanted.assignee is not None or wanted.delay is not None or bool(wanted.approvers)


def _essentials(body: Body) -> Body:
    """Without defaults, so that everyone who adds the same task writes an equal body."""
    return {
        name: value
        for name in _TASK_FIELDS
        if (value := body.get(name)) is not None
        and (name == "input" or value not in ([], DEFAULTS.get(name)))
    }


def draft_task(session: Session | None, wanted: NewTask, marks: Body | None = None) -> Draft:
    """With no session it only checks the task, and leaves out what has to be looked up."""
    if wanted.delay is not None and wanted.not_before is not None:
        raise InvalidInput("give a delay or not_before, but not both")
    not_before = time_after(session.host.now_ms() if session else 0, wanted.delay)
    if wanted.not_before is not None:
        not_before = format_time(max(0, parse_time(wanted.not_before)))
    needs = several(wanted.needs)
    if (not_before or wanted.approvers) and KNOWS_TERMS not in needs:
        needs.append(KNOWS_TERMS)
    body = {
        "task": wanted.task,
        "input": wanted.input,
        "after": several(wanted.after),
        "needs": needs,
        "not_before": not_before,
    } | {name: getattr(wanted, name) for name in DEFAULTS}
    if session:
        body["for"] = wanted.assignee and key_of(session, wanted.assignee)
        body["approvers"] = sorted({key_of(session, each) for each in several(wanted.approvers)})
    entry = public = draft("task", "", _essentials(body) | (marks or {}))
    if session and session.replica.opening.is_private:  # Or a stranger could test guesses.
        boxed = boxed_names("task", entry.body)
        public = draft("task", "", {n: v for n, v in entry.body.items() if n not in boxed})
    return replace(entry, id=derived_uuid("task", public.digest.hex()))


def time_after(now_ms: int, delay: float | None) -> str | None:
    if delay is None:
        return None
    if not (isinstance(delay, int | float) and 0 <= delay < math.inf):
        raise InvalidInput("a delay is a number of seconds, from 0 up")
    # Up to a whole second, so that two machines which add it together write the same.
    step = 1000 if delay >= _ROUNDED_FROM_SECONDS else 1
    return format_time(math.ceil((now_ms + delay * 1000) / step) * step)


def _is_same(wanted: NewTask, made: Body, ours: Draft) -> bool:
    """A delay counts from the first add."""
    if made is ours.body:
        return True
    if wanted.delay is not None and "not_before" in made:
        made = made | {"not_before": ours.body["not_before"]}
    return is_equal(_essentials(made), ours.body)


def _receipt_of_maker(session: Session, wanted: NewTask, ours: Draft) -> Receipt:
    made = session.replica.history[known_task(session.replica, wanted.task).index]
    if not _is_same(wanted, session.replica.unsealed(made).body, ours):
        raise IdConflict(
            f"task {quoted(wanted.task)} exists with other settings or input (entry {made.index})",
            "Use a new label for different work.",
        )
    return receipt_for(session, made)


def _check_order(
    new: dict[str, Draft],
    known: Container[str],
    advice: str = "Add that one first, or both together.",
) -> None:
    """The log reports no cycle, so a writer must not make one."""
    order = {label: entry.body.get("after", ()) for label, entry in new.items()}
    for label, after in order.items():
        for earlier in after:
            if earlier not in new and earlier not in known:
                raise InvalidInput(
                    f"task {quoted(label)} comes after {quoted(earlier)}, which does not exist",
                    advice,
                )
    try:
        TopologicalSorter({label: after for label, after in order.items() if after}).prepare()
    except CycleError as cycle:
        labels = " → ".join(map(quoted, cycle.args[1][:6]))
        raise InvalidInput(f"these tasks would wait for each other for ever: {labels}") from None
