"""A client's verified copy of a board: the reader, its place in the text, and the entries."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from copy import copy, deepcopy
from functools import partial
from hashlib import sha256
from itertools import chain, islice

from boardkit.format.frames import Frame
from boardkit.format.kinds import KINDS
from boardkit.format.scanner import Scanner
from boardkit.format.series import Series
from boardkit.format.signatures import Checker
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding
from boardkit.state.ledger import TASK_KINDS
from boardkit.state.reader import Reader, batches
from boardkit.state.store import Store
from boardkit.sync.adapter import Board, CursorLost, Page
from boardkit.sync.effects import Flow, Lock, call
from boardkit.sync.read.places import Places
from boardkit.sync.stores import Bookmark, Cache

_SIGNATURE = re.compile(r"sig=([0-9a-f]{128})\]")
_SPOILED_KEPT = 4096
_WHOLE = "whole:"


def is_about_a_task(entry: Entry) -> bool:
    return entry.kind in TASK_KINDS or (entry.kind == "approval" and entry.effective)


class Replica:
    def __init__(
        self,
        store: Store,
        pinned: str | None,
        checker: Checker,
        places: Places,
        bookmark: Bookmark | None = None,
        on_news: Callable[[str], object] = str,
    ) -> None:
        self.store, self._places, self._on_news = store, places, on_news
        self.reader = Reader(
            pinned, on_entry=self._keep, on_finding=self._heed, checker=checker, store=store
        )
        self.tree = self.reader.log.tree
        self.tasks = self.reader.ledger.tasks
        self.cursor: str | None = None
        self.suspect = False
        if bookmark:
            self.cursor, self.suspect = bookmark.cursor, bookmark.suspect
            self.reader.scanner, self.reader.route = bookmark.scanner, bookmark.route
        #: A page was cut off half way, so the state matches no cursor.
        self.torn = False
        #: How many pages have moved the cursor.
        self.pages = 0
        #: Held while the state is between two cursors, or is being saved.
        self.busy = Lock()
        self._first_pass = bookmark is None
        self._spoiled: dict[str, None] = {}

        #: By index: each entry, with the index of the one before it in its thread or task.
        self._entries: Series[tuple[Entry | None, int | None]] = store.series("entries")
        self._by_kind: dict[str, Series[int]] = {}
        self._latest: MutableMapping[str, int] = store.table("latest-entries")
        self._posts: MutableMapping[str, int] = store.table("posts")
        self.labels: Series[str] = store.series("task-labels")
        #: The state of each task that is neither done nor cancelled.
        self.unsettled: MutableMapping[str, str] = store.table("unsettled")
        self.state_counts: Counter[str] = store.record("state-counts", Counter)

    @property
    def board(self) -> str | None:
        return self.reader.opening.board

    def place(self) -> Board:
        """Where the board goes on, as far as this copy has read."""
        return self._places.at(self.reader.route.at)

    def take(self, page: Page, on_progress: Callable[[int], object] = int) -> Flow[bool]:
        """Returns whether the log grew. Other flows get turns meanwhile, so hold `busy`."""
        reader, witnessing = self.reader, self.reader.log.witnessing
        mismatches, size = witnessing.mismatches, self.tree.size
        self._places.before_page(reader)
        chunks = (yield from call(partial(self._new_part, page.chunks))) if page.whole else None
        pieces = chain.from_iterable(map(batches, chunks or page.chunks))
        try:
            # News is short as a rule. With no effect in the middle, nothing can cut it off.
            first = [] if page.whole else list(islice(pieces, 2))
            for piece in first:
                reader.feed_ahead(piece)
            if page.whole or len(first) == 2:
                while piece := (yield from call(partial(next, pieces, b""))):
                    reader.feed_ahead(piece)
                    on_progress(self.tree.size)
            reader.drain()
        except BaseException:
            self.torn = True
            raise
        if not page.whole:
            self.cursor = page.cursor
        if self._places.after_page(reader, page):
            self.cursor = None
            self.pages += 1
        self.suspect |= witnessing.mismatches > mismatches and not self._first_pass
        self._first_pass &= not page.at_tail
        return self.tree.size > size

    def save_in(self, cache: Cache) -> Flow[None]:
        def save() -> Flow[None]:
            if not self.torn:
                bookmark = Bookmark(
                    self.cursor,
                    copy(self.reader.scanner),
                    self.suspect,
                    deepcopy(self.reader.route),
                )
                yield from cache.save(self.store, str(self.board), self.tree, bookmark)

        return self.busy.around(save())

    def entry(self, index: int) -> Entry | None:
        return self._entries[index][0] if 0 <= index < len(self._entries) else None

    def known_entry(self, index: int) -> Entry:
        """For an index that the state itself has given."""
        entry = self._entries[index][0]
        assert entry
        return entry

    def entries(self, after: int = -1) -> Iterator[Entry]:
        return filter(None, map(self.entry, range(max(after + 1, 0), self.tree.size)))

    def newest_first(self, topic: str | None = None) -> Iterator[Entry]:
        """The entries of one topic, `thread LABEL`, `task LABEL` or `start BOARD LABEL`; or all."""
        if topic is None:
            yield from filter(None, map(self.entry, reversed(range(self.tree.size))))
            return
        index = self._latest.get(topic)
        while index is not None:
            yield self.known_entry(index)
            index = self._entries[index][1]

    def of_kind(self, kind: str, after: int = -1, *, newest_first: bool = False) -> Iterator[Entry]:
        indexes = self._indexes_of(kind)
        places = range(bisect_right(indexes, after), len(indexes))
        found = (self.known_entry(indexes[at]) for at in (places[::-1] if newest_first else places))
        return (entry for entry in found if entry.kind == kind)

    def post(self, uuid: str) -> Entry | None:
        """The first post with this id, whoever wrote it."""
        index = self._posts.get(uuid)
        return None if index is None else self.entry(index)

    def shows_spoiled(self, frame: Frame) -> bool:
        """Whether the board holds an altered copy of this frame."""
        return frame.signature in self._spoiled or frame.signature in self.reader.scanner.held

    def _indexes_of(self, kind: str) -> Series[int]:
        """Anyone can make up kinds, so those share one list."""
        name = f"kind {kind}" if kind in KINDS else "other kinds"
        if name not in self._by_kind:
            self._by_kind[name] = self.store.series(name)
        return self._by_kind[name]

    def _keep(self, entry: Entry) -> None:
        previous = None
        if entry.kind == "post" or is_about_a_task(entry):
            field = "thread" if entry.kind == "post" else "task"
            topic = f"{field} {entry.body[field]}"
            previous = self._latest.get(topic)
            self._latest[topic] = entry.index
        elif entry.kind == "start" and entry.effective:
            topic = f"start {entry.body['board']} {entry.body['task']}"
            previous, self._latest[topic] = self._latest.get(topic), entry.index
        for _ in range(len(self._entries), entry.index):
            self._entries.append((None, None))  # A frame that completed no entry.
        self._entries.append((entry, previous))
        self._indexes_of(entry.kind).append(entry.index)
        if entry.kind == "post":
            self._posts.setdefault(entry.id, entry.index)
        elif entry.kind in TASK_KINDS and entry.effective:
            self._count(entry)
        if entry.effective and is_about_a_task(entry):
            self._on_news(entry.body["task"])

    def _count(self, entry: Entry) -> None:
        task = self.tasks[entry.body["task"]]
        if entry.kind == "task":
            self.labels.append(task.label)
        else:
            # Of the settled tasks, only a cancelled one can change again.
            self.state_counts[self.unsettled.pop(task.label, "cancelled")] -= 1
        self.state_counts[task.state] += 1
        if task.state not in ("done", "cancelled"):
            self.unsettled[task.label] = task.state

    def _heed(self, found: Finding) -> None:
        if found.code in ("bad-signature", "damaged-frame"):
            self._note_spoiled(found.evidence[0].text or "")
        elif found.code == "foreign-frame" and not self._first_pass:
            # Another board may have taken this one's place.
            self.suspect = True

    def _note_spoiled(self, candidate: str) -> None:
        if match := _SIGNATURE.search(candidate):
            self._spoiled[match[1]] = None
            if len(self._spoiled) > _SPOILED_KEPT:
                del self._spoiled[next(iter(self._spoiled))]

    def _new_part(self, whole: Iterable[bytes]) -> Iterator[bytes]:
        """The frames of a whole text that come after those already read.

        Only frames are compared, since the page around them may change on every read.
        """
        frames = self._frames_in(whole)
        cursor = self.cursor or f"{_WHOLE}0:{sha256().hexdigest()}"
        if not cursor.startswith(_WHOLE):
            raise CursorLost
        count, digest = int(cursor.split(":")[1]), sha256()
        for _, frame in zip(range(count), frames, strict=False):
            digest.update(frame)
        if not cursor.endswith(digest.hexdigest()):
            raise CursorLost

        def rest(count: int) -> Iterator[bytes]:
            lines = []
            for frame in frames:
                digest.update(frame)
                count += 1
                lines.append(frame)
                if len(lines) == 256:
                    yield b"".join(lines)
                    lines = []
            yield b"".join(lines)
            self.cursor = f"{_WHOLE}{count}:{digest.hexdigest()}"

        return rest(count)

    def _frames_in(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        scanner = Scanner()
        for found in chain.from_iterable(map(scanner.feed, chunks)):
            if isinstance(found, Frame):
                yield f"{found.text}\n".encode()
            else:
                self._note_spoiled(found.text)
        self._note_spoiled(scanner.held)
