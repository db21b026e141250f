"""A real HTTP proxy on loopback that drops replies after the board has committed."""

import random
import socket
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

_OURS = ("connection", "content-length", "transfer-encoding", "host", "date", "server")


class FaultProxy:
    """Put it in front of a board's server, and give clients `url` in place of `upstream`.

    It passes every request on. For a share of the appends, it then hangs up with no reply.
    """

    def __init__(self, upstream: str, *, drop_replies: float = 0.25, seed: int = 0) -> None:
        self.drop_replies = drop_replies
        #: How many appends the board has answered, and how many of those replies were dropped.
        self.appends = 0
        self.dropped = 0
        self._upstream = urlsplit(upstream)
        self._random = random.Random(seed)
        self._lock = threading.Lock()
        self._server = _Server(self)
        origin = f"127.0.0.1:{self._server.server_port}"
        self.url = self._upstream._replace(netloc=origin).geturl()

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def should_drop(self, number: int) -> bool:
        """Whether to drop the reply to this append, counted from 1. A subclass may script it."""
        return self._random.random() < self.drop_replies

    def _count_append(self) -> bool:
        with self._lock:
            self.appends += 1
            drop = self.should_drop(self.appends)
            self.dropped += drop
            return drop


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, proxy: FaultProxy) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.proxy = proxy


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        # If either side goes away, so does the other, as with any proxy.
        self._board = HTTPConnection(self.server.proxy._upstream.netloc)
        with closing(self._board), suppress(OSError, HTTPException):
            super().handle()

    def _relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _OURS}
        self._board.request(self.command, self.path, body or None, headers)
        reply = self._board.getresponse()
        content = reply.read()
        if self.command == "POST" and self.server.proxy._count_append():
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        self.send_response(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in _OURS:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = _relay  # noqa: N815

    def log_message(self, *_: Any) -> None:
        pass
