import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from boardkit import (
    AsyncClient,
    AsyncWorker,
    BoardUnreachable,
    Client,
    Identity,
    InvalidInput,
    Worker,
    verify,
)
from boardkit.testing import Faults, MemoryBoard


def client(board, **options):
    return Client(board, Identity.generate(), **options)


def texts(board):
    return [entry.body["text"] for entry in client(MemoryBoard(board.text)).read(kind="post")]


def test_workers_on_threads_run_each_task_once_and_leave_nothing_on_disk(home):
    board, ran = MemoryBoard(), []
    labels = [f"t{n}" for n in range(12)]
    client(board).add_tasks(labels)
    workers = [Worker(client(board), lambda lease: ran.append(lease.task)) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda worker: worker.run(until_idle=True), workers))
    assert sorted(ran) == sorted(labels)
    report = verify(board, strict=True)
    assert report.ok
    assert {task.state for task in report.tasks} == {"done"}
    assert not home.exists()


def test_an_async_client_and_worker_use_it_too():
    async def double(lease):
        return lease.input * 2

    async def main():
        async with AsyncClient(MemoryBoard(), Identity.generate()) as board:
            await board.add_task("double", input=21)
            await AsyncWorker(board, double).run(until_idle=True)
            return await board.result("double")

    assert asyncio.run(main()) == 42


@pytest.mark.parametrize("deduplicates", [True, False])
@pytest.mark.parametrize(
    "fault", ["drop_requests", "drop_replies", "late_appends", "double_appends", "stale_reads"]
)
def test_each_post_counts_once_under_a_fault(fault, deduplicates):
    board = MemoryBoard(faults=Faults(**{fault: 0.3}), deduplicates=deduplicates)
    writer, wanted = client(board), [f"post {n}" for n in range(8)]
    for text in wanted:
        writer.post(text)
    assert list(board.injected) == [fault]
    assert texts(board) == wanted
    assert verify(MemoryBoard(board.text), strict=True).ok


def test_an_append_that_was_acknowledged_and_lost_is_sent_again():
    board = MemoryBoard(faults=Faults(lost_appends=0.5), seed=10)
    client(board).post("hello")
    assert board.injected["lost_appends"]
    assert texts(board) == ["hello"]


def test_a_doubled_append_is_in_the_text_twice():
    board = MemoryBoard(faults=Faults(double_appends=1))
    client(board).post("hello")
    assert board.text.count("hello") == 2


def test_faults_can_start_and_stop():
    board = MemoryBoard()
    client(board).post("hello")
    board.faults = Faults(drop_requests=1)
    with pytest.raises(BoardUnreachable):
        client(board, timeout=0.05).read()
    board.faults = Faults()
    assert len(client(board).read()) == 2


def test_a_client_that_believes_in_a_larger_cap_learns_the_true_one():
    board = MemoryBoard(cap=1000)
    client(board, cap=5000).post("x" * 3000)
    assert max(map(len, board.text.splitlines())) < 1000
    assert texts(board) == ["x" * 3000]


def test_an_edited_copy_fails_to_verify():
    board = MemoryBoard()
    client(board).post("pay 10")
    report = verify(MemoryBoard(board.text.replace("pay 10", "pay 99")))
    assert [finding.code for finding in report.findings] == ["bad-signature"]


@pytest.mark.parametrize("wrong", [{"drop_replies": 25}, {"late_seconds": -1}])
def test_a_fault_out_of_range_is_refused(wrong):
    with pytest.raises(InvalidInput):
        Faults(**wrong)
