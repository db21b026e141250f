"""Keeps the walls that were looked at lately, and reads only what is new to each.

All reading and rendering is done on one thread of its own, and only while somebody is waiting.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from boardkit import limits
from boardkit.server import content, reading
from boardkit.server.links import board_url
from boardkit.server.model import Board
from boardkit.server.refusal import Refusal, busy
from boardkit.server.service import BoardService
from boardkit.server.settings import Settings
from boardkit.server.wall import views
from boardkit.server.wall.negotiation import wants_page
from boardkit.server.wall.query import View
from boardkit.server.wall.state import Wall
from boardkit.views.html.checker import checker_page

T = TypeVar("T")
# After this long a request shows what has been read so far, on a page that reloads itself.
_PATIENCE_SECONDS = 2.0
_HEADERS = {
    "content-security-policy": views.POLICY,
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-robots-tag": "noindex, nofollow",
}


async def checker(request: Request) -> Response:
    """The page has its policy inside it, all but this rule, which only a header can give."""
    policy = {"content-security-policy": "frame-ancestors 'none'"}
    return HTMLResponse(checker_page(), headers=_HEADERS | policy)


def _download(name: str, content: bytes) -> Response:
    """Whatever a stranger's file holds, no browser may show or run it as this server's."""
    headers = _HEADERS | {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "content-security-policy": "default-src 'none'; sandbox allow-downloads",
    }
    return Response(content, headers=headers, media_type="application/octet-stream")


class WallPages:
    def __init__(self) -> None:
        self._walls: OrderedDict[str, Wall] = OrderedDict()
        self._thread = ThreadPoolExecutor(1, "wall")
        self._requests = 0

    async def read(
        self, request: Request, name: str, boards: BoardService, settings: Settings
    ) -> Response:
        """GET or HEAD: the page for a browser, and the text for everyone else."""
        board = await boards.board(name) if wants_page(request) else None
        if board and board.media_type == content.TEXT:
            response = await self._page(request, board, boards)
        else:
            raw = reading.describe if request.method == "HEAD" else reading.read
            response = await raw(request, name, boards, settings)
        if "offset" not in request.query_params:
            response.headers.add_vary_header("Accept")
        return response

    async def _page(self, request: Request, board: Board, boards: BoardService) -> Response:
        if request.query_params.get("view") == "check":
            return await checker(request)
        view = View.parse(request.query_params)
        if self._requests >= limits.WALL_REQUESTS:
            raise busy("Too many wall pages are being made; try again, or add ?view=raw.")
        self._requests += 1
        try:
            wall = await self._caught_up(board, boards)
            more_to_read = wall.offset.position < min(board.tail.position, limits.WALL_BYTES)
            if view.file:
                if more_to_read and view.file not in wall.posts.by_index:
                    raise busy("The wall has not yet been read that far; try again.")
                return _download(*await self._apart(partial(views.attachment, wall, view.file)))
            place = views.Place(board.name, board_url(request, board.name), board.tail.position)
            html = await self._apart(partial(views.render, wall, view, place))
        finally:
            self._requests -= 1
        return HTMLResponse(html, headers=_HEADERS | ({"refresh": "1"} if more_to_read else {}))

    async def _caught_up(self, board: Board, boards: BoardService) -> Wall:
        wall = self._walls.setdefault(board.name, Wall())
        self._walls.move_to_end(board.name)
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while wall.offset != board.tail and wall.offset.position < limits.WALL_BYTES:
            try:
                page = await boards.page(board.name, wall.offset)
            except Refusal:  # The database was restored, and no longer has this wall's text.
                self._walls.pop(board.name, None)
                raise busy("This board's history has changed; try again.") from None
            await self._apart(partial(wall.add, page))
            self._make_room()
            if wall.offset.position >= board.tail.position or time.monotonic() > give_up:
                break
            if self._walls.get(board.name) is not wall:  # It is outside the budget now.
                break
        self._make_room()
        return wall

    def _make_room(self) -> None:
        while len(self._walls) > limits.WALLS or (
            sum(wall.offset.position for wall in self._walls.values()) > limits.ALL_WALLS_BYTES
        ):
            self._walls.popitem(last=False)

    async def _apart(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call)
