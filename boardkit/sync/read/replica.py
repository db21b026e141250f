"""A client's verified copy of a board: the reader, its place in the text, and the entries."""

import re
from collections.abc import Callable, Iterable, Iterator
from copy import copy, deepcopy
from functools import partial
from hashlib import sha256
from itertools import chain, islice

from boardkit.format.frames import Frame
from boardkit.format.scanner import Scanner, batches
from boardkit.format.signatures import Checker
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding
from boardkit.state.state import State
from boardkit.state.store import Store
from boardkit.sync.adapter import Board, CursorLost, Page
from boardkit.sync.effects import Flow, Lock, call
from boardkit.sync.read.places import Places
from boardkit.sync.stores import Bookmark, Cache

_SIGNATURE = re.compile(r"sig=([0-9a-f]{128})\]")
_SPOILED_KEPT = 4096
_WHOLE = "whole:"


class Replica(State):
    def __init__(
        self,
        store: Store,
        pinned: str | None,
        checker: Checker,
        places: Places,
        bookmark: Bookmark | None = None,
        on_news: Callable[[str], object] = str,
    ) -> None:
        self._places, self._on_news = places, on_news
        super().__init__(
            pinned, on_entry=self._tell, on_finding=self._heed, checker=checker, store=store
        )
        self.cursor: str | None = None
        self.suspect = False
        if bookmark:
            self.cursor, self.suspect = bookmark.cursor, bookmark.suspect
            self.scanner, self.route = bookmark.scanner, bookmark.route
        #: A page was cut off half way, so the state matches no cursor.
        self.torn = False
        #: How many pages have moved the cursor.
        self.pages = 0
        #: Held while the state is between two cursors, or is being saved.
        self.busy = Lock()
        self._first_pass = bookmark is None
        self._spoiled: dict[str, None] = {}

    @property
    def board(self) -> str | None:
        return self.opening.board

    def place(self) -> Board:
        """Where the board goes on, as far as this copy has read."""
        return self._places.at(self.route.at)

    def take(self, page: Page, on_progress: Callable[[int], object] = int) -> Flow[bool]:
        """Returns whether the log grew. Other flows get turns meanwhile, so hold `busy`."""
        reader, witnessing = self, self.witnessing
        mismatches, size = witnessing.mismatches, self.tree.size
        self._places.before_page(reader)
        chunks = (yield from call(partial(self._new_part, page.chunks))) if page.whole else None
        pieces = chain.from_iterable(map(batches, chunks or page.chunks))
        try:
            # News is short as a rule. With no effect in the middle, nothing can cut it off.
            first = [] if page.whole else list(islice(pieces, 2))
            for piece in first:
                reader.begin(reader.scanner.feed(piece))
            if page.whole or len(first) == 2:
                while piece := (yield from call(partial(next, pieces, b""))):
                    reader.begin(reader.scanner.feed(piece))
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
                    copy(self.scanner),
                    self.suspect,
                    deepcopy(self.route),
                )
                yield from cache.save(self.store, str(self.board), self.tree, bookmark)

        return self.busy.around(save())

    def shows_spoiled(self, frame: Frame) -> bool:
        """Whether the board holds an altered copy of this frame."""
        return frame.signature in self._spoiled or frame.signature in self.scanner.held

    def _tell(self, entry: Entry) -> None:
        if entry.effective and (label := entry.task) is not None:
            self._on_news(label)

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
