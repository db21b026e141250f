"""When to push. Of the writers that build on one commit only one gets in, so they spread out."""

import os
import time

# In tries' lengths. The window doubles at a loss and shrinks at a win, so most pushes land.
_FIRST_WINDOW = 10.0
_WIDEST_WINDOW = 24.0
_WIDEST_WINDOW_SECONDS = 20.0
# An append that keeps losing may be a renewal, so it tries more often than the rest.
_LOSSES_UNTIL_URGENT = 3
_SHRINKING = 0.75
# A writer that never stops would keep out all that need a fetch first, and never hear of them.
_LONGEST_STREAK = 8
_REST_TRIES = 5.0


class Turns:
    def __init__(self) -> None:
        self._window, self._streak = 0.0, 0
        #: How long a try takes, and when the last one ended.
        self._seconds = self._ended_at = 0.0

    @property
    def is_crowded(self) -> bool:
        return self._window >= 1

    def pause(self, losses: int) -> float:
        """Seconds to wait before the next try. Time since the last one counts."""
        tries = self._window if losses < _LOSSES_UNTIL_URGENT else _FIRST_WINDOW
        window = min(tries * self._seconds, _WIDEST_WINDOW_SECONDS) * self.is_crowded
        rest = _REST_TRIES * self._seconds * (self._streak >= _LONGEST_STREAK)
        seconds = window * int.from_bytes(os.urandom(2)) / 2**16 + rest
        seconds = min(seconds, _WIDEST_WINDOW_SECONDS)
        return max(0.0, seconds - (time.monotonic() - self._ended_at))

    def note(self, began: float, has_lost: bool) -> None:
        now = time.monotonic()
        is_close = began - self._ended_at < _REST_TRIES * self._seconds
        self._streak = self._streak + 1 if is_close and not has_lost else 0
        self._seconds += (now - began - self._seconds) / (2 if self._seconds else 1)
        wider = min(max(self._window * 2, _FIRST_WINDOW), _WIDEST_WINDOW)
        self._window, self._ended_at = wider if has_lost else self._window * _SHRINKING, now
