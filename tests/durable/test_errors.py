"""What a handler is told of a step that fails, and how work is tried again."""

import asyncio
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import pytest

from boardkit import (
    AsyncClient,
    FinalFailure,
    InDoubt,
    InvalidInput,
    Refused,
    ResultLost,
    Retry,
    TaskFailed,
    TryAgain,
    Worker,
    verify,
)
from boardkit.format.times import parse_time
from boardkit.work.finish import end
from support.workers import got


class Declined(LookupError):
    def __init__(self, code, *, retry):
        super().__init__(f"card\nclosed ({code})")
        self.code = code


class Sealed(ValueError):
    def __init_subclass__(cls):
        raise TypeError


def raising(error):
    def fail():
        raise error

    return fail


def failing(times, error):
    calls = []

    def call():
        calls.append(1)
        if len(calls) <= times:
            raise error
        return len(calls)

    return call


def run(shop, handler):
    return Worker(shop, {"order": handler}, backoff=0).run(until_idle=True)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (Declined(51, retry=False), Declined),
        (FileNotFoundError(2, "gone"), FileNotFoundError),
        (Sealed("no"), ValueError),
        (InvalidInput("ours"), ValueError),
        (StopIteration("end"), TaskFailed),
        (FinalFailure("no"), TaskFailed),
    ],
    ids=repr,
)
def test_the_first_run_is_told_just_what_a_replay_is(shop, memory, error, kind):
    told, copies = [], []

    def handle(lease):
        try:
            lease.step("card", raising(error))
        except kind as failure:
            told.append((isinstance(failure, TaskFailed), str(failure), vars(failure)))
            copies.append(pickle.loads(pickle.dumps(failure)))
        lease.pause("a-week", 7 * 86400)

    assert run(shop, handle) == {"release": 1}
    memory.advance(7 * 86400 + 1)
    assert run(shop, handle) == {"done": 1}
    assert list(map(type, copies)) == [TaskFailed] * 2
    assert told == [(True, str(error), {})] * 2
    assert verify(memory, strict=True).ok


def test_an_error_keeps_its_kind_through_nested_steps_and_for_later_callers(shop):
    def handle(lease):
        with pytest.raises(Declined, match=r"^card\nclosed"):
            lease.step(
                "pay",
                lambda: lease.step("card", raising(Declined(5, retry=0))),
                safety="idempotent",
            )

    assert run(shop, handle) == {"done": 1}
    assert shop.task("order/pay").attempt == 1
    with pytest.raises(Declined) as raised:
        shop.once("order/card", print)
    assert not hasattr(raised.value, "code")


@pytest.mark.parametrize(
    "types", [["this.Error", "ValueError"], ["builtins.SystemExit", "ValueError"]]
)
def test_board_text_imports_nothing_and_raises_only_exceptions(shop, types):
    shop.add_task("t")
    lease = shop.claim("t")
    shop._driver.run(end(shop._session, lease._held, "fail", error="\x1b[2J", error_types=types))
    with pytest.raises(ValueError, match=r"\\x1b"):
        shop.once("t", print)
    assert "this" not in sys.modules


def test_a_movable_step_retries_by_itself_with_none_of_its_tasks_attempts(board, work):
    steps = {name: failing(2, ConnectionError()) for name in "abc"}
    board.add_task("order", safety="idempotent", max_attempts=1)

    async def handle(lease):
        options = {"safety": "idempotent", "retry": Retry(wait=0.01)}
        return [await got(lease.step(name, each, **options)) for name, each in steps.items()]

    assert (work(board, handle), board.result("order")) == ({"done": 1}, [3, 3, 3])


def test_a_long_backoff_doubles_parks_the_task_and_binds_every_worker(shop, memory):
    pay, retry = failing(9, TimeoutError()), Retry(4, wait=100, max_wait=300, on=[TimeoutError])

    def handle(lease):
        lease.step("pay", pay, safety="idempotent", retry=retry)

    for _ in range(3):
        assert run(shop, handle) == {"release": 1}
        assert (shop.claim("order/pay"), shop.standing("order/pay").status) == (None, "waiting")
        memory.advance(301)
    assert run(shop, handle) == {"fail": 1}
    fails = [each for each in shop.read(kind="fail") if "not_before" in each.body]
    waits = [(parse_time(each.body["not_before"]) - each.at_ms) / 1000 for each in fails]
    assert waits == [
        pytest.approx(112, abs=14),
        pytest.approx(225, abs=26),
        pytest.approx(300, abs=1),
    ]


def test_an_error_that_is_not_listed_is_final(shop):
    retry = Retry(on=TimeoutError)
    run(
        shop, lambda lease: lease.step("pay", raising(KeyError()), safety="idempotent", retry=retry)
    )
    assert [(each.state, each.attempt) for each in shop.tasks()] == [("failed", 1)] * 2


def test_a_workers_backoff_is_in_its_fail(shop):
    worker = Worker(shop, lambda _: worker.stop() or 1 / 0, backoff=30)
    worker.run()
    assert (shop.claim("order"), shop.standing("order").why.code) == (None, "parked")


def test_a_once_function_retries_in_its_callers_call(shop):
    options = {"safety": "idempotent", "retry": Retry(wait=0.01)}
    assert shop.once("t", failing(2, ConnectionError()), **options) == 3
    with pytest.raises(ConnectionError) as raised:
        shop.once_per("u", **options)(failing(3, error := ConnectionError()))()
    assert raised.value is error
    with pytest.raises(TaskFailed):
        shop.once("u", print, input={}, **options)


def test_with_no_retry_each_new_caller_has_another_go(shop):
    sync = failing(5, ConnectionError())
    for _ in range(5):
        with pytest.raises(ConnectionError):
            shop.once("t", sync, safety="idempotent")
    assert shop.once("t", sync, safety="idempotent") == 6


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda shop: shop.once("t", print, retry=Retry()), "could then run twice"),
        (lambda shop: shop.once_per("t", safety="idempotent", retry=3), "takes a Retry"),
        (lambda shop: shop.claim("order").step("s", print, retry=Retry()), "TryAgain"),
        (lambda _: Retry(attempts=0), "attempts"),
        (lambda _: Retry(wait=float("nan")), "wait"),
        (lambda _: Retry(on=["TimeoutError"]), "exception classes"),
        (lambda _: TryAgain("soon"), "seconds"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(shop, mistake, words):
    with pytest.raises(InvalidInput, match=words):
        mistake(shop)
    assert len(shop.tasks()) == 1


@pytest.mark.parametrize("safety", ["once", "idempotent"])
def test_try_again_uses_no_attempt_and_ends_only_the_innermost_claim(board, work, safety):
    board.add_task("order", safety=safety, max_attempts=1)
    begin, pay = (failing(4, TryAgain(0.01)) for _ in range(2))

    async def handle(lease):
        return begin(), await got(lease.step("pay", pay, safety=safety))

    assert (work(board, handle), board.result("order")) == ({"release": 4, "done": 1}, [5, 5])
    assert board.once("t", failing(4, TryAgain(0)), safety=safety) == 5
    assert (verify(board.url, strict=True).ok, board.standing("order/pay").status) == (True, "done")


def test_try_again_ends_a_with_block_quietly(shop):
    with shop.claim("order"):
        raise TryAgain(after=60)
    assert shop.standing("order").why.code == "parked"


def test_from_a_child_task_of_once_work_try_again_is_a_failure(shop, memory):
    async def refuse():
        raise TryAgain(0)

    async def both():
        await asyncio.gather(asyncio.sleep(0), refuse())

    async def main():
        async with AsyncClient(memory) as board:
            await board.once("t", both)

    with pytest.raises(FinalFailure, match="child task"):
        asyncio.run(main())
    assert (shop.task("t").state, shop.task("t").attempt) == ("failed", 1)


def test_work_that_is_cut_off_is_in_doubt(shop, memory):
    async def main():
        async with AsyncClient(memory) as board:
            calling = asyncio.create_task(
                board.once("t", lambda: calling.cancel() and asyncio.sleep(9))
            )
            await asyncio.wait([calling])

    def exit_by_signal():
        earlier = signal.signal(signal.SIGUSR1, lambda _, frame: sys.exit(1))
        try:
            signal.raise_signal(signal.SIGUSR1)
        finally:
            signal.signal(signal.SIGUSR1, earlier)

    asyncio.run(main())
    for label, function in [("u", raising(KeyboardInterrupt())), ("v", exit_by_signal)]:
        with pytest.raises((KeyboardInterrupt, SystemExit)):
            shop.once(label, function)
    for label in "tuv":
        with pytest.raises(InDoubt):
            shop.once(label, print)


def test_a_step_whose_failure_was_caught_is_requeued_only_by_force(shop, memory):
    card, paid = failing(1, KeyError()), []

    def handle(lease):
        try:
            lease.step("card", lambda: paid.append(card()))
        except KeyError:
            lease.step("voucher", lambda: paid.append("voucher"))
        lease.pause("a-day", 86400)
        lease.step("mail", int)

    run(shop, handle)
    assert shop.standing("order/card").why.remedies == ()
    with pytest.raises(Refused, match=r"has gone on.*--force"):
        shop.resolve("order/card", "requeue")
    shop.resolve("order/card", "requeue", force=True)
    memory.advance(86401)
    assert (run(shop, handle), paid) == ({"done": 1}, ["voucher", 2])


async def in_a_child(function):
    async def child():
        function()

    await asyncio.gather(child())


@pytest.mark.parametrize(
    "through",
    [
        lambda send: ThreadPoolExecutor().submit(send).result(),
        lambda send: asyncio.run(in_a_child(send)),
    ],
)
def test_from_a_thread_or_an_inner_loop_try_again_is_a_failure_too(shop, through):
    sent = []

    def send():
        sent.append(1)
        if len(sent) == 1:
            raise TryAgain(0)

    with pytest.raises(FinalFailure, match="child task or thread"):
        shop.once("mail", lambda: through(send))
    assert sent == [1]


@pytest.mark.parametrize("is_cut_off", [True, False])
def test_a_step_whose_inner_call_has_no_known_outcome_is_in_doubt(shop, is_cut_off):
    shop.add_task("charge", needs=["boardkit-run"])
    other = shop.claim("charge")
    if is_cut_off:
        with pytest.raises(KeyboardInterrupt), other:
            raise KeyboardInterrupt
    with shop.claim("order") as lease:
        try:
            lease.step("card", lambda: shop.once("charge", print, timeout=0))
        except TaskFailed:
            pytest.fail("the fallback would pay too")
    assert shop.standing("order/card").why.code == "in-doubt"


def test_a_caught_step_cannot_be_cancelled_into_another_error(shop):
    with shop.claim("order") as lease:
        with pytest.raises(ZeroDivisionError):
            lease.step("card", lambda: 1 / 0)
        lease.pause("later", 100)
    with pytest.raises(Refused, match="gone on"):
        shop.cancel("order/card")


def test_a_result_by_hand_that_does_not_fit_says_how_to_go_on(shop):
    def pay() -> Decimal:
        raise KeyboardInterrupt

    with suppress(KeyboardInterrupt), shop.claim("order") as lease:
        lease.step("pay", pay)
    shop.resolve("order/pay", "done", result=["ch_1"])
    with pytest.raises(ResultLost, match="given by hand"), shop.claim("order") as lease:
        lease.step("pay", pay)
    assert shop.standing("order").why.remedies[0].when == "once the handler is corrected"
