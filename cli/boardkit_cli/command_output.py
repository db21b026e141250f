"""Passes a command's standard output on, and digests it for the receipt."""

import os
import sys
import threading
from contextlib import suppress
from hashlib import sha256
from typing import IO, Any

from boardkit.limits import KEPT_OUTPUT_BYTES, MIB

_DRAIN_SECONDS = 0.5


class Output:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._digest, self._size, self._tail = sha256(), 0, b""
        self._passing = threading.Lock()
        self._thread = threading.Thread(target=self._pass_on, args=(pipe,), daemon=True)
        self._thread.start()

    def summary(self, keep: bool) -> dict[str, Any]:
        """Call it once the command has exited. What that left running may never close the pipe."""
        for _ in range(2):
            with self._passing:
                pass  # However slow our own reader is, the pipe's content gets through.
            self._thread.join(_DRAIN_SECONDS)
        with self._passing:
            kept = {"output": self._tail.decode(errors="replace")} if keep else {}
            return {"output_bytes": self._size, "output_sha256": self._digest.hexdigest()} | kept

    def _pass_on(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), MIB):
                with self._passing:
                    self._digest.update(chunk)
                    self._size += len(chunk)
                    self._tail = (self._tail + chunk)[-KEPT_OUTPUT_BYTES:]
                    with suppress(OSError):
                        while chunk:
                            chunk = chunk[os.write(sys.stdout.fileno(), chunk) :]
