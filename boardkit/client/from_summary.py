"""A client's first read, where it has a summary: take that or say why not, and hold to its head."""

import logging
import os
import re
from contextlib import closing, suppress
from functools import partial
from typing import NoReturn

from boardkit.boards.summary_place import SummaryPlace
from boardkit.errors import (
    BoardkitError,
    BoardMissing,
    BoardUnreachable,
    HistoryRewritten,
    InvalidInput,
    InvalidKey,
)
from boardkit.format.frames import KEY
from boardkit.format.inert import one_line
from boardkit.limits import SUMMARY_SECONDS
from boardkit.storage.cache.rows import LazyStore
from boardkit.storage.cache.summary_file import (
    HEADING_BYTES,
    BadSummary,
    Heading,
    SummaryFile,
    check_whole,
    heading_in,
)
from boardkit.storage.cache.summary_rows import Fetch, SummaryRows
from boardkit.storage.key_files import parse_public_key, read_key_file
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.catch_up import read_since
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.losses import changed_since_parting, in_words
from boardkit.sync.read.old_text import TextLost, resumed
from boardkit.sync.read.replica import Replica
from boardkit.sync.retries import Backoff, Deadline, persistently
from boardkit.sync.stores import CacheLost

logger = logging.getLogger("boardkit")

# Loading a summary costs about as much as reading this share of its frames.
_WORTH_LOADING = 0.02


def named_signers() -> set[str]:
    """Keys in hex, OpenSSH lines, or files of either."""
    keys: set[str] = set()
    for item in re.split(r"[,\n]", os.environ.get("BOARDKIT_SUMMARY_SIGNERS", "")):
        is_file = os.path.isfile(path := os.path.expanduser(item.strip()))
        text = read_key_file(path, "the summary's signers") if is_file else item
        for line in filter(None, (each.partition("#")[0].strip() for each in text.splitlines())):
            words = line.split() if all(map(KEY.fullmatch, line.split())) else [line]
            if not all(found := [parse_public_key(each, "a summary's signer") for each in words]):
                raise InvalidKey(
                    f"BOARDKIT_SUMMARY_SIGNERS has {one_line(line, 20)}, which is no key or file",
                    "Give 64 hex digits, an ssh-ed25519 line or a .pub file, with commas between.",
                )
            keys.update(map(str, found))
    return keys


def start_of(place: SummaryPlace, deadline: Deadline) -> Flow[bytes | None]:
    file = yield from persistently(place, partial(place.get, HEADING_BYTES), deadline)
    if file is None:
        return None
    with closing(file):
        return file.read(HEADING_BYTES)


def download(
    place: SummaryPlace, heading: Heading, deadline: Deadline
) -> Flow[tuple[Heading, SummaryFile]]:
    """With its own heading, since it may have been replaced by a larger one meanwhile."""
    most = HEADING_BYTES + 2 * heading.size_bytes
    if (file := (yield from persistently(place, partial(place.get, most), deadline))) is None:
        raise BadSummary("is not there")
    try:
        heading = heading_in(file.read(HEADING_BYTES))
        yield from call(partial(check_whole, file, heading))
    except BaseException:
        file.close()
        raise
    summary = SummaryFile(file)
    if heading.board not in summary.boards or summary.boards[heading.board].head != heading.head:
        raise BadSummary("is damaged")
    return heading, summary


def trusted(follower: Follower, heading: Heading, signers: set[str]) -> Heading:
    if follower.board_id not in (None, heading.board):
        raise BadSummary(f"is of another board, {heading.board}")
    if heading.key not in signers and heading.key != getattr(follower.opener(), "key", None):
        raise BadSummary(
            f"is signed by {heading.key}, which is not our key or in BOARDKIT_SUMMARY_SIGNERS"
        )
    return heading


class FromSummary:
    """It is tried again if the board is down, but the summary is got only once."""

    def __init__(self, place: SummaryPlace, fetch: Fetch) -> None:
        self._place, self._fetch, self._signers = place, fetch, named_signers()
        self._has_looked = False
        self._heading: Heading | None = None
        self._file: SummaryFile | None = None

    def __call__(self, follower: Follower, deadline: Deadline) -> Flow[None]:
        began = follower.reading.reads
        if not self._has_looked:
            try:
                yield from deadline.not_counting(self._get(follower))
            except (BadSummary, BoardkitError) as fault:
                told = f"it {fault}" if isinstance(fault, BadSummary) else fault.message
                logger.warning("the summary %s is passed over: %s", self._place.shown, told)
            self._has_looked = True
        if self._heading and self._file:
            board = self._heading.board
            if why := (yield from begin_from(follower, self._file, board, self._fetch, deadline)):
                logger.warning(
                    "the whole board is read, in spite of %s: %s", self._place.shown, why
                )
            else:
                self._file = None
        try:
            yield from read_since(follower, deadline, began)
        except BoardMissing:
            if not self._heading or follower.board_id or follower.board is not follower.home:
                raise
        self._file = None
        if self._heading and not follower.board_id:
            yield from follower.halt(
                HistoryRewritten(
                    f"{follower.home.shown} holds no board, though the summary {self._place.shown}"
                    f" is of board {self._heading.board}",
                    "Check the address, or restore the board. To start a new one there, delete"
                    " the summary or unset BOARDKIT_SUMMARY.",
                )
            )
        if self._heading and follower.replica.board == self._heading.board:
            yield from self._hold_to(follower, self._heading, deadline)

    def _get(self, follower: Follower) -> Flow[None]:
        brief = Deadline(follower.host, min(follower.timeout, SUMMARY_SECONDS))
        if (start := (yield from start_of(self._place, brief))) is None:
            raise BadSummary("is not there")
        heading = trusted(follower, heading_in(start), self._signers)
        if is_worth_loading(follower, heading.head.size):
            heading, file = yield from download(self._place, heading, follower.deadline())
            self._heading, self._file = trusted(follower, heading, self._signers), file
        else:
            self._heading = heading

    def _hold_to(self, follower: Follower, heading: Heading, deadline: Deadline) -> Flow[None]:
        """The notes never get its head, so that replacing the summary is all that it takes."""
        head, patience = heading.head, Deadline(follower.host, deadline.left)
        backoff = Backoff(patience)
        while follower.replica.tree.size < head.size and follower.board.may_lag:
            if not (yield from backoff.pause()):
                break
            yield from read_since(follower, follower.deadline(), follower.reading.reads)
        if not follower.replica.tree.extends(head):
            lost = yield from self._losses(follower, heading)
            yield from follower.halt(
                HistoryRewritten(
                    f"{follower.board.shown} was rewritten: the summary {self._place.shown} has it"
                    f" at head {head}, and it now shows {follower.replica.head}{lost}",
                    "Stop the workers. Settle what it has lost, with BOARDKIT_SUMMARY unset. Only"
                    " then replace the summary, with `boardkit summarize --force`.",
                )
            )

    def _losses(self, follower: Follower, heading: Heading) -> Flow[str]:
        """All are named, since no machine may have a record of them."""

        def gone(*_: object) -> NoReturn:
            raise TextLost("the text is gone")

        with suppress(BadSummary, BoardkitError):
            heading, file = yield from download(self._place, heading, follower.deadline())
            rows = SummaryRows(file, trusted(follower, heading, self._signers).board, gone)
            known = Replica(rows.board, LazyStore(rows, rows.head))
            if lost := {e.label: e.state for e in changed_since_parting(known, follower.replica)}:
                return f". Tasks with entries that it has lost: {in_words(lost, len(lost))}"
        return ""


def is_worth_loading(follower: Follower, size: int) -> bool:
    known = follower.replica.tree.size if follower.is_intact() else 0
    return size - known > size * _WORTH_LOADING


def begin_from(
    follower: Follower, file: SummaryFile, board: str, fetch: Fetch, deadline: Deadline
) -> Flow[str | None]:
    """Give the follower that state, read on to the tail; or else return why not."""
    reading, number = follower.reading, follower.reading.reads + 1
    reading.reads = number
    try:
        rows = SummaryRows(file, board, fetch)
        replica = yield from resumed(
            follower,
            lambda bookmark: follower.new_replica(LazyStore(rows, rows.head), bookmark),
            rows.outline,
            deadline,
        )
        if not (replica and replica.board == board and replica.tree.extends(follower.notes.head)):
            return "the board's text does not go on from it here"
        if follower.board_id is None:
            replica.history.get(0)  # Or one pasted frame would pass for the whole board.
    except (CacheLost, InvalidInput, BoardUnreachable) as trouble:
        if deadline.left:
            return trouble.message
        raise
    follower.replica, reading.owes_head, reading.fresh_as_of = replica, False, number
    yield from deadline.not_counting(follower.advance())
    yield from deadline.not_counting(follower.save())
    return None


def start_guard(
    guard: Follower, summary: SummaryFile, fetch: Fetch, deadline: Deadline
) -> Flow[None]:
    """A guard starts from its board's summary. If that does not fit, it is only read whole."""
    listing = summary.boards.get(guard.pinned or "")
    if listing and is_worth_loading(guard, listing.head.size):
        began = guard.reading.reads
        if (yield from begin_from(guard, summary, str(guard.pinned), fetch, deadline)):
            yield from read_since(guard, deadline, began)
            if not guard.replica.tree.extends(listing.head):
                logger.warning(
                    "the guard %s may have been restored: it lacks its head in the summary",
                    guard.home.shown,
                )
