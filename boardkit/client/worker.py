"""`Worker`: exactly-once execution for the price of a handler."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import boardkit.format.results  # noqa: F401  (Now, as a handler may leave no file free to import with.)
from boardkit.client.arguments import labels
from boardkit.client.async_client import AsyncClient
from boardkit.client.base import BaseClient, connection_of
from boardkit.client.client import Client
from boardkit.client.handlers import check_function, perform
from boardkit.client.lease import AsyncLease, BaseLease, Lease
from boardkit.client.methods import run_async
from boardkit.client.signals import stopping_on_signals
from boardkit.errors import InvalidInput
from boardkit.state.patterns import matches
from boardkit.sync.effects import Flow
from boardkit.work.lease import LeaseState
from boardkit.work.worker.loop import Settings, WorkerLoop
from boardkit.work.worker.steal_policy import StealPolicy, never_steal, steal_from_slowest

logger = logging.getLogger("boardkit")

C = TypeVar("C", bound=BaseClient)
L = TypeVar("L")


class BaseWorker(Generic[C, L]):
    _lease_kind: type[BaseLease]

    def __init__(
        self,
        board: C,
        handler: Callable[[L], Any] | Mapping[str, Callable[[L], Any]],
        *,
        concurrency: int = 1,
        lease: int | None = None,
        can: Iterable[str] = (),
        time_limit: float | None = None,
        backoff: float = 1.0,
        grace: float = 10.0,
        steal: StealPolicy | None = steal_from_slowest,
        cold_start: float = 0.0,
        schedules: Mapping[str, str] | None = None,
        keep_summary: bool = False,
    ) -> None:
        """The handler gets a started lease. What it returns is the result; raising is a failure.

        handler: a function; or functions by pattern, in which only `*` is special. The first that
            matches a task's label runs it, and a task that none matches is left alone.
        concurrency: how many tasks run at once.
        lease: seconds of silence after which others may take a movable task over.
        can: the labels in a task's `needs` that this worker meets.
        time_limit: seconds after which a task's lease is given up.
        backoff: seconds before the first retry of a failed task. It doubles, up to a minute.
        grace: seconds from `stop` until movable tasks are told to stop, and handed back.
        steal: the stealing policy, or None for no stealing.
        cold_start: the seconds that a task loses by being moved, which a steal must win back.
        schedules: cron lines, by name. The worker adds the task `NAME/SLOT` at each slot.
        keep_summary: write the client's summary anew as the board grows.
        """
        is_async = self._lease_kind is AsyncLease
        if not isinstance(board, BaseClient) or hasattr(board, "__aenter__") != is_async:
            raise InvalidInput("a Worker takes a Client, and an AsyncWorker takes an AsyncClient")
        self._handlers = dict(handler) if isinstance(handler, Mapping) else {"*": handler}
        if not (self._handlers and all(isinstance(each, str) and each for each in self._handlers)):
            raise InvalidInput(
                "a worker needs a handler, and a pattern is a string that is not empty"
            )
        for each in self._handlers.values():
            check_function(each, "the handler", may_be_async=is_async)
        self._connection = connection_of(board)
        self._summary = self._connection.summary if keep_summary else None
        if keep_summary and not (self._summary and self._summary.is_writable):
            raise InvalidInput(
                "there is no summary to keep, or it is at a URL",
                "Set BOARDKIT_SUMMARY to a path or an s3:// address.",
            )
        self._settings = Settings(
            concurrency,
            lease,
            labels(can),
            time_limit,
            backoff,
            grace,
            steal or never_steal,
            cold_start,
            tuple(self._handlers),
            tuple((schedules or {}).items()),
        )
        self._loop: WorkerLoop | None = None
        self._stop_early = False

    def stop(self) -> None:
        """Take no new task, and let `run` return once those in hand are finished or handed back."""
        with self._connection.driver.turn:
            if self._loop:
                self._loop.stop()
            else:
                self._stop_early = True

    def _on_signal(self, _: int) -> None:
        self.stop()
        logger.warning("stopping, once the tasks in hand are finished or handed back")

    def _perform(self, held: LeaseState) -> Flow[Any]:
        connection, label = self._connection, held.task.label
        handler = next(each for pattern, each in self._handlers.items() if matches(pattern, label))
        return perform(self._lease_kind, connection.session, connection.driver, handler, held)

    def _work(self, until_idle: bool) -> Flow[Counter[str]]:
        if self._loop:
            raise InvalidInput("this worker is running already", "Use `concurrency` for more.")
        self._loop = WorkerLoop(self._connection.session, self._perform, self._settings)
        if self._stop_early:
            self._loop.stop()
        try:
            work = self._loop.run(until_idle)
            if self._summary:
                from boardkit.client.summarize import keeping_summary

                work = keeping_summary(self._connection.session, self._summary, work)
            return (yield from work)
        finally:
            self._loop, self._stop_early = None, False


class Worker(BaseWorker[Client, Lease]):
    """Claims tasks, and runs the handler for each on a thread of its own."""

    _lease_kind = Lease

    def run(self, *, until_idle: bool = False) -> Counter[str]:
        """Work until `stop` or a signal; or `until_idle`, when no more work is in sight.

        Returns how many claims ended with "done", "fail" and "release".
        """
        with stopping_on_signals(self._on_signal):
            return self._connection.run(self._work(until_idle))


class AsyncWorker(BaseWorker[AsyncClient, AsyncLease]):
    """Runs an async handler for each task, and cancels it if its lease is lost."""

    _lease_kind = AsyncLease

    async def run(self, *, until_idle: bool = False) -> Counter[str]:
        """As `Worker.run`. Cancelling it is like `stop`: it first winds down."""
        from boardkit.client.async_driver import heeding_signals

        with stopping_on_signals(self._on_signal), heeding_signals():
            return await run_async(self._connection.driver, self._work(until_idle))
