"""Release a task until the first of the things that it waits for."""

import math
from collections.abc import Iterable
from contextlib import suppress

from boardkit.format.times import format_time
from boardkit.state.tasks import Task
from boardkit.sync.effects import Flow
from boardkit.work.agent import Agent
from boardkit.work.finish import OUTAGE, end
from boardkit.work.lease import LeaseState
from boardkit.work.once import seconds_until_due

# Each waking writes the list anew. Past this many, the task also looks again now and then.
_MOST_AWAITED = 1000
_LOOK_AGAIN_MS = 3_600_000


class Parked(BaseException):
    """The task has been released until it is due. This only ends its handler: let it pass."""


def park(
    agent: Agent, held: LeaseState, now_ms: int, steps: Iterable[str], others: Iterable[str]
) -> Flow[None]:
    """It waits for these steps of its own, and for those other tasks."""
    tasks = agent.replica.tasks
    labels, times = list[str](), list[int | None]()
    for label in steps:
        labels.append(label)
        if step := tasks.get(label):
            # Nobody else will run our own step, so we wake whenever it would.
            labels += step.parking.wakes_on if step.parking else ()
            times.append(_expiry(step, now_ms) or _timer(agent, step, now_ms))
    for label in others:
        labels.append(label)
        if task := tasks.get(label):
            # Those that can run now come first, since a failure begins there.
            earlier = sorted(
                agent.replica.unfinished_before(task), key=lambda e: e.waits_for(tasks) is not None
            )
            labels += (each.label for each in earlier[:_MOST_AWAITED])
            times.append(_expiry(task, now_ms))
            times.append(now_ms + _LOOK_AGAIN_MS if earlier[_MOST_AWAITED:] else None)
    due_ms = min(filter(None, times), default=None)
    held.steps.is_parked = True
    with suppress(*OUTAGE):  # The outbox has it.
        not_before, wakes_on = due_ms and format_time(due_ms), list(dict.fromkeys(labels))
        yield from end(agent, held, "release", not_before=not_before, wakes_on=wakes_on)


def _expiry(task: Task, now_ms: int) -> int | None:
    """A lease that runs out is no news. If its holder's clock is slow, it has run out already."""
    if task.state != "running" or task.is_in_doubt(now_ms):
        return None
    return task.until_ms if task.until_ms > now_ms else now_ms + task.lease * 1000


def _timer(agent: Agent, step: Task, now_ms: int) -> int | None:
    """In another key's queue, it has to wait until that key holds the task."""
    seconds = seconds_until_due(agent, step, now_ms) if step.assignee in (None, agent.key) else 1
    return None if seconds == math.inf else agent.host.now_ms() + math.ceil(seconds * 1000)
