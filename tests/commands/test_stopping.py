"""Signals, to every command that stays up; and what becomes of all that a command started."""

import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from support.cli import boardkit, eventually
from support.processes import Terminal, is_alive, lines, shell, typed

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux can adopt orphans"),
]
slow = pytest.mark.slow

SIGNALS = [
    pytest.param(getattr(signal, f"SIG{name}"), id=name, marks=() if name == "HUP" else slow)
    for name in ("HUP", "TERM", "INT", "QUIT", "USR1")
]
WAIT = "echo $$ >> pids; until [ -e go ]; do sleep 0.05; done"
# A step in a new process group, one in a new session, and one that has forked twice.
ESCAPING = "timeout 50 sh step & setsid sh step & (setsid sh step &); wait"


@pytest.fixture
def steps(board):
    """Each takes a moment to tidy up after SIGTERM."""
    tidy = "trap '' TERM; sleep 0.3; echo $$ >> tidied; exit"
    Path("step").write_text(f'trap "{tidy}" TERM\n{WAIT}\n')
    yield
    Path("go").touch()


@pytest.mark.parametrize(
    "cause",
    [
        "time limit",
        "kill -9",
        *(pytest.param(each, marks=slow) for each in ("SIGTERM", "SIGINT", "cancel")),
    ],
)
def test_all_that_a_command_started_gets_the_signal_and_the_grace(board, start, steps, cause):
    limit = ("--time-limit", 2) if cause == "time limit" else ()
    process = start("run", board.url, "t", *limit, "--", "sh", "-c", ESCAPING, process_group=0)
    eventually(lambda: len(lines("pids")) == 3)
    if cause == "kill -9":
        os.killpg(process.pid, signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, lines("pids"))), 10)
    elif cause == "cancel":
        board.resolve("t", "cancel", force=True)
    elif not limit:
        process.send_signal(getattr(signal, cause))
    if cause != "kill -9":
        eventually(lambda: board.read(kind="fail"))
    assert not any(map(is_alive, lines("pids")))
    # GNU timeout lets SIGINT through to its step, which has no trap for that.
    assert len(lines("tidied")) >= 3 - (cause == "SIGINT")


@pytest.mark.parametrize("cause", ["time limit", "kill -9"])
def test_a_step_that_ignores_sigterm_is_gone_before_attempt_2(board, start, cause):
    Path("step").write_text(f"trap '' TERM\n{WAIT}\n")
    options = (
        "--safety",
        "idempotent",
        "--lease",
        3,
        "--time-limit",
        1 + 50 * (cause == "kill -9"),
    )
    process = start("run", board.url, "t", *options, "--", "sh", "-c", "setsid sh step & wait")
    [pid] = eventually(lambda: lines("pids"))
    if cause == "kill -9":
        process.kill()
    eventually(lambda: board.claim("t"))
    overlaps = is_alive(pid)
    Path("go").touch()
    assert not overlaps


def test_kill_9_of_a_shells_job_stops_the_steps_that_left_it(board, steps):
    with Terminal() as terminal:
        terminal.type(typed("run", board.url, "t", "--", "sh", "-c", ESCAPING) + " &\n")
        eventually(lambda: len(lines("pids")) == 3)
        terminal.type("kill -9 %1\n")
        eventually(lambda: len(lines("tidied")) >= 3, 20)


def test_what_a_failed_command_left_does_not_overlap_its_retry(board, steps):
    script = "setsid sh step > /dev/null 2>&1 & until [ -s pids ]; do sleep 0.05; done; false"
    boardkit("run", board.url, "t", "--safety", "idempotent", "--", "sh", "-c", script, exits=1)
    assert lines("tidied") == lines("pids")


@pytest.mark.parametrize("arguments", [("run", "t"), ("work", "--until-idle")])
def test_a_time_limit_of_0_is_wrong_use(board, arguments):
    board.add_task("t")
    boardkit(arguments[0], board.url, arguments[1], "--time-limit", 0, "--", "sleep", 1, exits=2)
    assert board.task("t").attempt == 0


@pytest.mark.parametrize("number", SIGNALS)
def test_work_finishes_a_once_task_on_any_signal(board, start, number):
    board.add_task("t")
    worker = start("work", board.url, "--", "sh", "-c", WAIT)
    eventually(lambda: lines("pids"))
    worker.send_signal(number)
    assert "stopping" in worker.stderr.readline()
    Path("go").touch()
    assert (worker.wait(30), board.task("t").state) == (0, "done")


def test_the_third_signal_ends_work_and_its_command(board, start):
    board.add_task("t")
    worker = start("work", board.url, "--", "sh", "-c", WAIT)
    [pid] = eventually(lambda: lines("pids"))
    for _ in range(3):
        worker.terminate()
        worker.stderr.readline()
    assert worker.wait(30) == -signal.SIGTERM
    eventually(lambda: not is_alive(pid), 10)


def test_run_passes_other_signals_to_the_command_and_goes_on(board, start):
    script = f"trap 'touch go' USR1; {WAIT}; true"  # The signal may end a `sleep` too.
    process = start("run", board.url, "t", "--", "sh", "-c", script)
    eventually(lambda: lines("pids"))
    process.send_signal(signal.SIGUSR1)
    assert process.wait(30) == 0


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("verb", ["run", "work", "task claim"])
def test_a_signal_while_a_claims_reply_is_on_its_way_releases_the_task(
    quirky, connect, start, tmp_path, verb, number
):
    board, ran = connect(quirky.url), tmp_path / "ran"
    board.add_task("t")
    has_landed = threading.Event()

    def answer_late(text, key):
        status = quirky.commit(text, key)
        if "[bk1 claim" in text and not has_landed.is_set():
            has_landed.set()
            time.sleep(1)
        return status

    quirky.on_append = answer_late
    rest = {"run": ("t", "--", "touch", ran), "work": ("--", "touch", ran), "task claim": ("t",)}
    process = start(*verb.split(), quirky.url, *rest[verb])
    assert has_landed.wait(30)
    process.send_signal(number)
    assert (process.wait(30) == 0) == (verb == "work")
    assert (board.read(last=1)[0].kind, ran.exists()) == ("release", False)


@pytest.mark.parametrize("redirection", ["> /dev/full", ">&-", "| true"])
def test_a_claim_that_cannot_be_printed_is_handed_back(board, redirection):
    board.add_task("t")
    claim = typed("task", "claim", board.url, "--next")
    assert shell(f"set -o pipefail; {claim} {redirection}").returncode == 1
    assert board.task("t").state == "queued"


@pytest.mark.parametrize("number", SIGNALS)
def test_what_only_waits_stops_at_once_and_never_as_a_pass(board, start, number):
    board.add_task("t")
    board.claim("t")
    waits = [
        ("run", board.url, "t", "--wait", 100, "--", "true"),
        ("task", "claim", board.url, "--next", "--wait", 100),
        ("read", board.url, "--follow"),
        ("verify", board.url, "--require-done", "t", "--trust-anyone", "--wait", "100s"),
    ]
    for arguments in waits:
        process = start(*arguments)
        eventually(psutil.Process(process.pid).net_connections)
        process.send_signal(number)
        assert process.wait(30) in (-number, 128 + number)
        assert "Traceback" not in process.stderr.read()


@pytest.mark.parametrize("number", SIGNALS)
def test_verify_follow_exits_with_its_verdict(board_file, connect, start, number):
    connect(board_file).post("hello")
    with open(board_file, "r+") as wall:
        wall.write(wall.read().splitlines()[-1].replace("hello", "jello") + "\n")
    process = start("verify", board_file, "--follow")
    assert "following" in process.stderr.readline()
    process.send_signal(number)
    assert process.wait(30) == 1


@pytest.mark.parametrize("number", SIGNALS)
def test_serve_stops_in_order(start, tmp_path, number):
    server = start("serve", "--port", 0, "--db", tmp_path / "boards.db")
    socket.create_connection(
        ("127.0.0.1", int(server.stdout.readline().rpartition(":")[2]))
    ).close()
    server.send_signal(number)
    assert server.wait(30) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_demo_leaves_no_process_behind(start, tmp_path, number):
    demo = start("demo", "--dir", tmp_path)

    def its_processes():
        found = psutil.Process(demo.pid).children(recursive=True)
        return found if len(found) >= 5 else []

    started = eventually(its_processes)
    demo.send_signal(number)
    try:
        eventually(lambda: not any(is_alive(each.pid) for each in started), 15)
    finally:
        for each in started:
            if is_alive(each.pid):
                each.kill()
