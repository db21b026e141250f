"""`--wait` and `--follow`."""

import copy
import json
import sys
from pathlib import Path

import pytest

from audit.scenes import finish, identity, pinned, save, serving, team_wall
from boardkit import Client, verify
from boardkit.audit import follow
from boardkit.audit.policy import Policy
from boardkit.audit.verify import Auditor, clock_at
from boardkit.boards.registry import BoardOptions
from support.cli import start_boardkit

LONG = 3600


def test_wait_ends_when_the_gate_comes_true_on_a_real_server(board_url):
    with Client(board_url, identity("olga")) as board:
        url, kinds = board.init(members=True), []

        def on_entry(entry):
            kinds.append(entry.kind)
            if entry.kind == "open":
                board.add_task("build")
            elif entry.kind == "task":
                board.claim("build").done()

        assert verify(url, policy=Policy(require_done="build", wait=LONG), on_entry=on_entry).ok
    assert kinds == ["open", "task", "claim", "done"]


@pytest.mark.slow
def test_wait_reads_on_in_a_page_that_is_served_whole(verdict, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    wall = team_wall()
    before = wall.text
    finish(wall, "ship")
    with serving(before, before, wall.text) as server:
        report = verdict(server.url, "--board", wall.id, "--require-done=ship", "--wait", LONG)
    assert report["codes"] == []


def test_wait_runs_out_as_a_failed_gate(verdict):
    report = verdict(pinned(team_wall()), "--require-done=ship", "--wait=0.1", exits=1)
    assert report["codes"] == ["not-done"]


@pytest.mark.parametrize(
    ("end", "codes"),
    [
        (
            lambda wall: wall.resolve("olga", "ship", wall.claim("bo", "ship") and 1, "done"),
            ["not-done", "resolved"],
        ),
        (lambda wall: wall.done("bo", "other"), ["not-done", "unclaimed-execution"]),
        (lambda wall: wall.grant("olga", "*", "work"), ["open-board"]),
    ],
)
def test_nobody_waits_for_a_run_that_cannot_pass(verdict, monkeypatch, end, codes):
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it waited"))
    wall = team_wall()
    wall.task("olga", "ship")
    end(wall)
    assert verdict(pinned(wall), "--require-done=ship", "--wait", LONG, exits=1)["codes"] == codes


def test_a_board_that_is_rewritten_during_the_wait_fails(verdict, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    first, second = team_wall(), team_wall()
    first.post("cy")
    finish(second, "ship")
    with serving(first.text, second.text) as server:
        asked = ("--board", first.id, "--require-done=ship", "--wait", LONG)
        assert verdict(server.url, *asked, exits=1)["codes"] == ["checkpoint-mismatch"]


def test_a_replica_that_lags_is_not_accused(verdict, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    wall = team_wall()
    behind = wall.text
    wall.post("cy")
    first = wall.text
    finish(wall, "ship")
    with serving(first, behind, behind, wall.text) as server:
        report = verdict(server.url, "--board", wall.id, "--require-done=ship", "--wait", LONG)
    assert (report["codes"], report["head"]["size"]) == ([], wall.size)


def followed(first, *later):
    """The codes that are told, as the file holds each text in turn."""
    Path("wall.txt").write_text(first)
    auditor = Auditor("wall.txt", Policy(), BoardOptions(), 60, clock_at(None))
    advance, texts, codes = auditor.advance, list(later), []

    def change_and_advance(seconds):
        if not texts:
            raise KeyboardInterrupt
        text = texts.pop(0)
        Path("wall.txt").unlink() if text is None else Path("wall.txt").write_text(text)
        advance(seconds)

    auditor.advance = change_and_advance
    with pytest.raises(KeyboardInterrupt):
        follow.FindingsFeed(auditor, lambda each: codes.append(each.code), print).run()
    return codes


def test_follow_tells_each_finding_once_through_rereads_and_outages(monkeypatch):
    monkeypatch.setattr(follow, "_OUTAGE_PAUSE_SECONDS", 0)
    monkeypatch.setattr(follow, "_next_reread", lambda read: read() or 0)
    wall = team_wall()
    wall.done("cy", "old")
    first = wall.text
    wall.post("eve", joins=False)
    assert followed(first, first, wall.text, wall.text) == ["unclaimed-execution", "outsider"]
    monkeypatch.setattr(follow, "_next_reread", lambda read: read() or float("inf"))
    assert followed(first, None, wall.text) == ["unclaimed-execution", "outsider"]


def test_follow_gives_an_append_time_to_finish(monkeypatch):
    wall = team_wall()
    first = wall.text
    wall.post("cy")
    monkeypatch.setattr(follow, "_GRACE_SECONDS", LONG)
    assert followed(first, wall.text[:-50], wall.text) == []
    monkeypatch.setattr(follow, "_GRACE_SECONDS", 0)
    assert followed(first, wall.text[:-50]) == ["damaged-frame"]


def test_follow_tells_of_a_cut():
    wall = team_wall()
    longer = copy.deepcopy(wall)
    longer.post("cy")
    assert followed(longer.text, wall.text, wall.text) == ["checkpoint-mismatch"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_follow_prints_a_finding_as_it_lands_and_exits_with_the_verdict():
    wall = team_wall()
    with start_boardkit("verify", save(wall), "--follow", "--format=json") as process:
        try:
            assert "following" in process.stderr.readline()
            with open("wall.txt", "a") as file:
                file.write(wall.done("cy", "ship").line + "\n")
            assert json.loads(process.stdout.readline())["code"] == "unclaimed-execution"
        finally:
            process.terminate()
        assert process.wait() == 1
