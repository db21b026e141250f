"""Virtual time, and a driver of flows that runs in it."""

import heapq
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from random import Random
from typing import Any
from uuid import UUID

from boardkit.sync.effects import Await, Call, Effect, Flow, Sleep, Spawn

EPOCH_MS = 1_767_225_600_000  # 2026-01-01
# Everything takes some time, or a wait that rounds to nothing would never end.
_TICK_SECONDS = 1e-6
_DISK_SECONDS = 0.001
_MOST_STEPS_A_SECOND = 20_000


class Cancelled(BaseException):
    pass


@contextmanager
def quietly() -> Iterator[None]:
    """What simulated clients want their user to know is not for whoever runs the simulation."""
    thread, logger = threading.get_ident(), logging.getLogger("boardkit")

    def is_from_elsewhere(_: object) -> bool:
        return threading.get_ident() != thread

    logger.addFilter(is_from_elsewhere)
    try:
        yield
    finally:
        logger.removeFilter(is_from_elsewhere)


class Timeline:
    def __init__(self) -> None:
        self.now = 0.0
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        due = self.now + max(seconds, _TICK_SECONDS)
        heapq.heappush(self._events, (due, next(self._order), action))

    def run(self, seconds: float, until: Callable[[], object] | None = None) -> bool:
        """Returns whether the condition came true before the time was up."""
        end, events = self.now + seconds, self._events
        while not (until and until()):
            if not events or events[0][0] > end:
                self.now = end
                return False
            self.now, _, action = heapq.heappop(events)
            action()
        return True


class Process:
    """A `Host`, and the flows that live and die with it."""

    def __init__(
        self,
        timeline: Timeline,
        seed: str,
        clock_ahead: Callable[[], float],
        on_error: Callable[[Exception], object],
    ) -> None:
        self._timeline, self._clock_ahead, self._on_error = timeline, clock_ahead, on_error
        self._random = Random(seed)
        self._uptime_seconds = self._random.uniform(0, 1000)
        self._flows: dict[Flow[Any], None] = {}
        self._steps = 0
        self._window = (timeline.now, 0)
        self._traps: dict[int, Callable[[], object]] = {}
        self._cancelled: set[Flow[Any]] = set()
        self._shielded: set[Flow[Any]] = set()
        self.alive = True
        self.paused_until = 0.0
        #: Every UUID that it has drawn, which tells whose a claim is where twins share a key.
        self.uuids: list[str] = []

    def now_ms(self) -> int:
        return EPOCH_MS + int((self._timeline.now + self._clock_ahead()) * 1000)

    def monotonic(self) -> float:
        return self._timeline.now + self._uptime_seconds

    def random(self) -> float:
        return self._random.random()

    def uuid(self) -> str:
        self.uuids.append(str(UUID(int=self._random.getrandbits(128), version=4)))
        return self.uuids[-1]

    def spawn(self, flow: Flow[Any]) -> None:
        self._flows[flow] = None
        self._resume(flow, 0)

    def trap(self, steps: int, action: Callable[[], object]) -> None:
        """Act so many steps from now. Unlike a time, that often falls inside a short window."""
        self._traps[self._steps + steps] = action

    def cancel(self, flow: Flow[Any]) -> None:
        """It gets `Cancelled` in place of its next result, or after a shielded one."""
        self._cancelled.add(flow)

    def disarm(self) -> None:
        self._traps.clear()

    def kill(self) -> None:
        self.alive = False
        # Left to the garbage collector, their `finally` blocks would run at no fixed time.
        flows, self._flows = self._flows, {}
        for flow in flows:
            flow.close()

    def _resume(self, flow: Flow[Any], seconds: float, result: Any = None) -> None:
        self._timeline.after(seconds, partial(self._step, flow, result))

    def _step(self, flow: Flow[Any], result: Any) -> None:
        self._steps += 1
        if self.alive and (trap := self._traps.pop(self._steps, None)):
            trap()
        if not self.alive:
            return
        if self.paused_until > self._timeline.now:
            # Threads wake from a pause in any order.
            pause = self.paused_until - self._timeline.now + self.random() * _DISK_SECONDS
            self._resume(flow, pause, result)
            return
        try:
            self._refuse_to_spin()
            self._perform(flow, self._next_effect(flow, result))
        except (StopIteration, Cancelled):
            del self._flows[flow]
        except Exception as error:
            self._on_error(error)

    def _next_effect(self, flow: Flow[Any], result: Any) -> Effect:
        if flow not in self._cancelled:
            return flow.send(result)
        self._cancelled.remove(flow)
        if flow in self._shielded:
            flow.send(result)
        return flow.throw(Cancelled())

    def _perform(self, flow: Flow[Any], effect: Effect) -> None:
        is_shielded = isinstance(effect, Call) and effect.shielded
        (self._shielded.add if is_shielded else self._shielded.discard)(flow)
        if isinstance(effect, Sleep):
            self._resume(flow, effect.seconds)
        elif isinstance(effect, Await):
            waiters = effect.signal.waiters

            def wake() -> None:
                self._resume(flow, 0)

            def time_out() -> None:
                # Firing replaces the dict, so only an unchanged one means that we still wait.
                if effect.signal.waiters is waiters:
                    del waiters[wake]
                    wake()

            waiters[wake] = None
            self._timeline.after(effect.seconds, time_out)
        elif isinstance(effect, Call):
            self._resume(flow, _DISK_SECONDS, effect.function())
        elif isinstance(effect, Spawn):
            self.spawn(effect.flow)
            self._resume(flow, 0)
        else:
            raise TypeError(f"the simulator cannot perform {effect!r}")

    def _refuse_to_spin(self) -> None:
        since, steps = self._window
        if self._timeline.now - since > 1:
            self._window = (self._timeline.now, self._steps)
        elif self._steps - steps > _MOST_STEPS_A_SECOND:
            raise RuntimeError("a flow is spinning")
