"""Who may do what, and whose each name is (format, section 3, "Members" and "Names")."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from boardkit.format.frames import KEY, Frame
from boardkit.format.kinds import EVERYONE, READ, SCOPES
from boardkit.state.entries import Entry
from boardkit.state.findings import OnFinding, cite, finding, who
from boardkit.state.store import Store

Scopes = frozenset[str]
_PUBLIC = frozenset({"post", "task", "work"})


@dataclass(frozen=True, slots=True)
class Grant:
    index: int
    scopes: Scopes
    #: For each scope, the log size from which the key has had it without a break.
    since: dict[str, int]
    #: The key that gave it.
    by: str
    #: The key whose place it takes, in a rotation.
    replaces: str | None = None


class Thefts(NamedTuple):
    """Grants, by index, once some keys are in doubt. docs/reference/verify.md has the rules."""

    #: A thief may have written these, with a stolen key or one of its own.
    void: set[int]
    #: Those of them that give a scope which their key did not have by right.
    letting_in: set[int]


@dataclass(frozen=True, slots=True)
class NameOwner:
    key: str
    #: The name as it was first spelled.
    name: str
    #: The index of the grant that gave it. None if it was only taken, as anyone can by using it.
    granted_at: int | None


@dataclass(frozen=True, slots=True)
class Member:
    """A key with a grant of its own, or `*` for everyone else."""

    key: str
    name: str | None
    scopes: tuple[str, ...]
    #: Whether it may have been stolen, or was let in by a key that may have been.
    in_doubt: bool = False


def scopes_on(access: str | None) -> Scopes:
    """Those that count on such a board."""
    return frozenset((READ, *SCOPES) if access == "private" else SCOPES)


def in_order(scopes: Scopes) -> tuple[str, ...]:
    return tuple(scope for scope in (READ, *SCOPES) if scope in scopes)


class Members:
    def __init__(self, store: Store, report: OnFinding) -> None:
        self.grants: MutableMapping[str, list[Grant]] = store.table("grants", list[Grant])
        self._names: MutableMapping[str, NameOwner] = store.table("names", NameOwner)
        #: The names that each key was granted and still has, the latest last.
        self._granted: MutableMapping[str, list[str]] = store.table("granted-names", list[str])
        self._clashes: MutableMapping[str, None] = store.table("clashes", None)
        #: For each key that may have been stolen: the index from which it is in doubt.
        self.doubts: MutableMapping[str, int] = store.table("doubts", int)
        self._thefts: Thefts | None = None
        self._report = report

    def open(self, frame: Frame, access: str) -> None:
        everyone = _PUBLIC if access == "public" else frozenset()
        for key, scopes in ((frame.key, scopes_on(access)), (EVERYONE, everyone)):
            self.grants[key] = [Grant(0, scopes, dict.fromkeys(scopes, 1), frame.key)]
        self._give(frame.name, frame.key, 0)

    def _in_force(self, key: str) -> Grant:
        return (self.grants.get(key) or self.grants[EVERYONE])[-1]

    def scopes(self, key: str) -> Scopes:
        return self._in_force(key).scopes

    def scopes_at(self, key: str, size: int) -> Scopes:
        """The scopes in force after the log's first `size` frames."""
        return self._grant_at(key, size).scopes

    def _grant_at(self, key: str, size: int) -> Grant:
        size = max(size, 1)
        history = self.grants.get(key)
        if history is None or history[0].index >= size:
            history = self.grants[EVERYONE]
        return history[bisect_left(history, size, key=attrgetter("index")) - 1]

    def scopes_since(self, key: str, size: int) -> Scopes:
        """The scopes that the key has had at every size from `size` to the present."""
        grant = self._in_force(key)
        if grant.index < size:
            return grant.scopes
        return frozenset(scope for scope, since in grant.since.items() if since <= max(size, 1))

    def grant(self, entry: Entry, frame: Frame, access: str | None) -> None:
        key, name = entry.body["key"], entry.body.get("name")
        is_barred = access == "private" and key == EVERYONE
        asked = scopes_on(access).intersection(() if is_barred else entry.body["scopes"])
        before = self._in_force(key)
        given = asked & before.scopes if before.index >= entry.seen else asked
        if given != asked:
            message = (
                f"{who(entry.name, entry.key)} had not seen the latest grant for {key[:8]},"
                f" so it did not get {', '.join(in_order(asked - given))}"
            )
            self._report(finding("stale-grant", message, cite(frame)))
        since = {scope: before.since.get(scope, entry.index + 1) for scope in given}
        old = entry.body.get("replaces")
        old = old if isinstance(old, str) and KEY.fullmatch(old) else None
        self.grants.setdefault(key, []).append(Grant(entry.index, given, since, entry.key, old))
        self._thefts = None
        if name is not None and key != EVERYONE:
            self._give(name, key, entry.index)
        start = entry.body.get("doubt_from")
        if type(start) is int and 0 <= start < 2**53 and key != EVERYONE:
            self.doubts[key] = min(start, self.doubts.get(key, start))

    def is_doubted(self, key: str | None, index: int) -> bool:
        """Whether what the key wrote at that index may be a thief's (format, section 7)."""
        return key is not None and self.doubts.get(key, index + 1) <= index

    def was_let_in_by_a_thief(self, key: str, index: int, thefts: Thefts | None = None) -> bool:
        letting_in = (thefts or self.thefts).letting_in
        return bool(letting_in) and self._grant_at(key, index).index in letting_in

    def may_be_a_thiefs(self, key: str | None, index: int) -> bool:
        return key is not None and (
            self.is_doubted(key, index) or self.was_let_in_by_a_thief(key, index)
        )

    @property
    def thefts(self) -> Thefts:
        self._thefts = self._thefts or self.thefts_given(self.doubts)
        return self._thefts

    def thefts_given(self, doubts: Mapping[str, int]) -> Thefts:
        thefts, rightful = Thefts(set(), set()), dict[str, Scopes]()
        every = ((g, key) for key, each in self.grants.items() for g in each) if doubts else ()
        for grant, key in sorted(every, key=lambda pair: pair[0].index):
            by, index = grant.by, grant.index
            if index and (
                doubts.get(by, index + 1) <= index or self.was_let_in_by_a_thief(by, index, thefts)
            ):
                thefts.void.add(index)
                if not grant.scopes <= rightful.get(key, rightful[EVERYONE]):
                    thefts.letting_in.add(index)
            else:
                rightful[key] = grant.scopes
        return thefts

    def sound_grants(self, key: str) -> list[Grant]:
        return [each for each in self.grants.get(key, ()) if each.index not in self.thefts.void]

    def with_forerunners(self, keys: Iterable[str], *, even_if_void: bool = False) -> set[str]:
        """The keys, and those that they have replaced."""
        found, ahead = set[str](), list(keys)
        for key in ahead:
            if key not in found:
                found.add(key)
                grants = self.grants.get(key, []) if even_if_void else self.sound_grants(key)
                ahead += (each.replaces for each in grants if each.replaces)
        return found

    def admins(self) -> list[str]:
        """In the order of their first grant."""
        admins = (each for each in self.grants if "admin" in self.scopes(each))
        return sorted(admins, key=lambda key: self.grants[key][0].index)

    def _give(self, name: str, key: str, index: int) -> None:
        if (before := self.owner_of(name)) and before.granted_at is not None:
            self._granted[before.key].remove(before.name)
        self._names[name.lower()] = NameOwner(key, name, index)
        self._granted.setdefault(key, []).append(name)

    def granted_name(self, key: str) -> str | None:
        names = self._granted.get(key)
        return names[-1] if names else None

    def granted_names(self, key: str) -> list[NameOwner]:
        return [self._names[name.lower()] for name in self._granted.get(key, ())]

    def use_name(self, frame: Frame) -> None:
        name = frame.name.lower()
        owner = self._names.get(name)
        if owner is None:
            self._names[name] = NameOwner(frame.key, frame.name, None)
        elif owner.key != frame.key and (clash := f"{name} {frame.key}") not in self._clashes:
            self._clashes[clash] = None
            message = f"{frame.key[:8]} wrote as {frame.name}, which is {owner.key[:8]}'s name"
            self._report(finding("name-clash", message, cite(frame)))

    def owner_of(self, name: str) -> NameOwner | None:
        return self._names.get(name.lower())

    def __iter__(self) -> Iterator[Member]:
        """The members, in the order of their first grant, and then `*`."""
        for key in sorted(
            self.grants, key=lambda key: (key == EVERYONE, self.grants[key][0].index)
        ):
            in_doubt = key in self.doubts or self._in_force(key).index in self.thefts.letting_in
            yield Member(key, self.granted_name(key), in_order(self.scopes(key)), in_doubt)
