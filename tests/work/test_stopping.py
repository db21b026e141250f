"""An orderly stop never leaves in doubt a task that has not started."""

import asyncio
import signal
import threading

import pytest

from boardkit import AsyncClient, AsyncWorker, Identity, InvalidInput, Worker
from support.cli import eventually
from support.verdicts import findings
from support.workers import script

WORKER = """
    import asyncio, logging, sys, boardkit
    logging.basicConfig()
    url, kind, limit = sys.argv[1], sys.argv[2], float(sys.argv[3])

    def handle(lease):
        print("began")
        return sys.stdin.readline().strip()

    async def main():
        async with boardkit.AsyncClient(url) as board:
            handler = lambda lease: asyncio.to_thread(handle, lease)
            await boardkit.AsyncWorker(board, handler, time_limit=limit).run()

    if kind == "Worker":
        boardkit.Worker(boardkit.Client(url), handle, time_limit=limit).run()
    else:
        asyncio.run(main())
"""


@pytest.mark.parametrize("how", ["claim", "claim_next", "worker"])
def test_a_claim_that_is_cancelled_while_its_reply_is_on_its_way_is_released(quirky, connect, how):
    peer, has_landed, may_reply = connect(quirky.url), threading.Event(), threading.Event()
    peer.add_task("pay")

    def reply_late(text, key):
        quirky.commit(text, key)
        has_landed.set()
        may_reply.wait(30)
        return 204

    async def main():
        async with AsyncClient(quirky.url, Identity.generate()) as board:
            claiming = asyncio.create_task(
                {
                    "claim": lambda: board.claim("pay"),
                    "claim_next": board.claim_next,
                    "worker": AsyncWorker(board, pytest.fail).run,
                }[how]()
            )
            await asyncio.to_thread(has_landed.wait, 30)
            claiming.cancel()
            threading.Timer(0.2, may_reply.set).start()
            with pytest.raises(asyncio.CancelledError):
                await claiming

    quirky.on_append = reply_late
    asyncio.run(main())
    assert (peer.task("pay").state, peer.task("pay").tries) == ("queued", 0)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["async with", "worker"])
@pytest.mark.parametrize("cancels", [1, 2])
def test_cancelling_at_any_point_leaves_each_task_done_or_free(board_file, connect, how, cancels):
    peer, ran = connect(board_file), []

    async def handle(lease):
        ran.append(lease.task)

    async def work(board, label):
        if how == "worker":
            await AsyncWorker(board, handle).run(until_idle=True)
        else:
            async with await board.claim(label) as lease:
                await handle(lease)

    async def cancel_after(seconds, label):
        async with AsyncClient(board_file, peer.identity) as board:
            working = asyncio.create_task(work(board, label))
            await asyncio.sleep(seconds)
            for _ in range(cancels):
                working.cancel()
                await asyncio.sleep(0)
            await asyncio.wait([working])
            return working.cancelled() or working.result()

    for number in range(200):
        peer.add_task(label := str(number))
        was_cancelled = asyncio.run(cancel_after(0.0001 * 1.3**number, label))
        assert peer.task(label).state == ("done" if label in ran else "queued")
        if not was_cancelled:
            break
        if label not in ran:
            peer.resolve(label, "cancel")
    assert set(findings(board_file)) <= {"resolved", "replayed-frame"}


def test_a_worker_that_is_cancelled_after_stop_still_finishes_its_task(board_file, connect):
    peer = connect(board_file)
    peer.add_task("pay")

    async def main():
        async def handle(lease):
            worker.stop()
            await asyncio.sleep(0.1)
            working.cancel()
            await asyncio.sleep(0.2)
            return "paid"

        async with AsyncClient(board_file, peer.identity) as board:
            worker = AsyncWorker(board, handle)
            working = asyncio.create_task(worker.run())
            await asyncio.wait([working])

    asyncio.run(main())
    assert peer.result("pay", timeout=0) == "paid"


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "60"])
def test_a_time_limit_that_no_task_could_meet_is_refused(board_file, connect, limit):
    board = connect(board_file)
    board.add_task("pay")
    for use in (
        lambda: Worker(board, print, time_limit=limit),
        lambda: board.claim("pay", time_limit=limit),
        lambda: board.claim_next(time_limit=limit),
    ):
        with pytest.raises(InvalidInput, match="time limit"):
            use()
    assert board.task("pay").attempt == 0


@pytest.mark.parametrize("kind", ["Worker", "AsyncWorker"])
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_signal_lets_a_once_task_finish(board_file, connect, kind, number):
    board = connect(board_file)
    board.add_task("pay")
    with script(WORKER, board_file, kind, 600, preexec_fn=heed_signals) as worker:
        assert worker.stdout.readline() == "began\n"
        worker.send_signal(number)
        assert "stopping" in worker.stderr.readline()
        worker.communicate("paid\n", timeout=30)
    assert (worker.returncode, board.result("pay", timeout=0)) == (0, "paid")


def heed_signals():
    """The tests themselves may be running under nohup."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def test_a_hung_handler_is_logged_and_the_third_signal_exits(board_file, connect, tmp_path):
    connect(board_file).add_task("pay")
    log = tmp_path / "log"
    with (
        log.open("w") as errors,
        script(WORKER, board_file, "Worker", 0.1, stderr=errors) as worker,
    ):
        eventually(lambda: "'pay' has run past its time limit" in log.read_text(), 20)
        for count in (1, 2):
            worker.terminate()
            eventually(lambda count=count: log.read_text().count("stopping") == count, 20)
        assert worker.poll() is None
        worker.terminate()
        assert worker.wait(20) == -signal.SIGTERM
