"""The `artifacts` of a requirement: the files here that its patterns match."""

import glob
import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from boardkit.audit.artifacts import Pairing, Recorded, recorded_in
from boardkit.audit.provenance import file_digest, find_files, version_of
from boardkit.format.inert import quoted


class Artifacts:
    """The local files of one requirement. Its patterns start from `folder`."""

    def __init__(self, patterns: Sequence[str], folder: str) -> None:
        self._patterns = [posixpath.normpath(each) for each in patterns]
        self._folder = os.path.expanduser(folder)
        # So that waiting does not read a large file at every poll.
        self._digest = cache(lambda path, _version: file_digest(path))

    def compare(self, results: Mapping[str, Any]) -> tuple[list[str], dict[str, list[Recorded]]]:
        """The faults; and for each task, the files of its receipt, by their paths here."""
        whose = f"the receipt for {quoted(min(results), 200)}"
        whose += f" or the {len(results) - 1:,} like it" if len(results) > 1 else ""
        receipts = {label: recorded_in(result) for label, result in results.items()}
        found = {pattern: self._files(pattern) for pattern in self._patterns}
        local = {name: digest for files in found.values() for name, digest in files.items()}
        pairing = Pairing(local, list(receipts.values()), whose)
        faults, paired = [fault for _, fault in pairing.faults()], set(pairing.pairs.values())
        here = f"here, in {quoted(self._folder or '.', 200)}"
        for pattern, files in found.items():
            expected = _expected(pattern, files, pairing.digests)
            for name in sorted(expected - paired):
                faults.append(
                    f"{quoted(name, 200)} is missing: it is in {whose}, and is not {here}"
                )
            if not files and expected <= paired:
                shown = quoted(pattern, 200)
                faults.append(f"the artifact {shown} is missing: no file matches it {here}")
        paths = {name: path for path, name in pairing.pairs.items()}
        made = {
            label: [each._replace(name=paths[each.name]) for each in files if each.name in paths]
            for label, files in receipts.items()
        }
        for label in (each for each in made if not (made[each] or faults)):
            faults.append(f"the receipt for {quoted(label, 200)} has none of the artifacts")
        return list(dict.fromkeys(faults)), made

    def _files(self, pattern: str) -> dict[str, str]:
        files = {}
        pattern = os.path.expanduser(pattern)
        for path in find_files(os.path.join(glob.escape(self._folder), pattern)):
            name = path if os.path.isabs(pattern) else os.path.relpath(path, self._folder or ".")
            files[name.replace(os.sep, "/")] = self._digest(path, version_of(path))
        return files


def _expected(pattern: str, files: Iterable[str], recorded: Iterable[str]) -> set[str]:
    """The recorded files that must be here."""
    steps = pattern.split("/")
    if covered := {name for name in recorded if _covers(steps, name.split("/"))}:
        return covered
    # They were made in another folder, so only their own names can be held to the pattern.
    is_folder = not all(fnmatchcase(posixpath.basename(each), steps[-1]) for each in files)
    return {
        each for each in recorded if is_folder or fnmatchcase(posixpath.basename(each), steps[-1])
    }


def _covers(steps: Sequence[str], path: Sequence[str]) -> bool:
    """Whether a glob would find the path, or a folder that holds it."""
    if not steps or steps[0] == ".":
        return True
    if steps[0] == "**":
        return any(_covers(steps[1:], path[at:]) for at in range(len(path)))
    return bool(path) and fnmatchcase(path[0], steps[0]) and _covers(steps[1:], path[1:])
