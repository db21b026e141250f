"""Durable writes."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from boardkit.errors import InvalidInput, Refused, StorageError
from boardkit.limits import MIB

# How the files begin that a slip of the arguments must not destroy. No report begins so.
_PRECIOUS = {
    "private key": rb"\W*BEGIN [A-Z ]*PRIVATE KEY",
    "board": rb"\W*\[bk1 (open|arrive) ",
    "summary": rb"boardkit-summary \d",
    "checkpoint": rb"\W*boardkit/[0-9a-f]{32}\s+\d+\s",
    "signers file": rb"(\xef\xbb\xbf)?(#.*\n|\s)*+\S+ (\S+ )?(ssh|ecdsa|sk)-\S+ AAAA",
}
_BEGINNING_BYTES = 4096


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


@contextmanager
def appearing(
    path: Path, mode: int, prepare: Callable[[Path], object] = lambda _: None, replace: bool = True
) -> Iterator[IO[bytes]]:
    """The file appears complete and on disk, or not at all.

    `prepare` gets it under a hidden name, just before it appears.
    """
    temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        prepare(temporary)
        (os.replace if replace else _link_new)(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes, *, replace: bool = True) -> None:
    """Write a file of boardkit's own, which only this user can read."""
    with appearing(path, 0o600, replace=replace) as file:
        file.write(data)
    sync_folder(path.parent)


@contextmanager
def replacing(path: str | os.PathLike[str], kind: str = "report") -> Iterator[IO[bytes]]:
    """Write a file that the user named. Its folder is made if need be.

    A precious file is replaced only by its own `kind`, and a "board" only by one that extends it.
    """
    given = os.path.expanduser(path)
    target = Path(os.path.realpath(given))

    def prepare(new: Path) -> None:
        with suppress(FileNotFoundError):
            if kind == "board" and not _begins_with(new, target):
                raise Refused(
                    f"the new text does not extend {path}, so that is kept as it is",
                    "The two together may be evidence: save this one under another name.",
                )
            shutil.copymode(target, new)

    with explained(f"write {path}"):
        if os.path.exists(given) and not os.path.isfile(given):
            with open(given, "wb") as device:
                yield device
            return
        with suppress(FileNotFoundError), open(target, "rb") as old:
            beginning = old.read(_BEGINNING_BYTES)
            for other, pattern in _PRECIOUS.items():
                if other != kind and re.match(pattern, beginning):
                    raise InvalidInput(f"{path} is a {other}, so it is not overwritten")
        target.parent.mkdir(parents=True, exist_ok=True)
        with appearing(target, 0o666, prepare) as file:
            yield file


def _begins_with(path: Path, start: Path) -> bool:
    with open(path, "rb") as whole, open(start, "rb") as part:
        return all(whole.read(len(piece)) == piece for piece in iter(lambda: part.read(MIB), b""))


def _link_new(source: Path, path: Path) -> None:
    try:
        os.link(source, path)
    except FileExistsError:
        raise
    except OSError:
        # This file system has no hard links: reserve the name, then fill it.
        path.touch(mode=0o600, exist_ok=False)
        os.replace(source, path)
