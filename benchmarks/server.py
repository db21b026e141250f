"""Our server beside the Durable Streams reference server, both on disk, in one run.

    python benchmarks/server.py [--quick] [--postgres]

The load comes from a bare socket client, so that it takes little of the machine from the servers.
Rounds alternate between the servers, so that a noisy moment falls on all of them.
"""

import argparse
import asyncio
import os
import platform
import statistics
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import httptools
import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.postgres import Postgres
from support.server import ReferenceServer, Server

FRAME = b"x" * 399 + b"\n"
CONNECTIONS = 40
CROWD = 1_000
OURS, REFERENCE, ON_POSTGRES = "boardkit", "reference", "boardkit on PostgreSQL"


class Reply(NamedTuple):
    status: int
    offset: str
    body: bytes
    arrived: float


class Connection(asyncio.Protocol):
    """One keep-alive HTTP connection, with one request at a time."""

    @classmethod
    async def to(cls, server):
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(cls, "127.0.0.1", server.port))[1]

    def connection_made(self, transport):
        self.transport, self.parser, self.reply = (
            transport,
            httptools.HttpResponseParser(self),
            None,
        )

    def connection_lost(self, error):
        if self.reply and not self.reply.done():
            self.reply.set_exception(ConnectionError("the server hung up"))

    def send(self, method, path, body=b"", headers=""):
        self.offset, self.body = "", b""
        self.reply = asyncio.get_running_loop().create_future()
        head = (
            f"{method} {path} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: text/plain\r\n"
            f"content-length: {len(body)}\r\n{headers}\r\n"
        )
        self.transport.write(head.encode() + body)
        return self.reply

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_header(self, name, value):
        if name.lower() == b"stream-next-offset":
            self.offset = value.decode()

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        status = self.parser.get_status_code()
        if status >= 300:
            self.reply.set_exception(RuntimeError(f"HTTP {status}: {self.body!r}"))
        else:
            now = time.perf_counter()
            self.reply.set_result(Reply(status, self.offset, self.body, now))


def append(server, connection, path, body=FRAME):
    """Ours gets the headers that the client sends. The reference server is spared them."""
    headers = ""
    if isinstance(server, Server):
        key = uuid.uuid4()
        headers = (
            f"idempotency-key: {key}\r\nproducer-id: {key}\r\n"
            "producer-epoch: 0\r\nproducer-seq: 0\r\n"
        )
    return connection.send("POST", path, body, headers)


async def new_board(server, count):
    """The path and first offset of a new board, and `count` connections."""
    connections = [await Connection.to(server) for _ in range(count)]
    path = f"/b/{uuid.uuid4()}"
    return path, (await connections[0].send("PUT", path)).offset, connections


def close(connections):
    for connection in connections:
        connection.transport.close()


async def appends_per_second(server, seconds):
    path, _, connections = await new_board(server, CONNECTIONS)
    started = time.perf_counter()

    async def write(connection):
        count = 0
        while time.perf_counter() - started < seconds:
            await append(server, connection, path)
            count += 1
        return count

    count = sum(await asyncio.gather(*map(write, connections)))
    elapsed = time.perf_counter() - started
    stored = (await connections[0].send("GET", path)).body
    assert stored == FRAME * count, "the board does not hold what was acknowledged"
    close(connections)
    return [count / elapsed]


async def wake(server, path, offset, writer, waiters):
    """Park the waiters, append once, and return when it was sent and what each one got."""
    waits = [each.send("GET", f"{path}?offset={offset}&live=long-poll") for each in waiters]
    await asyncio.sleep(0.01 + 0.001 * len(waiters))
    sent = time.perf_counter()
    await append(server, writer, path)
    replies = await asyncio.gather(*waits)
    assert all(reply.body == FRAME for reply in replies), "a waiter got other text"
    return sent, replies


async def wake_milliseconds(server, waiter_count, appends):
    path, offset, connections = await new_board(server, 1 + waiter_count)
    delays = []
    for _ in range(appends):
        sent, replies = await wake(server, path, offset, connections[0], connections[1:])
        delays += [1000 * (reply.arrived - sent) for reply in replies]
        offset = replies[0].offset
    close(connections)
    return delays


async def in_turns(servers, rounds, measure, *arguments):
    samples = {name: [] for name in servers}
    for _ in range(rounds):
        for name, server in servers.items():
            samples[name] += await measure(server, *arguments)
    return samples


def percentile(samples, rank):
    return {
        name: statistics.quantiles(values, n=100, method="inclusive")[rank - 1]
        for name, values in samples.items()
    }


def row(title, values, digits, target="", holds=None):
    ratio = values[OURS] / values[REFERENCE]
    verdict = f"{target}: {'met' if holds(ratio) else 'MISSED'}" if holds else ""
    cells = [f"{value:,.{digits}f}" for value in values.values()]
    print("|", " | ".join([title, *cells, f"{ratio:.2f}", verdict]), "|", flush=True)


async def compare(servers, quick):
    rounds = 2 if quick else 5
    print("|", " | ".join(["Measure", *servers, "boardkit / reference", "Target"]), "|")
    print("|---" * (len(servers) + 3) + "|")
    await in_turns(servers, 1, appends_per_second, 0.5)  # Warm up; Node compiles as it runs.

    rates = percentile(await in_turns(servers, rounds, appends_per_second, 2), 50)
    title = f"Durable appends a second, {CONNECTIONS} connections"
    row(title, rates, 0, "4 or more", lambda ratio: ratio >= 4)

    lone = await in_turns(servers, rounds, wake_milliseconds, 1, 100)
    row("Append to wake, median ms", percentile(lone, 50), 2, "1 or less", lambda ratio: ratio <= 1)
    row("Append to wake, 99th percentile ms", percentile(lone, 99), 2)

    crowd = await in_turns(servers, rounds, wake_milliseconds, CROWD, 2)
    row(f"With {CROWD:,} waiters, median ms", percentile(crowd, 50), 1)
    row(f"With {CROWD:,} waiters, 99th percentile ms", percentile(crowd, 99), 1)


def flushes_per_second(folder):
    with (folder / "flushes").open("wb", buffering=0) as file:
        started = time.perf_counter()
        for _ in range(200):
            file.write(FRAME)
            os.fsync(file.fileno())
        return 200 / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="fewer rounds, a smaller board")
    parser.add_argument("--postgres", action="store_true", help="add a column for PostgreSQL")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = {
            OURS: stack.enter_context(Server(folder / "boards.db")),
            REFERENCE: stack.enter_context(ReferenceServer(folder / "reference")),
        }
        if options.postgres:
            database = stack.enter_context(Postgres()).new_database()
            servers[ON_POSTGRES] = stack.enter_context(Server(database))
        asyncio.run(compare(servers, options.quick))
        print(
            f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}; "
            f"a bare write-and-flush loop runs {flushes_per_second(folder):,.0f} times a second."
        )


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as missing:
        sys.exit(str(missing))
