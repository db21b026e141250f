"""TOML that people type, checked against a msgspec schema, with its faults in plain English."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec
from msgspec.inspect import ListType, StructType, Type, UnionType, type_info

from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line, quoted

# msgspec tells what is wrong, and where, only in the words of its message.
_FAULT = re.compile(
    r"(?:Object contains unknown field `(?P<unknown>.*?)`"
    r"|Expected `(?P<expected>[\w |]+)`(?:, got `\w+`|(?P<empty> of length >= 1)))"
    r"(?: - at `\$\.(?P<setting>[\w.\[\]-]+?)(?P<item>\[[\d.]+\])?`)?",
    re.DOTALL,
)
# What comes along with text that is copied from a page, a chat or a word processor.
_SLIPS = {
    "[\u2018\u2019\u201c\u201d]": "Its quotes are curled; make them straight.",
    r"[^\S \t\n]": "It has a no-break space, or another unusual one; type a plain space there.",
    "[\u200b-\u200f\u2060\ufeff]": "It has an invisible character; type that line again.",
    "(?m)^```": "It is inside a Markdown fence; remove the lines with ```.",
}
_TYPE_NAMES = {
    "bool": "true or false",
    "int": "a whole number",
    "int | float": "a number",
    "str": "a string in quotes",
    "str | array": "a string in quotes, or a list of them",
    "object": "a table",
    "array": "tables headed [[{setting}]]",
}


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A schema. A misspelt setting is refused, since it would otherwise be lost in silence."""


SomeTable = TypeVar("SomeTable", bound=Table)


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as fault:
        cures = [cure for slip, cure in _SLIPS.items() if re.search(slip, text)]
        raise InvalidInput(
            f"{source} is not valid TOML: {one_line(str(fault), 200)}", " ".join(cures)
        ) from None


@contextmanager
def located(place: str) -> Iterator[None]:
    """Puts `place`, which names a file or a setting, before the message of a fault in it."""
    try:
        yield
    except InvalidInput as fault:
        raise InvalidInput(f"{place} {fault.message}", fault.advice) from None
    except (ValueError, RecursionError) as fault:
        raise InvalidInput(f"{place} {fault}") from None


def convert(toml: dict[str, Any], schema: type[SomeTable]) -> SomeTable:
    try:
        return msgspec.convert(toml, schema)
    except msgspec.ValidationError as error:
        fault = _FAULT.fullmatch(str(error))
        raise (_reworded(fault, schema) if fault else InvalidInput(one_line(str(error)))) from None


def _reworded(fault: re.Match[str], schema: type[Table]) -> InvalidInput:
    setting = re.sub(r"\[\d+\]", "", fault["setting"] or "")
    if (name := fault["unknown"]) is not None:
        header = f"[[{setting}]]" if fault["item"] else f"[{setting}]"
        top = _settings_of(type_info(schema))
        known = _settings_of(top[setting]) if setting in top else top
        close = get_close_matches(name.lower(), known, 1)
        advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}."
        if name in top:
            advice = f"Move it above the first {header}."
        where = f" of {header}" if setting else ""
        return InvalidInput(f"{quoted(name)} is not a setting{where}", advice)
    subject = f"a value in `{setting}`" if fault["item"] else f"`{setting}`"
    if fault["empty"]:
        return InvalidInput(f"{subject} is empty, so it would check nothing")
    wanted = _TYPE_NAMES.get(fault["expected"].removesuffix(" | null"), "of another type")
    return InvalidInput(f"{subject} must be {wanted.format(setting=setting)}")


def _settings_of(table: Type) -> dict[str, Type]:
    """`table` may also be optional, or a list of tables."""
    match table:
        case UnionType(types=[inner, *_]) | ListType(item_type=inner):
            return _settings_of(inner)
        case StructType(fields=fields):
            return {each.encode_name: each.type for each in fields}
    return {}
