"""The accepted entries of a board, kept for a page to show."""

import marshal
from collections.abc import Iterator
from dataclasses import fields
from operator import attrgetter

from boardkit.state.entries import Entry
from boardkit.state.findings import Finding
from boardkit.state.ledger import TASK_KINDS
from boardkit.state.terms import is_approval

_FIELDS = attrgetter(*(each.name for each in fields(Entry)))


def task_named_by(entry: Entry) -> str | None:
    is_about = entry.kind in TASK_KINDS or (entry.kind == "approval" and is_approval(entry.body))
    return entry.body["task"] if is_about else None


class History:
    """Entries are packed, since parsed JSON can be many times the size of its text."""

    def __init__(self) -> None:
        #: For each label, the indexes of the entries that name it, and of its `done` entries.
        self.by_task: dict[str, list[int]] = {}
        self.runs: dict[str, list[int]] = {}
        #: The code and the label of each finding about an execution.
        self.faults: set[tuple[str, str]] = set()
        self._packed: dict[int, bytes] = {}

    def add(self, entry: Entry) -> None:
        self._packed[entry.index] = marshal.dumps(_FIELDS(entry))
        if (label := task_named_by(entry)) is not None:
            self.by_task.setdefault(label, []).append(entry.index)
            if entry.kind == "done":
                self.runs.setdefault(label, []).append(entry.index)

    def note(self, finding: Finding) -> None:
        if finding.task is not None and finding.code.endswith("-execution"):
            self.faults.add((finding.code, finding.task))

    def entry(self, index: int) -> Entry:
        return Entry(*marshal.loads(self._packed[index]))

    def __iter__(self) -> Iterator[Entry]:
        return map(self.entry, self._packed)

    def __len__(self) -> int:
        return len(self._packed)
