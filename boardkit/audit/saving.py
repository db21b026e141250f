"""Writes the files that an auditor keeps or hands on."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from boardkit.errors import InvalidInput, Refused
from boardkit.limits import MIB
from boardkit.storage.files import explained

_PRIVATE_KEY = re.compile(rb"\W*BEGIN [A-Z ]*PRIVATE KEY")


@contextmanager
def replacing(path: str | os.PathLike[str], *, extending: bool = False) -> Iterator[IO[bytes]]:
    """The file gets all that is written, or stays as it was. Its folder is made if need be.

    With `extending`, what it held must be the start of what is written.
    """
    given = os.path.expanduser(path)
    with explained(f"write {path}"):
        if os.path.exists(given) and not os.path.isfile(given):
            with open(given, "wb") as device:
                yield device
            return
        target = os.path.realpath(given)
        with suppress(FileNotFoundError), open(target, "rb") as old:
            if _PRIVATE_KEY.match(old.read(100)):
                raise InvalidInput(f"{path} is a private key, so it is not overwritten")
        os.makedirs(os.path.dirname(target), exist_ok=True)
        temporary = f"{target}.{os.urandom(6).hex()}.tmp"
        try:
            with open(temporary, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                if extending and not _begins_with(temporary, target):
                    raise Refused(
                        f"the new text does not extend {path}, so that is kept as it is",
                        "The two together may be evidence: save this one under another name.",
                    )
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary)


def _begins_with(path: str, start: str) -> bool:
    with open(path, "rb") as whole, open(start, "rb") as part:
        return all(whole.read(len(piece)) == piece for piece in iter(lambda: part.read(MIB), b""))
