"""Seeded runs of the real flows under faults, with every invariant checked after each.

    python benchmarks/simulate.py [--runs N] [--first SEED] [--world NAME] [--without RULE]
    python benchmarks/simulate.py --replay SEED [--world NAME] > board.txt

By default the seed chooses the world: one in twenty is a storm, and the rest are the scenes.
Exits 1 if an invariant breaks; or, with a rule switched off, if no harm comes of that.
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
from simulation.sabotage import LOCK_RULES, RULES, SCENE_RULES, SECRET_RULES, WRITE_RULES
from simulation.scenes.playing import SCENES, play

SWITCHES = {name: (off, "storm") for name, off in RULES.items()} | SCENE_RULES
SWITCHES |= {name: (off, "twins") for name, (off, _) in WRITE_RULES.items()}
SWITCHES |= {name: (off, "secrets") for name, off in SECRET_RULES.items()}
SWITCHES |= {name: (off, "locks") for name, (off, _) in LOCK_RULES.items()}
HARMS = {name: harm for name, (_, harm) in (WRITE_RULES | LOCK_RULES).items()}
HARMS |= dict.fromkeys(SECRET_RULES, "no_revoked_key_reads")
# A storm costs as much as ten scenes. The forks, secrets and locks have runs of their own.
MIX = [
    "storm",
    "killed-steps",
    *["sleepers", "cancellations", "late-appends"] * 4,
    *["restores", "twins"] * 3,
]


def run(options, seed):
    switch, world = SWITCHES.get(options.without, (nullcontext, None))
    world = options.world or world or MIX[seed % len(MIX)]
    with switch():
        # Each world gets seeds that follow each other, since one goes by their remainder.
        seed = (
            seed if options.world or options.without else seed // len(MIX) + seed % len(MIX) * 10**7
        )
        return world, *(simulate(seed) if world == "storm" else play(SCENES[world], seed))


def summarise(options, seed):
    try:
        world, simulation, problems = run(options, seed)
    except Exception:
        return Counter(), [f"the simulator broke: {traceback.format_exc()}"]
    counts = Counter({f"world {world}": 1, "executions": len(simulation.executions)})
    counts.update({f"fault {name}": times for name, times in simulation.injected.items()})
    return counts, problems


def replay(options, seed):
    _, simulation, problems = run(options, seed)
    print(simulation.board.text, end="")
    print(*simulation.executions, *problems, sep="\n", file=sys.stderr)
    return bool(problems)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--without", choices=SWITCHES, help="switch a rule off")
    parser.add_argument("--world", choices=["storm", *SCENES])
    parser.add_argument("--processes", type=int)
    parser.add_argument("--replay", type=int, help="print one run's board and executions")
    options = parser.parse_args()
    if options.replay is not None:
        return replay(options, options.replay)

    began, seeds = time.monotonic(), range(options.first, options.first + options.runs)
    totals, broken = Counter(), Counter()
    with ProcessPoolExecutor(options.processes) as pool:
        results = pool.map(partial(summarise, options), seeds, chunksize=20)
        for seed, (counts, problems) in zip(seeds, results, strict=True):
            totals += counts
            if problems and broken.total() < 20:
                print(f"seed {seed}: {problems[0]}", flush=True)
            if (seed + 1) % 5000 == 0:
                print(f"up to seed {seed}: {broken.total()} broken", file=sys.stderr, flush=True)
            broken.update({problem.partition(":")[0] for problem in problems})
    for name, count in sorted(totals.items()):
        print(f"{count:>12,}  {name}")
    print(f"{options.runs:,} runs in {time.monotonic() - began:.0f} s")
    for name, count in sorted(broken.items()):
        print(f"broken in {count:,} runs: {name}")
    if not broken:
        print("no invariant was broken")
    harm = HARMS.get(options.without, "once_tasks_run_once")
    return not broken[harm] if options.without else bool(broken)


if __name__ == "__main__":
    sys.exit(main())
