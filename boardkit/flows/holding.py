"""A claim that was won: start it once, keep it renewed, and end it once."""

import math
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

from boardkit.core.bodies import Body
from boardkit.core.merkle import Head
from boardkit.core.tasks import Task
from boardkit.core.writer import Draft, draft
from boardkit.errors import (
    BoardkitError,
    InvalidInput,
    LeaseLost,
    NotPermitted,
    Refused,
    StorageError,
)
from boardkit.flows.delivery import Delivery
from boardkit.flows.effects import Await, Flow, Spawn
from boardkit.flows.endings import EndedOtherwise, ending_draft, ending_id, send_ending
from boardkit.flows.granting import key_of
from boardkit.flows.parcels import Receipt
from boardkit.flows.planning import took_effect
from boardkit.flows.posting import without_absent
from boardkit.flows.reading import catch_up
from boardkit.flows.retries import Deadline
from boardkit.flows.sealing import missing_scope, seal
from boardkit.flows.sending import receipts, send_unsaved
from boardkit.flows.session import Session, logger
from boardkit.inert import quoted

# A peer whose clock is fast takes over after five silent minutes, so no lease is silent this long.
_LONGEST_RENEWAL_SECONDS = 100.0
_RETRY_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0


@dataclass(eq=False)
class Hold:
    #: The task as it was when the claim had won.
    task: Task
    claim: str
    input: Any
    #: A head at which our key had the scope to work.
    seen: Head
    #: On the monotonic clock, before the claim or the last good renewal was sent.
    renewed_at: float
    checkpoint: Any = None
    started: bool = False
    stop_at: float = math.inf
    #: The worker is shutting down, and wants the task handed back.
    recalled: bool = False
    #: Why it is lost. Once a handler has been told so, it stays lost.
    lost: str | None = None
    ending: Draft | None = None
    #: Whether a flow is sending the ending now, and whether the log has had its say on it.
    sending: bool = False
    settled: bool = False

    @classmethod
    def of(cls, session: Session, task: Task, signed_at: float) -> "Hold":
        made = session.replica.entry(task.index)
        task_input = made.body.get("input") if made else None
        # Not the present head: a grant may have taken our scope since the claim landed.
        size = task.changed_index + 1
        head = Head(size, session.replica.tree.root(size).hex())
        return cls(copy(task), str(task.claim), task_input, head, signed_at, task.checkpoint)

    @property
    def renewal_seconds(self) -> float:
        return min(self.task.lease / 3, _LONGEST_RENEWAL_SECONDS)

    def seconds_left(self, session: Session) -> float:
        """Until somebody else may take the task over, which is never for a `once` task."""
        if not self.task.movable:
            return math.inf
        length = min(self.task.lease, 3 * _LONGEST_RENEWAL_SECONDS)
        return self.renewed_at + length - session.host.monotonic()

    def latest(self, session: Session) -> Task:
        """The task as it is now; or as it was, until a lost cache has been made good."""
        with suppress(StorageError):
            return session.replica.tasks.get(self.task.label, self.task)
        return self.task

    def is_in_log(self, session: Session) -> bool:
        return self.latest(session).is_held_by(session.key, self.claim)

    def has_ended(self, session: Session) -> bool:
        """Here, or through another process with our key."""
        with suppress(StorageError):
            if session.replica.reader.accepted.find(session.key, ending_id(self.claim)):
                return True
        return self.ending is not None


def why_lost(session: Session, hold: Hold) -> str | None:
    if hold.lost is None and hold.ending is None:
        task = hold.latest(session)
        if not hold.is_in_log(session):
            hold.lost = "it was taken over" if task.state == "running" else f"it is {task.state}"
        elif hold.seconds_left(session) <= 0:
            hold.lost = "it could not be renewed in time"
        elif session.host.monotonic() >= hold.stop_at:
            hold.lost = "it ran past its time limit"
        elif hold.recalled:
            hold.lost = "its worker is stopping"
    return hold.lost


def check(session: Session, hold: Hold) -> None:
    reason = "it has been ended" if hold.ending else why_lost(session, hold)
    if reason:
        raise LeaseLost(f"the lease on {quoted(hold.task.label)} is lost: {reason}")


def until_lost(session: Session, hold: Hold, seconds: float = math.inf) -> Flow[None]:
    """Return as soon as the lease is lost or ended, or the time is up."""
    patience = Deadline(session.host, seconds)
    while patience.left and not (why_lost(session, hold) or hold.ending):
        left = min(hold.seconds_left(session), hold.stop_at - session.host.monotonic())
        yield Await(session.changed, min(left, patience.left, _LONGEST_PAUSE_SECONDS))


def sleep(session: Session, hold: Hold, seconds: float) -> Flow[None]:
    yield from until_lost(session, hold, seconds)
    check(session, hold)


def start(session: Session, hold: Hold, time_limit: float | None = None) -> Flow[None]:
    """A claim permits one start. From here on the lease renews itself."""
    if hold.started:
        raise InvalidInput(
            f"the claim on {quoted(hold.task.label)} has been started already",
            "A claim permits one start: claim the task again.",
        )
    if session.halted:
        raise copy(session.halted)
    check(session, hold)
    hold.started = True
    if time_limit is not None:
        hold.stop_at = session.host.monotonic() + time_limit
    yield Spawn(_keep(session, hold), apart=True)


def renew(session: Session, hold: Hold, checkpoint: Any = None) -> Flow[bool]:
    """Returns whether the renewal took effect."""
    body = without_absent(task=hold.task.label, claim=hold.claim, checkpoint=checkpoint)
    entry = draft("renew", session.host.uuid(), body)
    if not hold.is_in_log(session):
        return False
    receipts([missing_scope(session, entry)])
    signed_at = session.host.monotonic()
    delivery = Delivery(session, [seal(session, entry)], session.deadline())
    [receipt] = receipts((yield from send_unsaved(delivery)))
    if not took_effect(session, receipt):
        return False
    hold.renewed_at = max(hold.renewed_at, signed_at)
    if checkpoint is not None:
        hold.checkpoint = entry.body["checkpoint"]
    return True


def save_checkpoint(session: Session, hold: Hold, state: Any) -> Flow[None]:
    if state is None:
        raise InvalidInput("a checkpoint cannot be None")
    # A worker that is stopping still wants the progress saved.
    if not hold.recalled or hold.ending:
        check(session, hold)
    yield from renew(session, hold, state)
    check(session, hold)


def _keep(session: Session, hold: Hold) -> Flow[None]:
    """Renew until the claim is over, and see its ending through an outage."""
    not_before = 0.0
    while not (session.halted or hold.settled):
        now = session.host.monotonic()
        renewable = hold.is_in_log(session) and now < hold.stop_at
        stranded = hold.ending is not None and not hold.sending
        due = now if stranded else hold.renewed_at + hold.renewal_seconds if renewable else math.inf
        if (pause := max(due, not_before) - now) > 0:
            yield Await(session.changed, min(pause, _LONGEST_PAUSE_SECONDS))
            continue
        try:
            yield from (deliver_ending(session, hold) if stranded else renew(session, hold))
        except BoardkitError as trouble:
            logger.info("the lease on %s: %s", quoted(hold.task.label), trouble)
            not_before = session.host.monotonic() + min(hold.renewal_seconds, _RETRY_SECONDS)
            with suppress(BoardkitError):
                yield from catch_up(session, session.deadline())


def end(session: Session, hold: Hold, kind: str, **fields: Any) -> Flow[Receipt]:
    """End the claim with a `done` or a `fail`. Repeating it returns the first receipt."""
    _decide_ending(session, hold, kind, lambda: fields)
    return (yield from deliver_ending(session, hold))


def release(
    session: Session, hold: Hold, to: str | None = None, checkpoint: Any = None
) -> Flow[Receipt]:
    def fields() -> Body:
        if hold.started and not hold.task.movable:
            raise InvalidInput(
                f"{quoted(hold.task.label)} is a `once` task and has been started, so releasing"
                " it could run it twice",
                "End it with done or fail.",
            )
        if not hold.is_in_log(session):
            check(session, hold)
        return {"to": to and key_of(session, to), "checkpoint": checkpoint}

    _decide_ending(session, hold, "release", fields)
    return (yield from deliver_ending(session, hold))


def _decide_ending(session: Session, hold: Hold, kind: str, fields: Callable[[], Body]) -> None:
    if hold.ending is None:
        hold.ending = ending_draft(hold.task.label, hold.claim, kind, fields())
        with suppress(StorageError):
            if not missing_scope(session, hold.ending):
                hold.seen = session.replica.tree.head()
    elif hold.ending.kind != kind:
        raise EndedOtherwise(
            f"the claim on {quoted(hold.task.label)} has ended with a {hold.ending.kind} already"
        )


def deliver_ending(session: Session, hold: Hold) -> Flow[Receipt]:
    assert hold.ending is not None
    while hold.sending:
        yield Await(session.changed, _LONGEST_PAUSE_SECONDS)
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
        session.changed.fire()


def _send_ending(session: Session, hold: Hold, ending: Draft) -> Flow[Receipt]:
    try:
        return (yield from send_ending(session, ending, hold.seen))
    except NotPermitted:
        if ending.kind == "release" and hold.started:
            # The work began, and unlike a release, a receipt waits in the outbox for a new grant.
            fields = {"error": "its key lost the scope to release it"}
            hold.ending = ending_draft(hold.task.label, hold.claim, "fail", fields)
            yield from send_ending(session, hold.ending, hold.seen)
        raise
