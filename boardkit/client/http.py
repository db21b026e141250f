"""The one module that calls httpx. It adds a total deadline, size limits and safe redirects.

It uses httpx's transports and not its clients, which would log URLs, secrets included.
"""

import errno
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import lru_cache
from tempfile import SpooledTemporaryFile

import httpx

from boardkit.boards.address import writes_when_read
from boardkit.boards.extract.documents import spooling
from boardkit.client import environment
from boardkit.client.environment import Proxy
from boardkit.client.threads import Timers
from boardkit.errors import BoardUnreachable, InvalidInput, LimitExceeded
from boardkit.limits import GZIP_RATIO, LEAST_BYTES_PER_SECOND, MIB, REDIRECTS
from boardkit.sync.adapter import Transient
from boardkit.sync.effects import Reply, Request
from boardkit.version import __version__

Origin = tuple[str, str, int | None]
Route = tuple[httpx.HTTPTransport, Proxy | None]
_HEADERS = {"User-Agent": f"boardkit/{__version__}", "Accept-Encoding": "gzip"}
_parsed = lru_cache(16)(httpx.URL)
_SAFE_ELSEWHERE = ("accept", "cache-control")


class Http:
    """Keeps connections, and performs a `Request`."""

    def __init__(self, timers: Timers) -> None:
        self._timers = timers
        self._routes: dict[Origin, Route] = {}

    def perform(self, request: Request, on_late: Callable[[Transient], object]) -> Reply:
        """httpx times each read and not the whole, so a trickle of headers can hold this thread.

        So `on_late` is called on another when the time is up.
        """
        exchange, timer = _Exchange(request), 0

        def look() -> None:
            nonlocal timer
            if (left := exchange.seconds_left) > 0:
                timer = self._timers.after(left, look)
            else:
                on_late(exchange.too_slow())

        timer = self._timers.after(exchange.seconds_left, look)
        try:
            return self._fetch(exchange)
        finally:
            self._timers.cancel(timer)

    def _fetch(self, exchange: "_Exchange") -> Reply:
        with exchange.translated():
            for _ in range(REDIRECTS + 1):
                sent = _build(exchange.request)
                transport, exchange.proxy = _route(self._routes, sent.url)
                with closing(transport.handle_request(sent)) as response:
                    if exchange.proxy and response.status_code == 407:
                        raise exchange.proxy.refusal(407)
                    if (redirected := _redirect(exchange.request, response)) is None:
                        return exchange.receive(response)
                    exchange.request = redirected
            raise BoardUnreachable(f"the address redirects more than {REDIRECTS} times")

    def close(self) -> None:
        while self._routes:
            self._routes.popitem()[1][0].close()


def _origin(url: httpx.URL) -> Origin:
    return url.scheme, url.host, url.port


def _route(kept: dict[Origin, Route], url: httpx.URL) -> Route:
    if (origin := _origin(url)) in kept:
        return kept[origin]
    proxy = environment.proxy_for(*origin)
    # A transport serves one origin, and one that never speaks TLS need not load certificates.
    verify = url.scheme == "https" and environment.tls_context()
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)
    try:
        transport = httpx.HTTPTransport(verify=verify, proxy=proxy and proxy.url, limits=limits)
    except (ValueError, httpx.InvalidURL):
        raise InvalidInput(f"{proxy} is not a usable URL") from None
    except ImportError as error:
        raise InvalidInput(f"{proxy} cannot be used: {error}") from None
    return kept.setdefault(origin, (transport, proxy))


def _build(request: Request) -> httpx.Request:
    # Every request passes here, redirects and links to further pages included.
    url = _parsed(request.url)
    if request.method in ("GET", "HEAD") and writes_when_read(str(url)):
        raise BoardUnreachable(
            "the address, or one that it leads to, would write to a bboard, so it was not fetched",
            "Give the board's address without its query.",
        )
    timeout = httpx.Timeout(min(request.idle_seconds, request.total_seconds))
    return httpx.Request(
        request.method,
        url,
        headers=_HEADERS | request.headers,
        content=request.body,
        extensions={"timeout": timeout.as_dict()},
    )


def _redirect(request: Request, response: httpx.Response) -> Request | None:
    """The next request, if this redirect is safe to follow."""
    if not response.has_redirect_location:
        return None
    here = httpx.URL(request.url)
    there = here.join(response.headers["location"])
    if there.scheme not in ("https", here.scheme):
        raise BoardUnreachable(f"the address redirects from {here.scheme} to {there.scheme[:16]}")
    same_origin = _origin(here) == _origin(there)
    if request.method not in ("GET", "HEAD"):
        # Any other redirect would turn the write into a read, or hand it to a stranger.
        keeps_write = same_origin and response.status_code in (307, 308)
        return replace(request, url=str(there)) if keeps_write else None
    headers = {
        name: value
        for name, value in request.headers.items()
        if same_origin or name.lower() in _SAFE_ELSEWHERE
    }
    return replace(request, url=str(there), headers=headers)


class _Exchange:
    """A request, its redirects and its reply."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._end = time.monotonic() + request.total_seconds
        self._file = SpooledTemporaryFile(4 * MIB)  # noqa: SIM115
        self._received = 0
        self.proxy: Proxy | None = None

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    def receive(self, response: httpx.Response) -> Reply:
        packed = "gzip" in response.headers.get("content-encoding", "").lower()
        self._inflater = zlib.decompressobj(16 + zlib.MAX_WBITS) if packed else None
        for chunk in response.iter_raw():
            self._add(chunk)
            if self._file.tell() > self.request.enough_bytes:
                self._inflater = None
                break
        if self._inflater and self._received:
            self._store(self._inflater.flush(), self.request.limit_bytes)
            if not self._inflater.eof:
                raise Transient("the reply was cut short")
        with spooling():
            self._file.seek(0)
        return Reply(
            response.status_code, dict(response.headers.items()), self._file, self.request.url
        )

    def _add(self, chunk: bytes) -> None:
        if self.seconds_left < 0:
            raise self.too_slow()
        # Bytes buy time, but none is saved up: a burst must not pay for a trickle after it.
        bought = self._end + len(chunk) / LEAST_BYTES_PER_SECOND
        self._end = min(bought, time.monotonic() + self.request.total_seconds)
        self._received += len(chunk)
        if self._inflater is None:
            self._store(chunk, self.request.limit_bytes)
        while self._inflater and chunk:
            if self._inflater.eof:
                self._inflater = zlib.decompressobj(16 + zlib.MAX_WBITS)
            limit = min(self.request.limit_bytes, 64 * MIB + GZIP_RATIO * self._received)
            self._store(self._inflater.decompress(chunk, MIB), limit)
            chunk = self._inflater.unconsumed_tail or self._inflater.unused_data

    def _store(self, data: bytes, limit: int) -> None:
        if self._file.tell() + len(data) > limit:
            raise LimitExceeded(f"the board's reply is over the limit of {limit:,} bytes")
        with spooling():
            self._file.write(data)

    def too_slow(self) -> Transient:
        return self._trouble("there was no full answer in time")

    def _trouble(self, cause: str, *, no_server: bool = False) -> Transient:
        if self.proxy is None:
            return Transient(cause, no_server=no_server)
        cause = f"{cause}, by way of {self.proxy}"
        return Transient(cause, no_server=no_server, advice=self.proxy.advice)

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except httpx.ConnectError as error:
            if "CERTIFICATE" in str(error):
                raise environment.untrusted(str(error), self.proxy) from None
            cause = str(error).rpartition("] ")[2].lower() or "no connection could be made"
            raise environment.shortage(error) or self._trouble(cause, no_server=True) from None
        except httpx.ConnectTimeout:
            raise self._trouble("no connection could be made in time", no_server=True) from None
        except httpx.TimeoutException:
            raise self.too_slow() from None
        except httpx.TransportError as error:
            if self.proxy and isinstance(error, httpx.ProxyError):
                status = str(error)[:3]
                raise self.proxy.refusal(int(status) if status.isdecimal() else 0) from None
            raise self._trouble("the connection was dropped") from None
        except (httpx.InvalidURL, UnicodeError):
            raise BoardUnreachable(
                "the address, or one that it redirects to, is no valid URL"
            ) from None
        except zlib.error:
            raise BoardUnreachable("the board's reply is marked as gzip, and is not") from None
        except OSError as error:
            # As when a library that is loaded on first use cannot be opened.
            short = environment.shortage(error, errno.EMFILE, errno.ENFILE)
            raise short or BoardUnreachable(f"this machine cannot make requests: {error}") from None
