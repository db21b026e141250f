"""A value as the cache stores it: a checksum, and JSON of its container's type."""

import zlib
from dataclasses import fields, is_dataclass
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec


class Codec:
    """A data class is a row of its fields, since their names would outweigh their values.

    It is JSON and not MessagePack, which cannot hold the long integers that a body may.
    """

    def __init__(self, kind: Any) -> None:
        self._kind = row = kind
        self._values_of = None
        if is_dataclass(kind):
            self._values_of = attrgetter(*(each.name for each in fields(kind)))
            row = tuple[*(each.type for each in fields(kind))]  # type: ignore[misc]
        self._row, self.is_raw = row, kind is bytes

    def encode(self, value: Any) -> bytes:
        return _with_checksum(value if self.is_raw else msgspec.json.encode(self._to_row(value)))

    def decode(self, stored: bytes) -> Any:
        """Raises ValueError if it is damaged."""
        data = checked(stored)
        return data if self.is_raw else self._from_row(_decode(data, self._row))

    def from_json(self, value: Any) -> Any:
        """Of a row or an item that has been parsed with no type."""
        return self._from_row(_decode(msgspec.json.encode(value), self._row))

    def encode_run(self, first: int, items: list[Any]) -> bytes:
        """Some items of a series, from a position on."""
        return _with_checksum(msgspec.json.encode((first, list(map(self._to_row, items)))))

    def decode_run(self, stored: bytes) -> dict[int, Any]:
        first, rows = _decode(checked(stored), tuple[int, list[self._row | None]])  # type: ignore[name-defined]
        return dict(enumerate(map(self._from_row, rows), first))

    def _to_row(self, value: Any) -> Any:
        return self._values_of(value) if self._values_of and value is not None else value

    def _from_row(self, row: Any) -> Any:
        return self._kind(*row) if self._values_of and row is not None else row


@cache
def _decoder(kind: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind)


def _decode(data: bytes, kind: Any) -> Any:
    try:
        return _decoder(kind).decode(data)
    except msgspec.DecodeError as fault:
        raise ValueError(f"a value cannot be read ({fault})") from None


def _with_checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4) + data


def checked(stored: bytes) -> bytes:
    if not isinstance(stored, bytes) or zlib.crc32(stored[4:]).to_bytes(4) != stored[:4]:
        raise ValueError("a value fails its checksum")
    return stored[4:]
