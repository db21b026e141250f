"""Whose word counts for a gate, and which names a key had when it wrote an entry."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from boardkit.audit.membership import Membership
from boardkit.audit.timeline import Timeline
from boardkit.audit.trust import Signers
from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line, quoted
from boardkit.format.kinds import EVERYONE
from boardkit.state.entries import Entry
from boardkit.state.patterns import Pattern
from boardkit.state.state import State
from boardkit.state.tasks import Task

NO_MEMBER = "who is no member"
#: For each key: the names that grants gave it, and over which indexes. The latest first.
Tenures = dict[str, list[tuple[str, range]]]


class Authority:
    """For one verdict, since more text can change who is a member."""

    def __init__(self, state: State, timeline: Timeline, trust_anyone: bool) -> None:
        self._state, self._timeline, self._trust_anyone = state, timeline, trust_anyone
        self._signers, self._members = timeline.signers, Membership(state)
        timeline.is_doubted = self.doubt

    def why_open(self, needs_names: bool) -> str | None:
        """How a stranger could have made a gate come true, if one could."""
        # Not even --trust-anyone lets a stranger hand out the names that a requirement asks for.
        if self._signers or (self._trust_anyone and not needs_names):
            return None
        if needs_names and "admin" in self._members.strangers_had:
            return "strangers could grant names on this board, so `by` needs a signers file"
        if self._members.strangers_had & {"work", "admin"} and not self._trust_anyone:
            return (
                "this board is or was open to strangers' work, so anyone could have finished a task"
            )
        if not self._state.pinned:
            return "no id is pinned, so anyone could have opened this board: add #board=ID"
        return None

    def objection(self, entry: Entry) -> str | None:
        """Why the entry's word does not count, to follow its author's name. None if it does."""
        if doubt := self.doubt(entry):
            return doubt
        if self._signers is None:
            return None if self._counts(entry.key) else NO_MEMBER
        if entry.key not in self._signers.lines:
            return "who is not among the signers"
        is_valid = self._timeline.principals(entry)
        return (
            None
            if is_valid
            else f"outside the time in which that key is valid (it is dated {entry.at})"
        )

    def doubt(self, entry: Entry) -> str | None:
        """The objection to an entry that a thief may have written."""
        members = self._state.members
        if members.is_doubted(entry.key, entry.index):
            return f"whose key may have been stolen since entry #{members.doubts[entry.key]}"
        is_listed = self._signers and entry.key in self._signers.lines
        if not is_listed and members.was_let_in_by_a_thief(entry.key, entry.index):
            return "who was let in by a key that may have been stolen"
        return None

    def knows_maker(self, task: Task) -> bool:
        """Whoever makes a task chooses its input, and so what its receipt is worth."""
        made = self._state.history[task.index]
        is_known = self._trust_anyone or task.maker in self._members
        return not (self.doubt(made) if is_known else self.objection(made))

    def newest_entry(self) -> Entry | None:
        self._timeline.walk_on()
        dated = [each for key, each in self._timeline.latest.items() if self._counts(key)]
        return self._state.history[max(dated)[1]] if dated else None

    def witnesses(self, entry: Entry) -> tuple[int, Iterator[str]]:
        """How many other keys that count have seen the entry; and the keys, with those first."""
        keys, seen = self._furthest_first, self._timeline.seen
        saw = bisect_left(keys, -entry.index, key=lambda key: -seen[key])
        own = seen[entry.key] > entry.index and self._counts(entry.key)
        return saw - own, (key for key in keys if key != entry.key)

    @cached_property
    def _furthest_first(self) -> list[str]:
        self._timeline.walk_on()
        return [key for key, _ in self._timeline.seen.most_common() if self._counts(key)]

    def _counts(self, key: str) -> bool:
        """For a key that the signers, if any, allow. Strangers may have `post` or `task`."""
        return bool(self._signers) or self._trust_anyone or key in self._members

    def is_one_of(self, entry: Entry, wanted: Sequence[Pattern]) -> bool:
        return any(self._is_called(name, each) for name in self._names(entry) for each in wanted)

    def may_deny(self, entry: Entry, wanted: Sequence[Pattern]) -> bool:
        """By a name that its key had then or got later, even if either is in doubt."""
        if self._signers:
            # After a rotation, the file may not list the new key yet.
            keys = self._state.members.with_forerunners([entry.key], even_if_void=True)
            names = [
                n for key in keys for n in self._signers.principals(key, math.inf, entry.at_ms)
            ]
        else:
            held = (*self._tenures.get(entry.key, ()), *self._every_tenure.get(entry.key, ()))
            names = [name for name, span in held if entry.index < span.stop]
        return any(self._is_called(name, each) for name in names for each in wanted)

    def name_of(self, entry: Entry) -> str:
        """For a sentence. A name that does not count is never shown as if it did."""
        named = one_line(", ".join(filter(None, dict.fromkeys(self._names(entry)))), 200)
        how = "which the board calls" if self._granted_names(entry) else "calling itself"
        return named or f"key {entry.key[:8]} ({how} {entry.name})"

    def _names(self, entry: Entry) -> Sequence[str]:
        return self._timeline.principals(entry) if self._signers else self._granted_names(entry)

    def _granted_names(self, entry: Entry) -> list[str]:
        held = reversed(self._tenures.get(entry.key, []))
        return [name for name, span in held if entry.index in span]

    @cached_property
    def _tenures(self) -> Tenures:
        void = self._state.members.thefts.void
        return self._tenures_without(void) if void else self._every_tenure

    @cached_property
    def _every_tenure(self) -> Tenures:
        return self._tenures_without(set())

    def _tenures_without(self, void: set[int]) -> Tenures:
        tenures, given_away_at = defaultdict(list), dict[str, int]()
        for grant in self._state.history.of_kind("grant", newest_first=True):
            key, name = grant.body["key"], (grant.body.get("name") or "").lower()
            if name and key != EVERYONE and grant.index not in void:
                last = given_away_at.get(name, self._state.tree.size)
                tenures[key].append((name, range(grant.index + 1, last + 1)))
                given_away_at[name] = grant.index
        return tenures

    def refuse_unknown(self, wanted: Pattern) -> None:
        """A misspelt name is wrong use: as one of several, it would never be noticed."""
        granted = {name for held in self._every_tenure.values() for name, _ in held}
        known = self._signers.every_principal if self._signers else sorted(granted)
        if any(self._is_called(name, wanted) for name in known):
            return
        listed = one_line(", ".join(known), 200) or "none"
        if self._signers:
            raise InvalidInput(
                f"{quoted(wanted.text)} is not a principal in {self._signers.source}",
                f"Its Ed25519 keys have these: {listed}.",
            )
        raise InvalidInput(
            f"{quoted(wanted.text)} is not a name that an admin granted on this board",
            f"Granted are: {listed}. Use `boardkit grant --name`, or a signers file.",
        )

    def _is_called(self, name: str, wanted: Pattern) -> bool:
        return Signers.covers(name, wanted) if self._signers else wanted.lower().fits(name)
