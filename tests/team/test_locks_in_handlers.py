import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest

from boardkit import InDoubt, InvalidInput, Worker, verify
from support.cli import eventually
from support.workers import got, work_async


@pytest.fixture
def board(board_file, connect):
    (ada := connect(board_file)).init()
    return ada


@asynccontextmanager
async def holding(lease, name, **options):
    lock = lease.lock(name, **options)
    if hasattr(lock, "__aenter__"):
        async with lock:
            yield lock
    else:
        with lock:
            yield lock


def add(board, *labels):
    for label in labels:
        board.add_task(label, safety="idempotent")


def kinds(board, label):
    return [each.kind for each in board.read(task=label) if each.effective]


def test_nobody_enters_between_two_steps_even_over_a_pause(board, work):
    add(board, *"abcd")
    events = []

    async def handler(lease):
        async with holding(lease, "customer/7"):
            await got(lease.step("read", lambda: events.append(lease.task)))
            await got(lease.pause("think", 0.05))
            await got(lease.step("write", lambda: events.append(lease.task)))

    assert work(board, handler, concurrency=3)["done"] == 4
    assert (events[::2], sorted(events[::2])) == (events[1::2], list("abcd"))
    assert (board.locks(), verify(board.url, strict=True).ok) == ([], True)


def test_a_task_that_must_wait_is_parked_and_stays_so_while_the_lock_is_renewed(board, background):
    def handler(lease):
        if lease.task != "other":
            with lease.lock("a"):
                return lease.step("inside", lambda: 1)
        return 0

    add(board, "waiter")
    with board.lock("a", lease=1):
        background(Worker(board, handler))
        eventually(lambda: "release" in kinds(board, "waiter"))
        add(board, "other")
        assert board.result("other", 30) == 0
        eventually(lambda: kinds(board, "lock:1:a").count("renew") > 3)
        assert kinds(board, "waiter") == ["task", "claim", "release"]
    assert board.result("waiter", 30) == 1


@pytest.mark.slow
def test_a_release_does_not_wake_every_waiter(board, background):
    def handler(lease):
        with lease.lock("a"):
            lease.sleep(0.1)

    add(board, *(labels := [f"t{n}" for n in range(30)]))
    with board.lock("a"):
        background(Worker(board, handler, concurrency=2))
        eventually(lambda: all("release" in kinds(board, each) for each in labels))
    for label in labels:
        board.result(label, 60)
    assert sum(kinds(board, each).count("claim") for each in labels) <= 4 * len(labels)


def test_a_once_task_waits_in_place(board, background):
    def handler(lease):
        with lease.lock("a") as held:
            return held.token

    board.add_task("t")
    with board.lock("a") as first:
        background(Worker(board, handler))
        eventually(lambda: board.task("t").state == "running")
    assert (board.result("t", 30) > first.token, board.task("t").attempt) == (True, 1)


def test_after_its_lock_is_lost_no_step_starts(board, work):
    add(board, "t")
    ran = []

    async def handler(lease):
        async with holding(lease, "a") as held:
            if lease.attempt == 1:
                board.resolve("lock:1:a", "requeue", force=True)
                await got(lease.sleep(30))
            await got(lease.step("pay", lambda: ran.append((lease.attempt, held.check()))))

    work(board, handler)
    assert (ran, kinds(board, "t")[2:]) == ([(2, None)], ["release", "claim", "done"])


def test_a_handler_that_would_wait_for_itself_is_told(board, work):
    board.add_task("t")

    async def handler(lease):
        async with holding(lease, "src/"):
            with pytest.raises(InvalidInput, match="would wait for ever"):
                lease.lock("src/a")

    assert work(board, handler)["done"] == 1


def test_branches_share_the_slots_and_a_replay_pays_nobody_again(board):
    add(board, "t")
    paid, inside, most = [], set(), []

    async def handler(lease):
        async def pay(number):
            async with lease.lock("vendor", slots=2):
                inside.add(number)
                most.append(len(inside))
                await lease.step(f"pay-{number}", lambda: paid.append(number))
                inside.remove(number)

        await asyncio.gather(*map(pay, range(5)))
        await lease.pause("rest", 0.3)
        await lease.step("last", lambda: paid.append(5))

    work_async(board, handler)
    assert (sorted(paid), max(most), board.task("t").attempt > 1) == (list(range(6)), 2, True)


def test_on_a_replay_no_outcome_overtakes_one_inside_a_lock_that_is_busy(board, background):
    add(board, "t")
    board.add_task("rival"), board.add_task("gate")
    winners, reserved = [], []

    async def handler(lease):
        async def locked():
            async with lease.lock("a"):
                await lease.step("quick", int)
                order.append("locked")
                await asyncio.to_thread(finish, "rival")

        async def other():
            await lease.wait_for("rival")
            order.append("other")

        order = []
        await asyncio.gather(locked(), other())
        winners.append(order[0])
        if not reserved:
            reserved.append(await asyncio.to_thread(board.reserve, "a"))
        await lease.wait_for("gate")

    def finish(label):
        if lease := board.claim(label):
            lease.done()

    def work():
        return work_async(board, {"t": handler})

    work()
    finish("gate")
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        eventually(lambda: kinds(board, "t").count("release") == 2)
        board.unlock("a")
        working.result()
    assert (winners, board.task("t").state) == (["locked", "locked"], "done")


def test_a_step_that_is_running_keeps_the_lock_and_no_later_one_starts(board):
    add(board, "t")
    held_at_its_end, later = [], []

    async def handler(lease):
        has_begun = asyncio.Event()

        async def charge():
            has_begun.set()
            await asyncio.sleep(0.3)
            held_at_its_end.extend(await asyncio.to_thread(board.locks))

        async def branch():
            await lease.step("charge", charge)
            await lease.step("later", lambda: later.append(1))

        async with lease.lock("a"):
            orphan = asyncio.create_task(branch())
            await has_begun.wait()
        with pytest.raises(InvalidInput, match="which has ended"):
            await orphan

    assert work_async(board, handler)["done"] == 1
    assert (len(held_at_its_end), later, board.locks()) == (1, [], [])


@pytest.mark.slow
def test_a_worker_says_when_a_step_in_doubt_holds_it_inside_a_lock(board, caplog):
    def pay():
        raise InDoubt("the bank did not answer")

    def handler(lease):
        with lease.lock("customer/7"):
            return lease.step("pay", pay)

    add(board, "order")
    with ThreadPoolExecutor() as pool:
        working = pool.submit(Worker(board, handler).run, until_idle=True)
        try:
            eventually(lambda: "waits with its lock" in caplog.text)
        finally:
            board.resolve("order/pay", "done", result=1)
    assert working.result()["done"] == 1
