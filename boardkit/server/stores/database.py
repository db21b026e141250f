"""What a store needs from a database."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from boardkit.errors import StorageError

Row = tuple[Any, ...]


class StoreFull(StorageError):
    """The database's disk has no room."""


class Sql(Protocol):
    """Runs one statement, with `?` for each value, and returns its rows."""

    def __call__(self, statement: str, values: Sequence[object] = (), /) -> list[Row]: ...


class Database(Protocol):
    """Safe to use from many threads. Every failure is a `StorageError`."""

    label: str
    """Names the database in messages, so it holds no password."""
    lanes: int
    """How many write transactions can make progress at once."""
    row_lock: str
    """Ends a SELECT whose rows nobody else may change until the transaction is over."""
    types: dict[str, str]
    """This database's words for the placeholders in the schema."""

    def reading(self) -> AbstractContextManager[Sql]: ...

    def writing(self) -> AbstractContextManager[Sql]:
        """A transaction that is on the disk when the block ends."""

    def lock_catalogue(self, sql: Sql) -> None:
        """Until the transaction is over, keep others from adding boards or changing the schema."""

    def has_table(self, sql: Sql, name: str) -> bool: ...

    def announce(self, boards: Collection[str]) -> None:
        """Tell other servers that these boards grew. Never blocks, and may be lost."""

    def listen(self, on_growth: Callable[[str], None]) -> None:
        """Have other servers' announcements passed to `on_growth`, on any thread."""

    def close(self) -> None: ...


def marks(count: int) -> str:
    return ",".join("?" * count)


def insert(sql: Sql, into: str, rows: Sequence[Row], on_conflict: str = "") -> None:
    """One statement for all rows: each one costs a round trip, or a wait for Python's lock."""
    if rows:
        tuples = ",".join([f"({marks(len(rows[0]))})"] * len(rows))
        values = [value for row in rows for value in row]
        sql(f"INSERT INTO {into} VALUES {tuples} {on_conflict}", values)
