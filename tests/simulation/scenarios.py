"""What the scenario tests share."""

from boardkit import NewTask


def task(label, seconds=0, safety="idempotent", *, on=None, **script):
    return NewTask(label, {"seconds": seconds, **script}, safety, on)


def runs(simulation, label):
    """Who started the task, under which attempt, and how that ended."""
    return [
        (run.worker, run.attempt, run.outcome) for run in simulation.executions if run.task == label
    ]


def entries(simulation, kind):
    return [entry for entry in simulation.entries if entry.kind == kind]


def moves(simulation):
    return [entry.body["task"] for entry in entries(simulation, "steal") if entry.effective]


def until_started(simulation, count):
    assert simulation.run(until=lambda: len(simulation.executions) >= count)
    return simulation.workers[simulation.executions[count - 1].worker]


def makespan(simulation):
    assert simulation.settle() == []
    assert {each.state for each in simulation.tasks.values()} == {"done"}
    return max(run.ended for run in simulation.executions) - simulation.executions[0].started
