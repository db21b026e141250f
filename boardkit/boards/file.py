"""A local file as a board, safe for many processes at once."""

import os
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, TypeVar

from boardkit.boards.extract import documents
from boardkit.boards.extract.damage import signed_frame
from boardkit.errors import BoardMissing, BoardUnreachable, Refused
from boardkit.limits import MIB
from boardkit.storage.locks import holder, locked
from boardkit.sync.adapter import Board, CursorLost, Page, Transient
from boardkit.sync.effects import Flow, Sleep, call

T = TypeVar("T")
_PAGE_BYTES = 4 * MIB
# A cursor carries a checksum of this much text before it, so that a changed file is noticed.
_ANCHOR_BYTES = 4096
_LOCK_WAIT_SECONDS = 1.0


class FileBoard(Board):
    kind = "file"
    may_lag = False
    is_local = answers_with_text = True
    poll_seconds = (0.02, 0.25)

    def __init__(self, path: str, reverse: bool = False) -> None:
        super().__init__(path)
        self._reverse = reverse
        #: The start of the file when it was last found live, which takes a signature check.
        self._live_start = b""

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        return _in_turn(partial(self._read, cursor))

    def append(self, text: str, key: str) -> Flow[None]:
        yield from self.append_and_read(text, key, None)

    def append_and_read(self, text: str, key: str, cursor: str | None) -> Flow[Page | None]:
        return _in_turn(partial(self._append, text.encode(), 0, cursor))

    def create(self) -> Flow[None]:
        yield from _in_turn(partial(self._append, b"", os.O_CREAT, None))

    def tail(self) -> Flow[str | None]:
        return call(self._tail)

    @contextmanager
    def _reading(self) -> Iterator[IO[bytes]]:
        try:
            with open(self.address, "rb") as file:
                yield file
        except FileNotFoundError:
            raise BoardMissing(f"there is no file {self.shown}", "Check the path.") from None
        except OSError as error:
            raise BoardUnreachable(f"cannot read {self.shown}: {error.strerror}") from None

    def _read(self, cursor: str | None, patience: float) -> Page:
        with self._reading() as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return self._whole(documents.spool(file))
            # Under the lock no append is half written, and none is still on its way to the disk.
            with _turn(file, patience, shared=True):
                start = file.read(documents.SAMPLE_BYTES)
                if self._reverse or not (start == self._live_start or _is_live(start)):
                    return self._whole(open(self.address, "rb"))
                self._live_start = start
                self.remarks.clear()
                if cursor is not None and not _fits(file, cursor):
                    raise CursorLost
                return _page_after(file, cursor)

    def _whole(self, file: IO[bytes]) -> Page:
        return Page(documents.extract(file, self.remarks, self._reverse), None, whole=True)

    def _tail(self) -> str:
        with self._reading() as file:
            return _cursor(file, file.seek(0, os.SEEK_END))

    def _append(self, data: bytes, flags: int, cursor: str | None, patience: float) -> Page | None:
        def opener(path: str, _: int) -> int:
            return os.open(
                path, os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0) | flags, 0o666
            )

        if self._reverse:
            raise Refused(f"{self.shown} lists the newest first, so nothing is added to its end")
        try:
            with (
                open(self.address, "r+b", buffering=0, opener=opener) as file,
                _turn(file, patience),
            ):
                start = file.read(documents.SAMPLE_BYTES)
                is_plain = start == self._live_start or documents.is_plain(start)
                if not is_plain or (flags and b"\0" in start):
                    raise Refused(
                        f"{self.shown} is not plain UTF-8 text, so nothing is added to it"
                    )
                cursor = cursor if cursor and _position(cursor) is not None else None
                if cursor and not _fits(file, cursor):
                    # A receipt would now accuse its author, if a restore has lost its claim.
                    raise Transient("the file was changed since it was read")
                _write_all_or_nothing(file, data)
                # The append stands. A read of its own will say what is wrong.
                with suppress(OSError):
                    if cursor and start == self._live_start:
                        return _page_after(file, cursor)
                return None
        except OSError as error:
            raise Refused(f"cannot write to {self.shown}: {error.strerror}") from None


def _in_turn(act: Callable[[float], T]) -> Flow[T]:
    """A local board yields a pause before it waits, so that the outbox is flushed first."""
    with suppress(Transient):
        return (yield from call(partial(act, 0)))
    yield Sleep(0)
    return (yield from call(partial(act, _LOCK_WAIT_SECONDS)))


@contextmanager
def _turn(file: IO[bytes], patience: float, *, shared: bool = False) -> Iterator[None]:
    try:
        with locked(file.fileno(), patience, shared=shared):
            yield
    except TimeoutError:
        whoever = holder(file.fileno()) if patience else "somebody"
        raise Transient(f"{whoever} keeps the file locked", turned_away=True) from None


def _position(cursor: str) -> int | None:
    return int(digits) if (digits := cursor.partition(":")[0]).isdecimal() else None


def _fits(file: IO[bytes], cursor: str) -> bool:
    return (position := _position(cursor)) is not None and cursor == _cursor(file, position)


def _page_after(file: IO[bytes], cursor: str | None) -> Page:
    position = file.seek(_position(cursor or "0") or 0)
    # Asking for a whole page would allocate one, for what is mostly a frame or two.
    data = file.read(min(_PAGE_BYTES, max(0, os.fstat(file.fileno()).st_size - position)))
    following = _cursor(file, position + len(data)) if data or not cursor else cursor
    return Page([data], following, len(data) < _PAGE_BYTES)


def _is_live(start: bytes) -> bool:
    """Whether the file is a board as writers leave it, which can be read on from any place."""
    _, found, rest = start.partition(b"[bk1")
    first = signed_frame((found + rest.partition(b"[bk1")[0]).decode(errors="replace"))
    return not start or (
        first is not None and first.kind in ("open", "arrive") and documents.is_plain(start)
    )


def _cursor(file: IO[bytes], position: int) -> str:
    start = file.seek(max(0, position - _ANCHOR_BYTES))
    return f"{position}:{zlib.crc32(file.read(position - start)):08x}"


def _write_all_or_nothing(file: IO[bytes], data: bytes) -> None:
    size = file.seek(0, os.SEEK_END)
    try:
        while data:
            data = data[file.write(data) :]
        os.fsync(file.fileno())
    except OSError:
        file.truncate(size)
        raise
