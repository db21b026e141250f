"""Saved before sent: the outbox around a delivery, and what every write does first."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from boardkit.errors import (
    BoardkitError,
    BoardUnreachable,
    IdConflict,
    NotPermitted,
    PossiblyCommitted,
    Refused,
    StorageError,
)
from boardkit.format.kinds import ENDING_KINDS, RECEIPT_KINDS
from boardkit.format.merkle import Head
from boardkit.format.writer import Draft
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.catch_up import catch_up, was_read_within
from boardkit.sync.retries import Deadline
from boardkit.sync.session import Session
from boardkit.sync.signed import Receipt, SignedEntry
from boardkit.sync.stores import Batch
from boardkit.sync.write.delivery import Delivery, possibly_committed
from boardkit.sync.write.signing import Outcome, earlier_outcome, missing_scope, outcome, sign

logger = logging.getLogger("boardkit")

# These were decided on a state that has passed, so a new grant does not revive them.
_NOT_SIGNED_AGAIN = ("grant", "resolve", "release", "approval")


@dataclass(slots=True)
class Flushed:
    """What became of the entries that were in the outbox."""

    delivered: list[Receipt] = field(default_factory=list)
    #: Why each of the others could not be delivered.
    refused: list[Refused] = field(default_factory=list)
    #: Where each batch that was discarded on request is kept.
    set_aside: list[str] = field(default_factory=list)


def send(
    session: Session, drafts: list[Draft], deadline: Deadline, seen: Head | None = None
) -> Flow[list[Receipt]]:
    """Write entries that were decided on just now. Nothing is sent unless all of them can count."""
    unique: dict[str, Draft] = {}
    for draft in drafts:
        if unique.setdefault(draft.id, draft).digest != draft.digest:
            raise IdConflict("two different entries were given the same id")
    outcomes = {uuid: earlier_outcome(session, draft) for uuid, draft in unique.items()}
    new = [draft for uuid, draft in unique.items() if outcomes[uuid] is None]
    _raise_any([*outcomes.values(), *(missing_scope(session, draft) for draft in new)])
    if new:
        settled = yield from send_saved(
            session, [sign(session, each, seen=seen) for each in new], deadline
        )
        outcomes.update(zip((draft.id for draft in new), settled, strict=True))
    return receipts(outcomes[draft.id] for draft in drafts)


def receipts(outcomes: Iterable[Outcome | None]) -> list[Receipt]:
    """The receipts, or else the first refusal, raised."""
    outcomes = list(outcomes)
    _raise_any(outcomes)
    return [each for each in outcomes if isinstance(each, Receipt)]


def _raise_any(outcomes: Iterable[Outcome | None]) -> None:
    for each in outcomes:
        if isinstance(each, Refused):
            raise each


def send_saved(
    session: Session, parcels: list[SignedEntry], deadline: Deadline, batch: Batch | None = None
) -> Flow[list[Outcome]]:
    """Put parcels in the outbox, unless they are there as `batch`, and deliver them."""
    outbox = session.outbox()
    # A receipt tells of work that has happened, so it is never given up.
    is_receipt = parcels[0].draft.kind in RECEIPT_KINDS
    if batch is None and _is_as_sure_as_the_outbox(session, parcels):
        outcomes = yield from Delivery(session, parcels, deadline).try_once()
        if outcomes and not any(isinstance(each, Refused) for each in outcomes):
            return outcomes
    try:
        batch = batch or (
            yield from call(lambda: outbox.put(str(session.board_id), parcels), shielded=True)
        )
    except StorageError as full:
        if parcels[0].draft.kind not in ENDING_KINDS:
            raise
        try:
            return (yield from Delivery(session, parcels, deadline).run())
        except BoardUnreachable:
            raise full from None
    shipment = _Shipment(session, batch, deadline)
    try:
        outcomes = yield from shipment.deliver(give_up_if_refused=not is_receipt)
        if not (is_receipt and any(isinstance(each, NotPermitted) for each in outcomes)):
            yield from shipment.remove()
        return outcomes
    finally:
        outbox.let_go(shipment.batch)


def _is_as_sure_as_the_outbox(session: Session, parcels: list[SignedEntry]) -> bool:
    """One frame for a file with no backlog to read: the append itself is the durable write."""
    is_small = len(parcels) == len(parcels[0].frames) == 1
    return session.board.is_local and is_small and was_read_within(session, 1)


def flush(session: Session, deadline: Deadline) -> Flow[Flushed]:
    """Deliver what a crash or an outage left in the outbox."""
    outbox, flushed = session.outbox(), Flushed()
    shipments = [
        _Shipment(session, each, deadline)
        for each in (yield from call(outbox.adopt, shielded=True))
    ]
    try:
        if shipments:
            # They may have been signed, or have landed, since our last read.
            yield from catch_up(session, deadline)
        for shipment in shipments:
            for each in (yield from shipment.resume()):
                if isinstance(each, Receipt):
                    flushed.delivered.append(each)
                else:
                    flushed.refused.append(each)
    except BoardUnreachable as trouble:
        raise possibly_committed("outbox's content", trouble) from None
    finally:
        for shipment in shipments:
            outbox.let_go(shipment.batch)
    return flushed


def flush_first(session: Session, deadline: Deadline) -> Flow[None]:
    """Flush before a new write, so that entries keep their order."""
    try:
        yield from flush(session, deadline)
    except PossiblyCommitted as stuck:
        raise BoardUnreachable(
            f"nothing new was written, as the outbox could not be emptied first: {stuck.message}",
            "Run `boardkit flush` when the board is back.",
        ) from None


class _Shipment:
    """A batch that this flow holds."""

    def __init__(self, session: Session, batch: Batch, deadline: Deadline) -> None:
        self._session, self._deadline = session, deadline
        self._outbox = session.outbox()
        self.batch = batch

    def deliver(self, *, give_up_if_refused: bool = False) -> Flow[list[Outcome]]:
        delivery = Delivery(self._session, self.batch.parcels, self._deadline, self._replace)
        kind = self.batch.parcels[0].draft.kind
        try:
            return (yield from delivery.run())
        except Refused as refusal:
            if give_up_if_refused and not delivery.may_have_landed:
                yield from self.remove()
                raise
            advice = "It stays in the outbox: `boardkit flush` tries again, or --discard gives up."
            raise Refused(refusal.message, f"{refusal.advice} {advice}".strip()) from None
        except BoardUnreachable as trouble:
            raise possibly_committed(kind, trouble) from None

    def resume(self) -> Flow[list[Outcome]]:
        session = self._session
        if self.batch.board != session.replica.board:
            return [
                Refused(
                    f"the outbox holds entries for board {self.batch.board}, which is not here",
                    "`boardkit flush --discard` sets them aside.",
                )
            ]
        revived = [self._revived(parcel) for parcel in self.batch.parcels]
        if any(new is not old for new, old in zip(revived, self.batch.parcels, strict=True)):
            yield from self._replace(revived)
        outcomes = yield from self.deliver()
        refusals = [
            (parcel.draft.kind, each)
            for parcel, each in zip(self.batch.parcels, outcomes, strict=True)
            if isinstance(each, BoardkitError)
        ]
        if not refusals:
            yield from self.remove()
        elif not any(_awaits_grant(kind, refusal) for kind, refusal in refusals):
            kind, refusal = refusals[0]
            place = yield from call(partial(self._outbox.set_aside, self.batch), shielded=True)
            logger.warning("an earlier %s was refused (%s). It is kept: %s", kind, refusal, place)
        return outcomes

    def remove(self) -> Flow[None]:
        return call(partial(self._outbox.remove, self.batch), shielded=True)

    def _revived(self, parcel: SignedEntry) -> SignedEntry:
        """After a new grant, or a rewrite that the user accepted, it goes with a new `seen`."""
        session, draft = self._session, parcel.draft
        settled = outcome(session, parcel)
        outdated = isinstance(settled, NotPermitted) or (
            settled is None and not session.replica.tree.extends(parcel.seen)
        )
        if outdated and draft.kind not in _NOT_SIGNED_AGAIN and not missing_scope(session, draft):
            return sign(session, draft)
        return parcel

    def _replace(self, parcels: list[SignedEntry]) -> Flow[None]:
        old = self.batch
        self.batch = yield from call(lambda: self._outbox.put(old.board, parcels), shielded=True)
        yield from call(partial(self._outbox.remove, old), shielded=True)


def _awaits_grant(kind: str, settled: Outcome | None) -> bool:
    return isinstance(settled, NotPermitted) and kind not in _NOT_SIGNED_AGAIN


def empty_outbox(session: Session, discard: bool) -> Flow[Flushed]:
    outbox, deadline = session.outbox(), session.deadline()
    if discard:
        batches = yield from call(outbox.adopt, shielded=True)
        places = yield from call(lambda: list(map(outbox.set_aside, batches)), shielded=True)
        return Flushed(set_aside=places)
    return (yield from flush(session, deadline))
