"""A claim has won. May its task start? Everything that can still say no is asked here.

A `once` task asks four things, in this order: the log, for an earlier holder that was not silent
after all; a board that settles late, for a rival; this machine's own starts; and the guards.
"""

import logging
from contextlib import suppress
from copy import copy
from functools import partial

from boardkit.errors import DOUBT_ADVICE, BoardUnreachable, Erased, InDoubt, LeaseLost, Unreadable
from boardkit.format.frames import UUID
from boardkit.format.inert import quoted
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.catch_up import catch_up, mending
from boardkit.sync.read.guards import is_despite, is_requeue, read_guards, starts_on
from boardkit.sync.stores import CacheLost, Start
from boardkit.work import keeper
from boardkit.work.agent import Agent
from boardkit.work.announce import announce
from boardkit.work.finish import end, give_back, in_background
from boardkit.work.holding import check, note_start, renew
from boardkit.work.lease import LeaseState, values_to_start
from boardkit.work.rivals import Race, woke_during_requeue

logger = logging.getLogger("boardkit")

# A claim that was read back longer ago than this may have been resolved since.
_FRESH_SECONDS = 1.0
_MOST_RENEWALS = 5
UNOPENED = (Unreadable, Erased)


def clear(agent: Agent, held: LeaseState, race: Race | None) -> Flow[bool]:
    """Before any caller gets the claim, since not all of them call `start`.

    If the task may have run, this ends the claim and raises `InDoubt`.
    """
    if not held.allows("clear"):
        return held.ending is None
    if not _was_approved(agent, held):
        yield from ask_rivals(agent, held, race)
        yield from give_back(agent, held)
        return False
    if agent.replica.opening.is_private:
        # Not in `LeaseState.of`, since ending a claim must not wait for a store.
        try:  # Other progress may have been saved just before the claim landed.
            held.input, held.checkpoint = values_to_start(agent, held.task)
        except UNOPENED:
            yield from ask_rivals(agent, held, race)
            yield from give_back(agent, held)
            raise
    if held.task.movable:
        # After a slow read-back, others may soon be free to take over.
        is_short = held.seconds_left(agent) < held.renewal_seconds
        if is_short and not (yield from renew(agent, held)):
            return False
    elif held.is_done_late(agent):
        yield from give_back(agent, held)
        return False
    else:
        yield from ask_rivals(agent, held, race)
        yield from note_start(agent, held)
        # Ours is noted first, so that of two copies that start together, neither misses the other.
        yield from _stand_down_for(
            agent, held, (yield from _starts_on_other_copies(agent, held.task.label))
        )
        if agent.replica.opening.guards:
            starts = yield from announce(agent, held)
            yield from _stand_down_for(agent, held, {each.claim: str(each) for each in starts})
    if held.allows("clear"):
        held.go("clear")
    return held.ending is None


def ask_rivals(agent: Agent, held: LeaseState, race: Race | None) -> Flow[None]:
    """Even a claim that nobody wants must ask, since releasing it would free the task."""
    if held.task.movable or held.ending:
        return
    claims = woke_during_requeue(agent, held.task)
    why = "its last holder renewed its claim while the task was being requeued"
    if race and not claims:
        claims = yield from race.may_have_started(agent, held.task)
        why = "the board showed this claim late, ahead of a rival that may have started"
    yield from _stand_down_for(agent, held, dict.fromkeys(claims, why))


def clear_to_begin(agent: Agent, held: LeaseState) -> Flow[None]:
    """At the last moment. No effect comes between its last check and its return."""
    if not held.task.movable:
        # Not in `clear`: after a restore, people claim such a task just to finish it.
        yield from mending(agent, partial(_ask_the_record, agent, held))
        yield from note_start(agent, held, begun=True)
    yield from mending(agent, partial(_freshen, agent, held))
    if not _was_approved(agent, held):
        raise LeaseLost(f"task {quoted(held.task.label)} was not started: its approval is in doubt")


def _was_approved(agent: Agent, held: LeaseState) -> bool:
    """When the claim won, and by no thief. An admin may have asked again just before it landed."""
    task = held.latest(agent)
    if task.terms is None or task.terms.approvers is None:
        return True
    with suppress(CacheLost):
        if agent.replica.doubted_approver(task):
            return False
    return bool(task.approved) and task.terms.answer_index < held.task.won_index


def lost_starts(agent: Agent, label: str, *, is_needed: bool = False) -> Flow[dict[str, str]]:
    """The claims that have been started, and that did not win in this log, each with its story.

    If a full answer `is_needed`, too few guards are an outage.
    """
    lost = yield from _starts_on_other_copies(agent, label)
    forgotten = yield from call(
        partial(agent.notebook.forgotten_starts, str(agent.board_id), label)
    )
    lost |= _of_those_lost(
        agent, forgotten, "this machine started it before the board was restored"
    )
    lost |= _runs_on_record(agent, label)
    if not agent.replica.opening.guards:
        return lost
    answers = yield from read_guards(agent)
    for trouble in answers.troubles.values():
        logger.warning("a guard could not be read: %s", trouble)
    if is_needed and len(answers.worked) < agent.replica.opening.quorum:
        raise BoardUnreachable(f"too few guards could say whether {quoted(label)} has started")
    yield from catch_up(agent, agent.deadline())  # So that it has every claim that they name.
    starts = (start for guard in answers.worked for start in starts_on(agent, guard, label))
    return lost | {
        each.claim: str(each)
        for each in starts
        if _is_lost(agent, each.entry.key, each.claim, label)
    }


def _starts_on_other_copies(agent: Agent, label: str) -> Flow[dict[str, str]]:
    """Those at this address need no asking: a board that has lost one has halted this client."""
    if not agent.notebook.other_copies(str(agent.board_id)):
        return {}
    starts = yield from call(partial(agent.notebook.starts_elsewhere, str(agent.board_id), label))
    return _of_those_lost(agent, starts, "this machine has started it on another copy of the board")


def _of_those_lost(agent: Agent, starts: list[Start], story: str) -> dict[str, str]:
    return {
        each.claim: story for each in starts if _is_lost(agent, each.key, each.claim, each.task)
    }


def _ask_the_record(agent: Agent, held: LeaseState) -> Flow[None]:
    return _stand_down_for(agent, held, _runs_on_record(agent, held.task.label))


def _runs_on_record(agent: Agent, label: str) -> dict[str, str]:
    """A worker whose claim a restore has lost writes its `done` as an `x-lost-done`."""
    replica = agent.replica
    return {
        claim: f"{replica.who(each.key)} did it before the board was restored (entry {each.index})"
        for each in replica.history.lost_runs(label)
        if "work" in replica.members.scopes_at(each.key, each.index)
        # A sealed record goes by its own id, so that it counts for a key that cannot open it.
        and UUID.fullmatch(claim := each.id if each.sealed else str(each.body.get("claim")))
        and _is_lost(agent, each.key, claim, label)
    }


def _is_lost(agent: Agent, key: str, claim: str, label: str) -> bool:
    replica = agent.replica
    is_excused = (
        is_requeue(each) and is_despite(each, claim) for each in replica.history.of_task(label)
    )
    return not (replica.winning_claim(key, claim, label) or any(is_excused))


def _stand_down_for(agent: Agent, held: LeaseState, others: dict[str, str]) -> Flow[None]:
    """If there are other claims that may have started the task, end ours, and raise `InDoubt`."""
    if why := next(iter(others.values()), None):
        fail = end(agent, held, "fail", error=f"not started: {why}", elsewhere=list(others))
        yield from in_background(agent, fail, agent.timeout)
        raise InDoubt(f"task {quoted(held.task.label)} was not started: {why}", DOUBT_ADVICE)


def _freshen(agent: Agent, held: LeaseState) -> Flow[None]:
    """A claim that is not fresh is renewed and read back."""
    host, settling = agent.host, 2.5 * agent.board.settle
    allowed_age = held.renewal_seconds + settling
    for _ in range(1 + _MOST_RENEWALS):
        yield from keeper.be_ready(agent)
        if agent.halted:
            raise copy(agent.halted)
        is_fresh = host.monotonic() - held.confirmed_at < _FRESH_SECONDS
        is_fresh &= host.monotonic() - held.renewed_at < allowed_age
        if is_fresh or held.lost or held.ending or not held.is_in_log(agent):
            return check(agent, held)
        yield from renew(agent, held)
        allowed_age = 3 * held.renewal_seconds + settling
    raise LeaseLost(
        f"task {quoted(held.task.label)} was not started: the board takes longer to renew its"
        f" lease than the lease's {held.task.lease} s",
        "Use a longer lease.",
    )
