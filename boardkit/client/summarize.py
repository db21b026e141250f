"""Write a summary, and keep one fresh."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple, TypeVar

from boardkit.boards.summary_place import SummaryPlace
from boardkit.client.from_summary import download, named_signers, start_of, trusted
from boardkit.errors import BoardkitError, BoardUnreachable, InvalidInput, Refused
from boardkit.format.merkle import Head
from boardkit.state.route import Relocation
from boardkit.storage.cache.database import DiskCache, saved_tables, summary_under
from boardkit.storage.cache.summary_file import MAGIC, BadSummary, SummaryWriter, Table, heading_in
from boardkit.storage.files import explained
from boardkit.sync.adapter import CursorLost
from boardkit.sync.effects import Await, Flow, Lock, Signal, Spawn, call
from boardkit.sync.read.catch_up import catch_up, ready_to_read
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.guards import read_guards
from boardkit.sync.read.pages import read_page, take_page
from boardkit.sync.read.replica import Replica
from boardkit.sync.retries import persistently
from boardkit.sync.write.session import Session

logger = logging.getLogger("boardkit")

T = TypeVar("T")
# A summary is written anew once so many frames, or this share of them, are not in it.
_STALE_FRAMES, _STALE_SHARE = 1000, 0.1
# But that may take no more than one part in so many of a worker's time.
_REST_FACTOR = 20


class Contents(NamedTuple):
    board: str
    head: Head
    moves: list[Relocation]
    tables: Iterator[tuple[str, Table]]


def summarize(session: Session, place: SummaryPlace, force: bool) -> Flow[Head]:
    if not place.is_writable:
        raise InvalidInput(
            "a summary can be read from a URL, but is written to a path or to s3://BUCKET/NAME"
        )
    if force:
        session.first_read = None
    signer = session.signer()
    yield from ready_to_read(session, session.deadline())
    if not force:
        yield from _size_of_old(session, place)
    guards = yield from read_guards(session)
    for trouble in guards.troubles.values():
        logger.warning("a guard is left out of the summary: %s", trouble)
    with ExitStack() as stack, explained("write a temporary file"):
        writer = SummaryWriter(file := stack.enter_context(TemporaryFile()))
        for each in (session, *guards.worked):
            yield from call(partial(writer.add, *(yield from _contents(each, stack, force))))
        try:
            head = (yield from call(partial(writer.finish, signer))).head
        except BadSummary as fault:
            raise Refused(f"the summary {fault}") from None
        # Another may have been written meanwhile.
        if force or (yield from _size_of_old(session, place)) <= head.size:
            yield from persistently(place, partial(place.put, file), session.deadline())
    return head


def _size_of_old(session: Session, place: SummaryPlace) -> Flow[int]:
    """Of the summary that is there. Raises unless it may be replaced."""
    start = yield from start_of(place, session.deadline())
    if start and not start.startswith(MAGIC[: len(start)]):
        raise Refused(f"{place.shown} is not a summary, so it is kept", "Choose another address.")
    with suppress(BadSummary):
        old = heading_in(start or b"", any_layout=True)
        if old.head.size > session.replica.tree.size:
            yield from catch_up(session, session.deadline())
        if old.board != session.board_id:
            raise Refused(
                f"the summary {place.shown} is of another board, {old.board}, so it is kept",
                "Choose another address, or use --force.",
            )
        if not session.replica.tree.extends(old.head):
            raise Refused(
                f"the board does not extend the summary {place.shown}, at head {old.head}, so that"
                " is kept",
                "If the board was restored, settle what it has lost, and then use --force.",
            )
        return old.head.size
    return 0


def _contents(follower: Follower, stack: ExitStack, force: bool) -> Flow[Contents]:
    size = follower.replica.tree.size
    if force and summary_under(follower.replica.store):  # That one may be false.
        return (yield from read_anew(follower, size, stack))
    yield from follower.save()
    yield from follower.replica.busy.until_free()
    return _saved(follower.replica, size) or (yield from read_anew(follower, size, stack))


def _saved(replica: Replica, size: int) -> Contents | None:
    if not (saved := saved_tables(replica.store, size)):
        return None
    moves = [
        replace(e, on_the_copys_word=False) for e in replica.route.moves if e.index < saved[0].size
    ]
    return Contents(str(replica.board), saved[0], moves, saved[1])


def read_anew(follower: Follower, size: int, stack: ExitStack) -> Flow[Contents]:
    """Its first so many frames, into a cache that lasts as long as the stack."""
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="boardkit-")))
    cache, deadline = stack.enter_context(closing(DiskCache(folder))), follower.deadline()
    replica = Replica(follower.replica.board, cache.blank(), follower.checker)
    replica.most_frames, at_tail = size, False
    stack.callback(follower.checker.rest)
    with suppress(CursorLost):
        while replica.tree.size < size and not at_tail:
            page = yield from read_page(follower.place_of(replica), replica.cursor, deadline)
            before = replica.tree.size
            try:
                yield from deadline.not_counting(take_page(follower.places, replica, page))
            except BoardUnreachable:
                if replica.tree.size < size:  # Or else it only misses a move that came later.
                    raise
            if replica.tree.size > before:
                yield from replica.save_in(cache)
                deadline.restart()
            at_tail = page.at_tail
    if not (follower.replica.tree.extends(replica.head) and (contents := _saved(replica, size))):
        raise BoardUnreachable(
            f"{follower.board.shown} could not be read a second time", "Try again."
        )
    return contents


def keeping_summary(session: Session, place: SummaryPlace, work: Flow[T]) -> Flow[T]:
    keeper = _Keeper(session, place)
    try:
        yield Spawn(keeper.run())
        outcome = yield from work
    finally:
        keeper.stop()
    yield from keeper.finish()
    return outcome


class _Keeper:
    """Trouble with the summary never stops the work."""

    def __init__(self, session: Session, place: SummaryPlace) -> None:
        self._session, self._place, self._size = session, place, 0
        self._is_over, self._ended, self._writing = False, Signal(), Lock()

    def run(self) -> Flow[None]:
        host = self._session.host
        while not self._is_over:
            began = host.monotonic()
            has_worked = yield from self._writing.around(self._refresh())
            rest = max(1.0 if has_worked else 60.0, _REST_FACTOR * (host.monotonic() - began))
            yield Await(self._ended, 0 if self._is_over else rest)

    def stop(self) -> None:
        self._is_over = True
        self._ended.fire()

    def finish(self) -> Flow[None]:
        yield from self._writing.around(self._refresh())

    def _is_stale(self) -> bool:
        size = self._session.replica.tree.size
        return size - self._size > min(_STALE_FRAMES, self._size * _STALE_SHARE)

    def _is_usable(self) -> Flow[bool]:
        """Whether a new machine like this one would take the summary that is there."""
        session, place = self._session, self._place
        try:
            heading = heading_in((yield from start_of(place, session.deadline())) or b"")
            trusted(session, heading, named_signers())
            in_use = summary_under(session.replica.store)
            if not (in_use and in_use.head == heading.head):
                yield from download(place, heading, session.deadline())
        except BadSummary:
            return False
        return True

    def _refresh(self) -> Flow[bool]:
        try:
            if self._is_stale() and not self._session.halted:
                # Another worker may keep it too.
                self._size = yield from _size_of_old(self._session, self._place)
                if self._is_stale() or not (yield from self._is_usable()):
                    self._size = (yield from summarize(self._session, self._place, False)).size
        except BoardkitError as trouble:
            logger.warning("the summary was not written: %s", trouble.message)
            return False
        return True
