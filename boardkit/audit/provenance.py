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

Versions = dict[str, tuple[int, ...] | None]


def command_digest(argv: Sequence[str]) -> str:
    """The SHA-256, in hex, of the arguments as a compact JSON array in UTF-8."""
    text = json.dumps(list(argv), separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def describe_artifacts(
    patterns: Iterable[str | os.PathLike[str]], before: Versions | None = None
) -> list[dict[str, Any]]:
    """Each file that a pattern matches, as in-toto describes one. Every pattern must match.

    A file that is still as it was `before` is marked as a leftover.
    """
    paths: set[str] = set()
    for given in [patterns] if isinstance(patterns, str) else patterns:
        if not (found := _files_for(os.fspath(given))):
            raise InvalidInput(f"no file matches the artifact {quoted(os.fspath(given), 200)}")
        paths.update(found)
    return [
        {"name": path, "digest": {"sha256": file_digest(path)}}
        | ({"annotations": {"leftover": True}} if _is_unchanged(path, before or {}) else {})
        for path in sorted(paths)
    ]


def versions_of(patterns: Iterable[str]) -> Versions:
    return {path: version_of(path) for each in patterns for path in _files_for(each)}


def version_of(path: str) -> tuple[int, ...] | None:
    """It changes whenever the file is written or replaced."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_unchanged(path: str, before: Versions) -> bool:
    return path in before and before[path] == version_of(path)


def _files_for(pattern: str) -> list[str]:
    return find_files(glob.escape(pattern) if os.path.lexists(pattern) else pattern)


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
