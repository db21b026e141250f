"""All that a flow can ask of the world."""

import json
import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any, Protocol, TypeAlias, TypeVar

from boardkit.limits import REPLY_BYTES

T = TypeVar("T")


@dataclass(slots=True)
class Request:
    """An HTTP exchange. Its result is a `Reply`; a broken connection raises `Transient`."""

    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None
    #: The most that the reply's body may hold, once decompressed.
    limit_bytes: int = REPLY_BYTES
    #: Time for the whole exchange, and the longest silence in it. `retries.bounded` sets both.
    total_seconds: float = 30
    idle_seconds: float = 30
    #: The rest of the body is not waited for.
    enough_bytes: float = math.inf


@dataclass(slots=True)
class Reply:
    status: int
    #: With names in lower case.
    headers: Mapping[str, str]
    #: The body. A large one is on disk.
    file: IO[bytes]
    #: Where it came from, after redirects.
    url: str

    def read(self) -> bytes:
        with self.file:
            return self.file.read()

    def json(self) -> Any:
        """The body as JSON, or None if it is not."""
        try:
            return json.loads(self.read())
        except (ValueError, RecursionError):
            return None

    def time(self, header: str = "date") -> float | None:
        """A date in a header, in seconds since 1970. By default it is the board's clock."""
        return _http_time(self.headers.get(header, ""))


@lru_cache(1)  # Each reply has a date, and it changes once a second.
def _http_time(text: str) -> float | None:
    from email.utils import parsedate_to_datetime

    try:
        return parsedate_to_datetime(text).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None


@dataclass(slots=True)
class Sleep:
    seconds: float


@dataclass(slots=True)
class Call:
    """Work that may block, such as a write to disk. Other flows go on meanwhile."""

    function: Callable[[], Any]
    #: Its result must reach the flow, so a cancellation waits and comes at the next effect.
    shielded: bool = False
    #: For a function that can keep to a limit: what `retries.bounded` allows it.
    seconds: float = 30


class Signal:
    """Wakes the flows that `Await` it."""

    def __init__(self) -> None:
        # A dict keeps the order, so that a simulated run repeats exactly.
        self.waiters: dict[Callable[[], object], None] = {}

    def fire(self) -> None:
        waiters, self.waiters = self.waiters, {}
        for wake in waiters:
            wake()


@dataclass(slots=True)
class Await:
    """Pause until the signal fires, or the time is up."""

    signal: Signal
    seconds: float


@dataclass(slots=True)
class Spawn:
    """Start another flow."""

    flow: "Flow[None]"


Effect: TypeAlias = Request | Sleep | Call | Await | Spawn
Flow: TypeAlias = Generator[Effect, Any, T]


class HandlerRaised(Exception):
    """Carries whatever a handler raised, which may be anything, safely through a flow.

    The driver raises the error itself to its caller.
    """

    def __init__(self, error: BaseException, has_begun: bool = True) -> None:
        self.error = error
        #: False if it was stopped before its first instruction.
        self.has_begun = has_begun


class Lock:
    """Lets one flow at a time through a stretch that has effects in it."""

    def __init__(self) -> None:
        self.is_taken = False
        self._freed = Signal()

    def until_free(self) -> Flow[None]:
        while self.is_taken:
            yield Await(self._freed, math.inf)

    def around(self, flow: Flow[T]) -> Flow[T]:
        yield from self.until_free()
        self.is_taken = True
        try:
            return (yield from flow)
        finally:
            self.is_taken = False
            self._freed.fire()


class Flushes:
    """Writes that wait for the disk at the same time share one flush."""

    def __init__(self) -> None:
        #: How many writes there have been, and how many of those are on the disk.
        self.written = self.flushed = 0
        self._is_under_way, self._ended = False, Signal()

    def count(self) -> int:
        """Call it just after a write. Returns that write's number."""
        self.written += 1
        return self.written

    def up_to(self, number: int, flush: Callable[[], None]) -> Flow[None]:
        while self.flushed < number and self._is_under_way:
            yield Await(self._ended, math.inf)
        if self.flushed < number:
            self._is_under_way, written = True, self.written
            try:
                yield Call(flush, shielded=True)
                self.flushed = written
            finally:
                self._is_under_way = False
                self._ended.fire()


class Host(Protocol):
    """Clocks and chance."""

    def now_ms(self) -> int: ...

    def monotonic(self) -> float: ...

    def random(self) -> float: ...

    def uuid(self) -> str: ...


def call(function: Callable[[], T], *, shielded: bool = False) -> Flow[T]:
    result: T = yield Call(function, shielded)
    return result


def exchange(request: Request) -> Flow[Reply]:
    reply: Reply = yield request
    return reply
