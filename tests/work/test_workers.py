import asyncio
import math
import multiprocessing
import signal
import threading
import time
from itertools import pairwise

import pytest

from boardkit import (
    AsyncClient,
    AsyncWorker,
    FinalFailure,
    Identity,
    InvalidInput,
    NewTask,
    NotPermitted,
    Worker,
    WrongBoard,
)
from support.cli import eventually
from support.verdicts import entries, findings


def test_order_follows_priority_after_and_needs(board_file, connect):
    board, ran = connect(board_file), []
    board.add_tasks(
        [
            NewTask("low", priority=-1),
            NewTask("then", after=["first"], priority=9),
            NewTask("first", priority=5),
            NewTask("gpu", needs=["gpu"], priority=1),
            NewTask("tpu", needs=["tpu"], priority=99),
            NewTask("theirs", assignee=Identity.generate().key),
        ]
    )
    tally = Worker(board, lambda lease: ran.append(lease.task), can=["gpu"]).run(until_idle=True)
    assert (ran, tally) == (["first", "then", "gpu", "low"], {"done": 4})


def test_several_tasks_run_at_once_and_no_more(board_url, connect):
    board, together, running = connect(board_url), threading.Barrier(3, timeout=60), []
    board.add_tasks(map(str, range(6)))

    def handle(lease):
        running.append(len(board.tasks("running")))
        together.wait()
        return int(lease.task) ** 2

    Worker(board, handle, concurrency=3).run(until_idle=True)
    assert [board.result(str(n)) for n in range(6)] == [0, 1, 4, 9, 16, 25]
    assert max(running) == 3


def test_retries_back_off_and_a_final_failure_ends_them(board_file, connect):
    board, starts = connect(board_file), []
    board.add_tasks(NewTask(label, safety="idempotent") for label in ("flaky", "hopeless"))
    board.add_task("email")

    def handle(lease):
        if lease.task == "hopeless":
            raise FinalFailure("no such image")
        if lease.task == "flaky":
            starts.append(time.monotonic())
        if lease.attempt < 3:
            raise RuntimeError("not yet")

    Worker(board, handle, backoff=0.3).run(until_idle=True)
    assert [(task.state, task.attempt) for task in board.tasks()] == [
        ("done", 3),
        ("failed", 1),
        ("failed", 1),
    ]
    first, second = (later - earlier for earlier, later in pairwise(starts))
    assert first > 0.29
    assert second > 0.59
    assert findings(board_file) == {}


def test_a_result_that_is_not_json_does_not_cause_a_second_run(board_file, connect):
    board = connect(board_file)
    board.add_task("t", safety="idempotent")
    assert Worker(board, lambda lease: object()).run(until_idle=True) == {"done": 1}


def test_an_idle_worker_waits_and_does_not_poll(board_url, connect, background):
    maker, board, reads = connect(board_url), connect(board_url, "bo"), []
    maker.init()
    adapter = board._session.board
    read = adapter.read
    adapter.read = lambda cursor, wait=0: reads.append(wait) or read(cursor, wait)
    background(Worker(board, lambda lease: "woke"))
    eventually(lambda: any(reads))
    time.sleep(1)
    assert len(reads) == 2
    maker.add_task("t")
    assert maker.result("t", timeout=60) == "woke"


@pytest.mark.slow
def test_a_healthy_handler_runs_for_ten_leases_while_idle_peers_watch(
    board_url, connect, background
):
    maker, runs = connect(board_url), []
    maker.add_task("long", safety="idempotent")

    def handle(lease):
        runs.append(lease.attempt)
        time.sleep(20)

    for name in ("ada", "bo", "cy"):
        background(Worker(connect(board_url, name), handle, lease=2))
    maker.result("long", timeout=120)
    assert runs == [1]
    assert findings(board_url) == {}


def test_a_second_process_with_the_same_key_does_not_adopt_the_work(board_url, connect):
    first = connect(board_url)
    first.add_task("email")
    with first.claim("email"):
        twin = connect(board_url, first.identity)
        assert Worker(twin, lambda lease: pytest.fail("adopted")).run(until_idle=True) == {}
    assert len(entries(board_url, "claim")) == 1


def test_stopping_finishes_a_once_task_and_hands_back_a_movable_one(board_url, connect, background):
    board, started, finish = connect(board_url), [], threading.Event()
    board.add_tasks([NewTask("email"), NewTask("resize", safety="checkpointed")])

    def handle(lease):
        started.append(lease.task)
        while lease.task == "resize":
            lease.sleep(60)
        finish.wait(60)
        lease.check()

    worker = Worker(board, handle, concurrency=2, grace=0.1)
    tally = background(worker)
    eventually(lambda: len(started) == 2)
    worker.stop()
    eventually(lambda: board.task("resize").state == "queued")
    finish.set()
    assert tally.result(60) == {"done": 1, "release": 1}
    assert board.task("resize").tries == 0
    assert findings(board_url) == {}


@pytest.mark.slow
def test_a_dead_workers_queue_drains_and_its_once_tasks_are_reassigned(board_file, connect):
    board, dead = connect(board_file), Identity.generate().key
    board.add_tasks(NewTask(str(n), safety="idempotent", assignee=dead) for n in range(3))
    board.add_tasks(NewTask(f"email-{n}", assignee=dead) for n in range(2))
    worker = Worker(board, lambda lease: None)
    assert worker.run(until_idle=True) == {"done": 3}
    assert len(board.reassign(dead)) == 2
    assert worker.run(until_idle=True) == {"done": 2}
    assert findings(board_file) == {"resolved": 2}


def test_a_worker_never_opens_a_board(tmp_path, connect):
    (tmp_path / "empty.txt").touch()
    with pytest.raises(WrongBoard):
        Worker(connect(tmp_path / "empty.txt"), print).run()
    assert (tmp_path / "empty.txt").read_text() == ""


def test_a_worker_with_no_scope_stops_and_says_so(board_file, connect):
    olga = connect(board_file, "olga")
    olga.init(members=True)
    olga.add_task("t")
    with pytest.raises(NotPermitted):
        Worker(connect(board_file, "eve"), print).run()
    assert findings(board_file) == {}


def test_an_async_handler_is_never_taken_for_finished_by_a_blocking_worker(board_file, connect):
    async def handle(lease):
        pass

    with pytest.raises(InvalidInput, match="AsyncWorker"):
        Worker(connect(board_file), handle)


def test_the_async_worker_runs_tasks_together_and_cancels_cancelled_work(board_url):
    async def main():
        together, stopped = asyncio.Barrier(4), asyncio.Event()

        async def handle(lease):
            await together.wait()
            if lease.task == "unwanted":
                try:
                    await asyncio.sleep(600)
                finally:
                    stopped.set()
            return lease.task.upper()

        async with AsyncClient(board_url, Identity.generate()) as board:
            await board.add_tasks(["a", "b", "unwanted"])
            working = asyncio.create_task(
                AsyncWorker(board, handle, concurrency=3).run(until_idle=True)
            )
            await together.wait()
            await board.resolve("unwanted", "cancel", force=True)
            assert await working == {"done": 2, "fail": 1}
            assert stopped.is_set()
            return [await board.result(label) for label in "ab"]

    assert asyncio.run(main()) == ["A", "B"]
    assert findings(board_url) == {"resolved": 1, "late-receipt": 1}


def test_one_signal_stops_every_worker_and_the_old_handler_comes_back(board_file, connect):
    async def main():
        async with AsyncClient(board_file, Identity.generate()) as board:
            await board.add_task("t")
            workers = [AsyncWorker(board, print, grace=math.inf) for _ in range(3)]
            first, *others = [asyncio.create_task(each.run()) for each in workers]
            await board.result("t")
            workers[0].stop()
            await first
            signal.raise_signal(signal.SIGTERM)
            await asyncio.gather(*others)

    before = signal.getsignal(signal.SIGTERM)
    asyncio.run(main())
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_a_handler_forks_can_be_terminated(board_file, connect):
    def handle(lease):
        forking = multiprocessing.get_context("fork")
        ready = forking.Event()
        child = forking.Process(target=lambda: (ready.set(), time.sleep(60)))
        child.start()
        ready.wait()
        child.terminate()
        child.join()
        return child.exitcode

    board = connect(board_file)
    board.add_task("t")
    Worker(board, handle).run(until_idle=True)
    assert board.result("t") == -signal.SIGTERM
