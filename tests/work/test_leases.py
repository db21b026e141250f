import asyncio
import copy
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from boardkit import (
    AsyncClient,
    IdConflict,
    Identity,
    InvalidInput,
    LeaseLost,
    NewTask,
    NoSuchTask,
    PossiblyCommitted,
    Refused,
    TaskFailed,
    TimedOut,
)
from support.cli import eventually
from support.verdicts import entries, findings


@pytest.fixture
def ada(board_file, connect):
    board = connect(board_file)
    board.add_tasks([NewTask("email"), NewTask("resize", {"n": 7}, "checkpointed")])
    return board


def test_leaving_the_block_ends_the_claim(ada, board_file):
    with ada.claim("email"):
        pass
    with pytest.raises(ZeroDivisionError), ada.claim("resize"):
        print(1 / 0)
    assert [task.state for task in ada.tasks()] == ["done", "queued"]
    assert ada.read(last=1)[0].body["error"] == "ZeroDivisionError: division by zero"
    assert findings(board_file) == {}


def test_a_claim_has_one_start_and_one_ending(ada, board_file):
    lease = ada.claim("email")
    with pytest.raises(TypeError, match="one start"):
        copy.copy(lease)
    with lease:
        with pytest.raises(InvalidInput, match="one start"), lease:
            pass
        with pytest.raises(InvalidInput, match="run it twice"):
            lease.release()
        first = lease.done("first")
        assert lease.done("second") == ada.done("email", "third") == first
        for ending in (lease.fail, lambda: ada.fail("email")):
            with pytest.raises(Refused, match="ended"):
                ending()
        with pytest.raises(LeaseLost):
            lease.check()
    assert ada.result("email") == "first"
    assert findings(board_file) == {}


def test_a_handoff_carries_the_checkpoint_and_a_larger_token(ada, board_file, connect):
    bo, cy = connect(board_file, "bo"), connect(board_file, "cy")
    with ada.claim("resize") as first:
        first.checkpoint({"row": 500})
        first.release(to=bo.identity)
    assert cy.claim("resize") is None
    with bo.claim("resize") as second:
        assert (second.input, second.last_checkpoint) == ({"n": 7}, {"row": 500})
    assert (first.attempt, second.attempt) == (1, 2)
    assert first.idempotency_key == second.idempotency_key != ada.claim("email").idempotency_key
    assert findings(board_file) == {}


def test_a_receipt_needs_a_claim_and_a_claim_a_task(ada, board_file):
    with pytest.raises(Refused, match="nothing was written"):
        ada.done("email")
    with pytest.raises(NoSuchTask):
        ada.claim("nothing")
    assert len(entries(board_file)) == 3


def test_adding_a_task_again_is_nothing_or_a_conflict(ada, board_file, connect):
    bo = connect(board_file, "bo")
    assert (
        bo.add_task("resize", input={"n": 7}, safety="checkpointed").index
        == ada.task("resize").index
    )
    with pytest.raises(IdConflict, match="other settings"):
        bo.add_task("resize")
    with pytest.raises(InvalidInput, match="does not exist"):
        bo.add_task("next", after=["typo"])
    with pytest.raises(InvalidInput, match="for ever"):
        bo.add_tasks([NewTask("a", after=["b"]), NewTask("b", after=["a"])])
    assert len(entries(board_file)) == 3


def test_result_says_why_there_is_none(ada):
    with pytest.raises(TimedOut, match="still queued"):
        ada.result("email", timeout=0.1)
    ada.claim("resize").fail("no such image", final=True)
    with pytest.raises(TaskFailed, match="no such image"):
        ada.result("resize")
    ada.resolve("email", "cancel", reason="not wanted")
    with pytest.raises(TaskFailed, match="cancelled: 'not wanted'"):
        ada.result("email")


def test_fifteen_claims_at_once_from_one_key_have_one_winner(board_url, connect):
    identity = Identity.generate()
    boards = [connect(board_url, identity) for _ in range(15)]
    boards[0].add_task("t")
    with ThreadPoolExecutor(15) as pool:
        assert sum(pool.map(lambda board: board.claim("t") is not None, boards)) == 1
    assert findings(board_url) == {}


def test_a_claim_whose_fate_was_unknown_is_resumed_by_its_own_client_only(quirky, connect):
    board, quirky.retry_after = connect(quirky.url), 60
    connect(quirky.url).add_task("t")

    def commit_and_go_down(text, key):
        quirky.commit(text, key)
        quirky.down = True

    quirky.on_append = commit_and_go_down
    with pytest.raises(PossiblyCommitted, match="Do not act"):
        board.claim("t")
    del quirky.on_append
    quirky.down = False
    assert connect(quirky.url, board.identity).claim("t") is None
    assert board.claim("t").attempt == 1
    assert board.claim("t") is None


@pytest.mark.slow
def test_a_blocked_event_loop_does_not_stop_the_renewals(board_url, connect):
    peer = connect(board_url, "peer")
    peer.add_task("t", safety="idempotent")

    async def block_for_three_leases():
        async with (
            AsyncClient(board_url, Identity.generate()) as board,
            await board.claim("t", lease=2) as lease,
        ):
            end = time.monotonic() + 6
            while time.monotonic() < end:
                assert peer.claim("t") is None
                time.sleep(0.2)
            lease.check()

    asyncio.run(block_for_three_leases())
    assert (peer.task("t").state, peer.task("t").attempt) == ("done", 1)


def test_a_time_limit_stops_a_hung_handler_from_renewing_for_ever(ada, board_file, connect):
    bo = connect(board_file, "bo")
    with ada.claim("resize", lease=1, time_limit=0.5) as hung:
        eventually(lambda: bo.claim("resize")).done()
        with pytest.raises(LeaseLost):
            hung.check()
        hung.done("it finished after all")
    assert findings(board_file) == {"repeated-execution": 1}


def test_a_once_task_outlives_an_outage_and_its_receipt_lands_later(quirky, connect):
    board, quirky.retry_after = connect(quirky.url), 60
    connect(quirky.url).add_task("email")
    with board.claim("email", lease=1) as lease:
        quirky.down = True
        lease.sleep(1.5)
        with pytest.raises(PossiblyCommitted, match="outbox"):
            lease.done("sent")
    quirky.down = False
    assert connect(quirky.url).result("email", timeout=60) == "sent"
    assert findings(quirky.url) == {}


def test_a_movable_lease_is_lost_by_its_own_clock_in_an_outage(quirky, connect):
    board = connect(quirky.url)
    board.add_task("t", safety="idempotent")
    with board.claim("t", lease=2) as lease:
        quirky.down = True
        with pytest.raises(LeaseLost, match="could not be renewed"):
            lease.sleep(60)
        quirky.down = False
        lease.fail("stopped")
    assert board.task("t").state == "queued"


def test_a_task_cancelled_while_its_worker_is_offline_stops_on_the_next_read(quirky, connect):
    maker, worker = connect(quirky.url), connect(quirky.url, "bo")
    maker.add_task("email")
    lease = worker.claim("email", lease=3)
    with pytest.raises(Refused, match="--force"):
        maker.resolve("email", "cancel")
    maker.resolve("email", "cancel", force=True)
    quirky.down = True

    def work():
        with lease:
            threading.Timer(0.3, setattr, (quirky, "down", False)).start()
            lease.sleep(60)

    with pytest.raises(LeaseLost, match="cancelled"):
        work()
    assert maker.task("email").state == "cancelled"
    assert "illegal-move" not in findings(quirky.url)


@pytest.mark.parametrize("steps", range(5))
def test_cancelling_an_ending_at_any_point_loses_no_receipt(ada, board_file, steps):
    async def main():
        async with AsyncClient(board_file, ada.identity) as board:
            async with await board.claim("email") as lease:
                ending = asyncio.create_task(lease.done("sent"))
                for _ in range(1 + steps * 2):
                    await asyncio.sleep(0)
                ending.cancel()
                await asyncio.wait([ending])
            await board.flush()

    asyncio.run(main())
    eventually(lambda: ada.flush() and ada.task("email").state == "done")
    assert (ada.result("email"), set(findings(board_file)) - {"replayed-frame"}) == ("sent", set())


@pytest.mark.parametrize("ending", ["done", "fail"])
def test_a_claim_that_another_process_ended_is_not_ended_again(ada, board_file, connect, ending):
    with ada.claim("email") as lease:
        getattr(connect(board_file, ada.identity), ending)("email", "theirs", claim=lease.claim)
    assert lease.ended
    assert (len(entries(board_file)), findings(board_file)) == (5, {})


@pytest.mark.slow
def test_an_ending_that_is_too_large_leaves_the_claim_free_to_end_another_way(ada):
    lease, too_much = ada.claim("resize"), "x" * 17_000_000
    if not ada._session.replica.opening.store:
        for end in (lambda: lease.release(checkpoint=too_much), lambda: lease.fail(too_much)):
            with pytest.raises(InvalidInput, match="was not sent"):
                end()
    lease.release(checkpoint=1)
    assert ada.task("resize").checkpoint == 1
