"""Readers that wait at a board's tail. All who wait at one offset are woken with one page."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from boardkit.server.model import Page
from boardkit.server.offsets import Offset

Waiter = asyncio.Future[Page | None]


def wake(waiter: Waiter, page: Page | None) -> None:
    if not waiter.done():
        waiter.set_result(page)


class Waiters:
    def __init__(self) -> None:
        # The inner dictionary is a set that keeps its order: first come, first woken.
        self._by_board: dict[str, dict[Offset, dict[Waiter, None]]] = {}
        self.count = 0

    @contextmanager
    def at(self, name: str, offset: Offset) -> Iterator[Waiter]:
        waiter: Waiter = asyncio.get_running_loop().create_future()
        by_offset = self._by_board.setdefault(name, {})
        group = by_offset.setdefault(offset, {})
        group[waiter] = None
        self.count += 1
        try:
            yield waiter
        finally:
            self.count -= 1
            del group[waiter]
            if not group:
                del by_offset[offset]
            if not by_offset:
                del self._by_board[name]

    def boards(self) -> list[str]:
        return list(self._by_board)

    def offsets(self, name: str) -> list[Offset]:
        """Where someone is still waiting on this board."""
        groups = self._by_board.get(name, {}).items()
        return [offset for offset, group in groups if not all(w.done() for w in group)]

    def deliver(self, page: Page) -> None:
        for waiter in self._by_board.get(page.board.name, {}).get(page.start, ()):
            wake(waiter, page)

    def dismiss(self) -> None:
        """Wake everyone with nothing."""
        for by_offset in self._by_board.values():
            for group in by_offset.values():
                for waiter in group:
                    wake(waiter, None)
