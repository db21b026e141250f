"""Where a summary lies: in a file, in an S3 bucket, or at a URL."""

import os
import shutil
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from tempfile import TemporaryFile
from typing import IO, Any

from boardkit.boards.address import parse_address
from boardkit.boards.registry import BoardOptions, open_board
from boardkit.errors import BoardMissing, BoardUnreachable, InvalidInput, Refused
from boardkit.format.inert import one_line
from boardkit.limits import MIB, SUMMARY_BYTES
from boardkit.storage.files import explained, replacing
from boardkit.sync.adapter import Service
from boardkit.sync.effects import Flow, call, exchange


class SummaryPlace(Service, ABC):
    is_writable = True

    @abstractmethod
    def get(self, most: int) -> Flow[IO[bytes] | None]:
        """A copy of at least its first so many bytes, or None if nothing is there."""

    def put(self, file: IO[bytes]) -> Flow[None]:
        """As a whole, or not at all."""
        raise NotImplementedError


def summary_place(address: str | os.PathLike[str]) -> SummaryPlace:
    text = os.fspath(address).strip()
    if not text:
        raise InvalidInput("the summary's address is empty", "Is a variable unset?")
    if text.startswith("s3://"):
        return _in_bucket(text)
    if text.lower().startswith(("http://", "https://")):
        return _OnTheWeb(text)
    if "://" in text or text == "-":
        raise InvalidInput("a summary is at a path, an s3:// address or an https:// one")
    return _InFile(os.path.abspath(os.path.expanduser(text)))


def copied(source: IO[bytes], most: int) -> IO[bytes]:
    copy = TemporaryFile()  # noqa: SIM115
    try:
        while piece := source.read(min(MIB, most - copy.tell())):
            copy.write(piece)
    except BaseException:
        copy.close()
        raise
    copy.seek(0)
    return copy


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


def _in_bucket(url: str) -> SummaryPlace:
    try:
        from boardkit.boards.s3_bucket import InBucket
    except ImportError:
        raise InvalidInput("S3 needs boto3", "Run `pip install 'boardkit[s3]'`.") from None

    class InS3(InBucket, SummaryPlace):
        def __init__(self) -> None:
            self.shown = one_line(self._locate(url))
            self._object = {"Bucket": self._bucket, "Key": self._prefix.rstrip("/")}
            if not self._prefix:
                raise InvalidInput("a summary in S3 is written s3://BUCKET/NAME")

        def get(self, most: int) -> Flow[IO[bytes] | None]:
            def get() -> IO[bytes] | None:
                with self._explained(BoardUnreachable), suppress(self._client.exceptions.NoSuchKey):
                    found = self._client.get_object(**self._object, Range=f"bytes=0-{most - 1}")
                    with closing(found["Body"]) as body:
                        return copied(body, most)
                return None

            return call(get)

        def put(self, file: IO[bytes]) -> Flow[None]:
            def put() -> None:
                file.seek(0)
                with self._explained(Refused):
                    self._client.put_object(**self._object, Body=file)

            return call(put)

    return InS3()
