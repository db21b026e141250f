"""A public method is written once, as a flow. These give it its blocking and its async form."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args

from boardkit.sync.effects import Flow

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


def blocking(flow: Callable[Concatenate[S, P], Flow[T]]) -> Callable[Concatenate[S, P], T]:
    # So that help() shows what the caller gets.
    flow.__annotations__["return"] = get_args(flow.__annotations__["return"])[-1]

    @wraps(flow)
    def method(self: Any, /, *arguments: P.args, **options: P.kwargs) -> Any:
        return self._driver.run(flow(self, *arguments, **options))

    return method


def awaited(
    twin: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The async form of a `blocking` method."""
    flow = vars(twin)["__wrapped__"]

    @wraps(flow)
    async def method(self: Any, /, *arguments: P.args, **options: P.kwargs) -> Any:
        return await self._driver.run_async(flow(self, *arguments, **options))

    return method
