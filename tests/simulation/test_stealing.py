from dataclasses import replace

import pytest

from boardkit import NewTask
from boardkit.testing import Simulation
from boardkit.work.worker.steal_policy import Queue, Situation, steal_from_slowest
from simulation.scenarios import entries, makespan, moves, runs, task, until_started


def queue(key, length, ran=5, **changes):
    labels = [f"{key}{n}" for n in range(1, length + 1)]
    return replace(Queue(key, labels, frozenset(labels), [ran], 0), **changes)


def chosen(*queues, paces=(), **changes):
    paces = {"me": 10} | {each.key: 10 for each in queues} | dict(paces)
    durations = {key: [seconds] * 20 for key, seconds in paces.items()}
    situation = Situation("me", queues, durations, 0.01, 0, 0, 0, 0.0)
    return list(steal_from_slowest(replace(situation, **changes)))


def test_the_victim_has_the_longest_time_to_drain_and_not_the_longest_queue():
    assert chosen(queue("long", 12), queue("slow", 4), paces={"long": 5, "slow": 40}) == ["slow4"]


def test_a_worker_with_many_slots_drains_sooner():
    assert chosen(queue("wide", 8, running_seconds=[5] * 4), queue("one", 4)) == ["one4"]


def test_a_task_that_its_owner_is_about_to_reach_stays():
    assert chosen(queue("a", 1, ran=9)) == []


def test_a_move_must_win_back_the_cold_start_and_the_round_trip():
    assert chosen(queue("a", 3)) == ["a3"]
    assert chosen(queue("a", 3), cold_start_seconds=25) == []
    assert chosen(queue("a", 3), trip_seconds=12) == []


def test_short_tasks_go_several_at_a_time_from_the_far_end():
    assert chosen(queue("a", 30), trip_seconds=2.9) == ["a30", "a29", "a28"]


def test_a_batch_leaves_the_thief_no_worse_off_than_the_victim():
    taken = chosen(queue("a", 20, ran=0), paces={"me": 0.01, "a": 0.01}, trip_seconds=0.02)
    assert 1 < len(taken) <= 10


def test_what_may_not_be_stolen_is_passed_over():
    assert chosen(queue("a", 9, stealable=frozenset({"a1", "a6"}))) == ["a6"]


def test_idle_peers_draw_different_victims():
    queues = queue("a", 9), queue("b", 8), queue("c", 2)
    assert {chosen(*queues, idle_peers=1, draw=draw)[0] for draw in (0, 0.99)} == {"a9", "b8"}


def test_near_the_end_a_slow_worker_leaves_a_task_to_faster_ones_but_not_for_ever():
    paces = {"me": 30} | dict.fromkeys("bcdefg", 10)
    assert chosen(queue("a", 5), paces=paces) == []
    assert chosen(queue("a", 5), paces=paces, idle_seconds=100) == ["a5"]
    assert chosen(queue("a", 90), paces=paces) == ["a90"]


def test_tasks_that_took_no_time_break_nothing():
    offered = chosen(queue("a", 500, ran=0), paces={"me": 0, "a": 0})
    assert offered == [f"a{500 - n}" for n in range(64)]


@pytest.mark.parametrize("dies", ["before it starts", "in mid-task"])
def test_a_dead_workers_queue_drains_to_a_worker_that_runs_until_idle(dies):
    simulation = Simulation()
    dead = simulation.add_worker("dead", lease=10)
    if dies == "before it starts":
        dead.crash()
    simulation.add_tasks(task(f"t{n}", 3600, on=dead.key) for n in range(3))
    simulation.run(1)
    dead.crash()
    helper = simulation.add_worker("helper", until_idle=True, cold_start=600, lease=600)
    assert makespan(simulation) < 3 * 4200 + 60
    assert simulation.run(5, until=lambda: not helper.alive)


def test_a_task_stolen_by_a_worker_that_then_dies_moves_again_after_its_cooldown():
    simulation = Simulation()
    simulation.add_tasks([task("t", 1, on=simulation.key_of("absent"))])
    thief = simulation.add_worker("thief")
    simulation.run(until=lambda: moves(simulation))
    thief.crash()
    simulation.add_worker("helper", until_idle=True)
    assert simulation.settle(60) == []
    first, second = entries(simulation, "steal")
    assert second.at_ms - first.at_ms >= 30_000
    assert runs(simulation, "t") == [("helper", 1, "done")]


def test_once_tasks_and_tasks_that_the_thief_cannot_run_stay_in_a_dead_queue():
    simulation = Simulation()
    absent = simulation.key_of("absent")
    gpu = NewTask("gpu", safety="idempotent", assignee=absent, needs=["gpu"])
    simulation.add_tasks([task("once", safety="once", on=absent), gpu, task("free", on=absent)])
    helper = simulation.add_worker("helper", until_idle=True)
    assert simulation.run(60, until=lambda: not helper.alive)
    assert [entry.body["task"] for entry in entries(simulation, "steal")] == ["free"]


def test_a_policy_that_asks_for_everything_still_interrupts_nothing_and_is_never_accused():
    labels = [f"t{n}" for n in range(12)]
    simulation = Simulation(read_seconds=0.78)
    owner = simulation.add_worker("owner")
    simulation.add_tasks(task(label, 20, on=owner.key) for label in labels)
    until_started(simulation, 1)
    for name in "ab":
        simulation.add_worker(name, steal=lambda _: [*labels, "no such task"])
    assert simulation.settle() == []
    assert moves(simulation)
    assert sorted(run.task for run in simulation.executions) == sorted(labels)
    assert simulation.findings == []


@pytest.mark.parametrize("read_seconds", [0.005, 0.78])
def test_a_balanced_load_is_left_alone(read_seconds):
    simulation = Simulation(read_seconds=read_seconds)
    keys = [simulation.add_worker(name).key for name in "abcdef"]
    simulation.add_tasks(task(f"t{n}", 20 + n % 7, on=keys[n % 6]) for n in range(60))
    assert simulation.settle() == []
    assert len(moves(simulation)) < 0.05 * 60
