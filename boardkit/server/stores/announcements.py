"""How servers on one PostgreSQL tell each other that a board has grown.

NOTIFY takes a database-wide lock at commit, so it stays out of the append's transaction: one
thread sends whatever has gathered, afterwards. An announcement can be lost, so servers also poll.
"""

import secrets
import threading
from collections.abc import Callable, Collection
from contextlib import suppress

import psycopg

from boardkit.server import tuning
from boardkit.server.stores.database import Row

_CHANNEL = "boardkit_growth"


class Announcements:
    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._sender = secrets.token_hex(8)
        self._unsent: set[str] = set()
        self._changed = threading.Condition()
        self._stopped = threading.Event()

    def start(self, on_growth: Callable[[str], None]) -> None:
        for job in (self._send_all, lambda connection: self._receive_all(connection, on_growth)):
            threading.Thread(target=self._keep_doing, args=[job], daemon=True).start()

    def send(self, boards: Collection[str]) -> None:
        with self._changed:
            self._unsent.update(boards)
            self._changed.notify()

    def stop(self) -> None:
        self._stopped.set()
        self.send([])

    def _keep_doing(self, job: Callable[[psycopg.Connection[Row]], None]) -> None:
        while not self._stopped.is_set():
            with suppress(psycopg.Error), psycopg.connect(self._conninfo, autocommit=True) as link:
                job(link)
            self._stopped.wait(tuning.POLL_SECONDS)

    def _send_all(self, connection: psycopg.Connection[Row]) -> None:
        connection.execute("SET synchronous_commit = off")
        while not self._stopped.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._unsent or self._stopped.is_set())
                boards, self._unsent = self._unsent, set()
            connection.execute(
                "SELECT pg_notify(%s, payload) FROM unnest(%s::text[]) AS payload",
                [_CHANNEL, [f"{self._sender} {board}" for board in boards]],
            )

    def _receive_all(
        self, connection: psycopg.Connection[Row], on_growth: Callable[[str], None]
    ) -> None:
        connection.execute(f"LISTEN {_CHANNEL}")
        while not self._stopped.is_set():
            for notice in connection.notifies(timeout=tuning.POLL_SECONDS):
                sender, _, board = notice.payload.partition(" ")
                if sender != self._sender:
                    on_growth(board)
