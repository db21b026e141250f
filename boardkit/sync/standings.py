"""What an operator asks: where each task stands, and which ones need a person."""

from collections import Counter
from dataclasses import dataclass, replace
from heapq import nsmallest

from boardkit.errors import InvalidInput
from boardkit.format.merkle import Head
from boardkit.state.status import REASONS
from boardkit.state.tasks import STATES
from boardkit.state.why import Standing, standing_of, why_of
from boardkit.sync import queries
from boardkit.sync.effects import Flow
from boardkit.sync.queries import TaskFilter, Written
from boardkit.sync.read.catch_up import look_up, ready_to_read
from boardkit.sync.read.surroundings import Surroundings, surroundings
from boardkit.sync.write.session import Session

_URGENCY = {code: rank for rank, code in enumerate(REASONS)}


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


def standing(session: Session, label: str) -> Flow[Standing]:
    yield from ready_to_read(session, session.deadline())

    def with_steps() -> Standing:
        replica, now_ms = session.replica, session.host.now_ms()
        found = standing_of(replica, label, now_ms)
        steps = (standing_of(replica, each.label, now_ms) for each in replica.family(found.task))
        return replace(found, steps=tuple(steps))

    return (yield from look_up(session, with_steps))


def standings_of(session: Session, labels: list[str]) -> Flow[list[Standing]]:
    now_ms = session.host.now_ms()
    return look_up(session, lambda: [standing_of(session.replica, each, now_ms) for each in labels])


def standings(
    session: Session, only: TaskFilter | None, last: int | None, written: Written
) -> Flow[list[Standing]]:
    tasks = yield from queries.chosen_tasks(session, only, last, written)
    return (yield from standings_of(session, [task.label for task in tasks]))


def status(session: Session, limit: int | None) -> Flow[Status]:
    """It looks only at unfinished tasks, and at those whose runs have gone wrong."""
    if limit is not None and limit < 0:
        raise InvalidInput("a count cannot be negative")
    yield from ready_to_read(session, session.deadline())
    around = yield from surroundings(session)
    return (yield from look_up(session, lambda: _status(session, limit, around)))


def _status(session: Session, limit: int | None, around: Surroundings) -> Status:
    replica, now_ms = session.replica, session.host.now_ms()
    stuck: list[tuple[int, int, int, str]] = []
    oldest: dict[str, tuple[int, int, str]] = {}
    stuck_counts, other_counts = Counter[str](), Counter[str]()
    for label in dict.fromkeys([*replica.history.unfinished, *replica.incidents]):
        why, task = why_of(replica, label, now_ms), replica.tasks.get(label)
        seniority = (why.since_ms, task.index if task else 0, label)
        if why.is_stuck:
            stuck_counts[why.code] += 1
            stuck.append((_URGENCY[why.code], *seniority))
        elif why.code not in ("done", "resolved", "cancelled", "not-needed"):
            other_counts[why.code] += 1
            oldest[why.code] = min(seniority, oldest.get(why.code, seniority))

    def shown(label: str) -> Standing:
        return standing_of(replica, label, now_ms)

    return Status(
        replica.head,
        {state: replica.history.counts.get(state, 0) for state in STATES},
        [shown(each[-1]) for each in nsmallest(len(stuck) if limit is None else limit, stuck)],
        {code: stuck_counts[code] for code in _URGENCY if code in stuck_counts},
        [(other_counts[code], shown(oldest[code][-1])) for code in _URGENCY if code in oldest],
        around,
    )
