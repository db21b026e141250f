"""A wall's tasks and locks as they stand at one time, and the order in which it lists them."""

from collections import Counter
from functools import cached_property

from boardkit.state import why
from boardkit.state.entries import Entry
from boardkit.state.locks import name_of
from boardkit.state.remedies import able_approvers
from boardkit.state.state import State
from boardkit.state.status import REASONS, TONES, reasons_of, troubles_of, waits_of
from boardkit.state.why import Standing, Why

_RANKS = {status: rank for rank, status in enumerate(TONES)}


class Tasks:
    def __init__(self, state: State, now_ms: int) -> None:
        self._state, self._now_ms = state, now_ms
        reasons = reasons_of(state, now_ms)
        self.statuses = {label: REASONS[code].status for label, code in reasons.items()}
        counts = Counter(self.statuses.values())
        self.counts = {status: counts[status] for status in TONES if counts[status]}
        self.troubles = troubles_of(state, reasons)
        locks = (task for task in state.tasks.values() if task.is_lock)
        by_name = sorted(
            locks, key=lambda t: (not state.running_locks.get(t.label), name_of(t.label))
        )
        #: The name of each, by its label. Those that are held come first.
        self.locks = {each.label: name_of(each.label) for each in by_name}
        self._denials = why.denials_of(state)

    def __contains__(self, label: str) -> bool:
        return label in self.statuses or label in self.locks

    def standing(self, label: str) -> Standing:
        return why.standing_of(self._state, label, self._now_ms)

    def why(self, label: str) -> Why:
        return why.why_of(self._state, label, self._now_ms)

    def lock(self, label: str) -> str:
        """What follows its name."""
        slot = label.split(":")[1]
        words = why.lock_in_words(self._state, self._state.tasks[label], self._now_ms)
        return f", {words}" if slot == "1" else f" (slot {slot}), {words}"

    def deniers(self, label: str) -> list[str]:
        return list(dict.fromkeys(each.key for each in self._untold(label)))

    def denials(self, label: str) -> list[str]:
        return [why.denial_in_words(self._state, each) for each in self._untold(label)]

    def _untold(self, label: str) -> list[Entry]:
        task = self._state.tasks.get(label) if label in self._denials else None
        status = self.statuses.get(label, "")
        return why.untold_denials(task, status, self._denials[label]) if task else []

    @cached_property
    def awaiting(self) -> dict[str, set[str]]:
        """For each key, the tasks that wait for an answer which it can give."""
        state = self._state
        labels: dict[str, set[str]] = {}
        for task in state.unfinished():
            is_open = task.state == "queued" and task.approved is None
            if is_open and "approval" in waits_of(state, task, self._now_ms):
                for key in able_approvers(state, task):
                    labels.setdefault(key, set()).add(task.label)
        return labels

    def step_of(self, label: str) -> str | None:
        task = self._state.tasks.get(label)
        return task.step_of if task else None

    def steps(self, label: str) -> list[str]:
        task = self._state.tasks.get(label)
        return [step.label for step in self._state.family(task)] if task else []

    def listed(self, status: str | None, approver: str | None) -> list[str]:
        """Trouble first and then the newest, each task with its steps under it."""
        tops = (label for label in reversed(self.statuses) if self.step_of(label) is None)
        families = [[label, *self.steps(label)] for label in tops]
        families.sort(key=lambda family: min(_RANKS[self.statuses[each]] for each in family))
        return [
            label
            for family in families
            for label in family
            if status in (None, self.statuses[label])
            if approver is None or label in self.awaiting.get(approver, ())
        ]

    def runs(self, label: str) -> list[int]:
        dones = [each for each in self._state.history.of_task(label) if each.kind == "done"]
        return [each.index for each in why.each_key_first(dones[::-1])]
