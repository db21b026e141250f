"""Which tasks a gate is about. A selection that finds too few says so."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import translate

from boardkit.audit.checks.judge import Case, Ruling
from boardkit.format.inert import quoted
from boardkit.state.patterns import Pattern
from boardkit.state.tasks import Task

Selection = Iterable[Task | Ruling]
_LISTED = 10


def every_task(case: Case) -> Selection:
    return (task for task in case.state.tasks.values() if not _is_needless(case, task))


def done_tasks(case: Case) -> Selection:
    return (task for task in case.state.tasks.values() if task.state == "done")


def passed_by(gate: str, case: Case) -> Selection:
    return (case.state.tasks[label] for label in case.passed[gate])


def by_pattern(pattern: Pattern, least: int, newest: bool, case: Case) -> Selection:
    tasks, shown = matching(pattern, case), quoted(pattern.text, 200)
    if len(tasks) < least:
        found = listed([quoted(task.label, 200) for task in tasks])
        few = f"{least:,} tasks must match {shown}, and the board has only {len(tasks):,}: {found}"
        message = few if tasks else f"no task matches {shown}"
        yield Ruling(pattern.text, message, "not-done", may_pass_later=True)
    yield from tasks[-1:] if newest else tasks


def by_globs(globs: Sequence[str], case: Case) -> Selection:
    required: dict[str, Task] = {}
    for glob in globs:
        if not (tasks := matching_glob(glob, case)):
            yield Ruling(glob, f"no task matches {quoted(glob)}", "not-done", may_pass_later=True)
        required |= {task.label: task for task in tasks}
    yield from required.values()


def matching(pattern: Pattern, case: Case) -> list[Task]:
    tasks = case.state.tasks
    if pattern.is_literal:
        return [tasks[pattern.text]] if pattern.text in tasks else []
    fitting = (task for label, task in tasks.items() if pattern.fits(label))
    return [task for task in fitting if not _was_thrown_out(case, task)]


def matching_glob(glob: str, case: Case) -> list[Task]:
    named = case.state.tasks.get(glob)
    # A `*` stays special, or a task named "test-*" would stand in for all the tests.
    is_label = named and case.authority.knows_maker(named)
    fits = Pattern(glob.split("*")).fits if is_label else re.compile(translate(glob)).match
    return [
        task
        for label, task in case.state.tasks.items()
        if task is named or (fits(label) and not _was_thrown_out(case, task))
    ]


def _was_thrown_out(case: Case, task: Task) -> bool:
    """A stranger's task that we cancelled does not hold a glob back, nor does a needless step."""
    if _is_needless(case, task):
        return True
    if task.state != "cancelled" or case.authority.knows_maker(task):
        return False
    return not case.authority.objection(case.state.history[task.changed_index])


def _is_needless(case: Case, step: Task) -> bool:
    """Only a key that counts can make it so, by ending its task."""
    if not case.state.is_needless(step):
        return False
    while step.state == "queued":
        step = case.state.tasks[str(step.step_of)]
    return not case.authority.objection(case.state.history[step.changed_index])


def listed(items: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return separator.join(items[:_LISTED]) + more
