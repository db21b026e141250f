"""`live=sse`: a board as server-sent events."""

import base64
import json
import re
import time
from collections.abc import AsyncIterator

from boardkit import limits
from boardkit.errors import StorageError
from boardkit.server import content
from boardkit.server.model import Page
from boardkit.server.refusal import Refusal
from boardkit.server.service import BoardService

_LINE_BREAK = re.compile(rb"\r\n|\r|\n")


async def event_stream(boards: BoardService, page: Page, cursor: str) -> AsyncIterator[bytes]:
    """Events for `page` and all that follows, until it is time for the reader to reconnect."""
    deadline = time.monotonic() + limits.SERVER_EVENT_STREAM_SECONDS
    yield _events(page, cursor)
    while not (page.is_last or boards.stopping) and (left := deadline - time.monotonic()) > 0:
        try:
            page = await boards.wait(page.board.name, page.end, left)
        except (Refusal, StorageError):
            return  # The status has gone out. The reader reconnects, and is told then.
        yield _events(page, cursor)


def _events(page: Page, cursor: str) -> bytes:
    control: dict[str, object] = {"streamNextOffset": str(page.end)}
    if page.is_last:
        control["streamClosed"] = True
    else:
        control["streamCursor"] = cursor
    if page.up_to_date:
        control["upToDate"] = True
    events = _event(b"control", json.dumps(control, separators=(",", ":")).encode())
    if not page.body:
        return events
    served = content.to_served(page.board.media_type, page.body)
    data = served if content.is_text(page.board.media_type) else base64.b64encode(served)
    return _event(b"data", data) + events


def _event(name: bytes, data: bytes) -> bytes:
    # A reader drops one space after the colon, so a line that starts with one needs two.
    lines = (b" " + line if line.startswith(b" ") else line for line in _LINE_BREAK.split(data))
    return b"event: " + name + b"\n" + b"".join(b"data:" + line + b"\n" for line in lines) + b"\n"
