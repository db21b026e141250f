"""The one start that a claim permits."""

from copy import copy

from boardkit.errors import InvalidInput, LeaseLost
from boardkit.format.inert import quoted
from boardkit.sync.effects import Flow
from boardkit.sync.session import Session
from boardkit.work import keeper
from boardkit.work.finish import give_back
from boardkit.work.lease import LeaseState, check, note_start, renew

# A claim that was read back longer ago than this may have been resolved since.
_FRESH_SECONDS = 1.0
_MOST_RENEWALS = 5


def start(session: Session, hold: LeaseState, time_limit: float | None = None) -> Flow[None]:
    """From here on the lease renews itself. If this raises, the task was not started.

    No effect comes between the last check and the return, so the caller acts on a fresh one.
    """
    if hold.is_entered:
        raise InvalidInput(
            f"the claim on {quoted(hold.task.label)} has been started already",
            "A claim permits one start: claim the task again.",
        )
    hold.is_entered = True
    try:
        yield from note_start(session, hold, begun=True)
        yield from _confirm(session, hold)
    except GeneratorExit:
        raise
    except BaseException:
        yield from give_back(session, hold)
        raise
    hold.started = True
    if time_limit is not None:
        hold.stop_at = session.host.monotonic() + time_limit
    keeper.keep(session, hold)


def _confirm(session: Session, hold: LeaseState) -> Flow[None]:
    """A claim that is not fresh is renewed and read back."""
    host, settling = session.host, 2.5 * session.board.settle
    allowed_age = hold.renewal_seconds + settling
    for _ in range(1 + _MOST_RENEWALS):
        yield from keeper.be_ready(session)
        if session.halted:
            raise copy(session.halted)
        is_fresh = host.monotonic() - hold.confirmed_at < _FRESH_SECONDS
        is_fresh &= host.monotonic() - hold.renewed_at < allowed_age
        if is_fresh or hold.lost or hold.ending or not hold.is_in_log(session):
            return check(session, hold)
        yield from renew(session, hold)
        allowed_age = 3 * hold.renewal_seconds + settling
    raise LeaseLost(
        f"task {quoted(hold.task.label)} was not started: the board takes longer to renew its"
        f" lease than the lease's {hold.task.lease} s",
        "Use a longer lease.",
    )
