"""Checks of what a requirement asks beyond a receipt: order, command, result, approval, files."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from boardkit.audit.artifacts import recorded_in, unless_written
from boardkit.audit.checks.artifacts import Artifacts
from boardkit.audit.checks.judge import (
    Case,
    Facts,
    Results,
    Ruling,
    Rulings,
    about,
    tell_each,
)
from boardkit.audit.checks.receipts import either, is_beyond_doubt, ran_once, receipt_of
from boardkit.audit.checks.selections import matching
from boardkit.audit.provenance import command_digest
from boardkit.errors import Erased, Unreadable
from boardkit.format.inert import listed, one_line, quoted
from boardkit.state.entries import Entry
from boardkit.state.findings import who
from boardkit.state.patterns import Pattern
from boardkit.state.tasks import Task
from boardkit.state.why import said

_ABSENT = object()


class _Earlier(NamedTuple):
    """The tasks that a pattern of `after` matches."""

    tasks: list[Task]
    #: The index of their last receipt, if nothing is wrong with any of them.
    last_receipt: int | None
    names: str

    @classmethod
    def of(cls, tasks: list[Task], case: Case) -> "_Earlier":
        receipts = [receipt_of(case, each) for each in tasks]
        is_sound = all(
            each.kind == "done" and not case.authority.objection(each) for each in receipts
        )
        is_sound &= not any([*ran_once(case, e), *is_beyond_doubt(case, e)] for e in tasks)
        last = max((each.index for each in receipts), default=None) if is_sound else None
        return cls(tasks, last, listed([quoted(each.label, 200) for each in tasks]))


def began_after(patterns: Sequence[Pattern], case: Case, task: Task) -> Results:
    claim = case.state.history[task.won_index]
    for pattern in patterns:
        if (key := (_Earlier, id(pattern))) not in case.memo:
            case.memo[key] = _Earlier.of(matching(pattern, case), case)
        earlier: _Earlier = case.memo[key]
        # No claim has seen its own receipt, so a task that matches the pattern goes the long way.
        if earlier.last_receipt is not None and claim.agrees and claim.seen > earlier.last_receipt:
            yield f"it began after {earlier.names}"
            continue
        others = [each for each in earlier.tasks if each.label != task.label]
        must = f"must come after {quoted(pattern.text, 200)}"
        if not others:
            yield about(task, f"{must}, which no other task matches", "out-of-order")
            return
        for other in others:
            if fault := _out_of_order(case, task, other, must):
                yield fault
                return
            yield from ran_once(case, other)
            yield from is_beyond_doubt(case, other)
        yield f"it began after {listed([quoted(each.label, 200) for each in others])}"


def _out_of_order(case: Case, task: Task, earlier: Task, must: str) -> Ruling | None:
    claim, receipt = case.state.history[task.won_index], receipt_of(case, earlier)
    shown = quoted(earlier.label, 200)
    if receipt.kind != "done":
        # One that is not done may yet be thrown out of the match.
        is_final = earlier.state == "done"
        return about(
            task, f"{must}, and {shown} has no `done` receipt", "out-of-order", is_final=is_final
        )
    if objection := case.authority.objection(receipt):
        by = f"{who(receipt.name, receipt.key)}, {objection}"
        return about(task, f"{must}, and {shown} was done by {by}", "untrusted-key")
    if not claim.agrees or claim.seen <= receipt.index:
        unseen = f"its claim had not seen that receipt, which is entry #{receipt.index}"
        return about(task, f"began before {shown} ended: {unseen}", "out-of-order")
    return None


def _result_of(case: Case, task: Task) -> Any:
    return case.state.value_at(receipt_of(case, task).index).result


def _unread(case: Case, task: Task, code: str) -> Ruling | None:
    """What cannot be read is never a pass."""
    try:
        _result_of(case, task)
    except (Erased, Unreadable) as fault:
        cannot = f"cannot be judged, since {fault.message}"
        return about(task, cannot, code, is_final=isinstance(fault, Erased))
    return None


def ran_command(command: Sequence[str], case: Case, task: Task) -> Results:
    if unread := _unread(case, task, "wrong-command"):
        yield unread
        return
    wanted, result = command_digest(command), _result_of(case, task)
    shown = f"{_shown(command)} (SHA-256 {wanted})"
    found = result.get("command_sha256") if isinstance(result, dict) else None
    if not isinstance(found, str):
        yield about(task, f"has no command in its receipt; it must run {shown}", "wrong-command")
    elif found != wanted:
        text = _shown(result["command"]) if "command" in result else "another command"
        ran = f"ran {text} (SHA-256 {one_line(found, 64)})"
        yield about(task, f"{ran}; it must run {shown}", "wrong-command")
    else:
        yield f"it ran {shown}"


def gave_result(wanted: Any, case: Case, task: Task) -> Results:
    if unread := _unread(case, task, "wrong-result"):
        yield unread
    elif wrong := list(_differences(wanted, _result_of(case, task), "")):
        yield about(task, f"has another result: {listed(wrong, '. ')}", "wrong-result")
    else:
        yield f"its result has {_shown(wanted)}"


def is_approved(names: Sequence[Pattern], after_receipt: bool, case: Case, task: Task) -> Results:
    authority, receipt = case.authority, receipt_of(case, task)
    approvals, passed_over = [], []
    for answer in _answers(case, task):
        name = authority.name_of(answer)
        if not answer.body["approved"]:
            passed_over.append(f"{name} denied it, but is not one of those")
        elif answer.key == receipt.key:
            passed_over.append(f"{name} answered, but did the task")
        elif doubt := authority.doubt(answer):
            passed_over.append(f"{name} answered, {doubt}")
        elif authority.objection(answer) or not authority.is_one_of(answer, names):
            passed_over.append(f"{name} answered, but is not one of those")
        elif after_receipt and answer.seen <= receipt.index:
            passed_over.append(f"{name} answered before seeing the receipt and its artifacts")
        else:
            approvals.append(f"{name} in entry #{answer.index}")
    if approvals:
        yield f"it was approved by {approvals[0]}"
        return
    found = listed(list(dict.fromkeys(passed_over))) or "nobody has answered"
    wanted = f"must be approved by {either(names)}"
    yield about(task, f"{wanted}; {found}", "not-approved", is_final=False)


def is_not_denied(names: Sequence[Pattern], case: Case, task: Task) -> Results:
    """Whenever the denial came, so that no other setting can take it away."""
    denials = (each for each in _answers(case, task) if not each.body["approved"])
    if denial := next((each for each in denials if case.authority.may_deny(each, names)), None):
        by = f"{case.authority.name_of(denial)} in entry #{denial.index}{said(case.state, denial)}"
        is_final = task.state == "done" or (case.authority.knows_maker(task) and not task.step_of)
        yield about(task, f"was denied by {by}", "not-approved", is_final=is_final)


def _answers(case: Case, task: Task) -> list[Entry]:
    entries = case.state.history.of_task(task.label)
    return [each for each in entries if each.kind == "approval"][::-1]


def made_files(
    artifacts: Artifacts, pattern: Pattern, case: Case, tasks: list[Task], passed: Facts
) -> Rulings:
    """A conclusion, since the receipts of several tasks are taken together."""
    if {task.changed_kind for task in tasks} != {"done"}:
        return
    if unread := list(filter(None, (_unread(case, each, "wrong-artifact") for each in tasks))):
        yield from unread
        return
    results = {task.label: _result_of(case, task) for task in tasks}
    faults, files = artifacts.compare(results)
    subject = tasks[0].label if len(tasks) == 1 else pattern.text
    # Another task may yet match, and bring the files that this one lacks.
    yield from (Ruling(subject, fault, "wrong-artifact", pattern.is_literal) for fault in faults)
    for label, facts in passed.items():
        case.unproven.extend(unless_written(label, recorded_in(results[label])))
        for verb, is_leftover in ("made", False), ("found, and did not write,", True):
            its = (each for each in files[label] if each.is_leftover == is_leftover)
            if shown := [f"{one_line(each.name, 200)} (SHA-256 {each.digest})" for each in its]:
                facts.append(f"it {verb} {listed(shown)}")
    if not faults:
        yield from tell_each(case, tasks, passed)


def _differences(wanted: Any, found: Any, path: str) -> Iterator[str]:
    """A table may have more fields than are wanted, at any depth."""
    if isinstance(wanted, dict) and wanted:
        for name, value in wanted.items():
            inner = found.get(name, _ABSENT) if isinstance(found, dict) else _ABSENT
            yield from _differences(value, inner, f"{path}.{name}" if path else name)
    elif not _is_same(wanted, found):
        shown = "missing" if found is _ABSENT else _shown(found)
        yield f"{path} is {shown}; it must be {_shown(wanted)}"


def _is_same(one: Any, other: Any) -> bool:
    """As `==`, except that true is not 1."""
    if one != other or isinstance(one, bool) != isinstance(other, bool):
        return False
    if isinstance(one, dict):
        return all(_is_same(one[name], other[name]) for name in one)
    return not isinstance(one, list) or all(map(_is_same, one, other))


def _shown(value: Any) -> str:
    return one_line(json.dumps(value, ensure_ascii=False), 200)
