"""Processes that share a key, a machine or a client."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from boardkit import InDoubt, InvalidInput, LeaseLost, Refused
from boardkit.client.connection import Connection
from boardkit.work.lease import LIFE
from support.cli import boardkit, boardkit_json
from support.verdicts import entries


@pytest.mark.parametrize("loser", [["task", "claim"], ["run"]])
@pytest.mark.parametrize("ending", ["done", "fail", "release", "renew"])
def test_a_shell_that_lost_cannot_act_under_the_winners_claim(board_file, loser, ending):
    boardkit("task", "add", board_file, "issue-1")
    claim = boardkit_json("task", "claim", board_file, "issue-1")["claim"]
    boardkit(*loser, board_file, "issue-1", *["--", "true"] * (loser == ["run"]), exits=5)
    refusal = boardkit("task", ending, board_file, "issue-1", exits=1).stderr
    assert ("--claim" in refusal, claim in refusal) == (True, False)
    assert len(entries(board_file)) == 3
    boardkit("task", ending, board_file, "issue-1", "--claim", claim)


def test_a_contest_is_for_one_claim_only(board_file):
    boardkit("task", "add", board_file, "issue-1")
    first = boardkit_json("task", "claim", board_file, "issue-1")["claim"]
    boardkit("task", "claim", board_file, "issue-1", exits=5)
    boardkit("task", "release", board_file, "issue-1", "--claim", first)
    boardkit("task", "claim", board_file, "issue-1")
    boardkit("task", "done", board_file, "issue-1")


def test_a_loser_on_another_machine_does_not_trouble_the_winner(board_file, connect, tmp_path):
    first = connect(board_file)
    first.add_task("t")
    assert first.claim("t")
    loser = connect(board_file, first.identity, home=tmp_path / "elsewhere")
    assert loser.claim("t") is None
    with pytest.raises(Refused, match="more than one caller"):
        loser.fail("t")
    connect(board_file, first.identity).done("t")


@pytest.fixture
def copies(board_file, connect):
    first = connect(board_file)
    first.init()
    shutil.copy(board_file, f"{board_file}.copy")
    return first, connect(f"{board_file}.copy", first.identity)


def test_a_second_copy_of_a_board_does_not_run_a_task_again(copies):
    first, second = copies
    runs = []
    first.once("pay", lambda: runs.append("first"))
    with pytest.raises(InDoubt, match="another copy of the board"):
        second.once("pay", lambda: runs.append("second"))
    second.once("mail", lambda: runs.append("mail"))
    assert runs == ["first", "mail"]

    with pytest.raises(Refused, match="may have run"):
        second.resolve("pay", "requeue")
    second.resolve("pay", "requeue", force=True)
    second.once("pay", lambda: runs.append("forced"))
    assert (runs[-1], second.standing("pay").status) == ("forced", "may have run twice")


def test_copies_that_start_together_do_not_both_run(copies):
    def pay(board, label):
        together.wait()
        try:
            board.once(label, lambda: runs.append(label))
        except InDoubt:
            return

    together, runs = threading.Barrier(2), []
    with ThreadPoolExecutor(2) as pool:
        for number in range(15):
            list(pool.map(pay, copies, [f"pay/{number}"] * 2))
    assert len(runs) == len(set(runs))


def test_one_board_at_two_addresses_is_no_copy(board_file, connect):
    board = connect(board_file)
    board.add_task("pay")
    board.claim("pay").release()
    os.link(board_file, f"{board_file}.link")
    assert connect(f"{board_file}.link", board.identity).claim("pay").done()


def test_a_forked_client_connects_once_for_all_its_threads(board_file, connect, monkeypatch):
    board, together = connect(board_file), threading.Barrier(8)
    board.init()
    connection, make = board._connection, Connection._new_session
    monkeypatch.setattr(Connection, "_new_session", lambda *given: time.sleep(0.02) or make(*given))

    def first_call(_):
        together.wait()
        return connection.session, connection.driver

    if not (child := os.fork()):
        with ThreadPoolExecutor(8) as pool:
            os._exit(len(set(pool.map(first_call, range(8)))))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


def test_no_way_through_a_leases_life_starts_twice_or_releases_begun_work():
    for events in product([each for each in LIFE if each != "undo start"], repeat=5):
        phase, happened = "won", []
        for event in events:
            if phase in LIFE[event][0]:
                phase = LIFE[event][1]
                happened.append(event)
        assert happened.count("start") <= happened.count("clear") <= 1
        assert sum(each in ("done", "fail", "release", "release once") for each in happened) <= 1
        assert not {"start", "release once"} <= set(happened)


def test_a_lease_goes_through_its_table(board_file, connect):
    board = connect(board_file)
    board.add_task("pay")
    lease = board.claim("pay")
    phases = [lease._held.phase]
    with lease:
        phases.append(lease._held.phase)
        with pytest.raises(InvalidInput, match="has been started"):
            lease.release()
    assert [*phases, lease._held.phase] == ["cleared", "started", "ended"]


def test_a_claim_that_started_nothing_holds_up_no_copy(copies):
    first, second = copies
    for board in copies:
        board.add_task("pay")
    first.claim("pay").release()
    with second.claim("pay"):
        with pytest.raises(InDoubt):
            first.claim("pay")
        second.fail("pay", claim=second.read(task="pay")[-1].id)
    second.resolve("pay", "requeue")  # The claim that stood down is no start.


def test_a_caller_that_lost_cannot_end_the_claim_on_a_shared_client(board_file, connect):
    board = connect(board_file)
    board.add_task("pay")
    won = board.claim("pay")
    assert board.claim("pay") is None
    with pytest.raises(Refused, match="more than one caller"):
        board.fail("pay")
    won.done("ch_1")
    assert board.result("pay") == "ch_1"


def test_the_next_holder_hears_that_an_earlier_one_has_done_it(board_file, connect):
    board, second = connect(board_file), connect(board_file, "bo")
    board.add_task("pay")
    first = board.claim("pay")
    board.resolve("pay", "requeue", force=True)
    lease = second.claim("pay")
    first.done("ch_1")
    with pytest.raises(LeaseLost, match="earlier holder has done it"):
        second.renew("pay")
    with pytest.raises(LeaseLost), lease:
        pytest.fail("it ran again")
    assert [each.kind for each in board.read(task="pay")][-1] == "release"
