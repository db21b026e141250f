"""Verified state in SQLite, so that a one-shot command costs only the new frames.

State is a pure function of the log, so a row says "at log size N, this key had this value". Rows
are never changed. Each process reads as of the size that it started from, whatever others add.
A summary stands for all the rows up to its head.
"""

import logging
import os
import shutil
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from boardkit.format.merkle import EMPTY_HEAD, Head, Tree
from boardkit.state.store import Store
from boardkit.storage.cache.codec import Codec, checked
from boardkit.storage.cache.rows import BLOCK_ITEMS, LazyStore, Row
from boardkit.storage.cache.summary_file import LAYOUT, SummaryFile, Table
from boardkit.storage.cache.summary_rows import Fetch, SummaryRows, tables_of
from boardkit.storage.files import appearing, make_private_folder
from boardkit.sync.effects import Flow, call
from boardkit.sync.stores import Bookmark, Cache, CacheLost
from boardkit.version import __version__

logger = logging.getLogger("boardkit")

# Rows follow the fields of this very program's classes, so each version has a cache of its own.
VERSION = f"{LAYOUT}-{__version__}"
_BOOKMARK = Codec(Bookmark)
_SCHEMA = """
CREATE TABLE IF NOT EXISTS identity (only INTEGER PRIMARY KEY, token BLOB);
CREATE TABLE IF NOT EXISTS heads (size INTEGER PRIMARY KEY, root TEXT, bookmark BLOB);
CREATE TABLE IF NOT EXISTS rows (
    name TEXT, key, size INTEGER, value BLOB, PRIMARY KEY (name, key, size)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS summaries (size INTEGER PRIMARY KEY, root TEXT);
INSERT OR IGNORE INTO identity VALUES (0, randomblob(16));
"""
_BUSY_SECONDS = 2.0
# A third quicker than one by one, and within the 999 parameters that an old SQLite takes.
_ROWS_A_STATEMENT = 300
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")

# SQLite's locks do not survive a fork, so no connection may be open across one.
_fork_lock = threading.RLock()
_databases: "weakref.WeakSet[_Database]" = weakref.WeakSet()


def _before_fork() -> None:
    _fork_lock.acquire()
    for database in list(_databases):
        database.close()


def _after_fork_in_child() -> None:
    global _fork_lock
    _fork_lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _fork_lock.release(),
        after_in_child=_after_fork_in_child,
    )


class _Database:
    """One cache file. It is `lost` once it could not be read, or was replaced by another."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lost = False
        self._connection: sqlite3.Connection | None = None
        self._token: bytes | None = None
        with _fork_lock:
            _databases.add(self)

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    @contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        with _fork_lock:
            try:
                yield self._connection or self._connect()
            except (sqlite3.Error, OSError, ValueError) as error:
                code = getattr(error, "sqlite_errorname", "")
                if isinstance(error, ValueError) or code.startswith(_DAMAGE):
                    self.discard()
                raise CacheLost(
                    f"cannot use the cache in {self.folder}: {error}", "Try again."
                ) from None

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Whatever kept a value from its reader, that reader's state is no longer whole."""
        try:
            with self.connected() as connection:
                yield connection
        except CacheLost:
            self.close()
            self.lost = True
            raise

    def _connect(self) -> sqlite3.Connection:
        if self.lost:
            raise OSError("it has been deleted")
        make_private_folder(self.folder)
        connection = sqlite3.connect(
            self.folder / "state.db",
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            connection.execute("PRAGMA synchronous = NORMAL")
            if not connection.execute("PRAGMA user_version").fetchone()[0]:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.executescript(f"BEGIN IMMEDIATE;{_SCHEMA}PRAGMA user_version=1; COMMIT")
            [token] = connection.execute("SELECT token FROM identity").fetchone()
            self.lost = self._token not in (None, token)
            if self.lost:
                raise OSError("it has been deleted")
        except BaseException:
            connection.close()
            raise
        self._connection, self._token = connection, token
        return connection

    def close(self) -> None:
        with _fork_lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def discard(self) -> None:
        self.close()
        self.lost = True
        shutil.rmtree(self.folder, ignore_errors=True)


class _Rows:
    """Those of a database that came after its summary, and then that summary's."""

    def __init__(self, database: _Database, base: SummaryRows | None) -> None:
        self.database, self.base, self._since = database, base, base.head.size if base else 0

    def _select(self, what: str, name: str, size: int, rest: str, *more: Any) -> list[Any]:
        query = f"SELECT {what} FROM rows WHERE name = ? AND size > ? AND size <= ? {rest}"
        if size == self._since:
            return []
        with self.database.reading() as connection:
            return connection.execute(query, (name, self._since, size, *more)).fetchall()

    def value(self, name: str, key: Any, size: int, codec: Codec) -> tuple[Any, bytes] | None:
        for [stored] in self._select(
            "value", name, size, "AND key = ? ORDER BY size DESC LIMIT 1", key
        ):
            with self.database.reading():
                return None if stored is None else (codec.decode(stored), stored)
        return self.base.value(name, key, size, codec) if self.base else None

    def items(self, name: str, position: int, size: int, codec: Codec) -> dict[int, Any]:
        found: dict[int, Any] = {}
        for [run] in self._select("value", name, size, "AND key = ?", position // BLOCK_ITEMS):
            with self.database.reading():
                found |= codec.decode_run(run)
        if self.base and position not in found:
            found |= self.base.items(name, position, size, codec)
        return found

    def keys(self, name: str, size: int) -> list[Any]:
        rows = self._select("key, value IS NOT NULL, max(size)", name, size, "GROUP BY key")
        present = dict.fromkeys(self.base.keys(name, size) if self.base else (), True)
        present.update(row[:2] for row in rows)
        return [key for key, is_there in present.items() if is_there]

    def scan(self, name: str, size: int) -> Iterator[tuple[Any, bytes | None]]:
        """A few at a time, so that other readers get their turns."""
        rest, after = "AND (key, size) > (?, ?) ORDER BY key, size LIMIT 2000", (-1, 0)
        while rows := self._select("key, size, value", name, size, rest, *after):
            with self.database.reading():
                values = [(key, stored and checked(stored)) for key, _, stored in rows]
            yield from values
            after = rows[-1][:2]

    def names(self) -> Iterator[str]:
        name, query = "", "SELECT min(name) FROM rows WHERE name > ?"
        while True:
            with self.database.reading() as connection:
                [name] = connection.execute(query, (name,)).fetchone()
            if name is None:
                return
            yield name


class DiskCache(Cache):
    def __init__(self, folder: Path, fetch: Fetch = lambda *_: {}) -> None:
        self._folder, self._fetch = folder, fetch
        self._databases: dict[str, _Database] = {}

    def load(self, board: str) -> tuple[Store, Bookmark] | None:
        database = self._database(board)
        with suppress(CacheLost), database.connected() as connection:
            latest = connection.execute(
                "SELECT size, root, bookmark, (SELECT root FROM summaries ORDER BY size DESC)"
                " FROM heads ORDER BY size DESC LIMIT 1"
            ).fetchone()
            if latest:
                rows = _Rows(database, latest[3] and self._summary(database, board, latest[3]))
                return LazyStore(rows, Head(*latest[:2])), _BOOKMARK.decode(latest[2])
        return None

    def _summary(self, database: _Database, board: str, root: str) -> SummaryRows:
        try:
            file = SummaryFile(open(database.folder / f"{root}.summary", "rb"))  # noqa: SIM115
            base = SummaryRows(file, board, self._fetch)
        except (FileNotFoundError, KeyError, CacheLost):
            raise ValueError("its summary is damaged") from None
        base.on_damage = database.discard
        return base

    def blank(self) -> Store:
        return LazyStore(None, EMPTY_HEAD)

    def is_intact(self, store: Store) -> bool:
        rows = store.rows if isinstance(store, LazyStore) else None
        if not isinstance(rows, _Rows) or rows.database.is_open:
            return True
        with suppress(CacheLost), rows.database.connected():
            return True
        return False

    def save(self, store: Store, board: str, tree: Tree, bookmark: Bookmark) -> Flow[None]:
        assert isinstance(store, LazyStore)
        database, rows = self._database(board), store.rows
        if isinstance(rows, _Rows) and rows.database is not database:
            return
        new_base = rows if isinstance(rows, SummaryRows) else None
        head, changes = tree.head(), store.changes()

        def write() -> bool:
            if new_base:
                _keep_summary(database, new_base)
            with database.connected() as connection, connection:
                connection.execute("BEGIN IMMEDIATE")
                if is_ours := self._is_same_branch(connection, board, tree):
                    if new_base:
                        _list_summary(connection, database, new_base.head)
                    _insert(connection, head, changes, bookmark)
                return is_ours

        try:
            if (yield from call(write, shielded=True)):
                store.rebase(rows if isinstance(rows, _Rows) else _Rows(database, new_base), head)
        except CacheLost as trouble:
            logger.info("%s", trouble)

    def _is_same_branch(self, connection: sqlite3.Connection, board: str, tree: Tree) -> bool:
        """Two processes that were shown two histories must not mix their rows."""
        row = connection.execute(
            "SELECT size, root FROM heads ORDER BY size DESC LIMIT 1"
        ).fetchone()
        if row is None or row[0] <= tree.size:
            return row is None or tree.extends(Head(*row))
        stored = self.load(board)
        return bool(stored and Tree(stored[0].series("peaks", bytes)).extends(tree.head()))

    def discard(self) -> None:
        self.close()
        for database in self._databases.values():
            database.lost = True
        shutil.rmtree(self._folder, ignore_errors=True)

    def close(self) -> None:
        for database in self._databases.values():
            database.close()

    def _database(self, board: str) -> _Database:
        if board not in self._databases or self._databases[board].lost:
            self._databases[board] = _Database(self._folder / f"{board}-{VERSION}")
        return self._databases[board]


def summary_under(store: Store) -> SummaryRows | None:
    rows = store.rows if isinstance(store, LazyStore) else None
    return rows.base if isinstance(rows, _Rows) else rows if isinstance(rows, SummaryRows) else None


def saved_tables(store: Store, size: int) -> tuple[Head, Iterator[tuple[str, Table]]] | None:
    """For a summary, if at least so many frames are saved. Any thread may go through them."""
    if not (isinstance(store, LazyStore) and store.rows and store.head.size >= size):
        return None
    head, rows = store.head, store.rows if isinstance(store.rows, _Rows) else None
    names, scan = (rows.names(), partial(rows.scan, size=head.size)) if rows else ((), lambda _: ())
    return head, tables_of(head.size, store.kinds, names, scan, summary_under(store))


def _keep_summary(database: _Database, summary: SummaryRows) -> None:
    with database.connected():
        path = database.folder / f"{summary.head.root}.summary"
        if not path.exists():
            with appearing(path, 0o600) as copy:
                summary.file.copy_to(copy)


def _list_summary(connection: sqlite3.Connection, database: _Database, head: Head) -> None:
    """Whoever has an older one open reads on in it."""
    connection.execute("INSERT OR IGNORE INTO summaries VALUES (?, ?)", (head.size, head.root))
    [latest] = connection.execute("SELECT root FROM summaries ORDER BY size DESC").fetchone()
    for [root] in connection.execute("SELECT root FROM summaries WHERE root != ?", (latest,)):
        with suppress(OSError):
            (database.folder / f"{root}.summary").unlink()


def _insert(
    connection: sqlite3.Connection, head: Head, changes: Sequence[Row], bookmark: Bookmark
) -> None:
    for start in range(0, len(changes), _ROWS_A_STATEMENT):
        rows = changes[start : start + _ROWS_A_STATEMENT]
        places = ", ".join([f"(?, ?, {head.size}, ?)"] * len(rows))
        connection.execute(f"INSERT OR IGNORE INTO rows VALUES {places}", list(chain(*rows)))
    connection.execute(
        "INSERT OR REPLACE INTO heads VALUES (?, ?, ?)",
        (head.size, head.root, _BOOKMARK.encode(bookmark)),
    )
    connection.execute("DELETE FROM heads WHERE size < (SELECT max(size) FROM heads)")
