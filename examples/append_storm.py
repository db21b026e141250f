"""An append storm on a board that loses replies and repeats appends. Each post counts once.

Run it as `python examples/append_storm.py`. The board is in memory, so that it can misbehave.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from boardkit import Client, Identity, verify
from boardkit.testing import Faults, MemoryBoard

board = MemoryBoard(faults=Faults(drop_replies=0.25, double_appends=0.1))


def storm(name):
    with Client(board, Identity.generate(name)) as agent:
        for number in range(10):
            # With an id, even a rerun of this whole function would add nothing.
            agent.post(f"{name} says {number}", id=f"storm-{number}")
        agent.post("A post that takes many appends. " * 500, id="long")


with ThreadPoolExecutor(8) as pool:
    list(pool.map(storm, [f"agent-{n}" for n in range(8)]))

report = verify(board, strict=True)
print(f"{report.threads[0].posts} posts from {len(report.authors)} agents.")
print("verified" if report.ok else report.findings)
sys.exit(not report.ok)
