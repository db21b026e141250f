"""A board's description in TOML: how to read it, and how to append to it."""

import math
import re
import tomllib
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit.limits import DEFAULT_CAP_BYTES, DESCRIPTION_BYTES, SMALLEST_CAP_BYTES
from boardkit.storage.textfiles import read_text

VERSION = 1
PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")
_WHAT = "the board description"
_TYPE_NAMES = {int: "a whole number", float: "a number", str: "a string", bool: "true or false"}
_TOP = {"version": int, "cap": int, "poll_seconds": float, "settle": float}
_READ = {"url": str, "text": str, "next": str, "next_url": str, "more": str, "newest_first": bool}
_APPEND = {"url": str, "method": str, "json": dict, "form": dict, "headers": dict}
_EVERYWHERE = {"url", "origin", "token"}
_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Reading:
    url: str = "{url}"
    #: A dotted path into the reply's JSON, in which `*` is every item.
    text: str | None = None
    #: The path of the next page's URL, or of the value for `{next}` in `next_url`.
    next: str | None = None
    next_url: str | None = None
    #: The path of a flag that says whether there is a next page.
    more: str | None = None
    newest_first: bool = False


@dataclass(frozen=True, slots=True)
class Appending:
    url: str = "{url}"
    method: str = "POST"
    #: With neither of these, the text is the request's body.
    json: dict[str, Any] | None = None
    form: dict[str, str] | None = None
    headers: dict[str, str] | None = None
    deduplicates: bool = False


@dataclass(frozen=True, slots=True)
class Description:
    cap: int
    poll_seconds: float
    settle: float
    headers: dict[str, str]
    read: Reading
    append: Appending | None


def load_description(path: str) -> Description:
    text = read_text(path, _WHAT, DESCRIPTION_BYTES)
    try:
        return _description(tomllib.loads(text))
    except tomllib.TOMLDecodeError as fault:
        curled = re.search("[\u2018\u2019\u201c\u201d]", text)
        advice = "Its quotes are curled; make them straight." if curled else ""
        raise InvalidInput(f"{_WHAT} {path} is not valid TOML: {fault}", advice) from None
    except (ValueError, RecursionError) as fault:
        raise InvalidInput(f"{_WHAT} {path} cannot be used: {fault}") from None


def _description(top: dict[str, Any]) -> Description:
    if top.get("version", VERSION) != VERSION:
        raise ValueError(f"this boardkit reads only version {VERSION}, so it may need an upgrade")
    _check_table(top, _TOP | dict.fromkeys(("headers", "read", "append"), dict), "")
    if "read" not in top and "append" not in top:
        raise ValueError("it has neither a [read] nor an [append] table")
    cap, poll_seconds = top.get("cap", DEFAULT_CAP_BYTES), top.get("poll_seconds", 2.0)
    if cap < SMALLEST_CAP_BYTES:
        raise ValueError(f"`cap` must be {SMALLEST_CAP_BYTES:,} or more, to hold a frame")
    if not 0 < poll_seconds < math.inf:
        raise ValueError("`poll_seconds` must be above 0")
    settle = top.get("settle", 0.0)
    if not 0 <= settle < math.inf:
        raise ValueError("`settle` must be 0 or more seconds")
    headers = top.get("headers", {})
    _check_headers(headers, _EVERYWHERE)
    append = _appending(top["append"]) if "append" in top else None
    return Description(cap, poll_seconds, settle, headers, _reading(top.get("read", {})), append)


def _reading(table: dict[str, Any]) -> Reading:
    _check_table(table, _READ, "read.")
    read = Reading(**table)
    _check_url(read.url, _EVERYWHERE | {"page"})
    if read.next_url is not None:
        _check_url(read.next_url, _EVERYWHERE | {"next"})
    if (read.next_url and not read.next) or (read.next and not read.text):
        raise ValueError("`read.next_url` needs `read.next`, and that needs `read.text`")
    if read.more and not read.next:
        raise ValueError("`read.more` needs `read.next`")
    return read


def _appending(table: dict[str, Any]) -> Appending:
    _check_table(table, _APPEND | {"deduplicates": bool}, "append.")
    append = Appending(**table)
    _check_url(append.url, _EVERYWHERE | {"key"})
    _check_headers(append.headers or {}, _EVERYWHERE | {"key"})
    if append.method.upper() not in ("POST", "PUT", "PATCH"):
        raise ValueError("`append.method` must be POST, PUT or PATCH")
    if "json" in table and "form" in table:
        raise ValueError("it has both `append.json` and `append.form`")
    _check_table(append.form or {}, dict.fromkeys(append.form or (), str), "append.form.")
    used = _placeholders(append.json or append.form, _EVERYWHERE | {"key", "text"})
    if ("json" in table or "form" in table) and "text" not in used:
        raise ValueError("no field of the append holds {text}")
    if append.deduplicates and "{key}" not in str(table):
        raise ValueError("`append.deduplicates` needs {key} in a header, a field or the URL")
    return append


def _check_table(table: dict[str, Any], types: dict[str, Any], prefix: str) -> None:
    for name, value in table.items():
        if name not in types:
            hint = "".join(
                f"; did you mean `{each}`?" for each in get_close_matches(name, types, 1)
            )
            raise ValueError(f"{quoted(prefix + name)} is not a setting{hint}")
        if type(value) is not types[name] and (type(value), types[name]) != (int, float):
            raise ValueError(f"`{prefix}{name}` must be {_TYPE_NAMES.get(types[name], 'a table')}")


def _check_url(url: str, allowed: set[str]) -> None:
    _placeholders(url, allowed)
    if not url.startswith(("{url}", "{origin}", "http://", "https://")):
        raise ValueError("each URL must begin with {url}, {origin}, http:// or https://")


def _check_headers(headers: dict[str, Any], allowed: set[str]) -> None:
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
