"""Start the server, and stop it cleanly."""

import errno
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from types import FrameType

import uvicorn

from boardkit import inert
from boardkit.errors import InvalidInput
from boardkit.server import limits
from boardkit.server.app import build_app
from boardkit.server.metrics import Metrics
from boardkit.server.service import BoardService
from boardkit.server.settings import Settings
from boardkit.server.stores import open_database
from boardkit.server.stores.store import Store


def serve(settings: Settings, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the base URL once requests are taken."""
    with (
        _listen(settings.host, settings.port) as listener,
        closing(open_database(settings.db)) as db,
    ):
        store = Store(db, max_boards=settings.max_boards, board_bytes=settings.board_bytes)
        boards = BoardService(store, Metrics(), settings.max_waiters)
        config = uvicorn.Config(
            build_app(boards, settings),
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            headers=[
                ("x-content-type-options", "nosniff"),
                ("cross-origin-resource-policy", "same-origin"),
            ],
            proxy_headers=bool(settings.trusted_proxies),
            forwarded_allow_ips=list(settings.trusted_proxies),
            timeout_keep_alive=limits.IDLE_SECONDS,
            timeout_graceful_shutdown=limits.SHUTDOWN_SECONDS,
        )
        url = _base_url(listener)
        _Server(config, boards, lambda: on_ready(url)).run([listener])


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, boards: BoardService, on_ready: Callable[[], None]
    ) -> None:
        super().__init__(config)
        self._boards = boards
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._boards.stop_waiting()
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Uvicorn's own raises the signal again afterwards, before the database has been closed.
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True


@contextmanager
def _listen(host: str, port: int) -> Iterator[socket.socket]:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family)
    except (socket.gaierror, UnicodeError) as error:
        raise InvalidInput(
            f"cannot find the host {inert.quoted(host)}", "Give --host an address of this machine."
        ) from error
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InvalidInput(
                f"port {port} is already in use on {host}",
                "Choose another with --port; 0 picks a free one.",
            ) from error
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise InvalidInput(f"cannot listen on {host} port {port}: {cause}") from error
    with listener:
        yield listener


def _base_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
