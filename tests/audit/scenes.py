"""Walls, keys and servers that the auditing tests share."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from boardkit import Identity
from support.walls import Wall, seed_of


def identity(name):
    return Identity(seed_of(name), name)


def key_file(name):
    if not Path(f"{name}.key").exists():
        identity(name).save(f"{name}.key")
    return f"{name}.key"


def signer_line(name, options=""):
    return f"{name}@example.org {options} {identity(name).ssh_public_key}\n"


def signers_file(*names, extra=""):
    Path("signers").write_text("".join(map(signer_line, names)) + extra)
    return "signers"


def finish(wall, task, worker="bo", maker="olga", **fields):
    wall.task(maker, task)
    return wall.done(worker, task, wall.claim(worker, task), **fields)


def team_wall():
    """A members' board on which bo has done `build`."""
    wall = Wall("members")
    for name in ("bo", "cy", "di"):
        wall.grant("olga", name, "post", "work")
    finish(wall, "build")
    return wall


def save(wall, path="wall.txt"):
    Path(path).write_bytes(wall.data)
    return path


def pinned(wall, path="wall.txt"):
    return f"{save(wall, path)}#board={wall.id}"


@contextmanager
def serving(*texts):
    """A web server that gives each text in turn, and then the last for ever."""
    left = list(texts)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.authorizations.append(self.headers.get("Authorization"))
            body = (left.pop(0) if len(left) > 1 else left[0]).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.authorizations = f"http://127.0.0.1:{server.server_port}/wall", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
