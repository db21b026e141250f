"""Which task to claim next, and when, so that idle workers do not all go for the same one."""

import math

from boardkit.core.tasks import Task
from boardkit.flows.backlog import Backlog
from boardkit.flows.claiming import try_claim
from boardkit.flows.effects import Flow
from boardkit.flows.holding import Hold
from boardkit.flows.opening import ready_to_write
from boardkit.flows.reading import wait_for_change
from boardkit.flows.retries import Deadline
from boardkit.flows.session import Session

# Choosing at random among this many makes two workers unlikely to pick the same task.
CHOICES = 512
_CHOICES_PER_TWIN = 8
_LEAST_CROWDING = 0.1
_AFFORDABLE_WAIT_SECONDS = 0.25
LONGEST_NAP_SECONDS = 60.0
DEFAULT_BACKOFF_SECONDS = 1.0


def choose(session: Session, backlog: Backlog, choices: list[Task]) -> Task:
    """One of equally good tasks, such that rivals are likely to pick others."""
    among = len(choices)
    if choices[0].assignee is not None:
        # Our own queue goes in order, twins aside, since thieves take from its other end.
        among = min(among, 1 + _CHOICES_PER_TWIN * backlog.rivals(session.key))
    return choices[int(session.host.random() * among)]


def hang_back_seconds(crowding: float, trip_seconds: float, draw: float) -> float:
    """How long to wait before a claim, with `crowding` rivals for each task.

    Waits are rare near zero and grow ever more common, so one worker tends to go first and be
    seen by the rest, even if there are far more rivals than it seems.
    """
    if crowding < _LEAST_CROWDING:
        return 0.0
    step = max(2 * trip_seconds, min(10 * trip_seconds, _AFFORDABLE_WAIT_SECONDS))
    return step * math.log1p(draw * crowding * 4)


def claim_next(
    session: Session, can: frozenset[str], seconds: int, wait: float
) -> Flow[Hold | None]:
    """Claim whichever task a worker would, waiting up to `wait` seconds for one."""
    yield from ready_to_write(session, session.deadline())
    patience = Deadline(session.host, wait)
    backlog = Backlog(session, can, DEFAULT_BACKOFF_SECONDS)
    while True:
        backlog.update()
        choices = backlog.best(lambda _: False, CHOICES)
        label = next(iter(session.open_claims), None)
        if label is not None or choices:
            label = label or choose(session, backlog, choices).label
            if hold := (yield from try_claim(session, label, seconds)):
                return hold
        elif patience.left:
            yield from wait_for_change(session, min(patience.left, next_timer(session, backlog)))
        else:
            return None


def next_timer(session: Session, backlog: Backlog) -> float:
    """Seconds until a task can be claimed with no news from the board."""
    now = session.host.monotonic()
    waits = [until - now for until in backlog.resting.values()]
    waits += [wait for _, wait in backlog.takeovers() if wait > 0]
    return max(0.001, min(waits, default=LONGEST_NAP_SECONDS))
