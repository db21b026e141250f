"""What an operator asks: where each task stands, and which ones need a person."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from heapq import nsmallest
from typing import get_args

from boardkit.errors import InvalidInput
from boardkit.format.merkle import Head
from boardkit.state.tasks import STATES, Task
from boardkit.state.why import Code, Explainer, Why
from boardkit.sync.effects import Flow
from boardkit.sync.read import queries
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.read.outcomes import copy_of, known_task
from boardkit.sync.read.queries import TaskFilter, Written
from boardkit.sync.read.surroundings import Surroundings, surroundings
from boardkit.sync.session import Session

_URGENCY = {code: rank for rank, code in enumerate(get_args(Code))}


@dataclass(frozen=True, slots=True)
class Standing:
    """A task, with why it is as it is."""

    task: Task
    why: Why
    #: For how long it has been so.
    age_ms: int
    added_at: str
    maker_name: str | None
    #: Of its present holder, or else its last.
    holder_name: str | None
    #: The error of its last attempt, if that failed and nothing has happened since.
    error: str | None
    #: The label of the task of which it is a step.
    step_of: str | None
    #: Filled in only when one task is asked for.
    steps: tuple["Standing", ...] = ()


@dataclass(frozen=True, slots=True)
class Status:
    head: Head
    #: How many tasks are in each state.
    counts: dict[str, int]
    #: The most urgent of the tasks that need a person, and how many there are for each reason.
    stuck: list[Standing]
    stuck_counts: dict[str, int]
    #: For each other reason among the unfinished tasks: how many, and the oldest of them.
    others: list[tuple[int, Standing]]
    #: The board's places and guards, and how they are doing.
    surroundings: Surroundings


def explainer(session: Session) -> Explainer:
    return Explainer(session.replica.reader, session.replica.known_entry, session.host.now_ms())


def standing_of(session: Session, explain: Explainer, task: Task) -> Standing:
    why, parent = explain.why(task), explain.step_of(task)
    last = session.replica.known_entry(task.changed_index)
    return Standing(
        copy_of(session, task),
        why,
        max(0, explain.now_ms - why.since_ms),
        session.replica.known_entry(task.index).at,
        explain.name(task.maker),
        explain.name(task.holder),
        last.body.get("error") if last.kind == "fail" else None,
        parent.label if parent else None,
    )


def standing(session: Session, label: str) -> Flow[Standing]:
    yield from ready_to_read(session, session.deadline())
    explain, task = explainer(session), known_task(session, label)
    steps = tuple(standing_of(session, explain, each) for each in _steps(session, explain, task))
    return replace(standing_of(session, explain, task), steps=steps)


def standings(
    session: Session, only: TaskFilter | None, last: int | None, written: Written
) -> Flow[list[Standing]]:
    tasks = yield from queries.chosen_tasks(session, only, last, written)
    explain = explainer(session)
    return [standing_of(session, explain, task) for task in tasks]


def _steps(session: Session, explain: Explainer, task: Task) -> Iterator[Task]:
    """And their own steps. Only the tasks that were added while this one ran are looked at."""
    labels, tasks = session.replica.labels, session.replica.tasks

    def position(index: int) -> int:
        return bisect_left(labels, index, key=lambda label: tasks[label].index)

    for began, ended in _runs(session, task):
        for label in map(labels.__getitem__, range(position(began), position(ended))):
            if label.startswith(f"{task.label}/") and explain.step_of(tasks[label]):
                yield tasks[label]


def _runs(session: Session, task: Task) -> Iterator[tuple[int, int]]:
    """The stretches of the log in which somebody held the task."""
    began = None
    for entry in reversed(list(session.replica.newest_first(f"task {task.label}"))):
        if entry.effective and entry.kind == "claim":
            began = began or entry.index
        elif began and entry.effective and entry.kind in ("done", "fail", "release", "resolve"):
            yield began, entry.index
            began = None
    if began:
        yield began, session.replica.tree.size


def status(session: Session, limit: int | None) -> Flow[Status]:
    """It looks only at the tasks that are neither done nor cancelled."""
    if limit is not None and limit < 0:
        raise InvalidInput("a count cannot be negative")
    yield from ready_to_read(session, session.deadline())
    around = yield from surroundings(session)
    replica, explain = session.replica, explainer(session)
    stuck: list[tuple[int, int, int, str]] = []
    oldest: dict[Code, tuple[int, int, str]] = {}
    stuck_counts, other_counts = Counter[str](), Counter[str]()
    for label in list(replica.unsettled):
        why = explain.why(task := replica.tasks[label])
        seniority = (why.since_ms, task.index, label)
        if why.is_stuck:
            stuck_counts[why.code] += 1
            stuck.append((_URGENCY[why.code], *seniority))
        else:
            other_counts[why.code] += 1
            oldest[why.code] = min(seniority, oldest.get(why.code, seniority))

    def shown(label: str) -> Standing:
        return standing_of(session, explain, replica.tasks[label])

    return Status(
        replica.tree.head(),
        {state: replica.state_counts[state] for state in STATES},
        [shown(each[-1]) for each in nsmallest(len(stuck) if limit is None else limit, stuck)],
        {code: stuck_counts[code] for code in _URGENCY if code in stuck_counts},
        [(other_counts[code], shown(oldest[code][-1])) for code in _URGENCY if code in oldest],
        around,
    )
