"""GET and HEAD: the whole text, a page, a wait, or an event stream."""

import asyncio
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from boardkit.server import content
from boardkit.server.cursors import next_cursor
from boardkit.server.events import event_stream
from boardkit.server.model import Board, Page
from boardkit.server.offsets import Offset, parse_offset
from boardkit.server.refusal import Refusal
from boardkit.server.service import BoardService
from boardkit.server.settings import Settings


async def describe(
    request: Request, name: str, boards: BoardService, settings: Settings
) -> Response:
    board = await boards.board(name)
    response = Response(headers=board_headers(board, board.tail, settings))
    del response.headers["content-length"]  # On HEAD it would claim that the board is empty.
    return response


async def read(request: Request, name: str, boards: BoardService, settings: Settings) -> Response:
    offset, live = _parameter(request, "offset"), _parameter(request, "live")
    if live not in (None, "long-poll", "sse"):
        raise Refusal(400, "live must be long-poll or sse.")
    if offset is None:
        if live:
            raise Refusal(400, "A live read needs an offset: -1 is the start, now is the tail.")
        return _whole_text(request, await boards.board(name), boards, settings)
    start = (await boards.board(name)).tail if offset == "now" else parse_offset(offset)
    if start is None:
        raise Refusal(400, "This is not an offset of this server: -1 is the start, now the tail.")
    if live == "long-poll":
        return await _long_poll(request, name, start, boards, settings)
    if live == "sse":
        return await _events(request, name, start, boards)
    page = await boards.page(name, start, until=start if offset == "now" else None)
    headers = page_headers(page, settings)
    if offset == "now":
        headers["stream-up-to-date"] = "true"
    elif unchanged := _tag(request, page.board, start, page.end, headers):
        return unchanged
    return Response(content.to_served(page.board.media_type, page.body), headers=headers)


def board_headers(board: Board, next_offset: Offset, settings: Settings) -> dict[str, str]:
    is_plain = board.media_type == content.TEXT and not settings.any_type
    headers = {
        "content-type": "text/plain; charset=utf-8" if is_plain else board.media_type,
        "stream-next-offset": str(next_offset),
        "cache-control": "no-store",
    }
    if board.media_type != content.TEXT:
        headers["content-security-policy"] = "sandbox"  # Strangers' HTML must not run as ours.
    if settings.cap_chars:
        headers["board-cap"] = str(settings.cap_chars)
    if settings.board_bytes:
        headers["board-size"] = f"{board.tail.position}/{settings.board_bytes}"
    if board.closed and next_offset == board.tail:
        headers["stream-closed"] = "true"
    return headers


def _whole_text(
    request: Request, board: Board, boards: BoardService, settings: Settings
) -> Response:
    headers = board_headers(board, board.tail, settings) | {"stream-up-to-date": "true"}
    if unchanged := _tag(request, board, Offset(0, 0), board.tail, headers):
        return unchanged
    if board.media_type == content.JSON:
        return StreamingResponse(_json_list(boards.pages(board)), headers=headers)
    # With the length stated, a reader can tell a broken transfer from a short board.
    headers["content-length"] = str(board.tail.position)
    return StreamingResponse((page.body async for page in boards.pages(board)), headers=headers)


async def _json_list(pages: AsyncIterator[Page]) -> AsyncIterator[bytes]:
    yield b"["
    async for page in pages:
        yield (b"," if page.start.position else b"") + page.body[:-1]
    yield b"]"


async def _long_poll(
    request: Request, name: str, start: Offset, boards: BoardService, settings: Settings
) -> Response:
    seconds = min(_timeout(request), settings.wait_seconds)
    gone = asyncio.create_task(_disconnection(request))
    try:
        page = await boards.wait(name, start, seconds, gone)
    finally:
        gone.cancel()
    headers = page_headers(page, settings)
    if not page.is_last:
        headers["stream-cursor"] = next_cursor(request.query_params.get("cursor"))
    if not page.body:
        return Response(status_code=204, headers=headers)
    headers["etag"] = _etag(page.board, start, page.end)
    return Response(content.to_served(page.board.media_type, page.body), headers=headers)


async def _events(request: Request, name: str, start: Offset, boards: BoardService) -> Response:
    boards.check_room_to_wait()
    page = await boards.page(name, start)
    headers = {
        "content-type": "text/event-stream",
        "cache-control": "no-cache, no-store",
        "x-accel-buffering": "no",
    }
    if not content.is_text(page.board.media_type):
        headers["stream-sse-data-encoding"] = "base64"
    cursor = next_cursor(request.query_params.get("cursor"))
    return StreamingResponse(event_stream(boards, page, cursor), headers=headers)


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def page_headers(page: Page, settings: Settings) -> dict[str, str]:
    headers = board_headers(page.board, page.end, settings)
    if page.up_to_date:
        headers["stream-up-to-date"] = "true"
    elif page.body:
        # A page short of the tail stays true for ever, so a cache can serve it.
        audience = "private" if settings.tokens_file else "public"
        headers["cache-control"] = f"{audience}, max-age=60"
    return headers


def _etag(board: Board, start: Offset, end: Offset) -> str:
    state = "more" if end != board.tail else "closed" if board.closed else "tail"
    return f'"{start.position:016d}:{end}:{state}"'


def _tag(
    request: Request, board: Board, start: Offset, end: Offset, headers: dict[str, str]
) -> Response | None:
    """Add the ETag to `headers`, and return a 304 if the reader already has this text."""
    headers["etag"] = _etag(board, start, end)
    held = request.headers.get("if-none-match", "").split(",")
    if headers["etag"] in (tag.strip().removeprefix("W/") for tag in held):
        return Response(status_code=304, headers=headers)
    return None


def _parameter(request: Request, name: str) -> str | None:
    values = request.query_params.getlist(name)
    if len(values) > 1:
        raise Refusal(400, f"Give {name} once.")
    return values[0] if values else None


def _timeout(request: Request) -> float:
    text = _parameter(request, "timeout")
    try:
        seconds = float("inf" if text is None else text)
    except ValueError:
        seconds = -1
    if not seconds >= 0:  # NaN fails this too.
        raise Refusal(400, "timeout must be a number of seconds, 0 or more.")
    return seconds
