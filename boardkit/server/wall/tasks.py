"""A wall's tasks as they stand at one time, and the order in which it lists them."""

from collections import Counter
from typing import Any

from boardkit.state.state import State
from boardkit.state.status import REASONS, TONES, reasons_of, troubles_of
from boardkit.state.why import Standing, Why, standing_of, why_of

_RANKS = {status: rank for rank, status in enumerate(TONES)}


class Tasks:
    def __init__(self, state: State, now_ms: int) -> None:
        self._state, self._now_ms = state, now_ms
        reasons = reasons_of(state, now_ms)
        self.statuses = {label: REASONS[code].status for label, code in reasons.items()}
        counts = Counter(self.statuses.values())
        self.counts = {status: counts[status] for status in TONES if counts[status]}
        self.troubles = troubles_of(state, reasons)

    def standing(self, label: str) -> Standing:
        return standing_of(self._state, label, self._now_ms)

    def why(self, label: str) -> Why:
        return why_of(self._state, label, self._now_ms)

    def step_of(self, label: str) -> str | None:
        task = self._state.tasks.get(label)
        return task.step_of if task else None

    def steps(self, label: str) -> list[str]:
        task = self._state.tasks.get(label)
        return [step.label for step in self._state.family(task)] if task else []

    def listed(self, status: str | None, wanted: str) -> list[str]:
        """Trouble first and then the newest, each task with its steps under it."""
        tops = (label for label in reversed(self.statuses) if self.step_of(label) is None)
        families = [[label, *self.steps(label)] for label in tops]
        families.sort(key=lambda family: min(_RANKS[self.statuses[each]] for each in family))
        return [
            label
            for family in families
            for label in family
            if status in (None, self.statuses[label])
            if not wanted
            or wanted in f"{label} {self.statuses[label]} {self.why(label).text}".lower()
        ]

    def runs(self, label: str) -> list[int]:
        entries = self._state.history.of_task(label)
        return sorted(each.index for each in entries if each.kind == "done")

    def saved_progress(self, label: str) -> Any:
        """The wall's tasks do not hold it."""
        saved = (
            each.payload.checkpoint for each in self._state.history.of_task(label) if each.effective
        )
        return next((each for each in saved if each is not None), None)
