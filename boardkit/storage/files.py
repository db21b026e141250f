"""Durable writes."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from boardkit.errors import StorageError


@contextmanager
def explained(action: str, advice: str = "") -> Iterator[None]:
    """Turns a failure of the disk into an error that says what could not be done."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot {action}: {error.strerror or error}", advice) from None


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_whole(
    path: Path,
    data: bytes,
    *,
    replace: bool = True,
    prepare: Callable[[Path], object] = lambda _: None,
) -> None:
    """The file appears complete and on disk, with mode 0600, or not at all.

    `prepare` gets it under a hidden name, just before it appears.
    """
    temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        prepare(temporary)
        (os.replace if replace else _link_new)(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def _link_new(source: Path, path: Path) -> None:
    try:
        os.link(source, path)
    except FileExistsError:
        raise
    except OSError:
        # This file system has no hard links: reserve the name, then fill it.
        path.touch(mode=0o600, exist_ok=False)
        os.replace(source, path)
