"""What a report tells of the required tasks, whatever its verdict: a pass hides nothing."""

from collections.abc import Iterable, Iterator

from boardkit.audit.checks.judge import Case
from boardkit.format.inert import listed, quoted
from boardkit.state.entries import Entry
from boardkit.state.tasks import Task
from boardkit.state.terms import approvers_in, claims_in, parking_of
from boardkit.state.why import said

_PASSED_OVER = "matches but is not required, as its maker is not known and it was cancelled"


def incidents_of(case: Case, required: Iterable[Task]) -> list[str]:
    """Of the tasks and their steps. Denials come first, and then revocations."""
    state = case.state
    required = [*required, *case.passed_over.values()]
    tasks = {each.label: each for task in required for each in (task, *state.family(task))}
    deeds = [
        entry
        for kind in ("approval", "resolve")
        for entry in state.history.of_kind(kind)
        if entry.effective and entry.task in tasks
    ]
    denials = [each for each in deeds if each.kind == "approval" and not each.body["approved"]]
    denials.sort(key=lambda each: case.authority.objection(each) is not None)
    requeues = (e for e in deeds if e.kind == "resolve" and e.body["outcome"] == "requeue")
    return [
        *(_told(case, each, "was denied") for each in denials),
        *_revocations(case, tasks.values(), deeds),
        *(_told(case, each, _requeued(case, each)) for each in requeues),
        *(
            _told(case, state.history[each.changed_index], _PASSED_OVER)
            for each in case.passed_over.values()
        ),
        *(each for task in tasks.values() for each in _unfinished_runs(case, task)),
    ]


def _told(case: Case, entry: Entry, what: str) -> str:
    by = f"{case.authority.name_of(entry)} in entry #{entry.index}"
    return f"{quoted(str(entry.task), 200)} {what} by {by}{said(case.state, entry)}."


def _requeued(case: Case, entry: Entry) -> str:
    names = listed([case.state.who(key) for key in approvers_in(entry.body)])
    return f"was requeued, with {names} as its new approvers," if names else "was requeued"


def _revocations(case: Case, tasks: Iterable[Task], deeds: list[Entry]) -> Iterator[str]:
    state, members = case.state, case.state.members
    revoked = {
        key: grant.index
        for key, grants in members.grants.items()
        for grant in grants
        if not grant.scopes and members.scopes_at(key, grant.index)
    }
    first: dict[str, tuple[str, str]] = {}
    for task in tasks if revoked.keys() - {"*"} or members.doubts else ():
        for key, verb, index in (
            (task.holder, "ran", task.won_index),
            (task.maker, "added", task.index),
        ):
            if key and (revoked.get(key, 0) > index or key in members.doubts):
                first.setdefault(key, (verb, task.label))
    for each in deeds:
        if revoked.get(each.key, 0) > each.index or each.key in members.doubts:
            verb = "resolved" if each.kind == "resolve" else "answered"
            first.setdefault(each.key, (verb, str(each.task)))
    for key, (verb, label) in first.items():
        fates = [f"was revoked in entry #{revoked[key]}"] if key in revoked else []
        if key in members.doubts:
            fates.append(f"may have been stolen since entry #{members.doubts[key]}")
        whose = f"The key of {state.who(key)}, which {verb} {quoted(label, 200)},"
        yield f"{whose} {', and '.join(fates)}."


def _unfinished_runs(case: Case, task: Task) -> Iterator[str]:
    """Each claim that won, unless it finished the task, parked it or still holds it."""
    if task.attempt <= (task.changed_kind == "done"):
        return
    entries = list(case.state.history.of_task(task.label))[::-1]
    endings = {
        (each.key, each.body.get("claim")): each
        for each in reversed(entries)
        if each.kind in ("done", "fail", "release")
    }
    for claim in (each for each in entries if each.kind == "claim" and each.effective):
        ending = endings.get((claim.key, claim.id))
        if ending is None:
            if not (task.is_held_by(claim.key, claim.id) and task.is_at_work(case.now_ms)):
                yield _told(case, claim, "was interrupted with no receipt, after a claim")
        elif ending.kind == "fail" and claims_in(ending.body, "elsewhere"):
            yield _told(case, ending, "may have run under another claim, and was given up")
        elif ending.kind == "fail":
            is_cut = ending.body.get("unsure") is True
            yield _told(case, ending, "was interrupted in a run" if is_cut else "failed in a run")
        elif ending.kind == "release":
            if not parking_of(ending.body, ending.seen):
                yield _told(case, ending, "was interrupted or not begun, and was handed back")
        elif not ending.effective:
            yield _told(case, ending, "was done too late to count")
