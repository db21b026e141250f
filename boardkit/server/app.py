"""The routes."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from boardkit.server import reading, writing
from boardkit.server.refusal import Refusal
from boardkit.server.service import BoardService
from boardkit.server.settings import Settings

_HANDLERS = {
    "GET": reading.read,
    "HEAD": reading.describe,
    "POST": writing.append,
    "PUT": writing.create,
}


def build_app(boards: BoardService, settings: Settings) -> Starlette:
    async def board(request: Request) -> Response:
        name = request.path_params["name"]
        try:
            return await _HANDLERS[request.method](request, name, boards, settings)
        except Refusal as refusal:
            return PlainTextResponse(refusal.reason + "\n", refusal.status, refusal.headers)

    return Starlette(
        routes=[Route("/b/{name:path}", board, methods=list(_HANDLERS))],
        lifespan=lambda _: boards.running(),
    )
