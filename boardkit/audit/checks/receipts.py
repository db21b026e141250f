"""Checks of how a task ended: whether, on whose word, how often, when, and who saw it."""

from collections.abc import Sequence
from itertools import islice

from boardkit.audit.checks.judge import Case, Results, Ruling, UnknownMaker, about
from boardkit.format.inert import quoted
from boardkit.format.times import format_time
from boardkit.limits import CLOCK_LEAD_SECONDS
from boardkit.state.entries import Entry
from boardkit.state.findings import who
from boardkit.state.patterns import Pattern
from boardkit.state.tasks import Task
from boardkit.state.why import why_of


def receipt_of(case: Case, task: Task) -> Entry:
    """Or the resolve, if it was closed by hand. For a task that is still open, its last change."""
    return case.state.history[task.changed_index]


def is_in(states: Sequence[str], code: str, case: Case, task: Task) -> Results:
    if task.state in states:
        return
    goes_on = task.state in ("queued", "running") and not task.is_denied
    why = why_of(case.state, task.label, case.now_ms)
    yield about(task, f"is not done ({why.status}): {why.detail}", code, goes_on)


def has_receipt(case: Case, task: Task) -> Results:
    if task.changed_kind == "resolve":
        resolve = receipt_of(case, task)
        by = who(resolve.name, resolve.key)
        yield about(task, f"was closed by hand by {by}, not by a receipt", "not-done")


def is_vouched_for(names: Sequence[Pattern], case: Case, task: Task) -> Results:
    """With no names, any key that counts will do."""
    authority, receipt = case.authority, receipt_of(case, task)
    objection = authority.objection(receipt)
    if objection or (names and not authority.is_one_of(receipt, names)):
        verb = "done" if receipt.kind == "done" else "resolved"
        by = authority.name_of(receipt) + (f", {objection}" if objection else "")
        must = f"; it must be {either(names)}" if names else ""
        yield about(task, f"was {verb} by {by}{must}", "untrusted-key")
    elif task.state == "done" and not authority.knows_maker(task):
        yield UnknownMaker(task.label)


def tell_author(case: Case, task: Task) -> Results:
    receipt = receipt_of(case, task)
    yield f"was done by {case.authority.name_of(receipt)} {when(receipt)}"


def ran_once(case: Case, task: Task) -> Results:
    """Elsewhere a second run of a `once` task is a warning, as a requeue allowed it."""
    return iter(() if task.movable else case.repeats.get(task.label, ()))


def is_fresh(most: float, case: Case, task: Task) -> Results:
    what = f"the receipt for {quoted(task.label)}"
    yield age_of(receipt_of(case, task), what, most, case.now_ms)._replace(subject=task.label)


def age_of(entry: Entry, what: str, most: float, now_ms: int) -> Ruling:
    seconds = (now_ms - entry.at_ms) / 1000
    if seconds < -CLOCK_LEAD_SECONDS:
        age = f"dated {format_time(entry.at_ms)}, in the future, so its age is unknown"
    else:
        age = f"{max(seconds, 0):,.0f} seconds old, and may be {most:,.0f}"
    code = None if -CLOCK_LEAD_SECONDS <= seconds <= most else "too-old"
    return Ruling(None, f"{what} is {age}", code, name="max-age")


def is_witnessed(least: int, case: Case, task: Task) -> Results:
    count, keys = case.authority.witnesses(receipt_of(case, task))
    saw = f"other keys that saw the receipt for {quoted(task.label)}: {count}, of {least} needed"
    if count < least:
        yield Ruling(task.label, saw, "too-few-witnesses", may_pass_later=True)
    else:
        names = map(case.state.who, islice(keys, min(least, 5)))
        yield Ruling(task.label, f"{saw}, such as {', '.join(names)}")


def when(entry: Entry) -> str:
    return f"at {format_time(entry.at_ms)}, in entry #{entry.index}"


def either(names: Sequence[Pattern]) -> str:
    return " or ".join(each.text for each in names)
