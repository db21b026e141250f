"""Whatever one handler raises, holds or uses up, the worker and its other tasks go on."""

import asyncio
import logging
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from boardkit import AsyncClient, AsyncWorker, FinalFailure, Identity, NewTask, TaskFailed
from support.verdicts import entries, findings
from support.workers import run_script


@pytest.fixture(autouse=True)
def printable_log():
    """A traceback here may hold a lone surrogate, which pytest's workers cannot pass on."""

    class Printable(logging.Formatter):
        def format(self, record):
            return super().format(record).encode(errors="backslashreplace").decode()

    handlers = list(logging.getLogger().handlers)
    before = [each.formatter for each in handlers]
    for each in handlers:
        each.setFormatter(Printable())
    yield
    for each, formatter in zip(handlers, before, strict=True):
        each.setFormatter(formatter)


@pytest.fixture
def board(board_file, connect):
    board = connect(board_file)
    board.add_tasks([NewTask("harmful", priority=1), "harmless"])
    return board


class Unprintable(Exception):
    def __str__(self):
        sys.exit(3)


class Empty(Exception):
    def __bool__(self):
        raise ValueError("ambiguous")


@dataclass(frozen=True)
class Frozen(Exception):
    code: int = 7


class Bare(FinalFailure):
    def __init__(self):
        pass


ERRORS = {
    "SystemExit": lambda: SystemExit(0),
    "KeyboardInterrupt": KeyboardInterrupt,
    "GeneratorExit": GeneratorExit,
    "CancelledError": asyncio.CancelledError,
    "StopAsyncIteration": StopAsyncIteration,
    "MemoryError": MemoryError,
    "Unprintable": Unprintable,
    "Empty": Empty,
    "Frozen": Frozen,
    "Bare": Bare,
    "ValueError": lambda: ValueError("\ud800\0" * 1_000_000),
    "OSError": lambda: BaseExceptionGroup("", [SystemExit(), ExceptionGroup("", [OSError()])]),
}


@pytest.mark.parametrize("name", ERRORS)
def test_whatever_a_handler_raises_is_one_failed_task(board, work, name):
    async def handle(lease):
        if lease.task == "harmful":
            raise ERRORS[name]()

    try:
        tally = work(board, handle)
    except BaseException as error:
        raise AssertionError(f"the worker raised {type(error)}") from None
    assert tally == {"fail": 1, "done": 1}
    assert name in entries(board.url, "fail")[0].body["error"]


async def exits():
    sys.exit(0)


async def in_a_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(exits())


async def in_the_background():
    task = asyncio.create_task(exits())
    await asyncio.sleep(0.01)
    await task


async def cancels_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


@pytest.mark.parametrize(
    "harm",
    [
        in_a_group,
        in_the_background,
        cancels_itself,
        lambda: asyncio.gather(exits()),
        lambda: asyncio.wait_for(exits(), 30),
        lambda: asyncio.to_thread(sys.exit),
    ],
)
def test_an_exit_in_a_child_task_is_one_failed_task(board, harm):
    async def handle(lease):
        await (harm() if lease.task == "harmful" else asyncio.sleep(0.1))

    async def main():
        async with AsyncClient(board.url, board.identity) as twin:
            tally = await AsyncWorker(twin, handle, concurrency=2).run(until_idle=True)
        return tally, asyncio.get_running_loop().get_task_factory()

    try:
        assert asyncio.run(main()) == ({"fail": 1, "done": 1}, None)
    except SystemExit:
        pytest.fail("the process would have exited")
    assert board.task("harmless").state == "done"


def test_a_task_group_gives_its_cause_and_a_final_failure_in_it_is_final(board_file, connect):
    board = connect(board_file)
    board.add_task("t", safety="idempotent")

    async def refuse():
        raise FinalFailure("no such image")

    async def handle(lease):
        async with asyncio.TaskGroup() as group:
            group.create_task(refuse())

    async def main():
        async with AsyncClient(board.url, board.identity) as twin:
            return await AsyncWorker(twin, handle, backoff=0).run(until_idle=True)

    assert asyncio.run(main()) == {"fail": 1}
    with pytest.raises(TaskFailed, match="failed: 'no such image'"):
        board.result("t")


@pytest.mark.parametrize("place", ["board_file", "board_url"])
def test_a_full_default_executor_holds_up_no_write(request, place):
    async def main():
        loop, may_end = asyncio.get_running_loop(), threading.Event()
        loop.set_default_executor(ThreadPoolExecutor(1))
        hog = loop.run_in_executor(None, may_end.wait, 10)
        async with AsyncClient(request.getfixturevalue(place), Identity.generate()) as board:
            await board.add_task("t")
            await AsyncWorker(board, lambda lease: asyncio.sleep(0)).run(until_idle=True)
        may_end.set()
        return await hog

    assert asyncio.run(main())


@pytest.mark.in_the_clear
def test_a_read_goes_on_while_the_callers_loop_is_blocked(board_file, connect, tmp_path):
    """So it does not run on that loop, and cannot stall it."""
    connect(board_file, home=tmp_path / "writer").post_many(map(str, range(300)))

    async def main():
        async with AsyncClient(board_file) as board:
            reading, end = asyncio.create_task(board.read()), time.monotonic() + 10
            await asyncio.sleep(0)
            while board.head.size < 301 and time.monotonic() < end:
                time.sleep(0.01)
            size = board.head.size
            await reading
            return size

    assert asyncio.run(main()) == 301


#: It defines `harm(lease)` first. Each kind of worker then calls that for the task "harmful".
PROGRAM = """
import asyncio, logging, os, sys, threading, time, boardkit
logging.basicConfig()
{}
def handle(lease):
    return harm(lease) if lease.task == "harmful" else None

async def main():
    async with boardkit.AsyncClient(sys.argv[1]) as board:
        async def handler(lease):
            return handle(lease)
        return await boardkit.AsyncWorker(board, handler, lease=1, backoff=0).run(until_idle=True)

if sys.argv[2] == "Worker":
    with boardkit.Client(sys.argv[1]) as board:
        print(dict(boardkit.Worker(board, handle, lease=1, backoff=0).run(until_idle=True)))
else:
    print(dict(asyncio.run(main())))
"""

HARMS = {
    "a fork that returns": """
def harm(lease):
    if child := os.fork():
        os.waitpid(child, 0)
        return "ok"
    return "the child's"
""",
    "a fork that exits": """
def harm(lease):
    child = os.fork() or sys.exit(3)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3 and "ok"
""",
    "another folder, and no output": """
def harm(lease):
    os.chdir("/")
    os.environ.clear()
    sys.stderr.close()
    return "ok"
""",
    "every file descriptor": """
import enum, resource
def harm(lease):
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
    files = []
    try:
        while True:
            files.append(os.open(os.devnull, os.O_RDONLY))
    except OSError:
        threading.Timer(1.5, lambda: list(map(os.close, files))).start()
    time.sleep(0.7)
    return enum.Enum("Status", {"GOOD": "ok"}).GOOD
""",
    "every thread": """
def harm(lease):
    threading.stack_size(1 << 50)  # There is no room for such a stack.
    try:
        threading.Thread(target=int).start()
    except RuntimeError:
        until = lease.until
        time.sleep(1)
        return lease.until > until and "ok"
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Worker", "AsyncWorker"])
@pytest.mark.parametrize("place", ["file", "server"])
@pytest.mark.parametrize("harm", HARMS)
def test_what_a_handler_does_to_the_process(board_url, tmp_path, connect, harm, place, kind):
    board = connect(board_url if place == "server" else tmp_path / "wall.txt")
    board.add_tasks([NewTask("harmful", priority=1), "harmless"])
    address = board_url if place == "server" else "wall.txt"
    output, errors = run_script(PROGRAM.format(HARMS[harm]), address, kind, cwd=tmp_path)
    assert (output, board.result("harmful", timeout=0)) == ("{'done': 2}\n", "ok"), errors
    assert findings(board.url) == {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Worker", "AsyncWorker"])
def test_a_native_call_that_keeps_the_interpreter_lock_is_named(board_file, connect, kind):
    board = connect(board_file)
    board.add_task("harmful", safety="idempotent", max_attempts=1)
    harm = "import ctypes\ndef harm(lease):\n    ctypes.PyDLL(None).sleep(2)\n    lease.check()"
    _, errors = run_script(PROGRAM.format(harm), board_file, kind)
    assert "interpreter lock" in errors
    with pytest.raises(TaskFailed, match=r"interpreter lock.*longer"):
        board.result("harmful")
