"""Fault runs on real servers, with a check of the whole history after each.

    python benchmarks/faults.py [sqlite] [postgres] [disk] [--writers N] [--kills N]

Exits 1 if an acknowledged append is lost or doubled, readers disagree, or `verify` finds anything.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from server import fault_runs


def sqlite(folder, writers, kills):
    title = f"SQLite: kill -9 the server {kills} times"
    return title, fault_runs.kill_sqlite_server(folder, writers, kills)


def postgres(folder, writers, kills):
    kills = max(3, kills // 4)
    title = f"PostgreSQL: kill -9 three servers in turn, {kills} times; then the primary"
    return title, fault_runs.kill_servers_then_primary(folder, writers, kills)


def disk(folder, writers, _):
    with fault_runs.disk_to_fill(folder / "disk") as small:
        title = f"SQLite: {small.name}, twice, once with kill -9"
        return title, fault_runs.fill_disk(folder, writers, small)


RUNS = {run.__name__: run for run in (sqlite, postgres, disk)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="*", help=f"any of {', '.join(RUNS)}; all by default")
    parser.add_argument("--writers", type=int, default=40, help="of each kind, signed and bare")
    parser.add_argument("--kills", type=int, default=50, help="PostgreSQL gets a quarter of them")
    options = parser.parse_args()
    if unknown := set(options.runs) - set(RUNS):
        parser.error(f"there is no run called {min(unknown)}")
    print("| Fault | Signed posts | Bare appends | Failed tries | Stored, reply lost | Problems |")
    print("|---" * 6 + "|", flush=True)
    problems = []
    for name in options.runs or RUNS:
        with tempfile.TemporaryDirectory() as folder:
            title, verdict = RUNS[name](Path(folder), options.writers, options.kills)
        failed, found = verdict.failures.total(), len(verdict.problems)
        counts = [verdict.posts, verdict.appends, failed, verdict.replays, found]
        print("|", " | ".join([title, *(f"{count:,}" for count in counts)]), "|", flush=True)
        problems += verdict.problems
    for problem in problems[:20]:
        print(problem[:200], file=sys.stderr)
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as missing:
        sys.exit(str(missing))
