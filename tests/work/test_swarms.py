"""Many processes on one real board. benchmarks/swarm.py runs the same at full size."""

import multiprocessing

import pytest

from boardkit import Client, Identity
from support.swarm import check, run_swarm
from support.verdicts import entries, findings


def contend(url, task, effects, all_have_decided):
    with Client(url, Identity.generate()) as board:
        # Hold each claim back until all are signed, so that all fifteen reach the board.
        adapter = board._session.board
        append = adapter.append_and_read

        def append_together(*given):
            adapter.append_and_read = append
            all_have_decided.wait(100)
            return append(*given)

        adapter.append_and_read = append_together
        board._session.timeout = 100
        if lease := board.claim(task):
            with lease, open(effects, "a") as file:
                file.write(task + "\n")


@pytest.mark.slow
def test_fifteen_claims_on_six_tasks_give_six_executions(board_url, connect, tmp_path):
    labels = [f"job-{number}" for number in range(6)]
    connect(board_url).add_tasks(labels)
    forking, effects = multiprocessing.get_context("fork"), tmp_path / "effects.txt"
    barrier = forking.Barrier(15)
    processes = [
        forking.Process(target=contend, args=(board_url, labels[number % 6], effects, barrier))
        for number in range(15)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 15
    assert len(entries(board_url, "claim")) == 15
    assert sorted(effects.read_text().split()) == labels
    assert findings(board_url) == {}


@pytest.mark.slow
def test_workers_that_are_killed_and_lose_replies_run_nothing_twice(board_url, tmp_path):
    outcome = run_swarm(
        board_url, tmp_path, workers=5, tasks=80, kills=3, drop_replies=0.25, lease=3
    )
    check(outcome)
    assert outcome.dropped > 10
