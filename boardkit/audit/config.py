"""Reads boardkit.toml."""

import os
from collections.abc import Callable
from datetime import date, datetime
from hashlib import sha256
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict

from boardkit.audit.policy import Path, Policy, Waiver, parse_day, parse_duration
from boardkit.audit.requirement import Requirement
from boardkit.boards.address import board_id
from boardkit.errors import InvalidInput
from boardkit.limits import TYPED_FILE_BYTES
from boardkit.storage.schemas import Table, convert, located, parse_toml
from boardkit.storage.textfiles import decode_text, read_bytes

VERSION = 1
_NOT_EMPTY = Meta(min_length=1)
_Name = Annotated[str, _NOT_EMPTY]
_Names = _Name | Annotated[list[_Name], _NOT_EMPTY]
_Strings = str | Annotated[list[str], _NOT_EMPTY]


class _WaiverTable(Table, frozen=True):
    fingerprint: str = ""
    reason: str = ""
    expires: Any = None


class _RequireTable(Table, frozen=True, rename="kebab"):
    task: str = ""
    count: int | None = None
    newest: bool | None = None
    max_age: Any = None
    # A requirement checks these itself.
    by: Any = None
    after: Any = None
    artifacts: Any = None
    command: Any = None
    result: Any = None
    approved_by: Any = None


class _Settings(Table, frozen=True, rename="kebab"):
    """A setting that is None was left out, and takes the default of `Policy`."""

    version: int | None = None
    url: _Name | None = None
    board: str | None = None
    strict: bool | None = None
    allow_noise: bool | None = None
    require: Annotated[list[_RequireTable], _NOT_EMPTY] | None = None
    require_done: _Names | None = None
    require_complete: bool | None = None
    accept_resolved: bool | None = None
    max_age: Any = None
    min_witnesses: int | None = None
    fail_on: _Strings | None = None
    no_failed_tasks: bool | None = None
    signers: _Name | None = None
    witness_signers: _Name | None = None
    trust_anyone: bool | None = None
    wait: Any = None
    checkpoint: _Names | None = None
    witnessed_on: _Strings | None = None
    waivers: list[_WaiverTable] | None = None


def _day(value: Any) -> date:
    if isinstance(value, datetime):
        raise InvalidInput("it must be a day with no time, as in 2027-01-31")
    return parse_day(str(value))


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "board": board_id,
    "max_age": lambda value: parse_duration(str(value)),
    "wait": lambda value: parse_duration(str(value)),
    "expires": _day,
    "fingerprint": str.lower,
    "require": lambda tables: [Requirement(**_fields(each)) for each in tables],
    "waivers": lambda tables: [Waiver(**_fields(each)) for each in tables],
}


def _fields(table: Table) -> dict[str, Any]:
    fields = {name: value for name, value in asdict(table).items() if value is not None}
    for name, parse in _PARSERS.items():
        if name in fields:
            with located(f"{name.replace('_', '-')}:"):
                fields[name] = parse(fields[name])
    return fields


def load_policy(path: Path) -> Policy:
    """Read a boardkit.toml. A path in the file starts from the file's folder."""

    def beside(names: str | list[str]) -> Any:
        if isinstance(names, list):
            return [beside(each) for each in names]
        as_it_is = not names or "://" in names or names.startswith(("~", "git:"))
        return names if as_it_is else os.path.join(os.path.dirname(path), names)

    data = read_bytes(path, "the settings", TYPED_FILE_BYTES)
    text = decode_text(data, f"the settings {path}")
    if not text.strip():
        raise InvalidInput(
            f"{path} is empty, so any gates that it had are lost", "Restore or delete it."
        )
    toml = parse_toml(text, str(path))
    with located(f"in {path},"):
        version = toml.get("version")
        if isinstance(version, int) and version > VERSION:
            raise InvalidInput("its version is newer than this boardkit", "Upgrade boardkit.")
        fields = _fields(convert(toml, _Settings))
        fields = {name: each for name, each in fields.items() if name not in ("version", "url")}
        for name in fields.keys() & {"signers", "witness_signers", "checkpoint", "witnessed_on"}:
            fields[name] = beside(fields[name])
        return Policy(**fields, file=os.fspath(path), file_sha256=sha256(data).hexdigest())
