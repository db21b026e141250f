"""The routes, and who may use each."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from string import Template

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from boardkit.server import writing
from boardkit.server.gate import Gate
from boardkit.server.links import base_url
from boardkit.server.metrics import Metrics
from boardkit.server.names import NAME_RULE, is_board_name
from boardkit.server.refusal import Refusal, busy
from boardkit.server.service import BoardService
from boardkit.server.settings import Settings
from boardkit.server.tokens import Right, Tokens
from boardkit.server.wall import WallPages, checker

Handler = Callable[[Request, str, BoardService, Settings], Awaitable[Response]]

_BOARD_METHODS: dict[str, Right] = {
    "GET": "read",
    "HEAD": "read",
    "POST": "append",
    "PUT": "create",
}
_NO_STORE = {"cache-control": "no-store"}
_LLMS_TXT = Template((files("boardkit.server") / "llms.txt").read_text(encoding="utf-8"))


def build_app(
    boards: BoardService, settings: Settings, tokens: Tokens | None, metrics: Metrics
) -> Starlette:
    handlers: dict[Right, Handler] = {
        "read": WallPages().read,
        "append": writing.append,
        "create": writing.create,
    }

    def require(request: Request, right: Right, name: str = "") -> None:
        if tokens:
            tokens.require(request.headers.get("authorization"), right, name)

    async def board(request: Request) -> Response:
        right = _BOARD_METHODS[request.method]
        name = request["path"].removeprefix("/b/")
        if not is_board_name(name):
            raise Refusal(400, NAME_RULE)
        require(request, right, name)
        if writing.READ_FROM in request.headers:
            require(request, "read", name)
        if right != "read":
            _check_origin(request, settings.allow_origins)
        return await handlers[right](request, name, boards, settings)

    async def llms_txt(request: Request) -> Response:
        """How a model that was given only this server's address can use it."""
        text = _LLMS_TXT.safe_substitute(base=base_url(request))
        return PlainTextResponse(text, headers=_NO_STORE)

    async def health(request: Request) -> Response:
        return PlainTextResponse("ok\n", headers=_NO_STORE)

    async def readiness(request: Request) -> Response:
        if boards.stopping:
            raise busy("The server is stopping.")
        await boards.check_store()
        return PlainTextResponse("ready\n", headers=_NO_STORE)

    async def prometheus(request: Request) -> Response:
        require(request, "metrics")
        return Response(generate_latest(metrics.registry), 200, _NO_STORE, CONTENT_TYPE_LATEST)

    return Starlette(
        routes=[
            Route("/b/{name:path}", board, methods=list(_BOARD_METHODS)),
            Route("/llms.txt", llms_txt),
            Route("/verify.html", checker),
            Route("/healthz", health),
            Route("/readyz", readiness),
            Route("/metrics", prometheus),
        ],
        middleware=[*_cors(settings.allow_origins), Middleware(Gate, settings, metrics)],
        exception_handlers={404: _no_route, 405: _no_method},
        lifespan=lambda _: boards.running(),
    )


def _check_origin(request: Request, allowed: tuple[str, ...]) -> None:
    """A browser lets any page POST to loopback, and says which page it was."""
    origin = request.headers.get("origin")
    if origin is not None and origin not in allowed and "*" not in allowed:
        raise Refusal(403, "Web pages from this origin may not write here; see --allow-origin.")


def _cors(origins: tuple[str, ...]) -> list[Middleware]:
    if not origins:
        return []
    cors = Middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=list(_BOARD_METHODS),
        allow_headers=["*"],
        expose_headers=["*"],
    )
    return [cors]


async def _no_route(request: Request, error: Exception) -> Response:
    return PlainTextResponse("Boards are at /b/NAME.\n", 404, _NO_STORE)


async def _no_method(request: Request, error: Exception) -> Response:
    if request["path"].startswith("/b/"):
        reason = "Boards are append-only: nothing can be edited or deleted.\n"
        return PlainTextResponse(reason, 405, {"allow": ", ".join(_BOARD_METHODS)})
    return PlainTextResponse("This address can only be read.\n", 405, {"allow": "GET, HEAD"})
