"""Verified state in SQLite, so that a one-shot command costs only the new frames.

State is a pure function of the log, so a row says "at log size N, this key had this value". Rows
are never changed. Each process reads as of the size that it started from, whatever others add.
"""

import logging
import os
import shutil
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from boardkit.format.merkle import EMPTY_HEAD, Head, Tree
from boardkit.state.store import Store
from boardkit.storage.cache.codec import Codec
from boardkit.storage.cache.rows import LazyStore, Row
from boardkit.storage.files import make_private_folder
from boardkit.sync.effects import Flow, call
from boardkit.sync.stores import Bookmark, Cache, CacheLost
from boardkit.version import __version__

logger = logging.getLogger("boardkit")

# Rows follow the fields of this very program's classes, so each version has a cache of its own.
VERSION = f"16-{__version__}"
_BOOKMARK = Codec(Bookmark)
_SCHEMA = """
CREATE TABLE IF NOT EXISTS identity (only INTEGER PRIMARY KEY, token BLOB);
CREATE TABLE IF NOT EXISTS heads (size INTEGER PRIMARY KEY, root TEXT, bookmark BLOB);
CREATE TABLE IF NOT EXISTS rows (
    name TEXT, key, size INTEGER, value BLOB, PRIMARY KEY (name, key, size)) WITHOUT ROWID;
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
    def _reading(self) -> Iterator[sqlite3.Connection]:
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

    def value(self, name: str, key: Any, size: int, codec: Codec) -> tuple[Any, bytes] | None:
        with self._reading() as connection:
            row = connection.execute(
                "SELECT value FROM rows WHERE name = ? AND key = ? AND size <= ?"
                " ORDER BY size DESC LIMIT 1",
                (name, key, size),
            ).fetchone()
            return None if row is None or row[0] is None else (codec.decode(row[0]), row[0])

    def items(self, name: str, block: int, size: int, codec: Codec) -> dict[int, Any]:
        with self._reading() as connection:
            rows = connection.execute(
                "SELECT value FROM rows WHERE name = ? AND key = ? AND size <= ?",
                (name, block, size),
            )
            return {at: item for [run] in rows for at, item in codec.decode_run(run).items()}

    def keys(self, name: str, size: int) -> list[Any]:
        with self._reading() as connection:
            rows = connection.execute(
                "SELECT key, value IS NOT NULL, max(size) FROM rows WHERE name = ? AND size <= ?"
                " GROUP BY key",
                (name, size),
            )
            return [key for key, present, _ in rows if present]

    def close(self) -> None:
        with _fork_lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def discard(self) -> None:
        self.close()
        self.lost = True
        shutil.rmtree(self.folder, ignore_errors=True)


class DiskCache(Cache):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._databases: dict[str, _Database] = {}

    def load(self, board: str) -> tuple[Store, Bookmark] | None:
        database = self._database(board)
        with suppress(CacheLost), database.connected() as connection:
            latest = connection.execute(
                "SELECT size, root, bookmark FROM heads ORDER BY size DESC LIMIT 1"
            ).fetchone()
            if latest:
                return LazyStore(database, Head(*latest[:2])), _BOOKMARK.decode(latest[2])
        return None

    def blank(self) -> Store:
        return LazyStore(None, EMPTY_HEAD)

    def is_intact(self, store: Store) -> bool:
        database = store.rows if isinstance(store, LazyStore) else None
        if not isinstance(database, _Database) or database.is_open:
            return True
        with suppress(CacheLost), database.connected():
            return True
        return False

    def save(self, store: Store, board: str, tree: Tree, bookmark: Bookmark) -> Flow[None]:
        assert isinstance(store, LazyStore)
        database = self._database(board)
        if store.rows not in (None, database):
            return
        head, changes = tree.head(), store.changes()

        def write() -> bool:
            with database.connected() as connection, connection:
                connection.execute("BEGIN IMMEDIATE")
                if is_ours := _is_same_branch(connection, database, tree):
                    _insert(connection, head, changes, bookmark)
                return is_ours

        try:
            if (yield from call(write, shielded=True)):
                store.rebase(database, head)
        except CacheLost as trouble:
            logger.info("%s", trouble)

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


def _is_same_branch(connection: sqlite3.Connection, database: _Database, tree: Tree) -> bool:
    """Two processes that were shown two histories must not mix their rows."""
    row = connection.execute("SELECT size, root FROM heads ORDER BY size DESC LIMIT 1").fetchone()
    if row is None or row[0] <= tree.size:
        return row is None or tree.extends(Head(*row))
    return Tree(LazyStore(database, Head(*row)).series("peaks", bytes)).extends(tree.head())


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
