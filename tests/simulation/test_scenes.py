from types import SimpleNamespace
from unittest.mock import patch

import pytest

from boardkit.sync.read import guards
from simulation.sabotage import LOCK_RULES, SCENE_RULES, SECRET_RULES, WRITE_RULES
from simulation.scenes import twins
from simulation.scenes.playing import SCENES, play

RARE = ("requeue-race", "clock-watch", "rule-2")
FAULTS = {
    "sleepers": {"pauses_before_a_start", "pauses", "skewed_clocks", "requeues"},
    "cancellations": {"cancellations"},
    "late-appends": {"appends_that_show_late"},
    "restores": {"restores", "crashes"},
    "forks": {"forks", "lying_guards", "requeues"},
    "killed-steps": {"crashes", "steps_in_doubt"},
    "twins": {"crashes", "endings_by_a_twin"},
    "secrets": {"revocations", "delayed_writes", "crashes", "restores", "cut_lines"},
    "locks": {"pauses", "crashes", "skewed_clocks", "appends_that_show_late", "parked_waiters"},
}


@pytest.mark.parametrize("name", SCENES)
@pytest.mark.parametrize("seeds", [25, pytest.param(300, marks=pytest.mark.slow)])
def test_a_scene_meets_its_faults_and_breaks_no_invariant(name, seeds):
    injected, with_a_run = set(), 0
    # The twins' seed is the step at which one dies, so a few must be far apart.
    for seed in range(0, 13 * seeds, 13) if name == "twins" else range(seeds):
        scene, problems = play(SCENES[name], seed)
        assert problems == [], f"benchmarks/simulate.py --world {name} --replay {seed}"
        injected.update(+scene.injected)
        with_a_run += bool(scene.executions)
    assert injected >= FAULTS[name]
    # "At most once" holds all too easily where nothing runs.
    assert with_a_run > seeds / 3


def test_an_admin_whose_clock_jumped_does_not_requeue_a_live_holder():
    assert play(SCENES["sleepers"], 220)[1] == []


@pytest.mark.parametrize(
    "rule", [pytest.param(each, marks=[pytest.mark.slow] * (each in RARE)) for each in SCENE_RULES]
)
def test_with_a_rule_switched_off_a_scene_runs_the_task_twice(rule):
    switch_off, name = SCENE_RULES[rule]

    def runs_twice(seed):
        with switch_off():
            return any("once_tasks_run_once" in each for each in play(SCENES[name], seed)[1])

    seed = next(filter(runs_twice, range(4000)))
    assert play(SCENES[name], seed)[1] == []


def test_in_the_forks_a_release_or_a_requeue_answers_some_starts():
    answered_by, is_answered = set(), guards.is_answered

    def noting(board, *start):
        for entry in board.history.of_task(start[-1]):
            alone = SimpleNamespace(of_task=lambda _, entry=entry: [entry])
            if is_answered(
                SimpleNamespace(history=alone, winning_claim=board.winning_claim), *start
            ):
                answered_by.add(entry.kind)
        return is_answered(board, *start)

    with patch.object(guards, "is_answered", noting):
        assert any(
            play(SCENES["forks"], seed) and answered_by == {"release", "resolve"}
            for seed in range(300)
        )


@pytest.mark.parametrize("rule", WRITE_RULES)
def test_with_a_rule_of_the_write_path_switched_off_the_twins_come_to_harm(rule):
    switch_off, invariant = WRITE_RULES[rule]

    def breaks(seed):
        with switch_off():
            return any(each.startswith(invariant) for each in play(SCENES["twins"], seed)[1])

    seed = next(filter(breaks, range(640)))
    assert play(SCENES["twins"], seed)[1] == []


def test_the_twins_last_crash_comes_after_the_workers_last_yield():
    scenes = [play(SCENES["twins"], twins.STEPS * turn - 1)[0] for turn in (1, 2, 3, 5, 6, 7)]
    assert sum(each.injected["crashes"] for each in scenes) == 0


@pytest.mark.slow
@pytest.mark.parametrize("rule", SECRET_RULES)
def test_under_a_weaker_rule_for_secrets_a_revoked_key_reads_on(rule):
    def leaks(seed):
        with SECRET_RULES[rule]():
            return any("no_revoked_key_reads" in each for each in play(SCENES["secrets"], seed)[1])

    seed = next(filter(leaks, range(1500)))
    assert play(SCENES["secrets"], seed)[1] == []


def test_a_new_secret_that_a_second_rewrite_takes_out_is_missed_even_after_a_crash():
    assert play(SCENES["secrets"], 981)[1] == []


@pytest.mark.slow
@pytest.mark.parametrize("rule", LOCK_RULES)
def test_with_a_rule_of_locks_switched_off_their_scene_breaks(rule):
    switch_off, invariant = LOCK_RULES[rule]

    def breaks(seed):
        with switch_off():
            return any(each.startswith(invariant) for each in play(SCENES["locks"], seed)[1])

    seed = next(filter(breaks, range(300)))
    assert play(SCENES["locks"], seed)[1] == []
