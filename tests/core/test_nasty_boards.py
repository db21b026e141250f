"""A quick slice of what fuzz/boards.py runs by the thousand."""

import pickle
import random

import pytest

from boardkit.state.reader import Reader
from boardkit.state.store import Store
from core.model import Model
from core.nasty_boards import nasty_board
from core.reading import Reading, assert_agrees, in_random_pieces


@pytest.mark.parametrize(
    "seed", [*range(30), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(30, 80))]
)
def test_the_reader_agrees_with_the_model(seed):
    data, now_ms, pinned = nasty_board(seed)
    reading = Reading(in_random_pieces(data, random.Random(seed), 3000), now_ms, pinned)
    assert_agrees(reading, Model(data, now_ms, pinned))


class KeptStore(Store):
    def __init__(self, tables, others):
        self.tables, self.others = tables, others

    def table(self, name, kind):
        return self.tables.setdefault(name, {})

    def series(self, name, kind):
        return self.others.setdefault(name, [])

    def record(self, name, make):
        return self.others.setdefault(name, make())


@pytest.mark.parametrize("seed", range(80, 90))
def test_the_store_and_the_scanner_are_all_of_a_readers_state(seed):
    data, now_ms, _ = nasty_board(seed)
    findings, entries = [], []
    saved = pickle.dumps(({}, {}, Reader().scanner))
    for piece in in_random_pieces(data, random.Random(seed), 3000):
        tables, others, scanner = pickle.loads(saved)
        store = KeptStore(tables, others)
        reader = Reader(on_finding=findings.append, on_entry=entries.append, store=store)
        reader.scanner = scanner
        reader.feed(piece)
        saved = pickle.dumps((tables, others, reader.scanner))
    findings += reader.standing_findings(now_ms)

    whole = Reading([data], now_ms)
    assert (reader.head, entries) == (whole.reader.head, whole.entries)
    assert {each.fingerprint for each in findings} == {each.fingerprint for each in whole.findings}
    assert {type(key) for table in tables.values() for key in table} <= {str, bytes}
