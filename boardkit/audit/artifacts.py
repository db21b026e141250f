"""Pairs the files on this machine with those that receipts record, and compares them."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from boardkit.format.inert import listed, quoted

_DEEPEST = 100
#: The last steps of a path, and whether they stand only for that whole path.
_End = tuple[str, bool]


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


@dataclass
class _Group:
    """Recorded names that their paths cannot tell apart."""

    names: list[str]
    by_digests: dict[frozenset[str], str]
    #: The digests of the local files that could be any of them.
    here: set[str]

    @cached_property
    def in_words(self) -> str:
        return listed([quoted(each, 200) for each in sorted(self.names)], " or ")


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
        self._recorded, here = _Paths(self.digests), _Paths(local)
        # A file and a name can pair only if each finds the other by the same end.
        self._groups: dict[_End | None, _Group] = {}
        for name, digests in self.digests.items():
            if end := here.closest_end(name):
                if end not in self._groups:
                    self._groups[end] = _Group([], {}, {local[each] for each in here.having[end]})
                self._groups[end].names.append(name)
                self._groups[end].by_digests.setdefault(frozenset(digests), name)
        #: For each local file that has one: its recorded name.
        self.pairs = {path: paired for path in local if (paired := self._pair(path))}

    def _group_of(self, path: str) -> _Group | None:
        return self._groups.get(self._recorded.closest_end(path))

    def _pair(self, path: str) -> str | None:
        """Where the paths cannot tell, the digest does, unless two files could change places."""
        group, own = self._group_of(path), frozenset([self._local[path]])
        return group.by_digests.get(own, group.names[0]) if group and group.here == own else None

    def faults(self) -> Iterator[tuple[str, str]]:
        """Each local file that is not as it was recorded, and why."""
        for path, digest in self._local.items():
            shown, whose, name = quoted(path, 200), self._whose, self.pairs.get(path)
            if name is None and (group := self._group_of(path)):
                could = group.in_words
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
    def __init__(self, paths: Iterable[str]) -> None:
        self.having = defaultdict[_End, list[str]](list)
        for path in paths:
            for end in _ends(path):
                self.having[end].append(path)

    def closest_end(self, path: str) -> _End | None:
        """The longest that it has in common with any of these."""
        return next((end for end in _ends(path) if end in self.having), None)


def _ends(path: str) -> Iterator[_End]:
    """The longest first, after the very same path."""
    yield path, True
    steps = path.split("/")[-_DEEPEST:]
    yield from (("/".join(steps[at:]), False) for at in range(len(steps)))
