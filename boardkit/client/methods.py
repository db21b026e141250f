"""A public method is written once, as a flow. These give it its blocking and its async form."""

from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args

from boardkit.client.driver import Driver
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import mending

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


def blocking(flow: Callable[Concatenate[S, P], Flow[T]]) -> Callable[Concatenate[S, P], T]:
    # So that help() shows what the caller gets.
    flow.__annotations__["return"] = get_args(flow.__annotations__["return"])[-1]

    @wraps(flow)
    def method(self: Any, /, *arguments: P.args, **options: P.kwargs) -> Any:
        return self._driver.run(_call(flow, self, arguments, options))

    return method


def awaited(
    twin: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The async form of a `blocking` method."""
    flow = vars(twin)["__wrapped__"]

    @wraps(flow)
    async def method(self: Any, /, *arguments: P.args, **options: P.kwargs) -> Any:
        return await run_async(self._driver, _call(flow, self, arguments, options))

    return method


def _call(
    flow: Callable[..., Flow[T]], owner: Any, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Flow[T]:
    def lasting(given: Any) -> Any:
        """A call may be begun twice, and an iterator gives its items once."""
        return list(given) if isinstance(given, Iterator) else given

    arguments = tuple(map(lasting, arguments))
    options = {name: lasting(each) for name, each in options.items()}
    return mending(owner._session, lambda: flow(owner, *arguments, **options))


async def run_async(
    driver: Driver, flow: Flow[T], undo: Callable[[T], Flow[None]] | None = None
) -> T:
    from boardkit.client.async_driver import await_flow  # asyncio is slow to import.

    return await await_flow(driver, flow, undo)
