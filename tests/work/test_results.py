"""The log says what happened, and a wait for it ends."""

import asyncio
import threading
from concurrent.futures import Future
from functools import partial

import pytest

from boardkit import (
    AsyncClient,
    AsyncWorker,
    InvalidInput,
    NewTask,
    NoSuchTask,
    TaskFailed,
    TimedOut,
    Worker,
)
from support.cli import eventually
from support.verdicts import findings


@pytest.fixture
def board(board_file, connect):
    board = connect(board_file)
    board.add_task("t", input={"rows": [1]}, safety="idempotent")
    return board


def generator(lease):
    yield


async def async_generator(lease):
    yield


class CallableGenerator:
    def __call__(self, lease):
        yield


@pytest.mark.parametrize("kind", [Worker, AsyncWorker])
@pytest.mark.parametrize(
    "handler", [generator, async_generator, partial(generator), CallableGenerator(), "handle"]
)
def test_a_handler_that_would_not_run_is_refused_before_any_claim(board, kind, handler):
    client = board if kind is Worker else AsyncClient(board.url, board.identity)
    with pytest.raises(InvalidInput, match=r"generator|must be a function"):
        kind(client, handler)


@pytest.mark.parametrize(
    "lazy",
    [generator, async_generator, lambda _: map(print, "a"), lambda _: Future()],
    ids=["generator", "async generator", "map", "future"],
)
def test_work_that_is_handed_back_undone_is_not_done(board, work, lazy):
    async def handle(lease):
        return lazy(lease)

    assert work(board, handle) == {"fail": 1}
    with pytest.raises(TaskFailed, match="without doing its work"):
        board.result("t")


def test_a_blocking_worker_does_not_take_a_coroutine_for_a_result(board):
    assert Worker(board, lambda lease: asyncio.sleep(0)).run(until_idle=True) == {"fail": 1}


class Exits(dict):
    def items(self):
        raise SystemExit


class BadModel:
    def model_dump(self, **options):
        raise RuntimeError("no")


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def circular():
    value = []
    value.append(value)
    return value


UNSTORABLE = {
    "50 MB": lambda: "x" * 50_000_000,
    "NaN": lambda: {"mean": float("nan")},
    "an object": object,
    "a lone surrogate": lambda: "\ud800",
    "a huge number": lambda: 10**5000,
    "deep": lambda: nested(5000),
    "circular": circular,
    "a model that raises": BadModel,
    "a mapping that exits": lambda: Exits(a=object()),
}


@pytest.mark.parametrize(
    "name", [pytest.param(e, marks=[pytest.mark.slow] * (e == "50 MB")) for e in UNSTORABLE]
)
def test_a_result_that_cannot_be_stored_is_done_and_says_so(board, work, name):
    if name == "50 MB" and board._session.replica.opening.store:
        pytest.skip("a store takes that")

    async def handle(lease):
        return UNSTORABLE[name]()

    assert work(board, handle) == {"done": 1}
    assert board.read(last=1)[0].body["result_error"]
    with pytest.raises(TaskFailed, match="is done, but its result could not be stored"):
        board.result("t")
    assert findings(board.url) == {}


@pytest.mark.parametrize("by_label", [False, True])
def test_finishing_with_such_a_result_is_no_failure(board, by_label):
    board.add_task("next", after=["t"])
    with board.claim("t") as lease:
        board.done("t", object()) if by_label else lease.done(object())
    assert board.task("t").state == "done"
    with pytest.raises(TaskFailed, match="could not be stored"):
        print(board.claim("next").results)


def scribble(value):
    """Change every list and dict that can be reached from the value."""
    if isinstance(value, dict | list):
        for each in list(value.values() if isinstance(value, dict) else value):
            scribble(each)
        value.clear()
    elif hasattr(value, "__dataclass_fields__"):
        scribble([getattr(value, name) for name in value.__dataclass_fields__])


WAYS_TO_GET = {
    "result": lambda board, lease: board.result("sum"),
    "read": lambda board, lease: board.read(),
    "follow": lambda board, lease: next(e for e in board.follow() if e.kind == "done"),
    "task": lambda board, lease: [board.task("sum"), board.task("t")],
    "tasks": lambda board, lease: board.tasks(),
    "renew": lambda board, lease: board.renew("t"),
    "input": lambda board, lease: lease.input,
    "last_checkpoint": lambda board, lease: lease.last_checkpoint,
}


@pytest.mark.parametrize("way", WAYS_TO_GET)
def test_a_caller_gets_copies(board, connect, way):
    given = {"amounts": [1]}
    board.add_task("sum", input=given)
    board.claim("sum").done(given)
    with board.claim("t") as lease:
        lease.checkpoint(given)
        scribble([given, WAYS_TO_GET[way](board, lease)])
        assert lease.last_checkpoint == {"amounts": [1]}
    board.close()
    later = connect(board.url, "later")
    assert later.result("sum") == later.task("t").checkpoint == {"amounts": [1]}
    inputs = [entry.body["input"] for entry in later.read(kind="task")]
    assert inputs == [{"rows": [1]}, {"amounts": [1]}]


def test_the_results_of_earlier_tasks_are_copies(board):
    board.add_task("next", after=["t"])
    board.claim("t").done({"amounts": [1]})
    lease = board.claim("next")
    scribble([lease.results, lease.wait_for("t")])
    assert lease.results == {"t": board.result("t")} == {"t": {"amounts": [1]}}


@pytest.mark.parametrize("ending", ["fail", "cancel"])
def test_a_wait_ends_when_an_earlier_task_will_never_be_done(board, ending):
    board.add_tasks([NewTask("b", after=["t"]), NewTask("c", after=["b"])])
    board.claim("t").fail(final=True) if ending == "fail" else board.resolve("t", "cancel")
    with pytest.raises(TaskFailed, match="'c' waits for 't'"):
        board.result("c", timeout=5)


def test_a_time_out_names_the_task_that_is_in_doubt(board):
    board.add_tasks(["pay", NewTask("mail", after=["pay"])])
    board.claim("pay", lease=1)
    eventually(lambda: board.tasks("in-doubt"))
    for label in ("pay", "mail"):
        with pytest.raises(TimedOut, match=r"(it|'pay') is in doubt"):
            board.result(label, timeout=0)


def test_a_wait_for_a_task_that_is_added_later(board, connect):
    with pytest.raises(NoSuchTask):
        board.result("later", timeout=10)
    with pytest.raises(TimedOut, match="missing"):
        board.result("later", timeout=0, missing_ok=True)
    other = connect(board.url, "bo")
    threading.Timer(0.1, lambda: (other.add_task("later"), other.claim("later").done(7))).start()
    assert board.result("later", timeout=30, missing_ok=True) == 7


def test_a_task_that_is_blocked_for_good_keeps_no_worker_from_being_idle(board, connect):
    board.add_tasks([NewTask("blocked", after=["t"]), "unrelated"])
    board.claim("t").fail(final=True)
    with connect(board.url, "bo").claim("unrelated", lease=3600):
        worker = Worker(board, print)
        giving_up = threading.Timer(10, worker.stop)
        giving_up.start()
        assert worker.run(until_idle=True) == {}
        assert giving_up.is_alive()
        giving_up.cancel()


def test_a_worker_stays_for_a_task_whose_turn_is_coming(board, connect):
    board.add_tasks(["a", NewTask("b", after=["a"], needs=["gpu"]), NewTask("c", after=["b"])])
    board.resolve("t", "cancel")
    other = connect(board.url, "bo")
    other.add_task("unrelated")
    other.claim("unrelated", lease=3600)  # Or else nobody is at work between "a" and "b".
    first = other.claim("a")
    threading.Timer(0.3, lambda: (first.done(), other.claim("b").done())).start()
    Worker(board, lambda lease: None).run(until_idle=True)
    assert board.task("c").state == "done"


def test_a_misspelt_after_is_named_even_where_there_is_no_board(board_file, connect):
    with pytest.raises(InvalidInput, match="'biuld', which does not exist"):
        connect(board_file).add_tasks(["build", NewTask("test", after=["biuld"])])
