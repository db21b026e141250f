"""Both readers give each label the same status, and each key the same name."""

import io
import json
import re

import pytest

from boardkit.format.times import format_time
from boardkit.state.why import why_of
from boardkit.views.as_json import report_object
from boardkit.views.html.report import render
from checker.comparing import javascript
from checker.locking import NEAR_LABELS
from checker.status_boards import GUESTS, status_board, status_board_with_locks
from support.pages import full_report
from support.programs import ROOT, program
from support.walls import key_of

TABLE = re.findall(
    r"^\| ([a-z ]+) \| `([a-z-]+)` \|.*\| (Yes|No)(, unless it is a step)? \|$",
    (ROOT / "docs" / "reference" / "status.md").read_text(encoding="utf-8"),
    re.MULTILINE,
)
ROWS = {(status, reason, stuck == "Yes") for status, reason, stuck, _ in TABLE}
ROWS_OF_STEPS = {(status, reason, False) for status, reason, _, unless in TABLE if unless}
VIEWED_FIELDS = ("label", "status", "stuck", "state", "attempt", "stepOf", "resultAt")


def python_statuses(report, now_ms):
    state, statuses = report.state, {}
    for label, status in report.statuses.items():
        why = why_of(state, label, now_ms)
        assert why.status == status
        step_of = state.tasks[label].step_of if label in state.tasks else None
        statuses[label] = (status, why.code, why.is_stuck, step_of)
    return statuses


def viewed(rows):
    return [{field: row.get(field) for field in VIEWED_FIELDS} for row in rows]


def rows_in(report):
    """What the HTML report gives the viewer."""
    return json.loads(re.search('id="data">(.*?)</script>', render(report))[1])["tasks"]


def compare(seeds, board_of=status_board):
    """Returns the statuses of each board, once the readers have agreed on them."""
    boards = []
    with javascript(program("node")) as ask:
        for seed in seeds:
            data, now_ms, pinned = board_of(seed)
            report = full_report(io.BytesIO(data), format_time(now_ms))
            verdict = ask(data, now_ms, pinned)
            statuses = verdict["statuses"]
            assert python_statuses(report, now_ms) == {
                each["label"]: (each["status"], each["reason"], each["stuck"], each["stepOf"])
                for each in statuses
            }, seed
            assert viewed(rows_in(report)) == viewed(statuses), seed
            assert report_object(report)["tasks"] == verdict["tasks"], seed
            keys = {*report.state.authors, *(member["key"] for member in verdict["members"])}
            names = {key: name for key in keys if (name := report.state.name(key))}
            assert names == verdict["names"], seed
            boards.append(statuses)
    return boards


def rows_met(boards):
    return {(each["status"], each["reason"], each["stuck"]) for board in boards for each in board}


@pytest.mark.slow
def test_they_agree_on_every_row_of_the_table():
    assert rows_met(compare(range(100))) - ROWS_OF_STEPS == ROWS


def test_they_agree_on_boards_with_locks():
    compare(range(8), status_board_with_locks)


@pytest.mark.slow
def test_they_agree_on_200_more_boards_with_locks():
    boards = compare(range(8, 208), status_board_with_locks)
    shown = {each["label"] for board in boards for each in board}
    assert shown >= {*NEAR_LABELS}


@pytest.mark.slow
def test_they_agree_on_1000_more_boards():
    boards = compare(range(100, 1100))
    assert rows_met(boards) == ROWS | ROWS_OF_STEPS
    unneeded = [[each for each in board if each["reason"] == "not-needed"] for board in boards]
    assert any(a["stepOf"] == b["label"] for steps in unneeded for a in steps for b in steps)
    missing = {each["reason"] for board in boards for each in board if each["state"] == "missing"}
    assert missing == {"run-twice", "run-unclaimed"}
    waiting = [e["approval"] for board in boards for e in board if e["reason"] == "approval"]
    for cause in ("decidedAt", "askedAgainAt"):
        assert any(each[cause] and each[cause] == each["doubtedAt"] for each in waiting), cause
    doubted = [each for each in waiting if each["doubtedAt"]]
    for guest in GUESTS:
        its = [each for each in doubted if each["approvers"] == [key_of(guest)]]
        assert any(each["doubtedAt"] == each["decidedAt"] for each in its), guest
