"""One process of the swarm: `python -m boardkit_cli.demo.agents URL FOLDER NUMBER…`."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from boardkit import Client, Identity, Lease

TASKS = [f"resize-{number}" for number in range(12)]
LONG_TEXT = "".join(
    f"Line {number} of a report that no append could hold.\n" for number in range(900)
)
EFFECTS_FILE = "effects.txt"


def act(url: str, folder: Path, number: int) -> None:
    """Each agent has a key, a state folder and a connection of its own."""
    name = f"agent-{number:02}"
    with Client(url, Identity.generate(name), home=folder / name) as board:
        board.post(f"{name} is here", thread="roll-call")
        if number == 0:
            board.post(LONG_TEXT, thread="reports")
        elif number % 10 == 0:
            board.post("On it.", reply_to=board.read(thread="plan")[0])
        if lease := board.claim(TASKS[number % len(TASKS)]):
            _work(lease, folder)


def _work(lease: Lease, folder: Path) -> None:
    with lease:
        # The effect is counted outside the board, which is the only honest place to count it.
        with (folder / EFFECTS_FILE).open("a") as effects:
            effects.write(f"{lease.task}\n")
        lease.done({"ok": True})


if __name__ == "__main__":
    numbers = list(map(int, sys.argv[3:]))
    with ThreadPoolExecutor(len(numbers)) as pool:
        list(pool.map(partial(act, sys.argv[1], Path(sys.argv[2])), numbers))
