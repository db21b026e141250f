"""What goes wrong in the field, in virtual time."""

from itertools import pairwise

import pytest

from boardkit import NewTask
from boardkit.testing import Simulation
from boardkit.work import claim
from boardkit.work.worker import steal
from boardkit.work.worker.backlog import Backlog
from boardkit.work.worker.steal_policy import steal_from_slowest
from simulation.scenarios import entries, makespan, moves, runs, task, until_started


def test_a_worker_that_is_slow_on_the_first_of_five_never_starts_the_stolen_fifth():
    simulation = Simulation()
    slow = simulation.add_worker("slow")
    simulation.add_tasks(task(f"t{n}", 100 if n == 1 else 5, on=slow.key) for n in range(1, 6))
    until_started(simulation, 1)
    idle = simulation.add_worker("idle", lease=600)
    until_started(simulation, 2)
    # The thief is still at it when the victim comes to the end of its queue.
    idle.pause(200)
    assert simulation.settle() == []
    assert moves(simulation) == ["t5"]
    assert runs(simulation, "t5") == [("idle", 1, "done")]
    assert [run.task for run in simulation.executions] == ["t1", "t5", "t2", "t3", "t4"]


@pytest.mark.parametrize("first", ["claim", "steal"])
def test_a_claim_and_a_steal_race_and_the_first_on_the_board_wins(first):
    simulation = Simulation(read_seconds=1)
    simulation.add_tasks([task("t", 5, on=simulation.key_of("owner"))])
    owner, thief = simulation.add_worker("owner"), simulation.add_worker("thief", steal=None)
    # One is frozen with its frame signed and on the way, until the other's has landed.
    late = {"claim": thief, "steal": owner}[first]
    simulation.run(until=lambda: all(each.session.replica.tasks for each in (owner, thief)))
    backlog = Backlog(thief.session, frozenset())
    thief.attempt(lambda session: steal.steal(session, backlog, ["t"]))
    simulation.run(0.001)
    late.pause(4)
    assert simulation.settle() == []

    racers = {("owner", "claim"), ("thief", "steal")}
    winner, loser = [entry for entry in simulation.entries if (entry.name, entry.kind) in racers]
    assert (winner.kind, winner.effective) == (first, True)
    assert loser.kind != first
    assert not loser.effective
    assert runs(simulation, "t") == [("owner" if first == "claim" else "thief", 1, "done")]
    assert simulation.findings == []


def test_a_third_worker_finishes_after_the_holder_and_the_taker_have_died():
    simulation = Simulation()
    for name in "abc":
        simulation.add_worker(name, lease=10)
    simulation.add_tasks([task("t", 30)])
    for count in (1, 2):
        worker = until_started(simulation, count)
        simulation.run(5)
        worker.crash()
    assert simulation.settle() == []
    workers, attempts, outcomes = zip(*runs(simulation, "t"), strict=True)
    assert (sorted(workers), attempts) == (["a", "b", "c"], (1, 2, 3))
    assert outcomes == ("killed", "killed", "done")
    assert simulation.findings == []


def test_a_task_that_killed_three_workers_is_requeued_with_a_fresh_budget_and_a_higher_attempt():
    simulation = Simulation()
    for name in "abcdef":
        simulation.add_worker(name, lease=10)
    simulation.add_tasks([task("poison", 1, kills=5)])
    assert simulation.settle() == []
    simulation.run(600)
    assert len(simulation.executions) == 3
    assert [finding.code for finding in simulation.findings] == ["in-doubt"]

    simulation.resolve("poison", "requeue")
    assert simulation.settle() == []
    assert [run[1:] for run in runs(simulation, "poison")[3:]] == [
        (4, "killed"),
        (5, "killed"),
        (6, "done"),
    ]


@pytest.mark.parametrize("read_seconds", [0.005, 0.78])
@pytest.mark.parametrize("cooldown", [0, 30])
def test_a_spare_task_between_two_nearly_equal_workers_moves_at_most_twice(read_seconds, cooldown):
    for seed in range(5):
        simulation = Simulation(seed, read_seconds=read_seconds)
        a, b = simulation.add_worker("a"), simulation.add_worker("b", speed=1.02)
        homes = [a, b] * 4 + [a]
        simulation.add_tasks(
            NewTask(f"t{n}", {"seconds": 40}, "idempotent", home.key, cooldown=cooldown)
            for n, home in enumerate(homes)
        )
        assert simulation.settle() == []
        assert len(moves(simulation)) <= 2


@pytest.mark.parametrize("read_seconds", [0.005, 0.78])
@pytest.mark.parametrize("homes", ["abcd", "aaaaabbc"], ids=["even", "uneven"])
@pytest.mark.slow
def test_stealing_tiny_tasks_on_four_workers_is_no_worse_than_not_stealing(homes, read_seconds):
    def race(policy):
        simulation = Simulation(read_seconds=read_seconds)
        keys = [simulation.key_of(name) for name in homes]
        simulation.add_tasks(task(f"t{n}", 0.002, on=keys[n % len(keys)]) for n in range(240))
        for name in "abcd":
            simulation.add_worker(name, steal=policy)
        return makespan(simulation)

    assert race(steal_from_slowest) <= race(None) * (1 if homes == "abcd" else 0.7)


@pytest.mark.parametrize("lease", [60, 3600])
def test_a_clock_ten_minutes_fast_robs_no_holder_that_renews(lease):
    simulation = Simulation()
    simulation.add_worker("holder", lease=lease)
    simulation.add_tasks([task("t", 2 * lease + 900)])
    until_started(simulation, 1)
    simulation.add_worker("fast", clock_ahead=600)
    assert simulation.settle() == []
    assert runs(simulation, "t") == [("holder", 1, "done")]
    assert len(entries(simulation, "claim")) == 1
    times = [entry.at_ms for entry in entries(simulation, "renew")]
    assert max(b - a for a, b in pairwise(times)) <= 100_010


def test_a_fast_clock_would_rob_that_holder_but_for_the_watch(monkeypatch):
    monkeypatch.setattr(claim, "LONGEST_WATCH_SECONDS", 0)
    simulation = Simulation()
    simulation.add_worker("holder")
    simulation.add_tasks([task("t", 100)])
    until_started(simulation, 1)
    simulation.add_worker("fast", clock_ahead=600)
    assert until_started(simulation, 2).name == "fast"


@pytest.mark.slow
def test_a_clock_ten_minutes_fast_still_watches_an_hour_long_lease_for_five_minutes():
    simulation = Simulation()
    holder = simulation.add_worker("holder", lease=3600)
    simulation.add_tasks([task("t", 60)])
    until_started(simulation, 1)
    holder.crash()
    # By the newcomer's clock, the lease has run out already.
    simulation.run(3100)
    arrived = simulation.now
    simulation.add_worker("fast", clock_ahead=600)
    until_started(simulation, 2)
    assert 300 <= simulation.now - arrived < 301
    assert simulation.settle() == []
