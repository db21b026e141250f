"""Faults that seeded runs have found in the flows, each cut down to a scenario."""

import pytest

from boardkit.sync.write import grants
from boardkit.testing import Simulation, simulate
from simulation.scenarios import entries, runs, task, until_started


def set_scopes(simulation, worker, scopes):
    session = simulation._operator.session
    simulation._finish(grants.grant(session, worker.key, scopes, True, None))


def test_a_receipt_is_signed_at_a_head_where_its_key_could_work():
    simulation = Simulation(members=True)
    worker = simulation.add_worker("w")
    simulation.add_tasks([task("t", 1, "once")])
    simulation.run(until=lambda: entries(simulation, "claim"))
    worker.pause(1)
    set_scopes(simulation, worker, ["post"])
    simulation.run(until=worker.unsent)
    [batch] = worker.session.outbox().contents()
    # At any other, a process with a stale read would send it, and earn an `out-of-scope`.
    members = simulation.board.auditor.members
    assert "work" in members.scopes_at(worker.key, batch.entries[0].seen.size)


def test_an_execution_whose_release_is_refused_is_reported_after_a_new_grant():
    simulation = Simulation(members=True)
    worker = simulation.add_worker("w")
    simulation.add_tasks([task("t", 5, hand_to=worker.key)])
    until_started(simulation, 1)
    set_scopes(simulation, worker, [])
    simulation.run(10)
    set_scopes(simulation, worker, ["work"])
    assert simulation.settle(600) == []
    assert runs(simulation, "t") == [("w", 1, "failed"), ("w", 2, "done")]
    assert len(entries(simulation, "fail")) == 1


def test_an_idle_worker_sends_a_receipt_that_was_waiting_for_a_grant():
    simulation = Simulation(members=True)
    worker = simulation.add_worker("w")
    simulation.add_tasks([task("t", 5, "once")])
    until_started(simulation, 1)
    set_scopes(simulation, worker, [])
    simulation.run(10)
    worker.restart()
    simulation.run(10)
    set_scopes(simulation, worker, ["work"])
    assert simulation.settle(600) == []
    assert simulation.tasks["t"].state == "done"


def test_a_worker_sends_the_receipt_that_its_dead_twin_left_in_the_outbox():
    simulation = Simulation()
    worker = simulation.add_worker("w")
    simulation.add_tasks([task("t", 5, "once")])
    until_started(simulation, 1)
    simulation.add_worker("twin", twin_of=worker)
    simulation.run(until=worker.unsent)
    worker.crash()
    assert simulation.settle(600) == []
    assert simulation.tasks["t"].state == "done"


@pytest.mark.parametrize(
    "seed", [967, 458], ids=["a wait that rounds to nothing", "a done between cancel and requeue"]
)
def test_a_storm_that_once_never_settled(seed):
    assert simulate(seed)[1] == []
