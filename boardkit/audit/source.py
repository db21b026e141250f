"""A board's text, from its start and past every cache of ours."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from hashlib import sha256
from typing import IO

from boardkit.boards.address import board_id, parse_address
from boardkit.boards.extract import documents
from boardkit.boards.registry import BoardOptions, open_board, places_of
from boardkit.client.driver import Driver, SystemHost
from boardkit.errors import BoardMissing, BoardUnreachable, InvalidInput
from boardkit.format.scanner import batches
from boardkit.limits import RECEIPT_FILE_BYTES
from boardkit.state.state import State
from boardkit.storage.textfiles import sniff_encoding
from boardkit.sync.adapter import Board, CursorLost, Page
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.pages import read_to_tail
from boardkit.sync.read.places import Places, missing_place
from boardkit.sync.retries import Deadline, check_timeout

Source = str | os.PathLike[str] | IO[bytes] | Board

RECEIPT_MARK = '"boardkit-receipt"'
_START_BYTES = 4096
# Asking whether the log grew holds up the signature checks, so quick pages do not ask.
_PROMPT_SECONDS = 0.1


class StreamSource(Board):
    """An open file, such as standard input, as a board that can only be read."""

    kind = "stream"

    def __init__(self, stream: IO[bytes], reverse: bool = False) -> None:
        super().__init__(
            "standard input" if getattr(stream, "name", "") == "<stdin>" else "a stream"
        )
        self._stream, self._reverse = stream, reverse

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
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
        home = open_board(address, options)
        return places_of(home, options, home_is_copy=not options.is_named), address.pinned
    if not isinstance(source, Board) and not hasattr(source, "readinto"):
        raise InvalidInput(
            f"a {type(source).__name__} cannot be verified",
            "Give a URL (a client's is its .url), a path, or a file opened as binary.",
        )
    adapter = source if isinstance(source, Board) else StreamSource(source, options.reverse)
    pinned = None if board is None else board_id(board)
    return places_of(open_board(adapter, options), options), pinned


class BoardText:
    """Feeds a reader. `timeout` counts only the time in which the board makes no progress."""

    def __init__(self, places: Places, reader: State, timeout: float) -> None:
        check_timeout(timeout)
        self.places, self._reader, self._timeout = places, reader, timeout
        #: How many bytes have been read.
        self.size = 0
        self._cursor: str | None = None
        self._whole_size, self._digest = 0, sha256()
        self._is_first = True

    def place(self) -> Board:
        return self.places.at(self._reader.route.at)

    def read_on(
        self,
        wait: float = 0,
        on_text: Callable[[bytes], object] = len,
        on_leaving: Callable[[], object] = int,
    ) -> None:
        """Read what is new. After the first time, it may raise `CursorLost`."""
        reader, driver = self._reader, Driver()
        deadline, known = Deadline(SystemHost(), self._timeout + wait), reader.tree.size

        def take(page: Page) -> Flow[bool]:
            nonlocal known
            yield from ()
            is_slow = deadline.left < deadline.seconds - _PROMPT_SECONDS
            self.places.before_page(reader)
            for chunk in self._past_known(page.chunks) if page.whole else page.chunks:
                on_text(chunk)
                self.size += len(chunk)
                for batch in batches(chunk):
                    reader.begin(reader.scanner.feed(batch))
            if is_slow:
                reader.drain()
            if self.places.after_page(reader, page):
                self._whole_size, self._digest = 0, sha256()
                on_leaving()
            self._cursor, before, known = page.cursor, known, reader.tree.size
            return known > before

        try:
            driver.run(read_to_tail(self.place, self._cursor, deadline, take, wait=wait))
            self._is_first = False
        except BoardMissing as missing:
            if self.place() is self.places.home:
                raise
            raise missing_place(missing) from None
        except CursorLost:
            if not self._is_first:
                raise
            raise BoardUnreachable(
                f"{self.place().shown} lost its place during the read", "Try again."
            ) from None
        finally:
            reader.drain()
            driver.close()

    def _past_known(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """What a whole page adds to the text so far, with which it must begin."""
        left, start, known = self._whole_size, sha256(), self._digest.digest()
        for chunk in chunks:
            if left:
                start.update(chunk[:left])
                chunk, left = chunk[left:], max(0, left - len(chunk))
                if not left and start.digest() != known:
                    raise CursorLost
            self._whole_size += len(chunk)
            self._digest.update(chunk)
            yield chunk
        if left:
            raise CursorLost


def is_receipt_file(source: str) -> bool:
    """Never a URL or a pipe: a board could serve a receipt in place of its text, and pass."""
    address = parse_address(source)
    if address.is_url or not os.path.isfile(address.location):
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
