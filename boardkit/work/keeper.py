"""While any lease of an agent is started: renew them all, and listen for news of them."""

import logging
import math
from contextlib import suppress

from boardkit.format.inert import quoted
from boardkit.sync.effects import Await, Flow, Sleep, Spawn
from boardkit.sync.read.catch_up import LONGEST_WAIT_SECONDS, catch_up, wait_for_change
from boardkit.work.agent import Agent, Upkeep
from boardkit.work.finish import deliver_ending
from boardkit.work.holding import STALL_ADVICE, renew_all
from boardkit.work.lease import LeaseState

logger = logging.getLogger("boardkit")

_RETRY_SECONDS = 1.0
# News matters here only for stopping work, so it can come in larger pieces.
_LISTENING_GAP_SECONDS = 0.5
# A lease that is nearly due shares the append of one that is.
_EARLY_SHARE = 0.25
_OVERTIME_SECONDS = 1.0


def be_ready(agent: Agent) -> Flow[None]:
    """Have both flows running. They stop by themselves when they find no lease."""
    keeping = agent.keeping
    while not (keeping.renews and keeping.listens):
        if not keeping.renews:
            keeping.renews = True
            yield from _spawn(agent, _renew(agent), "renews")
        else:
            keeping.listens = True
            yield from _spawn(agent, _listen(agent), "listens")


def _spawn(agent: Agent, flow: Flow[None], flag: str) -> Flow[None]:
    try:
        yield Spawn(flow)
    except BaseException:
        setattr(agent.keeping, flag, False)
        raise


def keep(agent: Agent, held: LeaseState) -> None:
    keeping = agent.keeping
    keeping.leases[held] = Upkeep()
    if (due := _due(agent, held)) < keeping.wakes_at:
        keeping.wakes_at = max(due, agent.host.monotonic())
        keeping.woken.fire()


def seconds_to_spare(agent: Agent) -> float:
    """How long renewals could be held up, with half of each lease still left."""
    now = agent.host.monotonic()
    kept = (e for e in agent.keeping.leases if now < e.stop_at and e.is_in_log(agent))
    return min((each.renewed_at + each.task.lease / 2 - now for each in kept), default=math.inf)


def _due(agent: Agent, held: LeaseState) -> float:
    """When the lease next needs something done."""
    upkeep = agent.keeping.leases[held]
    if upkeep.is_under_way:
        return math.inf
    if _owes_ending(held):
        return upkeep.retry_at
    renewal = max(held.renewed_at + held.renewal_seconds, upkeep.retry_at)
    if held.is_in_log(agent) and max(renewal, agent.host.monotonic()) < held.stop_at:
        return renewal
    is_over = upkeep.has_told_of_overtime or held.ending
    return math.inf if is_over else held.stop_at + _OVERTIME_SECONDS


def _owes_ending(held: LeaseState) -> bool:
    return held.phase == "ending" and not held.sending.is_taken


def _renew(agent: Agent) -> Flow[None]:
    keeping, host = agent.keeping, agent.host
    try:
        # The first lease comes only once `be_ready` has returned.
        while not agent.halted:
            _notice_a_stall(agent)
            now = host.monotonic()
            # It wakes even while a renewal is on its way, so that it would notice a stall.
            dues = (min(_due(agent, h), now + h.renewal_seconds) for h in keeping.leases)
            keeping.wakes_at = max(now, min([*dues, now + LONGEST_WAIT_SECONDS]))
            yield Await(keeping.woken, keeping.wakes_at - now)
            _notice_a_stall(agent)
            if not keeping.leases:
                return
            yield from _tend(agent)
    finally:
        keeping.renews, keeping.wakes_at = False, math.inf


def _notice_a_stall(agent: Agent) -> None:
    keeping, now = agent.keeping, agent.host.monotonic()
    late = now - keeping.wakes_at
    if late > 0 and any(late > 2 * held.renewal_seconds for held in keeping.leases):
        keeping.stalled_until = keeping.wakes_at = now
        logger.warning("no lease could be renewed for %.0f s, as %s", late, STALL_ADVICE)


def _tend(agent: Agent) -> Flow[None]:
    """Each errand is a flow of its own, so that a slow one holds up no other."""
    now, renewals = agent.host.monotonic(), list[LeaseState]()
    errands: list[tuple[list[LeaseState], Flow[object]]] = []
    dues = {held: _due(agent, held) for held in agent.keeping.leases}
    for held, due in dues.items() if min(dues.values()) <= now else ():
        if _owes_ending(held):
            errands += [([held], deliver_ending(agent, held))] if due <= now else []
        elif now < held.stop_at and due < held.stop_at:
            renewals += [held] if due <= now + held.renewal_seconds * _EARLY_SHARE else []
        elif due <= now:
            agent.keeping.leases[held].has_told_of_overtime = True
            label = quoted(held.task.label)
            logger.warning("task %s has run past its time limit, and has not stopped", label)
    errands += [(renewals, renew_all(agent, renewals))] if renewals else []
    for each in [_errand(agent, *errand) for errand in errands]:
        yield Spawn(each)


def _errand(agent: Agent, leases: list[LeaseState], errand: Flow[object]) -> Flow[None]:
    """It counts as under way at once, before the flow that this returns has begun."""
    upkeeps = {held: agent.keeping.leases[held] for held in leases}
    for upkeep in upkeeps.values():
        upkeep.is_under_way = True

    def run() -> Flow[None]:
        try:
            yield from errand
        except Exception as trouble:  # A handler may have used up the files, or the memory.
            logger.info("the lease on %s: %s", quoted(leases[0].task.label), trouble)
            for held, upkeep in upkeeps.items():
                upkeep.retry_at = agent.host.monotonic() + min(held.renewal_seconds, _RETRY_SECONDS)
            with suppress(Exception):
                yield from catch_up(agent, agent.deadline())
        finally:
            for upkeep in upkeeps.values():
                upkeep.is_under_way = False
            agent.keeping.woken.fire()

    return run()


def _listen(agent: Agent) -> Flow[None]:
    """So that a cancel or a takeover is heard at once, and not at the next renewal."""
    try:
        yield Sleep(_LISTENING_GAP_SECONDS)
        while agent.keeping.leases and not agent.halted:
            try:
                yield from wait_for_change(agent, LONGEST_WAIT_SECONDS)
            except Exception:
                yield Sleep(_RETRY_SECONDS)
            yield Sleep(
                0 if agent.board.may_lag and not agent.board.waits else _LISTENING_GAP_SECONDS
            )
    finally:
        agent.keeping.listens = False
