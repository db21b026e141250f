"""Questions about the replica, each answered on a fresh read and at the cost of its answer."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Literal, TypeVar

from boardkit.errors import (
    InvalidInput,
    Unreadable,
)
from boardkit.format.inert import quoted
from boardkit.state.entries import Entry
from boardkit.state.members import Member
from boardkit.state.status import condition_of
from boardkit.state.tasks import STATES, Task, TaskState
from boardkit.state.why import copy_of, known_task
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import look_up, ready_to_read, wait_until
from boardkit.sync.read.replica import Replica
from boardkit.sync.write.secrets import masking
from boardkit.sync.write.session import Session

T = TypeVar("T")
TaskFilter = TaskState | Literal["ready", "mine", "in-doubt"]
_FOLLOW_BATCH = 1000
_FILTERS = (*STATES, "ready", "mine", "in-doubt")


@dataclass(frozen=True, slots=True)
class Written:
    """By which key, from which time, and before which."""

    key: str | None = None
    from_ms: int | None = None
    until_ms: int | None = None

    def fits(self, entry: Entry) -> bool:
        return (
            self.key in (None, entry.key)
            and (self.from_ms is None or entry.at_ms >= self.from_ms)
            and (self.until_ms is None or entry.at_ms < self.until_ms)
        )


_ANYHOW = Written()


@dataclass(frozen=True, slots=True)
class Query:
    since: int | None = None
    thread: str | None = None
    task: str | None = None
    kind: str | None = None
    first: int | None = None
    last: int | None = None
    written: Written = _ANYHOW

    def fits(self, entry: Entry) -> bool:
        return self.kind in (None, entry.kind) and self.written.fits(entry)

    @property
    def after(self) -> int:
        return -1 if self.since is None else self.since

    def newest_first(self, replica: Replica) -> Iterator[Entry]:
        if self.kind is not None and (self.thread, self.task) == (None, None):
            return filter(
                self.fits, replica.history.of_kind(self.kind, self.after, newest_first=True)
            )
        every = replica.history.newest_first()
        if self.task is not None:
            every = replica.history.of_task(self.task)
        elif self.thread is not None:
            every = replica.history.of_thread(self.thread)
        recent = takewhile(lambda entry: entry.index > self.after, every)
        return filter(self.fits, recent)

    def answer(self, replica: Replica) -> list[Entry]:
        found: Iterable[Entry]
        if (self.thread, self.task, self.last) == (None, None, None):
            kind, after = self.kind, self.after
            every = (
                replica.history.after(after)
                if kind is None
                else replica.history.of_kind(kind, after)
            )
            found = filter(self.fits, every)
        else:
            found = reversed(_up_to(self.last, self.newest_first(replica)))
        # Copies, since the replica's own must not change under a caller's hands.
        return deepcopy([replica.named(each) for each in _up_to(self.first, found)])


def _up_to(count: int | None, items: Iterable[T]) -> list[T]:
    if count is not None and count < 0:
        raise InvalidInput("a count cannot be negative")
    return list(islice(items, count and min(count, sys.maxsize)))


def entries(session: Session, query: Query, wait: float) -> Flow[list[Entry]]:
    """The entries asked for, in order. With none yet, wait up to `wait` seconds."""
    yield from ready_to_read(session, session.deadline())
    if wait:
        yield from _wait_for_one(session, query, wait)
    return (yield from look_up(session, lambda: query.answer(session.replica)))


def _wait_for_one(session: Session, query: Query, seconds: float) -> Flow[None]:
    def has_one() -> bool:
        nonlocal query
        found = next(query.newest_first(session.replica), None)
        # What did not fit need not be looked at again.
        query = replace(query, since=max(query.after, session.replica.tree.size - 1))
        return found is not None

    yield from wait_until(session, has_one, seconds)


def next_entries(session: Session, query: Query) -> Flow[list[Entry]]:
    """One or more entries, however long that takes. A follower's wait is its read."""
    if session.halted or not (
        session.reading.fresh_as_of and session.replica.board and session.is_sound()
    ):
        yield from ready_to_read(session, session.deadline())
    yield from _wait_for_one(session, query, math.inf)
    batch = replace(query, first=None if query.thread else _FOLLOW_BATCH)
    return (yield from look_up(session, lambda: batch.answer(session.replica)))


def tasks(session: Session, only: TaskFilter | None, last: int | None) -> Flow[list[Task]]:
    chosen = yield from chosen_tasks(session, only, last, _ANYHOW)
    return (yield from look_up(session, lambda: [copy_of(session.replica, t) for t in chosen]))


def chosen_tasks(
    session: Session, only: TaskFilter | None, last: int | None, written: Written
) -> Flow[list[Task]]:
    """The replica's own tasks in the order they were added, or the `last` of them."""
    if only is not None and only not in _FILTERS:
        raise InvalidInput(f"{quoted(only)} is not one of {', '.join(_FILTERS)}")
    yield from ready_to_read(session, session.deadline())
    found = newest_tasks(session, only)
    if written != _ANYHOW:
        found = (task for task in found if any(map(written.fits, _acts_on(session, task))))
    return _up_to(last, found)[::-1]


def _acts_on(session: Session, task: Task) -> Iterator[Entry]:
    """A claim that lost did nothing. A receipt that came too late still tells of a run."""
    history = session.replica.history.of_task(task.label)
    return (entry for entry in history if entry.effective or entry.kind in ("done", "fail"))


def newest_tasks(session: Session, only: TaskFilter | None) -> Iterator[Task]:
    replica = session.replica
    if only in (None, "done", "cancelled"):
        every = (
            replica.tasks[replica.history.labels[at]]
            for at in reversed(range(len(replica.history.labels)))
        )
    else:
        every = (task for task in reversed(replica.unfinished()))
    return (task for task in every if only is None or _matches(session, task, only))


def _matches(session: Session, task: Task, only: TaskFilter) -> bool:
    if only == "ready":
        tasks, now_ms = session.replica.tasks, session.host.now_ms()
        is_free = task.state == "queued" and task.waits_for(tasks) is None
        return is_free and session.replica.is_due(task, now_ms)
    if only == "mine":
        return session.key == (task.holder if task.state == "running" else task.assignee)
    if only == "in-doubt":
        return condition_of(session.replica, task, session.host.now_ms()) == "in-doubt"
    return task.state == only


def task(session: Session, label: str) -> Flow[Task]:
    yield from ready_to_read(session, session.deadline())
    return (yield from known_copy(session, label))


def known_copy(session: Session, label: str) -> Flow[Task]:
    return look_up(session, lambda: copy_of(session.replica, known_task(session.replica, label)))


def mask(session: Session, text: str) -> Flow[str]:
    return (yield from masks(session))(text)


def masks(session: Session) -> Flow[Callable[[str], str]]:
    """The first secret never changes, so a board that has been read needs no new read."""
    if session.halted or not (session.is_sound() and len(session.replica.secrets.ids)):
        yield from ready_to_read(session, session.deadline())
    with suppress(Unreadable):
        return masking(session)
    yield from ready_to_read(session, session.deadline())  # It may have been given to us since.
    return masking(session)


def members(session: Session) -> Flow[list[Member]]:
    yield from ready_to_read(session, session.deadline())
    return list(session.replica.members)
