"""Approve or deny a task (format, section 7)."""

import logging

from boardkit.errors import InvalidInput, NotPermitted, Refused
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.writer import draft, without_absent
from boardkit.state.why import known_task, why_of
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import receipt_for

logger = logging.getLogger("boardkit")


def answer(
    session: Session, label: str, approved: bool, reason: str | None, seen: Head | None
) -> Flow[Receipt]:
    """`seen` is the head at which the task was shown to whoever answers. By default it is now."""
    if not isinstance(reason, str | None):
        raise InvalidInput("the reason must be a string")
    deadline = session.deadline()
    yield from ready_to_write(session, deadline)
    task = known_task(session.replica, label)
    if seen and not (seen.size > task.index and session.replica.tree.extends(seen)):
        raise InvalidInput(f"the head {seen} is not one of this board that holds {quoted(label)}")
    if task.terms and task.terms.approvers is not None and session.key not in task.approvers:
        names = ", ".join(session.replica.who(key) for key in task.approvers[:10]) or "nobody"
        raise NotPermitted(
            f"key {session.key[:8]} is not an approver of {quoted(label)}", f"Ask {names}."
        )
    if session.replica.is_needless(task):
        why = why_of(session.replica, label, session.host.now_ms())
        raise Refused(f"task {quoted(label)} is {why.text}, so nothing was signed")
    receipt = None
    if task.approved is None:
        body = without_absent(task=label, approved=approved, reason=reason)
        entry = draft("approval", session.host.uuid(), body)
        [receipt] = yield from commit(session, [entry], durable=True, seen=seen)
    task = known_task(session.replica, label)
    if receipt and not (task.terms and task.approvers):
        _warn_if_in_vain(session, label, approved)
        return receipt
    assert task.terms
    first = session.replica.history[task.terms.answer_index]
    if task.approved != approved:
        raise Refused(
            f"task {quoted(label)} has been {'approved' if task.approved else 'denied'} by"
            f" {session.replica.who(first.key)}, and the first answer stands",
            "To stop it, cancel the task. To ask again, add it under a new label.",
        )
    return receipt or receipt_for(session, first)


def _warn_if_in_vain(session: Session, label: str, approved: bool) -> None:
    """For a task that names no approvers. Only a gate knows whose answers count."""
    replica = session.replica
    answers = [each for each in replica.history.of_task(label) if each.kind == "approval"]
    if contrary := [each for each in answers if each.body["approved"] != approved]:
        logger.warning(
            "task %s has been %s by %s. A gate goes by the first answer that counts for it, so"
            " this one may change nothing",
            *(quoted(label), "denied" if approved else "approved"),
            session.replica.who(contrary[-1].key),
        )
    steps = (
        replica.tasks[each] for each in replica.history.unfinished if each.startswith(f"{label}/")
    )
    if step := next((each for each in steps if each.approvers and each.approved is None), None):
        logger.warning("%s waits for an answer of its own", quoted(step.label))
