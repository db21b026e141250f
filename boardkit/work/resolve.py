"""Settle a task by hand."""

import logging
from typing import Any

from boardkit.errors import InvalidInput, Refused
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.format.writer import Draft, draft, without_absent
from boardkit.limits import CLOCK_LEAD_SECONDS
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import catch_up
from boardkit.sync.read.guards import index_of_win, is_despite, is_requeue, read_guards, starts_on
from boardkit.sync.read.outcomes import known_task, last_change, name_of, started_elsewhere
from boardkit.sync.session import Session
from boardkit.sync.signed import Receipt
from boardkit.sync.write.delivery import Delivery, send_unsaved
from boardkit.sync.write.grants import key_of
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.outbox import receipts, send
from boardkit.sync.write.signing import missing_scope, sign, took_effect, would_take_effect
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
        receipts([missing_scope(session, _draft_resolve(session, label, fields))])
        if not force:
            yield from _refuse_if_held(session, label)
    task = known_task(session, label)
    said = str(last_change(session, task).body.get("error")).removeprefix("not started: ")
    if despite := dict.fromkeys(started_elsewhere(session, task), quoted(said, 300)) | lost:
        fields |= _despite(label, despite, outcome, force)
    [receipt] = yield from send(
        session, [_draft_resolve(session, label, fields)], session.deadline()
    )
    if not took_effect(session, receipt):
        raise Refused(
            f"task {quoted(label)} moved on before the resolve landed",
            "Look at it again with `boardkit task show`.",
        )
    return receipt


def _despite(label: str, starts: dict[str, str], outcome: str, force: bool) -> Body:
    if outcome == "requeue" and not force:
        raise Refused(
            f"task {quoted(label)} may have run: {next(iter(starts.values()))}",
            "If you are sure that it did not, use --force.",
        )
    return {"despite": list(starts)}


def _lost_starts(session: Session, label: str) -> Flow[dict[str, str]]:
    """The claims that guards show as started, and that did not win in this log, with the story."""
    if not session.replica.reader.opening.guards:
        return {}
    answers = yield from read_guards(session)
    for trouble in answers.troubles.values():
        logger.warning("a guard could not be read: %s", trouble)
    yield from catch_up(session, session.deadline())  # So that it has every claim that they name.
    history = list(session.replica.newest_first(f"task {label}"))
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
    [receipt] = yield from send(session, [entry], session.deadline())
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
    receipts([missing_scope(session, planned), missing_scope(session, claim)])
    if would_take_effect(session, claim, session.host.now_ms()):
        yield from send_unsaved(Delivery(session, [sign(session, claim)], session.deadline()))


def _refuse_if_held(session: Session, label: str) -> Flow[None]:
    if (yield from has_gone_silent(session, label)):
        return
    task, now_ms = known_task(session, label), session.host.now_ms()
    if task.state != "running":
        return
    holder, offset = name_of(session, task.holder), last_change(session, task).at_ms - now_ms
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
    key, tasks = key_of(session, owner), session.replica.tasks
    fields = without_absent(outcome="requeue", to=to and key_of(session, to), reason="reassigned")
    queued = [
        tasks[label] for label, state in session.replica.unsettled.items() if state == "queued"
    ]
    drafts = [
        _draft_resolve(session, task.label, fields)
        for task in sorted(queued, key=lambda task: task.index)
        if task.assignee == key
    ]
    receipts = yield from send(session, drafts, deadline)
    return [receipt for receipt in receipts if took_effect(session, receipt)]


def _draft_resolve(session: Session, label: str, fields: Body) -> Draft:
    task, now_ms = known_task(session, label), session.host.now_ms()
    entry = draft("resolve", session.host.uuid(), {"task": label, "attempt": task.attempt} | fields)
    if not would_take_effect(session, entry, now_ms):
        why = (
            "is done" if task.state == "done" else "was never claimed, so it can only be cancelled"
        )
        raise Refused(f"task {quoted(label)} {why}")
    return entry
