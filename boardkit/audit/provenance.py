"""What a receipt records of a run: the digest of its command, and of the files that it made."""

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted


def command_digest(argv: Sequence[str]) -> str:
    """The SHA-256, in hex, of the arguments as a compact JSON array in UTF-8."""
    text = json.dumps(list(argv), separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def describe_artifacts(patterns: Iterable[str | os.PathLike[str]]) -> list[dict[str, Any]]:
    """Each file that a pattern matches, as in-toto describes one. Every pattern must match."""
    paths: set[str] = set()
    for given in [patterns] if isinstance(patterns, str) else patterns:
        pattern = os.fspath(given)
        found = find_files(glob.escape(pattern) if os.path.lexists(pattern) else pattern)
        if not found:
            raise InvalidInput(f"no file matches the artifact {quoted(pattern, 200)}")
        paths.update(found)
    return [{"name": path, "digest": {"sha256": file_digest(path)}} for path in sorted(paths)]


def find_files(pattern: str) -> list[str]:
    """The names of a glob's files, hidden ones too. A folder stands for all the files in it."""

    def matches(each: str) -> list[str]:
        return glob.glob(each, recursive=True, include_hidden=True)

    paths = set(matches(os.path.expanduser(pattern)))
    for folder in list(filter(os.path.isdir, paths)):
        paths.update(matches(os.path.join(glob.escape(folder), "**")))
    return sorted({_name(path) for path in paths if not os.path.isdir(path)})


def _name(path: str) -> str:
    """With forward slashes, and from the current folder if it is inside that."""
    given, here = Path(path), Path.cwd()
    return (given.relative_to(here) if given.is_relative_to(here) else given).as_posix()


def file_digest(path: str) -> str:
    """The SHA-256 in hex. The file is read as a stream."""
    if not os.path.isfile(path):  # Opening a pipe would wait for ever.
        raise InvalidInput(f"the artifact {quoted(path, 200)} is not a file")
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InvalidInput(
            f"cannot read the artifact {quoted(path, 200)}: {error.strerror}"
        ) from None
