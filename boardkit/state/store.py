"""Where the reader keeps its state: in memory here, or in the client's cache on disk."""

from collections.abc import Iterator, MutableMapping
from typing import Any, Protocol, TypeVar

from boardkit.format.series import Series
from boardkit.state.packed import PackedSeries, PackedTable

T = TypeVar("T")

#: The table of evidence against a second run, which some stores keep in a form of their own.
FIRST_DONE = "first-done"


class Lookup(Protocol):
    """A table of bytes, in which each key is set once."""

    def get(self, key: bytes, /) -> bytes | None: ...

    def __contains__(self, key: bytes, /) -> bool: ...

    def __setitem__(self, key: bytes, value: bytes, /) -> None: ...

    def __iter__(self) -> Iterator[bytes]: ...


class Store:
    """Hands out containers by name, each for values of one type. Values may be changed in place.

    A record stays the same object for good. A table's value must be looked up again on each use.
    """

    def table(self, name: str, kind: Any) -> MutableMapping[Any, Any]:
        return {}

    def series(self, name: str, kind: Any) -> Series[Any]:
        """An item may also be None."""
        return []

    def packed_table(self, name: str, key_bytes: int, value_bytes: int) -> Lookup:
        return self.table(name, bytes)

    def packed_series(self, name: str, item_bytes: int) -> Series[bytes]:
        return self.series(name, bytes)

    def record(self, name: str, kind: type[T]) -> T:
        return kind()


class PackedStore(Store):
    """In memory, and as small as the fixed lengths allow."""

    def packed_table(self, name: str, key_bytes: int, value_bytes: int) -> Lookup:
        return PackedTable(key_bytes, value_bytes)

    def packed_series(self, name: str, item_bytes: int) -> Series[bytes]:
        return PackedSeries(item_bytes)
