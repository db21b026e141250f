"""Runs a user's command under a lease, and reports how it went."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import IO, Any

from boardkit import FinalFailure, InvalidInput, Lease, LeaseLost
from boardkit.inert import quoted
from boardkit_cli.output import abandon_stdout

KEPT_OUTPUT_BYTES = 65_536
_CHECK_SECONDS = 0.05
_KILL_AFTER_SECONDS = 5.0
_ENVIRONMENT_VALUE_CHARS = 100_000
# Reads until our end of the pipe closes. Only if we died without a word does it kill its group.
_WATCHDOG = "trap '' TERM INT HUP; echo; read -r word || kill -KILL 0"


def check_command(command: list[str]) -> None:
    """Before any claim, so that a typing slip does not use up a task."""
    if shutil.which(command[0]) is None:
        raise InvalidInput(f"the command {quoted(command[0])} is not found, or not executable")


class Execution:
    """One run of the command, in a process group of its own so that all of it can be stopped."""

    def __init__(self, command: list[str], url: str, keep_output: bool) -> None:
        self._command, self._url, self._keep_output = command, url, keep_output
        self._process: subprocess.Popen[bytes] | None = None
        self._group: int | None = None
        self._early_signal: int | None = None
        self._digest, self._size, self._tail = sha256(), 0, b""
        self._finished = threading.Event()

    def run(self, lease: Lease) -> bool:
        """Run it, and end the claim with a receipt. Returns whether it succeeded."""
        began = time.monotonic()
        with _watched_group() as self._group:
            process = self._start(lease)
            task_input = json.dumps(lease.input).encode() + b"\n"
            threading.Thread(target=_feed, args=(process.stdin, task_input), daemon=True).start()
            threading.Thread(target=self._pass_output_on, args=(process,), daemon=True).start()
            self._supervise(process, lease)
        result: dict[str, Any] = {
            "exit": process.returncode,
            "seconds": round(time.monotonic() - began, 3),
            "output_bytes": self._size,
            "output_sha256": self._digest.hexdigest(),
        }
        if self._keep_output:
            result["output"] = self._tail.decode(errors="replace")
        if process.returncode == 0:
            lease.done(result)
        else:
            status = process.returncode
            lease.fail(
                f"exit status {status}" if status > 0 else f"signal {-status}", result=result
            )
        return process.returncode == 0

    def send_signal(self, number: int) -> None:
        if self._process is None:
            self._early_signal = number
        elif sys.platform == "win32" or self._group is None:
            self._process.terminate()
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, number)
                # A command that asked the terminal for input has been stopped.
                os.killpg(self._group, signal.SIGCONT)

    def _start(self, lease: Lease) -> "subprocess.Popen[bytes]":
        environment = os.environ | {
            "BOARDKIT_URL": self._url,
            "BOARDKIT_TASK": lease.task,
            "BOARDKIT_ATTEMPT": str(lease.attempt),
            "BOARDKIT_CLAIM": lease.claim,
            "BOARDKIT_IDEMPOTENCY_KEY": lease.idempotency_key,
            "BOARDKIT_CHECKPOINT": json.dumps(lease.last_checkpoint),
        }
        if "\0" in lease.task or len(environment["BOARDKIT_CHECKPOINT"]) > _ENVIRONMENT_VALUE_CHARS:
            raise FinalFailure("its label or checkpoint does not fit an environment variable")
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            process_group=self._group,
        )
        if self._early_signal:
            self.send_signal(self._early_signal)
        return self._process

    def _supervise(self, process: "subprocess.Popen[bytes]", lease: Lease) -> None:
        while not self._finished.wait(_CHECK_SECONDS):
            try:
                lease.check()
            except LeaseLost:
                # A command that ended by itself is reported as it ended, lease or no lease.
                interrupted = process.poll() is None
                self.send_signal(signal.SIGTERM)
                self._finished.wait(_KILL_AFTER_SECONDS)
                self.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
                process.wait()
                if interrupted:
                    raise
                return

    def _pass_output_on(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout
        with process.stdout as output:
            while chunk := os.read(output.fileno(), 65_536):
                self._digest.update(chunk)
                self._size += len(chunk)
                self._tail = (self._tail + chunk)[-KEPT_OUTPUT_BYTES:]
                try:
                    sys.stdout.buffer.write(chunk)
                    sys.stdout.buffer.flush()
                except OSError:
                    abandon_stdout()
        process.wait()
        self._finished.set()


def _feed(stdin: IO[bytes], data: bytes) -> None:
    with suppress(OSError), stdin:
        stdin.write(data)


@contextmanager
def _watched_group() -> Iterator[int | None]:
    """A process group that dies with us: after a `kill -9`, nothing renews the lease."""
    if sys.platform == "win32":
        yield None
        return
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
    ) as watchdog:
        assert watchdog.stdout
        watchdog.stdout.readline()
        yield watchdog.pid
        watchdog.communicate(b"finished\n")
