"""A prefix in an S3 bucket: one numbered object for each append, and none is ever replaced."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from io import BytesIO
from itertools import islice
from typing import Any

from botocore import exceptions as aws

from boardkit.boards.s3.bucket import CONDITIONAL, REQUESTS_AT_ONCE, InBucket, status_of
from boardkit.errors import BoardMissing, BoardUnreachable, InvalidInput, LimitExceeded, Refused
from boardkit.limits import FRAME_BYTES, S3_OBJECT_BYTES
from boardkit.sync.adapter import AppendTooLarge, Board, CursorLost, Page, Transient
from boardkit.sync.effects import Flow, call

_NUMBERED = re.compile(r"(0[0-9]{11})\.txt")
_CURSOR = re.compile(r"([0-9]{1,12}):(.*)")
_PROBE = "probe"
_OBJECTS_IN_A_PAGE = 200
_TRIES_FOR_A_NUMBER = 4


class S3Board(InBucket, Board):
    kind = "s3"
    cap = FRAME_BYTES
    may_lag = False
    poll_seconds = (0.5, 10.0)

    def __init__(self, url: str) -> None:
        super().__init__(self._locate(url))
        if self._bucket.endswith("--x-s3"):
            raise InvalidInput(
                "a directory bucket lists its objects in no order, so it cannot hold a board",
                "Use a general purpose bucket.",
            )
        #: A number that was seen in use, from which a writer looks for the end.
        self._known = 0
        #: The number that each unfinished append last asked for, by its key.
        self._tried: dict[str, int] = {}
        self._is_conditional = False

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        return call(partial(self._read, cursor))

    def append(self, text: str, key: str) -> Flow[None]:
        return call(partial(self._append, text.encode(), key))

    def create(self) -> Flow[None]:
        return call(self._check_conditional)

    def _read(self, cursor: str | None) -> Page:
        place = _CURSOR.fullmatch(cursor or "0:")
        if place is None:
            raise CursorLost
        with self._explained(BoardUnreachable):
            last = int(place[1])
            listing = self._numbered_from(last)
            # The cursor's own object is listed again, so that a restored bucket is noticed.
            if last and next(listing, None) != (last, place[2]):
                raise CursorLost
            new = list(islice(listing, _OBJECTS_IN_A_PAGE))
            if not last and not new and not any(self._list(Prefix=self._prefix + _PROBE)):
                raise BoardMissing(f"there is no board at {self.shown}", "Check the address.")
            numbers = range(last + 1, last + 1 + len(new))
            with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
                objects = list((pool.map if len(new) > 1 else map)(self._get, numbers))
        self._known = last + len(new)
        if not new:
            return Page([], cursor)
        # A listing is no snapshot: it may have passed over an object that was being written.
        at_tail = len(new) < _OBJECTS_IN_A_PAGE and new[-1][0] == numbers[-1]
        return Page([text for text, _ in objects], f"{numbers[-1]}:{objects[-1][1]}", at_tail)

    def _append(self, data: bytes, key: str) -> None:
        if len(data) > S3_OBJECT_BYTES:
            raise AppendTooLarge(S3_OBJECT_BYTES)
        if not self._is_conditional:
            self._check_conditional()
        with self._explained(Refused):
            for _ in range(_TRIES_FOR_A_NUMBER):
                number = self._last_number() + 1
                # A try whose reply was lost either has its number by now, or never will.
                tried = self._tried.get(key, number)
                has_landed = tried < number and self._get(tried, Refused)[0] == data
                self._tried[key] = tried if has_landed else number
                if has_landed or self._put_new(self._key(number), data):
                    self._known = self._tried.pop(key)
                    return
        raise Transient("other writers keep taking the next number", turned_away=True)

    def _last_number(self) -> int:
        """Looked up for each try. Going by memory could fill a gap, or leave one."""
        known = self._known
        numbers = [number for number, _ in self._numbered_from(known)]
        if known and numbers[:1] != [known]:
            known, numbers = 0, [number for number, _ in self._numbered_from(0)]
        last = numbers[-1] if numbers else 0
        listed = set(numbers)
        for number in range(known + 1, last):
            if number not in listed:
                self._get(number, Refused)
        return last

    def _check_conditional(self) -> None:
        """A server that ignores If-None-Match would let one append replace another."""
        with self._explained(Refused):
            if all(self._put_new(self._prefix + _PROBE, b"") for _ in range(2)):
                raise Refused(
                    f"the server of {self.shown} ignores If-None-Match, so appends could be lost",
                    CONDITIONAL,
                )
        self._is_conditional = True

    def _key(self, number: int) -> str:
        return f"{self._prefix}{number:012}.txt"

    def _numbered_from(self, first: int) -> Iterator[tuple[int, str]]:
        """Each object's number and ETag."""
        for each in self._list(Prefix=f"{self._prefix}0", StartAfter=self._key(max(first - 1, 0))):
            if name := _NUMBERED.fullmatch(each["Key"], len(self._prefix)):
                yield int(name[1]), each.get("ETag", "").strip('"')

    def _list(self, **query: str) -> Iterator[dict[str, Any]]:
        pages = self._client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self._bucket, **query):
            yield from page.get("Contents", ())

    def _get(self, number: int, failure: type[Exception] = BoardUnreachable) -> tuple[bytes, str]:
        """The text and ETag of an object that must exist, since a later one does."""
        try:
            found = self._client.get_object(Bucket=self._bucket, Key=self._key(number))
        except self._client.exceptions.NoSuchKey:
            raise failure(
                f"{self.shown} has a gap in its numbering: {self._key(number)} is missing",
                "Restore that object, and see that no lifecycle rule deletes any.",
            ) from None
        with closing(found["Body"]) as body:
            if found["ContentLength"] > S3_OBJECT_BYTES:
                raise LimitExceeded(
                    f"{self._key(number)} is over the limit of {S3_OBJECT_BYTES:,} bytes"
                )
            return body.read(), found.get("ETag", "").strip('"')

    def _put_new(self, key: str, data: bytes) -> bool:
        """False if somebody else has the name."""
        try:
            self._put(key, BytesIO(data), IfNoneMatch="*", ContentType="text/plain; charset=utf-8")
        except aws.ClientError as error:
            # 409 is the answer while the other write is still on its way.
            if status_of(error) not in (409, 412):
                raise
            return False
        return True
