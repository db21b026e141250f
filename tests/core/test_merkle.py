import json

from boardkit.format.merkle import EMPTY_HEAD, Head, Tree, leaf_hash
from core.model import merkle_root
from support.programs import vector_file


def tree_of(leaves):
    tree = Tree([])
    for leaf in leaves:
        tree.append(leaf)
    return tree


def test_the_rfc_6962_roots():
    vectors = json.loads(vector_file("rfc6962_roots.json").read_text())
    tree = tree_of(leaf_hash(bytes.fromhex(leaf)) for leaf in vectors["leaves_hex"])
    assert [tree.root(size).hex() for size in range(9)] == vectors["roots_hex_by_size"]


def test_every_past_root_follows_the_recursive_definition():
    leaves = [leaf_hash(bytes([number])) for number in range(70)]
    tree = tree_of(leaves)
    assert [tree.root(size) for size in range(71)] == [
        merkle_root(tuple(leaves[:n])) for n in range(71)
    ]


def test_a_tree_extends_only_its_own_past_heads():
    leaves = [leaf_hash(bytes([number])) for number in range(6)]
    tree = tree_of(leaves[:5])
    assert tree.extends(EMPTY_HEAD)
    assert tree.extends(tree_of(leaves[:3]).head())
    assert tree.extends(tree.head())
    assert not tree.extends(tree_of(leaves).head())
    assert not tree.extends(Head(3, tree.root(4).hex()))


def test_a_head_is_written_as_in_a_frame():
    assert str(Head(3, "ab" * 32)) == "3:" + "ab" * 32


def test_a_tree_has_each_leaf_only_at_its_own_index():
    leaves = [leaf_hash(bytes([number])) for number in range(7)]
    tree = tree_of(leaves[:6])
    found = [(at, n) for at in range(8) for n, leaf in enumerate(leaves) if tree.has_leaf(at, leaf)]
    assert found == [(at, at) for at in range(6)]
