"""The one form of a gate, which is a selection of tasks and the checks on each, and its judge."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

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
    #: The checks fill these in: the cancelled tasks that a pattern passed over, the done
    #: tasks whose maker is not known, and what a pass leaves open.
    passed_over: dict[str, Task]
    unknown_makers: dict[str, None]
    unproven: list[str]
    #: What a check has worked out for all the tasks of one verdict.
    memo: dict[object, Any]


class Ruling(NamedTuple):
    """One of a report's checks. With a code it has failed, and is a finding too."""

    subject: str | None
    message: str
    code: str | None = None
    #: Whether no more text could mend it, for as long as its task is one of the gate's.
    is_final: bool = False
    #: The setting to list it under, if that is not the gate's own.
    name: str | None = None


#: A string is a fact, to be told if the task passes. A finding is one of the format's.
Results = Iterator[str | Ruling | Finding]
Rulings = Iterator[Ruling]
TaskCheck = Callable[[Case, Task], Results]
Selector = Callable[[Case], Iterable[Task | Ruling]]


def about(task: Task, predicate: str, code: str | None = None, *, is_final: bool = True) -> Ruling:
    return Ruling(task.label, f"{quoted(task.label, 200)} {predicate}", code, is_final)


def tell_each(case: Case, tasks: list[Task], passed: Facts) -> Rulings:
    return (about(task, "; ".join(passed[task.label])) for task in tasks if passed.get(task.label))


class Gate(NamedTuple):
    name: str
    select: Selector
    #: The first of these that a task fails is the last check that it gets.
    prerequisites: Sequence[TaskCheck] = ()
    checks: Sequence[TaskCheck] = ()
    #: Says what holds of the selected tasks, once each has been checked.
    conclude: Callable[[Case, list[Task], Facts], Rulings] = tell_each
    #: Whether a later task can take the place of a selected one.
    may_choose_anew: bool = False


class Judge:
    def __init__(self, case: Case, outcomes: Outcomes) -> None:
        self._case, self._outcomes = case, outcomes

    def doubt_inputs(self) -> None:
        if labels := list(self._case.unknown_makers):
            made = self._case.state.history[self._case.state.tasks[labels[0]].index]
            more = f" (and {len(labels) - 1:,} more)" if len(labels) > 1 else ""
            self._outcomes.unproven.append(
                f"That the input of {quoted(labels[0])}{more} is what you meant: its maker,"
                f" {who(made.name, made.key)}, is neither a signer nor a member."
            )

    def run(self, gate: Gate) -> list[Task]:
        """Returns the tasks that it selected."""
        case, tasks, passed = self._case, [], Facts()
        checks, first = self._outcomes.checks, len(self._outcomes.checks)
        for task in gate.select(case):
            if isinstance(task, Ruling):
                self.rule(gate.name, task)
                continue
            tasks.append(task)
            facts: list[str] = []
            meets = partial(self._meets, gate, task, facts)
            # The list makes every check run, so that the report has each fault.
            if all(map(meets, gate.prerequisites)) and all(list(map(meets, gate.checks))):
                passed[task.label] = facts
        for ruling in gate.conclude(case, tasks, passed):
            self.rule(
                gate.name, ruling._replace(is_final=ruling.is_final and not gate.may_choose_anew)
            )
        if gate.name != "require":  # Each flag's checks are listed together.
            checks[first:] = sorted(checks[first:], key=lambda e: (e.name != gate.name, e.name))
        return tasks

    def _meets(self, gate: Gate, task: Task, facts: list[str], check: TaskCheck) -> bool:
        is_met, stays = True, not gate.may_choose_anew
        for result in check(self._case, task):
            if isinstance(result, str):
                facts.append(result)
            elif isinstance(result, Ruling):
                is_met &= result.code is None
                self.rule(gate.name, result._replace(is_final=result.is_final and stays))
            else:
                is_met &= result.task != task.label
                if result.severity != "error":  # With --fail-on, it has failed the run already.
                    raised = replace(result, severity="error")
                    is_final = stays and task.state == "done"
                    self._outcomes.failed(gate.name, result.task, raised, is_final=is_final)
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
        self._outcomes.failed(name, subject, found, is_final=ruling.is_final)
