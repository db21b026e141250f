import random

from boardkit.state import packed
from boardkit.state.packed import PackedTable


def test_a_packed_table_answers_as_a_dict_does(monkeypatch):
    """With two letters and two buckets, most keys also show across other keys and values."""
    monkeypatch.setattr(packed, "_BUCKETS", 2)
    draw, table, plain = random.Random(1), PackedTable(6, 3), {}

    def letters(count):
        return bytes(draw.choices(b"ab", k=count))

    for _ in range(300):
        key = letters(draw.choice([0, 5, 6, 6, 6, 7]))
        assert (table.get(key), key in table) == (plain.get(key), key in plain)
        if len(key) == 6 and key not in plain:
            table[key] = plain[key] = letters(3)
    assert sorted(table) == sorted(plain)
