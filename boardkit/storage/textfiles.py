"""Small files that people type, read however their editor saved them."""

import json
import os

from boardkit.errors import InvalidInput
from boardkit.limits import TYPED_FILE_BYTES

#: The codec for a file that begins so: UTF-8, -16 or -32, with a byte order mark or without.
sniff_encoding = json.detect_encoding


def decode_text(data: bytes, what: str) -> str:
    """`data` as text with `\\n` line ends. `what` names it in errors."""
    try:
        text = data.decode(sniff_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"{what} is not UTF-8 or UTF-16 text (line {line})", "Save it as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: str | os.PathLike[str], what: str, limit: int) -> bytes:
    """The whole file, or an error that names it as `what`."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InvalidInput(f"cannot read {what} {path}: {error.strerror}") from None
    if len(data) > limit:
        raise InvalidInput(f"{what} {path} is over the limit of {limit:,} bytes")
    return data


def read_text(path: str | os.PathLike[str], what: str, limit: int = TYPED_FILE_BYTES) -> str:
    """The file's text, whatever its byte order mark, Unicode encoding and line ends."""
    return decode_text(read_bytes(path, what, limit), f"{what} {path}")
