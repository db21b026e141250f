"""Send what a crash or an outage left in the outbox. Every write does that first."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from boardkit.errors import BoardMissing, BoardUnreachable, NotPermitted, PossiblyCommitted, Refused
from boardkit.format.inert import quoted
from boardkit.format.kinds import RECEIPT_KINDS
from boardkit.format.writer import Draft, NotSigned, draft
from boardkit.state.history import lost_run_id
from boardkit.sync.effects import Flow, call
from boardkit.sync.outgoing import Outgoing, Receipt
from boardkit.sync.read.catch_up import catch_up
from boardkit.sync.retries import Deadline
from boardkit.sync.stores import Batch
from boardkit.sync.write.commit import Commit
from boardkit.sync.write.saving import DECIDED_ONCE, IN_THE_OUTBOX, possibly_committed, set_aside
from boardkit.sync.write.sealing import needs_seal, reopened, unsigned
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import Outcome, earlier_outcome, missing_scope, outcome

logger = logging.getLogger("boardkit")


@dataclass(slots=True)
class Flushed:
    """What became of the entries that were in the outbox."""

    delivered: list[Receipt] = field(default_factory=list)
    #: Why each of the others could not be delivered.
    refused: list[Refused] = field(default_factory=list)
    #: Where each batch that was discarded on request is kept.
    set_aside: list[str] = field(default_factory=list)


def gather(session: Session) -> Flow[None]:
    """Once a board has moved, this key may have left entries under another of its addresses."""
    if session.replica.route.moves:
        yield from call(partial(session.outbox().gather, str(session.replica.board)), shielded=True)


def flush(session: Session, deadline: Deadline) -> Flow[Flushed]:
    outbox, flushed = session.outbox(), Flushed()
    yield from gather(session)
    batches = yield from call(outbox.adopt, shielded=True)
    try:
        if batches:
            # They may have been signed, or have landed, since our last read.
            yield from catch_up(session, deadline)
        for batch in batches:
            for each in (yield from _resume(session, batch)):
                if isinstance(each, Receipt):
                    flushed.delivered.append(each)
                else:
                    flushed.refused.append(each)
    except (BoardUnreachable, NotSigned) as trouble:
        raise possibly_committed("outbox's content", trouble, IN_THE_OUTBOX) from None
    finally:
        for batch in batches:
            outbox.let_go(batch)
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


def empty_outbox(session: Session, discard: bool) -> Flow[Flushed]:
    outbox, deadline = session.outbox(), session.deadline()
    if session.notes.board is None:
        with suppress(BoardMissing):
            yield from catch_up(session, deadline)  # It may be a new address of a board that moved.
    if discard:
        yield from gather(session)
        batches = yield from call(outbox.adopt, shielded=True)
        places = yield from call(lambda: list(map(outbox.set_aside, batches)), shielded=True)
        return Flushed(set_aside=places)
    return (yield from flush(session, deadline))


def _resume(session: Session, batch: Batch) -> Flow[list[Outcome]]:
    if batch.board != session.replica.board:
        return [
            Refused(
                f"the outbox holds entries for board {batch.board}, which is not here",
                "`boardkit flush --discard` sets them aside.",
            )
        ]
    kind, entries = batch.entries[0].draft.kind, [reopened(session, e) for e in batch.entries]
    if kind in DECIDED_ONCE and any(_is_from_a_lost_log(session, each) for each in entries):
        refusal = Refused("it was decided on entries that the board has lost")
        set_aside(session, batch, kind, refusal)
        return [refusal]
    entries = [_revived(session, each) for each in entries]
    if any(each.seal and each.draft is each.as_sent and not each.frames for each in entries):
        refusal = Refused("it needs a new seal, and a key in ssh-agent cannot open it")
        set_aside(session, batch, kind, refusal)
        return [refusal]
    return (yield from Commit(session, entries, durable=True, left_over=batch).run())


def _is_from_a_lost_log(session: Session, outgoing: Outgoing) -> bool:
    """After a rewrite that the user has accepted."""
    return not (
        session.replica.tree.extends(outgoing.seen)
        or earlier_outcome(session, outgoing.draft, outgoing.seal)
    )


def _revived(session: Session, outgoing: Outgoing) -> Outgoing:
    """After a new grant or a rewrite, it goes with a new `seen`, and its commit seals it anew."""
    entry, seal = outgoing.draft, outgoing.seal
    if seal and not session.replica.opening.is_private and entry is not seal.draft:
        outgoing = Outgoing(entry, outgoing.seen, [])  # A blind post, which did not know.
    elif seal.secret not in session.replica.secrets.made if seal else needs_seal(session, entry):
        outgoing = replace(outgoing, frames=[])
    if entry.kind in DECIDED_ONCE or missing_scope(session, entry):
        return outgoing
    entry = entry if earlier_outcome(session, entry, seal) else as_it_can_count(session, entry)
    if entry is not outgoing.draft:
        return unsigned(session, entry, session.replica.head)
    is_outdated = isinstance(outcome(session, outgoing), NotPermitted)
    if is_outdated or _is_from_a_lost_log(session, outgoing):
        return replace(outgoing, seen=session.replica.head, frames=[])
    return outgoing


def as_it_can_count(session: Session, entry: Draft) -> Draft:
    """A receipt whose claim the board has lost would accuse its own author.

    The run must stay on record all the same, so it becomes an entry of another kind.
    """
    claim, label = str(entry.body.get("claim")), entry.body.get("task", "")
    if entry.kind not in RECEIPT_KINDS or session.replica.winning_claim(session.key, claim, label):
        return entry
    record = draft(f"x-lost-{entry.kind}", lost_run_id(label, entry.id), entry.body)
    if not earlier_outcome(session, record):
        logger.warning(
            "task %s has run here, and the board has lost that claim. Its receipt is kept there as"
            " an %s entry. Resolve the task",
            *(quoted(label), record.kind),
        )
    return record
