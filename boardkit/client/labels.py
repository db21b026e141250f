"""The label of a `once_per` call, which must be the same in every process."""

import inspect
import re
import sys
from collections.abc import Callable
from string import Formatter
from typing import Any

from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted

_MASK = "mask"
_ADDRESS = re.compile(" at 0x[0-9a-f]{6}", re.IGNORECASE)


class EmptyField(InvalidInput):
    """The mistake is in this call, and not in the program."""


def check_names(template: str, ignore: frozenset[str], signature: inspect.Signature) -> None:
    try:
        fields = [name for _, name, _, _ in Formatter().parse(template) if name is not None]
    except (ValueError, TypeError) as fault:
        raise InvalidInput(f"the label's template is not valid: {fault}") from None
    named = {re.split(r"[.\[]", field)[0] for field in fields}
    for name in sorted((named | ignore) - signature.parameters.keys()):
        where = "`ignore`" if name in ignore else "the label's template"
        raise InvalidInput(
            f"{where} names {quoted(name)}, which is no parameter of the function",
            f"It has {', '.join(signature.parameters) or 'none'}.",
        )


def has_mask(template: str) -> bool:
    return any(spec == _MASK for _, _, spec, _ in Formatter().parse(template))


def label_of(template: str, arguments: dict[str, Any], mask: Callable[[str], str] = str) -> str:
    try:
        return _Labeller(mask).vformat(template, (), arguments)
    except (AttributeError, LookupError, TypeError, ValueError) as fault:
        kind = EmptyField if isinstance(fault, EmptyField) else InvalidInput
        raise kind(f"the label {quoted(template)} cannot be made: {fault}") from None


class _Labeller(Formatter):
    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask

    def format_field(self, value: Any, format_spec: str) -> Any:
        return self._mask(format(value)) if format_spec == _MASK else format(value, format_spec)

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        self._field = field_name
        return super().get_field(field_name, args, kwargs)

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if value is None or (_has_lasting_text(value, None) and (value == b"" or not str(value))):
            raise EmptyField(
                f"{self._field} is {'None' if value is None else 'empty'}, so different calls would"
                " share the label. Give each call an id"
            )
        if not _has_lasting_text(value, conversion):
            how = f" with !{conversion}" if conversion else ""
            raise TypeError(
                f"{self._field}, a {type(value).__name__}, has no lasting text{how}, so use an id"
            )
        return super().convert_field(value, conversion)


def _has_lasting_text(value: Any, conversion: str | None) -> bool:
    """An object's address, or the order of a set, would give each process its own label."""
    if isinstance(value, int | float):
        return True
    for method in ("__str__", "__repr__") if conversion in ("r", "a") else ("__str__",):
        owner = next(each for each in type(value).__mro__ if method in vars(each))
        library = owner.__module__.partition(".")[0]
        is_generated = library == "pydantic" and hasattr(value, "model_dump")
        # Such a class's text is its `repr`, which shows each field, sets included.
        is_generated |= hasattr(value, "__attrs_attrs__") and str(value) == repr(value)
        if owner is object or is_generated or hasattr(value, "get_secret_value"):
            return False
        if method == "__repr__" and library not in sys.stdlib_module_names:
            return False
    return isinstance(value, str) or not _ADDRESS.search(str(value))
