"""Writes the files that an auditor keeps or hands on."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from boardkit.storage.files import explained


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """The file gets all that is written, or stays as it was. Its folder is made if need be."""
    given = os.path.expanduser(path)
    with explained(f"write {path}"):
        if os.path.exists(given) and not os.path.isfile(given):
            with open(given, "wb") as device:
                yield device
            return
        target = os.path.realpath(given)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        temporary = f"{target}.{os.urandom(6).hex()}.tmp"
        try:
            with open(temporary, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
