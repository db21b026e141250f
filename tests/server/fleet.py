"""The load of a fault run, and its verdict.

Signed writers, each a process, use the SDK on one board. The SDK sends again whatever a board
acknowledges and then loses, which would hide a server's fault. So as many bare writers use a second
board, believe each acknowledgement, and take their retries to the next server. Readers follow both.
"""

import itertools
import json
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import httpx

from boardkit import Client, Identity, verify
from server import history
from support.postgres import wait_until

BOARDS = ("signed", "bare")
READERS_PER_BOARD = 3
PATIENCE_SECONDS = 180


class Verdict(NamedTuple):
    posts: int
    appends: int
    replays: int
    """Retries of appends that had been stored, though their reply was lost."""
    failures: Counter
    problems: list


class Fleet:
    def __init__(self, servers, writers, folder):
        self.failures = Counter()
        self._urls = [server.url for server in servers]
        self._writers, self._folder = writers, folder
        self._receipts, self._acknowledged, self._replayed = [], {}, []
        self._stop_writing, self._abandoned = threading.Event(), threading.Event()
        self._final_tails = {}
        self._cleanup = ExitStack()

    def __enter__(self):
        with self._cleanup as cleanup:
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
            self._http = cleanup.enter_context(
                httpx.Client(timeout=30, limits=limits, trust_env=False)
            )
            self._threads = cleanup.enter_context(ThreadPoolExecutor(2 * self._writers + 10))
            cleanup.callback(self._abandoned.set)
            self._http.put(self._url("bare")).raise_for_status()
            with self._client("opener") as board:
                self._receipts.append((board.post("first").index, "first"))
            self._start_load(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def wait_for_progress(self):
        """Return once writers of both kinds have been told of new appends."""
        posts, appends = len(self._receipts), len(self._acknowledged)
        self.wait_until(
            lambda: (
                len(self._receipts) > posts + self._writers // 8
                and len(self._acknowledged) > appends + self._writers
            ),
            "the writers make progress",
        )

    def wait_until(self, condition, what):
        def holds():
            for job in self._writing:
                if job.done():
                    raise RuntimeError("a writer stopped early") from job.exception()
            return condition()

        wait_until(holds, what, PATIENCE_SECONDS)

    def finish(self):
        """Let every writer finish the append it is on, then check the whole history."""
        self._stop_writing.set()
        for process in self._processes:
            process.stdin.close()
        for job in self._writing:
            job.result()
        texts, problems = {}, []
        for name in BOARDS:
            reply = self._insist("GET", name, 0)
            texts[name], self._final_tails[name] = reply.content, _offset(reply)
            seen = [job.result() for job in self._reading[name]]
            seen += [self._insist("GET", name, n).content for n in range(len(self._urls))]
            problems += history.check_readers(texts[name], seen)
            problems += history.check_no_repeats(texts[name])
        problems += history.check_appends(texts["bare"], self._acknowledged)
        with self._client("auditor") as board:
            posts = [
                (each.index, each.body["text"]) for each in board.read() if each.kind == "post"
            ]
        problems += history.check_posts(posts, self._receipts)
        report = verify(self._url("signed"))
        problems += [f"verify: {finding}" for finding in report.findings]
        problems += [] if report.ok else ["verify is red"]
        counts = len(posts), len(self._acknowledged), len(self._replayed)
        return Verdict(*counts, self.failures, problems)

    def _start_load(self, cleanup):
        submit, numbers = self._threads.submit, range(self._writers)
        self._processes = []
        for n in numbers:
            arguments = [self._url("signed", n), f"writer-{n}", self._folder / f"writer-{n}"]
            command = [sys.executable, Path(__file__).with_name("signed_writer.py"), *arguments]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            cleanup.callback(process.kill)
            self._processes.append(process)
        self._writing = [submit(self._collect_receipts, process) for process in self._processes]
        self._writing += [submit(self._write_bare, n) for n in numbers]
        self._reading = {
            name: [submit(self._follow, name, n) for n in range(READERS_PER_BOARD)]
            for name in BOARDS
        }
        self.wait_until(
            lambda: len({text.rpartition("-")[0] for _, text in self._receipts}) > self._writers,
            "every writer has posted",
        )

    def _url(self, name, server=0):
        return f"{self._urls[server % len(self._urls)]}/b/{name}"

    def _client(self, name):
        return Client(self._url("signed"), Identity.generate(name), home=self._folder / name)

    def _collect_receipts(self, process):
        with process:
            for line in process.stdout:
                self._receipts.append(tuple(json.loads(line)))
        if process.returncode:
            raise RuntimeError(f"a signed writer exited with {process.returncode}")

    def _write_bare(self, writer):
        for count in itertools.takewhile(
            lambda _: not self._stop_writing.is_set(), itertools.count()
        ):
            key = f"{writer}-{count}"
            line = f"{key:.<200}\n".encode()
            headers = {"idempotency-key": key}
            reply = self._insist("POST", "bare", writer, content=line, headers=headers)
            self._acknowledged[line] = int(_offset(reply).partition("_")[0])
            if "idempotent-replayed" in reply.headers:
                self._replayed.append(key)

    def _follow(self, name, reader):
        pages, offset = [], "-1"
        while offset != self._final_tails.get(name):
            wait = {"offset": offset, "live": "long-poll", "timeout": 0.2}
            reply = self._insist("GET", name, reader, params=wait)
            pages.append(reply.content)
            offset = _offset(reply)
        return b"".join(pages)

    def _insist(self, method, name, server, **options):
        """Retry what may be a passing fault. A 4xx, as for an offset that is gone, is an error."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._abandoned.is_set() and time.monotonic() < deadline:
            try:
                reply = self._http.request(method, self._url(name, server), **options)
            except httpx.TransportError:
                self.failures["dropped"] += 1
            else:
                if not reply.is_server_error:
                    return reply.raise_for_status()
                self.failures[reply.status_code] += 1
            server += 1
            self._abandoned.wait(0.1)
        raise TimeoutError(f"gave up on {method} of board {name}")


def _offset(reply):
    return reply.headers["stream-next-offset"]
