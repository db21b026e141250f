import asyncio
import inspect
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from functools import partial
from uuid import UUID

import pytest
from pydantic import BaseModel

from boardkit import (
    AsyncClient,
    BoardkitError,
    IdConflict,
    InDoubt,
    InvalidInput,
    ResultLost,
    TaskFailed,
    TimedOut,
    Worker,
    current_lease,
    verify,
)
from support.cli import eventually
from support.verdicts import entries, findings
from support.workers import run_script


@pytest.fixture(params=["Client", "AsyncClient"])
def once(request, board):
    def awaited(*arguments, **options):
        async def main():
            async with AsyncClient(board.url, board.identity) as twin:
                return await twin.once(*arguments, **options)

        return asyncio.run(main())

    return board.once if request.param == "Client" else awaited


def never():
    pytest.fail("it ran")


def test_one_of_many_callers_runs_it_and_all_get_its_value(board_url, connect):
    connect(board_url).init()
    runs = []

    def call(name):
        return connect(board_url, name).once("invoice/7", lambda: runs.append(name) or name)

    with ThreadPoolExecutor(8) as pool:
        values = set(pool.map(call, "abcdefgh"))
    assert [*values] == runs == [call("late")]
    assert verify(board_url, strict=True).ok


def test_async_callers_on_one_client_share_one_run(board):
    runs = []

    async def send():
        runs.append(current_lease().task)
        await asyncio.sleep(0.05)
        return len(runs)

    async def main():
        async with AsyncClient(board.url, board.identity) as twin:
            return await asyncio.gather(*(twin.once("t", send) for _ in range(10)))

    assert (asyncio.run(main()), runs) == ([1] * 10, ["t"])


class Empty(Exception):
    def __len__(self):
        return 0


@pytest.mark.parametrize("error", [KeyError("no card"), Empty("no card"), SystemExit("no card")])
def test_its_caller_gets_the_exception_and_the_others_task_failed(once, error):
    def pay():
        raise error

    with pytest.raises(type(error)) as raised:
        once("pay", pay)
    assert raised.value is error
    with pytest.raises(TaskFailed, match="no card"):
        once("pay", never)


def test_an_outage_does_not_hide_the_functions_exception(quirky, connect):
    board, quirky.retry_after = connect(quirky.url), 60
    connect(quirky.url).init()

    def pay():
        quirky.down = True
        raise KeyError("no card")

    with pytest.raises(KeyError):
        board.once("pay", pay)
    quirky.down = False
    with pytest.raises(TaskFailed, match="no card"):
        board.once("pay", never)


def test_an_idempotent_function_that_failed_runs_again_for_the_next_caller(once):
    with pytest.raises(ZeroDivisionError):
        once("t", lambda: 1 / 0, safety="idempotent")
    assert once("t", lambda: current_lease().attempt, safety="idempotent") == 2


def test_other_terms_under_one_label_are_a_conflict(once, board):
    assert once("t", lambda: "sent", input={"a": 1, "b": {2, 3}}) == "sent"
    assert once("t", never, input={"b": {3, 2}, "a": 1}) == "sent"
    for other in ({"input": {"a": 2}}, {}):
        with pytest.raises(IdConflict, match="another input"):
            once("t", never, **other)
    once("u", int)
    for other in ({"safety": "idempotent"}, {"approvers": ["nobody"]}):
        assert once("u", never, **other) == 0
    board.add_task("v", safety="idempotent")
    with pytest.raises(IdConflict, match="another safety"):
        once("v", never)
    with pytest.raises(IdConflict, match="another approver"):
        once("v", never, safety="idempotent", approvers=[board.identity])


def test_a_holder_that_was_killed_leaves_doubt_until_somebody_resolves_it(once, board):
    code = """
        import os, sys, boardkit
        boardkit.Client(sys.argv[1]).once("pay", lambda: os.kill(os.getpid(), 9), lease=1)
    """
    run_script(code, board.url, exits=-9)
    with pytest.raises(InDoubt, match="has no receipt"):
        once("pay", never)
    board.resolve("pay", "done", result={"on": date(2026, 1, 2)}, force=True)
    assert once("pay", never) == {"on": "2026-01-02"}


def test_a_caller_with_a_timeout_stops_waiting_for_a_live_holder(once, board, connect):
    def meanwhile():
        with ThreadPoolExecutor() as pool, pytest.raises(TimedOut, match="still running"):
            pool.submit(once, "t", never, timeout=0.1).result()

    connect(board.url, "bo").once("t", meanwhile)


def test_it_never_opens_a_board(board_file, connect):
    with pytest.raises(BoardkitError, match=r"no file|init"):
        connect(board_file).once("t", never)
    assert not os.path.exists(board_file)


def test_no_worker_takes_its_task(board):
    with pytest.raises(ZeroDivisionError):
        board.once("t", lambda: 1 / 0, safety="idempotent")
    assert Worker(board, print, backoff=0).run(until_idle=True) == {}


def test_it_waits_for_an_approval_and_a_denial_is_a_failure(once, board, connect):
    ada = connect(board.url, "approver")
    for label in ("wire", "gift"):
        with pytest.raises(TimedOut, match="is waiting for approval"):
            once(label, never, approvers=[ada.identity], timeout=0)
    threading.Timer(0.1, ada.approve, ["wire"]).start()
    assert once("wire", lambda: "sent", approvers=[ada.identity]) == "sent"
    ada.deny("gift", "too much")
    with pytest.raises(TaskFailed, match=r"denied by .*approver.*too much"):
        once("gift", never, approvers=[ada.identity])
    assert verify(board.url, strict=True).ok


def generator():
    yield


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (("t", "not a function"), {}, "must be a function"),
        (("t", generator), {}, "generator"),
        (("t", partial(generator)), {}, "generator"),
        (("", never), {}, "task"),
        ((None, never), {}, "task"),
        (("x" * 300, never), {}, "task"),
        (("t", never), {"input": object()}, "input cannot be stored"),
        (("t", never), {"input": float("nan")}, "input cannot be stored"),
        (("t", never), {"safety": "twice"}, "safety"),
        (("t", never), {"lease": 0}, "lease"),
        (("t", never), {"timeout": "soon"}, "timeout"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(once, board, arguments, options, words):
    with pytest.raises(InvalidInput, match=words):
        once(*arguments, **options)
    assert board.tasks() == []


def test_a_call_that_would_wait_for_itself_is_refused(board, tmp_path, connect):
    with pytest.raises(InvalidInput, match="wait for itself"):
        board.once("a", lambda: board.once("b", lambda: board.once("a", never)))
    elsewhere = connect(tmp_path / "other.txt")
    elsewhere.init()
    assert board.once("c", lambda: elsewhere.once("c", lambda: 7)) == 7


def test_there_is_no_current_lease_outside(board):
    board.once("t", int)
    with pytest.raises(InvalidInput, match="no lease here"):
        current_lease()


def test_a_result_that_cannot_be_stored_is_lost_but_the_work_is_done(once, board):
    assert type(once("t", object)) is object
    with pytest.raises(ResultLost, match="Do not run it again"):
        once("t", never)
    assert board.task("t").state == "done"


@pytest.mark.parametrize("turns", range(0, 40, 2))
def test_cancelling_it_at_any_point_never_leaves_doubt_or_fails_finished_work(board, turns):
    ran = []

    async def main():
        async with AsyncClient(board.url, board.identity) as twin:
            calling = asyncio.create_task(twin.once("t", lambda: ran.append(1)))
            await asyncio.sleep(turns / 4000)
            calling.cancel()
            await asyncio.wait([calling])

    asyncio.run(main())
    board.once("t", lambda: ran.append(2), timeout=0)
    assert len(ran) == 1


def test_a_function_that_returns_as_its_caller_is_cancelled_is_done(board):
    async def main():
        async with AsyncClient(board.url, board.identity) as twin:

            async def send():
                asyncio.get_running_loop().call_soon(calling.cancel)
                return "sent"

            calling = asyncio.create_task(twin.once("t", send))
            with pytest.raises(asyncio.CancelledError):
                await calling

    asyncio.run(main())
    assert board.result("t", timeout=0) == "sent"


class Currency(Enum):
    EURO = "EUR"


class Payee(BaseModel):
    name: str
    tags: set[str] = set()
    since: date | None = None


@dataclass
class Refund:
    amount: Decimal
    currency: Currency
    to: list[Payee]


PAYEE = Payee(name="Ada", tags={"a", "b", "c"}, since=date(2026, 1, 2))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Refund, Refund(Decimal("1.10"), Currency.EURO, [PAYEE])),
        (Payee, PAYEE),
        (Payee | None, PAYEE),
        ("list[Payee]", [PAYEE]),
        (datetime, datetime(2026, 1, 2, 3, 4, 5, 6, UTC)),
        (Decimal, Decimal("0.10")),
        (bytes, b"\x00\xff"),
        (set[int], {1, 2, 3}),
        (frozenset[date], frozenset({date(2026, 1, 2)})),
        (tuple[int, str], (1, "a")),
        (dict[int, Decimal], {2: Decimal(1), 1: Decimal(2)}),
        (dict[date, int], {date(2026, 1, 2): 1}),
        (UUID, UUID(int=7)),
        (None, None),
    ],
)
def test_a_value_is_rebuilt_by_the_return_annotation(board, connect, annotation, value):
    def make(given):
        return given

    make.__annotations__["return"] = annotation
    for client in (board, connect(board.url, "later")):
        result = client.once_per("t")(make)(value)
        assert (type(result), result) == (type(value), value)


def test_a_set_that_has_no_order_can_be_a_result_but_not_an_argument(board):
    def make(tags) -> set[int | str]:
        return {1, "a"}

    assert board.once_per("t")(make)(None) == {1, "a"}
    with pytest.raises(InvalidInput, match="argument 'tags' cannot be stored"):
        board.once_per("u")(make)({1, "a"})


def test_the_first_caller_gets_what_a_later_one_would(once):
    mine = {"pair": (1, 2), 3: b"abc"}
    first = once("t", lambda: mine)
    assert first == {"pair": [1, 2], "3": "YWJj"}
    first["pair"].append("changed")
    assert once("t", never) == {"pair": [1, 2], "3": "YWJj"}


def test_a_value_that_does_not_fit_its_annotation_is_still_returned(once):
    class Send:
        def __call__(self) -> "date":
            return "tomorrow"

    assert once("t", Send()) == once("t", Send()) == "tomorrow"


def test_once_per_takes_the_label_and_the_input_from_the_arguments(board):
    keys = []

    def refund(ctx, order: str, cents: int = 5, *, note: str = "") -> int:
        """Send it back."""
        keys.append(current_lease().idempotency_key)
        return cents

    guarded = board.once_per("refund/{order}", ignore=["ctx"])(refund)
    assert inspect.signature(guarded) == inspect.signature(refund)
    assert (guarded.__name__, guarded.__doc__) == ("refund", "Send it back.")
    assert guarded(object(), "a") == guarded(None, cents=5, order="a") == 5
    assert guarded(None, "b", 7) == 7
    with pytest.raises(IdConflict):
        guarded(None, "a", 6)
    assert len(set(keys)) == len(keys) == 2
    stored = board.task("refund/a").input
    assert (list(stored.pop("(digests)")), stored) == (["cents", "note"], {"order": "a"})
    assert board.task("refund/b").result == 7


def test_once_per_keeps_an_async_function_async_with_either_client(board):
    runs = []

    async def send(to: str) -> date:
        runs.append(to)
        return date(2026, 1, 2)

    async def main():
        async with AsyncClient(board.url, board.identity) as twin:
            guarded = [each.once_per("mail/{to}")(send) for each in (board, twin)]
            assert all(map(inspect.iscoroutinefunction, guarded))
            return await asyncio.gather(*(each("ada") for each in guarded))

    assert (asyncio.run(main()), runs) == ([date(2026, 1, 2)] * 2, ["ada"])


def test_once_per_works_on_a_method(board):
    class Bank:
        name = "north"

        @board.once_per("{self.name}/{order[id]:03}", ignore="self")
        def refund(self, order):
            return order["id"]

    assert Bank().refund({"id": 7}) == board.result("north/007") == 7


def test_once_per_names_what_it_cannot_use_before_anything_runs(board):
    def refund(ctx, order):
        never()

    for template, ignore, words in [("r/{id}", (), "'id'"), ("r/{order}", ["cxt"], "'cxt'")]:
        with pytest.raises(InvalidInput, match=words):
            board.once_per(template, ignore=ignore)(refund)
    with pytest.raises(InvalidInput, match="template"):
        board.once_per(refund)
    with pytest.raises(InvalidInput, match=r"argument 'ctx' cannot be stored.*ignore"):
        board.once_per("r/{order}")(refund)(threading.Lock(), 7)
    # Each of these would give another label in another process.
    for template, order in [("r/{ctx}", 7), ("r/{ctx!r}", 7), ("r/{order}", {"a", "b"})]:
        with pytest.raises(InvalidInput, match="no lasting text"):
            board.once_per(template, ignore=["ctx"])(refund)(object(), order)
    with pytest.raises(InvalidInput, match="no attribute 'id'"):
        board.once_per("r/{order.id}")(refund)(None, 7)
    assert board.tasks() == []


@pytest.mark.slow
def test_arguments_compare_equal_whatever_the_hash_seed(board):
    code = """
        import sys, boardkit, pydantic
        class Order(pydantic.BaseModel):
            tags: set[str]
        @boardkit.Client(sys.argv[1]).once_per("t")
        def send(order, tags):
            print("ran")
        send(Order(tags=set("abcdefg")), set("abcdefg"))
    """
    seeds = [os.environ | {"PYTHONHASHSEED": seed} for seed in "12"]
    assert [run_script(code, board.url, env=each)[0] for each in seeds] == ["ran\n", ""]


def test_a_tool_tells_a_model_of_trouble_in_words(board, connect):
    ada = connect(board.url, "approver")

    def pay(order: str, cents: int) -> int:
        return 100 // cents

    tool = board.once_per("pay/{order}", as_tool=True, lease=1)(pay)
    careful = board.once_per("big/{order}", as_tool=True, approvers=[ada.identity])(pay)
    assert tool("a", 5) == 20
    assert careful("a", 5).startswith("Waiting for approval")
    ada.deny("big/a")
    board.add_task("pay/lost", input={"order": "lost", "cents": 5})
    ada.claim("pay/lost", lease=1)
    eventually(lambda: board.tasks("in-doubt"))
    texts = [tool("a", 6), tool("b", 0), tool("b", 0), careful("a", 5), tool("lost", 5)]
    kinds = ["Conflict", "Failed", "Failed", "Denied", "In doubt"]
    assert [text.partition(":")[0] for text in texts] == kinds
    assert all("Do not call this tool again" in text for text in texts)
    assert inspect.signature(tool).return_annotation == int | str
    assert len(entries(board.url, "claim")) == 3
    assert "repeated-execution" not in findings(board.url)
