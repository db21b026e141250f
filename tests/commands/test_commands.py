"""`run`, `work` and `task`, with real processes and real signals."""

import json
import os
import shlex
import signal
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

import pytest

from boardkit import Identity, NewTask, Worker
from support.cli import BOARDKIT, boardkit, boardkit_json, eventually
from support.processes import is_alive, lines
from support.verdicts import entries, findings

pytestmark = pytest.mark.slow

HANG = ("--", "sh", "-c", "echo $$ >> pids; sleep 600")


def test_a_label_that_is_left_out_is_not_taken_from_the_command(board):
    assert "before --" in boardkit("run", board.url, "--", "sh", "./deploy", exits=2).stderr
    assert board.tasks() == []
    assert boardkit("run", board.url, "--", "-dashed", "echo", "hi").stdout == "hi\n"
    assert boardkit("run", board.url, "sh", "--", "sh", "-c", "echo hi").stdout == "hi\n"


def test_run_executes_once_and_posts_a_digest_but_not_the_output(board):
    command = ("run", board.url, "deploy", "--", "sh", "-c", "echo x >> runs; echo secret")
    assert boardkit(*command).stdout == "secret\n"
    assert boardkit(*command).stdout == ""
    result = board.result("deploy")
    assert (lines("runs"), result["exit"]) == (["x"], 0)
    assert result["output_sha256"] == sha256(b"secret\n").hexdigest()
    assert result["seconds"] >= 0
    assert "secret" not in json.dumps(result)


def test_run_reports_a_failure_and_does_not_repeat_it(board):
    command = (
        "run",
        board.url,
        "t",
        "--keep-output",
        "--",
        "sh",
        "-c",
        "echo x|tee -a runs; exit 7",
    )
    boardkit(*command, exits=1)
    boardkit(*command, exits=1)
    receipt = board.read(last=1)[0].body
    assert (receipt["error"], receipt["result"]["output"]) == ("exit status 7", "x\n")
    assert lines("runs") == ["x"]


def test_run_uses_up_no_task_on_a_typing_slip(board, tmp_path):
    boardkit("run", board.url, "t", "--", "no-such-command", exits=2)
    boardkit("run", tmp_path / "typo.txt", "t", "--", "true", exits=3)
    assert board.tasks() == []
    assert not (tmp_path / "typo.txt").exists()


def test_while_run_holds_a_task_others_exit_5_or_wait_for_its_outcome(board, start):
    script = "echo x >> runs; while [ ! -e go ]; do sleep 0.05; done"
    holder = start("run", board.url, "t", "--lease", 1, "--", "sh", "-c", script)
    eventually(lambda: lines("runs") and board.read(task="t", kind="renew"))
    waiter = start("run", board.url, "t", "--wait", 100, "--", "sh", "-c", script)
    boardkit("run", board.url, "t", "--", "true", exits=5)
    Path("go").touch()
    assert (holder.wait(60), waiter.wait(60), lines("runs")) == (0, 0, ["x"])


def test_a_killed_once_task_is_in_doubt_never_rerun_and_settled_by_resolve(board, start):
    holder = start("run", board.url, "email", "--lease", 1, *HANG)
    [pid] = eventually(lambda: lines("pids"))
    holder.kill()
    eventually(lambda: not is_alive(pid) and board.tasks("in-doubt"))
    assert "in doubt" in boardkit("run", board.url, "email", *HANG, exits=5).stderr
    assert [t["task"] for t in boardkit_json("task", "list", board.url, "--in-doubt")] == ["email"]
    assert findings(board.url) == {"in-doubt": 1}

    boardkit("task", "resolve", board.url, "email", "requeue")
    assert Worker(board, print).run(until_idle=True) == {}
    boardkit("run", board.url, "email", "--", "true")
    assert (lines("pids"), findings(board.url)) == ([pid], {"resolved": 1})


def test_a_paused_run_is_taken_over_and_stops_its_command_on_waking(board, start):
    paused = start("run", board.url, "t", "--safety", "idempotent", "--lease", 2, *HANG)
    [pid] = eventually(lambda: lines("pids"))
    paused.send_signal(signal.SIGSTOP)
    boardkit("run", board.url, "t", "--wait", 100, "--", "true")
    paused.send_signal(signal.SIGCONT)
    assert paused.wait(60) == 0
    assert "is lost" in paused.stderr.read()
    assert not is_alive(pid)
    assert (board.task("t").attempt, findings(board.url)) == (2, {"late-receipt": 1})


def test_a_paused_run_whose_command_did_finish_reports_that(board, start):
    script = "echo $$ >> pids; while [ ! -e go ]; do sleep 0.05; done"
    paused = start(
        "run", board.url, "t", "--safety", "idempotent", "--lease", 2, "--", "sh", "-c", script
    )
    [pid] = eventually(lambda: lines("pids"))
    paused.send_signal(signal.SIGSTOP)
    Path("go").touch()
    eventually(lambda: not is_alive(pid) and board.claim("t")).done()
    paused.send_signal(signal.SIGCONT)
    assert paused.wait(60) == 0
    assert findings(board.url) == {"repeated-execution": 1}


def test_run_passes_signals_on_and_stops_for_a_cancel(board, start):
    script = "trap 'exit 9' TERM; echo $$ >> pids; sleep 600 & wait"
    signalled = start("run", board.url, "a", "--", "sh", "-c", script)
    cancelled = start("run", board.url, "b", "--lease", 3600, *HANG)
    eventually(lambda: len(lines("pids")) == 2)
    signalled.terminate()
    board.resolve("b", "cancel", force=True)
    assert (signalled.wait(60), cancelled.wait(60)) == (1, 1)
    error = board.read(task="a", last=1)[0].body["error"]
    assert error == "it was told to stop by signal 15: exit status 9"
    assert not any(map(is_alive, lines("pids")))


def test_work_hands_a_hostile_label_to_its_command_as_data(board):
    label = "$(touch owned); `touch owned` \x1b[31m"
    board.add_tasks([NewTask(label, {"n": 7}), NewTask("nul\0")])
    script = 'printf "%s|%s|" "$BOARDKIT_TASK" "$BOARDKIT_ATTEMPT"; cat'
    result = boardkit("work", board.url, "--until-idle", "--", "sh", "-c", script)
    assert result.stdout == f'{label}|1|{{"n": 7}}\n'
    assert "\x1b" not in result.stderr
    assert not os.path.exists("owned")
    assert [task.state for task in board.tasks()] == ["done", "failed"]


def test_on_sigterm_work_releases_the_movable_and_finishes_the_once(board, start):
    board.add_tasks([NewTask("email"), NewTask("resize", safety="idempotent")])
    script = "echo $$ >> pids; while [ ! -e go ]; do sleep 0.05; done"
    worker = start("work", board.url, "--concurrency", 2, "--grace", 0, "--", "sh", "-c", script)
    eventually(lambda: len(lines("pids")) == 2)
    worker.terminate()
    eventually(lambda: board.task("resize").state == "queued")
    assert board.task("email").state == "running"
    Path("go").touch()
    assert worker.wait(60) == 0
    assert [entry.kind for entry in board.read(last=2)] == ["release", "done"]


@pytest.mark.parametrize("own_keys", [True, False], ids=["eight keys", "one key and folder"])
def test_eight_processes_claim_one_task(board, start, own_keys):
    board.add_task("t")
    for number in range(8):
        Identity.generate().save(f"{number}.key")
    claimers = [
        start("task", "claim", board.url, "t", "--key", f"{number * own_keys}.key")
        for number in range(8)
    ]
    assert sorted(each.wait(100) for each in claimers) == [0] + [5] * 7
    assert findings(board.url) == {}


def test_a_bare_claim_takes_a_long_lease_and_prints_its_deadline(board):
    board.add_task("think", input={"about": "it"})
    printed = boardkit("task", "claim", board.url, "--next").stdout
    until = printed.split(" until ")[1].split(": ")[0]
    assert datetime.fromisoformat(until) > datetime.now(UTC) + timedelta(minutes=20)
    assert '{"about": "it"}' in printed
    boardkit("task", "claim", board.url, "--next", exits=5)

    renewed = boardkit_json("task", "renew", board.url, "think", "--checkpoint", "[1]")
    assert (renewed["until"] > until, renewed["checkpoint"]) == (True, [1])
    boardkit("task", "done", board.url, "think", "--result", '"thought"')
    boardkit("task", "renew", board.url, "think", exits=5)
    timeline = boardkit_json("task", "show", board.url, "think")["timeline"]
    assert [entry["kind"] for entry in timeline] == ["task", "claim", "renew", "done"]


def test_a_receipt_from_the_shell_waits_out_an_outage_in_the_outbox(quirky, connect):
    board = connect(quirky.url, Identity.default())
    board.add_task("t")
    board.claim("t")
    board.close()
    quirky.down = True
    boardkit("task", "done", quirky.url, "t", "--timeout", 0.5, exits=4)
    boardkit("task", "fail", quirky.url, "t", "--timeout", 0.5, exits=4)
    quirky.down = False
    boardkit("flush", quirky.url)
    assert [entry.kind for entry in entries(quirky.url)] == ["open", "task", "claim", "done"]
    assert findings(quirky.url) == {}


def test_a_command_may_end_its_own_claim_and_go_on(board):
    board.add_tasks(["a", "b"])
    end = f'{shlex.join(BOARDKIT)} task fail "$BOARDKIT_URL" "$BOARDKIT_TASK"'
    Path("script").write_text(f"{end}; sleep 0.7; echo x >> runs\n")
    Path("script").chmod(0o755)
    boardkit("work", board.url, "--until-idle", "--concurrency", 2, "--", "./script")
    assert ([task.state for task in board.tasks()], lines("runs")) == (["failed"] * 2, ["x"] * 2)
    assert findings(board.url) == {}


def test_run_does_not_wait_for_what_its_command_left_running(board):
    script = "sleep 600 2>&- & echo $! > pids; echo started"
    assert boardkit("run", board.url, "t", "--", "sh", "-c", script).stdout == "started\n"
    os.kill(int(lines("pids")[0]), signal.SIGKILL)
    assert board.result("t")["output_bytes"] == 8


def test_ctrl_z_stops_the_command_too_and_a_lost_lease_keeps_it_from_going_on(board, start):
    suspended = start("run", board.url, "t", "--safety", "idempotent", "--lease", 2, *HANG)
    [pid] = eventually(lambda: lines("pids"))
    suspended.send_signal(signal.SIGTSTP)
    eventually(lambda: ") T" in Path(f"/proc/{pid}/stat").read_text())
    eventually(lambda: board.claim("t")).done()
    suspended.send_signal(signal.SIGCONT)
    assert (suspended.wait(60), is_alive(pid)) == (0, False)
