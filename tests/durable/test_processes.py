"""What durable functions promise, with real worker processes."""

import io
import json
import os
import shutil
import subprocess
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from itertools import count, pairwise

import pytest

from boardkit import Client, NewTask, Retry, Worker, verify
from support.cli import eventually
from support.programs import ROOT
from support.verdicts import entries, findings
from support.workers import run_script, script

pytestmark = pytest.mark.slow

FIRST_RELEASE = "14c8a22"
STEPS = {"charge": 1, "ship": 20, "mail": 300}

# A point comes after each thing that outlives the process: a write to the outbox, the notes or the
# board, and a step's effect. So there is one for every state that a kill can leave behind.
DOOMED_WORKER = f"""
    import asyncio, itertools, json, os, sys, boardkit
    from boardkit.storage.notebook import DiskNotebook
    from boardkit.storage.outbox import DiskOutbox

    kind, points = sys.argv[1], itertools.count()
    worker = getattr(boardkit, kind)

    def point(result=None):
        if next(points) == fatal:
            os.kill(os.getpid(), 9)
        return result

    for owner, name in [(DiskOutbox, "put"), (DiskOutbox, "remove"), (DiskNotebook, "note_start")]:
        setattr(owner, name, lambda *given, real=getattr(owner, name): point(real(*given)))

    def note(file, name):
        with open(f"{{folder}}/{{file}}", "a") as lines:
            print(name, file=lines)

    def effect(name):
        note("effects", name)
        return point({STEPS}[name])

    def handle(lease):
        total = 0
        for name in {STEPS}:
            total += lease.step(name, lambda: effect(name))
            note("finished", name)
        return total

    async def handle_async(lease):
        total = 0
        for name in {STEPS}:
            total += await lease.step(name, lambda: effect(name))
            note("finished", name)
        return total

    def work():
        client = boardkit.Client if kind == "Worker" else boardkit.AsyncClient
        board = client(url, home=f"{{folder}}/doomed")
        adapter = board._session.board
        def append(*given, real=adapter.append_and_read):
            return point((yield from real(*given)))
        adapter.append_and_read = append
        if kind == "Worker":
            worker(board, handle, lease=2).run(until_idle=True)
        else:
            asyncio.run(worker(board, handle_async, lease=2).run(until_idle=True))

    # Each line names a point, a board and a folder for the next victim. Forking saves the imports.
    import boardkit.client.http
    for fatal, url, folder in map(json.loads, sys.stdin):
        if not (child := os.fork()):
            work()
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def lines(path):
    return path.read_text().split() if path.exists() else []


def recover(url, folder, home):
    """Another worker takes over, and an admin settles whatever is in doubt. Returns those steps."""

    def effect(name):
        with (folder / "effects").open("a") as effects:
            print(name, file=effects)
        return STEPS[name]

    def handle(lease):
        return sum(lease.step(name, lambda name=name: effect(name)) for name in STEPS)

    doubted = []
    with Client(url, home=folder / home) as board, Client(url, home=folder / "admin") as admin:
        Worker(board, handle).run(until_idle=True)
        for step in admin.tasks("in-doubt"):
            doubted.append(name := step.label.removeprefix("order/"))
            if name in lines(folder / "effects"):
                admin.resolve(step.label, "done", result=STEPS[name])
            else:
                admin.resolve(step.label, "requeue")
        Worker(board, handle).run(until_idle=True)
        assert admin.result("order", timeout=0) == 321, folder
    return doubted


@pytest.mark.parametrize("first", range(5))
@pytest.mark.parametrize(
    ("kind", "place", "heir", "points"),
    [("Worker", "file", "other", 20), ("AsyncWorker", "server", "doomed", 34)],
)
def test_a_kill_at_any_point_of_three_steps_repeats_no_effect(
    tmp_path, board_url, kind, place, heir, points, first, privacy, home, monkeypatch
):
    """At every fifth point. The heir is another machine, or the same one with its outbox."""
    runs = []
    if privacy:  # Every machine needs a key that is a member's.
        monkeypatch.setenv("BOARDKIT_KEY", str(home / "default.key"))
    with ThreadPoolExecutor(40) as pool, script(DOOMED_WORKER, kind, stderr=None) as workers:
        for fatal in count(first, 5):
            (folder := tmp_path / str(fatal)).mkdir()
            url = f"{board_url}-{fatal}" if place == "server" else str(folder / "wall.txt")
            with Client(url, home=folder / "admin") as admin:
                admin.add_task("order", safety="idempotent")
            print(json.dumps([fatal, url, str(folder)]), file=workers.stdin, flush=True)
            if (status := int(workers.stdout.readline())) == 0:
                break
            assert status == -9
            finished = lines(folder / "finished")
            runs.append((url, folder, finished, pool.submit(recover, url, folder, heir)))
    assert fatal >= points
    for url, folder, finished, doubted in runs:
        assert set(doubted.result()).isdisjoint(finished)
        assert lines(folder / "effects") == list(STEPS)
        assert set(findings(url)) <= {"resolved"}


def test_a_task_parked_on_a_step_whose_holder_then_dies_takes_that_step_over(board_file, connect):
    code = """
        import sys, boardkit
        def handle(lease):
            lease.step("fetch", lambda: input("began\\n"), safety="idempotent")
        boardkit.Worker(boardkit.Client(sys.argv[1]), handle, lease=2).run()
    """
    board = connect(board_file)
    board.add_task("order", safety="idempotent")

    def handle(lease):
        return lease.step("fetch", lambda: "second", safety="idempotent")

    with script(code, board_file) as first:
        assert first.stdout.readline() == "began\n"
        board.resolve("order", "requeue", force=True)
        with eventually(lambda: board.claim("order")) as lease:
            handle(lease)
        assert board.task("order").state == "queued"
    Worker(board, handle).run(until_idle=True)
    assert board.result("order", timeout=0) == "second"


@pytest.mark.parametrize("together", [False, True], ids=["in turn", "each sees the other running"])
@pytest.mark.in_the_clear
def test_two_tasks_that_wait_for_each_other_write_nothing(board_url, connect, together):
    code = """
        import sys, boardkit
        url, mine, other = sys.argv[1:]
        def handle(lease):
            if lease.attempt == 1:
                input("began\\n")
            return lease.wait_for(other)
        board = boardkit.Client(url, boardkit.Identity.generate(mine))
        real = board._session.board.append_and_read
        def append(text, *rest):
            if " release " in text and not gates:
                gates.append(input("parking\\n"))
            return (yield from real(text, *rest))
        board._session.board.append_and_read, gates = append, []
        boardkit.Worker(board, {mine: handle}, lease=3).run()
    """
    board = connect(board_url)
    board.add_tasks(NewTask(label, safety="idempotent") for label in "ab")

    def let_on(worker, says):
        assert worker.stdout.readline() == says
        print(file=worker.stdin, flush=True)

    with script(code, board_url, "a", "b") as a, script(code, board_url, "b", "a") as b:
        eventually(lambda: len(board.tasks("running")) == 2)
        let_on(a, "began\n")
        if together:
            let_on(b, "began\n")
            assert [a.stdout.readline(), b.stdout.readline()] == ["parking\n"] * 2
            for worker in (a, b):
                print(file=worker.stdin, flush=True)
        else:
            let_on(a, "parking\n")
            eventually(lambda: board.task("a").state == "queued")
            let_on(b, "began\n")
            let_on(b, "parking\n")
        eventually(lambda: len(board.tasks("queued")) == 2)
        timers = ["not_before" in entry.body for entry in board.read(kind="release")]
        assert timers == [True, together]
        assert board.read(board.head.size - 1, wait=7) == []
        board.resolve("a", "done", result=7)
        assert board.result("b", timeout=30) == 7


@pytest.mark.in_the_clear
def test_five_machines_with_skewed_clocks_run_each_slot_once(board_url, connect, tmp_path):
    # Their clocks run twenty times as fast, so that a minute's slot comes every three seconds.
    code = """
        import sys, time, boardkit
        from boardkit.client.driver import SystemHost
        from boardkit.work.worker import schedules
        url, home, began, skew = *sys.argv[1:3], float(sys.argv[3]), int(sys.argv[4])
        SystemHost.now_ms = lambda _: int((began + 20 * (time.time() - began) + skew) * 1000)
        schedules._LONGEST_NAP_SECONDS = 0.02
        board = boardkit.Client(url, home=home)
        handlers = {"backup/*": lambda lease: print(lease.task)}
        boardkit.Worker(board, handlers, schedules={"backup": "* * * * *"}).run()
    """
    board, began = connect(board_url), time.time()
    board.init()
    with ExitStack() as stack:
        machines = [
            stack.enter_context(script(code, board_url, tmp_path / str(number), began, skew))
            for number, skew in enumerate([-30, -15, 0, 30, 30])
        ]
        eventually(lambda: len(board.tasks("done")) >= 5)
        assert [machine.poll() for machine in machines] == [None] * 5
        for machine in machines:
            machine.terminate()
        ran = sorted(label for each in machines for label in each.communicate()[0].split())
    assert ran == sorted(task.label for task in board.tasks("done"))
    slots = [datetime.fromisoformat(label.removeprefix("backup/")) for label in ran]
    assert {(later - earlier).total_seconds() for earlier, later in pairwise(slots)} == {60}
    assert verify(board_url).ok


@pytest.mark.in_the_clear
def test_racing_machines_leave_a_board_that_passes_strictly(board_url, connect, tmp_path):
    code = """
        import datetime, sys, boardkit
        from boardkit.work.worker import schedules
        schedules._parsed = lambda line: (line, datetime.UTC)  # So that a slot comes each second.
        board = boardkit.Client(sys.argv[1], home=sys.argv[2])
        def handle(lease):
            lease.step("charge", lambda: print(lease.task))
            lease.pause("cool-off", 0.2)
            board.once("warm-up", int)
            board.add_task("later", delay=3600, needs=["nobody"])
        input()
        handlers = {"order/*": handle, "tick/*": lambda lease: None}
        boardkit.Worker(board, handlers, concurrency=4, schedules={"tick": "* * * * * *"}).run()
    """
    board = connect(board_url)
    labels = sorted(f"order/{number}" for number in range(20))
    board.add_tasks(NewTask(label, safety="idempotent", max_attempts=1) for label in labels)
    with ExitStack() as stack:
        machines = [stack.enter_context(script(code, board_url, tmp_path / n)) for n in "123"]
        for machine in machines:
            print(file=machine.stdin, flush=True)
        for label in labels:
            board.result(label, timeout=50)
        for machine in machines:
            machine.terminate()
        assert sorted(line for each in machines for line in each.communicate()[0].split()) == labels
    report = verify(board_url, strict=True)
    assert report.ok, [finding.message for finding in report.findings]


@pytest.fixture
def first_release(tmp_path):
    command = ["git", "-C", ROOT, "archive", FIRST_RELEASE, "boardkit"]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    if not archive:
        pytest.skip(f"this checkout has no history with the first release, {FIRST_RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tmp_path / "release", filter="data")
    return tmp_path / "release"


@pytest.mark.in_the_clear
def test_a_worker_of_the_first_release_takes_no_step_timer_or_approval(
    board_file, connect, first_release
):
    board = connect(board_file)
    board.add_tasks(
        [
            NewTask("ordinary"),
            NewTask("timer", delay=3600),
            NewTask("wire", approvers=[board.identity]),
            NewTask("order", safety="idempotent", needs=["boardkit-2"]),
        ]
    )
    with board.claim("order") as lease:
        lease.step("fetch", lambda: 1 / 0, safety="idempotent", retry=Retry(wait=60))
    code = """
        import sys, boardkit
        assert not hasattr(boardkit.Client, "once")
        board = boardkit.Client(sys.argv[1], home="home")
        boardkit.Worker(board, lambda lease: print(lease.task), backoff=0).run(until_idle=True)
    """
    environment = os.environ | {"PYTHONPATH": str(first_release)}
    assert run_script(code, board_file, cwd=first_release, env=environment)[0] == "ordinary\n"
    assert len(entries(board_file, "claim")) == 3
    assert verify(board_file, strict=True).ok
