"""A summary as bytes: a signed first line, compressed blocks of sorted rows, and their directory.

boardkit-summary LAYOUT BOARD SIZE:ROOT BYTES SHA256 KEY SIGNATURE
"""

import hashlib
import re
import shutil
import threading
import weakref
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate, islice, pairwise
from typing import IO, Annotated, Any, NamedTuple

import msgspec

from boardkit.format.merkle import Head
from boardkit.format.signatures import is_valid
from boardkit.format.writer import Signer
from boardkit.limits import REPLY_BYTES, SUMMARY_BYTES
from boardkit.state.route import Relocation

#: It goes up whenever the state's tables or their rows change.
LAYOUT = 17
MAGIC = b"boardkit-summary "
HEADING_BYTES = 512
_HEADING = re.compile(
    rb"(boardkit-summary [0-9]{1,9} ([0-9a-f]{32}) ([1-9][0-9]{0,9}):([0-9a-f]{64}) ([0-9]{1,15})"
    rb" ([0-9a-f]{64}) ([0-9a-f]{64})) ([0-9a-f]{128})"
)
_ROWS_A_BLOCK = 512
_BLOCKS_AT_HAND = 256
_END_BYTES = 8

_Steps = list[Annotated[int, msgspec.Meta(gt=-(2**63), lt=2**63 - 1)]]
Key = int | str
Table = Iterable[tuple[Key, Any]]


class BadSummary(ValueError):
    """Its text finishes the sentence "it …"."""


class Heading(NamedTuple):
    board: str
    head: Head
    #: Of all that follows the line.
    size_bytes: int
    digest: str
    key: str

    def line(self, signer: Signer) -> bytes:
        fields = (LAYOUT, self.board, self.head, self.size_bytes, self.digest, self.key)
        signed = MAGIC + " ".join(map(str, fields)).encode()
        return _padded(signed + b" " + signer.sign(signed).hex().encode())


def _padded(line: bytes) -> bytes:
    return line.ljust(HEADING_BYTES - 1) + b"\n"


def heading_in(start: bytes, *, any_layout: bool = False) -> Heading:
    """Its signature is checked, but not whose it is."""
    if not start.startswith(MAGIC):
        raise BadSummary("is not a summary")
    if not (any_layout or start.startswith(b"%b%d " % (MAGIC, LAYOUT))):
        raise BadSummary("is of another version of boardkit")
    found = _HEADING.match(start)
    if not found or start[:HEADING_BYTES] != _padded(found[0]):
        raise BadSummary("is damaged")
    board, size, root, length, digest, key, signature = (e.decode() for e in found.groups()[1:])
    if not is_valid(bytes.fromhex(key), bytes.fromhex(signature), found[1]):
        raise BadSummary("is damaged, or not signed by the key that it names")
    if int(length) > SUMMARY_BYTES:
        raise BadSummary(f"is over the limit of {SUMMARY_BYTES:,} bytes")
    return Heading(board, Head(int(size), root), int(length), digest, key)


def check_whole(file: IO[bytes], heading: Heading) -> None:
    if file.seek(0, 2) != HEADING_BYTES + heading.size_bytes:
        raise BadSummary("was cut short, or added to")
    if _digest(file) != heading.digest:
        raise BadSummary("was changed since it was signed")


def _digest(file: IO[bytes]) -> str:
    file.seek(HEADING_BYTES)
    digest = hashlib.sha256()
    while piece := file.read(REPLY_BYTES // 64):
        digest.update(piece)
    return digest.hexdigest()


class _Blocks(msgspec.Struct, array_like=True):
    #: Each block's first key; and where its keys and its values begin, and the last ones end.
    firsts: list[Key]
    offsets: list[int]


class Listing(msgspec.Struct, array_like=True):
    """Of one board in a summary: the board itself, or one of its guards."""

    head: Head
    moves: list[Relocation]
    tables: dict[str, _Blocks]


class SummaryWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._directory = file, dict[str, Listing]()
        file.write(bytes(HEADING_BYTES))

    def add(
        self, board: str, head: Head, moves: list[Relocation], tables: Iterable[tuple[str, Table]]
    ) -> None:
        listing = self._directory[board] = Listing(head, moves, {})
        for name, table in tables:
            blocks, rows = _Blocks([], [self._file.tell()]), iter(table)
            while block := list(islice(rows, _ROWS_A_BLOCK)):
                blocks.firsts.append(block[0][0])
                blocks.offsets += (self._write(_packed(each)) for each in zip(*block, strict=True))
            if blocks.firsts:
                listing.tables[name] = blocks

    def finish(self, signer: Signer) -> Heading:
        """The first board that was added is the summary's own."""
        start = self._file.tell()
        end = self._write(self._directory) + self._file.write(start.to_bytes(_END_BYTES))
        if end - HEADING_BYTES > SUMMARY_BYTES:
            raise BadSummary(f"would be over the limit of {SUMMARY_BYTES:,} bytes")
        board, listing = next(iter(self._directory.items()))
        heading = Heading(board, listing.head, end - HEADING_BYTES, _digest(self._file), signer.key)
        self._file.seek(0)
        self._file.write(heading.line(signer))
        self._file.seek(0)
        return heading

    def _write(self, value: object) -> int:
        self._file.write(zlib.compress(msgspec.json.encode(value)))
        return self._file.tell()


def _packed(values: tuple[Any, ...]) -> list[Any]:
    """Rows become columns, and numbers the steps between them, which compress far better."""
    kinds = set(map(type, values))
    if kinds == {int}:
        return ["steps", [b - a for a, b in pairwise((0, *values))]]
    if kinds == {list} and len(set(map(len, values))) == 1 and values[0]:
        return ["columns", list(map(_packed, zip(*values, strict=True)))]
    return ["plain", values]


def _unpacked(packed: list[Any]) -> list[Any]:
    form, items = packed
    if form == "columns":
        return list(map(list, zip(*map(_unpacked, items), strict=True)))
    return list(accumulate(msgspec.convert(items, _Steps)) if form == "steps" else items)


class SummaryFile:
    """Read only where it is asked. Each method raises `BadSummary` if that part is damaged."""

    def __init__(self, file: IO[bytes]) -> None:
        weakref.finalize(self, file.close)
        self._file, self._reading = file, threading.Lock()
        self._column = lru_cache(_BLOCKS_AT_HAND)(self._read_column)
        with _damage():
            end = file.seek(-_END_BYTES, 2)
            start = int.from_bytes(file.read())
            self.boards = msgspec.json.decode(self._inflated(start, end), type=dict[str, Listing])

    def get(self, board: str, name: str, key: Key) -> list[Any]:
        """Its one value, or none."""
        if blocks := self.boards[board].tables.get(name):
            with _damage():
                if (at := 2 * (bisect_right(blocks.firsts, key) - 1)) >= 0:
                    keys = self._column(*blocks.offsets[at : at + 2])
                    if keys[(place := bisect_left(keys, key)) : place + 1] == [key]:
                        return [self._column(*blocks.offsets[at + 1 : at + 3])[place]]
        return []

    def rows(self, board: str, name: str) -> Iterator[tuple[Key, Any]]:
        blocks = self.boards[board].tables.get(name, _Blocks([], []))
        with _damage():
            for number, first in enumerate(blocks.firsts):
                spans = pairwise(blocks.offsets[2 * number : 2 * number + 3])
                keys, values = (self._read_column(*each) for each in spans)
                if keys[0] != first:
                    raise ValueError
                yield from zip(keys, values, strict=True)

    def copy_to(self, target: IO[bytes]) -> None:
        with self._reading:
            self._file.seek(0)
            shutil.copyfileobj(self._file, target)

    def _read_column(self, start: int, end: int) -> list[Any]:
        return _unpacked(msgspec.json.decode(self._inflated(start, end)))

    def _inflated(self, start: int, end: int) -> bytes:
        with self._reading:
            self._file.seek(start)
            data = self._file.read(min(end - start, REPLY_BYTES))
        inflating = zlib.decompressobj()
        inflated = inflating.decompress(data, REPLY_BYTES)
        if not inflating.eof:  # Only then has its checksum been compared.
            raise ValueError
        return inflated


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        TypeError,
        LookupError,
        OSError,
        OverflowError,
        RecursionError,
        zlib.error,
        msgspec.DecodeError,
    ):
        raise BadSummary("is damaged") from None
