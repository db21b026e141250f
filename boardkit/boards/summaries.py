"""Where a summary lies: in a file, in an S3 bucket, or at a URL."""

import os
import shutil
from contextlib import suppress
from typing import IO, Any

from boardkit.boards.address import parse_address
from boardkit.boards.registry import BoardOptions, open_board
from boardkit.boards.summary_place import SummaryPlace, copied
from boardkit.errors import BoardMissing, InvalidInput
from boardkit.format.inert import one_line
from boardkit.limits import MIB, SUMMARY_BYTES
from boardkit.storage.files import explained, replacing
from boardkit.sync.effects import Flow, call, exchange


def summary_place(address: str | os.PathLike[str]) -> SummaryPlace:
    text = os.fspath(address).strip()
    if not text:
        raise InvalidInput("the summary's address is empty", "Is a variable unset?")
    if text.startswith("s3://"):
        from boardkit.boards.s3.summary import SummaryInS3

        return SummaryInS3(text)
    if text.lower().startswith(("http://", "https://")):
        return _OnTheWeb(text)
    if "://" in text or text == "-":
        raise InvalidInput("a summary is at a path, an s3:// address or an https:// one")
    return _InFile(os.path.abspath(os.path.expanduser(text)))


class _InFile(SummaryPlace):
    def __init__(self, path: str) -> None:
        self._path, self.shown = path, one_line(path)

    def get(self, most: int) -> Flow[IO[bytes] | None]:
        def get() -> IO[bytes] | None:
            if os.path.exists(self._path) and not os.path.isfile(self._path):
                raise InvalidInput(f"{self.shown} is not a file")
            with (
                explained(f"read {self.shown}"),
                suppress(FileNotFoundError),
                open(self._path, "rb") as file,
            ):
                return copied(file, most)
            return None

        return call(get)

    def put(self, file: IO[bytes]) -> Flow[None]:
        def put() -> None:
            file.seek(0)
            with replacing(self._path, "summary") as new:
                shutil.copyfileobj(file, new)

        return call(put)


class _OnTheWeb(SummaryPlace):
    is_writable = False

    def __init__(self, url: str) -> None:
        self._page: Any = open_board(parse_address(url), BoardOptions("text", foreign=True))
        self.shown = self._page.shown

    def get(self, most: int) -> Flow[IO[bytes] | None]:
        headers = {"Range": f"bytes=0-{most - 1}", "Accept-Encoding": "identity"}
        request = self._page.request("GET", self._page.address, headers)
        # A server need not heed the range.
        request.enough_bytes, request.limit_bytes = most, SUMMARY_BYTES + MIB
        reply = yield from exchange(request)
        with suppress(BoardMissing):
            self._page.check_read(reply)
            return reply.file
        return None
