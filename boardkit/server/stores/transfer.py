"""Copy boards between databases, with their offsets, idempotency keys and producers.

The source may be in use. The target holds a prefix of it at every moment, so a copy that was cut
short, or whose source has grown, is finished by running it again.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from boardkit import limits
from boardkit.errors import InvalidInput, Refused, StorageError
from boardkit.format import inert
from boardkit.server import tuning
from boardkit.server.model import Board
from boardkit.server.offsets import START, Offset
from boardkit.server.stores import open_database, store
from boardkit.server.stores.database import Database, Row, Sql, insert
from boardkit.storage.files import sync_folder


class Copied(NamedTuple):
    board: str
    size_bytes: int
    new_bytes: int


def copy_boards(source_db: str, target_db: str, names: Sequence[str] = ()) -> Iterator[Copied]:
    """Copy the boards in `names`, or all, and yield each as it is finished."""
    with closing(open_database(source_db, as_is=True)) as source:
        boards = store.Store(source).boards(names or None)
        if missing := set(names) - {board.name for board in boards}:
            raise InvalidInput(
                f"{source.label} has no board {inert.quoted(min(missing))}",
                "A board's name is what follows /b/ in its URL.",
            )
        with closing(open_database(target_db)) as target:
            for board in boards:
                yield _copy(source, target, board)


def back_up(source_db: str, destination: Path) -> list[Copied]:
    """Write every board to a new SQLite file, which appears only when it is whole."""
    if destination.exists():
        raise InvalidInput(f"{destination} already exists", "A backup never overwrites a file.")
    if not destination.parent.is_dir():
        raise InvalidInput(f"there is no folder {destination.parent}", "Create it first.")
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=destination.parent) as folder:
        partial = Path(folder) / destination.name
        copied = list(copy_boards(source_db, str(partial)))
        # Closing folds SQLite's log into the file, but says nothing if there was no room to.
        if partial.with_name(f"{partial.name}-wal").exists():
            raise StorageError(f"cannot finish {destination}", "Check that its disk has room.")
        partial.rename(destination)
    sync_folder(destination.parent)
    return copied


def _copy(source: Database, target: Database, listed: Board) -> Copied:
    with source.reading() as sql:
        board, producers = store.board_with_producers(sql, listed)
    with target.writing() as sql:
        target.lock_catalogue(sql)
        copy = store.find_board(sql, board.name) or store.add_board(
            sql, board._replace(tail=START, stream_seq=None, closed=False)
        )
    if not _is_prefix(source, copy, board):
        raise _diverged(target, board)
    had_bytes = copy.tail.position
    while copy.tail != board.tail:
        rows = _checked_page(source, board, copy.tail)
        with target.writing() as sql:
            _lock_unchanged(target, sql, copy)
            for some in _batches(rows):
                insert(sql, store.APPENDS, [(copy.id, *row) for row in some])
            copy = copy._replace(tail=Offset(*rows[-1][:2]))
            store.update_board(sql, copy)
    with target.writing() as sql:
        _lock_unchanged(target, sql, copy)
        for some in _batches(producers):
            store.save_producers(sql, copy, some)
        store.update_board(sql, board._replace(id=copy.id, closed=board.closed or copy.closed))
    return Copied(board.name, board.tail.position, board.tail.position - had_bytes)


def _is_prefix(source: Database, copy: Board, board: Board) -> bool:
    if copy.media_type != board.media_type or copy.tail > board.tail:
        return False
    if copy.closed:
        return copy.tail == board.tail
    with source.reading() as sql:
        rows = store.appends_between(sql, board, copy.tail.position, copy.tail.position)
    return copy.tail in [START, *(row[:2] for row in rows)]


def _checked_page(source: Database, board: Board, start: Offset) -> list[Row]:
    last = min(board.tail.position, start.position + limits.SERVER_PAGE_BYTES)
    with source.reading() as sql:
        rows = store.appends_between(sql, board, start.position + 1, last)
    for size, checksum, _, body in rows:
        if start.after(body) != (size, checksum):
            break
        start = Offset(size, checksum)
    if not rows or start != rows[-1][:2]:
        raise StorageError(
            f"board {inert.quoted(board.name)} in {source.label} is damaged "
            f"after byte {start.position}",
            "Its text does not match its checksum; restore it from a backup.",
        )
    return rows


def _lock_unchanged(target: Database, sql: Sql, copy: Board) -> None:
    if store.find_board(sql, copy.name, target.row_lock) != copy:
        raise _diverged(target, copy)


def _diverged(target: Database, board: Board) -> Refused:
    return Refused(
        f"{target.label} holds another history for board {inert.quoted(board.name)}",
        "Nothing there was overwritten. Copy into another database, or leave this board out.",
    )


def _batches(rows: list[Row]) -> Iterator[list[Row]]:
    for at in range(0, len(rows), tuning.BATCH_APPENDS):
        yield rows[at : at + tuning.BATCH_APPENDS]
