"""Any other board, by its description in TOML."""

from collections.abc import Iterator
from functools import partial
from hashlib import file_digest
from typing import IO, Any
from urllib.parse import quote, urlencode

from boardkit.boards.address import origin_of
from boardkit.boards.custom.schema import PLACEHOLDER, Description
from boardkit.boards.extract import documents
from boardkit.boards.extract.json import as_shown
from boardkit.boards.page import TextBoard
from boardkit.boards.web import PLAIN_TEXT, next_in_header
from boardkit.errors import BoardUnreachable, InvalidInput, LimitExceeded, Refused
from boardkit.format.inert import quoted
from boardkit.limits import REPLY_BYTES
from boardkit.sync.adapter import Page
from boardkit.sync.effects import Flow, Reply, exchange


class DescribedBoard(TextBoard):
    kind = "described"

    def __init__(
        self, url: str, description: Description, token: str | None = None, reverse: bool = False
    ) -> None:
        self.pace_seconds = description.poll_seconds
        super().__init__(url, token, reverse or description.read.newest_first)
        self._description = description
        self._counts_pages = "{page}" in description.read.url
        self.cap, self.settle = description.cap, description.settle
        self.deduplicates = bool(description.append and description.append.deduplicates)
        self._values = {"url": self.address, "origin": origin_of(url)}
        if token:
            self._values["token"] = token.strip()
        if "{token}" in repr(description):
            self._authorization = {}
        #: A digest of each numbered page, as last read.
        self._digests: dict[int, bytes] = {}

    def _headers(self, given: dict[str, str]) -> dict[str, str]:
        merged = super()._headers(given) | self._filled(self._description.headers)
        return {name.title(): value for name, value in merged.items()}

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        url = self._url(self._description.read.url, page="1")
        reply = yield from self._get(url)
        return (yield from self._read_from(reply, url))

    def append(self, text: str, key: str) -> Flow[None]:
        append = self._description.append
        if append is None:
            raise Refused(f"the description of {self.shown} has no [append] table")
        method, url = append.method.upper(), self._url(append.url, key=key)
        headers = self._filled(append.headers or {}, key=key)
        fields = self._filled(append.json or append.form, key=key, text=text)
        if append.json:
            request = self.json_request(method, url, fields, headers)
        elif append.form:
            headers = {"Content-Type": "application/x-www-form-urlencoded"} | headers
            request = self.request(method, url, headers, urlencode(fields).encode())
        else:
            headers = {"Content-Type": PLAIN_TEXT} | headers
            request = self.request(method, url, headers, text.encode())
        reply = yield from exchange(request)
        # A form that was taken often answers with a redirect. Reading back will tell.
        if not (append.form and reply.status in (302, 303)):
            self.check_write(reply)

    def _take(self, reply: Reply, text: IO[bytes], number: int) -> str | None:
        read, start = self._description.read, text.tell()
        take = self._take_json if read.text else partial(super()._take, number=number)
        if not self._counts_pages:
            return take(reply, text)
        # Past the end, some boards give an empty page, and others the same one again. A page with
        # no frames is not the end, or a stranger's chatter could hide all that follows it.
        digest = _digest(reply.file, 0)
        reply.file.seek(0)
        take(reply, text)
        if "html" in reply.headers.get("content-type", ""):
            # Its markup may differ on every read.
            digest = _digest(text, start)
        self._digests[number] = digest
        if text.tell() == start or digest == self._digests.get(number - 1):
            text.truncate(text.seek(start))
            return None
        return self._url(read.url, page=str(number + 1))

    def _take_json(self, reply: Reply, text: IO[bytes]) -> str | None:
        read, is_first = self._description.read, not text.tell()
        if reply.file.seek(0, 2) > REPLY_BYTES:
            raise LimitExceeded(f"the board's reply is over the limit of {REPLY_BYTES:,} bytes")
        reply.file.seek(0)
        value = reply.json()
        try:
            posts = list(_at(value, str(read.text).split(".")))
            if not all(isinstance(post, str | None) for post in posts):
                raise LookupError
        except LookupError:
            raise BoardUnreachable(
                f"the reply of {self.shown} has no text at {quoted(str(read.text))}",
                "Check `read.text` in its description; a login page may be in the way.",
            ) from None
        documents.extend(text, documents.encoded(as_shown(post or "") + "\n\n" for post in posts))
        self._in_posts = True
        if read.next is None:
            return next_in_header(reply)
        # Only a plain "no" ends it, so that a misspelt path cannot cut the board short.
        if read.more and list(_at(value, read.more.split("."), required=False)) == [False]:
            return None
        try:
            following = [None, *_at(value, read.next.split("."))][-1]
        except LookupError:
            if is_first:
                # The last page may well lack it, but a misspelt path must not pass unnoticed.
                self.remarks.append(f"The reply has no {quoted(read.next)}, so one page was read.")
            return None
        if following is None or following is False or following == "":
            return None
        return self._url(read.next_url, next=str(following)) if read.next_url else str(following)

    def _url(self, template: str, **values: str) -> str:
        values |= {"token": self._values["token"]} if "token" in self._values else {}
        escaped = {name: quote(value, safe="", errors="replace") for name, value in values.items()}
        escaped |= {"url": self.address.rstrip("/")} if template.startswith("{url}/") else {}
        return str(self._filled(template, **escaped))

    def _filled(self, template: Any, **values: str) -> Any:
        """In one pass, so that nothing in a frame is taken for a placeholder."""
        if isinstance(template, dict):
            return {name: self._filled(each, **values) for name, each in template.items()}
        if isinstance(template, list):
            return [self._filled(each, **values) for each in template]
        if not isinstance(template, str):
            return template
        if "{token}" in template and "token" not in self._values:
            raise InvalidInput("the board's description needs a token", "Set BOARDKIT_TOKEN.")
        known = self._values | values
        return PLACEHOLDER.sub(lambda match: known[match[1]], template)


def _at(value: Any, path: list[str], *, required: bool = True) -> Iterator[Any]:
    """Each value at the path. One item among many, such as a deleted post, may lack it."""
    if not path:
        yield value
    elif path[0] == "*" and isinstance(value, list | dict):
        items = list(value.values()) if isinstance(value, dict) else value
        found = [each for item in items for each in _at(item, path[1:], required=False)]
        if items and required and not found:
            raise LookupError
        yield from found
    elif isinstance(value, dict) and path[0] in value:
        yield from _at(value[path[0]], path[1:], required=required)
    elif required:
        raise LookupError


def _digest(file: Any, start: int) -> bytes:
    file.seek(start)
    return file_digest(file, "sha256").digest()
