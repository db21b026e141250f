"""The boards of another implementation, through the whole verifier: from a file, and over HTTP."""

import json
from collections import Counter

import httpx
import pytest

from boardkit import verify
from boardkit.views.as_json import report_object
from support.cli import boardkit, boardkit_json
from support.programs import ROOT

BOARDS = ROOT / "fixtures" / "conformance"
EXPECTED = json.loads((BOARDS / "expected.json").read_text())


def verdict(report):
    findings = Counter()
    for finding in report["findings"]:
        findings[finding["code"]] += finding["count"]
    fields = ("state", "attempt", "assignee", "checkpoint")
    return {name: report[name] for name in ("ok", "board", "head", "witnessed")} | {
        "findings": dict(findings),
        "tasks": {task["task"]: {name: task[name] for name in fields} for task in report["tasks"]},
        "threads": {thread["thread"]: thread["posts"] for thread in report["threads"]},
    }


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, headers={"Content-Type": "text/plain"}) as client:
        yield client


def test_all_the_boards_are_here():
    assert len(EXPECTED["boards"]) == len(list(BOARDS.glob("*.txt"))) == 51


@pytest.mark.parametrize("name", EXPECTED["boards"])
def test_from_a_file_and_over_http(name, board_url, http):
    path = BOARDS / f"{name}.txt"
    text = path.read_bytes().decode()
    http.put(board_url).raise_for_status()
    for start in range(0, len(text), 5000):
        http.post(board_url, content=text[start : start + 5000]).raise_for_status()
    # Only a copy may hold both places. A board that can be written would be left at its move.
    kind = "text" if name.startswith("moved") else None
    for source in (path, board_url):
        report = report_object(verify(source, now=EXPECTED["now"], kind=kind))
        assert verdict(report) == EXPECTED["boards"][name]


def test_from_standard_input():
    text = (BOARDS / "random-3.txt").read_text()
    report = boardkit_json("verify", "-", "--now", EXPECTED["now"], input=text, exits=1)
    assert verdict(report) == EXPECTED["boards"]["random-3"]


def test_the_text_report_fits_a_screen_and_gives_both_receipts():
    lines = boardkit("verify", BOARDS / "loser-ran-anyway.txt", exits=1).stdout.splitlines()
    assert lines[0].startswith("FAILED")
    assert any("first receipt, line 5" in line for line in lines)
    assert any("later receipt, line 6" in line for line in lines)
    assert lines[-5] == "Not proven"
    assert len(boardkit("verify", BOARDS / "random-1.txt", exits=1).stdout.splitlines()) <= 50
