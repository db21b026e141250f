"""Get a board's text, a page at a time. Everything that reads a board does it through here."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count

from boardkit.format.frames import START, Frame
from boardkit.format.scanner import Scanner, batches
from boardkit.limits import DOCUMENT_BYTES
from boardkit.state.findings import ignore
from boardkit.sync.adapter import Board, Page
from boardkit.sync.effects import Flow, Sleep, call
from boardkit.sync.read.places import Places
from boardkit.sync.read.replica import Replica
from boardkit.sync.retries import Deadline, persistently

# After this many changes of order in one read, the waiting counts against the timeout.
_FREE_WAITS = 3


@dataclass(frozen=True, slots=True)
class Sighting:
    """All that a board showed after a cursor, settled or not."""

    text: bytes
    #: The last page of it.
    page: Page
    #: Of the frames in it, unchecked.
    ids: list[str]

    @classmethod
    def of(cls, pieces: list[bytes], page: Page) -> "Sighting":
        text = b"".join(pieces)
        return cls(text, page, [each.id for each in frames_in(Scanner(), [text])])


OnSighting = Callable[[Sighting], object]


def frames_in(scanner: Scanner, chunks: Iterable[bytes]) -> Iterator[Frame]:
    pieces = chain.from_iterable(map(batches, chunks))
    return (each for piece in pieces for each in scanner.feed(piece) if isinstance(each, Frame))


def read_page(
    board: Board, cursor: str | None, deadline: Deadline, *, on_sighting: OnSighting | None = None
) -> Flow[Page]:
    """On a board that settles late, only text that has kept its place for `settle` seconds."""
    if not board.settle:
        return (yield from persistently(board, partial(board.read, cursor, 0), deadline))
    earlier: Sighting | None = None
    for waits in count():
        now = yield from look(board, cursor, deadline)
        if on_sighting:
            on_sighting(now)
        if earlier and _begins_with(now, earlier):
            return replace(earlier.page, chunks=[earlier.text])
        if old := now.page.settled:
            text = b"".join(old.chunks)
            return Page([text], old.cursor, now.page.at_tail and text == now.text)
        # A whole page has the old frames too, and its cursor begins with their number.
        if not now.text or (now.page.whole and f"{cursor}".startswith(f"whole:{len(now.ids)}:")):
            return replace(now.page, chunks=[now.text])
        earlier = now
        yield from deadline.not_counting(_pause(board)) if waits < _FREE_WAITS else _pause(board)
    raise AssertionError


def look(board: Board, cursor: str | None, deadline: Deadline) -> Flow[Sighting]:
    """Read to the tail, unless the first page has text that the board dates as settled."""
    pieces: list[bytes] = []
    while True:
        page = yield from persistently(board, partial(board.read, cursor, 0), deadline)
        old = page.settled and replace(page.settled, chunks=list(page.settled.chunks))
        page.settled = old if old and any(old.chunks) and not pieces else None
        pieces.append((yield from call(partial(b"".join, page.chunks))))
        if page.at_tail or page.settled:
            return (yield from call(partial(Sighting.of, pieces, page)))
        if START.encode() in pieces[-1] and sum(map(len, pieces)) < DOCUMENT_BYTES:
            deadline.restart()
        cursor = page.cursor


def _begins_with(later: Sighting, earlier: Sighting) -> bool:
    if later.page.whole:  # The page around the frames may change on every read.
        return later.ids[: len(ids := earlier.ids)] == ids
    return later.text.startswith(earlier.text)


def _pause(board: Board) -> Flow[None]:
    yield Sleep(board.settle)


def read_to_tail(
    place: Callable[[], Board],
    cursor: str | None,
    deadline: Deadline,
    take: Callable[[Page], Flow[object]],
    *,
    on_sighting: OnSighting | None = None,
) -> Flow[None]:
    """Give each page after the cursor to `take`, which returns whether that was progress.

    If the board moves, `take` changes the page's cursor, and `place` gives the new adapter.
    """
    while True:
        page = yield from read_page(place(), cursor, deadline, on_sighting=on_sighting)
        if (yield from deadline.not_counting(take(page))):
            deadline.restart()
        cursor = page.cursor
        if page.at_tail:
            return


def take_page(
    places: Places, replica: Replica, page: Page, on_progress: Callable[[int], object] = ignore
) -> Flow[bool]:
    """Returns whether the log grew. If the board has moved on, the page is changed to say so."""
    size = replica.tree.size
    places.before_page(replica)
    yield from replica.take(page, on_progress)
    if places.after_page(replica, page):
        replica.leave_place()
    elif page.at_tail:
        replica.reached_tail()
    return replica.tree.size > size
