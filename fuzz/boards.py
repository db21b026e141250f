"""Holds the reader against the model on many more generated boards than the tests do.

python fuzz/boards.py [FIRST_SEED [COUNT]]
"""

import random
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from core.model import Model
from core.nasty_boards import nasty_board
from core.reading import Reading, assert_agrees, in_random_pieces


def main(first_seed=0, count=5000):
    codes, differences = Counter(), 0
    for seed in range(first_seed, first_seed + count):
        data, now_ms, pinned = nasty_board(seed)
        reading = Reading(in_random_pieces(data, random.Random(seed), 3000), now_ms, pinned)
        codes.update(reading.codes)
        try:
            assert_agrees(reading, Model(data, now_ms, pinned))
        except AssertionError as difference:
            differences += 1
            print(f"seed {seed}: {str(difference)[:300]}")
    print(", ".join(f"{number:,} {code}" for code, number in codes.most_common()))
    print(f"{count:,} boards, {differences} on which the reader and the model differ")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
