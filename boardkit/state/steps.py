"""Which task a task is a step of (format, section 7, "Steps")."""

import struct
from bisect import bisect_left
from collections.abc import Iterator, Mapping

from boardkit.state.store import Store
from boardkit.state.tasks import Task
from boardkit.state.terms import RUN_ONLY

# A task's index and an attempt; then where that attempt's claim won, where it left, and its key.
_ATTEMPT = struct.Struct("<II")
_HOLDING = struct.Struct("<II32s")


class Steps:
    def __init__(self, store: Store, tasks: Mapping[str, Task]) -> None:
        self._tasks = tasks
        #: A task itself knows only its latest claim.
        self._earlier = store.packed_table("earlier-claims", _ATTEMPT.size, _HOLDING.size)

    def remember_claim(self, task: Task, index: int) -> None:
        """The claim at `index` is about to replace the task's latest."""
        if task.holder:
            left = index if task.state == "running" else task.left_index
            holding = _HOLDING.pack(task.won_index, left, bytes.fromhex(task.holder))
            self._earlier[_ATTEMPT.pack(task.index, task.attempt)] = holding

    def place(self, new: Task, seen: int) -> None:
        label = new.label[:-1] if RUN_ONLY in new.needs else ""
        while label := label.rpartition("/")[0]:
            parent = self._tasks.get(label)
            if parent and self._holder_at(parent, min(seen, new.index)) == new.maker:
                new.step_of, new.step_before, parent.last_step = label, parent.last_step, new.label
                return

    def of(self, task: Task) -> Iterator[Task]:
        """Its own steps, the latest first."""
        label = task.last_step
        while label is not None:
            yield (step := self._tasks[label])
            label = step.step_before

    def is_needless(self, task: Task) -> bool:
        while task.state == "queued" and task.step_of is not None:
            task = self._tasks[task.step_of]
            if task.state in ("done", "cancelled"):
                return True
        return False

    def _holder_at(self, task: Task, size: int) -> str | None:
        """Who held the task after the log's first `size` frames."""
        if task.won_index < size:
            return task.holder if task.state == "running" or task.left_index >= size else None

        def holding(attempt: int) -> tuple[int, int, bytes]:
            return _HOLDING.unpack(self._earlier.get(_ATTEMPT.pack(task.index, attempt)) or b"")

        attempt = bisect_left(range(1, task.attempt), size, key=lambda each: holding(each)[0])
        if not attempt:
            return None
        _, left, key = holding(attempt)
        return key.hex() if left >= size else None
