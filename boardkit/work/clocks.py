"""Clocks decide only whether a lease has run out. Notice a wrong one, and do not act on it."""

import logging
import math
from itertools import islice

from boardkit.format.inert import quoted
from boardkit.state.tasks import Task
from boardkit.state.why import known_task
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import catch_up, wait_until
from boardkit.work.agent import Agent
from boardkit.work.lease import renewal_seconds

logger = logging.getLogger("boardkit")

# An offset that is worth a warning, and one that delays alone can explain.
_WRONG_SECONDS = 90
_AGREEING_SECONDS = 5
_RECENT_ENTRIES = 8


def warn_of_a_wrong_clock(agent: Agent) -> None:
    """Once for each client, by the board's own date, or else by the latest entries."""
    if agent.claims.has_warned_of_clock:
        return
    offset, whose = agent.board.clock_offset_seconds, "the board's"
    if offset is None or abs(offset) < _WRONG_SECONDS:
        latest = max(
            islice(agent.replica.history.newest_first(), _RECENT_ENTRIES), key=lambda e: e.at_ms
        )
        # An old entry says nothing about the present, so only a slow clock shows here.
        offset = min(0, agent.host.now_ms() - latest.at_ms) / 1000
        whose = f"that of {agent.replica.who(latest.key)}"
    if abs(offset) >= _WRONG_SECONDS:
        agent.claims.has_warned_of_clock = True
        side = "ahead of" if offset > 0 else "behind"
        harm = "a dead holder's task stays stuck" if offset > 0 else "a live lease looks expired"
        logger.warning(
            "this machine's clock is %s s %s %s. Set the wrong one: until then %s",
            *(f"{abs(offset):,.0f}", side, whose, harm),
        )


def has_gone_silent(agent: Agent, label: str, longest: float = math.inf) -> Flow[bool]:
    """Whether a running task's lease has run out, and that is not the work of a wrong clock.

    Unless the clocks are seen to agree, this watches for as long as a renewal would take to come.
    """
    task = known_task(agent.replica, label)
    if task.state != "running" or task.until_ms > agent.host.now_ms():
        return False
    if _clocks_agree(agent, task):
        return True
    change = task.changed_index
    seconds = 1.25 * renewal_seconds(task.lease) + 1 + agent.writing.round_trip_seconds
    if (left := min(seconds - watched_for(agent, task), longest)) > _AGREEING_SECONDS:
        logger.warning(
            "the lease on %s seems to have run out; watching %.0f s for a renewal, in case a clock"
            " is wrong",
            *(quoted(label), left),
        )
    yield from wait_until(
        agent, lambda: known_task(agent.replica, label).changed_index != change, left
    )
    yield from catch_up(agent, agent.deadline())
    return known_task(agent.replica, label).changed_index == change


def watched_for(agent: Agent, task: Task) -> float:
    """How long this process has seen a running task go unrenewed. Asking starts the watch."""
    now = agent.host.monotonic()
    change, since = agent.claims.watched.get(task.label, (None, now))
    if change != task.changed_index:
        since = now
        agent.claims.watched[task.label] = (task.changed_index, since)
    return now - since


def _clocks_agree(agent: Agent, task: Task) -> bool:
    """Ours with the board's, and the holder's with ours, going by an entry of ours just before."""
    offset = agent.board.clock_offset_seconds
    if abs(offset or 0) > _AGREEING_SECONDS:
        return False
    if offset is None and task.safety == "once" and not agent.board.is_local:
        return False  # Only the board's date would show that our clock has jumped since our entry.
    last, replica = agent.replica.history[task.changed_index], agent.replica
    earlier = filter(
        None, map(replica.history.get, range(last.index - 1, max(-1, last.index - 200), -1))
    )
    ours = [entry.at_ms for entry in earlier if entry.key == agent.key != last.key]
    return bool(ours) and abs(last.at_ms - max(ours)) < _AGREEING_SECONDS * 1000
