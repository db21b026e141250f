"""A body for showing, with each number as its author wrote it: 1e3 is not 1000.0."""

import base64
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from boardkit.format.bodies import Body

# No accepted body has a lone surrogate, so one can mark a number on its way through `json`.
_MARK = "\ud800"
_MARKED = re.compile(f'"{_MARK}([^"]*)"')


@dataclass(frozen=True, slots=True)
class _Number:
    written: str


def signed_json(pieces: Iterable[str]) -> str:
    """From the pieces of an accepted entry, in part order."""
    text = "".join(pieces)
    return text if text.startswith("{") else base64.b64decode(text).decode()


def signed_body(pieces: Iterable[str]) -> Body:
    """Only `json_text` can print it."""
    body: Body = json.loads(signed_json(pieces), parse_float=_Number, parse_int=_Number)
    return body


def json_text(value: object, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=lambda n: _MARK + n.written)
    return _MARKED.sub(r"\1", text)
