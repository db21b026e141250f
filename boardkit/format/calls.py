"""What is stored of a call, and whether another call is the same one."""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from boardkit.format import results
from boardkit.format.annotations import name_of
from boardkit.format.bodies import is_equal
from boardkit.format.inert import quoted
from boardkit.format.payloads import as_read_back, refusing
from boardkit.format.values import from_json, parts_of, to_json, walk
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


def _models_in(value: Any) -> Iterable[Any]:
    if hasattr(value, "model_dump"):
        return [value]
    return [each for part in (parts_of(value) or {}).values() for each in _models_in(part)]


def stands_for(json: Any, value: Any) -> bool:
    """Whether stored JSON is that of an equal value, as "9.50" is for `Decimal("9.5")`."""
    if is_equal(json, ours := as_read_back(to_json(value, comparable=True))):
        return True
    if type(value) in (int, float):
        return type(json) in (int, float) and json == value
    theirs, parts = parts_of(json), parts_of(value)
    if isinstance(value, dict | list | tuple):
        is_alike = type(json) is type(ours) and (theirs or {}).keys() == (parts or {}).keys()
        return is_alike and all(stands_for((theirs or {})[k], v) for k, v in (parts or {}).items())
    with suppress(Exception):  # The type's own code may raise anything.
        # Part by part, since a class's own `==` may look at no more than an id.
        pairs = zip(walk(from_json(json, type(value))), walk(value), strict=True)
        is_alike = all(parts_of(one) is not None or one == other for one, other in pairs)
        return is_alike and (not isinstance(json, dict) or json.keys() <= ours.keys())
    return False


class Arguments:
    """Of one call of a `once_per` function."""

    def __init__(
        self, bound: inspect.BoundArguments, passed: set[str], ignore: frozenset[str], label: str
    ) -> None:
        """`bound` has its defaults filled in. Those that are not `passed` are stored as digests."""
        self._parameters, self._ignore, self._label = bound.signature.parameters, ignore, label
        self._values = {name: each for name, each in bound.arguments.items() if name not in ignore}
        owner = next(iter(self._parameters), None)
        if isinstance(self._values.get("cls"), type) and owner == "cls":
            self._values["cls"] = name_of(self._values["cls"])
        self.input: dict[str, Any] = {}
        for name, value in self._values.items():
            json = stored_input(value, f"the argument {quoted(name)}", _ADVICE)
            if name in passed and not (name == owner and name in ("self", "cls")):
                self.input[name] = json
            else:
                self.input.setdefault(DIGESTS, {})[name] = self._digest(name, value)
        #: The values that must not reach the board.
        self.hidden = [each for name, each in bound.arguments.items() if name not in self.input]

    def match(self, theirs: Any) -> bool:
        """With defaults filled in on both sides, and without the arguments that are now ignored."""
        if not isinstance(theirs, dict) or not isinstance(theirs.get(DIGESTS, {}), dict):
            return False
        unknown = theirs.keys() - self._values.keys() - self._ignore - {DIGESTS}
        return not unknown and all(self._matches(name, theirs) for name in self._values)

    def _matches(self, name: str, theirs: dict[str, Any]) -> bool:
        value, default = self._values[name], self._default(name)
        if name in theirs:
            return stands_for(theirs[name], value)
        is_default = False
        with suppress(TypeError, ValueError):  # A default that is not used need not be storable.
            is_default = stands_for(as_read_back(to_json(default, comparable=True)), value)
        if (digest := theirs.get(DIGESTS, {}).get(name)) is None:
            return is_default
        return digest in (self._digest(name, each) for each in (value, default)[: 1 + is_default])

    def _default(self, name: str) -> Any:
        parameter = self._parameters[name]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return () if parameter.kind is parameter.VAR_POSITIONAL else {}
        return parameter.default

    def _digest(self, name: str, value: Any) -> str:
        salted = {"": [self._label, name, to_json(value, comparable=True)]}
        return draft("x-value", "", salted).digest.hex()
