"""The commands that free a task. Each one works when it is pasted."""

import re
import shlex
from collections.abc import Iterator
from functools import partial
from itertools import chain, takewhile
from typing import NamedTuple

from boardkit.format.inert import one_line, quoted
from boardkit.format.kinds import EVERYONE
from boardkit.format.payloads import Sealed
from boardkit.state.state import State
from boardkit.state.status import NO_LEASE_ENDS, condition_of
from boardkit.state.tasks import Task
from boardkit.state.terms import RUN_ONLY

#: So begins the error of a task whose handler no longer reaches the steps that it did.
CHANGED_CODE = "the handler has changed"
_PLAIN_BYTE = re.compile(rb"[\w ./:=@+-]")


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


def remedies_for(state: State, task: Task, now_ms: int) -> tuple[Remedy, ...]:
    found = _remedies(state, task, condition_of(state, task, now_ms), now_ms)
    # No program's argument can hold a NUL.
    return tuple(each for each in found if "\0" not in "".join(each.arguments))


def steps_at_fault(state: State, task: Task) -> list[Task]:
    """The steps that would fail the task again, each after those that would fail it."""
    faulty = (step for step in state.steps(task) if _is_at_fault(state, step))
    return [each for step in faulty for each in (*steps_at_fault(state, step), step)]


def _is_at_fault(state: State, step: Task) -> bool:
    """A failure that the handler caught is not. A later step shows that it did."""
    if condition_of(state, step, NO_LEASE_ENDS) not in ("failed", "cancelled", "denied"):
        return False
    task = state.tasks[str(step.step_of)]
    error, own_error = (state.error_of(each) for each in (task, step))
    error = None if isinstance(error, Sealed) else error
    is_blamed = error is not None and (quoted(step.label) in error or error == own_error)
    return is_blamed or state.tasks[str(task.last_step)].index < step.news_index


def was_caught(state: State, step: Task) -> bool:
    """Whether the step has failed, and its task's handler has gone on from there."""
    if step.step_of is None or step.state not in ("failed", "cancelled"):
        return False
    task, at = state.tasks[step.step_of], step.changed_index
    if condition_of(state, step, NO_LEASE_ENDS) not in ("failed", "cancelled"):
        return False
    later = takewhile(lambda each: each.index > at, state.newest_steps(task))
    return (
        task.state == "done"
        or bool(task.parking and task.parking.wakes_on and task.parking.seen > at)
        or any(each.attempt and state.history[each.index].seen > at for each in later)
    )


def _remedies(state: State, task: Task, condition: str, now_ms: int) -> Iterator[Remedy]:
    if condition == "lease-expired":
        yield _resolve("to free it at once", task, "requeue")
    elif condition in ("in-doubt", "done-late", "failed", "cancelled"):
        yield from _revivals(state, task, condition, now_ms)
    elif condition == "approval":
        yield from _answers(state, task)
    elif condition == "blocked" and state.is_blocked(task):
        for earlier in filter(None, map(state.tasks.get, task.after)):
            if earlier.state in ("failed", "cancelled"):
                revivals = _revivals(state, earlier, condition_of(state, earlier, now_ms), now_ms)
                name = quoted(earlier.label)
                yield from (each._replace(when=f"for {name}, {each.when}") for each in revivals)
                break
    elif condition in ("blocked", "queued-for"):
        yield _resolve("to let anyone take it", task, "requeue")
    is_hopeless = condition == "blocked" and state.is_blocked(task)
    is_hopeless |= condition == "approval" and not able_approvers(state, task)
    if is_hopeless or (condition in ("failed", "denied") and task.step_of is None):
        yield _resolve("to give it up", task, "cancel")


def _revivals(state: State, task: Task, condition: str, now_ms: int) -> Iterator[Remedy]:
    """For a task that no worker will take as it is."""
    if condition == "done-late":
        flags = ("--force",) if task.state == "running" and task.is_at_work(now_ms) else ()
        yield _resolve("to record that it ran", task, "done", *flags)
    elif condition == "in-doubt" or task.may_have_run:
        if not task.is_at_work(now_ms):
            yield _if_it_ran(task)
            flags = ("--force",) if task.ending == "stood-down" else ()
            yield _resolve("if it did not", task, "requeue", *flags)
    else:
        yield from _again(
            state, task, "to try again" if condition == "failed" else "to run it after all"
        )


def _again(state: State, task: Task, when: str) -> Iterator[Remedy]:
    """A step runs only when its task does, so it is that task that is tried again."""
    while task.step_of is not None:
        parent = state.tasks[task.step_of]
        if parent.state in ("done", "cancelled") or not _is_at_fault(state, task):
            return
        if parent.state != "failed":
            if was_caught(state, task):
                return
            break
        task = parent
    if task.label not in state.revivals:
        state.revivals[task.label] = tuple(_retries(state, task))
    yield from (each._replace(when=each.when or when) for each in state.revivals[task.label])


def _retries(state: State, task: Task) -> Iterator[Remedy]:
    steps = steps_at_fault(state, task)
    if any(each.approved is False for each in (task, *steps)):
        return
    if doubted := next((each for each in steps if each.may_have_run), None):
        name = quoted(doubted.label)
        yield _if_it_ran(doubted)._replace(when=f"if {name} ran, first give its result as JSON")
        yield Remedy(f"if {name} did not run", "task retry", (task.label,), ("--force",))
    elif caught := next((each for each in steps if was_caught(state, each)), None):
        when = f"to try again, though the handler has gone on since {quoted(caught.label)} failed"
        yield Remedy(when, "task retry", (task.label,), ("--force",))
    elif any(map(partial(_has_changed, state), (task, *steps))):
        yield Remedy("once the handler is corrected", "task retry", (task.label,))
        yield Remedy(
            "to start the new step all the same", "task retry", (task.label,), ("--force",)
        )
    elif _needs_other_code(state, task):
        yield Remedy("once the handler is corrected", "task retry", (task.label,))
    else:
        yield Remedy("", "task retry", (task.label,)) if steps else _resolve("", task, "requeue")


def _has_changed(state: State, task: Task) -> bool:
    return (state.error_of(task) or "").startswith(CHANGED_CODE)


def _if_it_ran(task: Task) -> Remedy:
    if task.step_of is not None:
        return _resolve("if it ran, with its result as JSON", task, "done", "--result", "JSON")
    has_caller = RUN_ONLY in task.needs
    return _resolve("if it ran" + " (--result gives its value)" * has_caller, task, "done")


def able_approvers(state: State, task: Task) -> list[str]:
    return [key for key in task.approvers if state.members.scopes(key) and _is_sound(state, key)]


def _is_sound(state: State, key: str) -> bool:
    return not state.members.may_be_a_thiefs(key, state.tree.size)


def _answers(state: State, task: Task) -> Iterator[Remedy]:
    able, members = able_approvers(state, task), state.members
    if able and not state.doubted_approver(task):
        yield from (Remedy(f"to {verb} it", verb, (task.label,)) for verb in ("approve", "deny"))
        return
    admins = (each for each in members.admins() if each != EVERYONE and _is_sound(state, each))
    if key := next(chain([] if state.was_asked_by_a_thief(task) else able, admins), None):
        yield _resolve(f"for an admin to ask {state.who(key)}", task, "requeue", "--approver", key)


def _resolve(when: str, task: Task, outcome: str, *flags: str) -> Remedy:
    return Remedy(when, "task resolve", (task.label, outcome), flags)


def _shell_word(word: str) -> str:
    if one_line(word) == word:
        return shlex.quote(word)
    # What a terminal would act on is spelled in bytes.
    data = (bytes([byte]) for byte in word.encode(errors="surrogatepass"))
    spelled = (each.decode() if _PLAIN_BYTE.match(each) else f"\\{each[0]:03o}" for each in data)
    return f"$'{''.join(spelled)}'"


def _needs_other_code(state: State, task: Task) -> bool:
    error = state.error_of(task) or ""
    return task.last_step is not None and error.startswith(("ResultLost: ", "IdConflict: "))
