"""Who may do what, and whose each name is (format, section 3, "Members" and "Names")."""

from bisect import bisect_left
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass
from operator import attrgetter

from boardkit.format.frames import Frame
from boardkit.format.kinds import EVERYONE, SCOPES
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


def in_order(scopes: Scopes) -> tuple[str, ...]:
    return tuple(scope for scope in SCOPES if scope in scopes)


class Members:
    def __init__(self, store: Store, report: OnFinding) -> None:
        self.grants: MutableMapping[str, list[Grant]] = store.table("grants", list[Grant])
        self._names: MutableMapping[str, NameOwner] = store.table("names", NameOwner)
        #: The names that each key was granted and still has, the latest last.
        self._granted: MutableMapping[str, list[str]] = store.table("granted-names", list[str])
        self._clashes: MutableMapping[str, None] = store.table("clashes", None)
        self._report = report

    def open(self, frame: Frame, access: str) -> None:
        everyone = _PUBLIC if access == "public" else frozenset()
        for key, scopes in ((frame.key, frozenset(SCOPES)), (EVERYONE, everyone)):
            self.grants[key] = [Grant(0, scopes, dict.fromkeys(scopes, 1))]
        self._give(frame.name, frame.key, 0)

    def _in_force(self, key: str) -> Grant:
        return (self.grants.get(key) or self.grants[EVERYONE])[-1]

    def scopes(self, key: str) -> Scopes:
        return self._in_force(key).scopes

    def scopes_at(self, key: str, size: int) -> Scopes:
        """The scopes in force after the log's first `size` frames."""
        size = max(size, 1)
        history = self.grants.get(key)
        if history is None or history[0].index >= size:
            history = self.grants[EVERYONE]
        return history[bisect_left(history, size, key=attrgetter("index")) - 1].scopes

    def scopes_since(self, key: str, size: int) -> Scopes:
        """The scopes that the key has had at every size from `size` to the present."""
        grant = self._in_force(key)
        if grant.index < size:
            return grant.scopes
        return frozenset(scope for scope, since in grant.since.items() if since <= max(size, 1))

    def grant(self, entry: Entry, frame: Frame) -> None:
        key, name = entry.body["key"], entry.body.get("name")
        asked = frozenset(SCOPES).intersection(entry.body["scopes"])
        before = self._in_force(key)
        given = asked & before.scopes if before.index >= entry.seen else asked
        if given != asked:
            message = (
                f"{who(entry.name, entry.key)} had not seen the latest grant for {key[:8]},"
                f" so it did not get {', '.join(in_order(asked - given))}"
            )
            self._report(finding("stale-grant", message, cite(frame)))
        since = {scope: before.since.get(scope, entry.index + 1) for scope in given}
        self.grants.setdefault(key, []).append(Grant(entry.index, given, since))
        if name is not None and key != EVERYONE:
            self._give(name, key, entry.index)

    def _give(self, name: str, key: str, index: int) -> None:
        if (before := self.owner_of(name)) and before.granted_at is not None:
            self._granted[before.key].remove(before.name)
        self._names[name.lower()] = NameOwner(key, name, index)
        self._granted.setdefault(key, []).append(name)

    def granted_name(self, key: str) -> str | None:
        names = self._granted.get(key)
        return names[-1] if names else None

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
            yield Member(key, self.granted_name(key), in_order(self.scopes(key)))
