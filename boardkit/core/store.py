"""Where the reader keeps its state: in memory here, or in the client's cache on disk."""

from collections.abc import Callable, MutableMapping
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Series(Protocol[T]):
    """A list that only grows."""

    def append(self, value: T, /) -> None: ...

    def __getitem__(self, position: int, /) -> T: ...

    def __len__(self) -> int: ...


class Store:
    """Hands out containers by name. Values may be changed in place.

    A record stays the same object for good. A table's value must be looked up again on each use.
    """

    def table(self, name: str) -> MutableMapping[Any, Any]:
        return {}

    def series(self, name: str) -> Series[Any]:
        return []

    def record(self, name: str, make: Callable[[], T]) -> T:
        return make()
