"""`boardkit lock`."""

import shlex
import signal
from pathlib import Path

import pytest
import yaml

from support.cli import boardkit, boardkit_json, eventually, start_boardkit
from support.git import git
from support.processes import Terminal, is_alive, lines, typed
from support.programs import ROOT


@pytest.fixture
def url(board_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()
    return boardkit("init", board_file, "--save", "--as", "lead").stdout.strip()


def held():
    return [each["name"] for each in boardkit_json("lock", "list", "@")]


def test_take_list_check_and_release(url, home, monkeypatch):
    Path("src/api").mkdir(parents=True)
    boardkit("lock", "take", "@", "src/api/", "notes.txt", "--lease", "30m", "--as", "one")
    refused = boardkit("lock", "take", "@", "free", "src/", "--as", "two", exits=5).stderr
    assert "'src/api/' is held by one" in refused
    assert held() == ["notes.txt", "src/api/"]
    assert "one (" in boardkit("lock", "list", "@").stdout

    assert "held by one" in boardkit("lock", "check", "@", "x", "./src/api/a.py", exits=5).stderr
    boardkit("lock", "check", "@", "src/api/a.py", "--as", "one")
    boardkit("lock", "check", "@", "src/other.py")
    monkeypatch.chdir("src")
    boardkit("lock", "check", "@", "api/a.py", exits=5)
    assert not (home / "default.key").exists()

    boardkit("lock", "release", "@", "notes.txt", "--as", "two", exits=5)
    boardkit("lock", "release", "@", "--as", "one")
    assert held() == []
    for path in ("api/", Path("api").absolute()):
        assert "'src/api/'" in boardkit("lock", "take", "@", path, exits=2).stderr
    assert "end it in /" in boardkit("lock", "take", "@", "src/*").stderr
    assert "a lock, and" in boardkit("task", "show", "@", "lock:1:src/*").stdout
    boardkit("task", "add", "@", "t", "--after", "lock:1:src/*", exits=2)
    assert "lock" not in boardkit("task", "list", "@").stdout + boardkit("status", "@").stdout


def test_with_a_shared_key_only_the_claim_renews(url):
    claim = boardkit_json("lock", "take", "@", "a")["claim"]
    assert boardkit_json("lock", "take", "@", "a", exits=5)["taken"] is False
    assert boardkit_json("lock", "take", "@", "a", "--claim", claim)["claim"] == claim
    boardkit("lock", "release", "@", "a", exits=1)
    boardkit("lock", "release", "@", "a", "--claim", claim)


def test_the_pre_commit_hook_sees_a_file_that_is_moved_away(url, tmp_path):
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    git(tmp_path, "init", "--template=")
    Path("a").write_text("x")
    git(tmp_path, "add", "a")
    git(tmp_path, "commit", "--message", "Add a")
    boardkit("lock", "take", "@", "a", "--as", "one")
    boardkit(*shlex.split(hook["entry"])[1:])
    git(tmp_path, "mv", "a", "b")
    boardkit(*shlex.split(hook["entry"])[1:], exits=5)


def test_a_release_that_is_refused_says_so_and_revoking_names_the_lock(tmp_path):
    url = boardkit("init", tmp_path / "members.txt", "--members").stdout.strip()
    boardkit("whoami", "--as", "one")
    boardkit("grant", url, "one", "--scope", "task,work")
    boardkit("lock", "take", url, "src/", "--as", "one")
    assert "slash" in boardkit("lock", "release", url, "src", "--as", "one", exits=2).stderr
    assert "lock:1:src/ requeue" in boardkit("revoke", url, "one").stderr
    assert boardkit("lock", "release", url, "--as", "one", exits=1).stdout == ""


def test_run_passes_on_input_output_and_the_exit_code(url):
    script = f"cat; echo $BOARDKIT_LOCK_TOKEN; {typed('lock', 'list', '@')}; exit 7"
    ran = boardkit(
        "lock", "run", "@", "a", "b", "--", "sh", "-c", script, "--", input="in\n", exits=7
    )
    assert [row.split()[0] for row in ran.stdout.splitlines()] == ["in", "4", "LOCK", "a", "b"]
    assert held() == []


@pytest.mark.slow
def test_run_does_not_start_unless_it_has_the_lock(url):
    boardkit("lock", "take", "@", "a")
    boardkit("lock", "run", "@", "a", "--wait", "0.2", "--", "touch", "ran", exits=5)
    boardkit("lock", "run", "@", "b", "touch", "ran", exits=2)
    boardkit("lock", "run", "@", "b", "--", "no-such-program", exits=2)
    assert (
        "time limit"
        in boardkit("lock", "run", "@", "b", "--time-limit", 0.1, "--", "sleep", 99, exits=1).stderr
    )
    assert (Path("ran").exists(), held()) == (False, ["a"])


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["signal", "kill", "lost"])
def test_runs_command_never_outlives_its_lock(url, ending):
    command = ("--", "sh", "-c", "sleep 99 & echo $! > pid; wait")
    with start_boardkit("lock", "run", "@", "a", "b", "--lease", 2, *command) as holder:
        [pid] = eventually(lambda: lines("pid"))
        if ending == "lost":
            boardkit("task", "resolve", "@", "lock:1:b", "requeue", "--force", "--as", "lead")
        else:
            holder.send_signal(signal.SIGTERM if ending == "signal" else signal.SIGKILL)
        assert holder.wait(60) == {"signal": 143, "kill": -9, "lost": 5}[ending]
    eventually(lambda: not is_alive(pid))
    assert held() == (["a", "b"] if ending == "kill" else [])
    eventually(lambda: not boardkit("lock", "run", "@", "a", "--", "true", exits=None).returncode)
    boardkit("verify", "@", "--strict")


@pytest.mark.slow
def test_a_waiter_that_is_stopped_takes_nothing(url):
    boardkit("lock", "take", "@", "a")
    with Terminal() as terminal:
        waiting = typed("lock", "run", "@", "a", "--wait", "1h", "--", "true")
        terminal.type(f"timeout --preserve-status 3 {waiting}; echo code $?\n")
        terminal.expect("code 143")
        terminal.type(typed("lock", "run", "@", "b", "--", "sh", "-c", "stty size") + "\n")
        terminal.expect("31 97")
