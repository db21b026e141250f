"""Boards in SQL, the same on both databases. Every method blocks."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from boardkit import limits
from boardkit.server import tuning
from boardkit.server.model import Append, Board, Page, Producer, Receipt
from boardkit.server.offsets import START, Offset
from boardkit.server.refusal import Refusal, no_such_board
from boardkit.server.rules import Draft, Stored, board_full
from boardkit.server.stores.database import Database, Row, Sql, insert, marks

_SELECT_BOARDS = (
    "SELECT id, name, media_type, size, checksum, stream_seq, closed FROM boardkit_boards"
)
APPENDS = "boardkit_appends (board, size, checksum, idempotency_key, body)"
PRODUCERS = "boardkit_producers (board, id, epoch, seq)"
_NAMES_PER_QUERY = 500


class Commit(NamedTuple):
    outcomes: list[Receipt | Refusal]
    """One for each append of the batch, in its order."""
    news: list[Page]
    """What each board that changed has gained."""


class Store:
    def __init__(
        self, database: Database, *, max_boards: int | None = None, board_bytes: int | None = None
    ) -> None:
        self.database = database
        self._max_boards = max_boards
        self._board_bytes = board_bytes

    def board(self, name: str) -> Board:
        with self.database.reading() as sql:
            board = find_board(sql, name)
        if board is None:
            raise no_such_board()
        return board

    def boards(self, names: Collection[str] | None = None) -> list[Board]:
        """Those of `names` that exist, or every board."""
        with self.database.reading() as sql:
            if names is None:
                return [_board(row) for row in sql(f"{_SELECT_BOARDS} ORDER BY name")]
            wanted, rows = list(names), []
            for at in range(0, len(wanted), _NAMES_PER_QUERY):
                some = wanted[at : at + _NAMES_PER_QUERY]
                rows += sql(f"{_SELECT_BOARDS} WHERE name IN ({marks(len(some))})", some)
        return [_board(row) for row in rows]

    def create(self, first: Append) -> tuple[Board, bool]:
        """The board that `first` names, and whether this call made it."""
        with self.database.writing() as sql:
            self.database.lock_catalogue(sql)
            if board := find_board(sql, first.board):
                return board, False
            most = self._max_boards
            if most and sql("SELECT count(*) FROM boardkit_boards")[0][0] >= most:
                raise Refusal(403, f"This server has reached its limit of {most} boards.")
            if self._board_bytes and len(first.body) > self._board_bytes:
                raise board_full(self._board_bytes)
            tail = START.after(first.body)
            board = add_board(sql, Board(0, first.board, first.media_type, tail, None, first.close))
            if first.body:
                insert(sql, APPENDS, [(board.id, *tail, first.key, first.body)])
        return board, True

    def page(self, name: str, start: Offset, until: Offset | None = None) -> Page:
        """The next appends after `start`, which must be an offset that this board gave out."""
        with self.database.reading() as sql:
            board = find_board(sql, name)
            if board is None:
                raise no_such_board()
            if start == board.tail:
                return Page(board, start, start, b"")
            # Appends never change, so the tail just read is as good as a snapshot.
            last = min((until or board.tail).position, start.position + limits.SERVER_PAGE_BYTES)
            rows = appends_between(sql, board, start.position, last)
        if start != START and not (rows and rows.pop(0)[:2] == start):
            raise Refusal(400, "This offset is not in this board's history; read again from -1.")
        end = Offset(*rows[-1][:2]) if rows else start
        return Page(board, start, end, b"".join(row[3] for row in rows))

    def append(self, batch: Sequence[Append]) -> Commit:
        """Judge each append in order, and commit those that pass in one transaction."""
        by_board: dict[str, list[int]] = {}
        for index, append in enumerate(batch):
            by_board.setdefault(append.board, []).append(index)
        outcomes: dict[int, Receipt | Refusal] = {}
        news = []
        with self.database.writing() as sql:
            # Every server locks boards in the same order, so none can deadlock another.
            for name, indexes in sorted(by_board.items()):
                board = find_board(sql, name, self.database.row_lock)
                if board is None:
                    outcomes.update((index, no_such_board()) for index in indexes)
                    continue
                draft = self._draft(sql, board, [batch[index] for index in indexes])
                for index in indexes:
                    try:
                        outcomes[index] = draft.apply(batch[index])
                    except Refusal as refusal:
                        outcomes[index] = refusal
                if draft.board != board:
                    _save(sql, draft)
                    news.append(draft.news_since(board.tail))
        self.database.announce([page.board.name for page in news])
        return Commit([outcomes[index] for index in range(len(batch))], news)

    def _draft(self, sql: Sql, board: Board, appends: list[Append]) -> Draft:
        draft = Draft(board, {}, {}, self._board_bytes)
        producer_ids = {append.producer.id for append in appends if append.producer}
        if keys := producer_ids | {append.key for append in appends if append.key}:
            for size, checksum, key, body in sql(
                "SELECT size, checksum, idempotency_key, body FROM boardkit_appends"
                f" WHERE board + 0 = ? AND idempotency_key IN ({marks(len(keys))})",
                [board.id, *keys],
            ):
                draft.by_key[key] = Stored(Offset(size, checksum), body, key)
        if producer_ids:
            for row in sql(
                "SELECT id, epoch, seq FROM boardkit_producers"
                f" WHERE board = ? AND id IN ({marks(len(producer_ids))})",
                [board.id, *producer_ids],
            ):
                draft.producers[row[0]] = Producer(*row)
        return draft


def find_board(sql: Sql, name: str, lock: str = "") -> Board | None:
    rows = sql(f"{_SELECT_BOARDS} WHERE name = ? {lock}", [name])
    return _board(rows[0]) if rows else None


def board_with_producers(sql: Sql, board: Board) -> tuple[Board, list[Row]]:
    """Both as of one moment, which a single statement guarantees."""
    rows = sql(
        f"SELECT b.*, p.id, p.epoch, p.seq FROM ({_SELECT_BOARDS} WHERE id = ?) AS b"
        " LEFT JOIN boardkit_producers AS p ON p.board = b.id",
        [board.id],
    )
    return _board(rows[0][:-3]), [row[-3:] for row in rows if row[-1] is not None]


def add_board(sql: Sql, board: Board) -> Board:
    """Insert `board` under a new id."""
    sql(
        "INSERT INTO boardkit_boards (name, media_type, size, checksum, stream_seq, closed)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        [board.name, board.media_type, *board.tail, board.stream_seq, board.closed],
    )
    return board._replace(
        id=sql("SELECT id FROM boardkit_boards WHERE name = ?", [board.name])[0][0]
    )


def update_board(sql: Sql, board: Board) -> None:
    sql(
        "UPDATE boardkit_boards SET size = ?, checksum = ?, stream_seq = ?, closed = ?"
        " WHERE id = ?",
        [*board.tail, board.stream_seq, board.closed, board.id],
    )


def appends_between(sql: Sql, board: Board, first: int, last: int) -> list[Row]:
    """Size, checksum, key and body of the appends that end from `first` to `last`."""
    return sql(
        "SELECT size, checksum, idempotency_key, body FROM boardkit_appends"
        f" WHERE board = ? AND size BETWEEN ? AND ? ORDER BY size LIMIT {tuning.PAGE_APPENDS}",
        [board.id, first, last],
    )


def save_producers(sql: Sql, board: Board, producers: Collection[Row]) -> None:
    replace = "ON CONFLICT (board, id) DO UPDATE SET epoch = excluded.epoch, seq = excluded.seq"
    insert(sql, PRODUCERS, [(board.id, *producer) for producer in producers], replace)


def _save(sql: Sql, draft: Draft) -> None:
    board = draft.board
    insert(sql, APPENDS, [(board.id, *end, key, body) for end, body, key in draft.new_appends])
    save_producers(sql, board, draft.new_producers.values())
    update_board(sql, board)


def _board(row: Row) -> Board:
    board_id, name, media_type, size, checksum, stream_seq, closed = row
    return Board(board_id, name, media_type, Offset(size, checksum), stream_seq, bool(closed))
