"""The Python reader and the JavaScript one, on the same boards."""

import json

import pytest

from boardkit.format.times import parse_time
from boardkit.state.catalogue import RULES
from boardkit.state.status import TONES
from checker.comparing import NO_VERDICT, both_conclusions, javascript, python_report
from checker.differing_boards import LockBoard, PrivateBoard, differing_board, is_private
from checker.locking import LOCK_LABELS
from checker.private_model import CONDITIONS
from pages.scenes import every_status_wall
from support.programs import ROOT, program

FOLDER = ROOT / "fixtures" / "conformance"
SHAPES = {
    "unclaimed-execution": "unclaimed",
    "duplicate-execution": "double",
    "repeated-execution": "repeat",
}


def test_they_agree_on_every_conformance_board():
    expected = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
    with javascript(program("node")) as ask:
        for name, verdict in expected["boards"].items():
            data = (FOLDER / f"{name}.txt").read_bytes()
            ours, theirs = both_conclusions(ask, data, parse_time(expected["now"]), None)
            assert ours == theirs, name
            assert theirs["head"] == verdict["head"], name


@pytest.mark.slow
def test_they_agree_on_every_condition_of_private_boards():
    met = set()
    with javascript(program("node")) as ask:
        for seed in range(500):
            generator = PrivateBoard(seed)
            ours, theirs = both_conclusions(ask, *generator.board())
            assert ours == theirs, seed
            if ours.get("board") and not ours["moves"]:
                met |= generator.model.met
    assert met == CONDITIONS


@pytest.mark.parametrize("count", [8, pytest.param(200, marks=pytest.mark.slow)])
def test_they_agree_on_locks_that_are_taken_over_again_and_again(count):
    attempts = set()
    with javascript(program("node")) as ask:
        for seed in range(count):
            ours, theirs = both_conclusions(ask, *LockBoard(seed).board())
            assert ours == theirs, seed
            attempts.update(t["attempt"] for t in ours.get("tasks", ()) if t["task"] in LOCK_LABELS)
    assert max(attempts) > 5


@pytest.mark.slow
def test_they_agree_on_300_random_boards():
    met = set()
    with javascript(program("node")) as ask:
        for seed in range(300):
            ours, theirs = both_conclusions(ask, *differing_board(seed))
            assert ours == theirs, seed
            met.update(code for (code, _, _), _ in ours.get("findings", ()))
            met.add("no verdict" if ours == NO_VERDICT else "moved" if ours["moves"] else "stayed")
    of_guards = {"lost-start", "unguarded-execution"}
    assert met == RULES.keys() - of_guards | {"no verdict", "moved", "stayed"}


@pytest.mark.slow
def test_the_checker_shows_what_the_report_shows():
    """Its statuses are its own, and the timeline must mark just what the reader reports."""
    met, busy = set(), every_status_wall()
    seeds = [seed for seed in range(140) if not is_private(seed)]
    boards = [*map(differing_board, seeds), (busy.data, busy.now_ms, None)]
    with javascript(program("node"), "viewed.js") as ask:
        for seed, board in enumerate(boards):
            if (report := python_report(*board)) is None:
                continue
            viewed, statuses = ask(*board), list(report.statuses.values())
            assert [task["status"] for task in viewed["tasks"]] == statuses, seed
            found = {f.line: SHAPES[c] for c in SHAPES for f in report.findings if f.code == c}
            drawn = {line: shape for line, shape in viewed["marks"] if shape in SHAPES.values()}
            assert drawn == found, seed
            running = {t.label: t.until_ms for t in report.tasks if t.state == "running"}
            assert dict(viewed["held"]) == running, seed
            met.update(statuses, drawn.values())
    assert met == {*TONES, *SHAPES.values()}
