"""This checkout beside another build of boardkit, such as the last release, in one run.

    python benchmarks/against.py OTHER_PYTHON [MEASURE…]

OTHER_PYTHON is the interpreter of an environment that has the other build. The two take turns, so
that a slow minute of the machine falls on both. Each talks to a server of its own build.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from statistics import median

from measuring import print_table
from sample_boards import board_file, swarm

ROUNDS = 5
# Each prints the seconds that its last part took.
WORKER = """
board.add_tasks(f"job-{n}" for n in range(400))
boardkit.Worker(board, lambda lease: None, concurrency=CONCURRENCY).run(until_idle=True)
"""
STEPS = """
board.add_tasks(f"job-{n}" for n in range(60))
handle = lambda lease: [lease.step(name, int) for name in "abcde"]
boardkit.Worker(board, handle).run(until_idle=True)
"""
CALLS = """
pay = board.once_per("pay/{number}")(lambda number: number)
[pay(number) for number in range(200)]
"""


def seconds_of(*command):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=tempfile.gettempdir())
    return time.perf_counter() - began


def commands(*words, times=5):
    def measure(python, folder):
        cli, board = (python, "-m", "boardkit_cli"), f"{folder}/board.txt"
        seconds_of(*cli, "task", "add", board, "job")
        given = [board if each == "URL" else each for each in words]
        return min(seconds_of(*cli, *given) for _ in range(times))

    return measure


@contextmanager
def served(python, folder):
    command = [python, "-m", "boardkit_cli", "serve", "--port", "0", "--db", f"{folder}/boards.db"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, cwd=folder, **pipes) as server:
        try:
            yield f"{server.stdout.readline().strip().rstrip('/')}/b/board"
        finally:
            server.terminate()


def program(text, python, folder, url=None):
    whole = (
        f"import boardkit, time\nboard = boardkit.Client({url or f'{folder}/board.txt'!r})\n"
        f"board.init()\nbegan = time.perf_counter()\n{text}\nprint(time.perf_counter() - began)"
    )
    return float(subprocess.check_output([python, "-c", whole], cwd=folder))


def through_the_server(text, python, folder):
    with served(python, folder) as url:
        return program(text, python, folder, url)


def measures():
    one, many = (WORKER.replace("CONCURRENCY", each) for each in ("1", "64"))
    yield "Start-up: `--version`", commands("--version")
    yield "Start-up: `verify`, on a small board", commands("verify", "URL")
    yield "Start-up: `task list`", commands("task", "list", "URL")
    yield "Start-up: `post`", commands("post", "URL", "hello")
    yield (
        "`verify`, on 100,000 frames",
        commands("verify", str(board_file(swarm, 100_000)), times=1),
    )
    for name, text in [
        ("400 tasks", one),
        ("400 tasks, 64 in hand", many),
        ("60 tasks of five steps", STEPS),
        ("200 `once_per` calls", CALLS),
    ]:
        yield f"{name}, on a file", partial(program, text)
        yield f"{name}, through the server", partial(through_the_server, text)


def rows(other, wanted):
    def once(measure, python):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["BOARDKIT_HOME"] = f"{folder}/home"
            return measure(python, folder)

    for name, measure in measures():
        if not wanted or any(each in name for each in wanted):
            rounds = [(once(measure, sys.executable), once(measure, other)) for _ in range(ROUNDS)]
            ours, theirs = map(median, zip(*rounds, strict=True))
            ratio = median(here / there for here, there in rounds)
            yield name, f"{ours:.3f} and {theirs:.3f} s", f"{ratio:.2f}"


if __name__ == "__main__":
    print_table(
        ["Measure", "Here and there", "Ratio of the times"], rows(sys.argv[1], sys.argv[2:])
    )
