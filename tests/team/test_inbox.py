import json
from pathlib import Path

import pytest

from boardkit import InvalidKey, Post, Unreadable
from support.cli import boardkit, start_boardkit


@pytest.fixture
def team(board_file, connect):
    clients = [connect(board_file, name) for name in ("ada", "bo", "cy")]
    clients[0].init()
    return clients


def inbox(board, **options):
    return [each.body["text"] for each in board.inbox(**options)]


def test_posts_to_a_key_and_replies_to_it_are_shown_once(team, connect, board_file):
    ada, bo, cy = team
    question = bo.post("who knows?")
    ada.post("to bo", to=bo.identity)
    ada.post_many([Post("to both", to=["bo", cy.identity]), "to nobody"])
    cy.post("I do", reply_to=question)
    bo.post("my own", reply_to=question)
    assert inbox(bo, peek=True) == ["to bo", "to both", "I do"]
    assert inbox(bo, first=1) == ["to bo"]
    assert inbox(connect(board_file, bo.identity)) == ["to both", "I do"]
    assert (inbox(bo, wait=0.05), inbox(cy), inbox(ada)) == ([], ["to both"], [])


def test_a_name_that_nobody_has_is_refused_and_nothing_is_sent(team):
    with pytest.raises(InvalidKey, match="nobody on this board or this machine"):
        team[0].post("hello", to="nobody")
    assert team[0].read(kind="post") == []


def test_a_new_key_gets_what_was_sent_to_the_one_that_it_replaces(board_file, connect):
    ada, old, new = (connect(board_file, name) for name in ("ada", "old", "new"))
    ada.init(members=True)
    ada.grant(old.identity, ["post"], name="bo")
    ada.post("hello", to="bo")
    ada.grant(new.identity, replaces="bo")
    assert inbox(new) == ["hello"]


@pytest.mark.in_the_clear
def test_after_a_restore_no_post_is_missed(team, board_file, connect, tmp_path):
    ada, bo, _ = team
    backup = Path(board_file).read_bytes()
    ada.post("lost", to=bo.identity)
    assert inbox(bo) == ["lost"]
    Path(board_file).write_bytes(backup)
    connect(board_file, home=tmp_path / "other").post("in its place", to=bo.identity)
    bo.forget()
    assert inbox(bo) == ["in its place"]


@pytest.mark.in_the_clear
def test_the_command_line(board_file):
    boardkit("whoami", "--as", "reviewer")
    boardkit("post", board_file, "The schema changed", "--to", "reviewer", "--as", "coder")
    reading = ("read", board_file, "--inbox", "--as", "reviewer")
    assert "takes no filter" in boardkit(*reading, "--thread", "x", exits=2).stderr
    assert "The schema changed" in boardkit(*reading).stdout
    assert boardkit(*reading).stdout == ""
    boardkit(*reading, "--wait", 0.05, exits=5)

    with start_boardkit(*reading, "--follow", "--format", "json") as following:
        for text in ("one", "two"):
            boardkit("post", board_file, text, "--to", "reviewer")
            assert json.loads(following.stdout.readline())["body"]["text"] == text
        following.kill()


@pytest.mark.in_the_clear
def test_a_post_that_cannot_be_opened_yet_stays_in_the_inbox(board_file, connect):
    ada, bo = connect(board_file, "ada"), connect(board_file, "bo")
    ada.init(private=True)
    ada.post("welcome", to=bo.identity)
    with pytest.raises(Unreadable):
        bo.inbox()
    ada.grant(bo.identity, ["read"])
    assert inbox(bo) == ["welcome"]


@pytest.mark.in_the_clear
def test_a_name_reaches_an_agent_that_has_come_back_with_a_new_key(team, board_file, connect):
    for board in (team[1], again := connect(board_file, "bo")):
        board.post("here")
    team[0].post("hello", to="bo")
    assert inbox(again) == ["hello"]
