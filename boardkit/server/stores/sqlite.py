"""SQLite: one connection that writes, and a few that read beside it."""

import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from boardkit.errors import InvalidInput, StorageError
from boardkit.server import tuning
from boardkit.server.stores.database import Row, Sql, StoreFull
from boardkit.server.stores.schema import migrate, require_current


class Sqlite:
    lanes = 1
    row_lock = ""  # BEGIN IMMEDIATE has locked the whole file.

    def __init__(self, path: str, *, as_is: bool = False) -> None:
        self.label = path
        self.types = {"serial": "INTEGER", "bytes": "BLOB"}
        self.path = _usable_path(path, as_is)
        # Tokens would guard little if every local user could read the file.
        with suppress(OSError):  # It exists, or SQLite is about to say what is wrong.
            self.path.touch(mode=0o600, exist_ok=False)
        self._write_lock = threading.Lock()
        self._idle_readers: list[sqlite3.Connection] = []
        with self._translated_errors():
            self._writer = self._connect()
        try:
            if as_is:
                require_current(self)
            else:
                self._prepare()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Sql]:
        with self._translated_errors():
            try:
                connection = self._idle_readers.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield _runner(connection)
            finally:
                self._idle_readers.append(connection)

    @contextmanager
    def writing(self) -> Iterator[Sql]:
        with self._write_lock, self._translated_errors():
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield _runner(self._writer)
                self._writer.execute("COMMIT")
            finally:
                # After some errors, a full disk among them, SQLite has rolled back by itself.
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")

    def lock_catalogue(self, sql: Sql) -> None:
        """Every write transaction already excludes all others."""

    def has_table(self, sql: Sql, name: str) -> bool:
        return bool(sql("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", [name]))

    def announce(self, boards: Collection[str]) -> None:
        """SQLite has no channel between processes. Polling finds what another one wrote."""

    def listen(self, on_growth: Callable[[str], None]) -> None:
        """Nothing is ever announced."""

    def close(self) -> None:
        with self._write_lock:
            for connection in [*self._idle_readers, self._writer]:
                connection.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path,
            timeout=tuning.STORE_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=2 * tuning.BATCH_APPENDS,
        )
        # In WAL mode only FULL flushes at every commit, and macOS flushes only with fullfsync.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")
        return connection

    def _prepare(self) -> None:
        with self._translated_errors():
            sql = _runner(self._writer)
            in_use = sql("SELECT 1 FROM sqlite_master LIMIT 1")
            if in_use and not self.has_table(sql, "boardkit_migrations"):
                raise InvalidInput(
                    f"{self.label} is another program's database", "Choose another file."
                )
            migrate(self)
            sql("PRAGMA journal_mode = WAL")
        # A killed server can leave a commit written but not flushed, and a retry would be told
        # that it is safe. A checkpoint flushes the log first, even if it then runs out of room.
        with suppress(sqlite3.OperationalError):
            sql("PRAGMA wal_checkpoint(PASSIVE)")

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code == sqlite3.SQLITE_NOTADB:
                raise InvalidInput(
                    f"{self.label} is not a SQLite database", "Choose another file."
                ) from error
            kind = StoreFull if code == sqlite3.SQLITE_FULL else StorageError
            raise kind(f"cannot use {self.label}: {error}") from error


def _runner(connection: sqlite3.Connection) -> Sql:
    def sql(statement: str, values: Sequence[object] = (), /) -> list[Row]:
        return connection.execute(statement, values).fetchall()

    return sql


def _usable_path(text: str, must_exist: bool) -> Path:
    if text in ("", ":memory:"):
        raise InvalidInput("the server keeps its boards on disk", "Give the path of a file.")
    path = Path(text).expanduser().absolute()
    if path.is_dir():
        raise InvalidInput(f"{text} is a folder", f"Name a file, such as {path / 'boards.db'}.")
    if not path.parent.is_dir():
        raise InvalidInput(f"there is no folder {path.parent}", "Create it, or check the path.")
    if must_exist and not path.exists():
        raise InvalidInput(f"there is no database at {text}", "Check the path.")
    return path
