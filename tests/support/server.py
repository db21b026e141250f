"""Real board servers, each in a process of its own on a free loopback port."""

import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from support.programs import TOOLS, program, unavailable

DURABLE_STREAMS = TOOLS / "durable-streams"

_START_REFERENCE = """
const { DurableStreamTestServer } = await import("@durable-streams/server");
const [port, dataDir] = process.argv.slice(1);
console.info = console.error;  // Standard output is for the URL alone.
const server = new DurableStreamTestServer({ host: "127.0.0.1", port: Number(port), dataDir });
console.log(await server.start());
"""


def durable_streams_package(name):
    """The folder of one of the protocol makers' npm packages."""
    path = DURABLE_STREAMS / "node_modules" / "@durable-streams" / name
    return path if path.is_dir() else unavailable(f"@durable-streams/{name}")


class _Process:
    """A program that prints its base URL on its first line once it is listening."""

    cwd = None

    def __init__(self):
        self.url = None
        self.port = 0
        self.process = None
        self._folder = tempfile.TemporaryDirectory(prefix="board-server-")
        self._log = Path(self._folder.name) / "stderr"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def command(self):
        raise NotImplementedError

    def start(self):
        """Start it; after the first time, on the same port."""
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        first_line = self.process.stdout.readline().decode().strip()
        if not first_line.startswith("http://"):
            self.kill()
            raise RuntimeError(f"the server did not start: {first_line}\n{self.log()}")
        self.url, self.port = first_line, urlsplit(first_line).port
        return self

    def kill(self):
        """kill -9."""
        self.process.kill()
        self._reap()

    def stop(self):
        """Ask it to stop, and return its exit code."""
        self.process.terminate()
        return self._reap()

    def log(self):
        """All that it has written to standard error."""
        return self._log.read_text(encoding="utf-8", errors="replace")

    def _reap(self):
        code = self.process.wait(timeout=60)
        self.process.stdout.close()
        return code


class Server(_Process):
    """`boardkit serve`. Boards are at `{url}/b/NAME`."""

    def __init__(self, db, *extra_args):
        super().__init__()
        self.db = db
        self.extra_args = extra_args

    def command(self):
        options = ["--db", self.db, "--port", self.port, *self.extra_args]
        return [sys.executable, "-m", "boardkit_cli", "serve", *map(str, options)]


class ReferenceServer(_Process):
    """The Durable Streams reference server: on disk in `data_dir`, or else in memory.

    Any path under `url` can be a stream.
    """

    cwd = DURABLE_STREAMS

    def __init__(self, data_dir=None):
        durable_streams_package("server")
        super().__init__()
        self.data_dir = data_dir

    def command(self):
        arguments = [
            str(self.port),
            *([str(Path(self.data_dir).resolve())] if self.data_dir else []),
        ]
        return [program("node"), "--input-type=module", "--eval", _START_REFERENCE, *arguments]
