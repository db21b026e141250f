"""Act on a claim that another process of this key won, as a shell does between commands.

None of this starts work: it only renews a claim, or says how it ended.
"""

from copy import copy
from typing import Any

from boardkit.core.entries import Entry
from boardkit.core.merkle import Head
from boardkit.core.tasks import Task
from boardkit.errors import BoardUnreachable, LeaseLost, Refused
from boardkit.flows import holding
from boardkit.flows.effects import Flow
from boardkit.flows.endings import ending_draft, send_ending
from boardkit.flows.granting import key_of
from boardkit.flows.opening import ready_to_write
from boardkit.flows.parcels import Receipt
from boardkit.flows.planning import known_task
from boardkit.flows.sealing import earlier_outcome, missing_scope
from boardkit.flows.session import Session
from boardkit.inert import quoted


def end(session: Session, label: str, claim: str | None, kind: str, **fields: Any) -> Flow[Receipt]:
    try:
        yield from ready_to_write(session, session.deadline())
    except BoardUnreachable:
        # The work has happened. If we know its claim, the receipt can wait in the outbox.
        if not (session.is_sound() and _winning_claim(session, label, claim)):
            raise
    won = _our_claim(session, label, claim)
    if fields.get("to"):
        fields["to"] = key_of(session, fields["to"])
    ending = ending_draft(label, won.id, kind, fields)
    if kind == "release" and earlier_outcome(session, ending) is None:
        _held_task(session, label, won)
    tree = session.replica.tree
    size = won.index + 1 if missing_scope(session, ending) else tree.size
    return (yield from send_ending(session, ending, Head(size, tree.root(size).hex())))


def renew(session: Session, label: str, claim: str | None, checkpoint: Any) -> Flow[Task]:
    yield from ready_to_write(session, session.deadline())
    won = _our_claim(session, label, claim)
    hold = holding.Hold.of(session, _held_task(session, label, won), session.host.monotonic())
    yield from holding.renew(session, hold, checkpoint)
    return copy(_held_task(session, label, won))


def _winning_claim(session: Session, label: str, claim: str | None) -> Entry | None:
    for entry in session.replica.newest_first(f"task {label}"):
        won = entry.kind == "claim" and entry.effective and entry.key == session.key
        if won and claim in (None, entry.id):
            return entry
    return None


def _our_claim(session: Session, label: str, claim: str | None) -> Entry:
    """The given claim, or else the latest that this key won."""
    known_task(session, label)
    won = _winning_claim(session, label, claim)
    if won is None:
        which = "no claim" if claim is None else f"no claim {quoted(claim)}"
        raise Refused(
            f"this key has won {which} on {quoted(label)}, so nothing was written",
            "Claim a task before working on it.",
        )
    return won


def _held_task(session: Session, label: str, won: Entry) -> Task:
    task = known_task(session, label)
    if not task.is_held_by(won.key, won.id):
        raise LeaseLost(
            f"the claim no longer holds {quoted(label)}, which is {task.state} at attempt"
            f" {task.attempt}"
        )
    return task
