"""A PostgreSQL cluster of a test's own, on a free loopback port."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psycopg

from support.programs import program

_SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
shared_buffers = 32MB
dynamic_shared_memory_type = mmap
"""


def _program(name):
    """Debian keeps the server's programs off PATH."""
    installed = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    return max(installed, key=lambda path: float(path.parts[-3]), default=None) or program(name)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.02)


class Postgres:
    """A primary, or with `standby_of` that primary's synchronous standby."""

    def __init__(self, standby_of=None):
        self.primary = standby_of
        self.port = None
        self.process = None
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        self._user = {"user": "nobody"} if is_root else {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="board-postgres-"))
        self._data = self.folder / "data"
        try:
            self._create()
            self.port = _free_port()
            self.start()
            if self.primary:
                self._become_synchronous()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database="postgres", *others):
        """With `others`, the URL names them too, and a client finds whichever is the primary."""
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in (self, *others))
        return f"postgresql://postgres@{hosts}/{database}"

    def new_database(self, *others):
        """The URL of a new, empty database."""
        name = f"boards_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name, *others)

    def sql(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [_program("postgres"), "-D", self._data, "-p", str(self.port)],
                cwd=self.folder,
                stdout=log,
                stderr=log,
                **self._user,
            )
        wait_until(self._answers, "PostgreSQL answers")

    def stop(self):
        """Stop at once, with no checkpoint."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(timeout=60)

    def kill(self):
        """kill -9 the cluster's every process, so that none finishes what it was doing."""
        pgrep = program("pgrep")
        self.process.send_signal(signal.SIGSTOP)  # It must start no more of them.
        children = subprocess.run(
            [pgrep, "-P", str(self.process.pid)], capture_output=True, check=True
        )
        for child in children.stdout.split():
            with suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def promote(self):
        assert self.sql("SELECT pg_promote()") == [(True,)]

    def _create(self):
        if self._user:
            shutil.chown(self.folder, self._user["user"])
        if self.primary:
            self._run("pg_basebackup", "-d", self.primary.url(), "-R", "-c", "fast", "--no-sync")
            return
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        with (self._data / "postgresql.conf").open("a") as settings:
            settings.write(_SETTINGS)

    def _run(self, name, *arguments):
        command = [_program(name), "-D", self._data, *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, **self._user)
        if done.returncode:
            raise RuntimeError(f"{name} failed: {done.stderr.decode()}")

    def _answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start:\n{(self.folder / 'log').read_text()}")
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")

    def _become_synchronous(self):
        self.primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.primary.sql("SELECT pg_reload_conf()")
        wait_until(
            lambda: self.primary.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)],
            "the standby is synchronous",
        )
