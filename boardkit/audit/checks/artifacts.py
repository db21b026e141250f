"""Compares the files on this machine with those that receipts record."""

import glob
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from boardkit.audit.provenance import file_digest, find_files
from boardkit.format.inert import quoted

#: The digests that are recorded under each name.
Recorded = dict[str, set[str]]


def recorded_in(*results: Any) -> Recorded:
    """Whatever is not in in-toto's form records nothing."""
    recorded: Recorded = {}
    for result in results:
        listed = result.get("artifacts") if isinstance(result, dict) else None
        for each in listed if isinstance(listed, list) else ():
            match each:
                case {"name": str(name), "digest": {"sha256": str(digest)}}:
                    recorded.setdefault(posixpath.normpath(name), set()).add(digest.lower())
    return recorded


def by_file_name(recorded: Recorded) -> Recorded:
    merged: Recorded = defaultdict(set)
    for name, digests in recorded.items():
        merged[posixpath.basename(name)] |= digests
    return dict(merged)


def difference(name: str, digest: str, recorded: set[str] | None, whose: str) -> str:
    shown = quoted(name, 200)
    if not recorded:
        return f"{shown} was added: it is not in {whose}"
    others = " and ".join(quoted(each) for each in sorted(recorded - {digest})[:3])
    return f"{shown} was changed: its SHA-256 is '{digest}', and it is {others} in {whose}"


class Artifacts:
    """The local files of one requirement. Its patterns start from `folder`."""

    def __init__(self, patterns: Sequence[str], folder: str) -> None:
        self._patterns = [posixpath.normpath(each) for each in patterns]
        self._folder = os.path.expanduser(folder)
        # So that waiting does not read a large file at every poll.
        self._digests: dict[tuple[object, ...], str] = {}

    def compare(self, results: Mapping[str, Any]) -> tuple[list[str], dict[str, dict[str, str]]]:
        """The faults; and for each task, the digests of the local files that its receipt has."""
        recorded = recorded_in(*results.values())
        faults: list[str] = []
        whose = f"the receipt for {quoted(min(results), 200)}"
        whose += f" or the {len(results) - 1:,} like it" if len(results) > 1 else ""
        local: dict[str, str] = {}
        for pattern in self._patterns:
            files = self._files(pattern)
            faults += _faults(pattern, files, recorded, whose)
            local |= files
        made = {}
        for label, result in results.items():
            own = by_file_name(recorded_in(result))
            made[label] = {
                name: digest
                for name, digest in local.items()
                if digest in own.get(posixpath.basename(name), ())
            }
            if not (made[label] or faults):
                faults.append(f"the receipt for {quoted(label, 200)} has none of the artifacts")
        return list(dict.fromkeys(faults)), made

    def _files(self, pattern: str) -> dict[str, str]:
        files = {}
        pattern = os.path.expanduser(pattern)
        for path in find_files(os.path.join(glob.escape(self._folder), pattern)):
            name = path if os.path.isabs(pattern) else os.path.relpath(path, self._folder or ".")
            files[name.replace(os.sep, "/")] = self._digest(path)
        return files

    def _digest(self, path: str) -> str:
        if not os.path.isfile(path):
            return file_digest(path)
        state = os.stat(path)
        mark = path, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns
        if mark not in self._digests:
            self._digests[mark] = file_digest(path)
        return self._digests[mark]


def _faults(pattern: str, files: dict[str, str], recorded: Recorded, whose: str) -> Iterator[str]:
    steps = pattern.split("/")
    expected = {name: each for name, each in recorded.items() if _covers(steps, name.split("/"))}
    keys = {name: name for name in files}
    if not expected:
        # The files were made in another folder, so only their own names can be compared.
        keys = {name: posixpath.basename(name) for name in files}
        expected = by_file_name(recorded)
        if all(fnmatchcase(each, steps[-1]) for each in keys.values()):
            expected = {n: each for n, each in expected.items() if fnmatchcase(n, steps[-1])}
    for name, digest in files.items():
        if expected.get(keys[name]) != {digest}:
            yield difference(name, digest, expected.get(keys[name]), whose)
    for name in sorted(expected.keys() - keys.values()):
        yield f"{quoted(name, 200)} is missing: it is in {whose}, and is not here"
    if not files and not expected:
        yield f"the artifact {quoted(pattern, 200)} is missing: no file here matches it"


def _covers(steps: Sequence[str], path: Sequence[str]) -> bool:
    """Whether a glob would find the path, or a folder that holds it."""
    if not steps or steps[0] == ".":
        return True
    if steps[0] == "**":
        return any(_covers(steps[1:], path[at:]) for at in range(len(path)))
    return bool(path) and fnmatchcase(path[0], steps[0]) and _covers(steps[1:], path[1:])
