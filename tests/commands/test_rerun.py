"""A CI job that is cancelled, or run again."""

from pathlib import Path

import pytest

from boardkit import Client, Identity, NewTask, Policy, Requirement, verify
from boardkit.client.command_run import CommandRun
from boardkit.sync.read.catch_up import catch_up
from boardkit.work import resolve
from boardkit.work.finish import end
from support.cli import boardkit, eventually

pytestmark = pytest.mark.slow
TIDY = "trap 'exit 0' TERM; touch started; sleep 60 & wait"


@pytest.mark.parametrize(("safety", "reason"), [("once", "in-doubt"), ("idempotent", "needs")])
def test_a_command_that_was_told_to_stop_is_not_done(board, start, safety, reason):
    process = start("run", board.url, "t", "--safety", safety, "--", "sh", "-c", TIDY)
    eventually(Path("started").exists)
    process.terminate()
    assert (process.wait(30), board.standing("t").why.code) == (1, reason)
    boardkit("run", board.url, "t", "--safety", safety, "--rerun", "--", "true")
    report = verify(board.url, strict=True, policy=Policy(require_done="t", trust_anyone=True))
    assert report.ok
    assert "was interrupted" in report.incidents[-1]


def test_rerun_tries_a_failed_task_one_more_time(board):
    failing = ("run", board.url, "t", "--rerun", "--", "sh", "-c", "echo x >> runs; false")
    for _ in range(2):
        boardkit(*failing, exits=1)
    assert Path("runs").read_text() == "x\nx\n"


def test_rerun_waits_for_the_lease_of_a_job_that_was_killed(board, start):
    process = start("run", board.url, "t", "--lease", 3, "--", "sh", "-c", TIDY)
    eventually(Path("started").exists)
    process.kill()
    boardkit("run", board.url, "t", "--rerun", "--wait", 50, "--", "touch", "again")
    assert Path("again").exists()


def stood_down(board):
    lease = board.claim("t")
    board._connection.run(
        end(board._session, lease._held, "fail", error="not started", elsewhere=[lease.claim])
    )


@pytest.mark.parametrize(
    ("leave", "exits"),
    [
        (lambda own, other: own.claim("t").done(), 0),
        (lambda own, other: own.cancel("t"), 1),
        (lambda own, other: own.claim("t"), 5),
        (lambda own, other: other.claim("t").fail(), 1),
        (lambda own, other: stood_down(own), 5),
    ],
)
def test_rerun_leaves_any_other_task_alone(board, connect, leave, exits):
    own = connect(board.url, Identity.default())
    own.add_task("t")
    leave(own, connect(board.url, "other"))
    boardkit("run", board.url, "t", "--rerun", "--", "touch", "ran", exits=exits)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("script", "passes"),
    [("echo new > dist/new", False), ("echo old > dist/old", True), ("true", True)],
)
@pytest.mark.in_the_clear
def test_a_leftover_is_named_and_fails_the_gate_if_the_command_wrote_another(board, script, passes):
    Path("dist").mkdir()
    Path("dist/old").write_text("old\n")
    said = boardkit("run", board.url, "t", "--artifact", "dist", "--", "sh", "-c", script).stderr
    assert ("did not write these artifacts: 'dist/old'" in said) == ("old" not in script)
    policy = Policy(require=[Requirement("t", artifacts=["dist"])], trust_anyone=True)
    report = verify(board.url, policy=policy)
    assert (report.ok, "wrote none" in "".join(report.unproven)) == (passes, script == "true")
    boardkit("prove", board.url, "t", "--output", "receipt")
    boardkit("verify", "receipt", "--artifact", "dist", exits=0 if passes else 1)


def test_rerun_never_brings_back_a_task_that_is_cancelled_while_it_looks(board, monkeypatch):
    def cancelled_meanwhile(*arguments, look=resolve.lost_starts):
        monkeypatch.setattr(resolve, "lost_starts", look)
        board.cancel("t")
        yield from catch_up(arguments[0], arguments[0].deadline())
        return {}

    board.add_task("t")
    board.claim("t").fail()
    monkeypatch.setattr(resolve, "lost_starts", cancelled_meanwhile)
    with Client(board.url, board.identity, home="elsewhere") as again:
        outcome = CommandRun(again, print, lease=60, wait=0, rerun=True).run(NewTask("t"))
    assert (outcome.started, outcome.standing.task.state) == (False, "cancelled")


def test_a_file_that_an_interrupted_run_left_is_not_vouched_for(board, start):
    process = start("run", board.url, "t", "--", "sh", "-c", TIDY)
    eventually(Path("started").exists)
    process.terminate()
    process.wait(30)
    again = ("run", board.url, "t", "--rerun", "--artifact", "started", "--")
    for _ in range(2):
        assert "half made" in boardkit(*again, "true", exits=1).stderr
    Path("started").unlink()
    boardkit(*again, "touch", "started")
