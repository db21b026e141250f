"""What `verify` can be given: an address, a board, an open file, or a receipt file."""

import os
from functools import partial
from typing import IO

from boardkit.boards.address import board_id, parse_address
from boardkit.boards.extract import documents
from boardkit.boards.registry import BoardOptions, open_board, options_at, places_of
from boardkit.errors import InvalidInput
from boardkit.limits import RECEIPT_FILE_BYTES
from boardkit.storage.textfiles import sniff_encoding
from boardkit.sync.adapter import Board, Page
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.places import Places

Source = str | os.PathLike[str] | IO[bytes] | Board

RECEIPT_MARK = '"boardkit-receipt"'
_START_BYTES = 4096


class StreamSource(Board):
    """An open file, such as standard input, as a board that can only be read."""

    kind = "stream"

    def __init__(self, stream: IO[bytes], reverse: bool = False) -> None:
        super().__init__(
            "standard input" if getattr(stream, "name", "") == "<stdin>" else "a stream"
        )
        self._stream, self._reverse = stream, reverse

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        if cursor is not None:
            return Page([], cursor)  # It can be read only once.
        copy = yield from call(partial(documents.spool, self._stream))
        return Page(documents.extract(copy, self.remarks, self._reverse), None, whole=True)

    def append(self, text: str, key: str) -> Flow[None]:
        raise InvalidInput(f"{self.shown} cannot be written to")


def open_source(
    source: Source, board: str | None, options: BoardOptions
) -> tuple[Places, str | None]:
    """The adapters for a source, and the id that is pinned."""
    if isinstance(source, str | os.PathLike):
        address = parse_address(source, board)
        home = open_board(address, options := options_at(address, options))
        return places_of(home, options, home_is_copy=not options.is_named), address.pinned
    if not isinstance(source, Board) and not hasattr(source, "readinto"):
        raise InvalidInput(
            f"a {type(source).__name__} cannot be verified",
            "Give a URL (a client's is its .url), a path, or a file opened as binary.",
        )
    adapter = source if isinstance(source, Board) else StreamSource(source, options.reverse)
    pinned = None if board is None else board_id(board)
    return places_of(open_board(adapter, options), options), pinned


def options_of(source: Source, options: BoardOptions) -> BoardOptions:
    """For the boards that come with it."""
    return options_at(parse_address(source), options) if isinstance(source, str) else options


def is_receipt_file(source: str) -> bool:
    """Never a URL or a pipe: a board could serve a receipt in place of its text, and pass."""
    address = parse_address(source)
    if source == "@" or address.is_url or not os.path.isfile(address.location):
        return False
    try:
        with open(address.location, "rb") as file:
            start = file.read(_START_BYTES)
            encoding = sniff_encoding(start)
            if RECEIPT_MARK not in start.decode(encoding, "replace"):
                return False
            whole = start + file.read(RECEIPT_FILE_BYTES)
    except OSError:
        return False
    # A receipt holds no frame as text, so this is a board on which somebody pasted one.
    return "[bk1" not in whole.decode(encoding, "replace")
