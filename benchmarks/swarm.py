"""40 worker processes finish 1,000 tasks: once with no faults, once with kills and lost replies."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.server import Server
from support.swarm import check, run_swarm

WORKERS, TASKS = 40, 1000
MOST_CLAIMS_PER_TASK = 1.3
RUNS = {
    "no faults": {},
    "20 kills, a quarter of the replies dropped": {"kills": 20, "drop_replies": 0.25, "lease": 20},
}


def main():
    print("| Run | Done | In doubt | Executions | Claims per task | Dropped replies | Seconds |")
    print("|---|---|---|---|---|---|---|")
    met = True
    for name, faults in RUNS.items():
        with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch) / "db") as server:
            url = f"{server.url}/b/swarm"
            outcome = run_swarm(url, Path(scratch), workers=WORKERS, tasks=TASKS, **faults)
        check(outcome)
        done = sum(task.state == "done" for task in outcome.report.tasks)
        met &= bool(faults) or outcome.claims / TASKS <= MOST_CLAIMS_PER_TASK
        print(
            f"| {name} | {done} | {TASKS - done} | {outcome.starts.total()}"
            f" | {outcome.claims / TASKS:.2f} | {outcome.dropped} | {outcome.seconds:.0f} |",
            flush=True,
        )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
