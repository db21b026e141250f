"""Why a task is as it is, in words, and which command frees it.

It needs only a reader and the entries about the task, so every view of a board can say the same.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from boardkit.format.inert import one_line, quoted
from boardkit.format.times import format_time
from boardkit.state.entries import Entry
from boardkit.state.findings import who
from boardkit.state.reader import Reader
from boardkit.state.tasks import Task
from boardkit.state.terms import NEEDS_SECTION_7, RUN_ONLY, claims_in

Code = Literal[
    "in-doubt",
    "failed",
    "lease-expired",
    "denied",
    "approval",
    "blocked",
    "after",
    "not-before",
    "parked",
    "queued-for",
    "needs",
    "ready",
    "running",
    "result-lost",
    "resolved",
    "cancelled",
    "done",
]
_NAMED = 3
_QUOTED_CHARS = 300
_PLAIN_BYTE = re.compile(rb"[\w ./:=@+-]")
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60))


class Remedy(NamedTuple):
    """A boardkit command that frees a task, and when to choose it."""

    when: str
    verb: str
    #: The arguments that follow the board's address.
    arguments: tuple[str, ...]
    flags: tuple[str, ...] = ()

    def command(self, url: str) -> str:
        """For a POSIX shell. No label can become an option or a second command."""
        words = (url, *self.arguments)
        is_dashed = any(word.startswith("-") for word in words)
        words = (*self.flags, "--", *words) if is_dashed else (*words, *self.flags)
        return " ".join(("boardkit", self.verb, *map(_shell_word, words)))


@dataclass(frozen=True, slots=True)
class Why:
    code: Code
    #: A phrase that stands by itself. Board text in it is quoted, and safe for a terminal.
    text: str
    #: Since when it has been so.
    since_ms: int = 0
    #: Whether it is likely to stay so until a person acts.
    is_stuck: bool = False
    remedies: tuple[Remedy, ...] = ()


class Explainer:
    """Explains tasks as `reader` has them at `now_ms`. It changes nothing.

    `entry_at` gives an entry by its index, and is asked only for entries about the task.
    """

    def __init__(self, reader: Reader, entry_at: Callable[[int], Entry], now_ms: int) -> None:
        self._reader, self._entry_at, self.now_ms = reader, entry_at, now_ms
        self._tasks = reader.ledger.tasks

    def why(self, task: Task) -> Why:
        last = self._entry_at(task.changed_index)
        if task.state == "running":
            found = self._running(task)
        elif task.state == "queued":
            found = self._queued(task, last)
        else:
            found = self._ended(task, last)
        # No program's argument can hold a NUL.
        usable = tuple(each for each in found.remedies if "\0" not in "".join(each.arguments))
        return replace(found, since_ms=found.since_ms or last.at_ms, remedies=usable)

    def name(self, key: str | None) -> str | None:
        """The name that was granted to the key, or else the one in its latest frame."""
        if key and key in self._reader.members.grants and (granted := self._granted_names.get(key)):
            return granted
        author = self._reader.log.authors.get(key) if key else None
        return author.name if author else None

    def who(self, key: str | None) -> str:
        name = self.name(key)
        return who(name, key) if name else str(key)[:8]

    def step_of(self, task: Task) -> Task | None:
        """The task of which this one is a step."""
        label = task.label if RUN_ONLY in task.needs else ""
        while label := label.rpartition("/")[0]:
            parent = self._tasks.get(label)
            if parent and parent.index < task.index and parent.attempt:
                return parent
        return None

    @cached_property
    def _granted_names(self) -> dict[str, str | None]:
        return {member.key: member.name for member in self._reader.members}

    def _running(self, task: Task) -> Why:
        holder = self.who(task.holder)
        if task.until_ms > self.now_ms:
            claim = self._reader.accepted.find(str(task.holder), str(task.claim))
            began_ms = self._entry_at(claim.position).at_ms if claim else 0
            return Why("running", f"held by {holder} until {task.until}", began_ms)
        held = f"it was held by {holder} until {task.until}"
        if task.may_run_again:
            text = f"lease expired: {held}, and a worker may take it over"
            requeue = _resolve("to free it at once", task.label, "requeue")
            return Why("lease-expired", text, task.until_ms, True, (requeue,))
        text = f"in doubt: {held}, and has no receipt"
        return Why("in-doubt", text, task.until_ms, True, self._after_finding_out(task))

    def _ended(self, task: Task, last: Entry) -> Why:
        by = self.who(last.key)
        if task.state == "cancelled":
            again = _resolve("to run it after all", task.label, "requeue")
            return Why("cancelled", f"cancelled by {by}{_said(last, 'reason')}", remedies=(again,))
        if last.kind == "resolve":
            return Why("resolved", f"resolved by hand as done, by {by}{_said(last, 'reason')}")
        if last.kind == "done" and isinstance(last.body.get("result_error"), str):
            text = f"done by {by}, but its result was lost{_said(last, 'result_error')}"
            return Why("result-lost", text)
        if last.kind == "done":
            return Why("done", f"done by {by}")
        if claims_in(last.body, "elsewhere"):
            text = f"in doubt: {by} found that another claim may have started it"
            remedies = self._after_finding_out(task, "--force")
            return Why("in-doubt", text + _said(last, "error"), 0, True, remedies)
        remedies = (_resolve("to try again", task.label, "requeue"), _give_up(task))
        return Why("failed", f"failed under {by}{_said(last, 'error')}", 0, True, remedies)

    def _after_finding_out(self, task: Task, *flags: str) -> tuple[Remedy, Remedy]:
        ran = "if it ran, with --result for any value" if self.step_of(task) else "if it ran"
        return (
            _resolve(ran, task.label, "done"),
            _resolve("if it did not", task.label, "requeue", *flags),
        )

    def _queued(self, task: Task, last: Entry) -> Why:
        if task.terms and task.is_denied:
            answer = self._entry_at(task.terms.answer_index)
            text = f"denied by {self.who(answer.key)}{_said(answer, 'reason')}"
            return Why("denied", text, answer.at_ms, True, (_give_up(task),))
        reasons = [*self._waits(task), *self._takers(task)] or [Why("ready", "ready")]
        reasons.sort(key=lambda each: not each.is_stuck)
        texts = [each.text for each in reasons]
        if last.kind == "fail":
            texts.append(f"try {task.tries} of {task.max_attempts} failed{_said(last, 'error')}")
        elif last.kind == "resolve":
            texts.append(f"requeued by {self.who(last.key)}{_said(last, 'reason')}")
        return replace(reasons[0], text="; ".join(texts))

    def _waits(self, task: Task) -> Iterator[Why]:
        """What keeps everyone from a queued task."""
        unfinished = [label for label in task.after if self._state(label) != "done"]
        if dead := [label for label in unfinished if self._state(label) in _DEAD]:
            revive = _resolve("to try that again", dead[0], "requeue")
            can_revive = self._state(dead[0]) in ("failed", "cancelled")
            remedies = (revive, _give_up(task)) if can_revive else (_give_up(task),)
            yield Why("blocked", f"after {self._with_states(dead)}", 0, True, remedies)
        elif unfinished:
            yield Why("after", f"after {self._with_states(unfinished)}")
        if task.lacks_approval:
            yield self._approval(task)
        if task.terms and (task.terms.not_before_ms or 0) > self.now_ms:
            yield Why("not-before", f"not before {task.not_before}")
        if task.parking and task.is_parked(self._tasks, self.now_ms):
            due_ms, awaited = task.parking.not_before_ms, task.parking.wakes_on
            until = "" if due_ms is None else f" until {format_time(due_ms)}"
            on = f" on {self._with_states(awaited)}" if awaited else ""
            yield Why("parked", f"parked{until}{',' if until and on else ''}{on}")

    def _approval(self, task: Task) -> Why:
        if not task.approvers:
            text = "waiting for an approval that nobody can give, as `approvers` is malformed"
            return Why("approval", text, 0, True, (_give_up(task),))
        names = _some(task.approvers, self.who, " or ")
        answers = (Remedy(f"to {verb} it", verb, (task.label,)) for verb in ("approve", "deny"))
        return Why("approval", f"waiting for approval from {names}", 0, True, tuple(answers))

    def _takers(self, task: Task) -> Iterator[Why]:
        """What keeps a queued task for only some workers."""
        if task.assignee:
            is_barred = "work" not in self._reader.members.scopes(task.assignee)
            text = f"queued for {self.who(task.assignee)}" + ", who may not work here" * is_barred
            free = _resolve("to let anyone take it", task.label, "requeue")
            yield Why("queued-for", text, 0, is_barred, (free,))
        if needs := [each for each in task.needs if each not in (NEEDS_SECTION_7, RUN_ONLY)]:
            yield Why("needs", f"needs a worker that can {_some(needs, quoted, ' and ')}")
        if RUN_ONLY in task.needs and task.is_due(self._tasks, self.now_ms):
            yield Why("needs", "no worker takes it: it starts when its caller comes back")

    def _state(self, label: str) -> str:
        """Of another task, whose entries may not be at hand."""
        task = self._tasks.get(label)
        if task is None:
            return "missing"
        if task.is_in_doubt(self.now_ms):
            return "in doubt"
        if task.state == "queued" and task.lacks_approval:
            return "denied" if task.is_denied else "waiting for approval"
        return task.state

    def _with_states(self, labels: Sequence[str]) -> str:
        return _some(labels, lambda label: f"{quoted(label)} ({self._state(label)})", ", ")


_DEAD = ("missing", "failed", "cancelled", "denied")


def age(ms: int) -> str:
    """In its largest whole unit. A time that is ahead of our clock counts as now."""
    seconds = max(0, ms // 1000)
    return next((f"{seconds // n}{unit}" for unit, n in _UNITS if seconds >= n), f"{seconds}s")


def _some(items: Sequence[str], show: Callable[[str], str], joint: str) -> str:
    more = [f"{len(items) - _NAMED:,} more"] if len(items) > _NAMED else []
    return joint.join([*map(show, items[:_NAMED]), *more])


def _said(entry: Entry, field: str) -> str:
    text = entry.body.get(field)
    return f": {quoted(text, _QUOTED_CHARS)}" if text and isinstance(text, str) else ""


def _resolve(when: str, label: str, outcome: str, *flags: str) -> Remedy:
    return Remedy(when, "task resolve", (label, outcome), flags)


def _give_up(task: Task) -> Remedy:
    return _resolve("to give it up", task.label, "cancel")


def _shell_word(word: str) -> str:
    if one_line(word) == word:
        return shlex.quote(word)
    # What a terminal would act on is spelled in bytes.
    data = (bytes([byte]) for byte in word.encode(errors="surrogatepass"))
    spelled = (each.decode() if _PLAIN_BYTE.match(each) else f"\\{each[0]:03o}" for each in data)
    return f"$'{''.join(spelled)}'"
