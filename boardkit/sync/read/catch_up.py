"""Catch up with the board, wait for it to change, and stop if it was rewritten."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from typing import NamedTuple

from boardkit.errors import (
    BoardBehind,
    BoardMissing,
    BoardUnreachable,
    HistoryRewritten,
    StorageError,
    WrongBoard,
)
from boardkit.sync.adapter import CursorLost, Page, Transient
from boardkit.sync.effects import Await, Flow
from boardkit.sync.read.losses import in_words, lost_tasks
from boardkit.sync.read.pages import read_page, read_to_tail
from boardkit.sync.read.places import missing_place
from boardkit.sync.read.replica import Replica
from boardkit.sync.retries import Backoff, Deadline, bounded
from boardkit.sync.session import Session

LONGEST_WAIT_SECONDS = 25.0
_WAIT_SLACK_SECONDS = 1.0
_MOST_READS = 3
# A stranger can sign a false `seen`, so rereading is held to a small share of the time.
_REREAD_GAP_SECONDS = 10.0
_REREAD_GAP_FACTOR = 10
FORGET_ADVICE = (
    "Stop the workers, and settle what it has lost before any task runs again. `boardkit forget`"
    " accepts the board as it is now, and keeps a list of that."
)


class _Behind(NamedTuple):
    """The board showed only the start of our log."""

    shown: Replica
    #: How long it took to find out, which is also how long to leave it before asking again.
    seconds: float


def catch_up(session: Session, deadline: Deadline) -> Flow[None]:
    """Return once the replica holds all that the board held when this began."""
    began = session.reading.reads
    behind = yield from _read_to_tail(session, deadline, began)
    # Reading the same short log again is no progress.
    backoff = Backoff(Deadline(session.host, deadline.left))
    while behind is not None:
        shown = behind.shown
        if (yield from backoff.pause(behind.seconds)):
            try:
                behind = yield from _read_to_tail(session, deadline, began)
                continue
            except BoardMissing:
                raise
            except BoardUnreachable:
                pass  # Time ran out in the middle of asking again.
        raise BoardBehind(
            f"{session.board.shown} shows only {shown.tree.size} of the {session.notes.head.size}"
            " frames that were read there before: it is a replica that lags, or it was cut short"
            + (yield from _losses(session, shown)),
            FORGET_ADVICE,
        )


def read_afresh(session: Session) -> Flow[None]:
    """As `catch_up`, but from the start, which alone shows a change to old text."""
    session.replica.suspect, session.reading.next_reread_at = True, -math.inf
    yield from catch_up(session, session.deadline())


def _read_to_tail(session: Session, deadline: Deadline, began: int) -> Flow[_Behind | None]:
    while True:
        _raise_if_halted(session)
        try:
            if not _wants_reread(session):
                if session.reading.fresh_as_of > began:
                    return None
                yield from _read_or_share(session, deadline)
                continue
        except CursorLost:
            pass
        if behind := (yield from _reread(session, deadline)):
            return behind


def _read_or_share(session: Session, deadline: Deadline) -> Flow[None]:
    """Flows that pile up behind a few reads are all served by the next one."""
    reading = session.reading
    # On a board that settles late, a claimant must not be kept from looking.
    if reading.under_way >= _MOST_READS and deadline.left and not session.board.settle:
        size = session.replica.tree.size
        yield Await(reading.read_ended, deadline.left)
        if session.replica.tree.size > size:
            deadline.restart()
        return
    reading.under_way += 1
    try:
        yield from _read_on(session, deadline)
    finally:
        reading.under_way -= 1
        reading.read_ended.fire()


def was_read_within(session: Session, seconds: float) -> bool:
    is_recent = session.host.monotonic() - session.reading.fresh_at < seconds
    return is_recent and not (session.halted or session.replica.torn)


def wait_for_change(session: Session, seconds: float) -> Flow[None]:
    """Catch up, after waiting at most `seconds` for news. It may return early with none."""
    reading = session.reading
    if reading.is_waiting and not session.halted:
        patience = Deadline(session.host, seconds)
        yield Await(reading.waited, seconds)
        if not patience.left or session.halted:
            yield from catch_up(session, session.deadline())
        return
    reading.is_waiting = True
    try:
        yield from _wait_on_the_board(session, seconds)
    finally:
        reading.is_waiting = False
        reading.waited.fire()


def _wait_on_the_board(session: Session, seconds: float) -> Flow[None]:
    size, asked = session.replica.tree.size, Deadline(session.host, seconds)
    if (
        session.board.waits
        and not session.board.settle
        and session.is_sound()
        and not session.halted
    ):
        wait = min(seconds, LONGEST_WAIT_SECONDS)
        began, board = session.host.monotonic(), session.board
        try:
            yield from _read_on(session, Deadline(session.host, wait + _WAIT_SLACK_SECONDS), wait)
            # A board that answers at once with nothing is polled like one that cannot wait.
            waited = session.host.monotonic() - began >= wait / 2
            is_whole = session.board is board and not _wants_reread(session)
            if (waited or session.replica.tree.size > size) and is_whole:
                return
        except Transient as trouble:
            session.reading.poll_seconds = max(
                session.reading.poll_seconds, trouble.retry_after or 0
            )
        except CursorLost:
            pass
    if session.replica.tree.size == size and not session.halted:
        pause = session.reading.poll_seconds * (1 + session.host.random() / 4)
        session.reading.poll_seconds = min(
            session.reading.poll_seconds * 1.5, session.board.poll_seconds[1]
        )
        yield Await(session.changed, min(pause, asked.left))
    yield from catch_up(session, session.deadline())


def wait_until(session: Session, condition: Callable[[], object], seconds: float) -> Flow[bool]:
    """Follow the board until the condition holds. Returns False if time ran out first."""
    patience = Deadline(session.host, seconds)
    while not condition():
        if not patience.left:
            return False
        yield from wait_for_change(session, patience.left)
    return True


def _raise_if_halted(session: Session) -> None:
    if session.halted:
        raise copy(session.halted)


def _wants_reread(session: Session) -> bool:
    due = session.replica.suspect and session.host.monotonic() >= session.reading.next_reread_at
    return due or not (session.is_intact() if session.reading.owes_head else session.is_sound())


@contextmanager
def _minding_what_was_there(session: Session) -> Iterator[None]:
    try:
        yield
    except BoardMissing as missing:
        if session.board is not session.home:
            raise missing_place(missing) from None
        if session.notes.board is None:
            raise
        raise BoardMissing(
            f"{missing.message}, though it held board {session.notes.board} before",
            "Check the address; `boardkit init` starts a new board there.",
        ) from None


def _take(session: Session, replica: Replica, page: Page) -> Flow[bool]:
    _raise_if_halted(session)
    try:
        return (yield from replica.take(page, session.progress.reached))
    finally:
        if page.at_tail or replica.torn:
            session.checker.rest()
            session.progress.rest()
        else:
            session.progress.reached(replica.tree.size)


def _read_on(session: Session, deadline: Deadline, wait: float = 0) -> Flow[None]:
    """Read one page from the cursor."""
    replica, reading = session.replica, session.reading
    yield from replica.busy.until_free()
    board = replica.place()
    pages, cursor, size = replica.pages, replica.cursor, replica.tree.size
    reading.reads = number = reading.reads + 1
    trail = reading.trail.copy()
    with _minding_what_was_there(session):
        page = yield from (
            bounded(board, board.read(cursor, wait), deadline, deadline.seconds)
            if wait
            else read_page(board, cursor, deadline, on_look=session.claims.see)
        )

    def take() -> Flow[None]:
        # If another flow has moved the cursor meanwhile, this page overlaps what that one took.
        rest = page if replica.pages == pages else None
        leaves_trail = board.settle and not page.whole and replica.place() is board
        if leaves_trail and not rest:
            rest = reading.trail.rest_of(page, trail)
        if session.replica is replica and rest and not replica.torn:
            if leaves_trail:
                reading.trail.add(b"".join(rest.chunks))
            try:
                yield from _take(session, replica, rest)
            finally:
                replica.pages += replica.cursor != cursor
        elif page.cursor is None or page.cursor != replica.cursor:
            return
        if page.at_tail and session.replica is replica and replica.place() is board:
            reading.fresh_as_of = max(reading.fresh_as_of, number)
            reading.fresh_at = session.host.monotonic()

    # If the cache is damaged, the replica is now torn, and will be read afresh.
    with suppress(StorageError):
        yield from deadline.not_counting(replica.busy.around(take()))
        if replica.tree.size > size:
            deadline.restart()  # Whichever flow took the page, the board is making progress.
        if session.replica is replica and replica.pages != pages and not replica.torn:
            yield from deadline.not_counting(session.advance())
        reading.owes_head &= reading.fresh_as_of < number


def _reread(session: Session, deadline: Deadline) -> Flow[_Behind | None]:
    """Read from the start, and go on from that copy if it still holds our head."""
    began, reading = session.host.monotonic(), session.reading
    reading.next_reread_at = began + _REREAD_GAP_SECONDS
    fresh, known = session.blank_replica(), None
    # Another flow may meanwhile read further than this copy has got.
    while known is None or fresh.tree.size < session.notes.head.size != known:
        known = session.notes.head.size
        reading.reads = number = reading.reads + 1
        try:
            with _minding_what_was_there(session):
                take = partial(_take, session, fresh)
                yield from read_to_tail(
                    fresh.place, fresh.cursor, deadline, take, on_look=session.claims.see
                )
        except CursorLost:
            return _Behind(fresh, session.host.monotonic() - began)

    seconds = session.host.monotonic() - began
    reading.next_reread_at += seconds * _REREAD_GAP_FACTOR
    if fresh.tree.extends(session.notes.head):
        session.replica, reading.owes_head = fresh, False
        reading.fresh_as_of = max(reading.fresh_as_of, number)
        yield from deadline.not_counting(session.advance())
        return None
    if _is_only_behind(session, fresh):
        return _Behind(fresh, seconds)
    session.replica.suspect = True
    yield from session.halt((yield from _rewritten(session, fresh)))
    _raise_if_halted(session)
    return None


def _is_only_behind(session: Session, fresh: Replica) -> bool:
    if not fresh.place().may_lag or fresh.tree.size >= session.notes.head.size:
        return False
    if fresh.board is None:
        return fresh.other_board is None
    if session.is_sound():
        return session.replica.tree.extends(fresh.tree.head())
    return not fresh.witnessing.mismatches


def _losses(session: Session, shown: Replica) -> Flow[str]:
    lost = yield from lost_tasks(session, shown)
    return f". It has lost entries of these tasks: {in_words(lost)}" if lost else ""


def _rewritten(session: Session, fresh: Replica) -> Flow[HistoryRewritten]:
    other = fresh.other_board if fresh.board is None else None
    now = f"board {other}" if other else f"head {fresh.tree.head()}"
    return HistoryRewritten(
        f"{session.board.shown} was rewritten: it had board {session.notes.board} at head"
        f" {session.notes.head}, and now shows {now}, which does not extend that"
        + (yield from _losses(session, fresh)),
        FORGET_ADVICE,
    )


def ready_to_read(session: Session, deadline: Deadline) -> Flow[None]:
    yield from catch_up(session, deadline)
    if session.replica.board is None:
        raise no_board(session)


def no_board(session: Session) -> WrongBoard:
    shown, other = session.board.shown, session.replica.other_board
    remarks = " ".join(session.board.remarks)
    if other:
        return WrongBoard(f"{shown} holds board {other}, not the pinned {session.pinned}")
    if session.pinned:
        return WrongBoard(f"{shown} does not hold the pinned board {session.pinned}", remarks)
    return WrongBoard(
        f"nobody has opened a board at {shown}",
        remarks or "Check the address, or open one with `boardkit init`.",
    )
