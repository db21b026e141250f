"""Checks a backlog of signatures on all cores.

Threads would queue for the interpreter lock behind the reader, and `multiprocessing` would fork or
re-import the caller's program. So these are plain child processes that import only the check.
"""

import contextlib
import os
import sys
from collections.abc import Callable
from hashlib import sha256
from typing import IO

import boardkit
from boardkit.format.signatures import CHECK_BYTES, Checker, run_checks

# Starting the children costs about as much as this many checks.
_BACKLOG_CHECKS = 800
# One reader cannot parse fast enough to feed more.
_MOST_CHILDREN = 8
_BATCHES_PER_CHILD = 4
_PIPE_BYTES = 256 * 1024
_CHILD_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; from boardkit.client.parallel import serve; serve()"
)


def core_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def serve() -> None:
    """A child's whole life: answer batches until the pipe closes."""
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    while size := int.from_bytes(requests.read(4)):
        checks = requests.read(size)
        answers.write(_seal(checks) + run_checks(checks))
        answers.flush()


def _seal(checks: bytes) -> bytes:
    """Opens an answer, so that no other output can pass for this batch's verdicts."""
    return sha256(checks).digest()


class _Child:
    def __init__(self) -> None:
        import subprocess

        search_path = [os.path.dirname(boardkit.__path__[0]), *filter(None, sys.path)]
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _CHILD_PROGRAM, *search_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests: IO[bytes] = self._process.stdin
        self._answers: IO[bytes] = self._process.stdout
        if sys.platform == "linux":
            import fcntl

            # With room for every batch in flight, the reader never waits to hand one over.
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._requests, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def submit(self, checks: bytes) -> Callable[[], bytes]:
        if self._requests.closed:
            return lambda: run_checks(checks)
        with contextlib.suppress(OSError):
            self._requests.write(len(checks).to_bytes(4) + checks)
            self._requests.flush()

        def result() -> bytes:
            seal, count = _seal(checks), len(checks) // CHECK_BYTES
            if not self._answers.closed and self._answers.read(len(seal)) == seal:
                verdicts = self._answers.read(count)
                if len(verdicts) == count:
                    return verdicts
            # It died, is out of step, or is not Python at all, so it has checked nothing.
            self.stop()
            return run_checks(checks)

        return result

    def stop(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError):
            self._requests.close()
        self._answers.close()
        self._process.wait()


class ParallelChecker(Checker):
    """Works on the calling thread until a backlog shows. Call `rest` when it is over."""

    def __init__(self) -> None:
        cores = core_count()
        can_start_python = bool(sys.executable) and not getattr(sys, "frozen", False)
        self._wanted = min(cores, _MOST_CHILDREN) if cores > 1 and can_start_python else 0
        self._children: list[_Child] = []
        self._checked = 0
        self._turn = 0

    def submit(self, checks: bytes) -> Callable[[], bytes]:
        self._checked += len(checks) // CHECK_BYTES
        if self._checked > _BACKLOG_CHECKS and len(self._children) < self._wanted:
            self._start()
        if not (checks and self._children):
            return super().submit(checks)
        self._turn += 1
        return self._children[self._turn % len(self._children)].submit(checks)

    def rest(self) -> None:
        while self._children:
            self._children.pop().stop()
        self._checked = self.lookahead = 0

    def _start(self) -> None:
        try:
            while len(self._children) < self._wanted:
                self._children.append(_Child())
        except OSError:
            self._wanted = len(self._children)
        self.lookahead = _BATCHES_PER_CHILD * len(self._children)
