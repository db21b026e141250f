"""Get a board's text, as UTF-8, out of whatever holds it."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from typing import IO

from boardkit.errors import BoardUnreachable, LimitExceeded
from boardkit.limits import DOCUMENT_BYTES, MIB
from boardkit.textfiles import sniff_encoding

_GZIP_MAGIC = b"\x1f\x8b"


def is_plain(start: bytes) -> bool:
    """Whether a document that begins so is the board's text itself, byte for byte."""
    return not start.startswith(_GZIP_MAGIC) and sniff_encoding(start) == "utf-8-sig"


def extract(file: IO[bytes], remarks: list[str]) -> Iterator[bytes]:
    """The text in pieces. What a reader should know about the document is added to `remarks`."""
    with file:
        chunks = _unpacked(file)
        first = next(chunks, b"")
        encoding = sniff_encoding(first)
        if encoding == "utf-8-sig":
            yield first
            yield from chunks
            return
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        yield decoder.decode(first).encode()
        for chunk in chunks:
            yield decoder.decode(chunk).encode()


def _unpacked(file: IO[bytes]) -> Iterator[bytes]:
    packed = file.read(2) == _GZIP_MAGIC
    file.seek(0)
    source = gzip.GzipFile(fileobj=file, mode="rb") if packed else file
    size = 0
    try:
        while chunk := source.read(MIB):
            size += len(chunk)
            if size > DOCUMENT_BYTES:
                raise LimitExceeded(f"the text is over the limit of {DOCUMENT_BYTES:,} bytes")
            yield chunk
    except (EOFError, OSError, zlib.error) as error:
        raise BoardUnreachable(f"the text cannot be read to its end: {error}") from None


def spool(stream: IO[bytes]) -> IO[bytes]:
    """A copy of a pipe that can be read again."""
    from tempfile import SpooledTemporaryFile

    copy = SpooledTemporaryFile(4 * MIB)  # noqa: SIM115
    while chunk := stream.read(MIB):
        if copy.tell() + len(chunk) > DOCUMENT_BYTES:
            raise LimitExceeded(f"the text is over the limit of {DOCUMENT_BYTES:,} bytes")
        copy.write(chunk)
    copy.seek(0)
    return copy
