"""Performs the effects of flows on an asyncio event loop."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from boardkit.client.driver import Driver
from boardkit.flows.effects import Await, Call, Effect, Flow, Request, Sleep

T = TypeVar("T")


class AsyncDriver(Driver):
    """It can still `run` a flow on a thread, which is how a lease outlasts a blocked loop."""

    def __init__(self) -> None:
        super().__init__()
        self._tasks: set[asyncio.Task[None]] = set()

    async def run_async(self, flow: Flow[T]) -> T:
        waker = _Waker()
        result: Any = None
        error: BaseException | None = None
        postponed: list[asyncio.CancelledError] = []
        while True:
            try:
                effect = self.step(flow, result, error, waker)
            except StopIteration as stop:
                if postponed:
                    raise postponed.pop() from None
                value: T = stop.value
                return value
            try:
                if postponed:
                    raise postponed.pop()
                if isinstance(effect, Call) and effect.shielded:
                    result, error = await _to_the_end(effect.function, postponed), None
                else:
                    result, error = await self._perform_async(effect, waker), None
            except BaseException as raised:
                error = raised

    async def _perform_async(self, effect: Effect, waker: "_Waker") -> Any:
        if isinstance(effect, Request):
            return await self.http.perform_async(effect)
        if isinstance(effect, Call):
            if inspect.iscoroutinefunction(effect.function):
                return await effect.function()
            return await asyncio.to_thread(effect.function)
        if isinstance(effect, Sleep):
            await asyncio.sleep(effect.seconds)
        elif isinstance(effect, Await):
            try:
                await waker.wait(effect.seconds)
            finally:
                with self.turn:
                    effect.signal.waiters.pop(waker, None)
        elif effect.apart:
            self.spawn(effect.flow)
        else:
            task = asyncio.create_task(self.run_async(effect.flow))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return None

    async def close_async(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._http:
            await self._http.close_async()


async def _to_the_end(function: Callable[[], T], postponed: list[asyncio.CancelledError]) -> T:
    work = asyncio.get_running_loop().run_in_executor(None, function)
    while not work.done():
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError as cancellation:
            postponed[:] = [cancellation]
    return work.result()


class _Waker:
    """Calling it, from any thread, ends a `wait` on the loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._event = asyncio.Event()

    def __call__(self) -> None:
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            self._loop.call_soon_threadsafe(self._event.set)

    async def wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
        self._event.clear()
