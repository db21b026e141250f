"""The commands, as they are typed."""

import json
import os
import pty
import random
import shlex
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command

from boardkit import NewTask, __version__, verify
from boardkit_cli.main import build_app
from support.cli import BOARDKIT, boardkit, boardkit_json, start_boardkit
from support.quirky import dead_url
from support.verdicts import entries, texts
from support.walls import Wall

HOSTILE = "\x1b]0;owned\x07\x1b[2J[bold red]x[/] \u202egnp.exe \x9b31m\r ##[error]"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_members_board_from_keys_to_verdict(board_url):
    assert boardkit("--version").stdout == f"boardkit {__version__}\n"
    ada = boardkit_json("keygen", "ada.key")
    assert boardkit_json("whoami", "--key", "ada.key") == ada
    [url] = boardkit("init", board_url, "--members").stdout.splitlines()
    assert url == f"{board_url}#board={verify(board_url).board}"

    boardkit("post", url, "too early", "--key", "ada.key", exits=1)
    granted = boardkit("grant", url, "ada.key.pub", "--scope", "post,work", "--name", "ada")
    assert granted.stdout.endswith(f"head {verify(url).head}\n")
    first = boardkit_json("post", url, "-", "--key", "ada.key", "--thread", "t", input="one\ntwo\n")
    boardkit("post", url, "--reply-to", first["id"], "--data", '{"n": 1}', "--file", "ada.key.pub")
    boardkit("revoke", url, "ada")

    assert {"key": ada["key"], "name": "ada", "scopes": []} in boardkit_json("members", url)
    tree = boardkit("read", url).stdout.splitlines()
    assert [line[:8] for line in tree[:6]] == [
        "# t",
        "ada (" + ada["key"][:3],
        "│ one",
        "│ two",
        "└─ agent",
        "   │ dat",
    ]
    lines = boardkit("read", url, "--since", 1, "--format", "json").stdout.splitlines()
    assert [json.loads(line)["kind"] for line in lines] == ["post", "post", "grant"]
    assert boardkit("verify", url, "--strict").stdout.startswith("OK")
    assert texts(url) == ["one\ntwo\n", None]


def test_read_waits_and_follows(board_file, connect):
    board = connect(board_file)
    board.post("old")
    boardkit("read", board_file, "--since", 1, "--wait", 0.1, exits=5)
    follower = start_boardkit("read", board_file, "--follow", "--since", 0, "--format", "json")
    with follower:
        assert json.loads(follower.stdout.readline())["body"]["text"] == "old"
        board.post("new")
        assert json.loads(follower.stdout.readline())["body"]["text"] == "new"
        follower.stdout.close()
        board.post("for nobody")
        assert follower.wait(60) == 0


def test_text_output_is_bounded_and_says_how_to_get_the_rest(board_file, connect):
    board = connect(board_file)
    board.post_many(["x" * 3000] * 60)
    board.add_tasks(map(str, range(150)))
    read, listed = boardkit("read", board_file), boardkit("task", "list", board_file)
    assert (read.stdout.count("--full"), "--limit 0" in read.stderr) == (50, True)
    assert (len(listed.stdout.splitlines()), "--limit 0" in listed.stderr) == (101, True)
    assert len(boardkit_json("task", "list", board_file)) == 150


def test_board_text_never_reaches_a_terminal_as_an_escape(board_file, connect):
    board = connect(board_file)
    board.init(title=HOSTILE)
    board.post(HOSTILE, thread=HOSTILE, data=HOSTILE, file=(HOSTILE, b""))
    board.add_tasks([NewTask(HOSTILE, HOSTILE), NewTask("t", after=[HOSTILE], needs=[HOSTILE])])
    for command in (
        ("task", "claim", board_file, HOSTILE),
        ("task", "fail", board_file, HOSTILE),
        ("task", "show", board_file, HOSTILE),
        ("task", "list", board_file),
        ("read", board_file),
        ("read", board_file, "--format", "json"),
        ("verify", board_file),
    ):
        printed = boardkit(*command).stdout
        assert "[bold red]" in printed
        assert "##[" not in printed
        assert printed.replace("\n", "").isprintable()


def test_a_long_verify_shows_progress_on_a_terminal():
    Path("wall.txt").write_text(Wall().text + "junk " * 3_000_000)
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with start_boardkit("verify", "wall.txt", stderr=theirs, env=environment) as process:
        os.close(theirs)
        assert process.stdout.read().startswith("OK")
        assert b"Verifying" in os.read(ours, 1 << 16)
    os.close(ours)


@pytest.mark.slow
def test_many_processes_share_a_file(board_file):
    writers = [start_boardkit("post", board_file, str(n) * 12_000) for n in range(6)]
    assert [writer.wait(100) for writer in writers] == [0] * 6
    assert sorted(texts(board_file)) == [str(n) * 12_000 for n in range(6)]
    assert verify(board_file, strict=True).ok


def test_explain_knows_each_code_and_guesses_a_slip():
    assert "(error)" in boardkit("explain", "duplicate-execution").stdout
    assert "Did you mean in-doubt?" in boardkit("explain", "indoubt", exits=2).stderr


def test_each_command_can_be_loaded_by_itself():
    for name in get_command(build_app()).commands:
        assert set(get_command(build_app(name)).commands) == {name}


@pytest.mark.slow
def test_the_demo_is_green_then_red_and_leaves_both_walls():
    printed = boardkit("demo").stdout
    [green], [red] = (list(Path("boardkit-demo").glob(f"{c}-*.txt")) for c in ("green", "red"))
    assert verify(green, strict=True).ok
    assert {each.code for each in verify(red).findings} >= {"bad-signature", "duplicate-execution"}
    assert f"{len(entries(green, 'claim'))} claims on 12 tasks led to 12 executions" in printed
    assert "payments made: 1; boardkit verify finds lost-start for invoice-7" in printed
    lines = printed.partition("Try this next")[2].splitlines()
    suggested = [shlex.split(each, comments=True)[1:] for each in lines if each.startswith("  ")]
    results = [
        boardkit(*each, exits=code)
        for each, code in zip(suggested, (0, 0, 0, 0, 1, 0, 1), strict=True)
    ]
    assert [each.stdout for each in results[1:3]] == ["paying\n", ""]


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("verify ftp://127.0.0.1/x", 2, "ftp://"),
        ("verify http://", 2, "host"),
        ("verify localhost:8787/b/x", 2, "scheme"),
        ("verify wall.txt#board=xyz", 2, "32 hex digits"),
        ("verify wall.txt --now tomorrow", 2, "not a time"),
        ("verify missing.txt", 3, "no file"),
        ("verify .", 3, "directory"),
        ("verify DEAD", 3, "refused"),
        ("post DEAD hi", 3, "refused"),
        ("read MISSING", 3, "404"),
        ("post wall.txt hi --key missing.key", 2, "No such file"),
        ("post wall.txt hi --key .", 2, "directory"),
        ("post wall.txt hi --key binary", 2, "not UTF-8"),
        ("post wall.txt hi --data {a}", 2, "not valid JSON"),
        ("post wall.txt --file missing.bin", 2, "No such file"),
        ("post hello wall.txt", 2, "comes first"),
        ("task add deploy MISSING", 2, "comes first"),
        (f"verify MISSING#baord={'1' * 32}", 2, "#board=ID"),
        ("verify wall.txt --output json", 2, "--format json"),
        ("post wall.txt", 2, "nothing to post"),
        ("post binary hi", 1, "not plain UTF-8"),
        ("post no/such/folder.txt hi", 1, "No such file"),
        ("keygen binary", 2, "never overwritten"),
    ],
)
def test_bad_input_gets_one_clear_line_and_loses_nothing(board_url, command, code, cause):
    binary = random.Random(0).randbytes(5000)
    Path("binary").write_bytes(binary)
    Path("wall.txt").write_bytes(Wall().data)
    with dead_url() as dead:
        words = command.replace("DEAD", dead).replace("MISSING", board_url).split()
        result = boardkit(*words, exits=code)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert cause in result.stderr
    assert (Path("binary").read_bytes(), Path("wall.txt").read_bytes()) == (binary, Wall().data)


def test_a_binary_file_never_verifies():
    Path("binary").write_bytes(random.Random(0).randbytes(5000))
    assert "no-board" in boardkit("verify", "binary", exits=1).stdout


@pytest.mark.parametrize(("tail", "code"), [("", 0), (Wall(opener="eve").post("eve").line, 1)])
def test_a_closed_pipe_keeps_the_verdicts_exit_code(tail, code):
    Path("wall.txt").write_text(Wall().text + tail)
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(
        [*BOARDKIT, "verify", "wall.txt"], stdout=writing, stderr=subprocess.PIPE, text=True
    )
    os.close(writing)
    assert (result.returncode, result.stderr.count("\n")) == (code, 1)


def test_output_to_a_full_disk_is_not_a_pass():
    Path("wall.txt").write_text(Wall().text)
    with (
        open("/dev/full", "w") as full,
        start_boardkit("verify", "wall.txt", stdout=full) as process,
    ):
        assert process.stderr.read() == "boardkit: No space left on device\n"
    assert process.returncode == 1
