"""`verify`: read a board from its start, check everything, and report."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import IO

from boardkit.audit.collector import Collector
from boardkit.audit.report import Report
from boardkit.audit.source import StreamSource, whole_text
from boardkit.boards.address import board_id, parse_address
from boardkit.boards.choose import BoardOptions, open_board
from boardkit.core.entries import Entry
from boardkit.core.kinds import EVERYONE
from boardkit.core.reader import Reader
from boardkit.core.times import format_time, to_ms
from boardkit.errors import InvalidInput
from boardkit.flows.board import Board
from boardkit.inert import quoted
from boardkit.parallel import ParallelChecker

Source = str | os.PathLike[str] | IO[bytes] | Board


def verify(
    source: Source,
    *,
    board: str | None = None,
    now: datetime | str | None = None,
    allow_noise: bool = False,
    strict: bool = False,
    timeout: float = 60.0,
    kind: str | None = None,
    token: str | None = None,
    reverse: bool = False,
    progress: Callable[[int, int], object] | None = None,
    on_entry: Callable[[Entry], None] = lambda _: None,
) -> Report:
    """Check every signature and rule. It needs no key, and writes nothing.

    source: a URL, a path, an open binary file or a board object.
    board: the id to pin, as `#board=ID` does.
    now: the time to judge leases and clocks by; by default this machine's.
    allow_noise: report what a stranger can cause as notes.
    strict: fail on warnings too.
    timeout: the most seconds to spend waiting on the board.
    progress: called now and then with the bytes and the frames read so far.
    on_entry: called with each accepted entry, in order. The report keeps none.

    Bad text is a finding in the report. `BoardUnreachable` means that there is no verdict.
    """
    now_ms = None if now is None else parse_now(now)
    adapter, pinned = open_source(source, board, BoardOptions(kind, token, reverse))
    collector, checker = Collector(allow_noise), ParallelChecker()
    reader = Reader(pinned, on_finding=collector.add, on_entry=on_entry, checker=checker)
    text = whole_text(adapter, timeout)
    try:
        reader.feed_all(_reporting(text, reader, progress) if progress else text)
    finally:
        checker.rest()

    now_ms = time.time_ns() // 1_000_000 if now_ms is None else now_ms
    for finding in reader.standing_findings(now_ms):
        collector.add(finding)
    opening = reader.opening
    return Report(
        source=adapter.shown,
        board=opening.board,
        pinned=pinned is not None,
        access=opening.access,
        title=opening.title,
        head=reader.head,
        witnessed=reader.log.witnessing.witnessed,
        now=format_time(now_ms),
        findings=collector.findings(),
        tasks=list(reader.ledger.tasks.values()),
        threads=list(reader.threads.by_label.values()),
        authors=list(reader.log.authors.values()),
        members=list(reader.members),
        strict=strict,
        unproven=list(_unproven(reader)),
        remarks=adapter.remarks,
    )


def open_source(
    source: Source, board: str | None, options: BoardOptions
) -> tuple[Board, str | None]:
    """The adapter for a source, and the id that is pinned."""
    if isinstance(source, str | os.PathLike):
        address = parse_address(source, board)
        return open_board(address, options), address.pinned
    adapter = source if isinstance(source, Board) else StreamSource(source)
    return adapter, None if board is None else board_id(board)


def parse_now(now: datetime | str) -> int:
    """A time with no zone is taken as UTC, as the board's times are."""
    try:
        moment = datetime.fromisoformat(now.strip()) if isinstance(now, str) else now
    except ValueError:
        raise InvalidInput(
            f"{quoted(str(now))} is not a time", "Write it as 2026-12-25T07:45:12Z."
        ) from None
    return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _reporting(
    text: Iterable[bytes], reader: Reader, progress: Callable[[int, int], object]
) -> Iterator[bytes]:
    size = 0
    for piece in text:
        progress(size, reader.log.tree.size)
        size += len(piece)
        yield piece


def _unproven(reader: Reader) -> Iterator[str]:
    board = reader.opening.board
    if board is None:
        return
    if reader.pinned is None:
        yield f"That this is the board you mean: no id was pinned. Add #board={board} to pin it."
    if any(grant.scopes for grant in reader.members.grants[EVERYONE]):
        yield "Who the writers are: the board is or was public, so any stranger's key counts."
    tail = reader.log.tree.size - reader.log.witnessing.witnessed
    frames = "frame has" if tail == 1 else f"{tail:,} frames have"
    yield (
        f"That the end is whole: the last {frames} no witness, and a log that was cut short"
        " shows only against a head kept elsewhere."
    )
