"""File locks that end with their process."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

# Windows locks stop others from reading the locked bytes, so lock one that no file has.
_WINDOWS_LOCK_OFFSET = 2**31 - 2
_RETRY_SECONDS = 0.002


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock the open file until it is closed. Returns False if somebody else has it."""
    try:
        if sys.platform == "win32":
            _on_windows(descriptor, msvcrt.LK_NBLCK)
        else:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


@contextmanager
def locked(descriptor: int, seconds: float, *, shared: bool = False) -> Iterator[None]:
    """Hold the lock for the block. Raises TimeoutError if it stays taken for `seconds`."""
    end = time.monotonic() + seconds
    while not try_lock(descriptor, shared=shared):
        if time.monotonic() >= end:
            raise TimeoutError
        time.sleep(_RETRY_SECONDS)
    try:
        yield
    finally:
        # Closing is not enough: a child that was forked meanwhile has the file open too.
        if sys.platform == "win32":
            _on_windows(descriptor, msvcrt.LK_UNLCK)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_UN)


def holder(descriptor: int) -> str:
    """Who has the file locked, in words. Only Linux tells."""
    with suppress(OSError):
        file = os.fstat(descriptor)
        locks = Path("/proc/locks").read_text()
        # The device there is not always the one that stat gives, so only the inode is compared.
        for pid in re.findall(rf"(?m)^\d+: FLOCK +\w+ +\w+ +(\d+) \w+:\w+:{file.st_ino} ", locks):
            with suppress(FileNotFoundError):
                state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1]
                return f"process {pid}" + (", which is stopped," if state in b"Tt" else "")
    return "another process"


if sys.platform == "win32":

    def _on_windows(descriptor: int, action: int) -> None:
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        os.lseek(descriptor, _WINDOWS_LOCK_OFFSET, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, action, 1)
        finally:
            os.lseek(descriptor, position, os.SEEK_SET)
