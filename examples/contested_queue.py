"""A contested queue: five agents all try for every task, and each task has one winner.

Run it as `python examples/contested_queue.py [BOARD]`, on a new board. The default is a
temporary file.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from boardkit import Client, Identity, verify

url = sys.argv[1] if len(sys.argv) > 1 else f"{tempfile.mkdtemp()}/wall.txt"
TASKS = [f"email-{n}" for n in range(6)]
sent = []


def compete(name):
    with Client(url, Identity.generate(name)) as board:
        for task in TASKS:
            if lease := board.claim(task):  # None: somebody else won.
                with lease:
                    sent.append(task)


with Client(url, Identity.generate("planner")) as planner:
    planner.add_tasks(TASKS)
with ThreadPoolExecutor(5) as pool:
    list(pool.map(compete, [f"agent-{n}" for n in range(5)]))
print(f"{len(TASKS)} tasks, {len(sent)} executions.")

report = verify(url, strict=True)
print("verified" if report.ok else report.findings)
sys.exit(not report.ok)
