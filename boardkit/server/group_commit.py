"""Group commit: appends that arrive during one flush to disk share the next."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable

from boardkit import limits
from boardkit.errors import StorageError
from boardkit.server import tuning
from boardkit.server.model import Append, Receipt
from boardkit.server.refusal import Refusal, busy

Outcomes = list[Receipt | Refusal]


class GroupCommit:
    """Runs one `commit` at a time. It never waits for company, so a lone append goes at once."""

    def __init__(self, commit: Callable[[list[Append]], Awaitable[Outcomes]]) -> None:
        self._commit = commit
        self._queue: deque[tuple[Append, asyncio.Future[Receipt]]] = deque()
        self._queued_bytes = 0
        self._draining: asyncio.Task[None] | None = None
        self._began = 0.0

    def check_moving(self) -> None:
        """A commit can hang for good, as when PostgreSQL's synchronous standby is away."""
        if self._draining and time.monotonic() - self._began > limits.SERVER_STALLED_COMMIT_SECONDS:
            raise StorageError(
                f"a commit has taken over {limits.SERVER_STALLED_COMMIT_SECONDS} seconds"
            )

    def submit(self, append: Append) -> asyncio.Future[Receipt]:
        self.check_moving()
        if self._queued_bytes > limits.SERVER_QUEUED_BYTES:
            raise busy("The server has too many appends waiting for its disk; try again.")
        loop = asyncio.get_running_loop()
        receipt: asyncio.Future[Receipt] = loop.create_future()
        self._queue.append((append, receipt))
        self._queued_bytes += len(append.body)
        if self._draining is None:
            self._began = time.monotonic()
            self._draining = loop.create_task(self._drain())
        return receipt

    async def _drain(self) -> None:
        try:
            while self._queue:
                self._began = time.monotonic()
                size = min(len(self._queue), tuning.BATCH_APPENDS)
                await self._settle([self._queue.popleft() for _ in range(size)])
        finally:
            self._draining = None

    async def _settle(self, batch: list[tuple[Append, asyncio.Future[Receipt]]]) -> None:
        outcomes: list[Receipt | Exception]
        try:
            outcomes = [*await self._commit([append for append, _ in batch])]
        except Exception as error:  # Each request reports it.
            outcomes = [error] * len(batch)
        for (append, receipt), outcome in zip(batch, outcomes, strict=True):
            self._queued_bytes -= len(append.body)
            if receipt.cancelled():
                continue
            if isinstance(outcome, Exception):
                receipt.set_exception(outcome)
            else:
                receipt.set_result(outcome)
