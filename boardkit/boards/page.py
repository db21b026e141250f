"""Any page that holds frames, with the pages that it leads on to."""

from functools import partial
from typing import IO

from boardkit.boards.extract import documents
from boardkit.boards.web import WebBoard, next_in_header, on_same_origin
from boardkit.errors import BoardMissing, BoardUnreachable, LimitExceeded, Refused
from boardkit.limits import DOCUMENT_BYTES, FOLLOWED_PAGES
from boardkit.sync.adapter import Page, Transient
from boardkit.sync.effects import Flow, Reply, Sleep, call, exchange

READ_HEADERS = {"Accept": "text/plain, */*;q=0.1", "Cache-Control": "no-cache"}
_SAVE_ADVICE = "Save its pages in one file, and give that."


class TextBoard(WebBoard):
    """It has no delta reads, and can only be read."""

    kind = "text"
    #: The shortest pause after each request, for a reader that waits.
    pace_seconds = 2.0
    #: Whether further pages are guessed by number, so that a missing one is just the end.
    _counts_pages = False

    def __init__(self, url: str, token: str | None = None, reverse: bool = False) -> None:
        super().__init__(url, token)
        self._reverse = reverse
        self._in_posts = False
        self._set_pace(1)

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        reply = yield from self._get(self.address)
        return (yield from self._read_from(reply))

    def append(self, text: str, key: str) -> Flow[None]:
        raise Refused(
            f"{self.shown} is a page that can only be read",
            "To write there, name the kind of board, or its description, with --kind.",
        )

    def _get(self, url: str) -> Flow[Reply]:
        request = self.request("GET", url, READ_HEADERS)
        request.limit_bytes = DOCUMENT_BYTES
        reply = yield from exchange(request)
        self.check_read(reply)
        return reply

    def _read_from(self, reply: Reply, asked: str | None = None) -> Flow[Page]:
        """The whole text, given the reply that holds its first page."""
        self.remarks.clear()
        text, home = documents.spooled(()), asked or self.address
        visited = {reply.url}
        while link := (yield from call(partial(self._take, reply, text, len(visited)))):
            url = on_same_origin(reply.url, link)
            if url is None:
                # A verdict on the first pages alone could pass a board that fails further on.
                raise BoardUnreachable(
                    f"{self.shown} goes on at another site, and such a link is not followed",
                    _SAVE_ADVICE,
                )
            if url in visited:
                break
            if len(visited) == FOLLOWED_PAGES:
                raise LimitExceeded(f"the text goes on past the limit of {FOLLOWED_PAGES:,} pages")
            visited.add(url)
            try:
                reply = yield from self._get_further(url, trusted=bool(on_same_origin(home, url)))
            except BoardMissing:
                if self._counts_pages:
                    break
                raise BoardUnreachable(f"a later page of {self.shown} is missing") from None
        self._set_pace(len(visited))
        chunks = documents.in_order(
            text, self.remarks, reverse=self._reverse, in_posts=self._in_posts
        )
        return Page(chunks, None, whole=True)

    def _get_further(self, url: str, *, trusted: bool) -> Flow[Reply]:
        """Retried here, as starting over would never get past a rate limit."""
        while True:
            try:
                if trusted:
                    return (yield from self._get(url))
                # A redirect led to another site, which gets no token.
                return (yield from TextBoard(url)._get(url))
            except Transient as trouble:
                yield Sleep(trouble.retry_after or self.pace_seconds)

    def _take(self, reply: Reply, text: IO[bytes], number: int) -> str | None:
        """Add the text of the page with this number, from 1. Returns the link to the next."""
        document = documents.Document(reply.file, reply.headers.get("content-type", ""))
        documents.extend(text, document)
        text.write(b"\n")
        self._in_posts = document.form != "text"
        if (link := next_in_header(reply)) or self._counts_pages:
            return link
        links = {on_same_origin(reply.url, each) or each for each in document.next_links}
        if len(links) > 1:
            # One may be a stranger's, meant to lead past the rest of the board.
            raise BoardUnreachable(f"{self.shown} names several next pages", _SAVE_ADVICE)
        return next(iter(links), None)

    def _set_pace(self, pages: int) -> None:
        pause = self.pace_seconds * pages
        self.poll_seconds = (pause, max(pause, 30.0))
