"""How often movable work is tried, and how long it waits in between."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from boardkit.errors import InvalidInput

MOST_ATTEMPTS = 1000
_JITTER = 0.25
_LONGEST_BACKOFF_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Retry:
    #: In all, the first included.
    attempts: int = 3
    #: Seconds before the second attempt. It doubles from there, up to `max_wait`.
    wait: float = 1
    max_wait: float = _LONGEST_BACKOFF_SECONDS
    #: The errors that are worth another attempt. Any other is final.
    on: Sequence[type[BaseException]] = (Exception,)

    def __post_init__(self) -> None:
        if type(self.attempts) is not int or not 1 <= self.attempts <= MOST_ATTEMPTS:
            raise InvalidInput(f"`attempts` is a whole number from 1 to {MOST_ATTEMPTS:,}")
        for name in ("wait", "max_wait"):
            seconds = getattr(self, name)
            if not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
                raise InvalidInput(f"`{name}` is a number of seconds, from 0 up")
        on = tuple(self.on) if isinstance(self.on, list | tuple | set) else (self.on,)
        if not all(isinstance(each, type) and issubclass(each, BaseException) for each in on):
            raise InvalidInput("`on` is a list of exception classes, as in [TimeoutError]")
        object.__setattr__(self, "on", on)

    def seconds_after(self, tries: int, chance: float) -> float:
        return float(
            min(self.wait * 2 ** min(tries - 1, 60) * (1 + _JITTER * chance), self.max_wait)
        )


def check_retry(retry: object, safety: str) -> None:
    if not isinstance(retry, Retry | None):
        raise InvalidInput("`retry` takes a Retry, as in Retry(attempts=5)")
    if retry and safety == "once":
        raise InvalidInput(
            "work with the safety `once` cannot have a `retry`, since it could then run twice",
            'Give it safety="idempotent", or raise TryAgain where it has done nothing.',
        )


def backing_off(seconds: float) -> Retry:
    """A worker's own. The task says how many attempts it has."""
    return Retry(MOST_ATTEMPTS, min(seconds, _LONGEST_BACKOFF_SECONDS), on=(BaseException,))
