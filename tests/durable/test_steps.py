import asyncio
import threading
import time
from collections import Counter
from datetime import date

import pytest

from boardkit import (
    AsyncClient,
    AsyncWorker,
    IdConflict,
    Identity,
    InDoubt,
    LeaseLost,
    NewTask,
    NotPermitted,
    TaskFailed,
    Worker,
    current_lease,
    verify,
)
from boardkit.work.finish import end
from support.cli import eventually
from support.verdicts import entries, findings
from support.workers import got


@pytest.fixture
def board(board_file, connect):
    board = connect(board_file)
    board.add_task("order", input=9, safety="idempotent")
    return board


def never():
    pytest.fail("it ran")


def story(board, label):
    return [entry.kind for entry in board.read(task=label)]


def test_finished_steps_give_their_results_when_the_task_runs_again(board, work):
    effects = []

    def charge() -> date:
        effects.append((current_lease().task, current_lease().idempotency_key))
        return date(2026, 1, 2)

    async def fulfil(lease):
        charged = await got(lease.step("charge", charge, input=lease.input))
        assert current_lease() is lease
        if lease.attempt == 1:
            raise ConnectionError
        await got(lease.step("mail", charge))
        effects.append((lease.task, lease.idempotency_key))
        return charged.year

    assert work(board, fulfil, backoff=0) == {"fail": 1, "done": 1}
    assert [label for label, _ in effects] == ["order/charge", "order/mail", "order"]
    assert len({key for _, key in effects}) == 3
    assert (board.result("order"), board.task("order/charge").input) == (2026, 9)
    assert verify(board.url, strict=True).ok


def test_a_failed_once_step_is_not_tried_again_until_it_is_requeued(board, work):
    tries = []

    async def fulfil(lease):
        return await got(lease.step("charge", lambda: tries.append(1) or 1 / (len(tries) - 1)))

    assert (work(board, fulfil, backoff=0), tries) == ({"fail": 1}, [1])
    with pytest.raises(TaskFailed, match="order/charge"):
        board.result("order")
    board.resolve("order/charge", "requeue")
    board.resolve("order", "requeue")
    work(board, fulfil)
    assert board.result("order") == 1


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("charge", {}, "used twice"),
        ("x" * 200, {}, "Shorten"),
        ("", {}, "not empty"),
        ("ship", {"input": object()}, "cannot be stored"),
        ("ship", {"safety": "twice"}, "safety"),
        ("ship", {"approvers": ["nobody"]}, "nobody"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_mistake_gets_a_clear_error_and_nothing_runs_twice(board, work, name, options, words):
    effects = []

    async def fulfil(lease):
        await got(lease.step("charge", lambda: effects.append(1)))
        await got(lease.step(name, never, **options))

    work(board, fulfil, backoff=0)
    with pytest.raises(TaskFailed, match=words):
        board.result("order")
    assert (effects, len(board.tasks())) == ([1], 2)


def test_a_step_whose_value_cannot_be_stored_does_not_run_again(board, work):
    effects = []

    async def fulfil(lease):
        await got(lease.step("charge", lambda: effects.append(1) or object()))

    work(board, fulfil, backoff=0)
    with pytest.raises(TaskFailed, match="could not be stored"):
        board.result("order")
    assert (effects, board.task("order/charge").state) == ([1], "done")


def test_a_step_with_another_input_or_an_ordinary_tasks_label_is_a_conflict(board):
    board.add_task("order/ship")
    with board.claim("order") as lease:
        lease.step("charge", int, input=1)
        lease.release()
    with board.claim("order") as lease:
        with pytest.raises(IdConflict, match="another input"):
            lease.step("charge", never, input=2)
        with pytest.raises(IdConflict, match="another purpose"):
            lease.step("ship", never)


def test_a_step_needs_the_task_scope_and_is_resolved_by_its_maker_or_an_admin(
    board_file, connect, work
):
    admin, bo, cy = (connect(board_file, name) for name in ("admin", "bo", "cy"))
    admin.init(members=True)
    admin.grant(bo.identity, ["work"])
    admin.grant(cy.identity, ["work", "task"])
    admin.add_task("order", safety="idempotent", max_attempts=1)

    async def fulfil(lease):
        await got(lease.step("charge", lambda: 1 / 0))

    work(bo, fulfil)
    with pytest.raises(TaskFailed, match=r"NotPermitted.*task"):
        admin.result("order")
    admin.resolve("order", "requeue")
    work(cy, fulfil)
    with pytest.raises(NotPermitted):
        bo.resolve("order/charge", "requeue")
    cy.resolve("order/charge", "requeue")
    admin.resolve("order/charge", "done", result=5)


def test_a_pause_parks_the_task_and_counts_from_the_first_time(board, work):
    times = []

    async def handle(lease):
        times.append(time.time())
        await got(lease.pause("cool-off", 0.5))
        return "cool"

    assert work(board, handle) == {"release": 1, "done": 1}
    assert times[1] - times[0] >= 0.5
    assert story(board, "order") == ["task", "claim", "release", "claim", "done"]
    assert board.task("order").tries == 1
    assert verify(board.url, strict=True).ok


def test_a_long_pause_holds_no_worker_and_no_catch_all_stops_it(board, work):
    async def handle(lease):
        try:
            await got(lease.pause("a-day", 86400))
        except Exception:
            never()

    assert work(board, handle) == {"release": 1}
    assert (work(board, handle), board.claim("order"), board.tasks("ready")) == ({}, None, [])


def test_a_with_block_ends_quietly_when_its_task_is_parked(board):
    with board.claim("order") as lease:
        lease.pause("a-day", 86400)
        never()
    assert story(board, "order") == ["task", "claim", "release"]


def test_a_once_task_waits_in_place(board_file, connect, work):
    board, ada = connect(board_file, "bo"), connect(board_file)
    board.add_task("order")

    async def handle(lease):
        await got(lease.pause("cool-off", 0.2))
        threading.Timer(
            0.3, lambda: eventually(lambda: len(ada.tasks()) == 3) and approve()
        ).start()
        return await got(lease.step("ship", lambda: "shipped", approvers=[ada.identity]))

    def approve():
        ada.approve("order/ship")

    assert (work(board, handle), board.result("order")) == ({"done": 1}, "shipped")
    assert story(board, "order") == ["task", "claim", "done"]


@pytest.mark.parametrize("answer", ["approve", "deny"])
def test_a_step_waits_for_its_approver_and_nobody_else(board, connect, work, answer):
    ada, effects = connect(board.url, "approver"), []

    async def fulfil(lease):
        await got(lease.step("wire", lambda: effects.append(1), approvers=[ada.identity]))

    assert work(board, fulfil) == {"release": 1}
    with pytest.raises(NotPermitted, match="not an approver"):
        board.approve("order/wire")
    assert work(board, fulfil) == {}
    getattr(ada, answer)("order/wire", "checked")
    work(board, fulfil, backoff=0)
    if answer == "deny":
        with pytest.raises(TaskFailed, match="denied"):
            board.result("order")
    assert effects == [1] * (answer == "approve")
    assert verify(board.url, strict=True).ok


def test_an_approval_that_lands_just_before_the_release_wakes_the_task(quirky, connect):
    board, ada = connect(quirky.url, "bo"), connect(quirky.url)
    board.add_task("order", safety="idempotent")

    def approve_first(text, key):
        if " release " in text:
            del quirky.on_append
            ada.approve("order/wire")
        return quirky.commit(text, key)

    quirky.on_append = approve_first
    worker = Worker(board, lambda lease: lease.step("wire", int, approvers=[ada.identity]))
    assert worker.run(until_idle=True) == {"release": 1, "done": 1}


def test_a_task_waits_for_another_and_has_the_results_of_those_before_it(board_file, connect, work):
    board = connect(board_file)
    board.add_tasks([NewTask("n/1", 1), NewTask("n/2", 2)])
    board.add_task("sum", after=["n/1", "n/2"], safety="idempotent")

    async def number(lease):
        return lease.input

    async def total(lease):
        return sum(lease.results.values()) + await got(lease.wait_for("n/3", missing_ok=True))

    handlers = {"n/*": number, "sum": total}
    assert work(board, handlers) == {"done": 2, "release": 1}
    board.add_task("n/3", input=4)
    work(board, handlers)
    assert board.task("sum").result == 7


def test_a_wait_ends_when_a_task_before_the_awaited_one_fails(board, work):
    board.add_tasks([NewTask("first"), NewTask("second", after=["first"])])

    async def handle(lease):
        await got(lease.wait_for("second"))

    assert work(board, {"order": handle}) == {"release": 1}
    board.claim("first").fail("no disk")
    work(board, {"order": handle}, backoff=0)
    with pytest.raises(TaskFailed, match="no disk"):
        board.result("order", timeout=0)


def test_a_step_that_may_have_started_elsewhere_parks_its_task(board, work):
    board.add_task("order/charge", needs=["boardkit-run"])
    lease = board.claim("order/charge")
    # As a claim ends that a board has shown late, ahead of a rival.
    board._driver.run(end(board._session, lease._held, "fail", elsewhere=[lease.idempotency_key]))

    async def fulfil(lease):
        return await got(lease.step("charge", never))

    assert work(board, fulfil, backoff=0) == {"release": 1}
    board.resolve("order/charge", "done", result="found")
    work(board, fulfil)
    assert board.result("order") == "found"


def test_a_holder_that_has_lost_its_lease_starts_no_further_step(board, connect):
    bo = connect(board.url, "bo")
    with board.claim("order") as first:
        first.step("charge", lambda: "first")
        connect(board.url, board.identity).resolve("order", "requeue", force=True)
        with bo.claim("order") as second:
            with pytest.raises(LeaseLost):
                first.step("ship", never)
            assert second.step("charge", never) == "first"
            assert second.step("ship", lambda: "second") == "second"
        first.fail("lost")


def test_two_holders_of_one_task_never_both_run_a_step(board, connect, work):
    bo = connect(board.url, "bo")

    async def second_holder(lease):
        return await got(lease.step("charge", never))

    def charge():
        board.resolve("order", "requeue", force=True)
        with bo.claim("order") as second:
            second.step("charge", never)
        assert story(board, "order")[-1] == "release"
        return "first"

    with board.claim("order") as first:
        first.step("charge", charge)
        first.fail("lost")
    assert (work(bo, second_holder), board.result("order")) == ({"done": 1}, "first")


def test_a_once_task_and_its_steps_outlast_an_outage(quirky, connect):
    board, quirky.retry_after = connect(quirky.url), 60
    connect(quirky.url).add_task("order")

    def outage():
        quirky.down = True
        threading.Timer(0.3, setattr, (quirky, "down", False)).start()
        return 1

    def fulfil(lease):
        return lease.step("charge", outage) + outage() + lease.step("ship", lambda: 1)

    assert Worker(board, fulfil).run(until_idle=True) == {"done": 1}
    assert (board.result("order"), findings(quirky.url)) == (3, {})


def test_a_step_that_was_claimed_in_an_outage_and_never_began_is_handed_back(quirky, connect):
    board, quirky.retry_after = connect(quirky.url), 60
    connect(quirky.url).add_task("order", safety="idempotent")

    def commit_and_go_down(text, key):
        quirky.commit(text, key)
        quirky.down = " claim " in text
        return 204

    with board.claim("order", lease=1) as lease:
        quirky.on_append = commit_and_go_down
        with pytest.raises(LeaseLost):
            lease.step("charge", never)
        del quirky.on_append
        quirky.down = False
    eventually(lambda: story(board, "order/charge") == ["task", "claim", "release"], 20)


def test_a_stopping_async_worker_lets_a_once_step_finish_and_hands_back_the_rest(board):
    board.add_task("report", safety="idempotent")

    async def main():
        both_began, effects = asyncio.Barrier(3), []

        async def slowly(seconds):
            await both_began.wait()
            await asyncio.sleep(seconds)
            effects.append(current_lease().task)

        async def fulfil(lease):
            await lease.step("charge", lambda: slowly(0.3))
            await lease.step("ship", never)

        async def report(lease):
            await lease.step("add-up", lambda: slowly(600), safety="idempotent")

        async with AsyncClient(board.url, board.identity) as twin:
            worker = AsyncWorker(twin, {"order": fulfil, "report": report}, concurrency=2, grace=0)
            working = asyncio.create_task(worker.run())
            await both_began.wait()
            worker.stop()
            return await working, effects

    assert asyncio.run(main()) == ({"release": 2}, ["order/charge"])
    assert {task.label: (task.state, task.tries) for task in board.tasks()} == {
        "order": ("queued", 0),
        "order/charge": ("done", 1),
        "report": ("queued", 0),
        "report/add-up": ("queued", 0),
    }


def test_a_tasks_time_limit_holds_for_its_steps(board, work):
    async def fulfil(lease):
        await got(lease.step("charge", lambda: current_lease().sleep(600)))

    work(board, fulfil, time_limit=0.5, backoff=0)
    with pytest.raises(InDoubt, match="time limit"):
        board.result("order/charge")


def test_steps_that_run_together_park_only_when_all_must_wait(board):
    ada, effects = Identity.generate("ada"), Counter()

    async def slowly():
        await asyncio.sleep(0.3)
        effects["pack"] += 1

    async def fulfil(lease):
        async with asyncio.TaskGroup() as group:
            group.create_task(lease.step("pack", slowly))
            group.create_task(lease.step("wire", never, approvers=[ada]))
            group.create_task(lease.pause("cool-off", 86400))

    async def main():
        async with AsyncClient(board.url, board.identity) as twin:
            return await AsyncWorker(twin, fulfil).run(until_idle=True)

    assert (asyncio.run(main()), effects) == ({"release": 1}, {"pack": 1})
    [release] = entries(board.url, "release")
    assert set(release.body["wakes_on"]) == {"order/wire", "order/cool-off"}
    assert release.body["not_before"][:16] == board.task("order/cool-off").not_before[:16]


def test_a_step_may_have_steps_and_pauses_of_its_own(board):
    def ship():
        current_lease().pause("wait", 0.2)
        return current_lease().step("label", lambda: "printed")

    worker = Worker(board, lambda lease: lease.step("ship", ship, safety="idempotent"))
    assert worker.run(until_idle=True) == {"release": 1, "done": 1}
    assert board.result("order") == board.result("order/ship/label") == "printed"


def test_a_step_does_not_start_if_the_lease_was_lost_during_its_claim(quirky, connect):
    board = connect(quirky.url)
    admin = connect(quirky.url, board.identity)
    board.add_task("order", safety="idempotent")

    def requeue_first(text, key):
        if " claim " in text:
            del quirky.on_append
            admin.resolve("order", "requeue", force=True)
        return quirky.commit(text, key)

    with board.claim("order") as lease:
        quirky.on_append = requeue_first
        with pytest.raises(LeaseLost):
            lease.step("ship", lambda: pytest.fail("it ran"))
        lease.fail("lost")
    assert (board.task("order/ship").state, board.task("order/ship").attempt) == ("queued", 1)
