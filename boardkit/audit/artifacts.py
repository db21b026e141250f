"""Pairs the files on this machine with those that receipts record, and compares them."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from boardkit.format.inert import listed, quoted

_DEEPEST = 100


class Recorded(NamedTuple):
    name: str
    digest: str
    #: It was there before the command ran, and the command did not write it.
    is_leftover: bool


def recorded_in(result: Any) -> list[Recorded]:
    """Whatever is not in in-toto's form records nothing."""
    files = result.get("artifacts") if isinstance(result, dict) else None
    found = []
    for each in files if isinstance(files, list) else ():
        match each:
            case {"name": str(name), "digest": {"sha256": str(digest)}}:
                notes = each.get("annotations")
                is_leftover = isinstance(notes, dict) and notes.get("leftover") is True
                found.append(Recorded(posixpath.normpath(name), digest.lower(), is_leftover))
    return found


def unless_written(label: str, files: list[Recorded]) -> Iterator[str]:
    """What is not proven, if the command only vouched for files that it found."""
    if files and all(each.is_leftover for each in files):
        yield (
            f"That {quoted(label, 200)} made its artifacts: they were all there before its command"
            " ran, and it wrote none of them."
        )


class Pairing:
    """Of local files, given as digests by path, with the files of one or more receipts."""

    def __init__(
        self, local: Mapping[str, str], receipts: list[list[Recorded]], whose: str
    ) -> None:
        self._local, self._whose = local, whose
        #: By recorded name.
        self.digests: dict[str, set[str]] = defaultdict(set)
        written, left = set[str](), set[str]()
        for files in receipts:
            wrote = {each.name for each in files if not each.is_leftover}
            written |= wrote
            for each in files:
                self.digests[each.name].add(each.digest)
                left.update([each.name] if wrote else ())
        self._stale = left - written
        self._recorded, self._here = _Paths(self.digests), _Paths(local)
        #: For each local file that has one: its recorded name.
        self.pairs = {path: paired for path in local if (paired := self._pair(path))}

    def _candidates(self, path: str) -> list[str]:
        return [each for each in self._recorded.closest(path) if path in self._here.closest(each)]

    def _pair(self, path: str) -> str | None:
        """Where the paths cannot tell, the digest does, unless two files could change places."""
        names, own = self._candidates(path), {self._local[path]}
        name = next((each for each in names if self.digests[each] == own), next(iter(names), None))
        rivals = self._here.closest(name) if name else ()
        return name if all(self._local[each] in own for each in rivals) else None

    def faults(self) -> Iterator[tuple[str, str]]:
        """Each local file that is not as it was recorded, and why."""
        for path, digest in self._local.items():
            shown, whose, name = quoted(path, 200), self._whose, self.pairs.get(path)
            if name is None and (names := self._candidates(path)):
                could = listed([quoted(each, 200) for each in sorted(names)], " or ")
                yield path, f"{shown} could be {could} in {whose}, and so could another file here"
            elif name is None:
                yield path, f"{shown} was added: it is not in {whose}"
            elif others := sorted(self.digests[name] - {digest}):
                theirs = listed(list(map(quoted, others)), " and ", 3)
                where = whose if name == path else f"{whose}, as {quoted(name, 200)}"
                sums = f"its SHA-256 is '{digest}', and it is {theirs} in {where}"
                yield path, f"{shown} was changed: {sums}"
            elif name in self._stale:
                yield path, f"{shown} is a leftover: {whose} says that its command did not write it"


class _Paths:
    def __init__(self, paths: Collection[str]) -> None:
        self._paths, self._by_end = paths, defaultdict[str, dict[str, None]](dict)
        for path in paths:
            for end in _ends(path):
                self._by_end[end][path] = None

    def closest(self, path: str) -> Collection[str]:
        """Those that have the longest end in common with it. The very same path goes first."""
        if path in self._paths:
            return [path]
        return next((self._by_end[end] for end in _ends(path) if end in self._by_end), ())


def _ends(path: str) -> Iterator[str]:
    """The longest first."""
    steps = path.split("/")[-_DEEPEST:]
    return ("/".join(steps[at:]) for at in range(len(steps)))
