"""Guards and moves on every kind of board, and with many real processes."""

import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

import httpx
import pytest

from boardkit import Identity, InDoubt, NewTask, Refused, verify
from boardkit.testing.proxy import FaultProxy
from support import forges, lasting
from support.cli import boardkit, eventually
from support.lasting import note, noted
from support.s3 import BUCKET, s3  # noqa: F401
from support.server import ReferenceServer, Server
from support.stand_ins import BboardStandIn, GitHubStandIn, served

pytestmark = pytest.mark.slow
WORKERS = [f"worker-{number}" for number in range(20)]
PATIENCE_SECONDS = 300
OPTIONS = {"timeout": lasting.TIMEOUT}


@pytest.fixture(scope="module")
def gitea():
    with forges.gitea() as server:
        yield server


@pytest.fixture(scope="module")
def ntfy():
    with forges.ntfy("--visitor-request-limit-burst", "100000") as url:
        yield url


@pytest.fixture(params=["bboard", "github", "gitea", "ntfy", "s3", "reference"])
def new_address(request, monkeypatch):
    """Gives unused addresses of one kind."""
    kind, numbers = request.param, iter(range(1, 9))
    with ExitStack() as stack:
        if kind == "bboard":
            door = stack.enter_context(served(BboardStandIn(limited=False)))
            yield lambda: f"{door}#kind=bboard"
        elif kind == "github":
            url = stack.enter_context(served(GitHubStandIn(limited=False)))
            monkeypatch.setenv("BOARDKIT_TOKENS", f"{url}={GitHubStandIn.TOKEN}")
            yield lambda: f"{url}/team/wall/issues/{next(numbers)}#kind=github"
        elif kind == "gitea":
            server = request.getfixturevalue("gitea")
            monkeypatch.setenv("BOARDKIT_TOKENS", f"{server.url}={server.token}")
            yield lambda: f"{server.new_issue()}#kind=gitea"
        elif kind == "ntfy":
            yield lambda: f"{request.getfixturevalue('ntfy')}/{uuid4().hex}#kind=ntfy"
        elif kind == "s3":
            request.getfixturevalue("s3")
            yield lambda: f"s3://{BUCKET}/{uuid4().hex}"
        else:
            server = stack.enter_context(ReferenceServer())
            yield lambda: f"{server.url}/{uuid4().hex}"


def test_each_kind_serves_as_a_guard(new_address, quirky, machine):
    ada, bo, guard = machine(quirky.url, "ada", **OPTIONS), Identity.generate("bo"), new_address()
    url = ada.init(members=True, guards=[guard])
    assert ada.init(members=True, guards=[guard]) == url
    ada.grant(bo.key, ["task", "work"])
    backup = quirky.data
    assert machine(url, bo, **OPTIONS).once("pay", lambda: 7) == 7
    assert verify(url, strict=True, guards=True, **OPTIONS).ok
    quirky.data, quirky.keys = backup, set()
    with pytest.raises(InDoubt, match="started it at"):
        machine(url, bo, **OPTIONS).once("pay", pytest.fail)
    assert [each.code for each in verify(url, **OPTIONS).findings] == ["lost-start"]


def test_each_kind_serves_as_a_new_place_and_as_an_old_one(
    new_address, board_url, machine, tmp_path
):
    ada, bo = machine(board_url, "ada", **OPTIONS), machine(board_url, "bo", **OPTIONS)
    ada.add_task("t")
    with bo.claim("t") as lease:
        new = new_address()
        assert ada.move(new) == ada.move(new)
        lease.checkpoint("x" * 6000)
        ada.move(f"{board_url}-last")
    boardkit("snapshot", f"{board_url}-last", "--output", tmp_path / "copy", "--settle", 0.2)
    for source in (board_url, f"{board_url}-last", tmp_path / "copy"):
        report = verify(source, strict=True, **OPTIONS)
        assert (report.ok, report.head, report.tasks[0].state) == (True, bo.head, "done")


def command(*arguments):
    return [sys.executable, "-m", lasting.__name__, *map(str, arguments)]


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    lasting.settle_quickly(monkeypatch.setattr)
    monkeypatch.setenv("PYTHONPATH", str(Path(lasting.__file__).parents[1]), prepend=":")


@contextmanager
def workers(role, url, folder):
    """Gives a function that waits for a condition, and fails if a worker dies meanwhile."""
    processes = [subprocess.Popen(command(role, url, folder, name)) for name in WORKERS]

    def wait(condition):
        def holds():
            assert not any(process.poll() for process in processes)
            return condition()

        eventually(holds, PATIENCE_SECONDS)

    try:
        wait(lambda: len(noted(folder / "ready")) >= len(WORKERS))
        yield wait
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_no_task_runs_twice_through_three_restores(gitea, ntfy, tmp_path, machine, monkeypatch):
    monkeypatch.setenv("BOARDKIT_TOKENS", f"{gitea.url}={gitea.token}")
    paid, key = tmp_path / "paid", Identity.generate("admin")
    with Server(tmp_path / "0.db") as server, Server(tmp_path / "guard.db") as doomed:
        admin = machine(f"{server.url}/b/wall", key, **OPTIONS)
        guards = [f"{gitea.new_issue()}#kind=gitea", f"{ntfy}/{uuid4().hex}#kind=ntfy"]
        url = admin.init(guards=[*guards, f"{doomed.url}/b/guard"])

        def is_quiet():
            admin.read(admin.head.size - 1, wait=1)
            halted = noted(tmp_path / "halted")
            running = [each for each in admin.tasks("running") if each.holder not in halted]
            return not running and not admin.tasks("queued")

        with workers("pay", url, tmp_path) as wait:
            admin.add_tasks(f"calm-{n}" for n in range(10))
            reports = []
            wait(lambda: reports.append(verify(url, strict=True, **OPTIONS)) or is_quiet())
            reports.append(verify(url, strict=True, **OPTIONS))
            assert [found for report in reports for found in report.findings] == []
            assert len(admin.tasks("done")) == 10

            for night in (1, 2, 3):
                # The backup has tasks that wait for a signal, so the restore queues them again.
                signal_task = NewTask(f"go-{night}", safety="idempotent", needs=["admin"])
                invoices = [NewTask(f"pay-{night}-{n}", after=[f"go-{night}"]) for n in range(6)]
                admin.add_tasks([signal_task, *invoices])
                boardkit("db", "backup", tmp_path / f"{night}.db", "--db", server.db)
                before = len(noted(paid))
                admin.claim(f"go-{night}").done()
                wait(lambda due=before + 3: len(noted(paid)) >= due)
                server.kill()
                server.db = tmp_path / f"{night}.db"
                server.start()
                if night == 2:
                    doomed.kill()
                admin = machine(url, key, **OPTIONS)
                admin.add_tasks(f"new-{night}-{n}" for n in range(3))
                admin.claim(f"go-{night}").done()
                wait(is_quiet)

            report = verify(url, timeout=20)
            lost = {each.task for each in report.findings if each.code == "lost-start"}
            unfinished = {each.label for each in report.tasks if each.state != "done"}
            assert len(lost) >= 9
            assert unfinished & set(noted(paid)) <= lost
            # A worker that stops at a rewrite may leave a claim that it never started.
            for label in unfinished - lost:
                assert admin.task(label).holder in noted(tmp_path / "halted")
                admin.resolve(label, "requeue", force=True)
            wait(is_quiet)
        assert {each.label for each in admin.tasks() if each.state != "done"} <= lost
        assert set(Counter(noted(paid)).values()) == {1}


@pytest.mark.usefixtures("s3")
def test_nothing_is_lost_while_a_busy_board_moves_three_times(
    gitea, board_file, board_url, tmp_path, machine, monkeypatch
):
    phases, keys = tmp_path / "phases", [Identity.generate(name) for name in ("ada", "bo")]
    keys[0].save(tmp_path / "admin.key")
    # This seed drops the second reply, so it strikes however few appends a place gets.
    with FaultProxy(board_url, seed=7) as ours, FaultProxy(gitea.url, seed=7) as forge:
        monkeypatch.setenv("BOARDKIT_TOKENS", f"{forge.url}={gitea.token}")
        admins = [machine(board_file, key, **OPTIONS) for key in keys]
        url = admins[0].init()
        admins[0].grant(keys[1].key, ["admin"])
        admins[0].add_tasks(NewTask(name, safety="checkpointed") for name in WORKERS)

        def move_through_crashes(new):
            for step in ("before marker", "after marker", "before move", "after move"):
                if step.startswith("after"):
                    note(phases, step)
                killed = subprocess.run(command("move", url, tmp_path, "mover", new, step))
                assert killed.returncode == -signal.SIGKILL
            machine(url, keys[0], **OPTIONS).move(new)

        def race(admin, issue):
            try:
                return admin.move(f"{issue.replace(gitea.url, forge.url)}#kind=gitea")
            except Refused:
                return None

        with workers("write", url, tmp_path) as wait:
            move_through_crashes(ours.url)
            marker = httpx.get(board_url, trust_env=False).text.splitlines()[0]
            # No marker here: `verify` reads a file as a copy, and would take its word for the move.
            note(Path(board_file), "[bk1 junk")
            text = {"content": f"{marker}\njunk\n", "headers": {"Content-Type": "text/plain"}}
            httpx.post(board_url, trust_env=False, **text).raise_for_status()

            for admin in admins:
                admin.read(first=1)
            note(phases, "race")
            with ThreadPoolExecutor() as pool:
                moved = list(pool.map(race, admins, [gitea.new_issue() for _ in admins]))
            move_through_crashes(f"s3://{BUCKET}/{uuid4().hex}")

            note(phases, "end")
            admin = admins[0]
            wait(lambda: admin.read(admin.head.size - 1, wait=1) == admin.tasks("running") == [])
            (tmp_path / "quiet").touch()
            wait(lambda: len(noted(tmp_path / "heads")) == len(WORKERS))

        report = verify(url, **OPTIONS)
        assert (ours.dropped > 0, forge.dropped > 0) == (True, True)
    # Both admins win only if one had read the other's move before it began.
    assert len(report.moves) == 2 + len(list(filter(None, moved))) >= 3
    assert {each.severity for each in report.findings} <= {"note"}
    assert {(each.state, each.attempt) for each in report.tasks} == {("done", 1)}
    assert set(noted(tmp_path / "heads")) == {str(report.head)}
    written = [f"{name} {n}" for name in WORKERS for n in range(len(noted(phases)) - 1)]
    assert sorted(each.body["text"] for each in admin.read(kind="post")) == sorted(written)
