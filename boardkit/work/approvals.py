"""Approve or deny a task (format, section 7)."""

import logging

from boardkit.errors import InvalidInput, NotPermitted, Refused
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.writer import draft, without_absent
from boardkit.state.entries import Entry
from boardkit.state.tasks import Task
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
    replica, seen = session.replica, seen or session.replica.head
    if replica.is_needless(task):
        why = why_of(replica, label, session.host.now_ms())
        raise Refused(f"task {quoted(label)} is {why.text}, so nothing was signed")
    _refuse_if_asked_again(task, seen)
    if approved:  # It can be given later. A denial must not wait.
        _refuse_unless_asked(session, task, "")
        replica.value_at(task.index)  # Nobody approves an input that they cannot read.
    if last := _just_answered(session, label, approved):
        receipt = receipt_for(session, last)
    elif approved and task.approved is False:
        raise _too_late(session, task)
    else:
        body = without_absent(task=label, approved=approved, reason=reason)
        entry = draft("approval", session.host.uuid(), body)
        [receipt] = yield from commit(session, [entry], durable=True, seen=seen)
    task = known_task(session.replica, label)
    _refuse_if_asked_again(task, seen)
    _refuse_unless_asked(session, task, "Your denial is on the board, but only for gates. ")
    if task.approved == (not approved) and (approved or task.state in ("queued", "running")):
        raise _too_late(session, task)
    if approved:
        _warn_if_in_vain(session, task)
    return receipt


def _just_answered(session: Session, label: str, approved: bool) -> Entry | None:
    """The same answer again adds nothing, if it had seen all and nothing has happened since."""
    last = session.replica.history.get(session.replica.tree.size - 1)
    if last and last.kind == "approval" and last.effective and last.seen == last.index:
        is_same = (last.key, last.task, last.body["approved"]) == (session.key, label, approved)
        return last if is_same else None
    return None


def _refuse_unless_asked(session: Session, task: Task, written: str) -> None:
    if task.state == "queued" and task.lacks_approval and session.key not in task.approvers:
        names = ", ".join(session.replica.who(key) for key in task.approvers[:10]) or "nobody"
        raise NotPermitted(
            f"key {session.key[:8]} is not an approver of {quoted(task.label)}",
            f"{written}Ask {names}.",
        )


def _refuse_if_asked_again(task: Task, seen: Head) -> None:
    if task.terms and seen.size <= task.terms.asked_index:
        raise Refused(
            f"an admin has asked again about {quoted(task.label)}, so this answer decides nothing",
            "Look at the task, and answer again.",
        )


def _too_late(session: Session, task: Task) -> Refused:
    verb = "approved" if task.approved else "denied"
    first = task.terms.answer_key if task.terms else None
    stop = "Your denial is on the board, for gates to see. To stop the work, cancel the task."
    return Refused(
        f"task {quoted(task.label)} has been {verb} by {session.replica.who(first)},"
        " and the first answer stands",
        stop if task.approved else "To ask again, add it under a new label.",
    )


def _warn_if_in_vain(session: Session, task: Task) -> None:
    replica, label = session.replica, task.label
    answers = (each for each in replica.history.of_task(label) if each.kind == "approval")
    if denial := next((each for each in answers if not each.body["approved"]), None):
        logger.warning(
            "task %s has been denied by %s. That fails every gate that counts that key",
            *(quoted(label), replica.who(denial.key)),
        )
    if task.state == "queued" and replica.doubted_approver(task):
        logger.warning("%s does not start until an admin asks again", quoted(label))
    steps = (
        replica.tasks[each] for each in replica.history.unfinished if each.startswith(f"{label}/")
    )
    if step := next((each for each in steps if each.approvers and each.approved is None), None):
        logger.warning("%s waits for an answer of its own", quoted(step.label))
