"""The processes of tests/lasting/test_processes.py: `lasting.py ROLE URL FOLDER NAME …`."""

import logging
import os
import random
import signal
import sys
import time
from copy import copy
from importlib import import_module
from itertools import count
from pathlib import Path

from boardkit import Client, HistoryRewritten, Identity, Worker
from boardkit.boards.issues import CommentsBoard
from boardkit.boards.ntfy import NtfyBoard
from boardkit.client.base import connection_of

TIMEOUT = 120


def settle_quickly(patch=setattr):
    """`settle=` would also make the board itself one that settles late."""
    for adapter in (CommentsBoard, NtfyBoard):
        patch(adapter, "settle", 0.2)


def note(path, line):
    with path.open("a") as file:
        file.write(f"{line}\n")


def noted(path):
    return path.read_text().splitlines() if path.exists() else []


def pay(url, folder, name):
    """After each restore it comes back as a fresh machine, which only the guards can stop."""

    def handle(lease):
        note(folder / "paid", lease.task)
        time.sleep(0.2)

    for life in count():
        key = Identity.generate(name)
        with Client(url, key, home=folder / f"{name}-{life}", timeout=TIMEOUT) as board:
            try:
                board.read(first=1)
                note(folder / "ready", name)
                Worker(board, handle, lease=300).run()
                return
            except HistoryRewritten:
                note(folder / "halted", key.key)


def write(url, folder, name):
    """Holds one lease throughout, and in each phase writes a post and a checkpoint."""
    # On a busy machine, twenty first imports at once take longer than a lease.
    import_module("boardkit.boards.s3")
    with Client(url, Identity.generate(name), home=folder / name, timeout=TIMEOUT) as board:
        with board.claim(name, lease=45) as lease:
            note(folder / "ready", name)
            for number in count():
                while len(phases := noted(folder / "phases")) <= number:
                    time.sleep(0.1)
                if phases[number] == "end":
                    break
                time.sleep(random.random() * 2)
                board.post(f"{name} {number}")
                lease.checkpoint(number)
                lease.check()
        while not (folder / "quiet").exists():
            time.sleep(0.1)
        note(folder / "heads", board.status().head)


def move(url, folder, name, new, step):
    """Dies by SIGKILL just before or after it appends the marker or the move."""
    when, _, what = step.partition(" ")
    key = Identity.load(folder / "admin.key")
    with Client(url, key, home=folder / name, timeout=TIMEOUT) as board:
        board.read(first=1)
        session = connection_of(board).session
        place = session.places.at(new) if what == "marker" else session.board
        unpatched = copy(place)

        def fatal(text, key, cursor=None):
            try:
                if when == "after":
                    yield from unpatched.append(text, key)
            finally:
                os.kill(os.getpid(), signal.SIGKILL)

        place.append = place.append_and_read = fatal
        board.move(new)


if __name__ == "__main__":
    logging.getLogger("boardkit").setLevel(logging.ERROR)
    settle_quickly()
    role, url, folder, *rest = sys.argv[1:]
    {"pay": pay, "write": write, "move": move}[role](url, Path(folder), *rest)
