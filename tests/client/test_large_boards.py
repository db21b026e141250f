"""What keeps a client quick on a large board, shown on small ones by counting."""

import logging
from itertools import count, product
from pathlib import Path

import pytest

from boardkit.format import scanner
from boardkit.storage.cache import database, rows
from boardkit.sync.read import follower, progress
from support.walls import Wall


@pytest.fixture
def wall(board_file):
    wall = Wall()
    for number in range(400):
        if number in (7, 200):
            wall.post("ada")
        elif number % 50 == 0:
            wall.append(*wall.sign_parts("ada", f"x-{number % 100}", {"text": "in parts"}, 2))
        else:
            wall.task("ada", f"t{number}")
    Path(board_file).write_bytes(wall.data)
    return wall


@pytest.mark.usefixtures("wall")
def test_a_read_of_one_kind_is_the_whole_read_filtered(board_file, connect):
    first = connect(board_file)
    every = first.read()
    first.close()
    board = connect(board_file)
    for kind, since in product(["post", "task", "x-0", "x-50", "x-none", "*"], [-1, 8, 9, 999]):
        wanted = [each for each in every if each.kind == kind and each.index > since]
        assert board.read(since, kind=kind) == wanted
        assert board.read(since, kind=kind, first=2) == wanted[:2]
        assert board.read(since, kind=kind, last=2) == wanted[-2:]


@pytest.mark.usefixtures("wall")
@pytest.mark.parametrize("options", [{}, {"last": 50}])
def test_a_read_of_a_rare_kind_loads_few_entries(board_file, connect, monkeypatch, options):
    first = connect(board_file)
    first.read(last=1)
    first.close()
    loaded, items = [], database._Rows.items
    monkeypatch.setattr(
        database._Rows, "items", lambda *given: loaded.append(given[1]) or items(*given)
    )
    assert len(connect(board_file).read(kind="post", **options)) == 2
    assert loaded.count("entries") == 2


@pytest.mark.parametrize("remembered", [0, 10_000])
def test_what_a_client_has_saved_still_counts(board_file, connect, wall, monkeypatch, remembered):
    monkeypatch.setattr(rows, "_KEYS_REMEMBERED", remembered)
    monkeypatch.setattr(follower, "_SAVE_EVERY_FRAMES", 0)
    board = connect(board_file)
    size = len(board.read())
    wall.junk(wall.lines[8])
    wall.claim("bo", "t1")
    Path(board_file).write_bytes(wall.data)
    assert [(each.kind, each.effective) for each in board.read()[size:]] == [("claim", True)]
    assert board.head.root == wall.root()


@pytest.mark.usefixtures("wall")
@pytest.mark.parametrize(("seconds_a_batch", "is_told"), [(0.5, True), (0.001, False)])
def test_only_a_slow_read_tells_its_progress(
    board_file, connect, monkeypatch, caplog, seconds_a_batch, is_told
):
    monkeypatch.setattr(scanner, "_BATCH_BYTES", 20_000)
    clock = count(0, seconds_a_batch).__next__
    monkeypatch.setattr(follower, "Progress", lambda _: progress.Progress(clock))
    with caplog.at_level(logging.INFO, "boardkit.progress"):
        connect(board_file).read(last=1)
    assert ("frames verified so far" in caplog.text) == is_told
