"""Python values as JSON, and back by a type: dataclasses, models, dates, decimals, bytes, sets."""

import inspect
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, get_type_hints

import msgspec

logger = logging.getLogger("boardkit")


def to_json(value: object, *, comparable: bool = False) -> Any:
    """Raises TypeError or ValueError. A `comparable` form is the same in every process."""

    def from_model(unknown: Any) -> Any:
        if not hasattr(unknown, "model_dump"):
            raise TypeError(f"a {type(unknown).__name__} cannot be stored")
        if not comparable:
            return unknown.model_dump(mode="json", by_alias=True, round_trip=True)
        # A model's own JSON leaves a set in the order of its hashes.
        return msgspec.to_builtins(
            unknown.model_dump(by_alias=True), str_keys=True, order="deterministic", enc_hook=str
        )

    return msgspec.to_builtins(
        value, str_keys=True, order="deterministic" if comparable else None, enc_hook=from_model
    )


def from_json(stored: Any, wanted: Any) -> Any:
    """The work is done by now, so a value that does not fit its type is returned as it is."""
    if wanted is Any:
        return stored
    try:
        return msgspec.convert(stored, wanted, str_keys=True, dec_hook=_to_model)
    except Exception as fault:  # The type's own code may raise anything.
        logger.warning("a result is given as plain JSON, as it is no %s: %s", wanted, fault)
        return stored


def returned_by(function: Callable[..., Any]) -> Any:
    """The return annotation, or Any if there is none that can be looked up."""

    # By itself, since a parameter's type may be imported only for a type checker.
    def only_the_return() -> None: ...

    with suppress(Exception):  # An annotation in a string may be any expression.
        written = inspect.signature(function).return_annotation
        if written is not inspect.Signature.empty:
            only_the_return.__annotations__ = {"return": written}
            return get_type_hints(only_the_return, _names_around(function))["return"]
    return Any


def _names_around(function: Any) -> dict[str, Any]:
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    plain = function if inspect.isroutine(function) else function.__call__
    return getattr(plain, "__globals__", {})


def _to_model(wanted: Any, stored: Any) -> Any:
    if not hasattr(wanted, "model_validate_json"):
        raise TypeError("only data classes and models can be rebuilt")
    return wanted.model_validate_json(json.dumps(stored))
