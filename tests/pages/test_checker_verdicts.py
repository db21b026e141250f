"""The checker's verdict never looks better than `boardkit verify`'s, nor rests on an old check."""

import gzip
import json

import pytest

from boardkit.format.merkle import Head
from boardkit.format.notes import make_checkpoint
from pages import scenes
from pages.test_checker import OPEN, read_url, service, text, verdict
from support.cli import boardkit, eventually
from support.walls import Wall

TONE = "() => document.querySelector('#verdict').classList[2]"


def paid_wall(**opening):
    wall = Wall(**opening)
    wall.task("olga", "pay")
    wall.done("ada", "pay", wall.claim("ada", "pay"))
    return wall


def checkpoint_of(wall, size=None):
    return make_checkpoint(wall.id, Head(size or wall.size, wall.root(size))).text.encode()


@pytest.fixture
def give(tab, checker_file, tmp_path):
    """Gives files to a page that stays open, and returns its new verdict."""
    tab.open(checker_file.as_uri())

    def give(files, field="#file"):
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
        tab.run("() => { verdict.replaceChildren(); chooser.open = true }")
        tab.choose(field, *(tmp_path / name for name in files))
        return verdict(tab)

    return give


def test_whatever_verify_fails_is_red(tab, give, tmp_path):
    good, twice = paid_wall(), paid_wall()
    twice.done("eve", "pay")
    hidden = twice.text.replace("[bk1 done eve", "&#91;bk1 done eve")
    for data, heading, expected in [
        (b"", "FAILED", "no signed frame"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "FAILED", "no signed frame"),
        (good.data.replace(b"public", b"Public"), "FAILED", "changed or missing"),
        (good.data.replace(b"[bk1 open", b"[bk2 open"), "FAILED", "changed or missing"),
        (good.lines[0][:-3].encode(), "FAILED", "changed or missing"),
        (f"<html><pre>{hidden}</pre></html>".encode(), "NO VERDICT", "a web page"),
        (json.dumps([{"body": twice.text}]).encode(), "NO VERDICT", "this is JSON"),
        (gzip.compress(twice.data), "NO VERDICT", "an archive"),
        (twice.text.encode("utf-32"), "NO VERDICT", "another encoding"),
        (b"\0a" + good.data, "NO VERDICT", "another encoding"),
    ]:
        assert (give({"board.txt": data}), tab.run(TONE)) == (heading, "error"), expected
        assert expected in text(tab, "#message")
        boardkit("verify", tmp_path / "board.txt", exits=1)
    assert give({"board.txt": b'{"not": "JSON"}\n' + good.data}) == "OK"
    boardkit("verify", tmp_path / "board.txt")


def test_a_wrong_pin_is_red_and_shows_no_earlier_board(tab, give):
    wall = paid_wall()
    assert give({"board.txt": wall.data}) == "OK"
    tab.click("#chooser summary")
    tab.type("#pin", "1" * 32)
    tab.press("Tab")
    assert (verdict(tab, unlike="OK"), tab.run(TONE)) == ("FAILED", "error")
    assert "not the board with the id that you pinned" in text(tab, "#message")
    assert "no-board" in text(tab, "#findings")
    assert not any(text(tab, each) for each in ("#tiles", "#tasks", "#timeline", "#members"))


def test_the_verdict_tells_of_an_unproven_end_and_of_text_that_did_not_count(tab, give):
    wall = paid_wall()
    assert give({"board.txt": wall.data + b" \r\n"}) == "OK"
    assert "The end is not proven" in text(tab, "#verdict")
    assert not text(tab, ".stray")
    wall.junk(wall.sign("eve", "done", {"task": "pay"}).line.replace("[bk1", "[bk2"))
    at_the_end = "Line 5 has text after the last frame, so it was not counted: [bk2 done eve"
    for more in ("", wall.lines[1]):
        assert give({"board.txt": wall.data + more.encode()}) == "OK"
        assert at_the_end in text(tab, "#verdict")
    wall.post("eve", "this frame has not seen it")
    assert give({"board.txt": wall.data}) == "OK"
    assert "Line 5 looks like a frame, but is not one" in text(tab, "#verdict")
    guarded = paid_wall(guards=[f"https://guard.example/b/g#board={'1' * 32}"], quorum=1)
    give({"board.txt": guarded.data})
    assert "Its guards were not checked" in text(tab, "#verdict")


def test_a_checkpoint_pins_nothing(tab, give):
    wall, other = paid_wall(), paid_wall(title="other")
    assert give({"board.txt": wall.data, "a.checkpoint": checkpoint_of(wall)}) == "OK"
    assert "public, not pinned" in text(tab, "#verdict")
    assert "The end is not proven" not in text(tab, "#verdict")
    assert "no id was pinned" in text(tab, "#unproven")
    assert give({"board.txt": other.data, "a.checkpoint": checkpoint_of(wall)}) == "FAILED"
    assert f"the checkpoint is of the board {wall.id}" in text(tab, "#findings")


def test_a_board_that_has_grown_is_held_to_its_checkpoint(tab, give):
    wall, marker = scenes.moved_wall("https://new.example/b/wall")
    for _ in range(3):
        wall.junk("[bk1 torn")
    wall.append(marker, joins=False)
    wall.junk(wall.lines[1])
    wall.append(*wall.sign_parts("ada", "post", {"thread": "t", "text": "in parts"}, 3))
    wall.junk(wall.lines[2])
    for size in range(1, wall.size):
        assert give({"board.txt": wall.data, "a.checkpoint": checkpoint_of(wall, size)}) == "OK"
        assert f"the checkpoint stops at frame {size}." in text(tab, "#verdict")
    assert give({"a.checkpoint": checkpoint_of(paid_wall())}) == "FAILED"
    assert "another history" in text(tab, "#findings")


def test_nothing_of_one_check_sticks_to_the_next(tab, give):
    wall, other = paid_wall(), paid_wall(title="other")
    for is_given_later in (False, True):
        files = {"board.txt": wall.data, "a.checkpoint": checkpoint_of(wall)}
        if is_given_later:
            give({"board.txt": files.pop("board.txt")})
        give(files, "#checkpoint" if is_given_later else "#file")
        assert "Checkpoint matches" in text(tab, "#verdict")
        tab.click("#tasks td a")
        assert eventually(lambda: text(tab, "#detail h2")) == "pay done"
        assert give({"other.txt": other.data}) == "OK"
        assert "matches" not in text(tab, "#verdict")
        assert (text(tab, "#detail"), tab.run("() => location.hash")) == ("", "")
    tab.run("() => { location.hash = 'status=failed' }")
    assert eventually(lambda: text(tab, "#tasks") and not text(tab, "#tasks td"))
    give({"board.txt": wall.data})
    assert text(tab, "#tasks td a") == "pay"


def test_the_id_in_an_address_pins_only_that_board(tab, give, checker_file):
    wall = paid_wall()
    stream = OPEN | {"stream-next-offset": "1", "stream-up-to-date": "true"}
    with service({"/b": (200, stream, b"\xff\xfe<html>\n" + wall.data)}) as (base, _):
        assert read_url(tab, checker_file, f"{base}/b#board={wall.id}") == "OK"
    assert "public, pinned" in text(tab, "#verdict")
    assert give({"other.txt": paid_wall(title="other").data}) == "OK"
    assert "public, not pinned" in text(tab, "#verdict")


@pytest.mark.parametrize("way", ["dropped", "chosen", "all of its files"])
def test_an_evidence_folder_is_read(visit, checker_file, tmp_path, way):
    (tmp_path / "wall.txt").write_bytes(paid_wall().data)
    boardkit("evidence", tmp_path / "wall.txt", "--output", folder := tmp_path / "evidence")
    page = visit(checker_file.as_uri())
    if way == "dropped":
        browser = page.context.new_cdp_session(page)
        data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            browser.send("Input.dispatchDragEvent", {"type": step, "x": 9, "y": 9, "data": data})
    elif way == "chosen":
        page.set_input_files("#folder", folder)
    else:
        page.set_input_files("#file", [each for each in folder.iterdir() if each.is_file()])
    assert page.inner_text("#verdict h1") == "OK"
    assert "matches; signed by" in page.inner_text("#verdict")


def test_the_readers_own_checkpoint_goes_before_the_senders(tab, give, tmp_path):
    wall = paid_wall()
    sent = {"board.txt": wall.data, "board.checkpoint": checkpoint_of(wall), "README.txt": b""}
    wall.done("eve", "pay")
    (tmp_path / "mine.checkpoint").write_bytes(mine := checkpoint_of(wall))
    tab.choose("#checkpoint", tmp_path / "mine.checkpoint")
    assert give(sent) == "FAILED"
    assert give(sent | {"mine.checkpoint": mine}) == "FAILED"
    assert give(sent) == "OK"
