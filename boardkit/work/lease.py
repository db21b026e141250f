"""A claim that was won: check it, renew it, and save progress under it."""

import math
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from boardkit.errors import (
    InvalidInput,
    LeaseLost,
    Refused,
    StorageError,
)
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.payloads import payload_of
from boardkit.format.writer import Draft, derived_uuid, draft, without_absent
from boardkit.limits import DURATION_SECONDS
from boardkit.state.entries import Entry
from boardkit.state.tasks import Task
from boardkit.state.terms import Parking
from boardkit.state.why import copy_of, known_task
from boardkit.sync.effects import Await, Flow, Signal, call
from boardkit.sync.read.catch_up import catch_up
from boardkit.sync.retries import Deadline
from boardkit.sync.session import Session
from boardkit.sync.stores import Start
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.signing import took_effect

# A peer whose clock is fast takes over after five silent minutes, so no lease is silent this long.
_LONGEST_RENEWAL_SECONDS = 100.0
LONGEST_PAUSE_SECONDS = 60.0
STALL_ADVICE = (
    "this process stood still: a native call kept Python's interpreter lock, or the process was"
    " suspended. Use a lease longer than that, or run the work in a process of its own"
)


def renewal_seconds(lease: int) -> float:
    return min(lease / 3, _LONGEST_RENEWAL_SECONDS)


def shortest_lease(session: Session) -> int:
    """It must outlast two renewals, and a read-back can take three times `settle`."""
    return min(math.ceil(6 * session.board.settle), DURATION_SECONDS)


def check_lease(seconds: int, time_limit: float | None = None) -> None:
    if type(seconds) is not int or not 1 <= seconds <= DURATION_SECONDS:
        raise InvalidInput(f"a lease is a whole number of seconds from 1 to {DURATION_SECONDS}")
    if time_limit is not None and not (isinstance(time_limit, int | float) and time_limit > 0):
        raise InvalidInput("a time limit must be above 0", "Leave it out for no limit.")


@dataclass(eq=False)
class LeaseState:
    #: The task as it was when the claim had won.
    task: Task
    claim: str
    input: Any
    #: A head at which our key had the scope to work.
    seen: Head
    #: On the monotonic clock, before the claim or the last good renewal was sent.
    renewed_at: float
    #: And when that was read back.
    confirmed_at: float
    #: It fires when the task or this claim changes.
    news: Signal
    checkpoint: Any = None
    #: Whether `start` has been called, and whether that let the work begin.
    is_entered: bool = False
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
    #: The keeper's: it has an errand under way, tries again then, has told of the time limit.
    is_tended: bool = False
    retry_at: float = -math.inf
    is_overtime: bool = False
    #: The steps of this run: their names, how many have not returned, and what those wait for.
    step_names: set[str] = field(default_factory=set)
    steps_under_way: int = 0
    waits: list[Parking] = field(default_factory=list)
    is_parked: bool = False
    #: The leases of those that are running here.
    steps: "list[LeaseState]" = field(default_factory=list)

    @classmethod
    def of(cls, session: Session, claim: Entry, signed_at: float) -> "LeaseState":
        task = session.replica.tasks[claim.body["task"]]
        task_input = session.replica.history[task.index].payload.input
        # Not the present head: a grant may have taken our scope since the claim landed.
        head = Head(claim.index + 1, session.replica.tree.root(claim.index + 1).hex())
        times = signed_at, session.host.monotonic()
        news = session.news_of(task.label)
        return cls(copy(task), claim.id, task_input, head, *times, news, task.checkpoint)

    @property
    def renewal_seconds(self) -> float:
        return renewal_seconds(self.task.lease)

    @property
    def is_in_a_once_step(self) -> bool:
        return any(not step.task.movable or step.is_in_a_once_step for step in self.steps)

    def recall(self) -> None:
        """Its worker is stopping, so tell whatever can be handed back to stop."""
        if self.task.movable and not self.recalled:
            self.recalled = True
            self.news.fire()
            for step in self.steps:
                step.recall()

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
            if session.replica.find(session.key, ending_id(self.claim)):
                return True
        return self.ending is not None


def why_lost(session: Session, hold: LeaseState) -> str | None:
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
        if hold.lost and hold.started and _has_stalled(session, hold):
            hold.lost += f", as {STALL_ADVICE}"
    return hold.lost


def _has_stalled(session: Session, hold: LeaseState) -> bool:
    keeping = session.keeping
    is_late = session.host.monotonic() - keeping.wakes_at > 2 * hold.renewal_seconds
    return is_late or keeping.stalled_until > hold.renewed_at


def check(session: Session, hold: LeaseState) -> None:
    reason = "it has been ended" if hold.ending else why_lost(session, hold)
    if reason:
        raise LeaseLost(f"the lease on {quoted(hold.task.label)} is lost: {reason}")


def until_lost(session: Session, hold: LeaseState, seconds: float = math.inf) -> Flow[None]:
    """Return as soon as the lease is lost or ended, or the time is up."""
    patience = Deadline(session.host, seconds)
    while patience.left and not (why_lost(session, hold) or hold.ending):
        left = min(hold.seconds_left(session), hold.stop_at - session.host.monotonic())
        yield Await(hold.news, min(left, patience.left, LONGEST_PAUSE_SECONDS))


def sleep(session: Session, hold: LeaseState, seconds: float) -> Flow[None]:
    yield from until_lost(session, hold, seconds)
    check(session, hold)


def renew(session: Session, hold: LeaseState, checkpoint: Any = None) -> Flow[bool]:
    """Returns whether the renewal took effect."""
    return bool((yield from renew_all(session, [hold], checkpoint)))


def renew_all(session: Session, holds: list[LeaseState], checkpoint: Any = None) -> Flow[int]:
    """In as few appends as may be. Returns how many took effect."""
    holds = [hold for hold in holds if hold.is_in_log(session)]
    bodies = (
        without_absent(task=h.task.label, claim=h.claim, checkpoint=checkpoint) for h in holds
    )
    entries = [draft("renew", session.host.uuid(), body) for body in bodies]
    if not entries:
        return 0
    signed_at, renewed = session.host.monotonic(), 0
    written = yield from commit(session, entries, durable=False)
    for hold, entry, receipt in zip(holds, entries, written, strict=True):
        if took_effect(session, receipt):
            renewed += 1
            hold.renewed_at = max(hold.renewed_at, signed_at)
            hold.confirmed_at = session.host.monotonic()
            saved = payload_of(entry.kind, entry.body).checkpoint
            hold.checkpoint = hold.checkpoint if saved is None else saved
    return renewed


def note_start(session: Session, hold: LeaseState, *, begun: bool) -> Flow[None]:
    """Only a head that outlives this process shows a board that has lost a `once` task's claim."""
    if not hold.task.movable:
        head, claim = session.replica.tree.head(), (hold.task.label, session.key, hold.claim)
        start = Start(str(session.board_id), head.size, head.root, *claim, begun)
        yield from call(partial(session.notebook.note_start, start), shielded=True)


def confirm(session: Session, hold: LeaseState) -> Flow[None]:
    """As `check`, on a fresh read of the board."""
    yield from catch_up(session, session.deadline())
    check(session, hold)


def save_checkpoint(session: Session, hold: LeaseState, state: Any) -> Flow[None]:
    if state is None:
        raise InvalidInput("a checkpoint cannot be None")
    # A worker that is stopping still wants the progress saved.
    if not hold.recalled or hold.ending:
        check(session, hold)
    yield from renew(session, hold, state)
    check(session, hold)


def renew_by_label(session: Session, label: str, claim: str | None, checkpoint: Any) -> Flow[Task]:
    yield from ready_to_write(session, session.deadline())
    hold = adopt(session, label, claim)
    yield from renew(session, hold, checkpoint)
    task = known_task(session.replica, label)
    if not hold.is_in_log(session):
        raise LeaseLost(
            f"the claim no longer holds {quoted(label)}, which is {task.state} at attempt"
            f" {task.attempt}"
        )
    return copy_of(session.replica, task)


def winning_claim(session: Session, label: str, claim: str | None) -> Entry | None:
    for entry in session.replica.history.of_task(label):
        won = entry.kind == "claim" and entry.effective and entry.key == session.key
        if won and claim in (None, entry.id):
            return entry
    return None


def adopt(session: Session, label: str, claim: str | None) -> LeaseState:
    """The given claim; or else this process's own; or else the latest that this key won."""
    if (own := session.claims.won.get(label)) and claim in (None, own.claim):
        return own
    known_task(session.replica, label)
    won = winning_claim(session, label, claim)
    if won is None:
        which = "no claim" if claim is None else f"no claim {quoted(claim)}"
        raise Refused(
            f"this key has won {which} on {quoted(label)}, so nothing was written",
            "Claim a task before working on it.",
        )
    return LeaseState.of(session, won, session.host.monotonic())


def ending_id(claim: str) -> str:
    """It comes from the claim's id, so the log takes one ending of a claim and no more."""
    return derived_uuid("ending", claim)
