"""A result comes back whole, or not at all.

It is stored as plain JSON, and rebuilt by the function's return annotation. Where that would not
give the same value, as for a subclass or a time zone, a *form* beside it lists what to mend.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property
from itertools import product
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from boardkit.format import values
from boardkit.format.annotations import classes_in, family_of, name_of
from boardkit.format.bodies import Body, is_equal
from boardkit.format.payloads import as_read_back
from boardkit.format.values import fields_of, from_json, parts_of, to_json

_JSON = (NoneType, bool, int, float, str, list, dict)
_PLAIN_DATA = (
    tuple,
    set,
    frozenset,
    bytes,
    bytearray,
    date,
    datetime,
    time,
    timedelta,
    Decimal,
    UUID,
)


class NotWhole(ValueError):
    """Its text names classes and fields, and never a value."""


def stored(value: Any, wanted: Any) -> tuple[Any, Body | None]:
    """The JSON and its form. Raises whatever shows that they would not give the value back."""
    if wanted is Any:
        return as_read_back(to_json(value)), None
    faults = []
    for is_plain, by_name in product((False, True), repeat=2):
        json = as_read_back(to_json(value, by_name=by_name))
        form: Body = {"plain": is_plain, "by_name": by_name, "mends": []}
        try:
            builder = _Builder(wanted, form)
            builder.compare(back := builder.begin(deepcopy(json)), value, [])
            if form["mends"]:
                back = rebuilt(deepcopy(json), deepcopy(form), wanted)
                _Builder(wanted, form, may_mend=False).compare(back, value, [])
            # Some classes are equal only to themselves.
            if back != value and deepcopy(value) == value:
                raise NotWhole(f"it, a {type(value).__name__}, would not come back equal")
            return json, {name: each for name, each in form.items() if each} or None
        except Exception as fault:  # The type's own code may raise anything.
            faults.append(fault)
    told = next((each for each in faults if isinstance(each, NotWhole)), None)
    raise told or NotWhole(f"a {type(value).__name__} cannot be rebuilt as {_shown(wanted)}")


def rebuilt(json: Any, form: Body | None, wanted: Any) -> Any:
    """Raises `NotWhole`. The form is board text, so it can name only loaded classes of data."""
    if wanted is Any:
        return json
    try:
        builder = _Builder(wanted, form or {})
        value = builder.begin(json)
        for mend in builder.form.get("mends", ()):
            value = builder.mended(value, mend["at"], mend)
        # Version 0.1.0 stored a secret as asterisks.
        if not any(map(values.is_secret, values.walk(value))):
            return value
    except Exception:
        if form is None and (guesses := _without_a_form(json, wanted)):
            return guesses[0]
    raise NotWhole(f"it cannot be rebuilt as {_shown(wanted)}")


def _without_a_form(json: Any, wanted: Any) -> list[Any]:
    """For a result that was given by hand, or stored by version 0.1.0: the one way to read it."""
    if all(issubclass(each, (*_JSON, Mapping, Sequence, UnionType)) for each in classes_in(wanted)):
        return [json]
    fitting = []
    for each in get_args(wanted) if get_origin(wanted) in (Union, UnionType) else ():
        with suppress(Exception):
            if is_equal(to_json(value := from_json(json, each)), json):
                fitting.append(value)
    return fitting if len(fitting) == 1 else []


def _shown(wanted: Any) -> str:
    return wanted.__name__ if isinstance(wanted, type) else str(wanted)


class _Builder:
    def __init__(self, wanted: Any, form: Body, may_mend: bool = True) -> None:
        self._wanted, self.form, self._may_mend = wanted, form, may_mend
        self._by_name = bool(form.get("by_name"))

    def begin(self, json: Any) -> Any:
        return json if self.form.get("plain") else from_json(json, self._wanted, self._by_name)

    def compare(self, back: Any, value: Any, path: list[str]) -> None:
        """Add a mend to the form for each part that has not come back as it was."""
        mend: Body = {}
        if type(back) is not type(value):
            mend["class"] = name_of(type(value))
            # Nothing else is stored twice, since a field that was left out may be a secret.
            if fields_of(back) is not None or (isinstance(value, int | float) and back == value):
                mend["value"] = as_read_back(to_json(value, by_name=self._by_name))
        if (zone := _zone_of(value)) and _zone_of(back) != zone:
            mend["zone"] = zone
        if mend and self._may_mend:
            with suppress(Exception):
                back = self._made(back, deepcopy(mend))
                self.form["mends"].append({"at": path} | mend)
        theirs, ours = parts_of(back), parts_of(value)
        if type(back) is not type(value) or _members(back) != _members(value):
            where = f"its part {'.'.join(path)[:200]}" if path else "it"
            raise NotWhole(f"{where}, a {type(value).__name__}, would not come back as it was")
        for key, part in (ours or {}).items():
            self.compare((theirs or {})[key], part, [*path, key])

    def mended(self, value: Any, path: list[str], mend: Body) -> Any:
        if not path:
            return self._made(value, mend)
        key: Any = path[0]
        if isinstance(value, dict):
            key = key if key in value else next(each for each in value if str(each) == key)
            value[key] = self.mended(value[key], path[1:], mend)
        elif isinstance(value, list | deque):
            value[int(key)] = self.mended(value[int(key)], path[1:], mend)
        elif isinstance(value, tuple):
            return tuple.__new__(type(value), self.mended(list(value), path, mend))
        elif key in (extra := getattr(value, "__pydantic_extra__", None) or {}):
            self.mended(extra, path, mend)
        elif key in (fields_of(value) or ()):
            is_struct = isinstance(value, msgspec.Struct)
            put = msgspec.structs.force_setattr if is_struct else object.__setattr__
            put(value, key, self.mended(getattr(value, key), path[1:], mend))
        return value

    def _made(self, node: Any, mend: Body) -> Any:
        if name := mend.get("class"):
            kin = family_of(type(node)) if fields_of(node) is not None else ()
            kind = {name_of(each): each for each in kin}.get(name) or self._classes[name]
            node = from_json(mend.get("value", node), kind, self._by_name)
        if "zone" not in mend:
            return node
        zone = ZoneInfo(mend["zone"])
        return node.replace(tzinfo=zone) if isinstance(node, time) else node.astimezone(zone)

    @cached_property
    def _classes(self) -> dict[str, type]:
        """Plain data, and the classes of the annotation with their subclasses."""
        named = (each for each in classes_in(self._wanted) if each.__module__ != "builtins")
        families = (family_of(each) for each in (Enum, *values.AS_TEXT, *named))
        tuples = (each for each in family_of(tuple) if hasattr(each, "_fields"))
        every = (
            *_JSON,
            *_PLAIN_DATA,
            *values.CONTAINERS,
            *tuples,
            *(k for f in families for k in f),
        )
        return {name_of(each): each for each in every}


def _members(value: Any) -> object:
    """What must be equal, apart from its parts."""
    if isinstance(value, dict | set | frozenset):
        return {(type(each), each, _zone_of(each)) for each in value}
    if isinstance(value, datetime):  # In an hour that is repeated, it equals no other zone's time.
        return value.replace(tzinfo=None), value.utcoffset()
    parts = parts_of(value)
    return value if parts is None else list(parts)


def _zone_of(value: Any) -> str | None:
    zone = value.tzinfo if isinstance(value, datetime | time) else None
    return zone.key if isinstance(zone, ZoneInfo) else None
