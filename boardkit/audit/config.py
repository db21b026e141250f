"""Reads boardkit.toml."""

import os
import tomllib
from collections.abc import Callable
from datetime import date, datetime
from difflib import get_close_matches
from typing import Any

from boardkit.audit.policy import Path, Policy, Waiver, parse_day, parse_duration
from boardkit.audit.requirement import Requirement
from boardkit.boards.address import board_id
from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line, quoted
from boardkit.storage.textfiles import read_text

VERSION = 1


def _exactly(kind: type, wording: str) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) is not kind:
            raise InvalidInput(f"it must be {wording}")
        return value

    return read


_flag = _exactly(bool, "true or false")
_string = _exactly(str, "a string in quotes")
_integer = _exactly(int, "a whole number")


def _strings(value: Any) -> list[str]:
    if value == []:
        raise InvalidInput("it is empty, so it would check nothing")
    return [_string(each) for each in (value if isinstance(value, list) else [value])]


def _duration(value: Any) -> float:
    return parse_duration(str(value))


def _day(value: Any) -> date:
    if isinstance(value, datetime):
        raise InvalidInput("it must be a day with no time, as in 2027-01-31")
    return parse_day(str(value))


def _tables(value: Any, name: str, readers: dict[str, Any]) -> list[dict[str, Any]]:
    wording = f"tables headed [[{name}]]"
    tables = map(_exactly(dict, wording), _exactly(list, wording)(value))
    return [_read_table(each, readers, name) for each in tables]


def _waivers(value: Any) -> list[Waiver]:
    readers = {"fingerprint": _string, "reason": _string, "expires": _day}
    return [
        Waiver(fields.pop("fingerprint", "").lower(), fields.pop("reason", ""), **fields)
        for fields in _tables(value, "waivers", readers)
    ]


def _requirements(value: Any) -> list[Requirement]:
    if value == []:
        raise InvalidInput("it is empty, so it would check nothing")
    readers = {"task": _string, "count": _integer, "newest": _flag, "max-age": _duration}
    # A requirement checks these itself.
    for name in ("by", "after", "artifacts", "command", "result", "approved-by"):
        readers[name] = lambda value: value
    return [Requirement(**{"task": "", **each}) for each in _tables(value, "require", readers)]


_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "version": _integer,
    "board": lambda value: board_id(_string(value)),
    "strict": _flag,
    "allow-noise": _flag,
    "require": _requirements,
    "require-done": _strings,
    "require-complete": _flag,
    "accept-resolved": _flag,
    "max-age": _duration,
    "min-witnesses": _integer,
    "fail-on": _strings,
    "no-failed-tasks": _flag,
    "signers": _string,
    "witness-signers": _string,
    "trust-anyone": _flag,
    "wait": _duration,
    "checkpoint": _strings,
    "witnessed-on": _strings,
    "waivers": _waivers,
}


def _read_table(table: dict[str, Any], readers: dict[str, Any], header: str = "") -> dict[str, Any]:
    fields = {}
    for name, value in table.items():
        if name not in readers:
            close = get_close_matches(name.lower(), readers, 1)
            advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(readers)}."
            if name in _SETTINGS:
                advice = f"Move it above the first [[{header}]]."
            raise InvalidInput(f"{quoted(name)} is not a setting", advice)
        try:
            fields[name.replace("-", "_")] = readers[name](value)
        except InvalidInput as fault:
            raise InvalidInput(f"{name}: {fault.message}", fault.advice) from None
    return fields


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as fault:
        raise InvalidInput(f"{path} is not valid TOML: {one_line(str(fault), 200)}") from None
    if not text.strip():
        raise InvalidInput(
            f"{path} is empty, so any gates that it had are lost", "Restore or delete it."
        )
    try:
        version = table.get("version")
        if isinstance(version, int) and version > VERSION:
            raise InvalidInput("its version is newer than this boardkit", "Upgrade boardkit.")
        return _read_table(table, _SETTINGS)
    except InvalidInput as fault:
        raise InvalidInput(f"in {path}, {fault.message}", fault.advice) from None


def load_policy(path: Path) -> Policy:
    """Read a boardkit.toml. A path in the file starts from the file's folder."""

    def beside(name: str) -> str:
        as_it_is = not name or "://" in name or name.startswith("~")
        return name if as_it_is else os.path.join(os.path.dirname(path), name)

    fields = _parse(read_text(path, "the settings"), path)
    fields.pop("version", None)
    for name in fields.keys() & {"signers", "witness_signers"}:
        fields[name] = beside(fields[name])
    for name in ("checkpoint", "witnessed_on"):
        fields[name] = [beside(each) for each in fields.get(name, ())]
    return Policy(**fields, file=os.fspath(path))
