"""Tells the user of a read that takes long how far it has got."""

import logging
from collections.abc import Callable

logger = logging.getLogger("boardkit.progress")

_EVERY_SECONDS = 1.0


class Progress:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        #: For a reader that shows its progress in a way of its own.
        self.is_quiet = False
        self._quiet_since: float | None = None

    def reached(self, frames: int) -> None:
        """There is more to read."""
        now = self._clock()
        if self._quiet_since is None:
            self._quiet_since = now
        elif now - self._quiet_since >= _EVERY_SECONDS and not self.is_quiet:
            self._quiet_since = now
            logger.info("%s frames verified so far", f"{frames:,}")

    def rest(self) -> None:
        self._quiet_since = None
