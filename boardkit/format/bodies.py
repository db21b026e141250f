"""An entry's body: the one strict JSON parser (format, section 3, rule 1)."""

import base64
import json
import math
from _json import encode_basestring, make_encoder
from hashlib import sha256
from typing import Any, NoReturn

from boardkit.limits import BODY_DEPTH, NUMBER_CHARS

Body = dict[str, Any]
# One is kept for every entry. A collision would take 2**92 hashes, and the author's own key.
DIGEST_BYTES = 23


class MalformedBody(Exception):
    """Its text finishes the sentence "the body …"."""


def _object(pairs: list[tuple[str, Any]]) -> Body:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise MalformedBody("has a duplicate key")
    return members


def _integer(written: str) -> int:
    if len(written) > NUMBER_CHARS:
        raise MalformedBody(f"has a number of over {NUMBER_CHARS} characters")
    return int(written)


def _double(written: str) -> float:
    if len(written) > NUMBER_CHARS:
        raise MalformedBody(f"has a number of over {NUMBER_CHARS} characters")
    number = float(written)
    if math.isinf(number):
        raise MalformedBody("has a number that overflows a double")
    return number


def _constant(written: str) -> NoReturn:
    raise MalformedBody(f"has {written}, which is not JSON")


_decode = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=_integer, parse_float=_double, parse_constant=_constant
).raw_decode
# As `json.dumps(…, ensure_ascii=False, sort_keys=True)`, which would make this anew for each body.
_encode = make_encoder(
    None, json.JSONEncoder().default, encode_basestring, None, ": ", ", ", True, False, True
)
_JSON_SPACE = " \t\n\r"
_TOO_DEEP = f"is nested over {BODY_DEPTH} deep"


def _from_base64(text: str) -> str:
    try:
        data = base64.b64decode(text, validate=True)
        if base64.b64encode(data).decode() == text:
            return data.decode()
    except ValueError:
        pass
    raise MalformedBody("is neither JSON nor standard base64 of UTF-8")


def _is_too_deep(body: Body) -> bool:
    level: list[Any] = [body]
    for _ in range(BODY_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
    return bool(level)


def _canonical(value: Any) -> str:
    return "".join(_encode(value, 0))


def is_equal(value: Any, other: Any) -> bool:
    """As the format compares bodies, so 1 is neither 1.0 nor true."""
    return _canonical(value) == _canonical(other)


def parse_body(kind: str, text: str, is_private: bool = False) -> tuple[Body, bytes]:
    """The body, and a digest that two entries share just when kind and body are equal."""
    if not text.startswith("{"):
        text = _from_base64(text).lstrip(_JSON_SPACE)
    try:
        body, end = _decode(text)
    except RecursionError:
        raise MalformedBody(_TOO_DEEP) from None
    except ValueError:
        raise MalformedBody("is not valid JSON") from None
    if end < len(text) and text[end:].strip(_JSON_SPACE):
        raise MalformedBody("is not valid JSON")
    if not isinstance(body, dict):
        raise MalformedBody("is not a JSON object")
    could_be_deep = end > 2 * BODY_DEPTH and text.count("{") + text.count("[") > BODY_DEPTH
    if could_be_deep and _is_too_deep(body):
        raise MalformedBody(_TOO_DEEP)
    compared = body
    try:
        if is_private and "sealed" in body:
            compared = dict(body)
            _canonical(compared.pop("sealed")).encode()
        # Python writes 1 and 1.0, and 0.0 and -0.0, differently, just as the format compares them.
        canonical = (kind + _canonical(compared)).encode()
    except UnicodeEncodeError:
        raise MalformedBody("has a lone surrogate") from None
    return body, sha256(canonical).digest()[:DIGEST_BYTES]
