"""Resolve a task by hand."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from boardkit.errors import InvalidInput, NotPermitted, Refused
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.format.writer import Draft, draft, without_absent
from boardkit.limits import CLOCK_LEAD_SECONDS
from boardkit.state.remedies import steps_at_fault, was_caught
from boardkit.state.tasks import Task
from boardkit.state.terms import claims_in
from boardkit.state.why import known_task, known_work, why_of
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.write.commit import commit, or_refusal
from boardkit.sync.write.grants import key_of
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.signing import missing_scope, receipt_for, took_effect, would_take_effect
from boardkit.work.agent import Agent
from boardkit.work.clearance import lost_starts
from boardkit.work.clocks import has_gone_silent

logger = logging.getLogger("boardkit")


class _MovedOn(Refused):
    pass


def resolve(
    agent: Agent,
    label: str,
    outcome: str,
    to: str | None,
    reason: str | None,
    force: bool,
    result: Any = None,
    approvers: Sequence[str] = (),
) -> Flow[Receipt]:
    if to is not None and outcome != "requeue":
        raise InvalidInput("only a requeue can give a task to another key")
    if approvers and outcome != "requeue":
        raise InvalidInput("only a requeue can ask other approvers")
    if result is not None and outcome != "done":
        raise InvalidInput("only a task that is resolved as done has a result")
    yield from ready_to_write(agent, agent.deadline())
    if label in agent.replica.tasks and (outcome != "requeue" or to):
        known_work(agent.replica, label)
    fields = without_absent(
        outcome=outcome, to=to and key_of(agent, to), reason=reason, result=result
    )
    if approvers:
        fields = _asking_again(agent, known_task(agent.replica, label), approvers) | fields
    lost = yield from lost_starts(agent, label)
    task = agent.replica.tasks.get(label)
    if lost and (task is None or task.state == "done"):
        return (yield from _acknowledge(agent, label, fields, lost, force))
    if lost and task and task.attempt == 0 and outcome == "done":
        yield from _stand_in_for_the_lost_claim(agent, label, fields)
    else:
        yield from _look_into(agent, label, fields, force)
    return (yield from _write(agent, {label: lost}, fields, force))[0]


def _asking_again(agent: Agent, task: Task, approvers: Sequence[str]) -> Body:
    if "admin" not in agent.replica.members.scopes(agent.key):
        raise NotPermitted(f"key {agent.key[:8]} lacks the scope `admin`, so it cannot ask again")
    if not task.may_ask_again:
        why = "was denied, and a denial stands" if task.approved is False else "has no approvers"
        raise Refused(f"task {quoted(task.label)} {why}", "Add it under a new label.")
    keys = list(dict.fromkeys(key_of(agent, each) for each in approvers))
    return without_absent(approvers=keys, to=task.assignee)


def rerun(agent: Agent, task: Task) -> Flow[None]:
    """Requeue a task that has failed or is in doubt, if it is our own and needs no force."""
    label, change = task.label, task.changed_index
    fields = {"outcome": "requeue", "reason": "run again"}
    try:
        if not task.maker == task.holder == agent.key:
            raise Refused("another key has added it or run it, so an admin has to requeue it")
        yield from _look_into(agent, label, fields, force=False)
        lost = yield from lost_starts(agent, label)
        if known_task(agent.replica, label).changed_index != change:
            raise Refused("it has changed meanwhile")
        answers = (each for each in agent.replica.history.of_task(label) if each.kind == "approval")
        if any(each.key in task.approvers and not each.body["approved"] for each in answers):
            raise Refused("it was denied")
        yield from _write(agent, {label: lost}, fields, force=False)
    except Refused as refusal:
        why = refusal.message
        if agent.replica.opening.is_private and quoted(label) in why:  # It may quote an error.
            why = "`boardkit task show` says why"
        logger.warning("task %s is not run again: %s", quoted(label), why)


def cancel(agent: Agent, label: str, reason: str | None) -> Flow[Receipt]:
    """A cancel is void if a claim lands just before it, so it is tried again."""
    while True:
        yield from ready_to_write(agent, agent.deadline())
        if (task := known_task(agent.replica, label)).state == "cancelled":
            return receipt_for(agent, agent.replica.history[task.changed_index])
        if was_caught(agent.replica, task):
            raise Refused(
                f"the step {quoted(label)} has failed, and its handler has gone on from there",
                f"To stop the rest, cancel {quoted(str(task.step_of))}.",
            )
        with suppress(_MovedOn):
            return (yield from resolve(agent, label, "cancel", None, reason, force=True))


def retry(agent: Agent, label: str, force: bool) -> Flow[list[Receipt]]:
    """Requeue a task that has failed, after the steps that would fail it again."""
    yield from ready_to_write(agent, agent.deadline())
    task, fields = known_task(agent.replica, label), {"outcome": "requeue"}
    steps = steps_at_fault(agent.replica, task)
    has_ended = task.state in ("failed", "cancelled")
    if task.state == "done" or not (has_ended or steps):
        status = why_of(agent.replica, label, agent.host.now_ms()).status
        raise Refused(
            f"task {quoted(label)} has not failed: its status is `{status}`",
            "`boardkit task show` says what would free it.",
        )
    if denied := next((each for each in (task, *steps) if each.approved is False), None):
        raise Refused(
            f"task {quoted(denied.label)} was denied, and the first answer stands",
            f"Cancel {quoted(label)}. Under a new label, every step would run again.",
        )
    lost = {}
    for each in (*steps, task) if has_ended else steps:
        if each.may_have_run and not force:
            raise _may_have_run(each.label, "its last claim has left no sure receipt")
        lost[each.label] = yield from lost_starts(agent, each.label)
        yield from _look_into(agent, each.label, fields, force)
    return (yield from _write(agent, lost, fields, force))


def _look_into(agent: Agent, label: str, fields: Body, force: bool) -> Flow[None]:
    or_refusal([missing_scope(agent, _draft_resolve(agent, label, fields))])
    if not force:
        yield from _refuse_if_held(agent, label)


def _write(
    agent: Agent, lost: dict[str, dict[str, str]], fields: Body, force: bool
) -> Flow[list[Receipt]]:
    """Resolve each of these tasks. With each comes what is known of its lost starts."""
    replica, drafts = agent.replica, []
    for label, starts in lost.items():
        task = known_task(replica, label)
        if is_caught := was_caught(replica, task):
            _refuse_another_way(task, force)
        if fields["outcome"] == "requeue" and replica.keyring.is_erased(
            replica.history[task.index]
        ):
            raise Refused(f"the input of {quoted(label)} was erased, so it can never run")
        if fields["outcome"] == "requeue" and not force:
            _refuse_a_second_run(agent, task)
        last = replica.history[task.changed_index]
        if elsewhere := claims_in(last.body, "elsewhere"):
            story = quoted((replica.error_of(task) or "").removeprefix("not started: "), 300)
            starts = dict.fromkeys(elsewhere, story) | starts
        despite = _despite(label, starts, fields["outcome"], force) if starts else {}
        since = task.changed_index if is_caught else last.body.get("held_to")
        diverges = without_absent(
            diverges=since if force and fields["outcome"] != "cancel" else None
        )
        drafts.append(_draft_resolve(agent, label, fields | despite | diverges))
    written = yield from commit(agent, drafts, durable=True)
    for label, receipt in zip(lost, written, strict=True):
        if not took_effect(agent, receipt):
            raise _MovedOn(
                f"task {quoted(label)} moved on before the resolve landed",
                "Look at it again with `boardkit task show`.",
            )
    return written


def _refuse_another_way(step: Task, force: bool) -> None:
    if not force:
        raise Refused(
            f"the handler of {quoted(str(step.step_of))} has gone on since {quoted(step.label)}"
            " failed, so with another outcome it could take both ways",
            "If you are sure that that is safe, use --force.",
        )


def _refuse_a_second_run(agent: Agent, task: Task) -> None:
    replica, now_ms = agent.replica, agent.host.now_ms()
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


def _acknowledge(
    agent: Agent, label: str, fields: Body, lost: dict[str, str], force: bool
) -> Flow[Receipt]:
    """For a task that is done or missing. It only says that somebody has looked into the starts."""
    task = agent.replica.tasks.get(label)
    if task and fields["outcome"] != "done":
        logger.warning("task %s is done, and stays so", quoted(label))
    body = {"task": label, "attempt": task.attempt if task else 0} | fields
    body |= _despite(label, lost, fields["outcome"], force)
    entry = draft("resolve", agent.host.uuid(), body)
    [receipt] = yield from commit(agent, [entry], durable=True)
    if task is None:
        logger.warning(
            "task %s is not on the board, so this only clears the finding. If it is added again,"
            " the guards stop it until it is resolved again",
            quoted(label),
        )
    return receipt


def _stand_in_for_the_lost_claim(agent: Agent, label: str, fields: Body) -> Flow[None]:
    """Only a task that was claimed can be resolved as done. Nothing starts under this claim."""
    planned = draft("resolve", agent.host.uuid(), {"task": label, "attempt": 1} | fields)
    claim = draft("claim", agent.host.uuid(), {"task": label, "attempt": 1, "lease": 1})
    or_refusal([missing_scope(agent, planned), missing_scope(agent, claim)])
    if would_take_effect(agent, claim, agent.host.now_ms()):
        yield from commit(agent, [claim], durable=False)


def _refuse_if_held(agent: Agent, label: str) -> Flow[None]:
    if (yield from has_gone_silent(agent, label)):
        return
    task, now_ms = known_task(agent.replica, label), agent.host.now_ms()
    if task.state != "running":
        return
    holder = agent.replica.who(task.holder)
    offset = agent.replica.history[task.changed_index].at_ms - now_ms
    if task.until_ms <= now_ms:
        raise Refused(
            f"{holder} has just renewed its lease on {quoted(label)}, so it is at work. The lease"
            " only looks expired, since its clock is behind this machine's",
            "Set the wrong clock and let it finish, or use --force.",
        )
    fast = " Its clock is ahead of this machine's." if offset > CLOCK_LEAD_SECONDS * 1000 else ""
    raise Refused(
        f"{holder} holds {quoted(label)} until {task.until}, and may be at work on it",
        f"Wait for the lease to run out, or use --force.{fast}",
    )


def reassign(agent: Agent, owner: str, to: str | None) -> Flow[list[Receipt]]:
    """Requeue all that waits in one key's queue. Returns the receipts of the tasks that moved."""
    deadline = agent.deadline()
    yield from ready_to_write(agent, deadline)
    key, replica = key_of(agent, owner), agent.replica
    fields = without_absent(outcome="requeue", to=to and key_of(agent, to), reason="reassigned")
    drafts = [
        _draft_resolve(agent, task.label, fields)
        for task in replica.unfinished()
        if task.state == "queued" and task.assignee == key and not replica.is_done_late(task)
    ]
    receipts = yield from commit(agent, drafts, durable=True)
    return [receipt for receipt in receipts if took_effect(agent, receipt)]


def _draft_resolve(agent: Agent, label: str, fields: Body) -> Draft:
    task, now_ms = known_task(agent.replica, label), agent.host.now_ms()
    entry = draft("resolve", agent.host.uuid(), {"task": label, "attempt": task.attempt} | fields)
    if not would_take_effect(agent, entry, now_ms):
        why = (
            "is done" if task.state == "done" else "was never claimed, so it can only be cancelled"
        )
        raise Refused(f"task {quoted(label)} {why}")
    return entry
