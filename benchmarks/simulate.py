"""Seeded runs of the real flows under faults, with every invariant checked after each.

    python benchmarks/simulate.py [--runs N] [--first SEED] [--without read-back|one-start]
    python benchmarks/simulate.py --replay SEED > board.txt

Exits 1 if an invariant breaks; or, with a rule switched off, if no double run is found.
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

from boardkit.testing import simulate
from simulation.sabotage import RULES


def run(without, seed):
    with RULES.get(without, nullcontext)():
        return simulate(seed)


def summarise(without, seed):
    try:
        simulation, problems = run(without, seed)
    except Exception:
        return Counter(), [f"the simulator broke: {traceback.format_exc()}"]
    counts = Counter({"entries": len(simulation.entries), "executions": len(simulation.executions)})
    counts.update(f"tasks left {task.state}" for task in simulation.tasks.values())
    counts.update(f"finding {finding.code}" for finding in simulation.findings)
    counts.update({f"fault {name}": times for name, times in simulation.injected.items()})
    return counts, problems


def replay(without, seed):
    simulation, problems = run(without, seed)
    print(simulation.board.text, end="")
    print(*simulation.executions, *problems, sep="\n", file=sys.stderr)
    return bool(problems)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--without", choices=RULES, help="switch a rule off")
    parser.add_argument("--replay", type=int, help="print one run's board and executions")
    options = parser.parse_args()
    if options.replay is not None:
        return replay(options.without, options.replay)

    began, seeds = time.monotonic(), range(options.first, options.first + options.runs)
    totals, broken = Counter(), Counter()
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(summarise, options.without), seeds, chunksize=20)
        for seed, (counts, problems) in zip(seeds, results, strict=True):
            totals += counts
            if problems and broken.total() < 20:
                print(f"seed {seed}: {problems[0]}", flush=True)
            broken.update({problem.partition(":")[0] for problem in problems})
    for name, count in sorted(totals.items()):
        print(f"{count:>12,}  {name}")
    print(f"{options.runs:,} runs in {time.monotonic() - began:.0f} s")
    for name, count in sorted(broken.items()):
        print(f"broken in {count:,} runs: {name}")
    if not broken:
        print("no invariant was broken")
    return not broken["once_tasks_run_once"] if options.without else bool(broken)


if __name__ == "__main__":
    sys.exit(main())
