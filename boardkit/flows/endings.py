"""The one `done`, `fail` or `release` that ends a claim."""

from contextlib import suppress

from boardkit.core.bodies import Body
from boardkit.core.merkle import Head
from boardkit.core.writer import Draft, derived_uuid, draft
from boardkit.errors import BoardUnreachable, IdConflict, Refused, StorageError
from boardkit.flows.effects import Flow
from boardkit.flows.parcels import Receipt
from boardkit.flows.posting import without_absent
from boardkit.flows.sealing import earlier_outcome, missing_scope, seal
from boardkit.flows.sending import flush, possibly_committed, receipts, send_saved
from boardkit.flows.session import Session
from boardkit.inert import quoted


class EndedOtherwise(Refused):
    """The claim has an ending of another kind already."""


def ending_id(claim: str) -> str:
    """It comes from the claim's id, so the log takes one ending of a claim and no more."""
    return derived_uuid("ending", claim)


def ending_draft(label: str, claim: str, kind: str, fields: Body) -> Draft:
    body = without_absent(task=label, claim=claim, **fields)
    return draft(kind, ending_id(claim), body)


def send_ending(session: Session, ending: Draft, seen: Head) -> Flow[Receipt]:
    """It is saved before the board is so much as read, so that no outage can lose it."""
    deadline, outbox = session.deadline(), session.outbox()
    outcome = None
    with suppress(StorageError):  # Nor may a lost cache: the delivery reads the board afresh.
        outcome = earlier_outcome(session, ending)
    if outcome is None and outbox.holds(ending.id):
        yield from flush(session, deadline)
        outcome = earlier_outcome(session, ending) or missing_scope(session, ending)
        if outcome is None:
            raise possibly_committed(ending.kind, BoardUnreachable("it is still in the outbox"))
    elif outcome is None:
        [outcome] = yield from send_saved(session, [seal(session, ending, seen=seen)], deadline)
    if isinstance(outcome, IdConflict):
        raise EndedOtherwise(
            f"that claim on {quoted(ending.body['task'])} has ended another way already"
        )
    return receipts([outcome])[0]
