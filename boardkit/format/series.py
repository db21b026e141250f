"""The one container that the Merkle tree needs of whoever keeps it."""

from typing import Protocol, TypeVar

T = TypeVar("T")


class Series(Protocol[T]):
    """A list that only grows."""

    def append(self, value: T, /) -> None: ...

    def __getitem__(self, position: int, /) -> T: ...

    def __len__(self) -> int: ...
