"""The RFC 6962 Merkle tree over the log's frames."""

from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256

from boardkit.format.series import Series

HASH_BYTES = 32
_PEAKS_AT_HAND = 256
_ROOTS_AT_HAND = 1024
EMPTY_ROOT = sha256().digest()


@dataclass(frozen=True, slots=True)
class Head:
    """A size, with the root in hex of that many leaves."""

    size: int
    root: str

    def __str__(self) -> str:
        return f"{self.size}:{self.root}"


EMPTY_HEAD = Head(0, EMPTY_ROOT.hex())


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree:
    """Gives the root at any past size, from one hash a leaf.

    As in a Fenwick tree, `peaks[i]` is the root of the largest full subtree that ends at leaf i.
    """

    def __init__(self, peaks: Series[bytes]) -> None:
        self._peaks = peaks
        # Recent roots all rest on the same few peaks.
        self._peak = lru_cache(_PEAKS_AT_HAND)(peaks.__getitem__)
        # A root costs up to one hash a level, and writers mostly saw the same recent heads.
        self.root = lru_cache(_ROOTS_AT_HAND)(self._root)
        self.size = len(peaks)

    def append(self, leaf: bytes) -> None:
        self._peaks.append(self._peak_over(self.size, leaf))
        self.size += 1

    def has_leaf(self, index: int, leaf: bytes) -> bool:
        return index < self.size and self._peak_over(index, leaf) == self._peak(index)

    def _peak_over(self, index: int, leaf: bytes) -> bytes:
        width = 1
        while index & width:
            leaf = node_hash(self._peak(index - width), leaf)
            width *= 2
        return leaf

    def _root(self, size: int) -> bytes:
        if size == 0:
            return EMPTY_ROOT
        peak = self._peak
        root = peak(size - 1)
        while size := size & (size - 1):
            # `node_hash`, spelled out: this loop runs several times for every frame.
            root = sha256(b"\x01" + peak(size - 1) + root).digest()
        return root

    def head(self) -> Head:
        return Head(self.size, self.root(self.size).hex())

    def extends(self, head: Head) -> bool:
        return head.size <= self.size and self.root(head.size).hex() == head.root
