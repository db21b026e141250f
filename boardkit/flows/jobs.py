"""One task in a worker's hands: from the claim, through the handler, to the receipt."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from boardkit.errors import (
    BoardkitError,
    BoardUnreachable,
    FinalFailure,
    InvalidInput,
    LeaseLost,
    PossiblyCommitted,
    StorageError,
)
from boardkit.flows import holding
from boardkit.flows.effects import Flow, Sleep
from boardkit.flows.endings import EndedOtherwise, ending_id
from boardkit.flows.holding import Hold
from boardkit.flows.parcels import Receipt
from boardkit.flows.session import Session, logger
from boardkit.inert import quoted

#: Runs the handler on a lease that has been started, and returns its result.
Perform = Callable[[Hold], Flow[Any]]
#: What passes by itself, so a worker waits it out.
OUTAGE = (BoardUnreachable, PossiblyCommitted, StorageError)
OUTAGE_PAUSE_SECONDS = 1.0
_ERROR_CHARS = 1000


def report_failure(session: Session, hold: Hold, error: BaseException) -> Flow[Receipt]:
    """End a started claim whose handler raised. Even on a lost lease, the execution is reported."""
    if hold.recalled and isinstance(error, LeaseLost) and hold.is_in_log(session):
        return (yield from holding.release(session, hold))
    text = error.message if isinstance(error, FinalFailure) else f"{type(error).__name__}: {error}"
    text = text.removesuffix(": ")[:_ERROR_CHARS].encode(errors="backslashreplace").decode()
    final = isinstance(error, FinalFailure) or None
    return (yield from holding.end(session, hold, "fail", error=text, final=final))


def leave(session: Session, hold: Hold, error: BaseException | None) -> Flow[None]:
    """End a claim as its `with` block ends, unless the block did."""
    try:
        if hold.ending is None and error is None:
            yield from holding.end(session, hold, "done")
        elif hold.ending is None and error is not None:
            yield from report_failure(session, hold, error)
        elif not (hold.settled or session.outbox().holds(ending_id(hold.claim))):
            # The ending was interrupted before it was saved.
            yield from holding.deliver_ending(session, hold)
    except EndedOtherwise:
        pass
    except BoardkitError as trouble:
        if error is None:
            raise
        # The block's own exception is the one that its caller needs.
        logger.warning("the end of %s is not on the board: %s", quoted(hold.task.label), trouble)


def execute(session: Session, hold: Hold, perform: Perform) -> Flow[None]:
    """Run the handler of a started claim, and end the claim unless the handler has."""
    with suppress(EndedOtherwise):
        yield from _execute(session, hold, perform)


def _execute(session: Session, hold: Hold, perform: Perform) -> Flow[None]:
    label = quoted(hold.task.label)
    try:
        result = yield from perform(hold)
    except GeneratorExit:
        raise
    except BaseException as error:
        if hold.ending is None:
            expected = isinstance(error, LeaseLost | FinalFailure)
            logger.warning("task %s: %s", label, error, exc_info=None if expected else error)
            yield from report_failure(session, hold, error)
        return
    if hold.ending is not None:
        return
    try:
        yield from holding.end(session, hold, "done", result=result)
    except InvalidInput as unfit:
        # The work has happened, and a failure would have it run again.
        logger.warning("task %s is done, but its result is left out: %s", label, unfit)
        yield from holding.end(session, hold, "done")


def see_through(session: Session, hold: Hold, give_up: Callable[[], bool]) -> Flow[None]:
    """Keep sending the claim's ending through an outage. If we give up, the outbox has it."""
    while hold.ending is not None and not hold.settled:
        try:
            yield from holding.deliver_ending(session, hold)
        except EndedOtherwise:
            return
        except OUTAGE:
            if give_up():
                raise
            yield Sleep(OUTAGE_PAUSE_SECONDS)
