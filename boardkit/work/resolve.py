"""Resolve a task by hand."""

import logging
from typing import Any

from boardkit.errors import InvalidInput, Refused
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.format.writer import Draft, draft, without_absent
from boardkit.limits import CLOCK_LEAD_SECONDS
from boardkit.state.remedies import steps_at_fault
from boardkit.state.tasks import Task
from boardkit.state.terms import claims_in
from boardkit.state.why import known_task, why_of
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.catch_up import catch_up
from boardkit.sync.read.guards import index_of_win, is_despite, is_requeue, read_guards, starts_on
from boardkit.sync.session import Session
from boardkit.sync.write.commit import commit, or_refusal
from boardkit.sync.write.grants import key_of
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.signing import missing_scope, took_effect, would_take_effect
from boardkit.work.clocks import has_gone_silent

logger = logging.getLogger("boardkit")


def resolve(
    session: Session,
    label: str,
    outcome: str,
    to: str | None,
    reason: str | None,
    force: bool,
    result: Any = None,
) -> Flow[Receipt]:
    if to is not None and outcome != "requeue":
        raise InvalidInput("only a requeue can give a task to another key")
    if result is not None and outcome != "done":
        raise InvalidInput("only a task that is resolved as done has a result")
    yield from ready_to_write(session, session.deadline())
    fields = without_absent(
        outcome=outcome, to=to and key_of(session, to), reason=reason, result=result
    )
    lost = yield from _lost_starts(session, label)
    task = session.replica.tasks.get(label)
    if lost and (task is None or task.state == "done"):
        return (yield from _acknowledge(session, label, fields, lost, force))
    if lost and task and task.attempt == 0 and outcome == "done":
        yield from _stand_in_for_the_lost_claim(session, label, fields)
    else:
        yield from _look_into(session, label, fields, force)
    return (yield from _write(session, {label: lost}, fields, force))[0]


def retry(session: Session, label: str, force: bool) -> Flow[list[Receipt]]:
    """Requeue a task that has failed, after the steps that would fail it again."""
    yield from ready_to_write(session, session.deadline())
    task, fields = known_task(session.replica, label), {"outcome": "requeue"}
    steps = steps_at_fault(session.replica, task)
    has_ended = task.state in ("failed", "cancelled")
    if task.state == "done" or not (has_ended or steps):
        raise Refused(f"task {quoted(label)} is {task.state}, so there is nothing to try again")
    if denied := next((each for each in (task, *steps) if each.approved is False), None):
        raise Refused(
            f"task {quoted(denied.label)} was denied, and the first answer stands",
            f"Cancel {quoted(label)}. To ask again, add it under a new label.",
        )
    lost = {}
    for each in (*steps, task) if has_ended else steps:
        if each.may_have_run and not force:
            raise _may_have_run(each.label, "its last claim has left no sure receipt")
        lost[each.label] = yield from _lost_starts(session, each.label)
        yield from _look_into(session, each.label, fields, force)
    return (yield from _write(session, lost, fields, force))


def _look_into(session: Session, label: str, fields: Body, force: bool) -> Flow[None]:
    or_refusal([missing_scope(session, _draft_resolve(session, label, fields))])
    if not force:
        yield from _refuse_if_held(session, label)


def _write(
    session: Session, lost: dict[str, dict[str, str]], fields: Body, force: bool
) -> Flow[list[Receipt]]:
    """Resolve each of these tasks. With each comes what is known of its lost starts."""
    replica, drafts = session.replica, []
    for label, starts in lost.items():
        task = known_task(replica, label)
        if fields["outcome"] == "requeue" and not force:
            _refuse_a_second_run(session, task)
        last = replica.history[task.changed_index]
        story = quoted((last.payload.error or "").removeprefix("not started: "), 300)
        starts = dict.fromkeys(claims_in(last.body, "elsewhere"), story) | starts
        despite = _despite(label, starts, fields["outcome"], force) if starts else {}
        drafts.append(_draft_resolve(session, label, fields | despite))
    written = yield from commit(session, drafts, durable=True)
    for label, receipt in zip(lost, written, strict=True):
        if not took_effect(session, receipt):
            raise Refused(
                f"task {quoted(label)} moved on before the resolve landed",
                "Look at it again with `boardkit task show`.",
            )
    return written


def _refuse_a_second_run(session: Session, task: Task) -> None:
    replica, now_ms = session.replica, session.host.now_ms()
    if replica.is_done_late(task):
        raise Refused(
            f"task {quoted(task.label)} is {why_of(replica, task.label, now_ms).text}",
            "Resolve it as done. To run it a second time, use --force.",
        )
    if task.state == "cancelled" and task.may_have_run and task.is_at_work(now_ms):
        raise _may_have_run(task.label, f"{replica.who(task.holder)} may still be at work on it")


def _may_have_run(label: str, story: str) -> Refused:
    return Refused(
        f"task {quoted(label)} may have run: {story}",
        "If you are sure that it did not, use --force.",
    )


def _despite(label: str, starts: dict[str, str], outcome: str, force: bool) -> Body:
    if outcome == "requeue" and not force:
        raise _may_have_run(label, next(iter(starts.values())))
    return {"despite": list(starts)}


def _lost_starts(session: Session, label: str) -> Flow[dict[str, str]]:
    """The claims that guards show as started, and that did not win in this log, with the story."""
    if not session.replica.opening.guards:
        return {}
    answers = yield from read_guards(session)
    for trouble in answers.troubles.values():
        logger.warning("a guard could not be read: %s", trouble)
    yield from catch_up(session, session.deadline())  # So that it has every claim that they name.
    history = list(session.replica.history.of_task(label))
    return {
        start.claim: str(start)
        for guard in answers.worked
        for start in starts_on(session, guard, label)
        if index_of_win(start.entry.key, start.claim, history) is None
        and not any(is_requeue(each) and is_despite(each, start.claim) for each in history)
    }


def _acknowledge(
    session: Session, label: str, fields: Body, lost: dict[str, str], force: bool
) -> Flow[Receipt]:
    """For a task that is done or missing. It only says that somebody has looked into the starts."""
    task = session.replica.tasks.get(label)
    if task and fields["outcome"] != "done":
        logger.warning("task %s is done, and stays so", quoted(label))
    body = {"task": label, "attempt": task.attempt if task else 0} | fields
    body |= _despite(label, lost, fields["outcome"], force)
    entry = draft("resolve", session.host.uuid(), body)
    [receipt] = yield from commit(session, [entry], durable=True)
    if task is None:
        logger.warning(
            "task %s is not on the board, so this only clears the finding. If it is added again,"
            " the guards stop it until it is resolved again",
            quoted(label),
        )
    return receipt


def _stand_in_for_the_lost_claim(session: Session, label: str, fields: Body) -> Flow[None]:
    """Only a task that was claimed can be resolved as done. Nothing starts under this claim."""
    planned = draft("resolve", session.host.uuid(), {"task": label, "attempt": 1} | fields)
    claim = draft("claim", session.host.uuid(), {"task": label, "attempt": 1, "lease": 1})
    or_refusal([missing_scope(session, planned), missing_scope(session, claim)])
    if would_take_effect(session, claim, session.host.now_ms()):
        yield from commit(session, [claim], durable=False)


def _refuse_if_held(session: Session, label: str) -> Flow[None]:
    if (yield from has_gone_silent(session, label)):
        return
    task, now_ms = known_task(session.replica, label), session.host.now_ms()
    if task.state != "running":
        return
    holder, offset = (
        session.replica.who(task.holder),
        session.replica.history[task.changed_index].at_ms - now_ms,
    )
    if task.until_ms <= now_ms:
        raise Refused(
            f"{holder} has just renewed its lease on {quoted(label)}, so it is at work. The lease"
            " only looks expired, since its clock is behind this machine's",
            "Set the wrong clock and let it finish, or use --force.",
        )
    fast = " Its clock is ahead of this machine's." if offset > CLOCK_LEAD_SECONDS * 1000 else ""
    raise Refused(
        f"{str(task.holder)[:8]} holds {quoted(label)} until {task.until},"
        " and may be at work on it",
        f"Wait for the lease to run out, or use --force.{fast}",
    )


def reassign(session: Session, owner: str, to: str | None) -> Flow[list[Receipt]]:
    """Requeue all that waits in one key's queue. Returns the receipts of the tasks that moved."""
    deadline = session.deadline()
    yield from ready_to_write(session, deadline)
    key, replica = key_of(session, owner), session.replica
    fields = without_absent(outcome="requeue", to=to and key_of(session, to), reason="reassigned")
    drafts = [
        _draft_resolve(session, task.label, fields)
        for task in replica.unfinished()
        if task.state == "queued" and task.assignee == key and not replica.is_done_late(task)
    ]
    receipts = yield from commit(session, drafts, durable=True)
    return [receipt for receipt in receipts if took_effect(session, receipt)]


def _draft_resolve(session: Session, label: str, fields: Body) -> Draft:
    task, now_ms = known_task(session.replica, label), session.host.now_ms()
    entry = draft("resolve", session.host.uuid(), {"task": label, "attempt": task.attempt} | fields)
    if not would_take_effect(session, entry, now_ms):
        why = (
            "is done" if task.state == "done" else "was never claimed, so it can only be cancelled"
        )
        raise Refused(f"task {quoted(label)} {why}")
    return entry
