"""Python values as JSON, and back by a type. msgspec does the work, or a model's own library."""

import dataclasses
import ipaddress
import json
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from fractions import Fraction
from pathlib import PurePath
from typing import Any, get_args, get_origin
from zoneinfo import ZoneInfo

import msgspec

#: msgspec knows neither these, which are made from their text, nor the containers below.
AS_TEXT = (
    *(PurePath, Fraction, complex, ZoneInfo),
    *(ipaddress.IPv4Address, ipaddress.IPv6Address, ipaddress.IPv4Network, ipaddress.IPv6Network),
)
CONTAINERS = (Counter, OrderedDict, defaultdict, deque)


def to_json(
    value: object, *, comparable: bool = False, by_name: bool = False, masked: bool = False
) -> Any:
    """Raises TypeError or ValueError. A `comparable` form is the same in every process."""

    def from_unknown(unknown: Any) -> Any:
        if isinstance(unknown, (*AS_TEXT, deque)):
            return list(unknown) if isinstance(unknown, deque) else str(unknown)
        if not hasattr(unknown, "model_dump"):
            raise TypeError(f"a {type(unknown).__name__} cannot be stored")
        if not comparable:
            return unknown.model_dump(mode="json", by_alias=not by_name, round_trip=True)
        # A model's own JSON leaves a set in the order of its hashes.
        return msgspec.to_builtins(
            unknown.model_dump(by_alias=True), str_keys=True, order="deterministic", enc_hook=str
        )

    if not masked and (secret := next(filter(is_secret, walk(value)), None)):
        raise TypeError(f"a {type(secret).__name__} would be stored as asterisks")
    return msgspec.to_builtins(
        value, str_keys=True, order="deterministic" if comparable else None, enc_hook=from_unknown
    )


def from_json(stored: Any, wanted: Any, by_name: bool = False) -> Any:
    """The type's own code may raise anything."""

    def to_unknown(wanted: Any, stored: Any) -> Any:
        kind, items = get_origin(wanted) or wanted, get_args(wanted)
        if kind is deque:
            return deque(from_json(stored, list[items or Any], by_name))  # type: ignore[misc]
        if kind in CONTAINERS:
            made, pair = kind(), (*items, Any, Any)[:2]
            made.update(from_json(stored, dict[pair], by_name))  # type: ignore[misc,valid-type]
            return made
        if issubclass(kind, Fraction) and "e" in str(stored).lower():
            raise ValueError("a power of ten could take for ever to work out")
        if issubclass(kind, AS_TEXT):
            return kind(msgspec.convert(stored, str))
        names = {"by_alias": False, "by_name": True} if by_name else {}
        return wanted.model_validate_json(json.dumps(stored), **names)

    return msgspec.convert(stored, wanted, str_keys=True, dec_hook=to_unknown)


def is_secret(value: object) -> bool:
    return hasattr(type(value), "get_secret_value")


def fields_of(value: Any) -> list[str] | None:
    """Those of a data class, a model, an attrs class or a struct."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return [each.name for each in dataclasses.fields(kind)]
    if hasattr(kind, "__pydantic_private__"):
        beside = (*(value.__pydantic_private__ or ()), *(value.__pydantic_extra__ or ()))
        return [*kind.model_fields, *beside]
    if hasattr(kind, "__attrs_attrs__"):
        return [each.name for each in kind.__attrs_attrs__]
    return list(value.__struct_fields__) if isinstance(value, msgspec.Struct) else None


def parts_of(value: Any) -> dict[str, Any] | None:
    """What it holds, by key, position or field. None for a value that is all of a piece."""
    if type(value) in (str, int, float, bool, type(None)):
        return None
    if isinstance(value, dict):
        return {str(key): part for key, part in value.items()}
    if isinstance(value, list | tuple | deque):
        return {str(at): part for at, part in enumerate(value)}
    names = fields_of(value)
    return None if names is None else {name: getattr(value, name, None) for name in names}


def walk(value: object) -> Iterator[Any]:
    """The value, and all that it holds."""
    yield value
    for part in value if isinstance(value, set | frozenset) else (parts_of(value) or {}).values():
        yield from walk(part)
