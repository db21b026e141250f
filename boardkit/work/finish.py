"""The one `done`, `fail` or `release` that ends a claim."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from boardkit.errors import (
    BoardkitError,
    BoardUnreachable,
    FinalFailure,
    IdConflict,
    InvalidInput,
    LeaseLost,
    NotPermitted,
    PossiblyCommitted,
    Refused,
    StorageError,
)
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.writer import Draft, NotSigned, draft, encoded, without_absent
from boardkit.sync.effects import Await, Flow, Sleep, Spawn, call
from boardkit.sync.outgoing import Outgoing, Receipt
from boardkit.sync.retries import Deadline
from boardkit.sync.session import Session
from boardkit.sync.stores import CacheLost
from boardkit.sync.write.commit import Commit, or_refusal
from boardkit.sync.write.grants import key_of
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.outbox import flush
from boardkit.sync.write.saving import IN_THE_OUTBOX, possibly_committed
from boardkit.sync.write.signing import earlier_outcome, missing_scope, sign
from boardkit.work.lease import (
    LONGEST_PAUSE_SECONDS,
    LeaseState,
    adopt,
    check,
    ending_id,
    winning_claim,
)

logger = logging.getLogger("boardkit")

#: What passes by itself, so a worker waits it out.
OUTAGE = (BoardUnreachable, PossiblyCommitted, StorageError, NotSigned)
OUTAGE_PAUSE_SECONDS = 1.0
_ERROR_CHARS = 1000
# How long a caller who is being stopped waits for its claim to be handed back.
_PARTING_SECONDS = 5.0


class EndedOtherwise(Refused):
    """The claim has an ending of another kind already."""


def _ending(hold: LeaseState, kind: str, fields: Body) -> Draft:
    body = without_absent(task=hold.task.label, claim=hold.claim, **fields)
    return draft(kind, ending_id(hold.claim), body)


def _receipt(session: Session, hold: LeaseState, kind: str, fields: Body) -> Draft:
    """The work has happened, so a result that cannot be stored must not stop its receipt."""

    def with_result(result: Any) -> Draft:
        receipt = _ending(hold, kind, fields | {"result": result})
        encoded(receipt, session.base64 or session.notes.mangles)
        return receipt

    with suppress(Exception, SystemExit):  # The value's own methods may raise anything.
        return with_result(fields.get("result"))
    _ending(hold, kind, fields | {"result": None})  # Any other field is the caller's mistake.
    try:
        from boardkit.format.values import to_json

        return with_result(to_json(fields["result"]))
    except (Exception, SystemExit) as unfit:
        why = (
            unfit.message.rpartition("was not sent: ")[2]
            if isinstance(unfit, InvalidInput)
            else describe_error(unfit)
        )
    logger.warning("the result of %s cannot be stored: %s", quoted(hold.task.label), why)
    return _ending(hold, kind, fields | {"result": None, "result_error": why})


def _commit_ending(session: Session, ending: Draft, seen: Head) -> Flow[Receipt]:
    """It is saved before the board is so much as read, so that no outage can lose it."""
    outcome = None
    with suppress(CacheLost):  # Nor may a lost cache: the commit reads the board afresh.
        outcome = earlier_outcome(session, ending)
    if outcome is None and session.outbox().holds(ending.id):
        yield from flush(session, session.deadline())
        outcome = earlier_outcome(session, ending) or missing_scope(session, ending)
        if outcome is None:
            waiting = BoardUnreachable("it is still in the outbox")
            raise possibly_committed(ending.kind, waiting, IN_THE_OUTBOX)
    elif outcome is None:
        outgoing = Outgoing(ending, seen, [])
        with suppress(NotSigned):
            outgoing = sign(session, ending, seen=seen)
        [outcome] = yield from Commit(session, [outgoing], durable=True).run()
    if isinstance(outcome, IdConflict):
        raise EndedOtherwise(
            f"that claim on {quoted(ending.body['task'])} has ended another way already"
        )
    return or_refusal([outcome])[0]


def end(
    session: Session, hold: LeaseState, kind: str, *, seen: Head | None = None, **fields: Any
) -> Flow[Receipt]:
    """End the claim with a `done`, `fail` or `release`. Repeating it returns the first receipt."""
    if hold.ending is None:
        if kind == "release":
            _check_release(session, hold)
            fields["to"] = fields.get("to") and key_of(session, fields["to"])
            hold.ending = _ending(hold, kind, fields)
        else:
            hold.ending = _receipt(session, hold, kind, fields)
        hold.news.fire()
        with suppress(StorageError):
            if not missing_scope(session, hold.ending):
                hold.seen = seen or session.replica.tree.head()
    elif hold.ending.kind != kind:
        raise EndedOtherwise(
            f"the claim on {quoted(hold.task.label)} has ended with a {hold.ending.kind} already"
        )
    try:
        return (yield from deliver_ending(session, hold))
    except (Exception, GeneratorExit):
        raise
    except BaseException:  # The caller is being stopped, which must not leave its task in doubt.
        yield from in_background(session, deliver_ending(session, hold))
        raise


def _check_release(session: Session, hold: LeaseState) -> None:
    if hold.started and not hold.task.movable:
        raise InvalidInput(
            f"{quoted(hold.task.label)} is a `once` task and has been started, so releasing"
            " it could run it twice",
            "End it with done or fail.",
        )
    if not (hold.is_in_log(session) or hold.has_ended(session)):
        check(session, hold)


def deliver_ending(session: Session, hold: LeaseState) -> Flow[Receipt]:
    assert hold.ending is not None
    while hold.sending:
        yield Await(hold.news, LONGEST_PAUSE_SECONDS)
    hold.sending = True
    try:
        receipt = yield from _send_ending(session, hold, hold.ending)
    except Refused:
        hold.settled = True
        raise
    else:
        hold.settled = True
        return receipt
    finally:
        hold.sending = False
        if hold.settled and session.claims.won.get(hold.task.label) is hold:
            del session.claims.won[hold.task.label]
        if hold.settled:
            session.keeping.leases.pop(hold, None)
        else:
            session.keeping.woken.fire()
        hold.news.fire()


def _send_ending(session: Session, hold: LeaseState, ending: Draft) -> Flow[Receipt]:
    try:
        return (yield from _commit_ending(session, ending, hold.seen))
    except NotPermitted:
        if ending.kind == "release" and hold.started:
            # The work began, and unlike a release, a receipt waits in the outbox for a new grant.
            fields = {"error": "its key lost the scope to release it"}
            hold.ending = _ending(hold, "fail", fields)
            yield from _commit_ending(session, hold.ending, hold.seen)
        raise


def end_by_label(
    session: Session, label: str, claim: str | None, kind: str, **fields: Any
) -> Flow[Receipt]:
    """End a claim that this key won, perhaps in another process, as a shell does."""
    try:
        yield from ready_to_write(session, session.deadline())
    except BoardUnreachable:
        # The work has happened. If we know its claim, the receipt can wait in the outbox.
        if not (session.is_sound() and winning_claim(session, label, claim)):
            raise
    hold = adopt(session, label, claim)
    if kind == "release" and not hold.task.movable and not hold.is_entered:
        starts = yield from call(session.notebook.starts)
        hold.started = any(each.begun and each.claim == hold.claim for each in starts)
    return (yield from end(session, hold, kind, **fields))


def give_back(session: Session, hold: LeaseState) -> Flow[None]:
    """No work has begun under this claim, and none will. So even a `once` task can be released."""
    hold.started = False
    if hold.ending is None and hold.is_in_log(session) and not session.halted:
        yield from in_background(session, end(session, hold, "release"))
    elif hold.ending is None:
        session.keeping.leases.pop(hold, None)


def in_background(
    session: Session, flow: Flow[object], seconds: float = _PARTING_SECONDS
) -> Flow[None]:
    """Wait for a flow that goes on even if its caller does not. Closing the client waits too."""
    has_ended = False

    def errand() -> Flow[None]:
        nonlocal has_ended
        try:
            yield from flow
        except BoardkitError as trouble:
            logger.warning("the end of a claim is not on the board: %s", trouble)
        finally:
            has_ended = True
            session.claims.errands -= 1
            session.changed.fire()

    session.claims.errands += 1
    yield Spawn(errand())
    patience = Deadline(session.host, seconds)
    while patience.left and not has_ended:
        yield Await(session.changed, patience.left)


def causes_of(error: BaseException) -> list[BaseException]:
    """The error, or all that a `TaskGroup` has wrapped in it."""
    if isinstance(error, BaseExceptionGroup):
        return [cause for each in error.exceptions for cause in causes_of(each)]
    return [error]


def describe_error(error: BaseException) -> str:
    def in_words(cause: BaseException) -> str:
        with suppress(BaseException):  # Its own __str__ may raise anything.
            if isinstance(cause, FinalFailure):
                return str(cause.message)
            return f"{type(cause).__name__}: {cause}".removesuffix(": ")
        return type(cause).__name__

    text = "; ".join(dict.fromkeys(map(in_words, causes_of(error))))
    return text[:_ERROR_CHARS].encode(errors="backslashreplace").decode()


def report_failure(session: Session, hold: LeaseState, error: BaseException) -> Flow[Receipt]:
    """End a started claim whose handler raised. Even on a lost lease, the execution is reported."""
    causes = causes_of(error)
    was_stopped = all(isinstance(each, LeaseLost) for each in causes)
    if hold.recalled and was_stopped and hold.is_in_log(session):
        return (yield from end(session, hold, "release"))
    final = any(isinstance(each, FinalFailure) for each in causes) or None
    return (yield from end(session, hold, "fail", error=describe_error(error), final=final))


def leave(session: Session, hold: LeaseState, error: BaseException | None) -> Flow[None]:
    """End a claim as its `with` block ends, unless the block did."""
    try:
        if hold.ending is None and error is None:
            yield from end(session, hold, "done")
        elif hold.ending is None and error is not None:
            yield from report_failure(session, hold, error)
        elif not (hold.settled or session.outbox().holds(ending_id(hold.claim))):
            # The ending was interrupted before it was saved.
            yield from deliver_ending(session, hold)
    except EndedOtherwise:
        pass
    except BoardkitError as trouble:
        if error is None:
            raise
        # The block's own exception is the one that its caller needs.
        logger.warning("the end of %s is not on the board: %s", quoted(hold.task.label), trouble)


def see_through(session: Session, hold: LeaseState, give_up: Callable[[], bool]) -> Flow[None]:
    """Keep sending the claim's ending through an outage. If we give up, the outbox has it."""
    while hold.ending is not None and not hold.settled:
        try:
            yield from deliver_ending(session, hold)
        except EndedOtherwise:
            return
        except OUTAGE:
            if give_up():
                raise
            yield Sleep(OUTAGE_PAUSE_SECONDS)
