"""Media types, and the one that the protocol treats specially: JSON."""

import json
import re

from boardkit import limits
from boardkit.server.refusal import Refusal

TEXT = "text/plain"
JSON = "application/json"
_WHAT_CURL_SENDS = "application/x-www-form-urlencoded"
_MEDIA_TYPE = re.compile(r"[a-z0-9!#$&^_.+-]{1,127}/[a-z0-9!#$&^_.+-]{1,127}")


def media_type(content_type: str | None, any_type: bool) -> str | None:
    """The type without its parameters. On a server of text boards, no type at all is text."""
    named = (content_type or "").partition(";")[0].strip().lower()
    if not any_type and named in ("", _WHAT_CURL_SENDS):
        return TEXT
    if named and named != TEXT and not _MEDIA_TYPE.fullmatch(named):
        raise Refusal(400, "Content-Type is not a media type, such as text/plain.")
    return named or None


def is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or media_type == JSON


def to_stored(media_type: str, body: bytes) -> bytes:
    """JSON is kept as values that each end in a comma, so that any run of appends is a list."""
    if media_type != JSON or not body:
        return body
    try:
        value = json.loads(body.decode(), parse_int=str, parse_constant=_not_json)
    except (ValueError, RecursionError):
        raise Refusal(400, "The body is not valid JSON.") from None
    if value == []:
        return b""
    stored = (body.strip()[1:-1] if isinstance(value, list) else body.strip()) + b","
    if len(stored) > limits.SERVER_BODY_BYTES:
        raise Refusal(413, f"A JSON body must be under {limits.SERVER_BODY_BYTES} bytes.")
    return stored


def to_served(media_type: str, stored: bytes) -> bytes:
    return b"[" + stored[:-1] + b"]" if media_type == JSON else stored


def _not_json(constant: str) -> None:
    raise ValueError(constant)
