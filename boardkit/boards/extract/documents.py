"""Get a board's text, as UTF-8, out of whatever holds it.

The form is told from the start of a document alone, so nothing appended later can change it.
"""

import codecs
import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, Literal

from boardkit.boards.extract.damage import Inspection
from boardkit.errors import BoardUnreachable, LimitExceeded
from boardkit.limits import DOCUMENT_BYTES, MIB
from boardkit.storage.textfiles import sniff_encoding

Form = Literal["text", "html", "json"]
#: How much of a document's start decides its form.
SAMPLE_BYTES = 65_536

_UTF8 = ("utf-8", "utf-8-sig")
_GZIP_MAGIC = b"\x1f\x8b"
_HTML = re.compile(
    r"(?im)^[ \t]*<(?:!doctype html|html|head|body|meta|div|p|pre|table|ul|ol|li|h[1-6]"
    r"|article|section|main)[\s>]|\A\s*<[!?].*<html"
)
_JSON = re.compile(r'\s*+(?:\{\s*+"|\[\s*+[{\["])')
_APPENDED_FRAME = re.compile(r"\[bk1 [^\n]*sig=[0-9a-f]{128}\]\r?\n")
_ESCAPED_FRAME = re.compile(r'\[bk1 \S+ \S+ \{\\(?:"|u0022)')
_LEGACY_CHARSET = re.compile(
    r"""(?i)charset=["']?((?:iso-8859-|windows-125|koi8-|euc-|gb|big5|shift_jis)[\w-]{0,8})"""
)


def form_of(start: str) -> Form:
    """By the text up to the first frame, and that frame."""
    before, found, rest = start[:SAMPLE_BYTES].lstrip("\ufeff").partition("[bk1")
    first = found + rest.partition("[bk1")[0]
    if _JSON.match(before) or _ESCAPED_FRAME.match(first):
        return "text" if _APPENDED_FRAME.match(first) else "json"
    return "html" if _HTML.search(before) else "text"


def is_plain(start: bytes) -> bool:
    """Whether a document that begins so is the board's text itself, byte for byte."""
    if start.startswith(_GZIP_MAGIC) or sniff_encoding(start) not in _UTF8:
        return False
    return form_of(start[:SAMPLE_BYTES].decode(errors="replace")) == "text"


class Document:
    """One file or reply. Iterate, once, for its text."""

    def __init__(self, file: IO[bytes], content_type: str = "") -> None:
        self._file, self._content_type = file, content_type
        #: These two are known once the text has been read.
        self.form: Form = "text"
        self.next_links: set[str] = set()

    def __iter__(self) -> Iterator[bytes]:
        with self._file:
            chunks = _unpacked(self._file)
            first = next(chunks, b"")
            chunks = chain([first], chunks)
            encoding: str = sniff_encoding(first)
            start = first[:SAMPLE_BYTES].decode(encoding, "replace")
            self.form = form_of(start)
            if self.form == "text" and encoding in _UTF8:
                yield from chunks
                return
            if self.form == "html" and encoding in _UTF8:
                encoding = self._declared_encoding(start) or encoding
            yield from encoded(self._text(codecs.iterdecode(chunks, encoding, "replace")))

    def _text(self, source: Iterator[str]) -> Iterator[str]:
        from boardkit.boards.extract.html import HtmlText
        from boardkit.boards.extract.json import json_text
        from boardkit.boards.extract.window import Window

        if self.form == "html":
            page = HtmlText(Window(source))
            yield from page
            self.next_links = page.next_links
        else:
            yield from json_text(Window(source)) if self.form == "json" else source

    def _declared_encoding(self, start: str) -> str | None:
        head = start.partition("[bk1")[0][:1024]
        meta = "".join(re.findall(r"(?i)<meta[^<>]*", head))
        declared = _LEGACY_CHARSET.search(
            self._content_type if "charset" in self._content_type.lower() else meta
        )
        try:
            name = declared and codecs.lookup(declared[1]).name
        except LookupError:
            return None
        return "cp1252" if name == "iso8859-1" else name


def extract(file: IO[bytes], remarks: list[str], reverse: bool = False) -> Iterator[bytes]:
    """A saved document's text, in pieces. What a reader should know is put in `remarks`."""
    remarks.clear()
    document = Document(file)
    if reverse:
        copy = spooled(document)
        yield from in_order(copy, remarks, reverse=True, in_posts=document.form != "text")
    else:
        yield from Inspection(remarks, reverse).watch(document)
    if document.next_links:
        remarks.append("This saved page links to a next page, which was not read. Give its URL.")


def in_order(
    text: IO[bytes], remarks: list[str], *, reverse: bool, in_posts: bool
) -> Iterator[bytes]:
    """Text that has been extracted into a file, oldest first."""
    from boardkit.boards.extract.reverse import oldest_first

    with text:
        text.seek(0)
        chunks = _batched(oldest_first(text, in_posts=in_posts)) if reverse else chunks_of(text)
        yield from Inspection(remarks, reverse).watch(chunks)


def encoded(pieces: Iterable[str]) -> Iterator[bytes]:
    # A lone surrogate, which JSON can spell, becomes bytes that the reader replaces.
    return _batched(piece.encode(errors="surrogatepass") for piece in pieces)


def _batched(pieces: Iterable[bytes]) -> Iterator[bytes]:
    batch = bytearray()
    for piece in pieces:
        batch += piece
        if len(batch) >= MIB:
            yield bytes(batch)
            batch.clear()
    yield bytes(batch)


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, MIB), b"")


def _unpacked(file: IO[bytes]) -> Iterator[bytes]:
    packed = file.read(2) == _GZIP_MAGIC
    file.seek(0)
    failures: tuple[type[Exception], ...] = (EOFError, OSError)
    read = file.read
    if packed:
        import gzip
        import zlib

        read, failures = gzip.GzipFile(fileobj=file, mode="rb").read, (*failures, zlib.error)
    size = 0
    try:
        while chunk := read(MIB):
            size += len(chunk)
            _check_size(size)
            yield chunk
    except failures as error:
        raise BoardUnreachable(f"the text cannot be read to its end: {error}") from None


def spool(stream: IO[bytes]) -> IO[bytes]:
    """A copy of a pipe that can be read again."""
    return spooled(chunks_of(stream))


def spooled(chunks: Iterable[bytes]) -> IO[bytes]:
    """A temporary file that holds the chunks, in memory while it is small."""
    from tempfile import SpooledTemporaryFile

    copy = SpooledTemporaryFile(4 * MIB)  # noqa: SIM115
    extend(copy, chunks)
    copy.seek(0)
    return copy


def extend(file: IO[bytes], chunks: Iterable[bytes]) -> None:
    for chunk in chunks:
        _check_size(file.tell() + len(chunk))
        with spooling():
            file.write(chunk)
            file.flush()


@contextmanager
def spooling() -> Iterator[None]:
    """Around a write to a temporary file."""
    try:
        yield
    except OSError as error:
        limit = {errno.EFBIG: "Raise `ulimit -f`.", errno.EMFILE: "Raise `ulimit -n`."}
        raise BoardUnreachable(
            f"the board's text cannot be kept in this machine's temporary folder: {error.strerror}",
            limit.get(error.errno or 0, "Set TMPDIR to a folder that has room."),
        ) from None


def _check_size(size_bytes: int) -> None:
    if size_bytes > DOCUMENT_BYTES:
        raise LimitExceeded(f"the text is over the limit of {DOCUMENT_BYTES:,} bytes")
