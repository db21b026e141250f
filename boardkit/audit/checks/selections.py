"""Which tasks a gate is about. A selection that finds too few says so."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import translate

from boardkit.audit.checks.judge import Case, Ruling
from boardkit.format.inert import listed, quoted
from boardkit.state.patterns import Pattern
from boardkit.state.tasks import Task

Selection = Iterable[Task | Ruling]


def every_task(case: Case) -> Selection:
    return (task for task in case.state.work() if not _is_needless(case, task))


def done_tasks(case: Case) -> Selection:
    return (task for task in case.state.work() if task.state == "done")


def by_pattern(pattern: Pattern, least: int, newest: bool, case: Case) -> Selection:
    tasks, shown = matching(pattern, case), quoted(pattern.text, 200)
    labels = {task.label for task in tasks}
    counted = [task for task in tasks if labels.isdisjoint(_outer_tasks(case, task))]
    if len(counted) < least:
        found = listed([quoted(task.label, 200) for task in counted])
        few = (
            f"{least:,} tasks must match {shown}, and the board has only {len(counted):,}: {found}"
        )
        yield Ruling(pattern.text, few if tasks else f"no task matches {shown}", "not-done")
    yield from counted[-1:] if newest else tasks


def _outer_tasks(case: Case, step: Task) -> Iterator[str]:
    while step.step_of is not None:
        step = case.state.tasks[step.step_of]
        yield step.label


def by_globs(globs: Sequence[str], case: Case) -> Selection:
    required: dict[str, Task] = {}
    for glob in globs:
        if not (tasks := matching_glob(glob, case)):
            yield Ruling(glob, f"no task matches {quoted(glob)}", "not-done")
        required |= {task.label: task for task in tasks}
    yield from required.values()


def matching(pattern: Pattern, case: Case) -> list[Task]:
    tasks = case.state.tasks
    if pattern.is_literal:
        return [named] if (named := tasks.get(pattern.text)) and not named.is_lock else []
    fitting = (task for task in case.state.work() if pattern.fits(task.label))
    return [task for task in fitting if not _was_thrown_out(case, task)]


def matching_glob(glob: str, case: Case) -> list[Task]:
    named = case.state.tasks.get(glob)
    # A `*` stays special, or a task named "test-*" would stand in for all the tests.
    is_label = named and case.authority.knows_maker(named)
    if not re.search(r"[*]" if is_label else r"[*?[]", glob):
        return [named] if named and not named.is_lock else []
    fits = Pattern(glob.split("*")).fits if is_label else re.compile(translate(glob)).match
    return [
        task
        for task in case.state.work()
        if task is named or (fits(task.label) and not _was_thrown_out(case, task))
    ]


def _was_thrown_out(case: Case, task: Task) -> bool:
    """A stranger's task that we cancelled does not hold a glob back, nor does a needless step."""
    if _is_needless(case, task):
        return True
    if task.state != "cancelled" or case.authority.knows_maker(task):
        return False
    if case.authority.objection(case.state.history[task.changed_index]):
        return False
    case.passed_over[task.label] = task
    return True


def _is_needless(case: Case, step: Task) -> bool:
    """Only a key that counts can make it so, by ending its task."""
    if not case.state.is_needless(step):
        return False
    while step.state == "queued":
        step = case.state.tasks[str(step.step_of)]
    return not case.authority.objection(case.state.history[step.changed_index])
