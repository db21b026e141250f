"""Seeded boards and policies, each judged by the verifier and by a plain reading of its reference.

    python benchmarks/verdicts.py [--verdicts N] [--first SEED] [--replay SEED]

Each seed is one verdict, and a run of seeds shares a board. See tests/gates/.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from pathlib import Path
from pprint import pprint

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from boardkit.format import signatures
from gates.boards import random_board
from gates.policies import POLICIES_PER_BOARD, SETTINGS, Product, deciding_settings, random_policy
from gates.reference import FAIL, PASS, WRONG_USE, verdict

SHOWN_DISAGREEMENTS = 20
#: Which settings decide is worked out for one verdict in so many.
SAMPLED = 11
# Each board is read under many policies, and its signatures need one check.
signatures.is_valid = lru_cache(1000)(signatures.is_valid)


def judge(seeds):
    """The counts and the disagreements for seeds that share a board."""
    began, counts, disagreements = time.process_time(), Counter(), []
    board = random_board(seeds[0] // POLICIES_PER_BOARD)
    with tempfile.TemporaryDirectory() as folder:
        product = Product(board, Path(folder))
        for seed in seeds:
            policy = random_policy(board, seed)
            expected, asked = verdict(board, policy, board.files), time.process_time()
            try:
                actual = product.verdict(policy)
            except Exception as error:
                actual = repr(error)
            counts["verifier seconds"] += time.process_time() - asked
            deciders = deciding_settings(board, policy) if seed % SAMPLED == 0 else []
            counts.update([expected, *((setting, expected) for setting in deciders)])
            if actual != expected:
                disagreements.append(f"seed {seed}: {actual}, but the reference says {expected}")
    counts["seconds"] = time.process_time() - began
    return counts, disagreements


def replay(seed):
    board = random_board(seed // POLICIES_PER_BOARD)
    policy = random_policy(board, seed)
    for entry in board.entries:
        print(
            f"#{entry.index} {entry.at} seen={entry.seen} {entry.key[:8]}", entry.kind, entry.body
        )
    print("now:", board.now, "\nfiles:", board.files[policy.get("artifacts_from")])
    pprint(policy, width=100)
    with tempfile.TemporaryDirectory() as folder:
        product = Product(board, Path(folder))
        actual, expected = product.verdict(policy), verdict(board, policy, board.files)
        for finding in product.report(policy).findings if actual != WRONG_USE else []:
            print(f"{finding.severity} {finding.code}: {finding.message}")
    print(f"the verifier says {actual}, and the reference says {expected}")
    return actual != expected


def by_board(first, end):
    for start in range(first - first % POLICIES_PER_BOARD, end, POLICIES_PER_BOARD):
        yield range(max(start, first), min(start + POLICIES_PER_BOARD, end))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one board and its policy")
    options = parser.parse_args()
    if options.replay is not None:
        return replay(options.replay)
    if options.verdicts < 1:
        parser.error("--verdicts must be 1 or more")
    began, verdicts, totals, disagreed = time.monotonic(), options.verdicts, Counter(), 0
    with ProcessPoolExecutor() as pool:
        batches = by_board(options.first, options.first + verdicts)
        for done, (counts, disagreements) in enumerate(pool.map(judge, batches, chunksize=10), 1):
            totals += counts
            for line in disagreements[: max(SHOWN_DISAGREEMENTS - disagreed, 0)]:
                print(line, flush=True)
            disagreed += len(disagreements)
            if done % 2500 == 0:
                print(f"{done:,} boards: {disagreed:,} disagreements", file=sys.stderr, flush=True)
    print(
        f"{'passes':>10} {'failures':>10} {'wrong use':>10}  of a sample, that would differ without"
    )
    for setting in SETTINGS:
        print(*(f"{totals[setting, each]:>10,}" for each in (PASS, FAIL, WRONG_USE)), "", setting)
    shares = ", ".join(f"{totals[each] / verdicts:.1%} {each}" for each in (PASS, FAIL, WRONG_USE))
    print(f"{verdicts:,} verdicts in {time.monotonic() - began:.0f} s: {shares}")
    whole_ms, own_ms = (totals[name] * 1000 / verdicts for name in ("seconds", "verifier seconds"))
    print(f"{whole_ms:.1f} ms of CPU a verdict, of which {own_ms:.1f} ms in the verifier")
    print(f"{disagreed:,} disagreements")
    return bool(disagreed)


if __name__ == "__main__":
    sys.exit(main())
