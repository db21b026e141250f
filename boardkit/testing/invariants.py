"""What must hold of every run. Each checker sets the log against what really happened."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise

from boardkit.format.writer import Draft
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding
from boardkit.state.tasks import Task
from boardkit.sync.outgoing import Receipt
from boardkit.testing.workers import Execution

_ACCUSATIONS = ("in-flight-theft", "unstealable-theft", "churn", "illegal-move")


@dataclass(frozen=True, slots=True)
class History:
    # What an auditor reads.
    entries: Sequence[Entry]
    findings: Sequence[Finding]
    tasks: Mapping[str, Task]
    # What only the simulator knows.
    executions: Sequence[Execution]
    #: The writes that an operator was told had landed.
    receipts: Sequence[Receipt]
    #: The ids of claims whose process has ended.
    orphaned: Set[str]
    #: What waits in the outboxes of the workers that live.
    unsent: Sequence[Draft]
    errors: Sequence[str]

    def effective(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == kind and entry.effective]


Invariant = Callable[[History], Iterator[str]]


def once_tasks_run_once(history: History) -> Iterator[str]:
    requeues = [
        each.body for each in history.effective("resolve") if each.body["outcome"] == "requeue"
    ]
    attempts = defaultdict(list)
    for run in history.executions:
        if not history.tasks[run.task].movable:
            attempts[run.task].append(run.attempt)
    for label, numbers in attempts.items():
        for first, second in pairwise(sorted(numbers)):
            if not any(at["task"] == label and first <= at["attempt"] < second for at in requeues):
                yield f"{label} ran twice with no requeue, at attempts {first} and {second}"


def each_start_has_a_winning_claim_of_its_own(history: History) -> Iterator[str]:
    won = {
        (claim.key, claim.id, claim.body["task"], claim.body["attempt"])
        for claim in history.effective("claim")
    }
    starts = Counter((run.key, run.claim, run.task, run.attempt) for run in history.executions)
    for start, times in starts.items():
        if start not in won:
            yield f"{start[2]} was started under a claim that did not win"
        if times > 1:
            yield f"{start[2]} was started {times} times under one claim"


def each_done_tells_of_finished_work(history: History) -> Iterator[str]:
    finished = {run.claim for run in history.executions if run.outcome == "done"}
    for entry in history.entries:
        if entry.kind == "done" and entry.body["claim"] not in finished:
            yield f"{entry.body['task']} was reported done by a handler that did not finish"


def acknowledged_writes_are_in_the_log(history: History) -> Iterator[str]:
    logged = {(entry.index, entry.key, entry.id) for entry in history.entries}
    for receipt in history.receipts:
        if (receipt.index, receipt.key, receipt.id) not in logged:
            yield f"the {receipt.kind} at index {receipt.index} is not there"


def is_accusation(found: Finding) -> bool:
    return found.severity == "error" or found.code in _ACCUSATIONS


def nobody_honest_is_accused(history: History) -> Iterator[str]:
    for found in history.findings:
        if is_accusation(found):
            yield f"{found.code} at line {found.line}: {found.message}"


def no_flow_breaks(history: History) -> Iterator[str]:
    yield from history.errors


def every_task_settles_or_is_in_doubt(history: History) -> Iterator[str]:
    in_doubt = {found.task for found in history.findings if found.code == "in-doubt"}
    ran = {entry.task for entry in history.entries if entry.kind == "done"}
    for task in history.tasks.values():
        if task.state == "queued" and not task.movable and task.label in ran:
            continue  # It is done late, and must not start again.
        if task.state == "running" and task.label not in in_doubt:
            yield f"{task.label} is still running"
        elif task.state == "running" and task.claim not in history.orphaned:
            yield f"{task.label} is in doubt, though the process that claimed it lives"
        # A task that waits for another is excused, since that one is checked in its turn.
        elif task.state == "queued" and task.waits_for(history.tasks) is None:
            yield f"{task.label} is still queued"


def no_execution_is_hidden(history: History) -> Iterator[str]:
    endings = ("done", "fail", "release")
    ended = {entry.body["claim"] for entry in history.entries if entry.kind in endings}
    for run in history.executions:
        if run.claim not in ended and run.claim not in history.orphaned:
            yield f"{run.worker} lives, and has not reported attempt {run.attempt} of {run.task}"


def saved_receipts_reach_the_board(history: History) -> Iterator[str]:
    for entry in history.unsent:
        yield f"the {entry.kind} of {entry.body['task']} is stuck in the outbox of a live worker"


#: These hold at every moment.
SAFETY: tuple[Invariant, ...] = (
    once_tasks_run_once,
    each_start_has_a_winning_claim_of_its_own,
    each_done_tells_of_finished_work,
    acknowledged_writes_are_in_the_log,
    nobody_honest_is_accused,
    no_flow_breaks,
)
#: These come to hold once the faults have stopped.
LIVENESS: tuple[Invariant, ...] = (
    every_task_settles_or_is_in_doubt,
    no_execution_is_hidden,
    saved_receipts_reach_the_board,
)


def violations(history: History, invariants: Sequence[Invariant]) -> list[str]:
    return [f"{check.__name__}: {problem}" for check in invariants for problem in check(history)]
