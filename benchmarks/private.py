"""What privacy costs, against a members' board in the same run.

python benchmarks/private.py [--tasks N] [--rounds N]
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from uuid import uuid4

from measuring import at_most, print_table

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from boardkit import Client, Identity
from support.server import Server

ORDER = {"order": "A-7", "iban": "XX00 1234 5678 9012", "cents": 950, "note": "x" * 120}
MEMBERS = 200


def seconds_per_task(url, folder, tasks, **access):
    """Each task is added, claimed and finished, and its result is read back."""
    with Client(url, home=folder / "home") as board:
        board.init(**access)
        began = time.perf_counter()
        for number in range(tasks):
            board.once(f"refund/{number}", lambda: ORDER, input=ORDER)
        return (time.perf_counter() - began) / tasks


def tasks_on(where, new_url, folder, options):
    kinds = {
        "members": {"members": True},
        "private": {"private": True},
        "store": {"private": True, "store": folder / "store"},
    }
    rounds = [
        {n: seconds_per_task(new_url(), folder, options.tasks, **kind) for n, kind in kinds.items()}
        for _ in range(options.rounds)
    ]
    ms = {name: 1000 * statistics.median(each[name] for each in rounds) for name in kinds}
    for name, what in (("private", "no store"), ("store", "a folder as its store")):
        ratio = statistics.median(each[name] / each["members"] for each in rounds)
        figures = f"{ms[name]:.2f} and {ms['members']:.2f} ms"
        yield at_most(f"A task {where}, with {what}", figures, ratio, 1.15)


def revocation(folder):
    with Client(folder / "crowd.txt", home=folder / "home") as board:
        board.init(private=True)
        for key in (keys := [Identity.generate() for _ in range(MEMBERS)]):
            board.grant(key, ["post"])
    began = time.process_time()
    with Client(folder / "crowd.txt", home=folder / "home") as board:
        board.revoke(keys[0])
        board.post("after")
        parts = board.read(kind="secret", last=1)[0].parts
    seconds = time.process_time() - began
    what = f"Seconds of CPU to revoke one of {MEMBERS} members, and post"
    return at_most(what, f"the new secret takes {parts} frames", seconds, 2)


def large_result(folder):
    with Client(folder / "large.txt", home=folder / "home") as board:
        board.init(private=True, store=folder / "store")
        board.add_task("render")
        lease, size, began = board.claim("render"), board.head.size, time.perf_counter()
        lease.done("x" * 100_000_000)
        frames, writing = board.head.size - size, time.perf_counter() - began
    with Client(folder / "large.txt", home=folder / "home") as board:
        began = time.perf_counter()
        assert len(board.result("render")) == 100_000_000
    figures = f"written in {writing:.1f} s, read in {time.perf_counter() - began:.1f} s"
    return at_most("Frames for a result of 100 MB", figures, frames, 1)


def rows(folder, options):
    os.environ["BOARDKIT_STORE"] = str(folder / "store")
    yield from tasks_on("in a file", lambda: folder / f"{uuid4()}.txt", folder, options)
    with Server(folder / "boards.db") as server:
        yield from tasks_on("on the server", lambda: f"{server.url}/b/{uuid4()}", folder, options)
    yield revocation(folder)
    yield large_result(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table(["What", "Figures", "Value", "Target", ""], rows(Path(folder), options))


if __name__ == "__main__":
    main()
