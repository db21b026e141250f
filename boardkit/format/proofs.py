"""RFC 6962 proofs: that a leaf is in a tree, and that one tree extends another."""

from collections.abc import Iterable, Sequence

from boardkit.format.merkle import node_hash


class Prover:
    """Makes proofs against the head of all these leaves."""

    def __init__(self, leaves: Iterable[bytes]) -> None:
        # A node with no sibling moves up unchanged, which gives the RFC's shape.
        level = list(leaves)
        self._levels = [level]
        while len(level) > 1:
            odd = level[-1:] if len(level) % 2 else []
            level = [*map(node_hash, level[::2], level[1::2]), *odd]
            self._levels.append(level)

    def inclusion(self, index: int) -> list[bytes]:
        return self._siblings(index, 0)

    def consistency(self, size: int) -> list[bytes]:
        """That the tree extends its first `size` leaves, of which there must be some."""
        if size == len(self._levels[0]):
            return []
        height = _last_peak_height(size)
        index = (size - 1) >> height
        peak = [self._levels[height][index]] if index else []
        return peak + self._siblings(index, height)

    def _siblings(self, index: int, height: int) -> list[bytes]:
        places = ((level, (index >> up) ^ 1) for up, level in enumerate(self._levels[height:]))
        return [level[place] for level, place in places if place < len(level)]


def is_included(leaf: bytes, index: int, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    if not 0 <= index < size or len(leaf) != 32:
        return False
    roots = _climb(leaf, index, size - 1, proof)
    return roots is not None and roots[1] == root


def is_consistent(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    if not 0 < old_size <= size:
        return False
    if old_size == size:
        return not proof and old_root == root
    height = _last_peak_height(old_size)
    index = (old_size - 1) >> height
    # The proof starts at the old tree's last full subtree, unless that is all of the old tree.
    nodes = list(proof) if index else [old_root, *proof]
    climbed = _climb(nodes[0], index, (size - 1) >> height, nodes[1:]) if nodes else None
    return climbed == (old_root, root)


def _last_peak_height(size: int) -> int:
    return (size & -size).bit_length() - 1


def _climb(
    node: bytes, index: int, last: int, siblings: Sequence[bytes]
) -> tuple[bytes, bytes] | None:
    """The root of the tree that ends at `node`, and of the one that ends at place `last`."""
    left_part = whole = node
    unused = list(reversed(siblings))
    while last:
        if index % 2 or index < last:
            if not unused or len(sibling := unused.pop()) != 32:
                return None
            if index % 2:
                left_part, whole = node_hash(sibling, left_part), node_hash(sibling, whole)
            else:
                whole = node_hash(whole, sibling)
        index, last = index // 2, last // 2
    return None if unused else (left_part, whole)
