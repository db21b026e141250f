"""Judges one requirement: who did which tasks, with what command and files, in which order."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from boardkit.audit.checks.artifacts import Artifacts
from boardkit.audit.checks.tally import Deed, Tally
from boardkit.audit.provenance import command_digest
from boardkit.audit.requirement import Requirement, Variables
from boardkit.format.inert import one_line, quoted
from boardkit.format.times import format_time
from boardkit.state.entries import Entry
from boardkit.state.patterns import Pattern
from boardkit.state.tasks import Task

if TYPE_CHECKING:
    from boardkit.audit.checks.gates import Gates

_GATE = "require"
_LISTED = 10
_ABSENT = object()


class Unmet(Exception):
    def __init__(self, code: str, message: str, *, for_now: bool = False) -> None:
        self.code, self.message, self.for_now = code, message, for_now


class RequirementGate:
    def __init__(
        self, asked: Requirement, variables: Variables, tally: Tally, file: str | None
    ) -> None:
        self._asked, self._tally = asked, tally
        self._task = variables.pattern(asked.task)
        self._by, self._after, self._approvers = (
            [variables.pattern(each) for each in given or ()]
            for given in (asked.by, asked.after, asked.approved_by)
        )
        self._command, self._result = variables.json(asked.command), variables.json(asked.result)
        globs = [variables.glob(each) for each in asked.artifacts or ()]
        self._artifacts = Artifacts(globs, os.path.dirname(file or "")) if globs else None
        #: Every name that the requirement relies on.
        self.names = [*self._by, *self._approvers]
        # For each task that matches: the head that its winning claim saw, and what came of it.
        self._claim_saw: dict[str, int] = {}
        self._results: dict[str, Any] = {}
        self._answers: dict[str, list[tuple[Deed, Entry]]] = {}

    def observe(self, entry: Entry) -> None:
        if entry.kind not in ("claim", "done", "approval") or not entry.effective:
            return
        label = entry.body.get("task")
        if not isinstance(label, str) or not self._task.fits(label):
            return
        if entry.kind == "claim":
            self._claim_saw[label] = entry.seen if entry.agrees else 0
        elif entry.kind == "done" and (self._command or self._result or self._artifacts):
            self._results[label] = entry.body.get("result")
        elif entry.kind == "approval" and self._approvers:
            self._answers.setdefault(label, []).append((self._tally.deed(entry), entry))

    def judge(self, gates: "Gates") -> None:
        tasks, pattern, least = gates.matching(self._task), self._task.text, self._asked.count
        if len(tasks) < least:
            message = f"no task matches {quoted(pattern, 200)}"
            if tasks:
                found = _some([quoted(task.label, 200) for task in tasks])
                message = (
                    f"{least:,} tasks must match {quoted(pattern, 200)}, and the board has only"
                    f" {len(tasks):,}: {found}"
                )
            gates.fail(_GATE, "not-done", pattern, message, for_now=True)
        if self._asked.newest and tasks:
            tasks = [max(tasks, key=lambda task: task.index)]
        done = [task for task in tasks if gates.has_receipt(_GATE, task)]
        files: dict[str, dict[str, str]] = {}
        faults: list[str] = []
        if self._artifacts and done and len(done) == len(tasks):
            faults, files = self._artifacts.compare(
                {task.label: self._results[task.label] for task in done}
            )
            for message in faults:
                subject = done[0].label if len(done) == 1 else pattern
                gates.fail(_GATE, "wrong-artifact", subject, message)
        for task in done:
            facts = self._facts(gates, task)
            if facts is not None and (not self._artifacts or (files and not faults)):
                made = [f"{name} (SHA-256 {d})" for name, d in files.get(task.label, {}).items()]
                facts += [f"it made {_some(made)}"] if made else []
                gates.passed(_GATE, task.label, f"{quoted(task.label, 200)} {'; '.join(facts)}")

    def _facts(self, gates: "Gates", task: Task) -> list[str] | None:
        """What met each setting, or None if any failed."""
        label, receipt = task.label, self._tally.closed[task.label]
        facts: list[str] = []
        is_met = gates.ran_once(_GATE, task)
        for check in (self._author, self._order, self._ran, self._gave, self._approval):
            try:
                facts += check(gates, label, receipt)
            except Unmet as unmet:
                message, is_met = f"{quoted(label, 200)} {unmet.message}", False
                gates.fail(_GATE, unmet.code, label, message, for_now=unmet.for_now)
        for most in dict.fromkeys((self._asked.max_age, gates.policy.max_age)):
            if most is not None:
                is_met &= gates.is_fresh(label, most)
        return facts if is_met else None

    def _author(self, gates: "Gates", label: str, receipt: Deed) -> Iterator[str]:
        done = f"was done by {self._tally.name_of(receipt)}"
        is_trusted = gates.is_trusted(receipt)
        done += "" if is_trusted else f", {gates.why_not(receipt)}"
        if self._by and not (is_trusted and self._tally.is_one_of(receipt, self._by)):
            raise Unmet("untrusted-key", f"{done}; it must be {_either(self._by)}")
        if not is_trusted:
            raise Unmet("untrusted-key", done)
        gates.note_maker(label)
        yield f"{done} at {format_time(receipt.at_ms)}, in entry #{receipt.index}"

    def _order(self, gates: "Gates", label: str, _: Deed) -> Iterator[str]:
        for pattern in self._after:
            earlier = [task for task in gates.matching(pattern) if task.label != label]
            must = f"must come after {quoted(pattern.text, 200)}"
            if not earlier:
                raise Unmet("out-of-order", f"{must}, which no other task matches")
            for task in earlier:
                shown, receipt = quoted(task.label, 200), self._tally.closed.get(task.label)
                if receipt is None or receipt.kind != "done":
                    raise Unmet("out-of-order", f"{must}, and {shown} has no `done` receipt")
                if not gates.is_trusted(receipt):
                    by = f"{receipt.author}, {gates.why_not(receipt)}"
                    raise Unmet("untrusted-key", f"{must}, and {shown} was done by {by}")
                if self._claim_saw[label] <= receipt.index:
                    raise Unmet(
                        "out-of-order",
                        f"began before {shown} ended: its claim had not seen that receipt,"
                        f" which is entry #{receipt.index}",
                    )
                gates.ran_once(_GATE, task)
            yield f"it began after {_some([quoted(task.label, 200) for task in earlier])}"

    def _ran(self, _: "Gates", label: str, __: Deed) -> Iterator[str]:
        if self._command is None:
            return
        wanted, result = command_digest(self._command), self._results[label]
        shown = f"{_shown(self._command)} (SHA-256 {wanted})"
        found = result.get("command_sha256") if isinstance(result, dict) else None
        if not isinstance(found, str):
            raise Unmet("wrong-command", f"has no command in its receipt; it must run {shown}")
        if found != wanted:
            text = _shown(result["command"]) if "command" in result else "another command"
            raise Unmet(
                "wrong-command", f"ran {text} (SHA-256 {one_line(found, 64)}); it must run {shown}"
            )
        yield f"it ran {shown}"

    def _gave(self, _: "Gates", label: str, __: Deed) -> Iterator[str]:
        if self._result is None:
            return
        if wrong := list(_differences(self._result, self._results[label], "")):
            raise Unmet("wrong-result", f"has another result: {_some(wrong, '. ')}")
        yield f"its result has {_shown(self._result)}"

    def _approval(self, gates: "Gates", label: str, receipt: Deed) -> Iterator[str]:
        if not self._approvers:
            return
        counted, passed_over = [], []
        for deed, entry in self._answers.get(label, ()):
            name = self._tally.name_of(deed)
            if deed.key == receipt.key:
                passed_over.append(f"{name} answered, but did the task")
            elif not (gates.is_trusted(deed) and self._tally.is_one_of(deed, self._approvers)):
                passed_over.append(f"{name} answered, but is not one of those")
            elif self._artifacts and entry.seen <= receipt.index:
                passed_over.append(f"{name} answered before seeing the receipt and its artifacts")
            else:
                counted.append((f"{name} in entry #{entry.index}", entry.body))
        if not counted:
            found = _some(list(dict.fromkeys(passed_over))) or "nobody has answered"
            wanted = f"must be approved by {_either(self._approvers)}"
            raise Unmet("not-approved", f"{wanted}; {found}", for_now=True)
        by, body = counted[0]
        if body.get("approved") is not True:
            reason = body.get("reason")
            why = f": {quoted(reason, 200)}" if reason and isinstance(reason, str) else ""
            raise Unmet("not-approved", f"was denied by {by}{why}")
        if denial := next((by for by, body in counted if body.get("approved") is not True), None):
            gates.doubt(
                f"That everyone agrees to {quoted(label, 200)}: only the first answer counts,"
                f" and it was later denied by {denial}."
            )
        yield f"it was approved by {by}"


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


def _either(names: Sequence[Pattern]) -> str:
    return " or ".join(each.text for each in names)


def _some(items: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return separator.join(items[:_LISTED]) + more
