"""A task's status in words, with all that a view shows beside it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass

from boardkit.errors import InvalidInput, NoSuchTask
from boardkit.format.inert import gist, quoted
from boardkit.format.kinds import RECEIPT_KINDS
from boardkit.format.times import format_time
from boardkit.state.entries import Entry
from boardkit.state.locks import name_of, overlap
from boardkit.state.remedies import Remedy, able_approvers, remedies_for, steps_at_fault
from boardkit.state.state import State
from boardkit.state.status import REASONS, condition_of, is_stuck, reason_of, waits_of
from boardkit.state.tasks import Task, new_task
from boardkit.state.terms import KNOWS_TERMS, LOCK, RUN_ONLY

_NAMED = 3
_QUOTED_CHARS = 300
_MARKERS = {
    RUN_ONLY: "the command or call that added it",
    KNOWS_TERMS: "a worker that knows timers and approvals",
    LOCK: "no limit on its tries",
}


@dataclass(frozen=True, slots=True)
class Why:
    #: One of `REASONS`.
    code: str
    #: A phrase that stands by itself. Board text in it is quoted, and safe for a terminal.
    text: str
    #: Since when it has been so.
    since_ms: int
    is_stuck: bool
    remedies: tuple[Remedy, ...]
    #: The code that it would have if nothing had gone wrong with its runs.
    condition: str

    @property
    def status(self) -> str:
        return REASONS[self.code].status

    @property
    def detail(self) -> str:
        """The text, for where the status stands beside it."""
        return self.text.removeprefix(f"{self.status}: ")


@dataclass(frozen=True, slots=True)
class Standing:
    """A task, with why it is as it is."""

    task: Task
    why: Why
    #: For how long it has been so.
    age_ms: int
    added_at: str
    maker_name: str | None
    #: Of its present holder, or else its last.
    holder_name: str | None
    #: The error of its last attempt, if that failed and nothing has happened since.
    error: str | None
    #: The label of the task of which it is a step.
    step_of: str | None
    #: The index of the entry that holds its result, once it has one.
    result_index: int | None
    #: Filled in only when one task is asked for.
    steps: tuple["Standing", ...] = ()

    @property
    def status(self) -> str:
        return self.why.status


def known_task(state: State, label: str) -> Task:
    task = state.tasks.get(label)
    if task is None:
        raise no_such_task(label)
    return task


def known_work(state: State, label: str) -> Task:
    """A lock must never get a receipt or a cancel, which would spoil it for good."""
    if (task := known_task(state, label)).is_lock:
        raise InvalidInput(
            f"{quoted(label)} is a lock, not a task to be done",
            "Use `boardkit lock`. To break it, use `task resolve` with requeue and --force.",
        )
    return task


def no_such_task(label: str) -> NoSuchTask:
    return NoSuchTask(
        f"there is no task {quoted(label)} on this board", "`boardkit task list` shows them."
    )


def closing_entry(state: State, task: Task) -> Entry | None:
    """The entry that holds the task's result, even if that came too late to finish it."""
    last = state.history[task.changed_index] if task.state == "done" else None
    late = state.late_done(task)
    if late is None or (
        last and (last.kind == "done" or state.opened(last).payload.result is not None)
    ):
        return last
    return state.history[late]


def copy_of(state: State, task: Task) -> Task:
    """For a caller, who may change it: with its input and result, and sharing nothing."""
    given, closing = copy(task), closing_entry(state, task)
    given.input = state.payload_at(task.index).input
    given.result = closing and state.payload_at(closing.index).result
    given.checkpoint = state.progress(task, state.payload_at)
    for name in ("input", "result", "checkpoint", "terms"):
        if (value := getattr(given, name)) is not None:
            setattr(given, name, deepcopy(value))
    return given


def standing_of(state: State, label: str, now_ms: int) -> Standing:
    task = state.tasks.get(label) or _never_added(state, label)
    why = why_of(state, label, now_ms)
    closing = closing_entry(state, task) if state.has_result(task) else None
    return Standing(
        copy_of(state, task),
        why,
        max(0, now_ms - why.since_ms),
        state.history[task.index].at,
        state.name(task.maker),
        state.name(task.holder),
        state.error_of(task),
        task.step_of,
        closing.index if closing else None,
    )


def _never_added(state: State, label: str) -> Task:
    """A stand-in, so that the runs of a label that nobody added can be shown as a task's are."""
    if label not in state.incidents:
        raise no_such_task(label)
    receipts = [each for each in state.history.of_task(label) if each.kind in RECEIPT_KINDS]
    task = new_task(receipts[-1].index, "", {"task": label})
    task.state, task.changed_index = "missing", receipts[0].index
    return task


def why_of(state: State, label: str, now_ms: int) -> Why:
    code, task = reason_of(state, label, now_ms), state.tasks.get(label)
    if task:
        condition, remedies = condition_of(state, task, now_ms), remedies_for(state, task, now_ms)
        text, since_ms = _Words(state, task, now_ms).of(condition)
    else:
        condition, remedies, text = "missing", (), "nobody has added this task"
        since_ms = next(state.history.of_task(label)).at_ms
    if task and task.is_lock and condition in ("ready", "needs", "running", "lease-expired"):
        text, remedies = f"a lock, and it is {lock_in_words(state, task, now_ms)}", ()
    if code in ("run-twice", "repeated"):
        dones = [each for each in state.history.of_task(label) if each.kind == "done"]
        first, second = (state.who(each.key) for each in each_key_first(dones[::-1])[:2])
        rest = "" if condition == "done" else f"; {text}"
        text = f"{REASONS[code].status}: done by {first}, and again by {second}{rest}"
    elif code == "maybe-twice":
        text = f"may have run twice: it was requeued while in doubt, and then {text}"
    elif code != condition:
        lacking = "claim" if code == "run-unclaimed" else "approval"
        text = f"run with no {lacking}; {'still queued' if text == 'ready' else text}"
    return Why(code, text, since_ms, is_stuck(state, label, code), remedies, condition)


def said(state: State, entry: Entry) -> str:
    """The error or the reason that it gives, to end a sentence with."""
    if entry.kind == "done" and "result_error" not in entry.body:
        return ""  # Its result may be large, and in a store.
    entry = state.opened(entry)
    if entry.stand_in:
        return f" ({entry.stand_in})"
    text = entry.payload.error or entry.payload.reason or entry.payload.result_error
    return f": '{gist(text, _QUOTED_CHARS)}'" if text else ""


def next_try(task: Task) -> str | None:
    """When its backoff ends, if its last try failed."""
    is_backoff = task.state == "queued" and task.changed_kind == "fail"
    due_ms = task.parking.not_before_ms if task.parking and is_backoff else None
    return None if due_ms is None else format_time(due_ms)


def need_in_words(need: str) -> str:
    return _MARKERS.get(need) or quoted(need, _QUOTED_CHARS)


def lock_in_words(state: State, lock: Task, now_ms: int) -> str:
    if state.running_locks.get(lock.label):
        end = "" if lock.until_ms > now_ms else ", but that lease has run out"
        return f"held by {state.who(lock.holder)} until {lock.until}{end}"
    if lock.state not in ("queued", "running"):
        return f"{lock.state}, so nobody can take it"
    held = (name_of(label) for label, holds in state.running_locks.items() if holds)
    other = next((each for each in held if overlap(each, name_of(lock.label))), None)
    return "free" if other is None else f"free, but it overlaps {quoted(other)}, which is held"


def each_key_first(runs: Sequence[Entry]) -> list[Entry]:
    """So that a list which is cut short still shows everybody who ran the task."""
    firsts = {each.key: each.index for each in reversed(runs)}
    return sorted(runs, key=lambda each: firsts[each.key] != each.index)


def denials_of(state: State) -> dict[str, list[Entry]]:
    """By label. A denial can fail a gate even if it came too late to stop its task."""
    denials: dict[str, list[Entry]] = {}
    for answer in state.history.of_kind("approval"):
        if answer.is_denial:
            denials.setdefault(answer.body["task"], []).append(answer)
    return denials


def untold_denials(task: Task, status: str, entries: Iterable[Entry]) -> list[Entry]:
    """Those that its status leaves out: any of a done task, and an approver's late one."""
    denials = () if status in ("denied", "cancelled") else (e for e in entries if e.is_denial)
    return [each for each in denials if task.state == "done" or each.key in task.approvers]


def denial_in_words(state: State, denial: Entry) -> str:
    return f"denied by {state.who(denial.key)}{said(state, denial)}"


class _Words:
    def __init__(self, state: State, task: Task, now_ms: int) -> None:
        self._state, self._task, self._now_ms = state, task, now_ms
        self._last = state.history[task.changed_index]

    def of(self, condition: str) -> tuple[str, int]:
        """The condition in words, and since when it has held."""
        state, task = self._state, self._task
        since_ms = self._last.at_ms
        if task.state == "running":
            text = self._running()
            is_live = task.until_ms > self._now_ms
            since_ms = state.history[task.won_index].at_ms if is_live else task.until_ms
        elif task.terms and task.is_denied:
            answer = state.history[task.terms.answer_index]
            text, since_ms = denial_in_words(state, answer), answer.at_ms
        else:
            text = "; ".join(self._queued()) if task.state == "queued" else self._ended()
        if task.state != "done" and (late := closing_entry(state, task)):
            ran = f"{state.who(late.key)} has done it, in entry {late.index}"
            if condition == "done-late":
                still = "it is queued again" if task.state == "queued" else text
                return f"done late: {ran}, but {still}", late.at_ms
            text += f"; {ran}"
        return text, since_ms

    def _running(self) -> str:
        task = self._task
        held = f"held by {self._state.who(task.holder)} until {task.until}"
        if task.until_ms > self._now_ms:
            is_retry = task.movable and 1 < task.tries <= task.max_attempts
            return held + f", on try {task.tries} of {task.max_attempts}" * is_retry
        if task.may_run_again:
            return f"lease expired: it was {held}, and a worker may take it over"
        return f"in doubt: it was {held}, and has no receipt"

    def _ended(self) -> str:
        state, task, last = self._state, self._task, self._last
        by = state.who(last.key)
        if task.state == "cancelled":
            doubt = f"; {state.who(task.holder)} may have run it" if task.may_have_run else ""
            return f"cancelled by {by}{said(state, last)}{doubt}"
        if last.kind == "resolve":
            return f"resolved by hand as done, by {by}{said(state, last)}"
        text = {
            "done": f"done by {by}",
            "result-lost": f"done by {by}, but its result was lost",
            "stood-down": f"in doubt: {by} found that another claim may have started it",
            "unsure": f"in doubt: it was cut off under {by}",
            "fail": f"failed under {by}",
        }[str(task.ending)]
        steps = [each.label for each in steps_at_fault(state, task)] if last.kind == "fail" else []
        return (
            text
            + said(state, last)
            + (f"; at its step {self._with_states(steps)}" if steps else "")
        )

    def _queued(self) -> Iterator[str]:
        state, task, last = self._state, self._task, self._last
        waits = waits_of(self._state, task, self._now_ms)
        yield from [text for each in waits for text in self._wait(each)] or ["ready"]
        if last.kind == "fail":
            yield f"try {task.tries} of {task.max_attempts} failed{said(state, last)}"
        elif last.kind == "resolve":
            yield f"requeued by {self._state.who(last.key)}{said(state, last)}"

    def _wait(self, code: str) -> Iterator[str]:
        state, task = self._state, self._task
        if code == "not-needed":
            yield f"not needed: it is a step of {self._with_states([str(task.step_of)])}"
        elif code in ("blocked", "after"):
            yield from self._obstacles(code)
        elif code == "approval":
            yield self._approval()
        elif code == "not-before":
            yield f"not before {task.not_before}"
        elif code == "parked" and (due := next_try(task)):
            yield f"next try at {due}"
        elif code == "parked" and task.parking:
            due_ms, awaited = task.parking.not_before_ms, task.parking.wakes_on
            until = "" if due_ms is None else f" until {format_time(due_ms)}"
            on = f" on {self._with_states(awaited)}" if awaited else ""
            yield f"parked{until}{',' if until and on else ''}{on}"
        elif code == "queued-for":
            yield f"queued for {state.who(task.assignee)}"
        elif needs := [each for each in task.needs if each not in _MARKERS]:
            yield f"needs a worker that can {_some(needs, quoted, ' and ')}"
        elif state.is_due(task, self._now_ms):
            yield "no worker takes it: it starts when its caller comes back"

    def _obstacles(self, code: str) -> Iterator[str]:
        state, task = self._state, self._task
        passed = ("done",) if code == "after" else ("done", "queued", "running")
        labels = [
            label
            for label, each in zip(task.after, map(state.tasks.get, task.after), strict=True)
            if each is None or each.is_denied or each.state not in passed
        ]
        if labels:
            yield f"after {self._with_states(labels)}"
        if (
            code == "blocked"
            and task.assignee
            and "work" not in state.members.scopes(task.assignee)
        ):
            yield f"queued for {state.who(task.assignee)}, who may not work here"

    def _approval(self) -> str:
        state, task = self._state, self._task
        if doubted := state.doubted_approver(task):
            return f"its approval rests on {state.who(doubted)}, whose key may be a thief's"
        if able := able_approvers(state, task):
            return f"waiting for approval from {_some(able, state.who, ' or ')}"
        names = _some(task.approvers, state.who, " and ")
        cause = f"{names} may not write here" if names else "`approvers` is malformed"
        return f"waiting for an approval that nobody can give, as {cause}"

    def _with_states(self, labels: Sequence[str]) -> str:
        def with_status(label: str) -> str:
            state, now_ms = self._state, self._now_ms
            if (task := state.tasks.get(label)) and task.is_lock:
                return f"the lock {quoted(name_of(label))}"
            reason = REASONS[reason_of(state, label, now_ms)] if task else None
            return f"{quoted(label)} ({reason.status if reason else 'missing'})"

        return _some(labels, with_status, ", ")


def _some(items: Sequence[str], show: Callable[[str], str], joint: str) -> str:
    more = [f"{len(items) - _NAMED:,} more"] if len(items) > _NAMED else []
    return joint.join([*map(show, items[:_NAMED]), *more])
