"""The reader's containers, filled from stored rows only as they are used."""

from collections.abc import Iterator, MutableMapping
from itertools import groupby
from typing import Any, Protocol, TypeVar

from boardkit.format.merkle import Head
from boardkit.state.store import Store
from boardkit.storage.cache.codec import Codec

T = TypeVar("T")
#: A container's name, a key, and the encoded value, which is None where the key was deleted.
Row = tuple[str, Any, bytes | None]

_ABSENT = object()
# The most items of a series in one row. To read one of them costs reading all. This many hashes
# stay within the 1,000 bytes past which SQLite gives a row another page.
BLOCK_ITEMS = 20
# The most keys that a table remembers having stored, at about 100 bytes each.
_KEYS_REMEMBERED = 250_000


class Rows(Protocol):
    """Each method raises `CacheLost` if the rows cannot be read."""

    def value(self, name: str, key: Any, size: int, codec: Codec) -> tuple[Any, bytes] | None:
        """The value as of a log size, decoded and as it is stored."""

    def items(self, name: str, position: int, size: int, codec: Codec) -> dict[int, Any]:
        """An item of a series as of a log size, and perhaps its neighbours, by position."""

    def keys(self, name: str, size: int) -> list[Any]: ...


def _to_column(key: Any) -> Any:
    """SQLite takes no lone surrogate, so text that may have one goes in a tagged blob."""
    if isinstance(key, str) and not key.isascii():
        return b"s" + key.encode(errors="surrogatepass")
    return b"b" + key if isinstance(key, bytes) else key


def from_column(key: Any) -> Any:
    if not isinstance(key, bytes):
        return key
    return key[1:].decode() if key.startswith(b"s") else key[1:]


class _Table(MutableMapping[Any, Any]):
    def __init__(self, store: "LazyStore", name: str, kind: Any) -> None:
        self._store, self._name, self._codec = store, name, Codec(kind)
        self._values: dict[Any, Any] = {}
        #: How each value was when it was loaded. A change in place shows against this.
        self._loaded: dict[Any, bytes | None] = {}
        #: Known only if the table began empty. It saves asking the disk about each new key.
        self._stored_keys: set[Any] | None = None if store.rows else set()

    def get(self, key: Any, default: Any = None) -> Any:
        if key in self._values:
            value = self._values[key]
        elif self._stored_keys is None or key in self._stored_keys:
            value = self._load(key)
        else:
            return default
        return default if value is _ABSENT else value

    def __contains__(self, key: Any) -> bool:
        return self.get(key, _ABSENT) is not _ABSENT

    def __getitem__(self, key: Any) -> Any:
        value = self.get(key, _ABSENT)
        if value is _ABSENT:
            raise KeyError(key)
        return value

    def _load(self, key: Any) -> Any:
        if rows := self._store.rows:
            found = rows.value(self._name, _to_column(key), self._store.head.size, self._codec)
            self._values[key], self._loaded[key] = found or (_ABSENT, None)
        return self._values.get(key, _ABSENT)

    def __setitem__(self, key: Any, value: Any) -> None:
        # Even the old value counts as a change: another process may have stored one in between.
        self._loaded.pop(key, None)
        self._values[key] = value

    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self[key] = _ABSENT

    def __iter__(self) -> Iterator[Any]:
        rows = self._store.rows
        stored = rows.keys(self._name, self._store.head.size) if rows else []
        every = dict.fromkeys(map(from_column, stored)) | self._values
        return (key for key, value in every.items() if value is not _ABSENT)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def changes(self) -> list[Row]:
        """In the order of their keys, in which SQLite takes them fastest."""
        changed = {}
        for key, value in self._values.items():
            encoded = None if value is _ABSENT else self._codec.encode(value)
            if encoded != self._loaded.get(key, _ABSENT):
                changed[key] = encoded
        return [(self._name, _to_column(key), changed[key]) for key in sorted(changed)]

    def unload(self) -> None:
        if self._stored_keys is not None:
            self._stored_keys.update(self._values)
            if len(self._stored_keys) > _KEYS_REMEMBERED:
                self._stored_keys = None
        self._values, self._loaded = {}, {}


class _Series:
    """Stored in blocks. Each save adds a row to a block, with only the items that are new."""

    def __init__(self, store: "LazyStore", name: str, kind: Any) -> None:
        self._store, self._name, self._codec = store, name, Codec(kind)
        self._items: dict[int, Any] = {}
        self._length = store.record(f"length of {name}", list[int])
        self._length[:] = self._length or [0]
        self._stored = self._length[0] if store.rows else 0

    def append(self, value: Any) -> None:
        self._items[self._length[0]] = value
        self._length[0] += 1

    def __getitem__(self, position: int) -> Any:
        if position not in self._items and (rows := self._store.rows):
            self._items.update(rows.items(self._name, position, self._store.head.size, self._codec))
        return self._items[position]

    def __len__(self) -> int:
        return self._length[0]

    def changes(self) -> list[Row]:
        rows: list[Row] = []
        for block, run in groupby(range(self._stored, len(self)), lambda at: at // BLOCK_ITEMS):
            positions = list(run)
            items = [self._items[at] for at in positions]
            rows.append((self._name, block, self._codec.encode_run(positions[0], items)))
        return rows

    def unload(self) -> None:
        self._items, self._stored = {}, len(self)


class LazyStore(Store):
    """The state as of `head` in `rows`, with what has changed since kept in memory."""

    def __init__(self, rows: Rows | None, head: Head) -> None:
        self.rows, self.head = rows, head
        self._containers: list[_Table | _Series] = []
        #: Each holds one record, which is never unloaded.
        self._records: list[_Table] = []
        #: Of each table's values.
        self.kinds: dict[str, Any] = {}

    def table(self, name: str, kind: Any) -> _Table:
        self._containers.append(table := _Table(self, name, kind))
        self.kinds[name] = kind
        return table

    def series(self, name: str, kind: Any) -> _Series:
        self._containers.append(series := _Series(self, name, kind))
        return series

    def record(self, name: str, kind: type[T]) -> T:
        self._records.append(table := _Table(self, f"record {name}", kind))
        record: T = table.setdefault("", kind())
        table[""] = record
        return record

    def changes(self) -> list[Row]:
        return [row for each in self._records + self._containers for row in each.changes()]

    def rebase(self, rows: Rows, head: Head) -> None:
        """The changes are stored, so memory can let go of them."""
        self.rows, self.head = rows, head
        for each in self._containers:
            each.unload()
