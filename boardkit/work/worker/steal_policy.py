"""Which queued tasks an idle worker should take from others. A policy is a pure function."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean

# A few tasks say little about a worker, so its record is mixed with this many usual ones.
_PRIOR_TASKS = 3
# A move's cost is sure and its gain a guess: it must win twice the cost, and this share of a task.
_MARGIN_TASKS = 0.5
# Any task may turn out this many times as long as usual.
_LONG_TASK = 5
# Take enough at once that the work outweighs the steal this many times, but no more.
_WORK_PER_STEAL = 10
_MOST_AT_ONCE = 64
# A worker that leaves ready tasks alone for this long is taken to be gone.
_SILENT_TRIPS = 10
_LEAST_SILENCE_SECONDS = 5.0
_SHORTEST_TASK_SECONDS = 0.001


@dataclass(frozen=True, slots=True)
class Queue:
    """Another key's queue, as the log shows it."""

    key: str
    #: Its ready tasks, in the order that it will reach them.
    tasks: Sequence[str]
    #: Those that the rules let us steal now, and that we can run.
    stealable: frozenset[str]
    #: How long each task that it keeps renewed has run so far, on our clock.
    running_seconds: Sequence[float]
    #: How long it has had ready tasks, none running, and written nothing, on our clock.
    silent_seconds: float


@dataclass(frozen=True, slots=True)
class Situation:
    """What an idle worker knows."""

    #: Our own key.
    key: str
    queues: Sequence[Queue]
    #: The seconds that each key's latest tasks took, for the keys that have finished any.
    durations: Mapping[str, Sequence[float]]
    #: What a move costs: a round trip for the steal, and a cold start for each task.
    trip_seconds: float
    cold_start_seconds: float
    #: How long we have had nothing to do.
    idle_seconds: float
    #: How many other workers look idle too, and may be choosing a victim now.
    idle_peers: int
    #: From 0 up to 1, for breaking ties, since a policy has no chance of its own.
    draw: float


#: Returns the labels to steal. The worker drops any that the rules do not allow.
StealPolicy = Callable[[Situation], Sequence[str]]


def never_steal(situation: Situation) -> Sequence[str]:
    return ()


def steal_from_slowest(situation: Situation) -> Sequence[str]:
    """Relieve the queue that will take longest to drain, from its far end, if that pays."""
    usual, paces = _paces(situation)
    ours = paces.get(situation.key, usual)
    if _is_better_left_to_others(situation, ours, usual):
        return ()
    each_here = ours + situation.cold_start_seconds
    margin = 2 * situation.trip_seconds + situation.cold_start_seconds + _MARGIN_TASKS * usual
    batch = min(math.ceil(_WORK_PER_STEAL * situation.trip_seconds / each_here), _MOST_AT_ONCE)

    offers = []
    for queue in situation.queues:
        pace = paces.get(queue.key, usual)
        ends_there = _ends_there(queue, pace, situation.trip_seconds)
        last_first = [label for label in reversed(queue.tasks) if label in queue.stealable]
        worth_it = [
            label
            for taken, label in enumerate(last_first[:batch], 1)
            if ends_there[label] > taken * each_here + margin
        ]
        if worth_it:
            # The time to drain if one task turns out long, which is worst on a slow worker.
            offers.append((ends_there[worth_it[0]] + (_LONG_TASK - 1) * pace, worth_it))
    if not offers:
        return ()
    offers.sort(reverse=True)
    # Idle peers see the same log, so each draws one of the worst queues.
    among = min(len(offers), 1 + situation.idle_peers)
    return offers[int(situation.draw * among)][1]


def _paces(situation: Situation) -> tuple[float, dict[str, float]]:
    """The mean seconds for a task: over all keys, and as it seems to be for each."""
    if not situation.durations:
        running = chain.from_iterable(queue.running_seconds for queue in situation.queues)
        return max(_SHORTEST_TASK_SECONDS, situation.trip_seconds, *running), {}
    usual = max(fmean(chain(*situation.durations.values())), _SHORTEST_TASK_SECONDS)
    # Speeds are compared by logarithms, so that one huge task does not make its worker look slow.
    logs = {
        key: [math.log(max(seconds, _SHORTEST_TASK_SECONDS)) for seconds in durations]
        for key, durations in situation.durations.items()
    }
    typical = fmean(chain(*logs.values()))
    return usual, {
        key: usual * math.exp((sum(own) - len(own) * typical) / (len(own) + _PRIOR_TASKS))
        for key, own in logs.items()
    }


def _is_better_left_to_others(situation: Situation, ours: float, usual: float) -> bool:
    """Near the end, a long task on a slow worker would finish last: let the faster ones come."""
    queued = sum(len(queue.tasks) for queue in situation.queues)
    all_started_in = queued * usual / max(1, len(situation.durations))
    return situation.idle_seconds + all_started_in < _LONG_TASK * (ours - usual)


def _ends_there(queue: Queue, pace: float, trip_seconds: float) -> dict[str, float]:
    """In how many seconds each task would be finished, if it stayed where it is."""
    if queue.silent_seconds > max(_SILENT_TRIPS * trip_seconds, _LEAST_SILENCE_SECONDS):
        return dict.fromkeys(queue.tasks, math.inf)
    # A task that is overdue is likely to be a long one, with as long again to go.
    free_in = min((abs(pace - ran) for ran in queue.running_seconds), default=0)
    slots = max(1, len(queue.running_seconds))
    return {label: free_in + (1 + place / slots) * pace for place, label in enumerate(queue.tasks)}
