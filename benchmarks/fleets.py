"""Simulated fleets, their loads, and the stealing strategies that are compared on them."""

import math
from collections import Counter
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from boardkit import NewTask
from boardkit.testing import Simulation
from boardkit.work.worker.steal_policy import never_steal, steal_from_slowest


def public_board(random):
    """Reads as measured on a public board: 0.64 to 1.99 s, and 0.78 s at the median."""
    return min(0.64 + random.lognormvariate(math.log(0.14), 0.9), 1.99)


READS = {"5 ms": 0.005, "0.78 s": public_board}


def _far_half(queue):
    movable = [label for label in queue.tasks if label in queue.stealable]
    return movable[len(movable) // 2 :]


def random_half(situation):
    """Half of a random queue. It never wastes its turn on an empty one."""
    queues = [queue for queue in situation.queues if queue.stealable]
    return _far_half(queues[int(situation.draw * len(queues))]) if queues else ()


def longest_queue(situation):
    """Half of the longest queue, with ties broken at random."""
    most = max((len(queue.stealable) for queue in situation.queues), default=0)
    queues = [queue for queue in situation.queues if len(queue.stealable) == most > 0]
    return _far_half(queues[int(situation.draw * len(queues))]) if queues else ()


POOL = "shared pool"
STRATEGIES = {
    "no stealing": never_steal,
    POOL: never_steal,
    "random-half": random_half,
    "longest-queue": longest_queue,
    "ours": steal_from_slowest,
}


@dataclass(frozen=True)
class Load:
    workers: int
    tasks: int
    mean_seconds: float
    cold_start: float
    heavy_tails: bool = True
    uneven: bool = True

    def draw(self, seed):
        """Each worker's speed, and each task's seconds at speed 1 with the queue it starts in."""
        random, workers, tasks = Random(f"{seed} load"), range(self.workers), range(self.tasks)
        speeds = [2 ** random.uniform(-1, 1) if self.uneven else 1 for _ in workers]
        if self.heavy_tails:
            # Pareto with shape 1.5, cut off at 20 times its least value.
            seconds = [(1 - (1 - 20**-1.5) * random.random()) ** (-1 / 1.5) for _ in tasks]
        else:
            seconds = [random.uniform(0.5, 1.5) for _ in tasks]
        scale = self.mean_seconds * self.tasks / sum(seconds)
        homes = [n % self.workers for n in tasks]
        if self.uneven:
            homes = random.choices(workers, [random.expovariate(1) for _ in workers], k=self.tasks)
        return speeds, [each * scale for each in seconds], homes


class Result(NamedTuple):
    makespan: float
    moves: int
    appends: int
    claims: int
    #: Starts of a handler beyond the one that each task needs.
    interrupted: int


def race(load, read_seconds, policy, seed, *, pooled=False):
    """Every task is on the board when the workers start. A pooled one pays no cold start."""
    speeds, seconds, homes = load.draw(seed)
    simulation = Simulation(seed, read_seconds=read_seconds)
    keys = [simulation.key_of(f"w{n}") for n in range(load.workers)]
    simulation.add_tasks(
        NewTask(f"t{n}", {"seconds": round(each, 3)}, "idempotent", None if pooled else keys[home])
        for n, (each, home) in enumerate(zip(seconds, homes, strict=True))
    )
    began, appends = simulation.now, simulation.board.appends
    for n, speed in enumerate(speeds):
        simulation.add_worker(
            f"w{n}", speed=speed, steal=policy, cold_start=load.cold_start, lease=300
        )
    problems = simulation.settle()
    assert not problems, problems
    assert all(task.state == "done" for task in simulation.tasks.values())
    kinds = Counter((entry.kind, entry.effective) for entry in simulation.entries)
    return Result(
        max(run.ended for run in simulation.executions) - began,
        kinds["steal", True],
        simulation.board.appends - appends,
        kinds["claim", True] + kinds["claim", False],
        len(simulation.executions) - load.tasks,
    )
