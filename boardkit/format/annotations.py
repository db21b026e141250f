"""What a function's return annotation says."""

import collections.abc
import inspect
import typing
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from boardkit.errors import InvalidInput


def returned_by(function: Callable[..., Any]) -> Any:
    """The annotation, or Any if there is none. One that cannot be looked up is refused."""
    plain: Any = function
    while isinstance(plain := inspect.unwrap(plain), partial):
        plain = plain.func
    plain = plain if inspect.isroutine(plain) or inspect.isclass(plain) else plain.__call__
    if inspect.isclass(plain) or "return" not in getattr(plain, "__annotations__", ()):
        return Any
    wanted = plain.__annotations__["return"]
    wanted = wanted if type(wanted) is type else _looked_up(plain, wanted)
    if get_origin(wanted) in (Awaitable, Coroutine):
        wanted = get_args(wanted)[-1]
    return Any if wanted is object or isinstance(wanted, TypeVar) else wanted


def _looked_up(function: Any, written: Any) -> Any:
    # By itself, since a parameter's type may be imported only for a type checker.
    def only_the_return() -> None: ...

    only_the_return.__annotations__ = {"return": written}
    names = getattr(function, "__globals__", {})
    nearby = collections.ChainMap(_closure(function), names, vars(collections.abc), vars(typing))
    try:
        return get_type_hints(only_the_return, names, nearby)["return"]
    except Exception as fault:  # An annotation in a string may be any expression.
        raise InvalidInput(
            f"the return annotation of {function.__qualname__} cannot be looked up: {fault}",
            "Import that name at the top of the module, outside `if TYPE_CHECKING`. Or remove"
            " the annotation, to get plain JSON.",
        ) from None


def _closure(function: Any) -> dict[str, Any]:
    names = {each.__name__: each for each in getattr(function, "__type_params__", ())}
    with suppress(AttributeError, TypeError, ValueError):
        cells = (cell.cell_contents for cell in function.__closure__)
        names |= zip(function.__code__.co_freevars, cells, strict=True)
    return names


def classes_in(annotation: Any) -> Iterator[type]:
    annotation = getattr(annotation, "__value__", annotation)  # Of a `type` statement.
    annotation = getattr(annotation, "__supertype__", annotation)  # Of a NewType.
    if isinstance(kind := get_origin(annotation) or annotation, type) and kind is not object:
        yield kind
    for each in get_args(annotation):
        yield from classes_in(each)


def name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def family_of(kind: type) -> list[type]:
    """The class, and those that are loaded of its subclasses. Nothing is imported."""
    found, ahead = {kind: None}, [kind]
    for each in ahead:
        children: list[type] = type.__subclasses__(each)
        new = [child for child in children if child not in found]
        found |= dict.fromkeys(new)
        ahead += new
    return ahead
