"""Boards on real sockets that misbehave in ways that our own server never would."""

import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


class QuirkyBoard:
    """The least of Durable Streams, in memory. A test replaces `on_append` or `shown`."""

    def __init__(self):
        self.data = b""
        self.exists = False
        self.down = False
        #: Sent with each 503. One that is past a client's timeout makes it give up at once.
        self.retry_after = 0
        self.keys = set()
        #: Each append as it was received, with its idempotency key.
        self.appends = []
        #: The offset of each read, and the size of its answer.
        self.reads = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.board = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/b/quirky"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def commit(self, text, key=None):
        with self._lock:
            if key is None or key not in self.keys:
                self.keys.add(key)
                self.data += text.encode()
        return 204

    def on_append(self, text, key):
        """Returns the status, or None to hang up."""
        return self.commit(text, key)

    def shown(self):
        return self.data

    @property
    def lines(self):
        return self.data.splitlines(keepends=True)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def _answer(self, status, body=b"", **headers):
        with suppress(OSError):
            self.send_response(status)
            if status == 503:
                self.send_header("Retry-After", self.server.board.retry_after)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def do_PUT(self):
        self.server.board.exists = True
        self._answer(201)

    def do_POST(self):
        board = self.server.board
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if board.down:
            return self._answer(503)
        board.appends.append((text, self.headers["Idempotency-Key"]))
        status = board.on_append(*board.appends[-1])
        return status and self._answer(status)

    def do_GET(self):
        board = self.server.board
        if board.down or not board.exists:
            return self._answer(503 if board.down else 404)
        data = board.shown()
        offset = max(0, int(parse_qs(urlsplit(self.path).query).get("offset", ["-1"])[0]))
        if offset > len(data):
            return self._answer(400)
        body = b"" if self.command == "HEAD" else data[offset:]
        board.reads.append((offset, len(body)))
        return self._answer(
            200, body, Stream_Next_Offset=f"{len(data):012}", Stream_Up_To_Date="true"
        )

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def raw_server(pieces):
    """Answers every connection with the bytes that `pieces()` yields. Gives its URL."""
    listener = socket.create_server(("127.0.0.1", 0))
    stopped = threading.Event()

    def answer(connection):
        with connection, suppress(OSError):
            connection.recv(65536)
            for piece in pieces():
                if stopped.is_set():
                    return
                connection.sendall(piece)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/wall"
    finally:
        stopped.set()
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)
        listener.close()


@contextmanager
def dead_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/b/nobody"
