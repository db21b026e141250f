"""Small files that people type, read however their editor saved them."""

import codecs
import os

from boardkit.errors import InvalidInput
from boardkit.limits import TYPED_FILE_BYTES

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def marked_encoding(start: bytes) -> str | None:
    """The codec that a byte order mark of UTF-16 or UTF-32 names."""
    return next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)


def sniff_encoding(start: bytes) -> str:
    """The codec for a file that begins with `start`: by its mark, or by the NULs of UTF-16."""
    if marked := marked_encoding(start):
        return marked
    sample = start[:512]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if odd > len(sample) / 4 and even < len(sample) / 16:
        return "utf-16-le"
    if even > len(sample) / 4 and odd < len(sample) / 16:
        return "utf-16-be"
    return "utf-8-sig"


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
