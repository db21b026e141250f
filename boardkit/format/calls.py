"""What is stored of a call, and whether another call is the same one."""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from typing import Any

from boardkit.errors import InvalidInput
from boardkit.format import results
from boardkit.format.annotations import name_of
from boardkit.format.bodies import is_equal
from boardkit.format.inert import quoted
from boardkit.format.payloads import as_read_back, refusing
from boardkit.format.values import fields_of, from_json, parts_of, to_json, walk
from boardkit.format.writer import draft

#: In a call's input, this holds what the caller did not pass. No parameter can have that name.
DIGESTS = "(digests)"
_ADVICE = "List it in `ignore`."


def stored_input(value: Any, what: str, advice: str = "") -> Any:
    """Two inputs that differ must differ as they are stored, so nothing may be left out."""
    with refusing(what, advice):
        json = as_read_back(to_json(value, comparable=True))
        for model in _models_in(value):
            mends = (results.stored(model, type(model))[1] or {}).get("mends", ())
            if any(isinstance(each.get("value"), dict) for each in mends):
                raise TypeError("it holds a subclass, whose own fields would be left out")
        return json


def step_input(value: Any) -> tuple[Any, InvalidInput | None]:
    """With the reason to refuse it, which holds only for a step that is not on the board yet."""
    try:
        return stored_input(value, "the step's input", "Give it an id, or plain data."), None
    except InvalidInput as refusal:
        with suppress(Exception):  # The value's own code may raise anything.
            return as_read_back(to_json(value, comparable=True, masked=True)), refusal
        raise


def _models_in(value: Any) -> Iterable[Any]:
    if hasattr(value, "model_dump"):
        return [value]
    return [each for part in (parts_of(value) or {}).values() for each in _models_in(part)]


def data_classes_in(value: Any) -> set[type]:
    is_data = (e for e in walk(value) if isinstance(e, Enum) or fields_of(e) is not None)
    return set(map(type, is_data))


def stands_for(json: Any, value: Any) -> bool:
    """Whether stored JSON is that of an equal value, as "9.50" is for `Decimal("9.5")`."""
    if is_equal(json, ours := as_read_back(to_json(value, comparable=True, masked=True))):
        return True
    if type(value) in (int, float):
        return type(json) in (int, float) and json == value
    theirs, parts = parts_of(json), parts_of(value)
    if isinstance(value, dict | list | tuple):
        is_alike = type(json) is type(ours) and (theirs or {}).keys() == (parts or {}).keys()
        return is_alike and all(stands_for((theirs or {})[k], v) for k, v in (parts or {}).items())
    with suppress(Exception):  # The type's own code may raise anything.
        theirs = from_json(json, type(value))
        return _are_alike(theirs, value) and _is_within(json, to_json(theirs, comparable=True))
    return False


def _are_alike(one: Any, other: Any) -> bool:
    """Part by part, since a class's own `==` may look at no more than an id."""
    if type(one) is not type(other) and not {type(one), type(other)} <= {int, float}:
        return False
    ones, others = parts_of(one), parts_of(other)
    if ones is None or others is None:
        return bool(one == other)
    return ones.keys() == others.keys() and all(_are_alike(ones[k], others[k]) for k in ones)


def _is_within(json: Any, whole: Any) -> bool:
    """Whether the whole has each of its fields. A class drops those that it does not know."""
    parts, wholes = parts_of(json) or {}, parts_of(whole) or {}
    return all(key in wholes and _is_within(part, wholes[key]) for key, part in parts.items())


class Arguments:
    """Of one call of a `once_per` function."""

    def __init__(
        self,
        bound: inspect.BoundArguments,
        shows_defaults: bool,
        ignore: frozenset[str],
        label: str,
    ) -> None:
        """`bound` has its defaults filled in."""
        self._parameters, self._ignore, self._label = bound.signature.parameters, ignore, label
        self._values = {name: each for name, each in bound.arguments.items() if name not in ignore}
        owner = next(iter(self._parameters), None)
        if isinstance(self._values.get("cls"), type) and owner == "cls":
            self._values["cls"] = name_of(self._values["cls"])
        self.input: dict[str, Any] = {}
        for name, value in self._values.items():
            json = stored_input(value, f"the argument {quoted(name)}", _ADVICE)
            # Equal calls must be stored alike, whether or not they spell a default out.
            is_default = not shows_defaults and self._is_default(name)
            if is_default or (name == owner and name in ("self", "cls")):
                digest = self._digest(name, self._default(name) if is_default else value)
                self.input.setdefault(DIGESTS, {})[name] = digest
            else:
                self.input[name] = json
        self.classes = data_classes_in([v for k, v in self._values.items() if k in self.input])
        #: The values that must not reach the board.
        self.hidden = [each for name, each in bound.arguments.items() if name not in self.input]

    def match(self, theirs: Any) -> bool:
        """With defaults filled in on both sides, and without the arguments that are now ignored."""
        if not isinstance(theirs, dict) or not isinstance(theirs.get(DIGESTS, {}), dict):
            return False
        unknown = theirs.keys() - self._values.keys() - self._ignore - {DIGESTS}
        return not unknown and all(self._matches(name, theirs) for name in self._values)

    def _matches(self, name: str, theirs: dict[str, Any]) -> bool:
        if name in theirs:
            return stands_for(theirs[name], self._values[name])
        digest, is_default = theirs.get(DIGESTS, {}).get(name), self._is_default(name)
        if is_default and digest in (None, self._digest(name, self._default(name))):
            return True
        return bool(digest == self._digest(name, self._values[name]))

    def _is_default(self, name: str) -> bool:
        value, default = self._values[name], self._default(name)
        if value is default or default is inspect.Parameter.empty:
            return value is default
        with suppress(TypeError, ValueError):  # A default that is not used need not be storable.
            return stands_for(as_read_back(to_json(default, comparable=True)), value)
        return False

    def _default(self, name: str) -> Any:
        parameter = self._parameters[name]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return () if parameter.kind is parameter.VAR_POSITIONAL else {}
        return parameter.default

    def _digest(self, name: str, value: Any) -> str:
        salted = {"": [self._label, name, to_json(value, comparable=True)]}
        return draft("x-value", "", salted).digest.hex()
