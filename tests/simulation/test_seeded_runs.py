import os
import subprocess
import sys
from collections import Counter
from dataclasses import fields, replace

import pytest

from boardkit import InvalidInput, NoSuchTask, verify
from boardkit.state.reader import Reader
from boardkit.sync.outgoing import Receipt
from boardkit.testing import Faults, MemoryBoard, Simulation, invariants, simulate
from boardkit.testing.network import SharedVerdicts
from simulation.sabotage import RULES
from simulation.scenarios import task, until_started

BOARD_FAULTS = {each.name for each in fields(Faults)} - {"late_seconds"}
OTHER_FAULTS = {"crashes", "pauses", "stops", "outages", "twins", "skewed_clocks", "clock_steps"}
RACES = {"racing_grants", "racing_resolves"}


@pytest.mark.parametrize("seed", range(300, 320))
def test_a_seeded_run_breaks_no_invariant(seed):
    assert simulate(seed)[1] == []


@pytest.mark.parametrize("first", [0, 100, 200])
@pytest.mark.slow
def test_a_hundred_seeded_runs_meet_every_fault_and_break_no_invariant(first):
    injected, kinds, codes = Counter(), set(), set()
    for seed in range(first, first + 100):
        simulation, problems = simulate(seed)
        assert problems == [], (
            f"replay it with benchmarks/simulate.py --world storm --replay {seed}"
        )
        injected += simulation.injected
        kinds.update(entry.kind for entry in simulation.entries if entry.effective)
        codes.update(finding.code for finding in simulation.findings)
    assert set(injected) == BOARD_FAULTS | OTHER_FAULTS | RACES
    assert kinds >= {"claim", "renew", "done", "fail", "release", "steal", "resolve", "grant"}
    assert codes >= {"in-doubt", "late-receipt", "lost-scope", "stale-grant", "replayed-frame"}


@pytest.mark.parametrize("rule", RULES)
def test_with_a_rule_switched_off_the_checker_finds_a_double_run_and_its_seed_replays_it(rule):
    def double_runs(seed):
        with RULES[rule]():
            return [each for each in simulate(seed)[1] if each.startswith("once_tasks_run_once")]

    seed = next(filter(double_runs, range(100)))
    assert double_runs(seed) == double_runs(seed) != []
    assert simulate(seed)[1] == []


@pytest.mark.slow
def test_a_seed_gives_the_same_bytes_in_any_process():
    script = (
        "from boardkit.testing import simulate\n"
        "for seed in range(12):\n"
        "    run, _ = simulate(seed)\n"
        "    print(run.board.text, run.executions)\n"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in "12"
    )
    assert first == second
    assert simulate(11)[0].board.text.encode() in first.replace(b"\r\n", b"\n")


def test_the_real_verifier_agrees_with_the_simulators_auditor():
    simulation, _ = simulate(3)
    report = verify(MemoryBoard(simulation.board.text))
    assert report.ok
    assert report.tasks == list(simulation.tasks.values())


def test_shared_verdicts_still_refuse_an_edited_frame():
    text, checker, found = Simulation().board.text, SharedVerdicts(), []
    for copy in (text, text.replace("public", "members")):
        Reader(checker=checker, on_finding=found.append).feed(copy)
    assert [finding.code for finding in found] == ["bad-signature"]


def one_task_done():
    simulation = Simulation()
    simulation.add_worker("w")
    simulation.add_tasks([task("t", 1, "once")])
    assert simulation.settle() == []
    return simulation._history()


@pytest.mark.parametrize(
    ("invariant", "spoil"),
    [
        ("once_tasks_run_once", lambda h: {"executions": [*h.executions] * 2}),
        ("each_start_has_a_winning_claim_of_its_own", lambda h: {"entries": h.entries[:2]}),
        ("each_done_tells_of_finished_work", lambda h: {"executions": []}),
        ("no_execution_is_hidden", lambda h: {"entries": h.entries[:-1]}),
        (
            "acknowledged_writes_are_in_the_log",
            lambda h: {"receipts": [Receipt("", 1, "task", "another id", h.entries[1].key)]},
        ),
        (
            "every_task_settles_or_is_in_doubt",
            lambda h: {"tasks": {"t": replace(h.tasks["t"], state="running")}},
        ),
    ],
)
def test_each_checker_notices_a_history_that_is_spoiled_for_it(invariant, spoil):
    history = one_task_done()
    assert list(getattr(invariants, invariant)(replace(history, **spoil(history))))


def test_a_worker_that_skips_the_read_back_is_accused_by_the_log_too():
    with RULES["read-back"]():
        simulation = Simulation()
        for name in "ab":
            simulation.add_worker(name)
        simulation.add_tasks([task("t", 0, "once")])
        problems = simulation.settle(10)
    assert any("nobody_honest_is_accused: unclaimed-execution" in each for each in problems)


def test_an_exception_in_a_flow_is_reported_with_the_work_that_it_left():
    simulation = Simulation()
    simulation.add_tasks([task("t", on=simulation.key_of("absent"))])
    simulation.add_worker("w", steal=lambda _: 1 / 0)
    broke, left = simulation.settle(10)
    assert "ZeroDivisionError" in broke
    assert left == "every_task_settles_or_is_in_doubt: t is still queued"


def test_a_once_task_whose_holder_is_killed_is_in_doubt_and_never_run_again():
    simulation = Simulation()
    worker = simulation.add_worker("w")
    simulation.add_tasks([task("t", 5, "once")])
    until_started(simulation, 1)
    worker.restart()
    assert simulation.settle() == []
    assert [finding.code for finding in simulation.findings] == ["in-doubt"]
    assert [run.outcome for run in simulation.executions] == ["killed"]


def test_mistakes_in_a_scenario_are_refused():
    simulation = Simulation()
    simulation.add_worker("w")
    for mistake in ({"name": "w"}, {"name": "v", "speed": 0}, {"name": "v", "lease": 0}):
        with pytest.raises(InvalidInput):
            simulation.add_worker(**mistake)
    with pytest.raises(InvalidInput):
        Simulation(read_seconds=0)
    with pytest.raises(NoSuchTask):
        simulation.resolve("missing", "cancel")
