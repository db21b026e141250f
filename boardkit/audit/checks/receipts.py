"""Checks of how a task ended: whether, on whose word, how often, when, and who saw it."""

from collections.abc import Sequence
from itertools import islice

from boardkit.audit.authority import NO_MEMBER
from boardkit.audit.checks.judge import Case, Results, Ruling, about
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
    """A requeue can free a task that has failed or was cancelled, so that is not final."""
    if task.state not in states:
        why = why_of(case.state, task.label, case.now_ms)
        yield about(task, f"is not done ({why.status}): {why.detail}", code, is_final=False)


def was_not_denied_its_start(case: Case, task: Task) -> Results:
    """For a gate that wants a receipt, and so will never pass."""
    if task.is_denied and case.authority.knows_maker(task) and task.step_of is None:
        why = why_of(case.state, task.label, case.now_ms)
        yield about(task, f"is not done ({why.status}): {why.detail}", "not-done")


def hides_no_failure(case: Case, task: Task) -> Results:
    """Whether the last word on a failure is no thief's."""
    entries = case.state.history.of_task(task.label) if case.state.members.doubts else ()
    acts = (each for each in entries if each.effective)
    resolve = next((each for each in acts if each.kind == "resolve"), None)
    doubt = resolve and case.authority.doubt(resolve)
    if resolve and doubt and any(each.kind == "fail" for each in acts):
        by = f"{who(resolve.name, resolve.key)}, {doubt}"
        yield about(task, f"has failed, and was resolved by {by}", "failed-task", is_final=False)


def is_beyond_doubt(case: Case, task: Task) -> Results:
    """Whether a done task rests on no thief, in any entry that acted on it or its steps."""
    state = case.state
    for each in (
        (task, *state.family(task)) if task.state == "done" and state.members.doubts else ()
    ):
        approval = each.terms.answer_index if each.terms and each.approved else None
        for entry in state.history.of_task(each.label):
            has_acted = entry.effective if entry.kind != "approval" else entry.index == approval
            if has_acted and (doubt := case.authority.doubt(entry)):
                step = "" if each is task else f" of {quoted(each.label, 200)}"
                act = f"the {entry.kind}{step} in entry #{entry.index}"
                yield about(
                    task,
                    f"rests on {act} by {who(entry.name, entry.key)}, {doubt}",
                    "untrusted-key",
                )
                return


def has_receipt(case: Case, task: Task) -> Results:
    if task.changed_kind == "resolve":
        resolve = receipt_of(case, task)
        by = who(resolve.name, resolve.key)
        yield about(task, f"was closed by hand by {by}, not by a receipt", "not-done")


def is_vouched_for(names: Sequence[Pattern], case: Case, task: Task) -> Results:
    """With no names, any key that counts will do."""
    authority, receipt = case.authority, receipt_of(case, task)
    if task.state == "done" and authority.doubt(receipt):
        return  # `is_beyond_doubt` says so.
    objection = authority.objection(receipt)
    if objection or (names and not authority.is_one_of(receipt, names)):
        verb = "done" if receipt.kind == "done" else "resolved"
        by = authority.name_of(receipt) + (f", {objection}" if objection else "")
        must = f"; it must be {either(names)}" if names else ""
        # A stranger who resolved its own task may yet be made a member.
        is_final = task.state == "done" and objection != NO_MEMBER
        yield about(task, f"was {verb} by {by}{must}", "untrusted-key", is_final=is_final)
    elif task.state == "done" and not authority.knows_maker(task):
        case.unknown_makers[task.label] = None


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
    return Ruling(None, f"{what} is {age}", code, seconds > most, "max-age")


def is_witnessed(least: int, case: Case, task: Task) -> Results:
    if task.state != "done":
        return
    count, keys = case.authority.witnesses(receipt_of(case, task))
    saw = f"other keys that saw the receipt for {quoted(task.label)}: {count}, of {least} needed"
    if count < least:
        yield Ruling(task.label, saw, "too-few-witnesses", name="min-witnesses")
    else:
        names = map(case.state.who, islice(keys, min(least, 5)))
        yield Ruling(task.label, f"{saw}, such as {', '.join(names)}", name="min-witnesses")


def when(entry: Entry) -> str:
    return f"at {format_time(entry.at_ms)}, in entry #{entry.index}"


def either(names: Sequence[Pattern]) -> str:
    return " or ".join(each.text for each in names)
