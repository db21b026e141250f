"""Claim a task: append the claim, read the board up to it, and go on only as the holder."""

import logging
import math

from boardkit.errors import BoardkitError, InDoubt, NotPermitted, Refused
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.format.writer import draft
from boardkit.limits import DURATION_SECONDS
from boardkit.state.holders import reservation_of
from boardkit.state.tasks import Task
from boardkit.state.why import known_task, known_work
from boardkit.sync.effects import Await, Flow, Sleep
from boardkit.sync.read.catch_up import catch_up, wait_until
from boardkit.sync.retries import Deadline
from boardkit.sync.write.commit import Commit, or_refusal
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.signing import missing_scope, sign, would_take_effect
from boardkit.work.agent import Agent, OpenClaim
from boardkit.work.clearance import UNOPENED, ask_rivals, clear
from boardkit.work.clocks import warn_of_a_wrong_clock, watched_for
from boardkit.work.finish import (
    OUTAGE,
    OUTAGE_PAUSE_SECONDS,
    deliver_ending,
    give_back,
    give_back_all,
    in_background,
    is_unsaved,
)
from boardkit.work.holding import note_contest
from boardkit.work.lease import LeaseState, values_to_start
from boardkit.work.rivals import Race

logger = logging.getLogger("boardkit")

LONGEST_WATCH_SECONDS = 300
_WINDING_UP_SECONDS = 5.0


def watch_left(agent: Agent, task: Task) -> float:
    """How much longer this process must see a running task go unrenewed before it may take over.

    Our clock may be fast, so the times on the board are not enough. Asking starts the watch.
    """
    if task.lease > LONGEST_WATCH_SECONDS and task.is_lock and reservation_of(agent.replica, task):
        return 0.0  # Nothing renews it, so a watch would show nothing.
    return max(0.0, min(task.lease, LONGEST_WATCH_SECONDS) - watched_for(agent, task))


def takeover_in(agent: Agent, task: Task) -> float:
    """Seconds until both the board's times and our own watch allow a takeover."""
    return max(watch_left(agent, task), (task.until_ms - agent.host.now_ms()) / 1000)


def claim(agent: Agent, label: str, seconds: int | None) -> Flow[LeaseState | None]:
    """None if the task is somebody else's, or cannot start."""
    yield from ready_to_write(agent, agent.deadline())
    if label not in agent.claims.open_claims:
        yield from watch_if_expired(agent, known_work(agent.replica, label))
    held = yield from try_claim(agent, label, seconds)
    if held is None:
        yield from note_contest(agent, label)
    return held


def watch_if_expired(agent: Agent, task: Task) -> Flow[None]:
    """Watch a movable task whose lease has run out, until it changes or can be taken over."""
    if task.state == "running" and task.until_ms <= agent.host.now_ms() and task.may_run_again:
        label, change, left = task.label, task.changed_index, watch_left(agent, task)
        if left > 2:
            logger.warning(
                "the lease on %s has run out; watching for %.0f s before taking it over",
                *(quoted(label), left),
            )
        yield from wait_until(
            agent, lambda: agent.replica.tasks[label].changed_index != change, left
        )


def try_claim(agent: Agent, label: str, seconds: int | None) -> Flow[LeaseState | None]:
    """Claim on what the replica shows. After `PossiblyCommitted`, a new call resumes that claim.

    Raises `InDoubt` if the claim won, but another may have started the task; and `UNOPENED` if
    its input or saved progress cannot be read.
    """
    pending = agent.claims.open_claims.pop(label, None)
    if pending is None and (yield from _may_claim(agent, label)):
        pending = _signed_claim(agent, label, seconds)
    return (yield from _pursue(agent, pending, agent.claims.open_claims)) if pending else None


def claim_together(
    agent: Agent,
    labels: list[str],
    seconds: int | None,
    first: str | None = None,
    marks: Body | None = None,
) -> Flow[list[LeaseState]]:
    """Claim movable tasks in one append, if they fit. Returns those that won.

    `first` is the id of the first claim. If this raises, all that may have won is handed back.
    """
    changes = [agent.replica.tasks[label].changed_index for label in labels]
    for label in labels:
        if not (yield from _may_claim(agent, label)):
            return []
    if changes != [agent.replica.tasks[label].changed_index for label in labels]:
        return []
    signed = (
        _signed_claim(agent, label, seconds, None if at else first, marks)
        for at, label in enumerate(labels)
    )
    if len(ahead := list(filter(None, signed))) < len(labels):
        return []
    for each in ahead[1:]:
        each.commit.go_with(ahead[0].draft.id)
    won, unknown = list[LeaseState](), dict[str, OpenClaim]()
    try:
        while ahead:
            won += filter(None, [(yield from _pursue(agent, ahead.pop(0), unknown))])
    except GeneratorExit:
        raise
    except BaseException:
        for each in ahead:
            each.commit.stop_waiting()
        for each in (*unknown.values(), *ahead):
            yield from in_background(agent, keep_withdrawing(agent, each), 0)
        yield from give_back_all(agent, won, 0)
        raise
    return won


def _pursue(
    agent: Agent, pending: OpenClaim, unknown: dict[str, OpenClaim]
) -> Flow[LeaseState | None]:
    """If an error leaves the claim's fate open, it is put into `unknown`."""
    label = pending.label
    held = None
    try:
        held = yield from _decide(agent, pending)
        return held if held and (yield from clear(agent, held, pending.race)) else None
    except GeneratorExit:
        raise
    except (InDoubt, NotPermitted, *UNOPENED):
        raise
    except BoardkitError:
        own = held or agent.claims.won.get(label)
        if pending.commit.may_have_landed and not (
            own and own.claim == pending.draft.id and own.ending
        ):
            unknown[label] = pending
        raise
    except BaseException:
        yield from in_background(agent, withdraw(agent, pending))
        raise


def withdraw(agent: Agent, pending: OpenClaim) -> Flow[None]:
    """Nobody will start under this claim, so if it wins, hand the task back."""
    pending.commit.stop_waiting()
    if pending.commit.may_have_landed and (held := (yield from _decide(agent, pending))):
        yield from ask_rivals(agent, held, pending.race)
        yield from give_back(agent, held)


def keep_withdrawing(agent: Agent, pending: OpenClaim) -> Flow[None]:
    """Through an outage, so that the task is not left in doubt."""
    while not agent.halted:
        try:
            return (yield from withdraw(agent, pending))
        except OUTAGE:
            yield Sleep(OUTAGE_PAUSE_SECONDS)


def _may_claim(agent: Agent, label: str) -> Flow[bool]:
    task = known_task(agent.replica, label)
    if task.state != "running":
        return True
    if not task.may_run_again or takeover_in(agent, task) > 0:
        return False
    # The watch counts only if a read that began after it still shows no renewal.
    change = task.changed_index
    yield from catch_up(agent, agent.deadline())
    return agent.replica.tasks[label].changed_index == change


def claim_along_with(agent: Agent, ending: str, label: str, seconds: int | None) -> bool:
    """Sign a claim on a queued task, to share that entry's append. `try_claim` takes it up."""
    is_simple = known_task(agent.replica, label).state == "queued"
    is_simple &= label not in agent.claims.open_claims
    if pending := is_simple and _signed_claim(agent, label, seconds):
        agent.claims.open_claims[label] = pending
        pending.commit.go_with(ending)
    return bool(pending)


def _signed_claim(
    agent: Agent,
    label: str,
    seconds: int | None,
    uuid: str | None = None,
    marks: Body | None = None,
) -> OpenClaim | None:
    task, host = known_task(agent.replica, label), agent.host
    # A lease must outlast two renewals, and a read-back can take three times `settle`.
    shortest = min(math.ceil(6 * agent.board.settle), DURATION_SECONDS)
    seconds = max(seconds or agent.board.lease_seconds, shortest)
    body = {"task": label, "attempt": task.attempt + 1, "lease": seconds}
    entry = draft("claim", uuid or host.uuid(), body | (marks or {}))
    or_refusal([missing_scope(agent, entry)])
    opening = agent.replica.opening
    if opening.quorum > len(opening.guards) and not task.movable:
        raise Refused("this board names its guards in a wrong form, so no `once` task starts on it")
    signed_at, now_ms, tasks = host.monotonic(), host.now_ms(), agent.replica.tasks
    is_free = would_take_effect(agent, entry, now_ms) and agent.replica.is_due(tasks[label], now_ms)
    if agent.halted or not is_free:
        return None
    if opening.store is not None:
        agent.blobs()  # Work must not begin where its result could not be saved.
    values_to_start(agent, tasks[label])  # What is sealed or not at hand must show before we win.
    warn_of_a_wrong_clock(agent)
    race = None if task.movable else Race(entry.id, host)
    signed = sign(agent, entry, at_ms=now_ms)
    return OpenClaim(Commit(agent, [signed], durable=False, lookout=race), signed_at, race)


def _decide(agent: Agent, pending: OpenClaim) -> Flow[LeaseState | None]:
    """Deliver the claim, and see whether it has won. It is safe to repeat."""
    [receipt] = or_refusal((yield from pending.commit.run()))
    replica, won = agent.replica, agent.claims.won
    if not replica.tasks[pending.label].is_held_by(agent.key, receipt.id):
        agent.reading.claimants.pop(receipt.id, None)
        return None
    if pending.label not in won or won[pending.label].claim != receipt.id:
        entry = replica.history[receipt.index or 0]
        won[pending.label] = LeaseState.of(agent, entry, pending.signed_at)
    return won[pending.label]


def wind_up(agent: Agent) -> Flow[None]:
    """Before a client closes: leave no task in doubt that it never started, and lose no ending."""
    claims = agent.claims
    errands: list[Flow[object]] = [withdraw(agent, each) for each in claims.open_claims.values()]
    claims.open_claims.clear()
    errands += [
        deliver_ending(agent, held) for held in claims.won.values() if is_unsaved(agent, held)
    ]
    for errand in errands:
        yield from in_background(agent, errand, 0)
    patience = Deadline(
        agent.host, min(agent.timeout, _WINDING_UP_SECONDS) + 4 * agent.board.settle
    )
    while claims.errands and patience.left:
        yield Await(agent.changed, patience.left)
