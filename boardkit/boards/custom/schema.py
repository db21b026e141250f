"""A board's description in TOML: how to read it, and how to append to it."""

import math
import re
from typing import Any

from boardkit.format.inert import quoted
from boardkit.limits import DEFAULT_CAP_BYTES, DESCRIPTION_BYTES, SMALLEST_CAP_BYTES
from boardkit.storage.schemas import Table, convert, located, parse_toml
from boardkit.storage.textfiles import read_text

VERSION = 1
PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")
_WHAT = "the board description"
_EVERYWHERE = {"url", "origin", "token"}
_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)


class Reading(Table, frozen=True):
    url: str = "{url}"
    #: A dotted path into the reply's JSON, in which `*` is every item.
    text: str | None = None
    #: The path of the next page's URL, or of the value for `{next}` in `next_url`.
    next: str | None = None
    next_url: str | None = None
    #: The path of a flag that says whether there is a next page.
    more: str | None = None
    newest_first: bool = False


class Appending(Table, frozen=True):
    url: str = "{url}"
    method: str = "POST"
    #: With neither of these, the text is the request's body.
    json: dict[str, Any] | None = None
    form: dict[str, str] | None = None
    headers: dict[str, Any] | None = None
    deduplicates: bool = False


class Description(Table, frozen=True):
    version: int = VERSION
    cap: int = DEFAULT_CAP_BYTES
    poll_seconds: int | float = 2.0
    settle: int | float = 0.0
    headers: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    read: Reading = Reading()
    append: Appending | None = None


def load_description(path: str) -> Description:
    toml = parse_toml(read_text(path, _WHAT, DESCRIPTION_BYTES), f"{_WHAT} {path}")
    with located(f"{_WHAT} {path} cannot be used:"):
        if toml.get("version", VERSION) != VERSION:
            raise ValueError(
                f"this boardkit reads only version {VERSION}, so it may need an upgrade"
            )
        description = convert(toml, Description)
        if "read" not in toml and "append" not in toml:
            raise ValueError("it has neither a [read] nor an [append] table")
        _check_description(description)
    return description


def _check_description(description: Description) -> None:
    if description.cap < SMALLEST_CAP_BYTES:
        raise ValueError(f"`cap` must be {SMALLEST_CAP_BYTES:,} or more, to hold a frame")
    if not 0 < description.poll_seconds < math.inf:
        raise ValueError("`poll_seconds` must be above 0")
    if not 0 <= description.settle < math.inf:
        raise ValueError("`settle` must be 0 or more seconds")
    _check_headers("headers", description.headers, _EVERYWHERE)
    if description.append is not None:
        _check_appending(description.append)
    _check_reading(description.read)


def _check_reading(read: Reading) -> None:
    _check_url("read.url", read.url, _EVERYWHERE | {"page"})
    if read.next_url is not None:
        _check_url("read.next_url", read.next_url, _EVERYWHERE | {"next"})
    if (read.next_url and not read.next) or (read.next and not read.text):
        raise ValueError("`read.next_url` needs `read.next`, and that needs `read.text`")
    if read.more and not read.next:
        raise ValueError("`read.more` needs `read.next`")


def _check_appending(append: Appending) -> None:
    _check_url("append.url", append.url, _EVERYWHERE | {"key"})
    _check_headers("append.headers", append.headers or {}, _EVERYWHERE | {"key"})
    if append.method.upper() not in ("POST", "PUT", "PATCH"):
        raise ValueError("`append.method` must be POST, PUT or PATCH")
    if append.json is not None and append.form is not None:
        raise ValueError("it has both `append.json` and `append.form`")
    fields = append.form if append.json is None else append.json
    with located("in `append.form`," if append.json is None else "in `append.json`,"):
        used = _placeholders(fields, _EVERYWHERE | {"key", "text"})
        if fields is not None and "text" not in used:
            raise ValueError("no field holds {text}")
    if append.deduplicates and "{key}" not in repr(append):
        raise ValueError("`append.deduplicates` needs {key} in a header, a field or the URL")


def _check_url(setting: str, url: str, allowed: set[str]) -> None:
    with located(f"in `{setting}`,"):
        _placeholders(url, allowed)
    if not url.startswith(("{url}", "{origin}", "http://", "https://")):
        raise ValueError(f"`{setting}` must begin with {{url}}, {{origin}}, http:// or https://")


def _check_headers(setting: str, headers: dict[str, Any], allowed: set[str]) -> None:
    with located(f"in `{setting}`,"):
        for name, value in headers.items():
            is_plain = isinstance(value, str) and value.isascii() and value.isprintable()
            if not _HEADER_NAME.fullmatch(name) or not is_plain:
                raise ValueError(f"the header {quoted(name)} must be one line of ASCII text")
        _placeholders(headers, allowed)


def _placeholders(value: Any, allowed: set[str]) -> set[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {name for item in items for name in _placeholders(item, allowed)}
    if not isinstance(value, str | int | float | None):
        raise ValueError("a date must be written as a string")
    used = set(PLACEHOLDER.findall(str(value)))
    if unknown := sorted(used - allowed):
        known = ", ".join(f"{{{name}}}" for name in sorted(allowed))
        raise ValueError(f"{{{unknown[0]}}} stands where only {known} can")
    return used
