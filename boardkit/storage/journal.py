"""One process's file of the batches that it is sending, so that saving one costs one write.

Each is a line. One that is no longer needed is overwritten with blanks, and its room is used again.
The file is locked for as long as its process lives.
"""

import os
import sys
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO

from boardkit.storage.files import make_private_folder, write_whole
from boardkit.storage.locks import try_lock

SUFFIX = ".journal"
_KEPT_BYTES = 65_536
_locked_files: "weakref.WeakSet[IO[bytes]]" = weakref.WeakSet()


def _drop_inherited_locks() -> None:
    """A forked child's copies would keep the locks alive after its parent has died."""
    for file in list(_locked_files):
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_locks)


def open_locked(path: Path) -> IO[bytes] | None:
    """None if somebody else has the file, or has just finished with it."""
    try:
        file = path.open("r+b", buffering=0)  # NFS locks only a file that is open for writing.
    except FileNotFoundError:
        return None
    _locked_files.add(file)
    if try_lock(file.fileno()):
        return file
    file.close()
    return None


def fresh_name() -> str:
    """Names sort in the order in which they were made."""
    return f"{time.time_ns():020}-{os.urandom(4).hex()}"


class Journal:
    def __init__(self, folder: Path) -> None:
        make_private_folder(folder)
        #: The length of each line that is in use, by its offset.
        self._lines: dict[int, int] = {}
        self._size, file = 0, None
        # Until it is locked, another process may take it for a dead one's, and delete it.
        while file is None or not os.fstat(file.fileno()).st_nlink:
            self.name = fresh_name() + SUFFIX
            self.path = folder / self.name
            write_whole(self.path, b"")
            file = open_locked(self.path)
        self._file = file

    @property
    def is_there(self) -> bool:
        return not self._file.closed and os.fstat(self._file.fileno()).st_nlink > 0

    def write(self, line: bytes) -> int:
        """Returns its offset, which is that of the first gap that it fits."""
        line, offset = line + b"\n", 0
        for start in sorted(self._lines):
            if start - offset >= len(line):
                break
            offset = start + self._lines[start]
        self._lines[offset] = len(line)
        try:
            self._write_at(offset, line)
        except OSError:
            self.blank(offset)
            raise
        return offset

    def blank(self, offset: int) -> None:
        """If this fails, the batch is found in the log later, and is not sent again."""
        length = self._lines.pop(offset)
        with suppress(OSError, ValueError):
            if self._lines or self._size <= _KEPT_BYTES:
                self._write_at(offset, b" " * (length - 1) + b"\n")
            else:
                self._size = self._file.truncate(0)

    def sync(self) -> None:
        with suppress(ValueError):  # It was closed meanwhile, and its lines have files now.
            if sys.platform == "linux":
                os.fdatasync(self._file.fileno())
            else:
                os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
        if not self._lines:
            with suppress(OSError):
                self.path.unlink()

    def _write_at(self, offset: int, data: bytes) -> None:
        self._size = max(self._size, self._file.seek(offset) + len(data))
        while data:
            data = data[self._file.write(data) :]
