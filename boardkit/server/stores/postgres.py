"""PostgreSQL: any number of servers share it, and a lock on a board's row orders its appends."""

import functools
import itertools
import re
import socket
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import ConnectionPool, PoolTimeout

from boardkit.errors import InvalidInput, StorageError
from boardkit.server import log, tuning
from boardkit.server.stores.announcements import Announcements
from boardkit.server.stores.database import Row, Sql, StoreFull
from boardkit.server.stores.schema import migrate, require_current

Connection = psycopg.Connection[Row]

_CATALOGUE_LOCK = int.from_bytes(b"boardkit")
_DEFAULTS: dict[str, Any] = {
    "application_name": "boardkit",
    "connect_timeout": tuning.STORE_SECONDS,
    # With several hosts in the URL, this finds whichever is now the primary.
    "target_session_attrs": "read-write",
    # A host that vanishes without a word is noticed in seconds, not hours.
    "keepalives_idle": tuning.STORE_SECONDS,
    "keepalives_interval": 1,
    "keepalives_count": tuning.STORE_SECONDS,
    "tcp_user_timeout": 2000 * tuning.STORE_SECONDS,
}
_SESSION = f"""
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '{tuning.STORE_SECONDS}s';
    SET idle_in_transaction_session_timeout = '{2 * tuning.STORE_SECONDS}s';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') <> 'remote_apply'
"""


class Postgres:
    lanes = tuning.POSTGRES_LANES
    row_lock = "FOR UPDATE"

    def __init__(self, url: str, *, as_is: bool = False) -> None:
        options = _DEFAULTS | _parse(url)
        self.label = f"PostgreSQL at {options.get('host', '')}/{options.get('dbname', '')}"
        self.types = {"serial": "BIGINT GENERATED ALWAYS AS IDENTITY", "bytes": "BYTEA"}
        conninfo = make_conninfo(**options)
        # The pool would only say that it timed out; a direct connection says why.
        with self._translated_errors(), psycopg.connect(conninfo) as connection:
            self._check_server(connection)
        self._announcements = Announcements(conninfo)
        self._in_use: set[Connection] = set()
        self._down_until = 0.0
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            conninfo,
            kwargs={"autocommit": True, "cursor_factory": psycopg.RawCursor},
            configure=_configure,
            min_size=2,
            max_size=tuning.READER_THREADS + self.lanes,
            timeout=tuning.STORE_SECONDS,
            # Giving up early keeps its pauses short; the next request starts it again.
            reconnect_timeout=2,
            open=True,
        )
        try:
            (require_current if as_is else migrate)(self)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Sql]:
        with self._connection() as connection:
            yield _runner(connection)

    @contextmanager
    def writing(self) -> Iterator[Sql]:
        with self._connection() as connection, connection.transaction():
            yield _runner(connection)

    def lock_catalogue(self, sql: Sql) -> None:
        sql("SELECT pg_advisory_xact_lock(?)", [_CATALOGUE_LOCK])

    def has_table(self, sql: Sql, name: str) -> bool:
        # Unlike to_regclass, a query sees a table made while this transaction waited for a lock.
        tables = "pg_tables WHERE schemaname = ANY (current_schemas(false))"
        return bool(sql(f"SELECT 1 FROM {tables} AND tablename = ?", [name]))

    def announce(self, boards: Collection[str]) -> None:
        self._announcements.send(boards)

    def listen(self, on_growth: Callable[[str], None]) -> None:
        self._announcements.start(on_growth)

    def close(self) -> None:
        self._announcements.stop()
        self._pool.close(timeout=1)
        # A commit that is still waiting would keep its thread, and so the process, alive.
        for connection in list(self._in_use):
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=socket.dup(connection.fileno())) as line,
            ):
                line.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        with self._translated_errors():
            connection = self._borrow()
            self._in_use.add(connection)
            try:
                yield connection
            finally:
                self._in_use.discard(connection)
                is_broken = connection.broken
                self._pool.putconn(connection)
                if is_broken:  # Then the others probably are too.
                    self._pool.check()

    def _borrow(self) -> Connection:
        # After one request has waited in vain, those queued behind it need not each wait too.
        if time.monotonic() >= self._down_until:
            with suppress(PoolTimeout):
                return self._pool.getconn()
            self._down_until = time.monotonic() + 1
        raise StorageError(f"cannot use {self.label}: no connection to a primary")

    def _check_server(self, connection: Connection) -> None:
        encoding = connection.info.parameter_status("server_encoding")
        if encoding != "UTF8":
            raise InvalidInput(
                f"{self.label} has the encoding {encoding}", "Create a database in UTF8."
            )
        if connection.execute("SHOW fsync").fetchone() == ("off",):
            message = "PostgreSQL runs with fsync off, so a power cut can lose appends."
            log.warning("no-fsync", message=message)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            kind = StoreFull if isinstance(error, psycopg.errors.DiskFull) else StorageError
            # The lines after the first can quote a row.
            cause = str(error).partition("\n")[0]
            raise kind(f"cannot use {self.label}: {' '.join(cause.split())}") from error


def _parse(url: str) -> dict[str, Any]:
    # libpq's complaints quote the URL, or the piece of a password that it took for a host.
    malformed = InvalidInput(
        "the PostgreSQL URL is malformed",
        "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with @, / and % in the password "
        "as %40, %2F and %25.",
    )
    try:
        options = conninfo_to_dict(url)
    except psycopg.Error:
        raise malformed from None
    if any("@" in str(options.get(part, ""))[1:] for part in ("host", "port", "dbname")):
        raise malformed
    return options


def _configure(connection: Connection) -> None:
    connection.execute(_SESSION)


@functools.lru_cache(maxsize=4 * tuning.BATCH_APPENDS)
def _numbered(statement: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement).encode()


def _runner(connection: Connection) -> Sql:
    def sql(statement: str, values: Sequence[object] = (), /) -> list[Row]:
        # A prepared plan made while a table was small would go on scanning it as it grew.
        cursor = connection.execute(_numbered(statement), values, prepare=False, binary=True)
        return [] if cursor.rownumber is None else cursor.fetchall()

    return sql
