"""Call a user's function under a lease, on a thread or on the user's event loop."""

import inspect
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar, Token
from functools import partial
from typing import Any, Protocol

from boardkit.client.driver import Driver
from boardkit.errors import InvalidInput, LeaseLost
from boardkit.sync.effects import Call, Flow, HandlerRaised
from boardkit.work.agent import Agent
from boardkit.work.holding import until_lost, why_lost
from boardkit.work.lease import LeaseState


class AnyLease(Protocol):
    def __init__(self, session: Agent, driver: Driver, held: LeaseState) -> None: ...
    def check(self) -> None: ...
    def _watching(self) -> AbstractContextManager[None]: ...


#: The leases of the functions that are running here, outermost first.
_running: ContextVar[tuple[AnyLease, ...]] = ContextVar("boardkit leases", default=())


def current_lease() -> Any:
    """The `Lease` or `AsyncLease` of the handler, step or `once` function that is running here."""
    if not (leases := _running.get()):
        raise InvalidInput(
            "there is no lease here", "Call this inside a handler, a step or `once`."
        )
    return leases[-1]


def running_leases() -> tuple[Any, ...]:
    return _running.get()


def is_async(function: object) -> bool:
    return _is(inspect.iscoroutinefunction, function)


def check_function(function: object, what: str, *, may_be_async: bool) -> None:
    """Before any claim, so that a function that cannot do its work uses up no task."""
    if not callable(function):
        raise InvalidInput(f"{what} must be a function, not a {type(function).__name__}")
    if _is(inspect.isgeneratorfunction, function) or _is(inspect.isasyncgenfunction, function):
        raise InvalidInput(
            f"{what} is a generator, so calling it would run none of it", "Remove the `yield`."
        )
    if is_async(function) and not may_be_async:
        raise InvalidInput(f"{what} is async", "Use AsyncWorker or AsyncClient.")


def _is(test: Callable[[Any], bool], function: object) -> bool:
    while isinstance(function, partial):
        function = function.func
    return test(function) or test(type(function).__call__)


def perform(
    kind: type[AnyLease],
    session: Agent,
    driver: Driver,
    function: Callable[[Any], Any],
    held: LeaseState,
) -> Flow[Any]:
    """Call the function with a lease of that kind. What it raises comes out as `HandlerRaised`."""
    lease, pid, has_begun = kind(session, driver, held), os.getpid(), False

    def begin() -> Token[tuple[AnyLease, ...]]:
        nonlocal has_begun
        lease.check()
        has_begun = True
        return _running.set((*_running.get(), lease))

    def on_thread() -> Any:
        token = begin()
        try:
            return function(lease)
        except BaseException as error:
            _exit_if_forked(pid, error)
            raise HandlerRaised(error) from None
        finally:
            _exit_if_forked(pid, None)
            _running.reset(token)

    async def on_loop() -> Any:
        import asyncio

        begin()
        task: Any = asyncio.current_task()
        cancel = partial(task.get_loop().call_soon_threadsafe, task.cancel)
        driver.spawn(_when_lost(session, held, cancel))
        try:
            with lease._watching():
                result = function(lease)
                return await result if inspect.isawaitable(result) else result
        except BaseException as error:
            _exit_if_forked(pid, error)
            if isinstance(error, asyncio.CancelledError):
                with driver.turn:
                    why = why_lost(session, held)
                error = LeaseLost(f"the handler was cancelled, as {why}") if why else error
            raise HandlerRaised(error) from None
        finally:
            _exit_if_forked(pid, None)

    try:
        return (yield Call(on_loop if hasattr(kind, "__aenter__") else on_thread, shielded=True))
    except (HandlerRaised, GeneratorExit):
        raise
    except BaseException as error:
        raise HandlerRaised(error, has_begun) from None


def _when_lost(session: Agent, held: LeaseState, cancel: Callable[[], object]) -> Flow[None]:
    yield from until_lost(session, held)
    if held.lost and held.ending is None:
        with suppress(RuntimeError):  # The loop has closed.
            cancel()


def _exit_if_forked(pid: int, error: BaseException | None) -> None:
    """A child that the function forked must not go on to sign its parent's receipt."""
    if os.getpid() != pid:
        with suppress(Exception):
            sys.stdout.flush()
        code = error.code if isinstance(error, SystemExit) else int(error is not None)
        os._exit(code if isinstance(code, int) else int(code is not None))
