"""What the gates need to know of a log that only a walk through it, in order, can tell."""

from collections import Counter
from collections.abc import Callable

from boardkit.audit.trust import Signers
from boardkit.limits import CLOCK_LEAD_SECONDS
from boardkit.state.entries import Entry
from boardkit.state.history import History

_LEAD_MS = CLOCK_LEAD_SECONDS * 1000


class Timeline:
    """Few policies need the walk, so `seen` and `latest` are only as new as the last `walk_on`."""

    def __init__(self, history: History, signers: Signers | None, clock: Callable[[], int]) -> None:
        self._history, self.signers, self._clock = history, signers, clock
        #: Its owner sets this, and begins a new timeline when the answer for an old entry changes.
        self.is_doubted: Callable[[Entry], object] = lambda _: False
        self._last_index, self._reached_ms = -1, 0
        #: By index, for each entry that was written later than it says: the earliest it can be.
        self._backdated: dict[int, int] = {}
        #: For each key that the signers allow: the largest head that it signed and that agrees.
        self.seen: Counter[str] = Counter()
        #: For each of those: the time and index of its latest entry that is not dated ahead.
        self.latest: dict[str, tuple[int, int]] = {}

    def principals(self, entry: Entry) -> tuple[str, ...]:
        """An expired key can backdate a frame, but not to before what signers wrote earlier."""
        if self.signers is None:
            return ()
        if entry.index > self._last_index and self.signers.expires(entry.key):
            self.walk_on()
        earliest_ms = min(entry.at_ms, self._clock() + _LEAD_MS)
        latest_ms = self._backdated.get(entry.index, entry.at_ms)
        return self.signers.principals(entry.key, earliest_ms, latest_ms)

    def walk_on(self) -> None:
        horizon_ms = self._clock() + _LEAD_MS
        for entry in self._history.after(self._last_index):
            key, self._last_index = entry.key, entry.index
            if entry.at_ms < self._reached_ms - _LEAD_MS:
                self._backdated[entry.index] = self._reached_ms - _LEAD_MS
            if self.signers and not self.principals(entry):
                continue
            if entry.at_ms <= horizon_ms:
                self._reached_ms = max(entry.at_ms, self._reached_ms)
            if self.is_doubted(entry):
                continue
            if entry.agrees:
                self.seen[key] = max(entry.seen, self.seen[key])
            if entry.at_ms <= horizon_ms:
                dated = entry.at_ms, entry.index
                self.latest[key] = max(dated, self.latest.get(key, dated))
