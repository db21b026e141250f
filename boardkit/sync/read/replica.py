"""One pass through a board's text: the state that it gives, and how far it has got."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from copy import copy, deepcopy
from functools import partial
from hashlib import sha256
from itertools import chain, islice
from typing import Any

from boardkit.format.frames import Frame
from boardkit.format.scanner import Damage, Scanner, batches
from boardkit.format.signatures import Checker, is_signed
from boardkit.state.findings import Finding, OnFinding, ignore
from boardkit.state.state import State
from boardkit.state.store import Store
from boardkit.sync.adapter import CursorLost, Page
from boardkit.sync.effects import Flow, Lock, call
from boardkit.sync.read.taken import TakenText
from boardkit.sync.stores import FRAMES_A_MARK, Bookmark, Cache, Mark

_SIGNATURE = re.compile(r"sig=([0-9a-f]{128})\]")
_DAMAGE_KEPT = 4096
_WHOLE = "whole:"

_Found = list[Frame | Damage]


class Replica(State):
    #: Whether signatures are still being checked as the next page is read. Then it is never saved.
    reads_ahead = False

    def __init__(
        self,
        pinned: str | None,
        store: Store,
        checker: Checker | None = None,
        bookmark: Bookmark | None = None,
        *,
        on_finding: OnFinding = ignore,
        **listeners: Any,
    ) -> None:
        super().__init__(pinned, on_finding=self._heed, checker=checker, store=store, **listeners)
        self._pass_on = on_finding
        self.cursor: str | None = None
        #: A frame has hinted that the text before it was changed.
        self.suspect = False
        if bookmark:
            self.cursor, self.suspect = bookmark.cursor, bookmark.suspect
            self.scanner, self.route = bookmark.scanner, bookmark.route
        #: A page was cut off half way, so the state matches no cursor.
        self.torn = False
        #: How many pages have moved the cursor.
        self.pages = 0
        self.taken = TakenText()
        #: Held while the state is between two cursors, or is being saved.
        self.busy = Lock()
        self._first_pass = bookmark is None
        self._marks: MutableMapping[int, Mark] = store.table("marks", Mark)
        self._marked = 0
        #: The state is ahead of the text. This is the line of the last frame that it has taken.
        self.skips_to: int | None = None
        self._spoiled: dict[str, None] = {}
        #: Of a page that is read whole: the damage that it has shown after its last frame.
        self._last_damage: Iterable[int] = ()

    @property
    def board(self) -> str | None:
        return self.opening.board

    def take(self, page: Page, on_progress: Callable[[int], object] = ignore) -> Flow[None]:
        """Other flows get turns meanwhile, so hold `busy`."""
        mismatches, has_begun = self.witnessing.mismatches, False
        pieces = chain.from_iterable(map(batches, page.chunks))
        scanned: Iterator[_Found] = (
            self._unread(pieces) if page.whole else self._scanned(self.scanner, pieces)
        )
        if self.skips_to is not None:
            scanned = map(partial(self._past_the_state, page.whole), scanned)
        elif not (page.whole or self.reads_ahead):
            self._mark()
        try:
            # News is short as a rule. With no effect in the middle, nothing can cut it off.
            first = [] if page.whole else list(islice(scanned, 2))
            has_begun = not page.whole
            for found in first:
                self.begin(found)
            if page.whole or len(first) == 2:
                while (more := (yield from call(partial(next, scanned, None)))) is not None:
                    has_begun = True
                    self.begin(more)
                    on_progress(self.tree.size)
            is_leaving = self.route.is_skipping or self.route.back_to is not None
            if page.at_tail or page.whole or is_leaving or not self.reads_ahead:
                self.drain()
        except BaseException as error:
            self.torn |= has_begun or not isinstance(error, CursorLost)
            raise
        if not page.whole:
            self.cursor = page.cursor
        self.suspect |= self.witnessing.mismatches > mismatches and not self._first_pass

    def _mark(self) -> None:
        number = self.tree.size // FRAMES_A_MARK
        if number > self._marked and self.cursor and not self.route.is_skipping:
            line = self.scanner.line + self.scanner.held.count("\n")
            self._marked, self._marks[number] = number, Mark(self.tree.size, line, self.cursor)

    def _past_the_state(self, is_whole: bool, found: _Found) -> _Found:
        """A whole page may have other text around its frames on each read."""
        if self.skips_to is None:
            return found
        for at, each in enumerate(found):
            if isinstance(each, Frame) and self._is_last(each):
                if not (is_whole or each.line == self.skips_to):
                    raise CursorLost  # A later copy of it is a replay, with new frames before it.
                self.skips_to = None
                return found[at + 1 :]
        return []

    def _is_last(self, frame: Frame) -> bool:
        return self.tree.has_leaf(self.tree.size - 1, frame.hash) and is_signed(frame)

    def reached_tail(self) -> None:
        self._first_pass = False

    def leave_place(self) -> None:
        """The text goes on at the start of another place."""
        self.cursor, self.pages = None, self.pages + 1

    def heed_text(self, piece: bytes) -> None:
        """For whoever wants the text itself. The scanner has just read this piece."""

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

    def shows_spoiled(self, frames: Iterable[Frame]) -> bool:
        """Whether the board holds only an altered copy of one of these."""
        return any(
            (each.signature in self._spoiled or each.signature in self.scanner.held)
            and not self.has_frame(each)
            for each in frames
        )

    def shows(self, frames: list[Frame]) -> bool:
        """Whether these have arrived, whole or spoiled."""
        return all(map(self.has_frame, frames)) or self.shows_spoiled(frames)

    def _heed(self, found: Finding) -> None:
        if found.code in ("bad-signature", "damaged-frame"):
            self._note_spoiled(found.evidence[0].text or "")
        elif found.code == "foreign-frame" and not self._first_pass:
            # Another board may have taken this one's place.
            self.suspect = True
        self._pass_on(found)

    def _note_spoiled(self, candidate: str) -> None:
        if match := _SIGNATURE.search(candidate):
            self._spoiled[match[1]] = None
            if len(self._spoiled) > _DAMAGE_KEPT:
                del self._spoiled[next(iter(self._spoiled))]

    def _scanned(self, scanner: Scanner, pieces: Iterable[bytes]) -> Iterator[_Found]:
        for piece in pieces:
            found = scanner.feed(piece)
            self.taken.add(piece)
            self.heed_text(piece)
            yield found

    def _unread(self, whole: Iterable[bytes]) -> Iterator[_Found]:
        """What a whole text has after the frames that were read before, which it must begin with.

        Only frames are compared, since the page around them may change on every read.
        """
        cursor = self.cursor or f"{_WHOLE}0:{sha256().hexdigest()}"
        if not cursor.startswith(_WHOLE):
            raise CursorLost
        known, count, digest = int(cursor.split(":")[1]), 0, sha256()
        scanner, told = Scanner(self.route.first_line), Counter(self._last_damage)
        last_damage = deque[int](maxlen=_DAMAGE_KEPT)
        for found in self._scanned(scanner, whole):
            new: _Found = []
            for each in found:
                if isinstance(each, Frame):
                    digest.update(each.hash + each.signature.encode())
                    count += 1
                    last_damage.clear()
                    if count == known and not cursor.endswith(digest.hexdigest()):
                        raise CursorLost
                    new += [each] if count > known else []
                elif count >= known:
                    last_damage.append(mark := hash(each.text.partition("\n")[0]))
                    told[mark] -= 1
                    new += [each] if told[mark] < 0 else []
            if new:
                yield new
        if count < known:
            raise CursorLost
        self.scanner, self._last_damage = scanner, last_damage
        self.cursor = f"{_WHOLE}{count}:{digest.hexdigest()}"
