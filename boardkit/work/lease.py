"""A claim that this process holds, and the table of its life."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

from boardkit.errors import InvalidInput
from boardkit.format.merkle import Head
from boardkit.format.writer import Draft, derived_uuid
from boardkit.limits import DURATION_SECONDS
from boardkit.state.entries import Entry
from boardkit.state.tasks import Task
from boardkit.sync.effects import Lock, Signal
from boardkit.sync.stores import CacheLost
from boardkit.sync.write.session import Session
from boardkit.work.retry import Retry

# A peer whose clock is fast takes over after five silent minutes, so no lease is silent this long.
_LONGEST_RENEWAL_SECONDS = 100.0

Phase = Literal["won", "cleared", "started", "ending", "ended"]
#: For each event: the phases in which it may happen, and the phase that it leads to.
LIFE: dict[str, tuple[tuple[Phase, ...], Phase]] = {
    # Nothing shows that another claim has run the task, so a caller may have this one.
    "clear": (("won",), "cleared"),
    # A claim permits one start.
    "start": (("cleared",), "started"),
    # The work turns out never to have begun.
    "undo start": (("started",), "cleared"),
    "done": (("won", "cleared", "started"), "ending"),
    "fail": (("won", "cleared", "started"), "ending"),
    "release": (("won", "cleared", "started"), "ending"),
    "release once": (("won", "cleared"), "ending"),
    # The log has had its say on the ending.
    "deliver": (("ending",), "ended"),
}


def renewal_seconds(lease: int) -> float:
    return min(lease / 3, _LONGEST_RENEWAL_SECONDS)


def check_lease(seconds: int | None, time_limit: float | None = None) -> None:
    if seconds is not None and (type(seconds) is not int or not 1 <= seconds <= DURATION_SECONDS):
        raise InvalidInput(f"a lease is a whole number of seconds from 1 to {DURATION_SECONDS}")
    if time_limit is not None and not (isinstance(time_limit, int | float) and time_limit > 0):
        raise InvalidInput("a time limit must be above 0", "Leave it out for no limit.")


def values_to_start(session: Session, task: Task) -> tuple[Any, Any]:
    """Its input and saved progress. What cannot be read is raised, so that it is never run."""
    state = session.replica
    return state.value_at(task.index).input, state.progress(task, state.value_at)


@dataclass(slots=True)
class Work:
    """What is known of the function that runs under a lease."""

    #: For a step: the lease of the task that waits for it.
    parent: "LeaseState | None" = None
    #: Its return annotation.
    returns: Any = Any
    retry: Retry | None = None
    #: Values that must not reach the board in an error's text.
    hidden: Sequence[Any] = ()
    #: For a step: one that the handlers around it have skipped, and whether that is for good.
    skipped_outside: Callable[[], tuple[Task, bool] | None] = lambda: None


@dataclass(slots=True)
class StepsOfRun:
    """The steps of one run of a handler. `scheduler.py` keeps this."""

    #: The labels that this run has come to, and found to be what it asks for.
    reached: set[str] = field(default_factory=set)
    #: How many have been told to go on, and the leases of those that are running here.
    going: int = 0
    running: "list[LeaseState]" = field(default_factory=list)
    is_parked: bool = False
    #: The handler has returned or raised.
    is_over: bool = False
    #: What a step raised in place of its outcome. Nothing that the handler does next counts.
    cut_by: BaseException | None = None
    #: Errors that every replay would raise too, each with the index of the entry that binds it.
    held_to: list[tuple[BaseException, int]] = field(default_factory=list)
    #: The handler has read its saved progress, and so need not reach the steps before that.
    has_resumed: bool = False
    #: The steps that earlier runs renamed. `renames.py` fills it in.
    renamed: dict[str, str] | None = None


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
    #: Only `go` changes it.
    phase: Phase = "won"
    #: The entry that ends the claim, and the phase in which that was decided.
    ending: Draft | None = None
    ended_from: Phase | None = None
    sending: Lock = field(default_factory=Lock)
    stop_at: float = math.inf
    #: Why the task is to be handed back, as when its worker is shutting down.
    recalled: str | None = None
    #: Why it is lost. Once a handler has been told so, it stays lost.
    lost: str | None = None
    work: Work = field(default_factory=Work)
    steps: StepsOfRun = field(default_factory=StepsOfRun)
    #: The locks that its work holds; or, if it is on one of those, whose that is.
    locks: "list[LeaseState]" = field(default_factory=list)
    taken_for: "LeaseState | None" = None

    @classmethod
    def of(cls, session: Session, claim: Entry, signed_at: float) -> "LeaseState":
        task = session.replica.tasks[claim.body["task"]]
        task_input = session.replica.history[task.index].payload.input
        # Not the present head: a grant may have taken our scope since the claim landed.
        head = Head(claim.index + 1, session.replica.tree.root(claim.index + 1).hex())
        times = signed_at, session.host.monotonic()
        news = session.news_of(task.label)
        saved = session.replica.progress(task, lambda at: session.replica.history[at].payload)
        return cls(copy(task), claim.id, task_input, head, *times, news, saved)

    def allows(self, event: str) -> bool:
        return self.phase in LIFE[event][0]

    def go(self, event: str) -> None:
        assert self.allows(event), f"a claim that is {self.phase} cannot {event}"
        self.phase = LIFE[event][1]

    def event_for(self, kind: str) -> str:
        return "release once" if kind == "release" and not self.task.movable else kind

    def end_with(self, ending: Draft) -> None:
        self.ending, self.ended_from = ending, self.phase
        self.go(self.event_for(ending.kind))
        self.news.fire()

    @property
    def has_started(self) -> bool:
        return "started" in (self.phase, self.ended_from)

    @property
    def renewal_seconds(self) -> float:
        return renewal_seconds(self.task.lease)

    def lineage(self) -> "Iterator[LeaseState]":
        """This lease, and those of the tasks that wait for it as their step."""
        held: LeaseState | None = self
        while held:
            yield held
            held = held.work.parent

    @property
    def hidden(self) -> list[Any]:
        return [each.work.hidden for each in self.lineage()]

    def wake(self) -> None:
        self.news.fire()
        for step in self.steps.running:
            step.wake()

    def recall(self, why: str = "its worker is stopping") -> None:
        """Tell whatever can be handed back to stop."""
        if self.task.movable and not self.recalled:
            self.recalled = why
            self.wake()

    def seconds_left(self, session: Session) -> float:
        """Until somebody else may take the task over, which is never for a `once` task."""
        if not self.task.movable:
            return math.inf
        length = min(self.task.lease, 3 * _LONGEST_RENEWAL_SECONDS)
        return self.renewed_at + length - session.host.monotonic()

    def latest(self, session: Session) -> Task:
        """The task as it is now; or as it was, until a lost cache has been made good."""
        with suppress(CacheLost):
            return session.replica.tasks.get(self.task.label, self.task)
        return self.task

    def is_in_log(self, session: Session) -> bool:
        return self.latest(session).is_held_by(session.key, self.claim)

    def is_done_late(self, session: Session) -> bool:
        with suppress(CacheLost):
            return session.replica.is_done_late(self.latest(session))
        return False

    def has_ended(self, session: Session) -> bool:
        """Here, or through another process with our key."""
        with suppress(CacheLost):
            if session.replica.find(session.key, ending_id(self.claim)):
                return True
        return self.ending is not None


@lru_cache(1024)
def ending_id(claim: str) -> str:
    """It comes from the claim's id, so the log takes one ending of a claim and no more."""
    return derived_uuid("ending", claim)
