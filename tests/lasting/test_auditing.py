"""The auditor's tools, across a move."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from boardkit import verify
from support.cli import boardkit, eventually, start_boardkit
from support.forges import running
from support.programs import program
from support.quirky import QuirkyBoard


@pytest.mark.slow
@pytest.mark.in_the_clear
def test_checkpoints_witnesses_and_receipts_hold_across_a_move(board_url, quirky, tmp_path):
    old, new, witnesses = board_url, quirky.url, tmp_path / "witnesses.txt"
    kept, receipt = tmp_path / "kept.checkpoint", tmp_path / "t.receipt"
    board = boardkit("init", old, "--members").stdout.strip()
    boardkit("task", "add", old, "t")
    boardkit("checkpoint", old, "--output", kept)
    boardkit("witness", old, "--to", witnesses)
    boardkit("move", old, new)
    backup = quirky.data
    boardkit("task", "claim", new, "t")
    boardkit("task", "done", old, "t")
    for url in (old, new):
        boardkit("witness", url)
        boardkit("witness", url, "--to", witnesses)
        checks = ("--update-checkpoint", kept, "--witnessed-on", witnesses)
        boardkit("verify", url, "--board", board, "--strict", "--require-done", "t", *checks)
        boardkit("prove", url, "t", "--output", receipt)
        boardkit("verify", receipt)
    for same in (old, new):
        assert "another board" in boardkit("witness", old, "--to", same, exits=2).stderr

    quirky.data = backup
    assert "checkpoint-mismatch" in boardkit("verify", old, "--checkpoint", kept, exits=1).stdout


@pytest.mark.slow
def test_wait_and_follow_go_on_at_the_new_place(board_url, connect, tmp_path):
    with QuirkyBoard() as new:
        ada = connect(board_url)
        url = ada.init(members=True, guards=[f"{board_url}-guard"])
        ada.add_task("first")
        printed = tmp_path / "printed"
        with printed.open("w") as file, ThreadPoolExecutor() as pool:
            follower = start_boardkit("verify", url, "--follow", stdout=file, stderr=file)
            try:
                gate = ("--require-done", "second", "--wait", "60")
                waiter = pool.submit(boardkit, "verify", url, *gate)
                eventually(printed.read_text)
                ada.move(new.url)
                backup = new.data
                ada.once("second", lambda: 1)
                waiter.result()
                new.data = backup
                connect(url, ada.identity, home=tmp_path / "fresh").post("after the restore")
                eventually(lambda: "lost-start" in printed.read_text())
            finally:
                follower.kill()
                follower.wait()


def test_a_snapshot_cuts_each_place_after_its_move(board_file, tmp_path, connect):
    ada, places = connect(board_file), [tmp_path / f"{n}.txt" for n in range(2)]
    for old, new in zip([Path(board_file), places[0]], places, strict=True):
        ada.post("hello")
        ada.move(new)
        with old.open("a") as file:
            file.write("too late [bk1\n")
    ada.post("last")
    for start in (board_file, *places):
        boardkit("snapshot", start, "--output", tmp_path / "copy.txt")
        assert "too late" not in (tmp_path / "copy.txt").read_text()
    for place in (Path(board_file), *places):
        place.unlink()
    report = verify(tmp_path / "copy.txt", strict=True)
    assert (report.ok, report.head) == (True, ada.head)


@contextmanager
def nginx(folder):
    """Serves the files in `folder`/site."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{name}_temp_path {folder / name};" for name in kinds)
    site = f"server {{ listen {url.removeprefix('http://')}; root {folder / 'site'}; }}"
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f" http {{ access_log off; {scratch} {site} }}"
    )
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", os.devnull]
    with running(command, f"{url}/archive.txt", folder):
        yield url


@pytest.mark.in_the_clear
def test_an_archive_on_a_web_host_needs_none_of_the_old_places(
    board_file, board_url, tmp_path, machine
):
    ada, archive = machine(board_file, "ada"), tmp_path / "site" / "archive.txt"
    archive.parent.mkdir()
    ada.init(guards=[f"{board_url}-guard"])
    assert "never moved" in boardkit("snapshot", board_file, "--archive", exits=2).stderr
    ada.once("pay", lambda: 7)
    ada.move(tmp_path / "second.txt")
    ada.move(board_url)
    ada.post("not in the archive")
    boardkit("snapshot", board_file, "--archive", "--output", archive)
    assert "not in the archive" not in archive.read_text()
    os.remove(board_file)
    os.remove(tmp_path / "second.txt")

    with nginx(tmp_path) as host:
        url = f"{host}/archive.txt#board={ada.id}"
        bo = machine(url, "bo")
        assert (bo.once("pay", pytest.fail), bo.once("ship", lambda: 8)) == (7, 8)
        machine(url, ada.identity).move(f"{board_url}-last")
        bo.post("hello", blind=True)
        report = verify(url, strict=True)
        assert (report.ok, report.head) == (True, ada.status().head)
        assert "copy's word" in str(report.unproven)
        assert boardkit("doctor", url).stdout.count("Place") == 4
