"""Which queued tasks an idle worker should take from others. A policy is a pure function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

_MOST_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Queue:
    """Another key's queue, as the log shows it."""

    key: str
    #: Its ready tasks, in the order that it will reach them.
    tasks: Sequence[str]
    #: Those that the rules let us steal now, and that we can run.
    stealable: frozenset[str]
    #: Its mean time for a task, or None if it has finished none.
    task_seconds: float | None
    #: How long each task that it is running has run so far, on our clock.
    running_seconds: Sequence[float]
    #: How long it has had ready tasks, none running, and written nothing, on our clock.
    silent_seconds: float


@dataclass(frozen=True, slots=True)
class Situation:
    """What an idle worker knows."""

    queues: Sequence[Queue]
    #: Our own mean time for a task, and everybody's; None where there is no history.
    own_task_seconds: float | None
    usual_task_seconds: float | None
    #: What a move costs: the steal, and the cold start that the task then has.
    move_seconds: float
    #: How many other workers look idle too, and may be choosing a victim now.
    idle_peers: int
    #: From 0 up to 1, for breaking ties, since a policy has no chance of its own.
    draw: float


#: Returns the labels to steal. The worker drops any that the rules do not allow.
StealPolicy = Callable[[Situation], Sequence[str]]


def never_steal(situation: Situation) -> Sequence[str]:
    return ()


def steal_from_slowest(situation: Situation) -> Sequence[str]:
    """Relieve the queue that will take longest to drain, from its far end, while that pays."""
    queues = [queue for queue in situation.queues if queue.stealable]
    if not queues:
        return ()
    victim = max(queues, key=lambda queue: len(queue.tasks) * _pace(queue, situation))
    pace = _pace(victim, situation)
    ours = situation.own_task_seconds or situation.usual_task_seconds or 0.0
    share = max(1, len(victim.tasks) // (situation.idle_peers + 2))
    chosen: list[str] = []
    for place in reversed(range(len(victim.tasks))):
        if victim.tasks[place] not in victim.stealable:
            continue
        ends_there = (place + 1 + len(victim.running_seconds) / 2) * pace
        ends_here = 2 * situation.move_seconds + (len(chosen) + 1) * ours
        if ends_there <= ends_here or len(chosen) == min(share, _MOST_AT_ONCE):
            break
        chosen.append(victim.tasks[place])
    return chosen


def _pace(queue: Queue, situation: Situation) -> float:
    """Seconds for each task. A worker that shows no progress looks slower the longer that lasts."""
    usual = queue.task_seconds or situation.usual_task_seconds or 0.0
    slots = max(1, len(queue.running_seconds))
    stalled = min(queue.running_seconds, default=queue.silent_seconds)
    return max(usual / slots, stalled / 2)
