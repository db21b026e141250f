"""Under `run` and `work`, a command reads and writes what the bare command would."""

import os
import resource
import signal
import subprocess
import sys
import time
from hashlib import sha256
from pathlib import Path

import pytest

from support.cli import BOARDKIT, boardkit, eventually
from support.processes import Terminal, is_alive, lines, shell, state_of, typed

pytestmark = pytest.mark.slow

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and /dev/full")
ASK = "printf Password: > /dev/tty; read word < /dev/tty; echo got-$word"


@pytest.fixture
def run(board):
    return typed("run", board.url, "t", "--")


@linux
def test_a_device_that_is_full_is_refused_before_the_task_is_used_up(board, run):
    result = shell(f"{run} seq 1000 > /dev/full")
    assert (result.returncode, board.tasks()) == (2, [])
    assert b"No space left" in result.stderr


def test_output_that_a_full_disk_loses_fails_the_task_and_stops_the_worker(board):
    board.add_tasks(["a", "b"])
    with open("out", "wb") as out:
        out.truncate(2**26)
    work = typed("work", board.url, "--until-idle", "--", "seq", 1000)
    result = shell(f"ulimit -f {2**16}; {work} >> out")
    assert result.returncode == 1
    assert b"its output could not be written: File too large" in result.stderr
    assert sorted(task.state for task in board.tasks()) == ["failed", "queued"]


def test_a_reader_that_leaves_ends_the_command_as_in_a_bare_pipeline(board, run):
    assert shell(f"{run} yes | head -1").stdout == b"y\n"
    assert board.read(last=1)[0].body["error"] == f"signal {signal.SIGPIPE}"


def test_a_reader_that_left_before_the_start_uses_up_no_task(board, start):
    board.add_task("t")
    reading, writing = os.pipe()
    os.close(reading)
    worker = start("work", board.url, "--until-idle", "--", "echo", stdout=writing)
    os.close(writing)
    assert (worker.wait(30), board.task("t").state) == (2, "queued")


def test_binary_output_reaches_a_slow_reader_through_a_pipe_that_does_not_block(board, start):
    data = bytes(range(256)) * 400
    Path("data").write_bytes(data)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    script = "cat data; echo x > written"
    process = start("run", board.url, "t", "--", "sh", "-c", script, stdout=writing)
    os.close(writing)
    eventually(lambda: lines("written"))
    time.sleep(1.3)  # Longer than it waits for what a command left running.
    with open(reading, "rb") as pipe:
        assert (pipe.read(), process.wait(30)) == (data, 0)
    assert board.result("t")["output_sha256"] == sha256(data).hexdigest()


def test_a_reader_that_is_stuck_does_not_hold_up_a_stop(board, start):
    process = start("run", board.url, "t", "--time-limit", 1, "--", "yes")
    assert (process.wait(30), board.task("t").state) == (1, "failed")


def test_without_an_input_the_command_reads_our_pipe_or_its_part_of_our_file(board, run):
    assert shell(f"printf rows | {run} cat").stdout == b"rows"
    Path("rows").write_text("1\n2\n")
    run_again = typed("run", board.url, "u", "--", "sh", "-c", "read row; echo got $row")
    assert shell(f"{{ {run_again}; cat; }} < rows").stdout == b"got 1\n2\n"


def test_the_exit_status_is_named_even_if_children_are_not_waited_for(board):
    def ignore_children():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    command = ("run", board.url, "t", "--", "sh", "-c", "exit 24")
    assert "exit status 24" in boardkit(*command, exits=1, preexec_fn=ignore_children).stderr


@linux
@pytest.mark.parametrize(
    "command",
    [
        "grep -hazv ^BOARDKIT_ /proc/self/limits /proc/self/environ",
        "grep -E ^(Sig[BIC]|Umask) /proc/self/status",
        "ls -l /proc/self/cwd /proc/self/fd/0",
        "ls /proc/self/fd",
    ],
)
def test_signals_limits_descriptors_and_the_environment_are_as_for_a_bare_command(board, command):
    def prepare():
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTSTP):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 300))
        os.umask(0o027)
        os.close(0)

    environment = {k: v for k, v in os.environ.items() if not k.startswith(("LC_", "LANG"))}
    environment |= {"ODD": os.fsdecode(b"\xff=\n")}
    with open("extra", "w") as extra:
        bare, ours = (
            subprocess.run(
                [*prefix, *command.split()],
                capture_output=True,
                env=environment,
                preexec_fn=prepare,
                pass_fds=[extra.fileno()],
            ).stdout.rpartition(b" -> ")[2]
            for prefix in ([], [*BOARDKIT, "run", board.url, "t", "--"])
        )
    assert ours == bare != b""


def test_a_closed_output_stays_closed(board, run):
    assert shell(f"{run} seq 3 >&-").returncode == 1
    assert board.task("t").state == "failed"


def test_output_and_errors_that_go_to_one_place_keep_their_order(board, run):
    result = shell(f"{run} sh -c 'for n in $(seq 50); do echo $n; echo $n >&2; done' 2>&1")
    assert result.stdout.split() == [b"%d" % n for n in range(1, 51) for _ in "oe"]
    assert board.result("t")["output_has_stderr"]


@pytest.mark.parametrize("content", [b"#!/no/such/shell\n", b"\x7fELF\0\0\0"])
def test_a_program_that_cannot_start_hands_its_task_back(board, content):
    Path("program").write_bytes(content)
    Path("program").chmod(0o755)
    said = boardkit("run", board.url, "t", "--", "./program", exits=2).stderr
    assert ("could not be started" in said, board.task("t").state) == (True, "queued")


def test_a_daemon_that_it_leaves_can_go_on_writing(board, run):
    daemon = "until [ -e go ]; do sleep 0.05; done; echo late"
    assert shell(f"{run} sh -c '({daemon}) &' > log 2>&1").returncode == 0
    Path("go").touch()
    eventually(lambda: lines("log") == ["late"], 10)


@pytest.mark.parametrize("verb", ["run", "work"])
def test_a_command_can_ask_for_a_password(board, verb):
    board.add_task("t")
    option = "t" if verb == "run" else "--until-idle"
    with Terminal() as terminal:
        terminal.type(typed(verb, board.url, option, "--", "sh", "-c", ASK) + "; echo exit-$?\n")
        terminal.expect("Password:")
        terminal.type("sesame\n")
        assert "got-sesame\r\n" in terminal.expect("exit-0")


def test_on_a_terminal_it_is_in_the_foreground_and_gets_ctrl_c_once(board, run):
    Path("look.py").write_text(
        "import os, signal, time\n"
        "got = []\n"
        "signal.signal(signal.SIGINT, lambda *_: got.append(1))\n"
        "print(os.isatty(0), *os.get_terminal_size(1), os.tcgetpgrp(0) == os.getpgrp())\n"
        "while not got: time.sleep(0.01)\n"
        "time.sleep(0.7)\n"
        "print('signals:', len(got))\n"
    )
    with Terminal() as terminal:
        terminal.type(f"{run} {sys.executable} look.py; echo exit-$?\n")
        terminal.expect("True 97 31 True\r\n")
        terminal.type("\x03")
        assert "signals: 1\r\n" in terminal.expect("exit-1")  # It was cut off, so it is in doubt.


@pytest.mark.parametrize("verb", ["run", "work"])
def test_ctrl_z_at_a_prompt_stops_all_of_it_and_fg_resumes_it(board, verb):
    board.add_task("t")
    script = f"setsid sleep 600 & echo $! > pids; {ASK}; kill $!"
    option = "t" if verb == "run" else "--until-idle"
    with Terminal() as terminal:
        terminal.type(typed(verb, board.url, option, "--", "sh", "-c", script) + "\n")
        terminal.expect("Password:")
        time.sleep(0.5)  # A worker lends the terminal once it is asked.
        terminal.type("\x1a")
        terminal.expect("Stopped")
        eventually(lambda: state_of(lines("pids")[0]) == "stopped", 10)
        terminal.type("fg; echo exit-$?\n")
        eventually(lambda: state_of(lines("pids")[0]) == "sleeping", 10)
        terminal.type("sesame\n")
        assert "got-sesame" in terminal.expect("exit-0")
        assert not is_alive(lines("pids")[0])
