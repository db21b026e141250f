"""Clocks decide only whether a lease has run out. Notice a wrong one, and do not act on it."""

import logging
import math
from itertools import islice

from boardkit.format.inert import quoted
from boardkit.state.tasks import Task
from boardkit.state.why import known_task
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import catch_up, wait_until
from boardkit.sync.session import Session
from boardkit.work.lease import renewal_seconds

logger = logging.getLogger("boardkit")

# An offset that is worth a warning, and one that delays alone can explain.
_WRONG_SECONDS = 90
_AGREEING_SECONDS = 5
_RECENT_ENTRIES = 8


def warn_of_a_wrong_clock(session: Session) -> None:
    """Once for each client, by the board's own date, or else by the latest entries."""
    if session.claims.has_warned_of_clock:
        return
    offset, whose = session.board.clock_offset_seconds, "the board's"
    if offset is None or abs(offset) < _WRONG_SECONDS:
        latest = max(
            islice(session.replica.history.newest_first(), _RECENT_ENTRIES), key=lambda e: e.at_ms
        )
        # An old entry says nothing about the present, so only a slow clock shows here.
        offset = min(0, session.host.now_ms() - latest.at_ms) / 1000
        whose = f"that of {session.replica.who(latest.key)}"
    if abs(offset) >= _WRONG_SECONDS:
        session.claims.has_warned_of_clock = True
        side = "ahead of" if offset > 0 else "behind"
        harm = "a dead holder's task stays stuck" if offset > 0 else "a live lease looks expired"
        logger.warning(
            "this machine's clock is %s s %s %s. Set the wrong one: until then %s",
            *(f"{abs(offset):,.0f}", side, whose, harm),
        )


def has_gone_silent(session: Session, label: str, longest: float = math.inf) -> Flow[bool]:
    """Whether a running task's lease has run out, and that is not the work of a wrong clock.

    Unless the clocks are seen to agree, this watches for as long as a renewal would take to come.
    """
    task = known_task(session.replica, label)
    if task.state != "running" or task.until_ms > session.host.now_ms():
        return False
    if _clocks_agree(session, task):
        return True
    change = task.changed_index
    seconds = 1.25 * renewal_seconds(task.lease) + 1 + session.writing.round_trip_seconds
    if (left := min(seconds - watched_for(session, task), longest)) > _AGREEING_SECONDS:
        logger.warning(
            "the lease on %s seems to have run out; watching %.0f s for a renewal, in case a clock"
            " is wrong",
            *(quoted(label), left),
        )
    yield from wait_until(
        session, lambda: known_task(session.replica, label).changed_index != change, left
    )
    yield from catch_up(session, session.deadline())
    return known_task(session.replica, label).changed_index == change


def watched_for(session: Session, task: Task) -> float:
    """How long this process has seen a running task go unrenewed. Asking starts the watch."""
    now = session.host.monotonic()
    change, since = session.claims.watched.get(task.label, (None, now))
    if change != task.changed_index:
        since = now
        session.claims.watched[task.label] = (task.changed_index, since)
    return now - since


def _clocks_agree(session: Session, task: Task) -> bool:
    """Ours with the board's, and the holder's with ours, going by an entry of ours just before."""
    offset = session.board.clock_offset_seconds
    if abs(offset or 0) > _AGREEING_SECONDS:
        return False
    if offset is None and task.safety == "once" and not session.board.is_local:
        return False  # Only the board's date would show that our clock has jumped since our entry.
    last, replica = session.replica.history[task.changed_index], session.replica
    earlier = filter(
        None, map(replica.history.get, range(last.index - 1, max(-1, last.index - 200), -1))
    )
    ours = [entry.at_ms for entry in earlier if entry.key == session.key != last.key]
    return bool(ours) and abs(last.at_ms - max(ours)) < _AGREEING_SECONDS * 1000
