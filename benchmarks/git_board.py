"""A git board: a warm command on a short and a long branch, and the pushes that a race costs."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import pytest
from measuring import at_most, print_table

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from boardkit import Client, Identity
from support.cli import BOARDKIT
from support.git import bare, git, wrap_git
from support.walls import Wall

ROUNDS, WRITERS, POSTS = 15, 8, 25


def board_of(folder, commits):
    wall, remote, began = Wall(), bare(folder), int(time.time()) - commits
    for _ in range(commits - 1):
        wall.post("ada")
    commands = []
    for number, line in enumerate(wall.lines, 1):
        message = f"boardkit append {number}\n"
        commands.append(
            f"commit refs/heads/boardkit\ncommitter b <b@invalid> {began + number} +0000\n"
            f"data {len(message)}\n{message}M 100644 inline boardkit.txt\n"
            f"data {len(line) + 1}\n{line}\n\n"
        )
    git(remote, "fast-import", "--quiet", input="".join(commands))
    return f"git+file://{remote}"


def timed(*words):
    began = time.perf_counter()
    subprocess.run([*BOARDKIT, *words], check=True, capture_output=True)
    return time.perf_counter() - began


def warm_commands(folder):
    urls = [board_of(folder, commits) for commits in (100, 20_000)]
    first = [timed("read", url) for url in urls]
    print(f"A first read takes {first[0]:.2f} s and {first[1]:.2f} s.\n", file=sys.stderr)
    for command, rest in (("post", ["hello"]), ("read", ["--limit", "1"])):
        rounds = [[timed(command, url, *rest) for url in urls] for _ in range(ROUNDS)]
        short, long = map(median, zip(*rounds, strict=True))
        figures = f"{long * 1000:.0f} ms, and {short * 1000:.0f} ms"
        yield at_most(f"`{command}` on 20,000 commits, against 100", figures, long / short, 1.2)


def write(url, home, is_one_shot):
    """Returns the longest that a post took."""
    key, longest = Identity.generate(), 0
    for _ in range(POSTS if is_one_shot else 1):
        with Client(url, key, home=home, timeout=300) as board:
            for _ in range(1 if is_one_shot else POSTS):
                began = time.perf_counter()
                board.post("hello")
                longest = max(longest, time.perf_counter() - began)
    return longest


def races(folder):
    for what, is_one_shot in (("that stay up", False), ("that start afresh for each", True)):
        url = board_of(place := Path(tempfile.mkdtemp(dir=folder)), 1)
        with pytest.MonkeyPatch.context() as patch, ProcessPoolExecutor(WRITERS) as pool:
            calls, began = wrap_git(patch, place), time.perf_counter()
            homes = [place / str(number) for number in range(WRITERS)]
            longest = max(pool.map(write, [url] * WRITERS, homes, [is_one_shot] * WRITERS))
        pushes, seconds = sum(e[0] == "push" for e in calls()), time.perf_counter() - began
        figures = f"{WRITERS * POSTS} appends in {seconds:.0f} s, the slowest in {longest:.1f} s"
        yield at_most(
            f"Pushes an append, of 8 writers {what}", figures, pushes / WRITERS / POSTS, 2.5
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ["BOARDKIT_HOME"] = f"{name}/home"
        rows = (row for part in (warm_commands, races) for row in part(Path(name)))
        print_table(["Measure", "Measured", "Ratio", "Target", ""], rows)
