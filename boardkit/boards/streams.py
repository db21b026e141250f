"""Durable Streams: our own server, and any other that speaks the protocol."""

import re
from urllib.parse import urlencode, urlsplit

from boardkit.boards.extract import documents
from boardkit.boards.page import READ_HEADERS, TextBoard
from boardkit.boards.web import PLAIN_TEXT, stated_cap
from boardkit.errors import Refused
from boardkit.limits import DOCUMENT_BYTES
from boardkit.sync.adapter import CursorLost, Page
from boardkit.sync.effects import Flow, Reply, exchange

_OFFSET = "stream-next-offset"
_READ_FROM = "board-read-from"
_SIZE = re.compile("([0-9]{1,20})/([1-9][0-9]{0,19})")
_POLL_SECONDS = (0.25, 5.0)


class _Producers:
    """Each append is one epoch of a producer, and a producer that is free is used again.

    The reference server gets slower with every producer that it has seen.
    """

    def __init__(self) -> None:
        self._by_key: dict[str, tuple[str, int]] = {}
        self._acknowledged: dict[str, None] = {}

    def take(self, key: str) -> tuple[str, int]:
        self._acknowledged.pop(key, None)
        if key not in self._by_key and self._acknowledged:
            producer, epoch = self._by_key.pop(self._acknowledged.popitem()[0])
            self._by_key[key] = producer, epoch + 1
        return self._by_key.setdefault(key, (key, 0))

    def free(self, key: str) -> None:
        if key in self._by_key:
            self._acknowledged[key] = None


class StreamsBoard(TextBoard):
    """Any URL starts as this. If it turns out to give only text, it is read as a plain page."""

    kind = "streams"

    def __init__(self, url: str, token: str | None = None) -> None:
        super().__init__(url, token)
        self.poll_seconds = _POLL_SECONDS
        path = urlsplit(url).path
        # A query could spoil a URL that is no stream, such as a signed link.
        self._expects_stream = "/b/" in path or "/stream" in path
        self._live_cursor: str | None = None
        self._is_web_page = False
        self._is_ours = False
        self._producers = _Producers()

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        offset = None if cursor is None or cursor.startswith("whole:") else cursor
        query = {"offset": offset or "-1"} if offset or self._expects_stream else {}
        if offset and wait:
            query |= {"live": "long-poll", "timeout": f"{wait:.3f}"}
            query |= {"cursor": self._live_cursor} if self._live_cursor else {}
        request = self.request("GET", self._url(query), READ_HEADERS)
        request.limit_bytes = DOCUMENT_BYTES
        reply = yield from exchange(request)
        if offset and reply.status in (400, 410, 416):
            raise CursorLost
        self.check_read(reply)
        if not self._learn(reply):
            return (yield from self._read_from(reply))
        self._live_cursor = reply.headers.get("stream-cursor", self._live_cursor)
        if offset and reply.headers[_OFFSET] < offset:
            raise CursorLost
        return _page(reply)

    def append(self, text: str, key: str) -> Flow[None]:
        yield from self.append_and_read(text, key, None)

    def append_and_read(self, text: str, key: str, cursor: str | None) -> Flow[Page | None]:
        if self._is_web_page:
            yield from super().append(text, key)
        # Our server goes by the first header, and any other by the producer's three.
        producer, epoch = (key, 0) if self._is_ours else self._producers.take(key)
        headers = {
            "Content-Type": PLAIN_TEXT,
            "Idempotency-Key": key,
            "Producer-Id": producer,
            "Producer-Epoch": str(epoch),
            "Producer-Seq": "0",
        } | ({_READ_FROM: cursor} if cursor else {})
        reply = yield from exchange(self.request("POST", self.address, headers, text.encode()))
        if reply.status == 409 and reply.headers.get("stream-closed") == "true":
            raise Refused(f"the stream at {self.shown} has been closed, and takes no more")
        # A producer moves on to a later epoch only once this append has been taken.
        if not (reply.status == 403 and "producer-epoch" in reply.headers):
            self.check_write(reply)
        self._producers.free(key)
        has_text = cursor and reply.headers.get(_READ_FROM) == cursor and self._learn(reply)
        return _page(reply) if has_text else None

    def create(self) -> Flow[None]:
        if self._is_web_page:
            raise Refused(
                f"{self.shown} is a web page with no board in it",
                "Check the address. A board that you host yourself needs --kind.",
            )
        if self.kind == "streams":
            request = self.request("PUT", self.address, {"Content-Type": PLAIN_TEXT})
            reply = yield from exchange(request)
            if reply.status == 409:
                raise Refused(f"{self.shown} is a stream of another type than plain text")
            self.check_write(reply)

    def tail(self) -> Flow[str | None]:
        reply = yield from exchange(self.request("HEAD", self.address))
        return reply.headers.get(_OFFSET) if self._learn(reply) else None

    def _url(self, query: dict[str, str]) -> str:
        joiner = "&" if "?" in self.address else "?"
        return self.address + joiner + urlencode(query) if query else self.address

    def _learn(self, reply: Reply) -> bool:
        """Returns whether the reply came from a stream."""
        is_stream = _OFFSET in reply.headers
        self.kind = "streams" if is_stream else "text"
        self.deduplicates = self.waits = self._expects_stream = is_stream
        self._is_web_page = not is_stream and "html" in reply.headers.get("content-type", "")
        self._is_ours = "board-cap" in reply.headers or "board-size" in reply.headers
        self.answers_with_text = self._is_ours and is_stream
        self.cap = min(self.cap, stated_cap(reply) or self.cap)
        if size := _SIZE.fullmatch(reply.headers.get("board-size", "")):
            self.fullness = min(1.0, int(size[1]) / int(size[2]))
        return is_stream


def _page(reply: Reply) -> Page:
    at_tail = reply.status == 204 or reply.headers.get("stream-up-to-date") == "true"
    return Page(documents.chunks_of(reply.file), reply.headers[_OFFSET], at_tail)
