"""Performs the effects of flows on this machine."""

import inspect
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from uuid import uuid4

from boardkit.client.threads import Job, Pool, Timers, Turn, Turns
from boardkit.sync.adapter import Board
from boardkit.sync.effects import Await, Call, Effect, Flow, HandlerRaised, Request, Sleep, Spawn

if TYPE_CHECKING:
    from boardkit.client.http import Http

logger = logging.getLogger("boardkit")

T = TypeVar("T")
#: Takes an effect's result, or else its error.
Resume = Callable[[Any, BaseException | None], None]
#: Has a run's coroutine function awaited on the caller's event loop.
OnLoop = Callable[["Run[Any]", Callable[[], Any], Resume], object]
# Python runs signal handlers on the main thread, and a signal does not always wake that.
SIGNAL_CHECK_SECONDS = 0.2


class Driver:
    """Any number of threads may run flows on one driver. They take turns between effects."""

    def __init__(self) -> None:
        self.turn = threading.RLock()
        self.pool = Pool()
        self.turns, self.timers = Turns(self.pool), Timers(self.pool)
        self._http: Http | None = None

    @property
    def http(self) -> "Http":
        # httpx is slow to import, and a board in a file never needs it.
        if self._http is None:
            from boardkit.client.http import Http

            self._http = Http(self.timers)
        return self._http

    def run(self, flow: Flow[T]) -> T:
        """Run a flow on this thread, to its end."""
        turns: SimpleQueue[Turn] = SimpleQueue()
        return _to_its_end(Run(self, flow, turns.put), turns)

    def run_for(self, flow: Flow[None], seconds: float) -> None:
        """Run a flow on this thread, even inside a turn. After so long it goes on by itself."""
        turns: SimpleQueue[Turn] = SimpleQueue()
        run, end = Run(self, flow, turns.put), time.monotonic() + seconds
        try:
            while not run.has_ended and (left := end - time.monotonic()) > 0:
                with suppress(Empty):
                    if blocking := turns.get(timeout=min(left, SIGNAL_CHECK_SECONDS))():
                        run.block_apart(blocking)
        finally:
            if not run.has_ended:
                self.pool.submit(partial(_to_its_end, run, turns))

    def run_apart(self, flow: Flow[T], on_start: Callable[["Run[T]"], object]) -> T:
        """As `run`, but on our own threads, so that another thread can interrupt it at once."""
        has_ended = threading.Event()
        on_start(run := Run(self, flow, self.turns.submit, on_end=has_ended.set))
        while not has_ended.wait(SIGNAL_CHECK_SECONDS):
            pass
        return run.outcome()

    def spawn(self, flow: Flow[None], on_loop: OnLoop | None = None) -> None:
        """Run a flow that nobody waits for."""
        Run(self, _logging_errors(flow), self.turns.submit, on_loop)

    def close(self) -> None:
        if self._http:
            self._http.close()


def _to_its_end(run: "Run[T]", turns: "SimpleQueue[Turn]") -> T:
    while not run.has_ended:
        try:
            with suppress(Empty):
                turn = turns.get(timeout=SIGNAL_CHECK_SECONDS)
                while blocking := turn():
                    turn = blocking()
        except BaseException as interruption:
            if run.has_ended:
                raise
            run.interrupt(interruption, at_once=True)
    return run.outcome()


def _logging_errors(flow: Flow[None]) -> Flow[None]:
    try:
        yield from flow
    except Exception:
        logger.exception("work in the background has stopped")


class Run(Generic[T]):
    """One flow on its way. While it only waits, it holds no thread."""

    def __init__(
        self,
        driver: Driver,
        flow: Flow[T],
        schedule: Callable[[Turn], object],
        on_loop: OnLoop | None = None,
        on_end: Job = lambda: None,
    ) -> None:
        self._driver, self._flow, self._schedule = driver, flow, schedule
        self._on_loop, self._on_end = on_loop, on_end
        self.has_ended = False
        self.error: BaseException | None = None
        self._value: T
        #: Counts the steps. A result that comes for an earlier step is dropped.
        self._step = 0
        self._is_shielded = True
        self._postponed: BaseException | None = None
        self._stop_waiting: list[Job] = []
        self._resume(0)

    def outcome(self) -> T:
        if self.error is not None:
            raise self.error.error if isinstance(self.error, HandlerRaised) else self.error
        return self._value

    def interrupt(self, error: BaseException, *, at_once: bool = False) -> None:
        """Raise the error in the flow: now, or after a shielded call at the next effect."""
        with self._driver.turn:
            if self._is_shielded and not at_once:
                self._postponed = error
            elif not self.has_ended:
                self._step += 1
                self._resume(self._step, None, error)

    def block_apart(self, blocking: Callable[[], Turn]) -> None:
        self._driver.pool.submit(lambda: self._schedule(blocking()))

    def _resume(self, step: int, result: Any = None, error: BaseException | None = None) -> None:
        self._schedule(partial(self._proceed, step, result, error))

    def _proceed(
        self, step: int, result: Any, error: BaseException | None
    ) -> Callable[[], Turn] | None:
        with self._driver.turn:
            if step != self._step:
                return None
            self._step += 1
            effect = self._take_turn(result, error)
            if effect is None or self._hand_over(effect):
                return None
            return partial(self._block, self._step, effect)

    def _block(self, step: int, effect: Effect) -> Turn:
        try:
            return partial(self._proceed, step, self._perform(step, effect), None)
        except BaseException as raised:
            return partial(self._proceed, step, None, raised)

    def _take_turn(self, result: Any, error: BaseException | None) -> Effect | None:
        while self._stop_waiting:
            self._stop_waiting.pop()()
        try:
            effect = self._next_effect(result, error)
            postponed, self._postponed = self._postponed, None
            if postponed is not None and postponed is not error:
                effect = self._next_effect(None, postponed)
        except StopIteration as stop:
            self._value = stop.value
        except BaseException as raised:
            self.error = raised
        else:
            self._is_shielded = isinstance(effect, Call) and effect.shielded
            return effect
        self.has_ended = True
        self._on_end()
        return None

    def _next_effect(self, result: Any, error: BaseException | None) -> Effect:
        """A spawn happens within the turn, so that no interruption can come in its place."""
        effect = self._flow.send(result) if error is None else self._flow.throw(error)
        while isinstance(effect, Spawn):
            self._driver.spawn(effect.flow, self._on_loop)
            effect = self._flow.send(None)
        return effect

    def _hand_over(self, effect: Effect) -> bool:
        """Whether something else will resume the flow. Within the turn, so no signal slips past."""
        resume, timers = partial(self._resume, self._step), self._driver.timers
        if isinstance(effect, Await | Sleep):
            if effect.seconds < math.inf:
                timer = timers.after(effect.seconds, resume)
                self._stop_waiting.append(partial(timers.cancel, timer))
            if isinstance(effect, Await):
                effect.signal.waiters[resume] = None
                self._stop_waiting.append(partial(effect.signal.waiters.pop, resume, None))
            return True
        if isinstance(effect, Request) and self._schedule != self._driver.turns.submit:
            # A request that is late keeps its thread, so that must not be the caller's.
            self.block_apart(partial(self._block, self._step, effect))
            return True
        if (
            self._on_loop
            and isinstance(effect, Call)
            and inspect.iscoroutinefunction(effect.function)
        ):
            self._on_loop(self, effect.function, resume)
            return True
        return False

    def _perform(self, step: int, effect: Effect) -> Any:
        if isinstance(effect, Request):
            return self._driver.http.perform(effect, partial(self._resume, step, None))
        assert isinstance(effect, Call)
        return effect.function()


class SystemHost:
    def __init__(self, board: Board | None = None) -> None:
        self._board = board

    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000 + (self._board.advanced_ms if self._board else 0)

    def monotonic(self) -> float:
        if sys.platform == "linux":
            # Unlike the usual monotonic clock, this one counts time asleep, as a lease must.
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        return time.monotonic()

    def random(self) -> float:
        # From the system each time, so that forked children do not draw alike.
        return int.from_bytes(os.urandom(6)) / 2**48

    def uuid(self) -> str:
        return str(uuid4())
