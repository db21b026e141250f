"""The text behind a state that came from a summary: go on from its end, and fetch its frames.

A summary's cursors are only hints. Each frame that is found through one is held to the Merkle tree.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from boardkit.errors import BoardkitError, BoardUnreachable, InvalidInput
from boardkit.format.frames import Frame
from boardkit.format.merkle import Tree
from boardkit.format.scanner import Scanner
from boardkit.state.route import Relocation, Route, origin_in_marker
from boardkit.sync.adapter import Board, CursorLost, Page
from boardkit.sync.effects import Flow
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.pages import frames_in, read_to_tail, take_page
from boardkit.sync.read.places import Places
from boardkit.sync.read.replica import Replica
from boardkit.sync.retries import Deadline, persistently
from boardkit.sync.stores import FRAMES_A_MARK, Bookmark, CacheLost, Mark

# A page that is read whole may hold the whole board.
_FRAMES_AROUND = 8192
_START = Mark(0, 1, None)


class TextLost(CacheLost, BoardUnreachable):
    """An old frame cannot be had from the board just now."""


@dataclass(frozen=True, slots=True)
class Outline:
    """What a summary tells of where its frames are."""

    tree: Tree
    moves: list[Relocation]
    mark: Callable[[int], Mark | None]
    last_line: int

    def moves_before(self, index: int) -> list[Relocation]:
        return [each for each in self.moves if each.index < index]

    def marks_for(self, index: int) -> Iterator[Mark]:
        """The nearest before that frame, and then the start of its place."""
        moves = self.moves_before(index)
        start = Mark(moves[-1].index + 1, moves[-1].line + 1, None) if moves else _START
        marks = filter(
            None, map(self.mark, range(index // FRAMES_A_MARK, start.size // FRAMES_A_MARK - 1, -1))
        )
        # A mark may lie inside the frame after it.
        if nearest := next((each for each in marks if start.size < each.size < index), None):
            yield nearest
        yield start


def resumed(
    follower: Follower,
    replica_at: Callable[[Bookmark], Replica],
    outline: Outline,
    deadline: Deadline,
    most_marks: int | None = None,
) -> Flow[Replica | None]:
    """That state, read on to the tail. None if its last frame is not where it was."""
    moves, size = outline.moves, outline.tree.size
    first = yield from first_address(follower.places, moves, deadline)
    route = Route(moves, moves[-1].to if moves else None, first, has_frames=True)
    route.first_line = moves[-1].line + 1 if moves else 1
    # Where the last frame is a move, the marker in the new place shows as much.
    has_just_moved = bool(moves) and moves[-1].index == size - 1
    route.is_skipping = route.is_looking = has_just_moved
    route.has_left = bool(moves)
    _place_after(follower.places, first, moves)
    for mark in islice(outline.marks_for(size - (not has_just_moved)), most_marks):
        bookmark = Bookmark(mark.cursor, Scanner(mark.line), False, replace(route, moves=[*moves]))
        replica = replica_at(bookmark)
        replica.skips_to = None if has_just_moved else outline.last_line
        with suppress(CursorLost, *[BoardUnreachable] * bool(mark.cursor)):
            if (yield from _reads_on(follower, replica, deadline)):
                return replica
    return None


def _reads_on(follower: Follower, replica: Replica, deadline: Deadline) -> Flow[bool]:
    def take(page: Page) -> Flow[bool]:
        line = replica.scanner.line
        has_grown = yield from take_page(follower.places, replica, page, follower.progress.reached)
        if replica.skips_to is None:
            return has_grown
        page.at_tail |= replica.scanner.line > replica.skips_to
        return replica.scanner.line > line

    try:
        yield from read_to_tail(partial(follower.place_of, replica), replica.cursor, deadline, take)
        return replica.skips_to is None
    finally:
        follower.checker.rest()
        follower.progress.rest()


def first_address(places: Places, moves: list[Relocation], deadline: Deadline) -> Flow[str | None]:
    """Of the place where the board was opened. None if that is the user's own address."""
    homes = [at for at, each in enumerate(moves) if _is_home(places, each.to)]
    if not homes:
        return None
    here, address = places.home, ""
    for _ in range(homes[0] + 1):
        page = yield from _page(here, None, deadline)
        marker = next(frames_in(Scanner(), page.chunks), None)
        address = (marker and origin_in_marker(marker)) or ""
        places.check_named(address, here)
        here = places.at(address)
    return address


def _is_home(places: Places, address: str) -> bool:
    with suppress(InvalidInput):
        return places.at(address) is places.home
    return False


def _place_after(places: Places, first: str | None, moves: list[Relocation]) -> Board:
    """A summary may lead only where the board's text could."""
    here = places.at(first)
    for each in moves:
        places.check_named(each.to, here)
        here = places.at(each.to)
    return here


def old_frames(follower: Follower, outline: Outline, index: int) -> Flow[dict[int, Frame]]:
    """That frame and its neighbours, by index."""
    places, moves = follower.places, outline.moves_before(index)

    def where_it_was_written(deadline: Deadline) -> Flow[dict[int, Frame]]:
        first = yield from first_address(places, outline.moves, deadline)
        place = _place_after(places, first, moves)
        for mark in outline.marks_for(index):
            with suppress(CursorLost, *[BoardUnreachable] * bool(mark.cursor)):
                found = yield from _frames_from(place, mark, outline.tree, index, deadline)
                if index in found:
                    return found
        follower.replica.suspect = True
        return {}

    def in_an_archive(deadline: Deadline) -> Flow[dict[int, Frame]]:
        """The user's address may be one, which stands for places that are gone."""
        return _frames_from(places.home, _START, outline.tree, index, deadline)

    ways, why = [where_it_was_written, *[in_an_archive] * bool(moves)], ""
    for way in reversed(ways) if places.is_home_an_archive else ways:
        try:
            if index in (found := (yield from way(follower.deadline()))):
                places.is_home_an_archive |= way is in_an_archive
                return found
        except BoardkitError as trouble:
            why = why or trouble.message
    why = why or "it is no longer where it was"
    raise TextLost(f"entry {index} cannot be fetched from the board: {why}", "Try again.")


def _frames_from(
    place: Board, mark: Mark, tree: Tree, index: int, deadline: Deadline
) -> Flow[dict[int, Frame]]:
    scanner, cursor, following = Scanner(mark.line), mark.cursor, mark.size
    found: dict[int, Frame] = {}
    while True:
        page, before = (yield from _page(place, cursor, deadline)), following
        for frame in frames_in(scanner, page.chunks):
            if following == mark.size and mark.cursor:
                following += not tree.has_leaf(following, frame.hash) and tree.has_leaf(
                    following + 1, frame.hash
                )
            if tree.has_leaf(following, frame.hash):
                if following > index - _FRAMES_AROUND:
                    found[following] = frame
                if (following := following + 1) > index + _FRAMES_AROUND:
                    return found
        if following > index or page.at_tail or page.whole:
            return found
        if following > before:
            deadline.restart()
        cursor = page.cursor


def _page(place: Board, cursor: str | None, deadline: Deadline) -> Flow[Page]:
    """Old text has settled long ago."""
    return persistently(place, partial(place.read, cursor), deadline)
