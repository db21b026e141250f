"""A wall's tasks as they stand at one time: their statuses, their order, and one task whole."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from boardkit.format.times import format_time
from boardkit.server.wall.state import Wall
from boardkit.state.entries import Entry
from boardkit.state.tasks import Task
from boardkit.state.why import Explainer
from boardkit.views.html.standing import TONES, Standing, standing_of

_RANKS = {status: rank for rank, status in enumerate(TONES)}


class Tasks:
    def __init__(self, wall: Wall, now_ms: int) -> None:
        self._wall = wall
        self.explainer = Explainer(wall.reader, wall.history.entry, now_ms)
        self.by_label = wall.reader.ledger.tasks
        self.statuses = {label: self._status(task) for label, task in self.by_label.items()}
        counts = Counter(self.statuses.values())
        self.counts = {status: counts[status] for status in TONES if counts[status]}
        self._steps: dict[str | None, list[Task]] = {}
        for task in self.by_label.values():
            parent = self.explainer.step_of(task)
            self._steps.setdefault(parent.label if parent else None, []).append(task)

    def standing(self, task: Task) -> Standing:
        return standing_of(task, self.explainer, self._wall.history)

    def listed(self, status: str | None, wanted: str) -> list[Task]:
        """Trouble first and then the newest, each task with its steps under it."""
        families = [[task, *self.steps(task)] for task in reversed(self._steps.get(None, []))]
        families.sort(key=lambda family: min(_RANKS[self.statuses[t.label]] for t in family))
        return [
            task
            for family in families
            for task in family
            if status in (None, self.statuses[task.label])
            and (not wanted or wanted in " ".join((task.label, *self.standing(task)[:2])).lower())
        ]

    def steps(self, task: Task) -> Iterator[Task]:
        for step in self._steps.get(task.label, ()):
            yield step
            yield from self.steps(step)

    def whole(self, task: Task) -> dict[str, Any]:
        """What templates/task.html shows above the task's history."""
        history, parked_ms = self._wall.history, task.parking and task.parking.not_before_ms
        return {
            "made": history.entry(task.index),
            "last": history.entry(task.changed_index),
            "answer": None if task.approved is None else self._answer(task),
            "failure": self._latest(task, "error", "fail"),
            "saved": self._latest(task, "checkpoint", "renew", "release"),
            "runs": history.runs.get(task.label, []),
            "parked_until": format_time(parked_ms) if parked_ms else None,
        }

    def _answer(self, task: Task) -> Entry | None:
        return self._wall.history.entry(task.terms.answer_index) if task.terms else None

    def _latest(self, task: Task, field: str, *kinds: str) -> Any:
        history = self._wall.history
        for entry in map(history.entry, reversed(history.by_task[task.label])):
            if entry.effective and entry.kind in kinds and entry.body.get(field) is not None:
                return entry.body[field]
        return None

    def _status(self, task: Task) -> str:
        """Most of a large board's tasks are done, and then only an entry changes their status."""
        known = self._wall.done_statuses
        if task.state == "done" and task.label not in known:
            known[task.label] = self.standing(task).status
        return known.get(task.label) or self.standing(task).status
