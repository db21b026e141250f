"""A board's accepted entries, with the indexes by which each question costs only its answer."""

from bisect import bisect_right
from collections.abc import Iterator, MutableMapping
from hashlib import sha256
from itertools import chain
from uuid import UUID

from boardkit.format.kinds import KINDS, TASK_KINDS
from boardkit.format.series import Series
from boardkit.state.entries import Entry
from boardkit.state.store import Store
from boardkit.state.tasks import Task

LOST_KINDS = ("x-lost-done", "x-lost-fail")
_TAG_CHARS = 18


def lost_run_id(label: str, receipt_id: str) -> str:
    """It begins alike for all of one task, since on a private board the label is in the box."""
    return _tag(label) + receipt_id[_TAG_CHARS:]


def _tag(label: str) -> str:
    return str(UUID(bytes=sha256(f"lost {label}".encode()).digest()[:16], version=4))[:_TAG_CHARS]


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries: Series[Entry | None] = store.series("entries", Entry)
        self._latest: MutableMapping[str, int] = store.table("latest-entries", int)
        self._posts: MutableMapping[str, int] = store.table("posts", int)
        self._by_kind: dict[str, Series[int]] = {}
        #: Of every task but the locks, in the order they were added.
        self.labels: Series[str] = store.series("task-labels", str)
        #: The state of each task that is neither done nor cancelled.
        self.unfinished: MutableMapping[str, str] = store.table("unfinished", str)
        self.counts: dict[str, int] = store.record("state-counts", dict[str, int])

    def add(self, entry: Entry, task: Task | None) -> None:
        """`task` is the one that the entry is about, if that exists."""
        if topic := _topic(entry):
            entry.previous, self._latest[topic] = self._latest.get(topic), entry.index
        for _ in range(len(self._entries), entry.index):
            self._entries.append(None)  # A frame that completed no entry.
        self._entries.append(entry)
        self._indexes_of(entry.kind).append(entry.index)
        if entry.kind == "post":
            self._posts.setdefault(entry.id, entry.index)
        elif task and entry.effective and entry.kind in TASK_KINDS and not task.is_lock:
            self._count(task, is_new=entry.kind == "task")

    def get(self, index: int) -> Entry | None:
        return self._entries[index] if 0 <= index < len(self._entries) else None

    def __getitem__(self, index: int) -> Entry:
        """For an index that the state itself has given."""
        entry = self._entries[index]
        assert entry
        return entry

    def after(self, index: int = -1) -> Iterator[Entry]:
        return filter(None, map(self.get, range(max(index + 1, 0), len(self._entries))))

    def newest_first(self) -> Iterator[Entry]:
        return filter(None, map(self.get, reversed(range(len(self._entries)))))

    def of_kind(self, kind: str, after: int = -1, *, newest_first: bool = False) -> Iterator[Entry]:
        indexes = self._indexes_of(kind)
        places = range(bisect_right(indexes, after), len(indexes))
        found = (self[indexes[at]] for at in (places[::-1] if newest_first else places))
        return (entry for entry in found if entry.kind == kind)

    # These four give the newest first.

    def of_task(self, label: str) -> Iterator[Entry]:
        return self._on(f"task {label}")

    def of_thread(self, label: str) -> Iterator[Entry]:
        return self._on(f"thread {label}")

    def starts(self, board: str | None, label: str) -> Iterator[Entry]:
        """On a guard: the starts of one task of the board that it guards."""
        return self._on(f"start {board} {label}")

    def lost_runs(self, label: str, kind: str = "x-lost-done") -> Iterator[Entry]:
        return chain(self._on(f"{kind} {label}"), self._on(f"sealed {kind} {_tag(label)}"))

    def post(self, uuid: str) -> Entry | None:
        """The first post with this id, whoever wrote it."""
        return self.get(self._posts.get(uuid, -1))

    def _on(self, topic: str) -> Iterator[Entry]:
        index = self._latest.get(topic)
        while index is not None:
            yield (entry := self[index])
            index = entry.previous

    def _indexes_of(self, kind: str) -> Series[int]:
        """Anyone can make up kinds, so those share one list."""
        name = f"kind {kind}" if kind in KINDS else "other kinds"
        if name not in self._by_kind:
            self._by_kind[name] = self._store.series(name, int)
        return self._by_kind[name]

    def _count(self, task: Task, is_new: bool) -> None:
        if is_new:
            self.labels.append(task.label)
        else:
            # Of the finished tasks, only a cancelled one can change again.
            self.counts[self.unfinished.pop(task.label, "cancelled")] -= 1
        self.counts[task.state] = self.counts.get(task.state, 0) + 1
        if task.state not in ("done", "cancelled"):
            self.unfinished[task.label] = task.state


def _topic(entry: Entry) -> str | None:
    if entry.kind in TASK_KINDS or (entry.kind == "approval" and entry.effective):
        return f"task {entry.body['task']}"
    if entry.kind == "start" and entry.effective:
        return f"start {entry.body['board']} {entry.body['task']}"
    if entry.kind in LOST_KINDS and entry.sealed:
        return f"sealed {entry.kind} {entry.id[:_TAG_CHARS]}"
    if entry.kind in LOST_KINDS:
        return f"{entry.kind} {entry.body.get('task')}"
    return f"thread {entry.body['thread']}" if entry.kind == "post" else None
