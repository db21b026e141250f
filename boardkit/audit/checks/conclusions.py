"""What a gate flag says of its tasks together, once each has been checked."""

from collections import Counter
from collections.abc import Sequence

from boardkit.audit.checks.judge import Case, Facts, Ruling, Rulings, about
from boardkit.audit.checks.receipts import age_of, receipt_of, when
from boardkit.audit.checks.selections import matching_glob
from boardkit.format.inert import quoted
from boardkit.state.findings import who
from boardkit.state.tasks import Task


def tell_required(globs: Sequence[str], case: Case, tasks: list[Task], passed: Facts) -> Rulings:
    matched = {task.label: glob for glob in globs for task in matching_glob(glob, case)}
    for task in (each for each in tasks if each.label in passed):
        receipt, glob = receipt_of(case, task), matched[task.label]
        verb = "done" if receipt.kind == "done" else "resolved as done"
        how = "" if glob == task.label else f"; it matches the glob {quoted(glob)}"
        yield about(task, f"was {verb} by {who(receipt.name, receipt.key)} {when(receipt)}{how}")


def all_closed(case: Case, tasks: list[Task], passed: Facts) -> Rulings:
    if not tasks:
        yield Ruling(None, "the board has no tasks", "not-complete")
    elif len(passed) == len(tasks):
        done = Counter(task.changed_kind for task in tasks if task.state == "done")
        yield Ruling(
            None,
            f"every task is closed: {done['done']:,} done with a receipt, {done['resolve']:,}"
            f" resolved as done by hand, {len(tasks) - done.total():,} cancelled",
        )


def tell_all(template: str, case: Case, tasks: list[Task], passed: Facts) -> Rulings:
    if len(passed) == len(tasks):
        yield Ruling(None, template.format(f"{len(tasks):,}"))


def any_to_see(case: Case, tasks: list[Task], passed: Facts) -> Rulings:
    if not tasks:
        yield Ruling(None, "there is no receipt to see", "too-few-witnesses")


def is_active(most: float, case: Case, tasks: list[Task], passed: Facts) -> Rulings:
    """With no task to ask about, `max-age` asks about the newest entry."""
    if newest := case.authority.newest_entry():
        by = who(newest.name, newest.key)
        what = f"the newest entry, the {newest.kind} #{newest.index} by {by},"
        yield age_of(newest, what, most, case.now_ms)._replace(is_final=False)
    else:
        message = "no entry by a key that counts is dated before now"
        yield Ruling(None, message, "too-old")
