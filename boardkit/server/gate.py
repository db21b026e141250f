"""What every request passes: the rate limit, errors made into replies, metrics and the log."""

import math
import time

from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from boardkit.errors import BoardkitError
from boardkit.server import log
from boardkit.server.metrics import Metrics
from boardkit.server.rate import RateLimit
from boardkit.server.refusal import Refusal, busy
from boardkit.server.settings import Settings
from boardkit.server.stores.database import StoreFull

_PROBES = ("/healthz", "/readyz")


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics
        self._access_log = settings.access_log
        self._rate = RateLimit(rate) if (rate := settings.requests_per_second) else None
        self._next_store_warning = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.monotonic(), None

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            self._check_rate(scope, started)
            await self._app(scope, receive, noting_status)
        except ClientDisconnect:
            status = 499  # As nginx counts it.
        except (Refusal, BoardkitError) as error:
            refusal = error if isinstance(error, Refusal) else self._store_failed(error)
            # Once a reply has begun, leaving it unfinished is the only way to say that it failed.
            if status is None:
                reply = PlainTextResponse(f"{refusal.reason}\n", refusal.status, refusal.headers)
                reply.headers["cache-control"] = "no-store"
                await reply(scope, receive, noting_status)
        finally:
            self._record(scope, status or 500, started)

    def _check_rate(self, scope: Scope, now: float) -> None:
        if self._rate is None or scope["path"] in _PROBES:
            return
        if delay := self._rate.delay(_address(scope), now):
            reason = f"Each client may send {self._rate.requests_per_second} requests a second."
            raise Refusal(429, reason, {"retry-after": str(math.ceil(delay))})

    def _store_failed(self, error: BoardkitError) -> Refusal:
        self._metrics.store_errors.inc()
        # An outage fails every request; once a second is enough to say why.
        if (now := time.monotonic()) >= self._next_store_warning:
            self._next_store_warning = now + 1
            log.warning("store-failed", message=error.message)
        if isinstance(error, StoreFull):
            return Refusal(507, "The server's disk is full; try again later.", {"retry-after": "2"})
        return busy("The server cannot use its database; try again with the same Idempotency-Key.")

    def _record(self, scope: Scope, status: int, started: float) -> None:
        self._metrics.count_request(scope["method"], status)
        if self._access_log:
            path = scope["path"]
            log.info(
                "request",
                client=_address(scope),
                method=scope["method"],
                board=log.board_tag(path.removeprefix("/b/")) if path.startswith("/b/") else None,
                status=status,
                milliseconds=round(1000 * (time.monotonic() - started), 1),
            )


def _address(scope: Scope) -> str:
    return str(scope["client"][0]) if scope.get("client") else ""
