"""Notes who did what as entries are accepted, and under which names, for the gates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from boardkit.audit.trust import Signers
from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line, quoted
from boardkit.format.kinds import EVERYONE
from boardkit.limits import CLOCK_LEAD_SECONDS
from boardkit.state.entries import Entry
from boardkit.state.findings import who
from boardkit.state.patterns import Pattern

_LEAD_MS = CLOCK_LEAD_SECONDS * 1000


@dataclass(frozen=True, slots=True)
class Deed:
    """What is kept of an entry that a gate may rely on."""

    kind: str
    key: str
    #: What the key called itself, which proves nothing.
    name: str
    index: int
    at_ms: int
    #: Whether the signers allowed its key at the time. True if there are none.
    allowed: bool
    #: The key's names at the time: its lists of principals, or else the names granted to it.
    names: tuple[str, ...]

    @property
    def author(self) -> str:
        return who(self.name, self.key)


class Tally:
    def __init__(self, signers: Signers | None, clock: Callable[[], int]) -> None:
        self.signers, self._clock = signers, clock
        self.made: dict[str, Deed] = {}
        #: For each task, the last `done` or `resolve` that took effect.
        self.closed: dict[str, Deed] = {}
        #: For each allowed key: the largest head it signed that agrees, and its latest entry.
        self.seen: dict[str, int] = {}
        self.latest: dict[str, Deed] = {}
        self._reached_ms = 0
        # Only grants fill these. The name in the opening is one that its key chose.
        self._owners: dict[str, str] = {}
        self._granted: dict[str, tuple[str, ...]] = {}

    def deed(self, entry: Entry) -> Deed:
        key, at_ms = entry.key, entry.at_ms
        if self.signers is None:
            allowed, names = True, self._granted.get(key, ())
        else:
            # An expired key can backdate a frame, but not to before what signers wrote earlier.
            earliest = min(at_ms, self._clock() + _LEAD_MS)
            names = self.signers.principals(key, earliest, max(at_ms, self._reached_ms - _LEAD_MS))
            allowed = bool(names)
        return Deed(entry.kind, key, entry.name, entry.index, at_ms, allowed, names)

    def observe(self, entry: Entry) -> None:
        deed, key = self.deed(entry), entry.key
        if deed.allowed and entry.agrees:
            self.seen[key] = max(entry.seen, self.seen.get(key, 0))
        if deed.allowed and deed.at_ms <= self._clock() + _LEAD_MS:
            if deed.at_ms >= self.latest.get(key, deed).at_ms:
                self.latest[key] = deed
            self._reached_ms = max(deed.at_ms, self._reached_ms)
        if entry.effective and entry.kind in ("task", "done", "resolve"):
            (self.made if entry.kind == "task" else self.closed)[entry.body["task"]] = deed
        elif entry.kind == "grant" and entry.body.get("name") and entry.body["key"] != EVERYONE:
            self._give(entry.body["name"].lower(), entry.body["key"])

    def _give(self, name: str, key: str) -> None:
        if before := self._owners.get(name):
            self._granted[before] = tuple(each for each in self._granted[before] if each != name)
        self._owners[name] = key
        self._granted[key] = (*self._granted.get(key, ()), name)

    def is_one_of(self, deed: Deed, wanted: Sequence[Pattern]) -> bool:
        return any(self._is_called(name, each) for name in deed.names for each in wanted)

    def _is_called(self, name: str, wanted: Pattern) -> bool:
        return Signers.covers(name, wanted) if self.signers else wanted.lower().fits(name)

    def name_of(self, deed: Deed) -> str:
        """For a sentence. A name that the key chose is never shown as if it were its own."""
        named = ", ".join(filter(None, dict.fromkeys(deed.names)))
        return one_line(named, 200) or f"key {deed.key[:8]} (calling itself {deed.name})"

    def refuse_unknown(self, wanted: Pattern) -> None:
        """A misspelt name is wrong use: as one of several, it would never be noticed."""
        known = self.signers.every_principal if self.signers else list(self._owners)
        if any(self._is_called(name, wanted) for name in known):
            return
        listed = one_line(", ".join(known), 200) or "none"
        if self.signers:
            raise InvalidInput(
                f"{quoted(wanted.text)} is not a principal in {self.signers.source}",
                f"Its Ed25519 keys have these: {listed}.",
            )
        raise InvalidInput(
            f"{quoted(wanted.text)} is not a name that an admin granted on this board",
            f"Granted are: {listed}. Use `boardkit grant --name`, or a signers file.",
        )
