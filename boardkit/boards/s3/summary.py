"""A summary as one object."""

from contextlib import closing, suppress
from typing import IO

from boardkit.boards.s3.bucket import InBucket
from boardkit.boards.summary_place import SummaryPlace, copied
from boardkit.errors import BoardUnreachable, InvalidInput, Refused
from boardkit.format.inert import one_line
from boardkit.sync.effects import Flow, call


class SummaryInS3(InBucket, SummaryPlace):
    def __init__(self, url: str) -> None:
        self.shown, self._key = one_line(self._locate(url)), self._prefix.rstrip("/")
        if not self._key:
            raise InvalidInput("a summary in S3 is written s3://BUCKET/NAME")

    def get(self, most: int) -> Flow[IO[bytes] | None]:
        def get() -> IO[bytes] | None:
            with self._explained(BoardUnreachable), suppress(self._client.exceptions.NoSuchKey):
                found = self._client.get_object(
                    Bucket=self._bucket, Key=self._key, Range=f"bytes=0-{most - 1}"
                )
                with closing(found["Body"]) as body:
                    return copied(body, most)
            return None

        return call(get)

    def put(self, file: IO[bytes]) -> Flow[None]:
        def put() -> None:
            with self._explained(Refused):
                self._put(self._key, file)

        return call(put)
