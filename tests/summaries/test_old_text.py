"""The text behind a summary: where a client goes on from, and what it has to fetch."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from boardkit import BoardUnreachable, Policy, verify
from boardkit.boards import file
from boardkit.sync.read import old_text, replica
from summaries.helpers import VALUE, falsify, has_used_one
from support.cli import boardkit
from support.server import Server


@pytest.fixture
def replay(shop, summary, board_file, machine, monkeypatch):
    """A refund after the summary, and then its last two frames again. Gives their line."""
    shop.post_many(["one", "two"])
    monkeypatch.setattr(file, "_PAGE_BYTES", 1500)
    for module in (old_text, replica):
        monkeypatch.setattr(module, "FRAMES_A_MARK", 4)
    machine().summarize(summary)
    last = Path(board_file).read_text().splitlines()[-1]
    shop.once("refund/2", lambda: VALUE)
    with open(board_file, "a") as board:
        board.write(last + "\n")
    return len(Path(board_file).read_text().splitlines())


def name_the_line(line):
    def change(tables):
        tables["record last-frame"] = [(tables["record last-frame"][0][0], {"line": line})]

    return change


def test_one_that_takes_a_replay_for_its_last_frame_is_passed_over(replay, machine, summary):
    falsify(summary, name_the_line(replay))
    assert machine(summary=summary).once("refund/2", lambda: 1 / 0) == VALUE


def test_verify_fails_one_whose_mark_leads_past_frames(replay, machine, summary, board_file):
    def true_check():
        report = verify(board_file, policy=Policy(summary=summary))
        return report.ok, [each for each in report.unproven if "summary" in each]

    assert true_check() == (True, [])
    text = Path(board_file).read_bytes()
    Path(board_file).write_bytes(text[: text.rindex(b"[bk1")])
    (reader := machine()).read()
    cursor = reader._session.replica.cursor
    Path(board_file).write_bytes(text)

    def lead_to(cursor):
        def change(tables):
            tables["marks"][-1] = (tables["marks"][-1][0], [1, replay, cursor])

        falsify(summary, name_the_line(replay))
        falsify(summary, change)

    lead_to(cursor)
    assert true_check() == (False, [])
    lead_to("9" + cursor)
    assert len(true_check()[1]) == 1


def test_an_archive_stands_for_the_places_that_are_gone(machine, summary, tmp_path):
    url, archive = (shop := machine(tmp_path / "0.txt")).init(), tmp_path / "archive.txt"
    for number in range(2):
        shop.once(f"refund/{number}", lambda: VALUE)
        shop.move(str(tmp_path / f"{number + 1}.txt"))
    shop.post("last")
    shop.summarize(summary)
    boardkit("snapshot", url, "--archive", "--output", archive)
    for gone in ("0.txt", "1.txt"):
        (tmp_path / gone).unlink()
    new = machine(f"{archive}#board={shop.id}", summary=summary)
    assert [new.result(f"refund/{number}") for number in (1, 0)] == [VALUE] * 2
    assert has_used_one(new)


def test_a_task_whose_input_cannot_be_fetched_is_not_claimed(machine, summary, tmp_path):
    url = (shop := machine(old := tmp_path / "old.txt")).init()
    shop.add_task("refund")
    shop.move(str(tmp_path / "new.txt"))
    shop.post_many(["so that the old place is long ago"] * 300)
    shop.summarize(summary)
    old.rename(tmp_path / "away")
    new = machine(url, summary=summary)
    assert has_used_one(new)
    with pytest.raises(BoardUnreachable):
        new.claim("refund")
    (tmp_path / "away").rename(old)
    assert machine(url).task("refund").attempt == 0


@pytest.mark.slow
def test_a_slow_fetch_costs_no_lease_and_one_that_fails_is_an_outage(
    machine, summary, tmp_path, board_url
):
    with Server(tmp_path / "old.db") as old, ThreadPoolExecutor() as pool:
        url = (shop := machine(f"{old.url}/b/old")).init()
        shop.once("old", lambda: VALUE)
        shop.move(board_url)
        shop.post_many(["so that the old place is long ago"] * 300)
        shop.add_task("job", safety="idempotent")
        shop.summarize(summary)
        with (new := machine(url, summary=summary)).claim("job", lease=3):
            assert has_used_one(new)
            os.kill(old.process.pid, signal.SIGSTOP)
            try:
                result = pool.submit(new.result, "old")
                time.sleep(5)
                assert shop.claim("job") is None
            finally:
                os.kill(old.process.pid, signal.SIGCONT)
            assert result.result() == VALUE
        old.kill()
        with pytest.raises(BoardUnreachable):
            machine(url, summary=summary, timeout=1).result("old")
