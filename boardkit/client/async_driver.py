"""Lets an event loop await flows.

The flows run on the driver's own threads. So our work never blocks the caller's loop, and a loop
that is blocked, or an executor that is full, never holds back a renewal or a receipt.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from boardkit.client.branches import owners
from boardkit.client.driver import SIGNAL_CHECK_SECONDS, Driver, Resume, Run
from boardkit.sync.effects import Flow

T = TypeVar("T")
# The loop itself holds its tasks only weakly.
_calls: set[asyncio.Task[None]] = set()


async def await_flow(
    driver: Driver,
    flow: Flow[T],
    undo: Callable[[T], Flow[None]] | None = None,
    on_cancel: Callable[[], object] | None = None,
) -> T:
    """Cancelling this interrupts the flow, or the function that it awaits, and waits for its end.

    If it ends with a result all the same, the caller never gets that, and `undo` does. With
    `on_cancel`, that is called instead, and nothing is interrupted.
    """
    loop, context, has_ended = asyncio.get_running_loop(), copy_context(), asyncio.Event()
    context.run(owners.set, ())  # What we run on the loop is no branch of the caller's.
    cancelled: asyncio.CancelledError | None = None
    own_call: asyncio.Task[None] | None = None

    def take(asker: Run[Any], function: Callable[[], Any], resume: Resume) -> None:
        nonlocal own_call
        if asker is not run or on_cancel:
            _start_call(function, resume)
        elif cancelled:
            resume(None, cancelled)
        else:
            own_call = _start_call(function, resume)

    def on_loop(asker: Run[Any], function: Callable[[], Any], resume: Resume) -> None:
        try:
            loop.call_soon_threadsafe(take, asker, function, resume, context=context)
        except RuntimeError as closed:
            resume(None, closed)

    run = Run(driver, flow, driver.turns.submit, on_loop, partial(_tell, loop, has_ended))
    while not has_ended.is_set():
        try:
            await has_ended.wait()
        except asyncio.CancelledError as cancellation:
            cancelled = cancellation
            if on_cancel:
                on_cancel()
            elif not (own_call and own_call.cancel()):
                run.interrupt(cancellation)
    if cancelled and undo and run.error is None:
        await await_flow(driver, undo(run.outcome()))
    if cancelled:
        raise cancelled
    return run.outcome()


def _tell(loop: asyncio.AbstractEventLoop, event: asyncio.Event) -> None:
    with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
        loop.call_soon_threadsafe(event.set)


def _start_call(function: Callable[[], Any], resume: Resume) -> asyncio.Task[None]:
    """Await the function in a task of its own, and resume its flow whatever becomes of that."""
    has_begun = False

    async def call() -> None:
        nonlocal has_begun
        has_begun = True
        try:
            resume(await function(), None)
        except BaseException as error:
            resume(None, error)

    def on_done(task: asyncio.Task[None]) -> None:
        _calls.discard(task)
        if not has_begun:
            resume(None, asyncio.CancelledError())

    _calls.add(task := asyncio.create_task(call()))
    task.add_done_callback(on_done)
    return task


@contextmanager
def heeding_signals() -> Iterator[None]:
    """A signal that another thread catches does not wake the loop, where its handler has to run."""
    loop = asyncio.get_running_loop()
    timer = loop.call_soon(lambda: tick())

    def tick() -> None:
        nonlocal timer
        timer = loop.call_later(SIGNAL_CHECK_SECONDS, tick)

    try:
        yield
    finally:
        timer.cancel()
