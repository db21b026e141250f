import io
import random

from boardkit import verify
from boardkit.format.times import format_time
from boardkit.state import compressed, packed
from boardkit.state.packed import PackedTable
from checker.status_boards import status_board

ALWAYS = property(lambda _: 0, lambda *_: None)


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


def test_compressed_tasks_give_the_same_report(monkeypatch):
    before = compressed._rows_in.cache_info().misses
    for seed in range(40):
        data, now_ms, *_ = status_board(seed)
        plain = verify(io.BytesIO(data), now=format_time(now_ms))
        with monkeypatch.context() as patch:
            patch.setattr(compressed.Compressed, "_most_at_hand", ALWAYS, raising=False)
            assert verify(io.BytesIO(data), now=format_time(now_ms)) == plain
    assert type(plain.tasks) is list
    assert compressed._rows_in.cache_info().misses > before + 20
