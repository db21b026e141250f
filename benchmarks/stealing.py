"""Five ways to share work, on the simulator, and whether our stealing meets its targets.

    python benchmarks/stealing.py [LOAD…] [--seeds N] [--first SEED] [--plot PATH]

The figures are in virtual time, so they are the same on any machine. Exits 1 on a missed target.
"""

import argparse
import gc
import math
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from fleets import POOL, READS, STRATEGIES, Load, race

NONE, OURS, RIVALS = "no stealing", "ours", ("random-half", "longest-queue")


class Trial(NamedTuple):
    load: Load
    seeds: int
    strategies: tuple[str, ...] = tuple(STRATEGIES)


TRIALS = {
    "long": Trial(Load(40, 400, 60, 5), 16),
    "balanced": Trial(Load(40, 400, 60, 5, heavy_tails=False, uneven=False), 1),
    "short": Trial(Load(40, 400, 1, 5), 1),
    "short-even": Trial(Load(40, 400, 1, 5, uneven=False), 1),
    "tiny": Trial(Load(4, 10_000, 0.002, 0), 1, (NONE, OURS)),
    "tiny-even": Trial(Load(4, 10_000, 0.002, 0, uneven=False), 1, (NONE, OURS)),
}


def run(name, read, strategy, seed):
    # Forty replicas make many objects and little garbage, so once a run is often enough.
    gc.collect()
    gc.disable()
    return race(TRIALS[name].load, READS[read], STRATEGIES[strategy], seed, pooled=strategy == POOL)


def measure(names, seeds, first):
    """Yields each load and read time, with every strategy's results in the order of the seeds."""
    with ProcessPoolExecutor() as pool:
        started = defaultdict(dict)
        for name in names:
            trial = TRIALS[name]
            for read in READS:
                for strategy in trial.strategies:
                    started[name, read][strategy] = [
                        pool.submit(run, name, read, strategy, seed)
                        for seed in range(first, first + (seeds or trial.seeds))
                    ]
        for (name, read), row in started.items():
            yield name, read, {key: [each.result() for each in runs] for key, runs in row.items()}


def mean(results, figure="makespan"):
    return fmean(getattr(result, figure) for result in results)


def standard_error(results):
    spans = [result.makespan for result in results]
    return stdev(spans) / math.sqrt(len(spans)) if len(spans) > 2 else 0


def table_row(name, read, strategy, row):
    results = row[strategy]
    error = standard_error(results)
    worst = max(a.makespan / b.makespan for a, b in zip(results, row[NONE], strict=True))
    makespan = f"{mean(results):,.1f}" + (f" ± {error:.0f}" if error else "")
    counts = [f"{mean(results, figure):,.0f}" for figure in ("moves", "appends")]
    return f"| {' | '.join([name, read, strategy, makespan, *counts, f'{worst:.2f}'])} |"


def targets(name, row):
    """Each target's name, what was measured, and whether that meets it."""

    def ratio(other, figure="makespan"):
        return mean(row[OURS], figure) / mean(row[other], figure)

    yield "makespan at most 1.02 of no stealing's", ratio(NONE), ratio(NONE) <= 1.02
    interrupted = sum(result.interrupted for result in row[OURS])
    yield "no task interrupted", interrupted, not interrupted
    if name == "long":
        yield "makespan at most 1.1 of the shared pool's", ratio(POOL), ratio(POOL) <= 1.1
        for rival in RIVALS:
            yield f"makespan at most 1 of {rival}'s", ratio(rival), ratio(rival) <= 1
            yield f"moves under 1 of {rival}'s", ratio(rival, "moves"), ratio(rival, "moves") < 1
    if name == "balanced":
        share = mean(row[OURS], "moves") / TRIALS[name].load.tasks
        yield "under 0.05 moves a task", share, share < 0.05


def plot(rows):
    """Bars of makespan and moves for the long load, in a band for each read time."""
    shapes, top = [], 0

    def text(x, y, words, style=""):
        shapes.append(f'<text x="{x:.0f}" y="{y}" {style}>{words}</text>')

    for read, row in rows.items():
        for left, figure, unit in ((120, "makespan", " (s)"), (490, "moves", "")):
            text(left, top + 24, f"Mean {figure}{unit}, reads of {read}", 'font-weight="bold"')
            scale = 290 / max(
                mean(runs, figure) for each in rows.values() for runs in each.values()
            )
            for place, (strategy, results) in enumerate(row.items()):
                y, value = top + 36 + 24 * place, mean(results, figure)
                colour = "#0969da" if strategy == OURS else "#afb8c1"
                size = f'width="{value * scale:.1f}" height="17"'
                shapes.append(f'<rect x="{left}" y="{y}" {size} fill="{colour}"/>')
                text(left + value * scale + 6, y + 13, f"{value:,.0f}")
        for place, strategy in enumerate(row):
            text(110, top + 49 + 24 * place, strategy, 'text-anchor="end"')
        top += 48 + 24 * len(row)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="830" height="{top}"'
            ' font-family="sans-serif" font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("loads", nargs="*", help=f"any of {', '.join(TRIALS)}; all by default")
    parser.add_argument("--seeds", type=int, help="how many for each load")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--plot", type=Path, help="write an SVG of the long load here")
    options = parser.parse_args()
    if unknown := set(options.loads) - set(TRIALS):
        parser.error(f"there is no load called {min(unknown)}")

    print("| Load | Read | Strategy | Makespan (s) | Moves | Appends | Worst run ÷ no stealing |")
    print("|---|---|---|--:|--:|--:|--:|")
    verdicts, long_rows = [], {}
    for name, read, row in measure(options.loads or TRIALS, options.seeds, options.first):
        print(*(table_row(name, read, strategy, row) for strategy in row), sep="\n", flush=True)
        verdicts += [(name, read, *target) for target in targets(name, row)]
        if name == "long":
            long_rows[read] = row
    print()
    for name, read, target, measured, met in verdicts:
        print(f"{'met   ' if met else 'MISSED'} {name}, {read}: {target}: {measured:.3f}")
    if options.plot and long_rows:
        options.plot.write_text(plot(long_rows))
    return not all(met for *_, met in verdicts)


if __name__ == "__main__":
    sys.exit(main())
