"""Containers for what is kept of every frame: bytes of a fixed length, laid end to end.

A dict spends about 100 bytes on each item, and a list about 50, which is more than the items.
"""

from collections.abc import Iterator

# A million items make 61 to a bucket, which `find` goes through in about a microsecond.
_BUCKETS = 2**14


class PackedTable:
    """Each key is set once. Python salts `hash`, so nobody can aim keys at one bucket."""

    def __init__(self, key_bytes: int, value_bytes: int) -> None:
        self._key_bytes, self._item_bytes = key_bytes, key_bytes + value_bytes
        self._buckets: dict[int, bytes] = {}

    def get(self, key: bytes) -> bytes | None:
        bucket = self._buckets.get(hash(key) % _BUCKETS, b"")
        at = bucket.find(key)
        while at > 0 and at % self._item_bytes:  # The same bytes, but not where a key begins.
            at = bucket.find(key, at + 1)
        if at < 0 or len(key) != self._key_bytes:
            return None
        return bucket[at + self._key_bytes : at + self._item_bytes]

    def __contains__(self, key: bytes) -> bool:
        return key in self._buckets.get(hash(key) % _BUCKETS, b"") and self.get(key) is not None

    def __setitem__(self, key: bytes, value: bytes) -> None:
        item, number = key + value, hash(key) % _BUCKETS
        assert len(item) == self._item_bytes
        self._buckets[number] = self._buckets.get(number, b"") + item

    def __iter__(self) -> Iterator[bytes]:
        """The keys, in no order."""
        for bucket in self._buckets.values():
            for at in range(0, len(bucket), self._item_bytes):
                yield bucket[at : at + self._key_bytes]


class PackedSeries:
    def __init__(self, item_bytes: int) -> None:
        self._item_bytes = item_bytes
        self._items = bytearray()

    def append(self, item: bytes) -> None:
        self._items += item

    def __getitem__(self, position: int) -> bytes:
        at = position * self._item_bytes
        return bytes(self._items[at : at + self._item_bytes])

    def __len__(self) -> int:
        return len(self._items) // self._item_bytes
