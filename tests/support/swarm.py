"""Real worker processes on a real board, with their effects counted in a file outside it.

As a program, this is one such worker: `swarm.py URL FOLDER NAME LEASE SECONDS_PER_TASK`.
"""

import logging
import random
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from boardkit import Client, Identity, NewTask, Report, Worker, verify
from boardkit.testing.proxy import FaultProxy


@dataclass
class Outcome:
    report: Report
    #: How often each (task, attempt) began, by the file.
    starts: Counter
    claims: int
    kills: int
    dropped: int
    seconds: float


def run_swarm(url, folder, *, workers, tasks, kills=0, drop_replies=0.0, lease=60, pause=0.05):
    """Every other task is a `once` task. A killed worker's place is taken by a new one."""
    chance, names = random.Random(0), (f"worker-{number}" for number in range(10_000))
    with (
        Client(url, Identity.generate("planner"), home=folder / "planner", timeout=120) as board,
        FaultProxy(url, drop_replies=drop_replies) as proxy,
    ):

        def start():
            arguments = [proxy.url if drop_replies else url, folder, next(names), lease, pause]
            return subprocess.Popen([sys.executable, __file__, *map(str, arguments)])

        board.init()
        processes = [start() for _ in range(workers)]
        try:
            _wait(lambda: len(board.read(kind="post")) >= workers)
            began = time.monotonic()
            board.add_tasks(
                NewTask(f"t{n}", safety="idempotent" if n % 2 else "once", max_attempts=10)
                for n in range(tasks)
            )
            for number in range(1, kills + 1):
                _wait(lambda due=number * tasks / (kills + 1): len(_starts(folder)) >= due)
                victim = processes.pop(chance.randrange(workers))
                victim.kill()
                victim.wait()
                processes.append(start())
            _wait(lambda: _has_settled(board, lease))
            seconds = time.monotonic() - began
        finally:
            for process in processes:
                process.terminate()
            for process in processes:
                process.wait(120)
        claims = len(board.read(kind="claim"))
    return Outcome(verify(url), Counter(_starts(folder)), claims, kills, proxy.dropped, seconds)


def check(outcome):
    """No claim started twice, no `once` task ran twice, and every task is done or in doubt."""
    runs = Counter(task for task, _ in outcome.starts.elements())
    in_doubt = {each.task for each in outcome.report.findings if each.code == "in-doubt"}
    assert max(outcome.starts.values()) == 1
    assert len(in_doubt) <= outcome.kills
    for task in outcome.report.tasks:
        if task.label in in_doubt:
            assert (task.safety, runs[task.label] <= 1) == ("once", True)
        else:
            assert (task.state, runs[task.label] >= 1) == ("done", True)
            assert task.movable or runs[task.label] == 1
    codes = {each.code for each in outcome.report.findings}
    assert codes <= {"in-doubt", "repeated-execution", "late-receipt"}, codes


def _has_settled(board, lease):
    # A live worker that is late with one renewal is not yet in doubt.
    long_ago = time.time() * 1000 - lease * 1000
    return not board.tasks("queued") and all(
        t.is_in_doubt(long_ago) for t in board.tasks("running")
    )


def _starts(folder):
    path = folder / "effects.txt"
    return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []


def _wait(condition):
    end = time.monotonic() + 900
    while not condition():
        assert time.monotonic() < end, "the swarm did not get there"
        time.sleep(0.2)


def work(url, folder, name, lease, pause):
    def handle(held):
        with (Path(folder) / "effects.txt").open("a") as effects:
            effects.write(f"{held.task} {held.attempt}\n")
        time.sleep(float(pause))

    with Client(url, Identity.generate(name), home=Path(folder) / name, timeout=120) as board:
        board.post("ready")
        Worker(board, handle, lease=int(lease)).run()


if __name__ == "__main__":
    logging.getLogger("boardkit").setLevel(logging.ERROR)
    work(*sys.argv[1:])
