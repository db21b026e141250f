"""The word that a page puts beside a task: its state, unless that would mislead."""

from collections.abc import Mapping
from typing import NamedTuple

from boardkit.state.findings import who
from boardkit.state.tasks import Task
from boardkit.state.why import Explainer, Remedy
from boardkit.views.html.history import History

#: Each status, the most urgent first, with the class that colours it.
TONES = {
    **dict.fromkeys(("run twice", "run unclaimed", "run unapproved"), "error"),
    **dict.fromkeys(("in doubt", "failed"), "error"),
    **dict.fromkeys(("lease expired", "denied", "blocked", "needs approval"), "warning"),
    **dict.fromkeys(("repeated", "result lost"), "warning"),
    "running": "running",
    **dict.fromkeys(("waiting", "queued", "resolved by hand", "cancelled"), ""),
    "done": "ok",
}
_STATUS_BY_CODE = {
    "approval": "needs approval",
    "resolved": "resolved by hand",
    **dict.fromkeys(("after", "not-before", "parked"), "waiting"),
    **dict.fromkeys(("queued-for", "needs", "ready"), "queued"),
}


class Standing(NamedTuple):
    status: str
    why: str
    remedies: tuple[Remedy, ...] = ()


def standing_of(task: Task, explainer: Explainer, history: History) -> Standing:
    def has(fault: str) -> bool:
        return (f"{fault}-execution", task.label) in history.faults

    if len(runs := history.runs.get(task.label, [])) > 1:
        first, second = (who(each.name, each.key) for each in map(history.entry, runs[:2]))
        status = "repeated" if has("repeated") and not has("duplicate") else "run twice"
        return Standing(status, f"done by {first}, and again by {second}")
    why = explainer.why(task)
    remedies = why.remedies if why.is_stuck else ()
    for fault, missing in (("unclaimed", "claim"), ("unapproved", "approval")):
        if has(fault):
            text = f"run with no {missing}; {'still queued' if why.code == 'ready' else why.text}"
            return Standing(f"run {fault}", text, remedies)
    status = _STATUS_BY_CODE.get(why.code, why.code.replace("-", " "))
    if status == "queued" and why.is_stuck:
        status = "blocked"
    return Standing(status, why.text.removeprefix(f"{status}: "), remedies)


def troubles(counts: Mapping[str, int]) -> dict[str, int]:
    """The counts that a page shows beside its verdict, since failed work breaks no rule."""
    return {each: counts[each] for each in TONES if TONES[each] == "error" and counts.get(each)}
