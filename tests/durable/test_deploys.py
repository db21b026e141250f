"""A handler that is changed, stopped or cancelled in the middle of an order."""

import asyncio
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from boardkit import (
    AsyncClient,
    AsyncWorker,
    Client,
    IdConflict,
    Identity,
    LeaseLost,
    NewTask,
    Policy,
    Refused,
    Retry,
    TaskFailed,
    TryAgain,
    Worker,
    current_lease,
    verify,
)
from boardkit.client import branches
from boardkit.testing import MemoryBoard
from support.cli import boardkit, eventually
from support.workers import got


def run(shop, handler):
    return Worker(shop, {"order": handler}, backoff=0).run(until_idle=True)


def order_of(effects, *steps):
    def handle(lease):
        for name, options in steps:
            lease.step(name, lambda name=name: effects.append(name), **options)
        lease.wait_for("settled", missing_ok=True)

    return handle


@pytest.mark.parametrize(
    ("changed", "after"),
    [
        ([("refund", {"was": "pay"})], []),
        ([("refund", {"was": ["repay", "pay"]}), ("mail", {})], ["mail"]),
        ([("check", {"new": True}), ("pay", {})], ["check"]),
        ([("look", {"safety": "idempotent"}), ("pay", {"safety": "idempotent"})], ["look"]),
        ([("pay", {"approvers": ["nobody"]})], []),
        ([], []),
    ],
)
def test_a_deploy_that_says_what_it_changed_pays_once(shop, changed, after):
    effects = []
    run(shop, order_of(effects, ("pay", {})))
    shop.once("settled", int)
    assert (run(shop, order_of(effects, *changed)), effects) == ({"done": 1}, ["pay", *after])


@pytest.mark.parametrize(
    ("remedy", "cured", "after"), [(0, {"was": "pay"}, []), (1, {}, ["refund"])]
)
def test_any_other_starts_nothing_and_each_remedy_works(board_file, connect, remedy, cured, after):
    board, effects = connect(board_file, Identity.default()), []
    board.add_task("order", safety="idempotent")
    run(board, order_of(effects, ("pay", {})))
    board.once("settled", int)

    def renamed(lease):
        try:
            lease.step("refund", lambda: effects.append("refund"))
        except Exception:
            lease.step("voucher", lambda: effects.append("voucher"), new=True)

    assert (run(board, renamed), effects) == ({"fail": 1}, ["pay"])
    with pytest.raises(TaskFailed):
        board.result("order")
    standing = board.standing("order")
    for words in ("'refund'", "was='pay'", "new=True", "sort", "task retry --force"):
        assert words in standing.error
    boardkit(*shlex.split(standing.why.remedies[remedy].command(board.url))[1:])
    assert (run(board, order_of(effects, ("refund", cured))), effects) == (
        {"done": 1},
        ["pay", *after],
    )


def test_a_step_whose_input_has_changed_lets_no_fallback_pay(shop):
    effects = []
    run(shop, order_of(effects, ("card", {"input": 1})))
    shop.once("settled", int)

    def handle(lease):
        try:
            lease.step("card", print, input=2)
        except IdConflict:
            lease.step("voucher", lambda: effects.append("voucher"))

    assert (run(shop, handle), effects) == ({"fail": 1}, ["card"])


def test_what_a_step_does_inside_is_not_missed_on_a_replay(shop, memory):
    def pay(lease):
        lease.pause("inside", 0)
        return lease.step("card", lambda: 1) + shop.once("order/fee", lambda: 2)

    def handle(lease):
        total = lease.step("pay", lambda: pay(lease)) + shop.once("order/tip", lambda: 4)
        lease.pause("a-day", 86400)
        return lease.step("mail", lambda: total)

    run(shop, handle)
    memory.advance(86401)
    assert (run(shop, handle), shop.result("order")) == ({"done": 1}, 7)


def test_a_step_runs_only_on_an_approval_by_a_key_that_it_names(shop, memory):
    effects, ada, bo = [], Identity.generate("ada"), Identity.generate("bo")
    run(shop, order_of(effects, ("pay", {"approvers": [ada]})))
    with Client(memory, ada) as hers:
        hers.approve("order/pay")
    run(shop, order_of(effects, ("pay", {"approvers": [bo]})))
    assert ("another approver" in shop.standing("order").error, effects) == (True, [])
    shop.retry("order")
    run(shop, order_of(effects, ("pay", {"approvers": [ada, bo]})))
    assert effects == ["pay"]


def test_a_handler_that_swallows_a_stop_is_handed_back_all_the_same(shop):
    def pay():
        worker.stop()
        current_lease().sleep(60)

    def handle(lease):
        try:
            lease.step("pay", pay, safety="idempotent")
        except Exception:
            return "declined"

    worker = Worker(shop, handle, grace=0)
    assert worker.run() == {"release": 1}
    assert [(each.state, each.tries) for each in shop.tasks()] == [("queued", 0)] * 2


@pytest.mark.parametrize(("safety", "status"), [("idempotent", "not needed"), ("once", "in doubt")])
def test_a_running_step_hears_of_a_cancel(board, work, safety, status):
    board.add_task("order", safety="idempotent")

    def pay():
        threading.Thread(target=board.cancel, args=["order", "withdrawn"]).start()
        return current_lease().sleep(600)

    async def handle(lease):
        try:
            await got(lease.step("pay", pay, safety=safety))
        except LeaseLost:
            await got(lease.step("voucher", pytest.fail))

    work(board, handle)
    assert [each.status for each in board.standings()] == ["cancelled", status]


def test_a_cancelled_order_asks_for_no_approval_and_holds_up_no_gate(board_file, connect):
    board = connect(board_file, Identity.default())
    board.init(members=True)
    board.add_task("order", safety="idempotent")
    run(board, order_of([], ("look", {}), ("pay", {"approvers": [board.identity]})))
    assert "cancelled 'order'" in boardkit("task", "cancel", board.url, "order").stdout
    assert board.cancel("order").index == board.read(kind="resolve")[0].index
    assert (board.status().stuck, board.unfinished(board.identity)) == ([], [])
    assert "is not needed" in boardkit("approve", board.url, "order/pay", exits=1).stderr
    assert verify(board.url, policy=Policy(require_complete=True, require_done=["order/*"])).ok
    assert not verify(board.url, policy=Policy(require_done=["order/pay"])).ok
    with pytest.raises(Refused, match="is done"):
        board.cancel("order/look")


def run_async(memory, handler):
    async def main():
        async with AsyncClient(memory) as board:
            return await AsyncWorker(board, {"order": handler}).run(until_idle=True)

    return asyncio.run(main())


async def first_of(*waits):
    done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for each in pending:
        each.cancel()
    return done.pop().result()


@pytest.mark.parametrize(("approved_on_day", "result"), [(1, "paid"), (3, None), (None, None)])
def test_an_approval_with_a_deadline_has_one_winner(shop, memory, approved_on_day, result):
    paid = []

    async def handle(lease):
        pay = lease.step("pay", lambda: paid.append(1) or "paid", approvers=[shop.identity])
        outcome = await first_of(
            *map(asyncio.ensure_future, (pay, lease.pause("limit", 2 * 86400)))
        )
        await lease.pause("after", 86400)
        return outcome

    assert run_async(memory, handle) == {"release": 1}
    for day in range(1, 5):  # No worker is up, so both waits are over when one comes.
        memory.advance(86400)
        if day == approved_on_day:
            shop.approve("order/pay")
    run_async(memory, handle)
    memory.advance(86401)
    run_async(memory, handle)
    assert (shop.result("order", timeout=0), len(paid)) == (result, bool(result))


async def in_a_task_group(wait):
    async with asyncio.TaskGroup() as group:
        group.create_task(wait)


async def as_completed(wait):
    for each in asyncio.as_completed([wait]):
        await each


JOINS = {
    "task": asyncio.ensure_future,
    "gather": lambda wait: asyncio.gather(asyncio.gather(wait), return_exceptions=True),
    "wait": lambda wait: asyncio.wait([asyncio.ensure_future(wait)]),
    "wait_for": lambda wait: asyncio.wait_for(wait, None),
    "shield": asyncio.shield,
    "TaskGroup": in_a_task_group,
    "as_completed": as_completed,
}


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_block_that_awaits_only_its_own_branches_parks_and_ends_quietly(shop, memory, join, loop):
    async def main():
        async with AsyncClient(memory) as board, await board.claim("order") as lease:
            await JOINS[join](lease.pause("a-day", 86400))
            pytest.fail("it went on")
        await asyncio.sleep(0)
        return asyncio.current_task().cancelling(), asyncio.get_running_loop().get_task_factory()

    assert pytest.importorskip(loop).run(main()) == (0, None)
    assert shop.standing("order").why.code == "parked"


def test_a_branch_with_something_of_its_own_keeps_the_task_from_parking(shop, memory):
    effects = []

    async def handle(lease):
        free = asyncio.Event()

        async def own():
            await free.wait()
            await asyncio.sleep(0.7)
            await lease.step("late", lambda: effects.append("late"))

        async def other():
            await lease.step("early", lambda: effects.append("early"))
            free.set()

        await asyncio.gather(own(), other(), lease.pause("a-day", 86400))

    assert (run_async(memory, handle), effects) == ({"release": 1}, ["early", "late"])


def test_steps_on_threads_run_side_by_side(shop):
    both = threading.Barrier(2, timeout=20)

    def handle(lease):
        with ThreadPoolExecutor(2) as pool:
            waits = pool.map(lambda name: lease.step(name, both.wait), "ab")
            return sorted(waits), lease.pause("a-moment", 0)

    assert (run(shop, handle), shop.result("order")) == ({"done": 1}, [[0, 1], None])


def test_a_task_at_the_end_of_a_long_chain_hears_of_a_failure_at_its_start(shop):
    shop.add_tasks(NewTask(f"p/{n}", after=[f"p/{n - 1}"] * (n > 0)) for n in range(1100))
    assert run(shop, lambda lease: lease.wait_for("p/1099")) == {"release": 1}
    shop.claim("p/0").fail("broken")
    assert run(shop, lambda lease: lease.wait_for("p/1099")) == {"fail": 1}


def test_a_running_worker_hears_the_clock_advance(shop, memory):
    worker = Worker(shop, lambda lease: lease.pause("a-week", 7 * 86400))
    with ThreadPoolExecutor() as pool:
        pool.submit(worker.run)
        try:
            eventually(lambda: shop.standing("order").why.code == "parked")
            memory.advance(7 * 86400 + 1)
            shop.result("order", timeout=20)
        finally:
            worker.stop()


@pytest.mark.slow
def test_a_replay_asks_nothing_of_the_board_for_what_is_behind_it():
    class Counting(MemoryBoard):
        reads = 0

        def read(self, cursor, wait=0):
            self.reads += not wait  # The keeper listens for news all the while.
            return super().read(cursor, wait)

    def handle(lease):
        for number in range(40):
            with pytest.raises(ZeroDivisionError):
                lease.step(f"s{number}", lambda: 1 / 0)
            lease.pause(f"p{number}", 100)

    costs = []
    with Client(memory := Counting()) as shop:
        shop.add_task("order", safety="idempotent")
        while lease := shop.claim("order"):
            before = memory.reads, len(memory.text)
            with lease:
                handle(lease)
            costs.append((memory.reads - before[0], len(memory.text) - before[1]))
            memory.advance(101)
    early, late = (min(costs[1:11]), min(costs[30:40]))
    assert (late[0] <= early[0] + 2, late[1] <= early[1] * 1.05) == (True, True)


def finish(shop, label):
    shop.add_task(label)
    shop.claim(label).done()


def nested(effects, name, **options):
    def handle(lease):
        def bill():
            current_lease().step("charge", lambda: effects.append("charge"))

        with suppress(TaskFailed):
            lease.step(name, bill, safety="idempotent", **options)
        lease.wait_for("settled", missing_ok=True)

    return handle


@pytest.mark.parametrize(("cure", "charges"), [({"was": "billing"}, 1), ({"new": True}, 2)])
def test_renaming_a_step_around_a_once_step_starts_nothing(shop, cure, charges):
    run(shop, nested(effects := [], "billing"))
    finish(shop, "settled")
    run(shop, nested(effects, "payment"))
    assert effects == ["charge"]
    assert "was='billing'" in shop.standing("order").error
    shop.retry("order")
    run(shop, nested(effects, "payment", **cure))
    assert (shop.task("order").state, len(effects)) == ("done", charges)


def test_force_waives_only_what_it_was_asked_about(shop):
    def deploy(*names):
        run(shop, order_of(effects, *((name, {}) for name in names)))
        return shop.task("order").state

    effects = []
    deploy("pay", "screen")
    shop.resolve("order", "cancel")
    shop.retry("order", force=True)
    assert deploy("pay", "mail") == "failed"
    shop.retry("order", force=True)
    assert deploy("pay", "mail") == "queued"
    shop.resolve("order", "requeue")
    assert deploy("charge", "mail") == "failed"
    assert effects == ["pay", "screen", "mail"]


def test_a_wait_that_a_handler_went_on_from_keeps_failing_until_it_is_forced(shop):
    def handle(lease):
        try:
            return lease.wait_for("stock")
        finally:
            lease.step("tidy", lambda: None)

    shop.add_task("stock")
    shop.claim("stock").fail("none left")
    run(shop, handle)
    shop.retry("stock")
    shop.claim("stock").done(5)
    shop.retry("order")
    run(shop, handle)
    assert "--force" in shop.standing("order").error
    shop.retry("order", force=True)
    run(shop, handle)
    assert shop.result("order", timeout=0) == 5


def test_a_handler_that_resumes_from_saved_progress_need_not_reach_its_old_steps(shop):
    def handle(lease):
        for number in range(lease.last_checkpoint or 0, 3):
            lease.step(f"mail-{number}", lambda number=number: sent.append(number))
            lease.checkpoint(number + 1)
            lease.wait_for("settled", missing_ok=True)

    sent = []
    run(shop, handle)
    finish(shop, "settled")
    run(shop, handle)
    assert (shop.task("order").state, sent) == ("done", [0, 1, 2])


def test_a_step_that_another_steps_thread_made_is_not_missed(shop):
    def handle(lease):
        def fan_out():
            with ThreadPoolExecutor() as pool:
                pool.submit(lease.step, "inner", lambda: 1).result()

        lease.step("outer", fan_out)
        lease.wait_for("settled", missing_ok=True)
        lease.step("last", lambda: 1)

    run(shop, handle)
    finish(shop, "settled")
    assert run(shop, handle) == {"done": 1}


@pytest.mark.parametrize("safety", ["once", "idempotent"])
def test_an_approval_that_came_first_keeps_its_turn_through_a_backoff(shop, memory, safety):
    troubles = [TryAgain(30) if safety == "once" else TimeoutError()]

    def pay():
        if troubles:
            raise troubles.pop()
        return "paid"

    async def handle(lease):
        retry = None if safety == "once" else Retry(wait=30)
        paying = lease.step("pay", pay, safety=safety, retry=retry, approvers=[shop.identity])
        return await first_of(*map(asyncio.ensure_future, (paying, lease.pause("limit", 100))))

    run_async(memory, handle)
    shop.approve("order/pay")
    for _ in range(2):
        memory.advance(200)
        run_async(memory, handle)
    assert shop.result("order", timeout=0) == "paid"


def test_a_slow_branch_wins_its_race_on_a_replay_too(shop, memory, monkeypatch):
    monkeypatch.setattr(branches, "_PATIENT_TURNS", 5)
    winners = []

    async def handle(lease):
        async def late():
            await asyncio.sleep(0.1)
            await lease.step("late", lambda: None)
            has_finished.set()
            return "late"

        has_finished = asyncio.Event()
        arms = [*map(asyncio.ensure_future, (late(), lease.step("early", has_finished.wait)))]
        done, _ = await asyncio.wait(arms, return_when=asyncio.FIRST_COMPLETED)
        winners.append(done.pop().result())
        await asyncio.gather(*arms)
        await lease.pause("later", 100)

    run_async(memory, handle)
    memory.advance(101)
    run_async(memory, handle)
    assert winners == ["late", "late"]


@pytest.mark.parametrize("how", ["timeout", "wait_for"])
def test_a_timeout_of_asyncio_fires(shop, memory, how):
    async def handle(lease):
        waiting = lease.wait_for("never", missing_ok=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(0.1 if how == "timeout" else None):
                await asyncio.wait_for(waiting, None if how == "timeout" else 0.1)

    assert run_async(memory, handle) == {"done": 1}


def test_a_handler_that_stops_at_a_cancel_draws_no_finding(shop, memory):
    def handle(lease):
        shop.cancel("order")
        lease.sleep(60)

    run(shop, handle)
    assert verify(memory, strict=True).ok


def test_a_stopped_handlers_finally_block_cannot_fail_its_task(shop, memory):
    shop.add_task("other")
    shop.claim("other").fail("no")

    async def handle(lease):
        try:
            worker.stop()
            await asyncio.sleep(60)
        finally:
            await lease.wait_for("other")

    async def main():
        nonlocal worker
        async with AsyncClient(memory) as board:
            worker = AsyncWorker(board, {"order": handle}, grace=0)
            return await worker.run()

    worker = None
    assert asyncio.run(main()) == {"release": 1}


@pytest.mark.parametrize("safety", ["once", "idempotent"])
def test_old_code_finds_the_step_that_new_code_renamed(shop, safety):
    effects = []
    run(shop, order_of(effects, ("pay", {"was": "card", "safety": safety})))
    shop.once("settled", lambda: None)
    run(shop, order_of(effects, ("card", {"safety": safety})))
    assert (effects, shop.task("order").state) == (["pay"], "done")


@pytest.mark.slow
def test_old_code_finds_a_renamed_step_inside_another(shop):
    effects = []

    def deploy(name, **options):
        def handle(lease):
            def inner():
                lease.step(name, lambda: effects.append(name), **options)

            lease.step(f"around-{name}", inner, safety="idempotent")
            lease.wait_for("settled", missing_ok=True)

        return handle

    run(shop, deploy("pay", was="card"))
    shop.once("settled", int)
    run(shop, deploy("card"))
    assert (effects, shop.task("order").state) == (["pay"], "done")


@pytest.mark.slow
@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("new", [False, True])
def test_a_renamed_step_runs_once_whichever_code_calls_it_new(shop, old, new):
    effects = []
    run(shop, order_of(effects, ("pay", {"was": "card", "new": new})))
    shop.once("settled", int)
    run(shop, order_of(effects, ("card", {"new": old})))
    assert effects == ["pay"]
    if old:  # It may as well be other work, under a name that was given up.
        assert "renamed it to 'order/pay'" in shop.standing("order").error
        shop.resolve("order", "requeue")
        run(shop, order_of(effects, ("pay", {"was": "card"})))
    assert (effects, shop.task("order").state) == (["pay"], "done")


@pytest.mark.slow
@pytest.mark.parametrize("is_inner", [False, True])
def test_old_code_cannot_take_the_refusal_of_a_renamed_step_for_its_failure(shop, is_inner):
    effects = []

    def deploy(name, **options):
        def handle(lease):
            def pay():
                try:
                    lease.step(name, lambda: effects.append(name), new=True, **options)
                except Exception:
                    lease.step("invoice", lambda: effects.append("invoice"), new=True)

            lease.step(f"around-{name}", pay, safety="idempotent") if is_inner else pay()
            lease.wait_for("settled", missing_ok=True)

        return handle

    run(shop, deploy("pay", was="card"))
    shop.once("settled", int)
    run(shop, deploy("card"))
    assert (effects, shop.task("order").state) == (["pay"], "failed")
    assert "renamed it to 'order/pay'" in shop.standing("order").error
    shop.resolve("order", "requeue")
    run(shop, deploy("pay", was="card"))
    assert (effects, shop.task("order").state) == (["pay"], "done")


@pytest.mark.slow
def test_a_later_step_may_take_a_name_that_another_gave_up(shop):
    effects = []
    run(shop, order_of(effects, ("pay", {"was": "card"})))
    shop.once("settled", int)
    run(shop, order_of(effects, ("pay", {}), ("card", {"new": True})))
    assert (effects, shop.task("order").state) == (["pay", "card"], "done")


@pytest.mark.slow
def test_a_private_board_does_not_show_a_steps_old_name(board_file, connect):
    board, effects = connect(board_file), []
    board.init(private=True)
    board.add_task("order", safety="idempotent")
    run(board, order_of(effects, ("mail", {"was": "mail-ada@example.com"})))
    board.once("settled", int)
    run(board, order_of(effects, ("mail-ada@example.com", {})))
    assert (effects, board.task("order").state) == (["mail"], "done")
    assert "example.com" not in Path(board_file).read_text()


@pytest.mark.slow
def test_a_task_that_was_resolved_by_hand_is_not_taken_for_a_step(shop):
    effects = []
    shop.add_task("order/pay")
    shop.claim("order/pay")
    shop.resolve("order/pay", "done", force=True)
    run(shop, order_of(effects, ("pay", {})))
    assert "another purpose" in shop.standing("order").error


@pytest.mark.slow
def test_a_step_is_put_back_with_once(shop):
    shop.once("order/pay", lambda: "ch_1", input=5)
    run(shop, lambda lease: lease.step("pay", pytest.fail, input=5))
    assert shop.result("order", 0) == "ch_1"
