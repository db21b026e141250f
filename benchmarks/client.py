"""One-shot commands with a warm cache: a board of 100,000 frames beside a new one."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx
from measuring import print_table
from sample_boards import board_file, swarm

from boardkit import Client
from support.cli import BOARDKIT
from support.server import Server

FRAMES, ROUNDS, TARGET = 100_000, 9, 1.5
COMMANDS = {
    "post": lambda url, size: ["post", url, "hello"],
    "task list": lambda url, size: ["task", "list", url],
    "read --since": lambda url, size: ["read", url, "--since", str(size - 1)],
}


def upload(path, url):
    with httpx.Client(trust_env=False, headers={"Content-Type": "text/plain"}) as http:
        http.put(url).raise_for_status()
        with path.open("rb") as file:
            while lines := file.readlines(100_000):
                http.post(url, content=b"".join(lines)).raise_for_status()


def warm(url):
    with Client(url) as board:
        board.add_task("one-more")
        return url, board.head.size


def seconds(arguments):
    began = time.perf_counter()
    subprocess.run([*BOARDKIT, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def compare(place, large, new):
    boards = [warm(large), warm(new)]
    for name, command in COMMANDS.items():
        rounds = [[seconds(command(*board)) for board in boards] for _ in range(ROUNDS)]
        on_large, on_new = map(median, zip(*rounds, strict=True))
        ratio = on_large / on_new
        verdict = "met" if ratio <= TARGET else "MISSED"
        yield f"`{name}`, {place}", f"{on_large:.2f} s", f"{on_new:.2f} s", f"{ratio:.2f}", verdict


def main():
    sample = board_file(swarm, FRAMES)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["BOARDKIT_HOME"] = str(scratch / "home")
        large = shutil.copy(sample, scratch / "large.txt")
        rows = list(compare("file", str(large), str(scratch / "new.txt")))
        with Server(scratch / "boards.db", "--cap", "200000") as server:
            upload(sample, f"{server.url}/b/large")
            rows += compare("server", f"{server.url}/b/large", f"{server.url}/b/new")
    print_table(["Command", f"{FRAMES:,} frames", "New board", "Ratio", f"At most {TARGET}"], rows)


if __name__ == "__main__":
    main()
