"""What a task costs: beside DBOS and huey, and beside itself as the backlog or the load grows."""

import logging
import os
import subprocess
import tempfile
import threading
import time
from itertools import count
from pathlib import Path
from statistics import median

from measuring import print_table
from sample_boards import TOOLS

from boardkit import Client, NewTask, Worker
from support.server import Server

TASKS, STEPPED_TASKS, STEPS, ROUNDS = 500, 200, 5, 3
_numbers = count()


def peer_rate(name, scratch, jobs, steps=0):
    folder = tempfile.mkdtemp(dir=scratch)
    script = Path(__file__).with_name("peers.py")
    command = [TOOLS / "peers/bin/python", script, name, folder, str(jobs), str(steps)]
    return jobs / float(subprocess.check_output(command, text=True).split()[-1])


def our_rate(place, tasks, steps=0, in_hand=1):
    """One worker, from adding the tasks to reading the last result."""

    def handler(lease):
        for number in range(steps):
            lease.step(f"step-{number}", lambda: None)
        return lease.input

    with Client(f"{place}/{next(_numbers)}") as board:
        board.init()
        began = time.perf_counter()
        board.add_tasks(NewTask(f"job-{n}", n) for n in range(tasks))
        Worker(board, handler, concurrency=in_hand).run(until_idle=True)
        assert [board.result(f"job-{n}") for n in range(tasks)] == list(range(tasks))
        return tasks / (time.perf_counter() - began)


def claim_next_seconds(scratch, open_tasks):
    with Client(scratch / f"{next(_numbers)}") as board:
        board.add_tasks(f"job-{n}" for n in range(open_tasks))
        times = []
        for _ in range(200):
            began = time.perf_counter()
            lease = board.claim_next()
            times.append(time.perf_counter() - began)
            lease.done()
        return median(times)


def seconds_with_others_in_hand(scratch, others):
    """The others are movable, and wait in `lease.sleep`. One slot is left for the no-op tasks."""
    in_hand, times = threading.Semaphore(0), []

    def wait(lease):
        in_hand.release()
        lease.sleep(600)

    with Client(scratch / f"{next(_numbers)}") as board:
        board.add_tasks(NewTask(f"slow-{n}", safety="idempotent") for n in range(others))
        handlers = {"slow-*": wait, "job-*": lambda _: times.append(time.perf_counter())}
        worker = Worker(board, handlers, concurrency=others + 1, grace=0)
        thread = threading.Thread(target=worker.run)
        thread.start()
        for _ in range(others):
            in_hand.acquire()
        board.add_tasks(f"job-{n}" for n in range(300))
        while len(times) < 300:
            time.sleep(0.1)
        worker.stop()
        thread.join()
    return (max(times) - min(times)) / 299


def add_tasks_seconds(scratch, at_a_time):
    with Client(scratch / f"{next(_numbers)}") as board:
        began = time.perf_counter()
        for first in range(0, 30_000, at_a_time):
            board.add_tasks(f"job-{n}" for n in range(first, first + at_a_time))
        return time.perf_counter() - began


def medians(*measures):
    """Taken in turn, so that a slow minute of the machine falls on all alike."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return map(median, zip(*rounds, strict=True))


def faster(name, ours, theirs, target):
    verdict = (
        ""
        if target is None
        else f"{target} or more: {'met' if ours / theirs >= target else 'MISSED'}"
    )
    return name, f"{ours:,.0f} and {theirs:,.0f} a second", f"{ours / theirs:.2f}", verdict


def flat(name, large, small):
    verdict = f"1.5 at most: {'met' if large / small <= 1.5 else 'MISSED'}"
    return name, f"{large * 1000:,.2f} and {small * 1000:,.2f} ms", f"{large / small:.2f}", verdict


def rows(scratch, server):
    on_file, served, busy, dbos, tuned, huey = medians(
        lambda: our_rate(scratch, TASKS),
        lambda: our_rate(f"{server.url}/b", TASKS),
        lambda: our_rate(f"{server.url}/b", 4 * TASKS, in_hand=64),
        lambda: peer_rate("dbos", scratch, TASKS),
        lambda: peer_rate("dbos-tuned", scratch, 4 * TASKS),
        lambda: peer_rate("huey", scratch, TASKS),
    )
    yield faster("No-op tasks on a file, against DBOS", on_file, dbos, 3)
    yield faster("The same through `boardkit serve`", served, dbos, 1)
    yield faster("Through the server, 64 in hand", busy, dbos, 5)
    yield faster("The same, against DBOS at its best setting", busy, tuned, None)
    yield faster("No-op tasks on a file, against huey", on_file, huey, None)
    stepped = medians(
        lambda: our_rate(scratch, STEPPED_TASKS, STEPS),
        lambda: peer_rate("dbos", scratch, STEPPED_TASKS, STEPS),
    )
    yield faster("Tasks of five steps on a file, against DBOS", *stepped, 2)
    sizes = (claim_next_seconds(scratch, each) for each in (20_000, 1000))
    yield flat("`claim_next` at 20,000 open tasks, against 1,000", *sizes)
    loads = (lambda others=each: seconds_with_others_in_hand(scratch, others) for each in (400, 10))
    yield flat("A no-op task with 400 others in hand, against 10", *medians(*loads))
    batches = (add_tasks_seconds(scratch, each) for each in (30_000, 1000))
    yield flat("`add_tasks` of 30,000, against 30 calls of 1,000", *batches)


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["BOARDKIT_HOME"] = str(scratch / "home")
        logging.getLogger("boardkit").setLevel(logging.ERROR)
        with Server(scratch / "boards.db") as server:
            print_table(["Measure", "Measured", "Ratio", "Target"], rows(scratch, server))


if __name__ == "__main__":
    main()
