"""Seeded handlers, each run in the simulator and compared with a run that goes straight through.

    python benchmarks/handlers.py [--runs N] [--without LAW] [--real] [--replay SEED]

`--real` uses real workers and the public API alone, so it also runs on version 0.1.0.
"""

import argparse
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))


def run(options, seed):
    if options.real:
        from laws.real import run_for_real

        return Counter(), run_for_real(seed, is_async=seed % 4 > 0)
    from laws.sabotage import LAWS
    from laws.simulated import simulate

    try:
        with LAWS[options.without]() if options.without else nullcontext():
            story, faults = simulate(seed)
    except Exception:
        return Counter(), [f"the simulator broke: {traceback.format_exc()}"]
    if options.replay is not None:
        print(*story.maker.block, story.board.text, sep="\n")
    counts = {"runs of a handler": story.outside.runs, "effects": story.outside.effects.total()}
    return story.world.injected + Counter(counts), faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--without", help="take one law's code out; see tests/laws/sabotage.py")
    parser.add_argument("--real", action="store_true")
    parser.add_argument("--replay", type=int, help="print one handler and its board")
    options = parser.parse_args()
    first, runs = (options.first, options.runs) if options.replay is None else (options.replay, 1)
    began, seeds, totals, broken = (
        time.monotonic(),
        range(first, first + runs),
        Counter(),
        Counter(),
    )
    # A simulated process that is killed never ends its tasks, so their memory stays.
    with ProcessPoolExecutor(8 if options.real else None, max_tasks_per_child=250) as pool:
        results = pool.map(partial(run, options), seeds, chunksize=1 if options.real else 10)
        for seed, (counts, faults) in zip(seeds, results, strict=True):
            totals += counts
            if faults and broken.total() < 20:
                print(f"seed {seed}: {faults[0]}", flush=True)
            if (seed + 1) % 5000 == 0:
                print(f"up to seed {seed}: {broken.total()} broken", file=sys.stderr, flush=True)
            broken.update(each.partition(":")[0] for each in faults[:1])
    for name, number in sorted(totals.items()):
        print(f"{number:>12,}  {name}")
    print(f"{runs:,} handlers in {time.monotonic() - began:.0f} s")
    print(
        "\n".join(f"broken in {n:,}: {name}" for name, n in broken.items()) or "no law was broken"
    )
    return bool(broken) != bool(options.without)


if __name__ == "__main__":
    sys.exit(main())
