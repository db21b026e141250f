"""While any lease of a session is started: renew them all, and listen for news of them."""

import logging
import math
from contextlib import suppress

from boardkit.format.inert import quoted
from boardkit.sync.effects import Await, Flow, Sleep, Spawn
from boardkit.sync.read.catch_up import LONGEST_WAIT_SECONDS, catch_up, wait_for_change
from boardkit.sync.session import Session
from boardkit.work.finish import deliver_ending
from boardkit.work.lease import STALL_ADVICE, LeaseState, renew_all

logger = logging.getLogger("boardkit")

_RETRY_SECONDS = 1.0
# News matters here only for stopping work, so it can come in larger pieces.
_LISTENING_GAP_SECONDS = 0.5
# A lease that is nearly due shares the append of one that is.
_EARLY_SHARE = 0.25
_OVERTIME_SECONDS = 1.0


def be_ready(session: Session) -> Flow[None]:
    """Have both flows running. They stop by themselves when they find no lease."""
    keeping = session.keeping
    while not (keeping.renews and keeping.listens):
        if not keeping.renews:
            keeping.renews = True
            yield from _spawn(session, _renew(session), "renews")
        else:
            keeping.listens = True
            yield from _spawn(session, _listen(session), "listens")


def _spawn(session: Session, flow: Flow[None], flag: str) -> Flow[None]:
    try:
        yield Spawn(flow)
    except BaseException:
        setattr(session.keeping, flag, False)
        raise


def keep(session: Session, hold: LeaseState) -> None:
    keeping = session.keeping
    keeping.leases[hold] = None
    if (due := _due(session, hold)) < keeping.wakes_at:
        keeping.wakes_at = max(due, session.host.monotonic())
        keeping.woken.fire()


def _due(session: Session, hold: LeaseState) -> float:
    """When the lease next needs something done."""
    if hold.is_tended:
        return math.inf
    if hold.ending is not None and not hold.sending:
        return hold.retry_at
    renewal = max(hold.renewed_at + hold.renewal_seconds, hold.retry_at)
    if hold.is_in_log(session) and max(renewal, session.host.monotonic()) < hold.stop_at:
        return renewal
    return math.inf if hold.is_overtime or hold.ending else hold.stop_at + _OVERTIME_SECONDS


def _renew(session: Session) -> Flow[None]:
    keeping, host = session.keeping, session.host
    try:
        # The first lease comes only once `be_ready` has returned.
        while not session.halted:
            _notice_a_stall(session)
            now = host.monotonic()
            # It wakes even while a renewal is on its way, so that it would notice a stall.
            dues = (min(_due(session, h), now + h.renewal_seconds) for h in keeping.leases)
            keeping.wakes_at = max(now, min([*dues, now + LONGEST_WAIT_SECONDS]))
            yield Await(keeping.woken, keeping.wakes_at - now)
            _notice_a_stall(session)
            if not keeping.leases:
                return
            yield from _tend(session)
    finally:
        keeping.renews, keeping.wakes_at = False, math.inf


def _notice_a_stall(session: Session) -> None:
    keeping, now = session.keeping, session.host.monotonic()
    late = now - keeping.wakes_at
    if late > 0 and any(late > 2 * hold.renewal_seconds for hold in keeping.leases):
        keeping.stalled_until = keeping.wakes_at = now
        logger.warning("no lease could be renewed for %.0f s, as %s", late, STALL_ADVICE)


def _tend(session: Session) -> Flow[None]:
    """Each errand is a flow of its own, so that a slow one holds up no other."""
    now, renewals = session.host.monotonic(), list[LeaseState]()
    errands: list[tuple[list[LeaseState], Flow[object]]] = []
    dues = {hold: _due(session, hold) for hold in session.keeping.leases}
    for hold, due in dues.items() if min(dues.values()) <= now else ():
        if hold.ending is not None and not hold.sending:
            errands += [([hold], deliver_ending(session, hold))] if due <= now else []
        elif now < hold.stop_at and due < hold.stop_at:
            renewals += [hold] if due <= now + hold.renewal_seconds * _EARLY_SHARE else []
        elif due <= now:
            hold.is_overtime = True
            label = quoted(hold.task.label)
            logger.warning("task %s has run past its time limit, and has not stopped", label)
    errands += [(renewals, renew_all(session, renewals))] if renewals else []
    for holds, errand in errands:
        for hold in holds:
            hold.is_tended = True
        yield Spawn(_run_errand(session, holds, errand))


def _run_errand(session: Session, holds: list[LeaseState], errand: Flow[object]) -> Flow[None]:
    try:
        yield from errand
    except Exception as trouble:  # A handler may have used up the process's files, or its memory.
        logger.info("the lease on %s: %s", quoted(holds[0].task.label), trouble)
        for hold in holds:
            hold.retry_at = session.host.monotonic() + min(hold.renewal_seconds, _RETRY_SECONDS)
        with suppress(Exception):
            yield from catch_up(session, session.deadline())
    finally:
        for hold in holds:
            hold.is_tended = False
        session.keeping.woken.fire()


def _listen(session: Session) -> Flow[None]:
    """So that a cancel or a takeover is heard at once, and not at the next renewal."""
    try:
        yield Sleep(_LISTENING_GAP_SECONDS)
        while session.keeping.leases and not session.halted:
            try:
                yield from wait_for_change(session, LONGEST_WAIT_SECONDS)
            except Exception:
                yield Sleep(_RETRY_SECONDS)
            yield Sleep(
                0 if session.board.may_lag and not session.board.waits else _LISTENING_GAP_SECONDS
            )
    finally:
        session.keeping.listens = False
