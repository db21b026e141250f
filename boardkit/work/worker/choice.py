"""Which task to claim next, and when, so that idle workers do not all go for the same one."""

import logging
import math
from functools import partial

from boardkit.errors import InDoubt
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import mending, wait_for_change
from boardkit.sync.retries import Deadline
from boardkit.sync.write.open import ready_to_write
from boardkit.work.agent import Agent
from boardkit.work.claim import try_claim
from boardkit.work.clearance import UNOPENED
from boardkit.work.lease import LeaseState, Work
from boardkit.work.retry import backing_off
from boardkit.work.worker.backlog import Backlog

logger = logging.getLogger("boardkit")

DEFAULT_BACKOFF_SECONDS = 1.0
# Choosing at random among this many makes two workers unlikely to pick the same task.
CHOICES = 512
_CHOICES_PER_TWIN = 8
_MOST_BACKLOGS = 8
_LEAST_CROWDING = 0.1
_AFFORDABLE_WAIT_SECONDS = 0.25

#: What a caller can do, and the patterns of the labels that it takes.
Fit = tuple[frozenset[str], frozenset[str]]


def choose(agent: Agent, backlog: Backlog, choices: list[str]) -> str:
    """One of equally good tasks, such that rivals are likely to pick others."""
    among = len(choices)
    if agent.replica.tasks[choices[0]].assignee is not None:
        # Our own queue goes in order, twins aside, since thieves take from its other end.
        among = min(among, 1 + _CHOICES_PER_TWIN * backlog.rivals(agent.key))
    return choices[int(agent.host.random() * among)]


def hang_back_seconds(
    agent: Agent, backlog: Backlog, choices: list[str], trip_seconds: float
) -> float:
    """How long to wait before a claim, going by how many rivals there are for each task.

    Waits are rare near zero and grow ever more common, so one worker tends to go first and be
    seen by the rest, even if there are far more rivals than it seems.
    """
    crowding = backlog.rivals(agent.replica.tasks[choices[0]].assignee) / len(choices)
    if crowding < _LEAST_CROWDING:
        return 0.0
    step = max(2 * trip_seconds, min(10 * trip_seconds, _AFFORDABLE_WAIT_SECONDS))
    return step * math.log1p(agent.host.random() * crowding * 4)


def claim_next(
    agent: Agent,
    backlogs: dict[Fit, Backlog],
    fit: Fit,
    seconds: int | None,
    wait: float,
) -> Flow[LeaseState | None]:
    """Claim whichever task a worker would, waiting up to `wait` seconds for one.

    `backlogs` keeps what there is to choose from between calls, by what the caller can do.
    """
    yield from ready_to_write(agent, agent.deadline())
    patience = Deadline(agent.host, wait)
    if fit not in backlogs:
        for oldest in list(backlogs)[: 1 - _MOST_BACKLOGS]:
            del backlogs[oldest]
        backlogs[fit] = Backlog(agent, fit[0], tuple(fit[1]))
    backlog = backlogs[fit]
    while True:
        backlog.update()
        choices = backlog.best((), CHOICES)
        unknown = (agent.replica.tasks[each] for each in agent.claims.open_claims)
        label = next((each.label for each in unknown if backlog.can_run(each)), None)
        if label is not None or choices:
            label = label or choose(agent, backlog, choices)
            attempt = partial(try_claim, agent, label, seconds)
            try:
                if held := (yield from mending(agent, attempt)):
                    held.work = Work(retry=backing_off(DEFAULT_BACKOFF_SECONDS))
                    return held
            except InDoubt as doubt:
                logger.warning("%s", doubt)
            except UNOPENED as trouble:
                backlog.pass_over(label, trouble)
            backlog.look_again(label)
        elif patience.left:
            yield from wait_for_change(agent, min(patience.left, backlog.next_timer()))
        else:
            return None
