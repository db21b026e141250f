"""A lock, held for the length of a `with` block."""

import os
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, Generic, Self, TypeVar

from boardkit.client.driver import Driver
from boardkit.client.methods import run_async
from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit.state.locks import overlap
from boardkit.work.lease import LeaseState
from boardkit.work.locks import Taker

T = TypeVar("T")
#: Those whose blocks the running code is inside.
_entered: ContextVar[tuple[Taker, ...]] = ContextVar("boardkit locks", default=())


class BaseLock(Generic[T]):
    def __init__(self, driver: Driver, taker: Taker, take: Callable[[], T]) -> None:
        self._driver, self._taker, self._take, self._pid = driver, taker, take, os.getpid()
        self._is_used = False

    @property
    def token(self) -> int:
        """The fencing token: a later holder always has a larger one."""
        return self._holding().token

    def check(self) -> None:
        """Raise `LeaseLost` if the lock may be somebody else's. It is cheap."""
        with self._driver.turn:
            self._holding().check()

    def _holding(self) -> Taker:
        if not self._taker.leases or os.getpid() != self._pid:
            raise InvalidInput("the lock has not been taken here", "Use it in a `with` block.")
        return self._taker

    def _begin(self) -> None:
        if self._is_used:
            raise InvalidInput("this lock has been used already", "Call `lock` for each block.")
        self._is_used = True
        _entered.set((*_entered.get(), self._taker))

    def _leave(self) -> bool:
        """Returns whether there is anything to release. A forked child holds nothing."""
        _entered.set(tuple(each for each in _entered.get() if each is not self._taker))
        return bool(self._taker.leases) and os.getpid() == self._pid

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {', '.join(map(repr, self._taker.names))}>"


class Lock(BaseLock[None]):
    def __enter__(self) -> Self:
        self._begin()
        try:
            self._take()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._leave():
            self._driver.run(self._taker.release())


class AsyncLock(BaseLock[Awaitable[Any]]):
    async def __aenter__(self) -> Self:
        self._begin()
        try:
            await self._take()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._leave():
            await run_async(self._driver, self._taker.release())


def locks_around(held: LeaseState) -> tuple[Taker, ...]:
    return tuple(each for each in _entered.get() if each.task is held)


def refuse_waiting_for_itself(taker: Taker) -> None:
    """A handler waits for a lock without end."""
    around = (each for each in _entered.get() if each.agent.board_id == taker.agent.board_id)
    held = [name for e in around if e.leases and not e.leases[0].ending for name in e.names]
    for name in taker.names:
        if held.count(name) >= taker.slots or any(overlap(name, each) for each in held):
            raise InvalidInput(
                f"the lock {quoted(name)} would wait for ever, for a block that it is inside",
                "Take it one time, in the outer block.",
            )
