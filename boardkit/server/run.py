"""Start the server, and stop it cleanly."""

import errno
import gc
import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import uvicorn
from starlette.types import ASGIApp

from boardkit import limits
from boardkit.client.signals import stopping_on_signals
from boardkit.errors import InvalidInput
from boardkit.format import inert
from boardkit.server import log, tuning
from boardkit.server.app import build_app
from boardkit.server.connection import guarded_connection
from boardkit.server.metrics import Metrics
from boardkit.server.service import BoardService
from boardkit.server.settings import Settings
from boardkit.server.stores import open_database
from boardkit.server.stores.store import Store
from boardkit.server.tokens import Tokens
from boardkit.version import __version__

_OPEN_TO_ALL = (
    "ANYONE WHO CAN REACH THIS SERVER CAN READ, APPEND TO AND CREATE BOARDS. "
    "It is open to the network and has no --tokens file."
)


def serve(settings: Settings, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the base URL once requests are taken."""
    tokens = None if settings.tokens_file is None else Tokens.read(settings.tokens_file)
    _check_proxies(settings.trusted_proxies)
    _allow_many_sockets()
    with (
        _listen(settings.host, settings.port) as listener,
        closing(open_database(settings.db)) as database,
    ):
        is_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        on_a_network = not is_loopback or bool(settings.trusted_proxies)
        if settings.requests_per_second is None and on_a_network:
            settings = replace(
                settings, requests_per_second=limits.SERVER_CLIENT_REQUESTS_PER_SECOND
            )
        metrics = Metrics()
        store = Store(database, max_boards=settings.max_boards, board_bytes=settings.board_bytes)
        boards = BoardService(store, metrics, settings.max_waiters)
        config = _config(build_app(boards, settings, tokens, metrics), settings)

        def started() -> None:
            # What start-up built lives for ever, so the collector need not pause to look at it.
            gc.freeze()
            url = _base_url(listener)
            log.info("listening", url=url, db=database.label, version=__version__)
            if on_a_network and tokens is None:
                log.warning("no-tokens", message=_OPEN_TO_ALL)
            on_ready(url)

        _Server(config, boards, started).run([listener])
    log.info("stopped")


def _config(app: ASGIApp, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=guarded_connection(settings.request_seconds),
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
        timeout_keep_alive=limits.SERVER_IDLE_SECONDS,
        timeout_graceful_shutdown=limits.SERVER_SHUTDOWN_SECONDS,
    )


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, boards: BoardService, on_ready: Callable[[], None]
    ) -> None:
        super().__init__(config)
        self._boards = boards
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        try:
            self._on_ready()
        except BaseException:  # Such as a closed pipe, with nobody to read the URL.
            await self.shutdown(sockets)
            raise

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._boards.stop_waiting()
        await super().shutdown(sockets)

    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        # Uvicorn's own raises the signal again afterwards, before the database has been closed.
        with stopping_on_signals(self._stop):
            yield

    def _stop(self, number: int) -> None:
        self.force_exit = self.should_exit and number == signal.SIGINT
        self.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        return socket.create_server(address, family=family)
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


def _base_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _check_proxies(proxies: tuple[str, ...]) -> None:
    for proxy in proxies:
        try:
            ipaddress.ip_network(proxy)
        except ValueError:
            raise InvalidInput(
                f"the trusted proxy {inert.quoted(proxy)} is not an IP address or network",
                "Give one such as 127.0.0.1 or 10.0.0.0/8.",
            ) from None


def _allow_many_sockets() -> None:
    """Each waiter holds a socket, and the usual allowance is 1,024 or fewer."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = tuning.SOCKETS if hard == resource.RLIM_INFINITY else min(hard, tuning.SOCKETS)
        if 0 < soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
