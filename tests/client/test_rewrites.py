import shutil
from pathlib import Path

import pytest

from boardkit import BoardBehind, HistoryRewritten, Worker
from support.cli import boardkit
from support.server import Server
from support.verdicts import texts
from support.walls import Wall


@pytest.fixture
def ada(quirky, connect):
    board = connect(quirky.url)
    board.post_many(["one", "two", "three"])
    board.add_task("t")
    return board


@pytest.mark.in_the_clear
def test_an_edit_to_old_text_shows_through_the_next_writers_seen(quirky, ada, connect, tmp_path):
    quirky.data = quirky.data.replace(b'"two"', b'"TWO"')
    ada.read()
    connect(quirky.url, "bo", home=tmp_path / "bo").post("after the edit")
    appends = len(quirky.appends)

    for attempt in (ada.read, lambda: ada.claim("t"), Worker(ada, print).run):
        with pytest.raises(HistoryRewritten, match="does not extend"):
            attempt()
    with pytest.raises(HistoryRewritten):
        connect(quirky.url, ada.identity).post("from the next process")
    assert len(quirky.appends) == appends


def test_a_dropped_frame_is_a_rewrite_even_with_the_cache_deleted(quirky, ada, connect, home):
    ada.close()
    quirky.data = b"".join(quirky.lines[:2] + quirky.lines[3:])
    shutil.rmtree(home / "cache")
    with pytest.raises(HistoryRewritten):
        connect(quirky.url).read()


def test_another_board_in_its_place_is_a_rewrite(quirky, ada):
    quirky.data = Wall().data
    with pytest.raises(HistoryRewritten, match="now shows board"):
        ada.post("hello?")


def test_a_replica_that_is_behind_for_a_while_is_no_rewrite(quirky, ada):
    stale = iter([b"".join(quirky.lines[:2])] * 5)
    quirky.shown = lambda: next(stale, quirky.data)
    ada.post("four")
    assert next(stale, None) is None
    assert texts(quirky.url) == ["one", "two", "three", "four"]


@pytest.mark.in_the_clear
@pytest.mark.slow
def test_a_board_that_stays_behind_is_neither_accused_nor_written_to(quirky, ada, connect):
    ada.close()
    quirky.data = before = b"".join(quirky.lines[:2])
    with pytest.raises(BoardBehind, match="only 2 of the 5"):
        connect(quirky.url, timeout=5).post("four")
    assert quirky.data == before


def test_a_strangers_false_seen_stops_nobody_and_costs_few_rereads(quirky, connect):
    wall = Wall()
    quirky.exists, quirky.data = True, wall.data
    board = connect(quirky.url)
    board.read()
    for _ in range(10):
        quirky.commit(wall.sign("eve", "witness", {}, seen=f"1:{'0' * 64}").line + "\n")
        board.read()
    assert len(board.read()) == 11
    assert 2 <= [offset for offset, _ in quirky.reads].count(0) <= 3


@pytest.mark.slow
def test_a_server_restored_from_a_backup_is_caught_at_once(tmp_path, connect):
    with Server(tmp_path / "boards.db") as server:
        url = f"{server.url}/b/wall"
        ada = connect(url)
        ada.post("kept")
        boardkit("db", "backup", "--db", tmp_path / "boards.db", tmp_path / "backup.db")
        ada.post("lost")
        server.kill()
        for path in tmp_path.glob("boards.db*"):
            path.unlink()
        (tmp_path / "backup.db").rename(tmp_path / "boards.db")
        server.start()
        connect(url, "bob", home=tmp_path / "bob").post("else")
        with pytest.raises(HistoryRewritten):
            ada.post("next")


def test_carrying_on_after_a_rewrite_is_an_explicit_choice(board_file, connect):
    first = connect(board_file)
    first.post_many(["one", "two"])
    first.close()
    path = Path(board_file)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))

    assert "boardkit forget" in boardkit("post", board_file, "three", exits=1).stderr
    boardkit("forget", board_file)
    boardkit("post", board_file, "three")
    assert texts(board_file) == ["one", "three"]
