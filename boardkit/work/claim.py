"""Claim a task: append the claim, read the board up to it, and go on only as the holder."""

import logging
from dataclasses import dataclass

from boardkit.errors import DOUBT_ADVICE, BoardkitError, InDoubt, NotPermitted, Refused
from boardkit.format.inert import quoted
from boardkit.format.writer import Draft, draft
from boardkit.state.tasks import Task
from boardkit.state.why import known_task
from boardkit.sync.effects import Await, Flow
from boardkit.sync.read.catch_up import catch_up, wait_until
from boardkit.sync.retries import Deadline
from boardkit.sync.session import Session
from boardkit.sync.write.commit import Commit, or_refusal
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.signing import missing_scope, sign, would_take_effect
from boardkit.work.announce import announce
from boardkit.work.clocks import warn_of_a_wrong_clock, watched_for
from boardkit.work.finish import deliver_ending, end, give_back, in_background
from boardkit.work.lease import LeaseState, note_start, renew, shortest_lease
from boardkit.work.rivals import Race, woke_during_requeue

logger = logging.getLogger("boardkit")

LONGEST_WATCH_SECONDS = 300
_WINDING_UP_SECONDS = 5.0


@dataclass(slots=True)
class OpenClaim:
    """A claim that is signed, and whose fate is unknown."""

    commit: Commit
    #: On the monotonic clock.
    signed_at: float
    race: Race | None

    @property
    def draft(self) -> Draft:
        return self.commit.entries[0].draft

    @property
    def label(self) -> str:
        return str(self.draft.body["task"])


def watch_left(session: Session, task: Task) -> float:
    """How much longer this process must see a running task go unrenewed before it may take over.

    Our clock may be fast, so the times on the board are not enough. Asking starts the watch.
    """
    return max(0.0, min(task.lease, LONGEST_WATCH_SECONDS) - watched_for(session, task))


def takeover_in(session: Session, task: Task) -> float:
    """Seconds until both the board's times and our own watch allow a takeover."""
    return max(watch_left(session, task), (task.until_ms - session.host.now_ms()) / 1000)


def claim(session: Session, label: str, seconds: int) -> Flow[LeaseState | None]:
    """None if the task is somebody else's, or cannot start."""
    yield from ready_to_write(session, session.deadline())
    if label not in session.claims.open_claims:
        yield from watch_if_expired(session, known_task(session.replica, label))
    return (yield from try_claim(session, label, seconds))


def watch_if_expired(session: Session, task: Task) -> Flow[None]:
    """Watch a movable task whose lease has run out, until it changes or can be taken over."""
    if task.state == "running" and task.until_ms <= session.host.now_ms() and task.may_run_again:
        label, change, left = task.label, task.changed_index, watch_left(session, task)
        if left > 2:
            logger.warning(
                "the lease on %s has run out; watching for %.0f s before taking it over",
                *(quoted(label), left),
            )
        yield from wait_until(
            session, lambda: session.replica.tasks[label].changed_index != change, left
        )


def try_claim(session: Session, label: str, seconds: int) -> Flow[LeaseState | None]:
    """Claim on what the replica shows. After `PossiblyCommitted`, a new call resumes that claim.

    Raises `InDoubt` if the claim won, but another may have started the task.
    """
    open_claims = session.claims.open_claims
    pending = open_claims.pop(label, None) or (yield from _sign_claim(session, label, seconds))
    if pending is None:
        return None
    hold = None
    try:
        hold = yield from _decide(session, pending)
        return hold and (yield from _prepare(session, hold))
    except GeneratorExit:
        raise
    except (InDoubt, NotPermitted):
        raise
    except BoardkitError:
        own = hold or session.claims.won.get(label)
        if pending.commit.may_have_landed and not (
            own and own.claim == pending.draft.id and own.ending
        ):
            open_claims[label] = pending
        raise
    except BaseException:
        yield from in_background(session, withdraw(session, pending))
        raise


def withdraw(session: Session, pending: OpenClaim) -> Flow[None]:
    """Nobody will start under this claim, so if it wins, hand the task back."""
    pending.commit.stop_waiting()
    if pending.commit.may_have_landed and (hold := (yield from _decide(session, pending))):
        yield from give_back(session, hold)


def _sign_claim(session: Session, label: str, seconds: int) -> Flow[OpenClaim | None]:
    task = known_task(session.replica, label)
    if task.state == "running":
        if not task.may_run_again or takeover_in(session, task) > 0:
            return None
        # The watch counts only if a read that began after it still shows no renewal.
        change = task.changed_index
        yield from catch_up(session, session.deadline())
        if session.replica.tasks[label].changed_index != change:
            return None
    return _signed_claim(session, label, seconds)


def claim_along_with(session: Session, ending: str, label: str, seconds: int) -> bool:
    """Sign a claim on a queued task, to share that entry's append. `try_claim` takes it up."""
    is_simple = known_task(session.replica, label).state == "queued"
    is_simple &= label not in session.claims.open_claims
    if pending := is_simple and _signed_claim(session, label, seconds):
        session.claims.open_claims[label] = pending
        pending.commit.go_with(ending)
    return bool(pending)


def _signed_claim(session: Session, label: str, seconds: int) -> OpenClaim | None:
    task, host = known_task(session.replica, label), session.host
    seconds = max(seconds, shortest_lease(session))
    entry = draft(
        "claim", host.uuid(), {"task": label, "attempt": task.attempt + 1, "lease": seconds}
    )
    or_refusal([missing_scope(session, entry)])
    opening = session.replica.opening
    if opening.quorum > len(opening.guards) and not task.movable:
        raise Refused("this board names its guards in a wrong form, so no `once` task starts on it")
    signed_at, now_ms, tasks = host.monotonic(), host.now_ms(), session.replica.tasks
    is_free = would_take_effect(session, entry, now_ms) and session.replica.is_due(
        tasks[label], now_ms
    )
    if session.halted or not is_free:
        return None
    warn_of_a_wrong_clock(session)
    race = None if task.movable else Race(entry.id, host)
    signed = sign(session, entry, at_ms=now_ms)
    return OpenClaim(Commit(session, [signed], durable=False, lookout=race), signed_at, race)


def _decide(session: Session, pending: OpenClaim) -> Flow[LeaseState | None]:
    """Deliver the claim, and see whether it has won. It is safe to repeat."""
    claims = session.claims
    [receipt] = or_refusal((yield from pending.commit.run()))
    hold, elsewhere = claims.won.get(pending.label), []
    if not session.replica.tasks[pending.label].is_held_by(session.key, receipt.id):
        hold = None
    elif hold is None or hold.claim != receipt.id:
        entry = session.replica.history[receipt.index or 0]
        hold = claims.won[pending.label] = LeaseState.of(session, entry, pending.signed_at)
    if hold and not hold.task.movable:
        elsewhere = woke_during_requeue(session, hold.task)
        why = "its last holder renewed its claim while the task was being requeued"
        if pending.race and not elsewhere:
            elsewhere = yield from pending.race.may_have_started(session, hold.task)
            why = "the board showed this claim late, ahead of a rival that may have started"
    session.reading.claimants.pop(receipt.id, None)
    if hold and elsewhere:
        yield from stand_down(session, hold, elsewhere, why)
    return hold


def stand_down(session: Session, hold: LeaseState, claims: list[str], why: str) -> Flow[None]:
    """End a claim that has won, since those others may have started. It raises `InDoubt`."""
    fail = end(session, hold, "fail", error=f"not started: {why}", elsewhere=claims)
    yield from in_background(session, fail, session.timeout)
    raise InDoubt(f"task {quoted(hold.task.label)} was not started: {why}", DOUBT_ADVICE)


def _prepare(session: Session, hold: LeaseState) -> Flow[LeaseState | None]:
    """What has to happen before any caller gets a claim, since not all of them `start` it."""
    if not hold.task.movable:
        yield from note_start(session, hold, begun=False)
        if session.replica.opening.guards and (rivals := (yield from announce(session, hold))):
            claims = list(dict.fromkeys(each.claim for each in rivals))
            yield from stand_down(session, hold, claims, str(rivals[0]))
    # After a slow read-back, others may soon be free to take over.
    elif hold.seconds_left(session) < hold.renewal_seconds:
        return hold if (yield from renew(session, hold)) else None
    return hold


def wind_up(session: Session) -> Flow[None]:
    """Before a client closes: leave no task in doubt that it never started, and lose no ending."""
    claims = session.claims
    errands: list[Flow[object]] = [withdraw(session, each) for each in claims.open_claims.values()]
    claims.open_claims.clear()
    errands += [
        deliver_ending(session, hold)
        for hold in claims.won.values()
        if hold.ending and not (hold.settled or session.outbox().holds(hold.ending.id))
    ]
    for errand in errands:
        yield from in_background(session, errand, 0)
    patience = Deadline(
        session.host, min(session.timeout, _WINDING_UP_SECONDS) + 4 * session.board.settle
    )
    while claims.errands and patience.left:
        yield Await(session.changed, patience.left)
