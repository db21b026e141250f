"""Boards for async code: the store's blocking calls on threads, group commit, and waits."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from boardkit import limits
from boardkit.errors import StorageError
from boardkit.server import tuning
from boardkit.server.group_commit import GroupCommit, Outcomes
from boardkit.server.metrics import Metrics
from boardkit.server.model import Append, Board, Page, Receipt
from boardkit.server.offsets import START, Offset
from boardkit.server.refusal import Refusal, busy
from boardkit.server.stores.store import Store
from boardkit.server.waiters import Waiters, wake

T = TypeVar("T")


class BoardService:
    """Methods raise `Refusal` for a bad request, and `StorageError` when the store fails."""

    def __init__(self, store: Store, metrics: Metrics, max_waiters: int | None) -> None:
        self.stopping = False
        self._store = store
        self._metrics = metrics
        self._max_waiters = max_waiters
        self._waiters = Waiters()
        self._lanes = [GroupCommit(self._commit) for _ in range(store.database.lanes)]
        self._readers = ThreadPoolExecutor(tuning.READER_THREADS, "read")
        self._writers = ThreadPoolExecutor(len(self._lanes), "write")
        self._grown: set[str] = set()
        self._has_grown = asyncio.Event()
        metrics.waiters.set_function(lambda: self._waiters.count)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()

        def on_growth(name: str) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._note_growth, name)

        self._store.database.listen(on_growth)
        tasks = [loop.create_task(self._wake_the_rest()), loop.create_task(self._poll())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            for threads in (self._readers, self._writers):
                threads.shutdown(wait=False, cancel_futures=True)

    def stop_waiting(self) -> None:
        """End every wait, now and from now on, so that the server can stop promptly."""
        self.stopping = True
        self._waiters.dismiss()

    async def check_store(self) -> None:
        for lane in self._lanes:
            lane.check_moving()
        await self._read(lambda: self._store.boards([""]))

    async def board(self, name: str) -> Board:
        return await self._read(lambda: self._store.board(name))

    async def create(self, first: Append) -> tuple[Board, bool]:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._writers, self._store.create, first)

    async def append(self, append: Append) -> Receipt:
        """Returns once the append is on the disk."""
        return await self._lanes[hash(append.board) % len(self._lanes)].submit(append)

    async def page(self, name: str, start: Offset, until: Offset | None = None) -> Page:
        return await self._read(lambda: self._store.page(name, start, until))

    async def pages(self, board: Board, start: Offset = START) -> AsyncIterator[Page]:
        """All the text from `start` to the tail that `board` had, a page at a time."""
        while start != board.tail:
            page = await self.page(board.name, start, board.tail)
            if not page.body:
                raise StorageError("a board lost text while it was being read")
            yield page
            start = page.end

    async def wait(
        self, name: str, start: Offset, seconds: float, gone: asyncio.Future[None] | None = None
    ) -> Page:
        """The page after `start`; an empty one if `seconds` pass or the reader is `gone` first."""
        # Join before looking, or an append between the two would wake nobody.
        with self._waiters.at(name, start) as waiter:
            others = self._waiters.count - 1
            page = await self.page(name, start)
            if page.is_news or self.stopping or seconds <= 0:
                return page
            self._check_room(others)
            if gone:
                gone.add_done_callback(lambda _: wake(waiter, None))
            timer = asyncio.get_running_loop().call_later(seconds, wake, waiter, None)
            try:
                return await waiter or page
            finally:
                timer.cancel()

    def check_room_to_wait(self) -> None:
        self._check_room(self._waiters.count)

    def _check_room(self, waiting: int) -> None:
        if self._max_waiters and waiting >= self._max_waiters:
            raise busy(f"This server has reached its limit of {self._max_waiters} waiters.")

    async def _read(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._readers, call)

    async def _commit(self, batch: list[Append]) -> Outcomes:
        loop = asyncio.get_running_loop()
        with self._metrics.commit_seconds.time():
            commit = await loop.run_in_executor(self._writers, self._store.append, batch)
        for page in commit.news:
            if len(page.body) <= limits.SERVER_PAGE_BYTES:
                self._waiters.deliver(page)
            self._note_growth(page.board.name)
        self._metrics.count_commit(commit)
        return commit.outcomes

    def _note_growth(self, name: str) -> None:
        if self._waiters.offsets(name):
            self._grown.add(name)
            self._has_grown.set()

    async def _wake_the_rest(self) -> None:
        """Serve the waiters whose text another server wrote, with one read for each offset."""
        while await self._has_grown.wait():
            self._has_grown.clear()
            names, self._grown = self._grown, set()
            await asyncio.gather(
                *(self._wake(name, at) for name in names for at in self._waiters.offsets(name))
            )

    async def _wake(self, name: str, start: Offset) -> None:
        # On a failure the waiters stay; the next poll tries again, or their time runs out.
        with suppress(StorageError, Refusal):
            page = await self.page(name, start)
            if page.is_news:
                self._waiters.deliver(page)

    async def _poll(self) -> None:
        """Announcements between servers can be lost, so look as well."""
        while True:
            await asyncio.sleep(tuning.POLL_SECONDS)
            if names := self._waiters.boards():
                with suppress(StorageError):
                    await self._look_at(names)

    async def _look_at(self, names: list[str]) -> None:
        for board in await self._read(lambda: self._store.boards(names)):
            if board.closed or any(at != board.tail for at in self._waiters.offsets(board.name)):
                self._note_growth(board.name)
