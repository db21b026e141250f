"""Catch up with the board, wait for it to change, and stop if it was rewritten."""

from __future__ import annotations  # Inner functions would build theirs on every call.

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from typing import NamedTuple, TypeVar

from boardkit.errors import (
    BoardBehind,
    BoardMissing,
    BoardUnreachable,
    HistoryRewritten,
    WrongBoard,
)
from boardkit.state.entries import Entry
from boardkit.state.keyring import NotFetched
from boardkit.sync.adapter import Board, CursorLost, Page, Transient
from boardkit.sync.effects import Await, Flow
from boardkit.sync.read.blobs import fetch
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.losses import in_words, lost_tasks
from boardkit.sync.read.pages import read_page, read_to_tail, take_page
from boardkit.sync.read.places import missing_place
from boardkit.sync.read.replica import Replica
from boardkit.sync.retries import Backoff, Deadline, bounded
from boardkit.sync.stores import CacheLost

T = TypeVar("T")

LONGEST_WAIT_SECONDS = 25.0
_WAIT_SLACK_SECONDS = 1.0
_MOST_READS = 3
# A stranger can sign a false `seen`, so rereading is held to a small share of the time.
_REREAD_GAP_SECONDS = 10.0
_REREAD_GAP_FACTOR = 10
_LOST_MOVE_ADVICE = (
    "It has lost its move, and other agents may still work at the new place. Stop them all, and put"
    " its lost text back. Do not `forget` it while they run."
)
FORGET_ADVICE = (
    "Stop the workers, and settle what it has lost before any task runs again. `boardkit forget`"
    " accepts the board as it is now, and keeps a list of that."
)


class _Behind(NamedTuple):
    """The board showed only the start of our log."""

    shown: Replica
    #: How long it took to find out, which is also how long to leave it before asking again.
    seconds: float


def catch_up(follower: Follower, deadline: Deadline) -> Flow[None]:
    """Return once the replica holds all that the board held when this began."""
    began = follower.reading.reads
    if follower.first_read:
        yield from follower.reading.beginning.around(_begin(follower, deadline))
    yield from read_since(follower, deadline, began)


def _begin(follower: Follower, deadline: Deadline) -> Flow[None]:
    if follower.first_read and not follower.halted:
        yield from follower.first_read(follower, deadline)
        follower.first_read = None


def read_since(follower: Follower, deadline: Deadline, began: int) -> Flow[None]:
    """Until a read with a higher number than `began` has reached the tail."""
    behind = yield from _read_to_tail(follower, deadline, began)
    # Reading the same short log again is no progress.
    backoff = Backoff(Deadline(follower.host, deadline.left))
    while behind is not None:
        shown = behind.shown
        if (yield from backoff.pause(behind.seconds)):
            try:
                behind = yield from _read_to_tail(follower, deadline, began)
                continue
            except BoardMissing:
                raise
            except BoardUnreachable:
                pass  # Time ran out in the middle of asking again.
        raise BoardBehind(
            f"{follower.board.shown} shows only {shown.tree.size} of the {follower.notes.head.size}"
            " frames that were read there before: it is a replica that lags, or it was cut short"
            + (yield from _losses(follower, shown)),
            FORGET_ADVICE,
        )


def mending(follower: Follower, attempt: Callable[[], Flow[T]]) -> Flow[T]:
    """The boundary for what is not at hand: get it, and begin the attempt again.

    For a damaged cache the board is read afresh, and blobs are fetched from its store. So an
    attempt must be safe to repeat. One that writes has a boundary of its own inside.
    """
    was_lost, lacks, kept_open = False, list[NotFetched](), list[Entry]()
    awaited: set[str] = set()
    try:
        while True:
            try:
                return (yield from attempt())
            except NotFetched as lack:
                lacks.append(lack.with_traceback(None))
                kept_open += yield from fetch(follower.blobs, lack, follower.deadline())
            except CacheLost as lost:
                if lost.arrival and lost.message not in awaited:
                    awaited.add(lost.message)
                    yield Await(lost.arrival, math.inf)
                    continue
                if was_lost:
                    raise
                was_lost = True
                yield from catch_up(follower, follower.deadline())
    finally:
        for each in lacks:  # The store may be back for the next caller.
            for entry in each.entries:
                each.keyring.troubles.pop(entry.index, None)


def look_up(follower: Follower, question: Callable[[], T]) -> Flow[T]:
    """Ask the replica, with all the blobs that the answer needs fetched together."""

    def attempt() -> Flow[T]:
        yield from ()
        with follower.replica.fetching_together():
            return question()

    return mending(follower, attempt)


def read_afresh(follower: Follower) -> Flow[None]:
    """As `catch_up`, but from the start, which alone shows a change to old text."""
    follower.replica.suspect, follower.reading.next_reread_at = True, -math.inf
    yield from catch_up(follower, follower.deadline())


def _read_to_tail(follower: Follower, deadline: Deadline, began: int) -> Flow[_Behind | None]:
    while True:
        _raise_if_halted(follower)
        try:
            if not _wants_reread(follower):
                if follower.reading.fresh_as_of > began:
                    return None
                yield from _read_or_share(follower, deadline)
                continue
        except CursorLost:
            pass
        if behind := (yield from _reread(follower, deadline)):
            return behind


def _read_or_share(follower: Follower, deadline: Deadline) -> Flow[None]:
    """Flows that pile up behind a few reads are all served by the next one."""
    reading = follower.reading
    # On a board that settles late, a claimant must not be kept from looking.
    if reading.under_way >= _MOST_READS and deadline.left and not follower.board.settle:
        size = follower.replica.tree.size
        yield Await(reading.read_ended, deadline.left)
        if follower.replica.tree.size > size:
            deadline.restart()
        return
    reading.under_way += 1
    try:
        yield from _read_on(follower, deadline)
    finally:
        reading.under_way -= 1
        reading.read_ended.fire()


def was_read_within(follower: Follower, seconds: float) -> bool:
    is_recent = follower.host.monotonic() - follower.reading.fresh_at < seconds
    return is_recent and not follower.halted and follower.is_intact()


def wait_for_change(follower: Follower, seconds: float) -> Flow[None]:
    """Catch up, after waiting at most `seconds` for news. It may return early with none."""
    reading = follower.reading
    if reading.is_waiting and not follower.halted:
        patience = Deadline(follower.host, seconds)
        yield Await(reading.waited, seconds)
        if not patience.left or follower.halted:
            yield from catch_up(follower, follower.deadline())
        return
    reading.is_waiting = True
    try:
        yield from _wait_on_the_board(follower, seconds)
    finally:
        reading.is_waiting = False
        follower.clock_settings()
        reading.waited.fire()


def _wait_on_the_board(follower: Follower, seconds: float) -> Flow[None]:
    size, asked = follower.replica.tree.size, Deadline(follower.host, seconds)
    if (
        follower.board.waits
        and not follower.board.settle
        and follower.is_sound()
        and not follower.halted
    ):
        wait = min(seconds, LONGEST_WAIT_SECONDS)
        began, board = follower.host.monotonic(), follower.board
        try:
            yield from _read_on(follower, Deadline(follower.host, wait + _WAIT_SLACK_SECONDS), wait)
            # A board that answers at once with nothing is polled like one that cannot wait.
            waited = follower.host.monotonic() - began >= wait / 2
            is_whole = follower.board is board and not _wants_reread(follower)
            if (waited or follower.replica.tree.size > size) and is_whole:
                return
        except Transient as trouble:
            follower.reading.poll_seconds = max(
                follower.reading.poll_seconds, trouble.retry_after or 0
            )
        except CursorLost:
            pass
    if follower.replica.tree.size == size and not follower.halted:
        pause = follower.reading.poll_seconds * (1 + follower.host.random() / 4)
        follower.reading.poll_seconds = min(
            follower.reading.poll_seconds * 1.5, follower.board.poll_seconds[1]
        )
        yield Await(follower.changed, min(pause, asked.left))
    yield from catch_up(follower, follower.deadline())


def wait_until(follower: Follower, condition: Callable[[], object], seconds: float) -> Flow[bool]:
    """Follow the board until the condition holds. Returns False if time ran out first."""
    patience = Deadline(follower.host, seconds)
    while not condition():
        if not patience.left:
            return False
        yield from wait_for_change(follower, patience.left)
    return True


def _raise_if_halted(follower: Follower) -> None:
    if follower.halted:
        raise copy(follower.halted)


def _wants_reread(follower: Follower) -> bool:
    due = follower.replica.suspect and follower.host.monotonic() >= follower.reading.next_reread_at
    return due or not (follower.is_intact() if follower.reading.owes_head else follower.is_sound())


@contextmanager
def _minding_what_was_there(follower: Follower) -> Iterator[None]:
    try:
        yield
    except BoardMissing as missing:
        if follower.board is not follower.home:
            raise missing_place(missing) from None
        if follower.notes.board is None:
            raise
        raise BoardMissing(
            f"{missing.message}, though it held board {follower.notes.board} before",
            "Check the address, or restore the board. `boardkit init` starts a new one there.",
        ) from None


def _take(follower: Follower, replica: Replica, page: Page) -> Flow[bool]:
    _raise_if_halted(follower)
    try:
        return (yield from take_page(follower.places, replica, page, follower.progress.reached))
    finally:
        if page.at_tail or replica.torn:
            follower.checker.rest()
            follower.progress.rest()
        else:
            follower.progress.reached(replica.tree.size)


def _read_on(follower: Follower, deadline: Deadline, wait: float = 0) -> Flow[None]:
    def read(board: Board, cursor: str | None) -> Flow[Page]:
        if wait:
            return bounded(board, board.read(cursor, wait), deadline, deadline.seconds)
        return read_page(board, cursor, deadline, on_sighting=follower.reading.see)

    return read_by(follower, deadline, read)


def read_by(
    follower: Follower, deadline: Deadline, fetch: Callable[[Board, str | None], Flow[Page | None]]
) -> Flow[None]:
    """Take the page that `fetch` gets from the present place and cursor, if it gets one."""
    replica, reading = follower.replica, follower.reading
    yield from replica.busy.until_free()
    board = follower.place_of(replica)
    pages, cursor, size = replica.pages, replica.cursor, replica.tree.size
    reading.reads = number = reading.reads + 1
    taken_before = replica.taken.copy()
    with _minding_what_was_there(follower):
        page = yield from fetch(board, cursor)
    if page is None:
        return

    def take() -> Flow[None]:
        # If another flow has moved the cursor meanwhile, this page overlaps what that one took.
        rest = page if replica.pages == pages else None
        if not (rest or page.whole) and follower.place_of(replica) is board:
            rest = replica.taken.rest_of(page, taken_before)
        if follower.replica is replica and rest and not replica.torn:
            try:
                yield from _take(follower, replica, rest)
            finally:
                replica.pages += replica.cursor != cursor
        elif page.cursor is None or page.cursor != replica.cursor:
            return
        if page.at_tail and follower.replica is replica and follower.place_of(replica) is board:
            reading.fresh_as_of = max(reading.fresh_as_of, number)
            reading.fresh_at = follower.host.monotonic()

    # If the cache is damaged, the replica is now torn, and will be read afresh.
    with suppress(CacheLost):
        yield from deadline.not_counting(replica.busy.around(take()))
        if replica.tree.size > size:
            deadline.restart()  # Whichever flow took the page, the board is making progress.
        if follower.replica is replica and replica.pages != pages and not replica.torn:
            yield from deadline.not_counting(follower.advance())
        reading.owes_head &= reading.fresh_as_of < number


def _reread(follower: Follower, deadline: Deadline) -> Flow[_Behind | None]:
    """Read from the start, and go on from that copy if it still holds our head."""
    began, reading = follower.host.monotonic(), follower.reading
    reading.next_reread_at = began + _REREAD_GAP_SECONDS
    fresh, known = follower.new_replica(follower.cache.blank()), None
    # Another flow may meanwhile read further than this copy has got.
    while known is None or fresh.tree.size < follower.notes.head.size != known:
        known = follower.notes.head.size
        reading.reads = number = reading.reads + 1
        try:
            with _minding_what_was_there(follower):
                take = partial(_take, follower, fresh)
                yield from read_to_tail(
                    partial(follower.place_of, fresh),
                    fresh.cursor,
                    deadline,
                    take,
                    on_sighting=follower.reading.see,
                )
        except CursorLost:
            return _Behind(fresh, follower.host.monotonic() - began)

    seconds = follower.host.monotonic() - began
    reading.next_reread_at += seconds * _REREAD_GAP_FACTOR
    if fresh.tree.extends(follower.notes.head):
        follower.replica, reading.owes_head = fresh, False
        reading.fresh_as_of = max(reading.fresh_as_of, number)
        yield from deadline.not_counting(follower.advance())
        return None
    if _is_only_behind(follower, fresh):
        return _Behind(fresh, seconds)
    follower.replica.suspect = True
    yield from follower.halt((yield from _rewritten(follower, fresh)))
    _raise_if_halted(follower)
    return None


def _is_only_behind(follower: Follower, fresh: Replica) -> bool:
    if not follower.place_of(fresh).may_lag or fresh.tree.size >= follower.notes.head.size:
        return False
    if fresh.board is None:
        return fresh.other_board is None
    if follower.is_sound():
        return follower.replica.tree.extends(fresh.tree.head())
    return not fresh.witnessing.mismatches


def _losses(follower: Follower, shown: Replica) -> Flow[str]:
    lost = yield from lost_tasks(follower, shown)
    return f". It has lost entries of these tasks: {in_words(lost)}" if lost else ""


def _rewritten(follower: Follower, fresh: Replica) -> Flow[HistoryRewritten]:
    other = fresh.other_board if fresh.board is None else None
    now = f"board {other}" if other else f"head {fresh.tree.head()}"
    lost_a_move = len(fresh.route.moves) < len(follower.replica.route.moves)
    place = follower.place_of(fresh) if lost_a_move else follower.board
    return HistoryRewritten(
        f"{place.shown} was rewritten: it had board {follower.notes.board} at head"
        f" {follower.notes.head}, and now shows {now}, which does not extend that"
        + (yield from _losses(follower, fresh)),
        _LOST_MOVE_ADVICE if lost_a_move else FORGET_ADVICE,
    )


def ready_to_read(follower: Follower, deadline: Deadline) -> Flow[None]:
    yield from catch_up(follower, deadline)
    if follower.replica.board is None:
        raise no_board(follower)


def no_board(follower: Follower) -> WrongBoard:
    shown, other = follower.board.shown, follower.replica.other_board
    remarks = " ".join(follower.board.remarks)
    if other:
        return WrongBoard(f"{shown} holds board {other}, not the pinned {follower.pinned}")
    if follower.pinned:
        return WrongBoard(f"{shown} does not hold the pinned board {follower.pinned}", remarks)
    return WrongBoard(
        f"nobody has opened a board at {shown}",
        remarks or "Check the address, or open one with `boardkit init`.",
    )
