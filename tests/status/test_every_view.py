"""On seeded random boards, every view gives each task the same status.

`checker/test_statuses.py` holds the JavaScript reader and the HTML report to the same boards.
"""

import csv
import html
import io
import re
from collections import Counter
from urllib.parse import unquote

import pytest

from boardkit import verify
from boardkit.client.driver import SystemHost
from boardkit.server.model import Page
from boardkit.server.wall import query, state, views
from checker.status_boards import status_board
from support.cli import boardkit, boardkit_json
from support.models import asynchronous, in_process
from support.walls import Wall

ROW = re.compile(r'<tr><td>\s*<span class="badge[^>]*>(.*?)</span>.*?\?task=(.*?)"', re.DOTALL)


def wall_page(data, **asked):
    wall = state.Wall()
    wall.add(Page(None, wall.offset, wall.offset.after(data), data))
    return views.render(wall, query.View.parse(asked), views.Place("b", "/b/b", len(data)))


def on_the_wall(data, pages):
    shown = (wall_page(data, view="tasks", page=str(1 + page)) for page in range(pages))
    return {unquote(label): html.unescape(word) for word, label in ROW.findall("".join(shown))}


def rows(*words):
    return list(csv.DictReader(io.StringIO(boardkit(*words, "--format", "csv", exits=None).stdout)))


async def through_mcp(path, labels):
    async with in_process(path) as model:
        shown = {}
        while len(shown) < len(labels):
            listed = (await model("list_tasks", skip=len(shown)))["tasks"]
            assert listed
            shown |= {each["untrusted"]["task"]: each["status"] for each in listed}
        return shown


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 200), marks=pytest.mark.slow)], ids=str
)
@asynchronous
async def test_every_view_gives_the_same_status(seeds, tmp_path, monkeypatch, connect):
    met = set()
    for seed in seeds:
        data, now_ms, _ = status_board(seed)
        monkeypatch.setattr(SystemHost, "now_ms", lambda _, now_ms=now_ms: now_ms)
        (path := tmp_path / f"{seed}.txt").write_bytes(data)
        report, board = verify(path), connect(path)
        statuses = report.statuses
        added = {task.label: statuses[task.label] for task in report.tasks}
        met |= set(statuses.values())

        assert boardkit_json("verify", path, exits=None)["statuses"] == statuses, seed
        counted = re.findall(
            r"(?m)^(?:Tasks| ) +(\d+) ([a-z ]+): ", boardkit("verify", path, exits=None).stdout
        )
        assert {word: int(number) for number, word in counted} == Counter(statuses.values()), seed
        tabled = (row for row in rows("verify", path) if row["record"] == "task")
        assert {row["subject"]: row["message"] for row in tabled} == added, seed
        assert on_the_wall(data, 1 + len(statuses) // 50) == statuses, seed
        assert {row["task"]: row["status"] for row in rows("task", "list", path)} == added, seed
        assert await through_mcp(path, added) == added, seed
        for label, status in list(statuses.items())[-3:]:
            assert boardkit_json("task", "show", path, label)["status"] == status, seed
        standings = {label: board.standing(label) for label in statuses}
        assert {label: each.status for label, each in standings.items()} == statuses, seed
        stuck = {label: each.status for label, each in standings.items() if each.why.is_stuck}
        assert {each.task.label: each.status for each in board.status().stuck} == stuck, seed
    assert len(met) > 10


def test_a_finding_on_the_wall_links_only_to_a_task_that_it_can_show():
    wall = Wall()
    wall.add("ada", "claim", {"task": "never-run", "attempt": 1, "lease": 60})
    wall.add("ada", "done", {"task": "never-added"})
    assert re.findall(r'\?task=([\w-]+)"', wall_page(wall.data, view="findings")) == ["never-added"]
