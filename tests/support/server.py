"""Real board servers, each in a process of its own on a free loopback port."""

import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit


class _Process:
    """A program that prints its base URL on its first line once it is listening."""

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
                self.command(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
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
