"""A board in memory, which misbehaves on request."""

import math
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import count
from random import Random

from boardkit.errors import InvalidInput
from boardkit.format.writer import check_cap
from boardkit.limits import DEFAULT_CAP_BYTES
from boardkit.sync.adapter import AppendTooLarge, Board, CursorLost, Page, Transient
from boardkit.sync.effects import Flow

_MOST_APPENDS_BEHIND = 8
_numbers = count(1)


@dataclass(frozen=True, slots=True, kw_only=True)
class Faults:
    """The share of requests, from 0 to 1, that meets each fault."""

    #: A read or an append fails before it reaches the board.
    drop_requests: float = 0
    #: An append is committed, and its reply is lost.
    drop_replies: float = 0
    #: An append fails, and is committed up to `late_seconds` afterwards.
    late_appends: float = 0
    #: An append is committed twice, whatever its idempotency key.
    double_appends: float = 0
    #: An append is acknowledged, and never committed.
    lost_appends: float = 0
    #: A read comes from a replica that is a few appends behind.
    stale_reads: float = 0
    late_seconds: float = 0.2

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name != "late_seconds" and not 0 <= value <= 1:
                raise InvalidInput(f"{name} is a share of requests, from 0 to 1")
        if not self.late_seconds >= 0:
            raise InvalidInput("a length of time cannot be negative")


class MemoryBoard(Board):
    """Give it to clients and to `verify` in place of a URL. Threads may share it."""

    kind = "memory"
    lasting = False
    poll_seconds = (0.005, 0.05)

    def __init__(
        self,
        text: str = "",
        *,
        faults: Faults | None = None,
        seed: int = 0,
        cap: int = DEFAULT_CAP_BYTES,
        deduplicates: bool = True,
    ) -> None:
        super().__init__(f"memory:{next(_numbers)}", "the board in memory")
        check_cap(cap)
        # Clients change `cap` to what they believe, so the true one is kept apart.
        self.cap = self._true_cap = cap
        self.deduplicates = deduplicates
        #: It can be replaced at any time.
        self.faults = faults or Faults()
        #: How often each fault has struck, by its name in `Faults`.
        self.injected: Counter[str] = Counter()
        self._appends = [text.encode()] if text else []
        self._keys: set[str] = set()
        self._random = Random(seed)
        self._lock = threading.RLock()

    @property
    def text(self) -> str:
        """All that has been committed. To tamper with it, give an edited copy to a new board."""
        with self._lock:
            return b"".join(self._appends).decode()

    def advance(self, seconds: float) -> None:
        """Move the clock of its clients forward, so that pauses and backoffs pass at once."""
        if not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
            raise InvalidInput("the clock advances by a number of seconds, from 0 up")
        with self._lock:
            self.advanced_ms += math.ceil(seconds * 1000)

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        yield from ()
        with self._lock:
            self._fail_on("drop_requests")
            start, end = int(cursor or 0), len(self._appends)
            if self._strikes("stale_reads"):
                end = max(0, end - self._random.randint(1, _MOST_APPENDS_BEHIND))
                # Some replicas refuse a cursor from their future, and some just have no news.
                if start > end and self._random.random() < 0.1:
                    raise CursorLost
            return Page([b"".join(self._appends[start:end])], str(max(start, end)))

    def append(self, text: str, key: str) -> Flow[None]:
        yield from ()
        data = text.encode()
        if len(data) > self._true_cap:
            raise AppendTooLarge(self._true_cap)
        with self._lock:
            self._fail_on("drop_requests")
            if self._strikes("late_appends"):
                delay = self._random.random() * self.faults.late_seconds
                self._later(delay, lambda: self._commit(data, key))
                raise Transient("there was no answer in time")
            if self._strikes("lost_appends"):
                self._keys.add(key)
                return
            self._commit(data, key)
            if self._strikes("double_appends"):
                self._commit(data, None)
            self._fail_on("drop_replies")

    def tail(self) -> Flow[str | None]:
        yield from ()
        return str(len(self._appends))

    def _commit(self, data: bytes, key: str | None) -> None:
        with self._lock:
            if not (self.deduplicates and key in self._keys):
                self._appends.append(data)
            if key is not None:
                self._keys.add(key)

    def _strikes(self, fault: str) -> bool:
        share: float = getattr(self.faults, fault)
        struck = share > 0 and self._random.random() < share
        if struck:
            self.injected[fault] += 1
        return struck

    def _fail_on(self, fault: str) -> None:
        if self._strikes(fault):
            raise Transient("the connection was dropped")

    def _later(self, seconds: float, action: Callable[[], None]) -> None:
        timer = threading.Timer(seconds, action)
        timer.daemon = True
        timer.start()
