"""A private board's store in an S3 bucket: one object for each blob."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from io import BytesIO
from typing import Any, TypeVar

from boardkit.boards.s3.bucket import REQUESTS_AT_ONCE, InBucket
from boardkit.errors import BoardUnreachable, Refused
from boardkit.format.inert import one_line
from boardkit.format.sealing import Blob
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.blobs import Blobs

T = TypeVar("T")


class S3Blobs(InBucket, Blobs):
    def __init__(self, url: str) -> None:
        self.shown = one_line(self._locate(url))

    def get(self, blobs: Sequence[Blob]) -> Flow[list[bytes | None]]:
        def get(blob: Blob) -> bytes | None:
            with suppress(self._client.exceptions.NoSuchKey):
                found = self._client.get_object(**self._object(blob.name))
                with closing(found["Body"]) as body:
                    # Only a read to the end notices a connection that was dropped.
                    is_too_long = found["ContentLength"] > blob.size_bytes
                    return bytes(body.read(blob.size_bytes + 1 if is_too_long else None))
            return None

        return self._each(get, blobs, BoardUnreachable)

    def put(self, blobs: Mapping[str, bytes]) -> Flow[None]:
        def put(name: str) -> None:
            self._put(self._prefix + name, BytesIO(blobs[name]))

        yield from self._each(put, blobs, Refused)

    def delete(self, names: Sequence[str]) -> Flow[None]:
        def delete(name: str) -> None:
            target = self._object(name)
            # A bucket that keeps versions has only hidden the object, behind a marker.
            if self._client.delete_object(**target).get("DeleteMarker"):
                pages = self._client.get_paginator("list_object_versions")
                listing = pages.paginate(Bucket=self._bucket, Prefix=target["Key"])
                for each in [each for page in listing for each in page.get("Versions", ())]:
                    if each["Key"] == target["Key"]:
                        self._client.delete_object(**target, VersionId=each["VersionId"])

        yield from self._each(delete, names, Refused)

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _each(
        self,
        request: Callable[[Any], T],
        items: Iterable[Any],
        failure: type[BoardUnreachable | Refused],
    ) -> Flow[list[T]]:
        def run() -> list[T]:
            with self._explained(failure), ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
                return list(pool.map(request, items))

        return call(run)
