"""Threads for the flows that no caller is waiting on.

They are daemons, unlike the standard library's pool, so a long poll or a hung handler never keeps
the process from exiting.
"""

import heapq
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count

Job = Callable[[], object]
#: A turn may return something that blocks, and that returns the next turn.
Turn = Callable[[], "Callable[[], Turn] | None"]
_IDLE_SECONDS = 5.0
# Enough to keep the timers, to listen for news and to renew.
_SPARES = 4


class Pool:
    """It has as many threads as there are jobs that block, and none when it is idle.

    While it is busy it keeps spares, in case a handler uses up the threads of the process.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._jobs: deque[Job] = deque()
        self._free = self._busy = 0

    def submit(self, job: Job) -> None:
        with self._changed:
            self._jobs.append(job)
            self._changed.notify()
            self._have_spares()

    def _have_spares(self) -> None:
        with suppress(RuntimeError):  # Out of threads, so a job waits for one of ours.
            while self._free < _SPARES:
                threading.Thread(target=self._work, name="boardkit", daemon=True).start()
                self._free += 1

    def _work(self) -> None:
        while job := self._next_job():
            job()
            with self._changed:
                self._free, self._busy = self._free + 1, self._busy - 1

    def _next_job(self) -> Job | None:
        with self._changed:
            while not self._changed.wait_for(lambda: self._jobs, _IDLE_SECONDS):
                if self._free > _SPARES or not self._busy:
                    self._free -= 1
                    return None
            self._free, self._busy = self._free - 1, self._busy + 1
            self._have_spares()
            return self._jobs.popleft()


class Turns:
    """One thread takes turn after turn, and wakes another only when it has to block.

    With a thread for each, they would mostly wait for each other.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool, self._lock = pool, threading.RLock()
        self._ready: deque[Turn] = deque()
        self._is_taken = False

    def submit(self, turn: Turn) -> None:
        try:
            if self._add(turn):
                self._pool.submit(self._take)
        except BaseException:  # Ctrl-C. One taker too many does no harm.
            self._pool.submit(self._take)
            raise

    def _add(self, turn: Turn) -> bool:
        """Returns whether the caller has to see that it is taken."""
        with self._lock:
            self._ready.append(turn)
            was_taken, self._is_taken = self._is_taken, True
            return not was_taken

    def _has_more(self) -> bool:
        with self._lock:
            self._is_taken = bool(self._ready)
            return self._is_taken

    def _next(self) -> Turn | None:
        with self._lock:
            return self._ready.popleft() if self._has_more() else None

    def _take(self) -> None:
        while turn := self._next():
            try:
                blocking = turn()
            except BaseException:
                self._pool.submit(self._take)
                raise
            if blocking:
                if self._has_more():
                    self._pool.submit(self._take)
                if not self._add(blocking()):
                    return


class Timers:
    """One thread keeps all of them, so an action must not block."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._changed = threading.Condition()
        self._due: list[tuple[float, int]] = []
        self._actions: dict[int, Job] = {}
        self._numbers = count()
        self._is_kept = False

    def after(self, seconds: float, action: Job) -> int:
        with self._changed:
            number = next(self._numbers)
            self._actions[number] = action
            heapq.heappush(self._due, (time.monotonic() + seconds, number))
            if not self._is_kept:
                self._is_kept = True
                self._pool.submit(self._keep)
            elif self._due[0][1] == number:
                self._changed.notify()
            return number

    def cancel(self, number: int) -> None:
        with self._changed:
            self._actions.pop(number, None)

    def _keep(self) -> None:
        with self._changed:
            while self._actions:
                due, number = self._due[0]
                if number in self._actions and (left := due - time.monotonic()) > 0:
                    self._changed.wait(min(left, _IDLE_SECONDS))
                    continue
                heapq.heappop(self._due)
                if action := self._actions.pop(number, None):
                    action()
            self._due.clear()
            self._is_kept = False
