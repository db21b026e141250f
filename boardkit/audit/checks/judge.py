"""The one form of a gate, which is a selection of tasks and the checks on each, and its judge."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from boardkit.audit.authority import Authority
from boardkit.audit.findings import audit_finding
from boardkit.format.inert import quoted
from boardkit.state.findings import Finding, who
from boardkit.state.state import State
from boardkit.state.tasks import Task
from boardkit.views.report import Outcomes

#: By label, for each task that passed: what its checks found to be true.
Facts = dict[str, list[str]]
#: By label, each `repeated-execution` that is not waived.
Repeats = Mapping[str | None, Sequence[Finding]]


class Case(NamedTuple):
    """All that a check may ask. Its own settings are bound to it when the policy is compiled."""

    state: State
    authority: Authority
    now_ms: int
    repeats: Repeats
    #: By name, for the gates that have been judged.
    passed: dict[str, Facts]


class Ruling(NamedTuple):
    """One of a report's checks. With a code it has failed, and is a finding too."""

    subject: str | None
    message: str
    code: str | None = None
    may_pass_later: bool = False
    #: The setting to list it under, if that is not the gate's own.
    name: str | None = None


class Doubt(NamedTuple):
    sentence: str


class UnknownMaker(NamedTuple):
    """A doubt too, but one sentence tells of them all."""

    label: str


#: A string is a fact, to be told if the task passes. A finding is one of the format's.
Results = Iterator[str | Ruling | Finding | Doubt | UnknownMaker]
Rulings = Iterator[Ruling]
TaskCheck = Callable[[Case, Task], Results]


def about(
    task: Task, predicate: str, code: str | None = None, may_pass_later: bool = False
) -> Ruling:
    return Ruling(task.label, f"{quoted(task.label, 200)} {predicate}", code, may_pass_later)


def tell_each(case: Case, tasks: list[Task], passed: Facts) -> Rulings:
    return (about(task, "; ".join(passed[task.label])) for task in tasks if passed.get(task.label))


class Gate(NamedTuple):
    name: str
    select: Callable[[Case], Iterable[Task | Ruling]]
    #: The first of these that a task fails is the last check that it gets.
    prerequisites: Sequence[TaskCheck] = ()
    checks: Sequence[TaskCheck] = ()
    #: Says what holds of the selected tasks, once each has been checked.
    conclude: Callable[[Case, list[Task], Facts], Rulings] = tell_each


class Judge:
    def __init__(self, case: Case, outcomes: Outcomes) -> None:
        self._case, self._outcomes = case, outcomes
        self._unknown_makers: dict[str, None] = {}

    def doubt_inputs(self) -> None:
        if labels := list(self._unknown_makers):
            made = self._case.state.history[self._case.state.tasks[labels[0]].index]
            more = f" (and {len(labels) - 1:,} more)" if len(labels) > 1 else ""
            self._outcomes.unproven.append(
                f"That the input of {quoted(labels[0])}{more} is what you meant: its maker,"
                f" {who(made.name, made.key)}, is neither a signer nor a member."
            )

    def run(self, gate: Gate) -> None:
        case, tasks = self._case, []
        passed = case.passed[gate.name] = {}
        for task in gate.select(case):
            if isinstance(task, Ruling):
                self.rule(gate.name, task)
                continue
            tasks.append(task)
            facts: list[str] = []
            meets = partial(self._meets, gate.name, task, facts)
            # The list makes every check run, so that the report has each fault.
            if all(map(meets, gate.prerequisites)) and all(list(map(meets, gate.checks))):
                passed[task.label] = facts
        for ruling in gate.conclude(case, tasks, passed):
            self.rule(gate.name, ruling)

    def _meets(self, name: str, task: Task, facts: list[str], check: TaskCheck) -> bool:
        is_met = True
        for result in check(self._case, task):
            if isinstance(result, str):
                facts.append(result)
            elif isinstance(result, Ruling):
                is_met &= result.code is None
                self.rule(name, result)
            elif isinstance(result, Finding):
                is_met &= result.task != task.label
                if result.severity != "error":  # With --fail-on, it has failed the run already.
                    self._outcomes.failed(name, result.task, replace(result, severity="error"))
            elif isinstance(result, Doubt):
                self._outcomes.unproven.append(result.sentence)
            else:
                self._unknown_makers[result.label] = None
        return is_met

    def rule(self, name: str, ruling: Ruling) -> None:
        name, subject, code = ruling.name or name, ruling.subject, ruling.code
        if code is None:
            self._outcomes.passed(name, subject, ruling.message)
            return
        # Other tools keep fingerprints, so what goes into each must not change.
        incident = str(subject) if code == "failed-task" else f"{name} {subject}"
        incident += f" {ruling.message}" if code == "wrong-artifact" else ""
        found = audit_finding(code, ruling.message, incident)
        if task := self._case.state.tasks.get(subject or ""):
            found.task, found.line, found.index = task.label, task.changed_line, task.changed_index
        self._outcomes.failed(name, subject, found, may_pass_later=ruling.may_pass_later)
