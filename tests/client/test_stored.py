"""Files that an earlier release stored. They are never made anew: every release must open them."""

import shutil

import pytest

from boardkit import Client, HistoryRewritten, StorageError, verify
from boardkit.testing import MemoryBoard
from support.programs import ROOT
from support.verdicts import findings

STORED = ROOT / "fixtures" / "stored"
TEXT = (STORED / "board-v1.txt").read_text()


def stored_board(text=TEXT):
    """At the address that the stored state folder knows it by."""
    board = MemoryBoard(text)
    board.address, board.lasting, board.may_lag = "https://boards.example/b/stored", True, False
    return board


@pytest.fixture(autouse=True)
def _stored_home(home):
    shutil.copytree(STORED / "home-v1", home)


def test_the_board_verifies():
    report = verify(STORED / "board-v1.txt", board="e20e2a1778db61a500922a7c795d7a96")
    assert report.ok
    assert str(report.head) == "10:b72a15ada9dd184e7af8df3d14a38d0e81875d458cdaeb2178aed7593055c29b"


def test_the_outbox_is_delivered_under_the_stored_key():
    board = stored_board()
    with Client(board) as client:
        assert client.identity.name == "test-only"
        assert client.result("pending", timeout=0) == "late"
        assert client.read(kind="post")[-1].body["text"] == "Never sent. " * 500
    assert findings(board) == {}


def test_ids_still_name_the_same_entries():
    board = stored_board()
    with Client(board) as client:
        before = board.text
        assert client.post("An entry in parts. " * 400, id="long").index == 3
        assert client.done("shipped").kind == "done"
    assert board.text == before


def test_the_notes_still_catch_a_rewrite():
    cut_short = stored_board("".join(TEXT.splitlines(keepends=True)[:-1]))
    with pytest.raises(HistoryRewritten):
        Client(cut_short).read()


def test_newer_notes_are_refused(home):
    [notes] = home.glob("boards/*/notes.json")
    notes.write_text(notes.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(StorageError, match="Upgrade boardkit"):
        Client(stored_board())
