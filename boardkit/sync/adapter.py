"""What the flows need from a board. Each kind of board has a small adapter in `boardkit.boards`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from boardkit.errors import InvalidInput
from boardkit.limits import DEFAULT_CAP_BYTES, USUAL_LEASE_SECONDS
from boardkit.sync.effects import Flow

PROBE_LINE = re.compile(r"\(bk1 doctor [0-9a-f]{8}: .{1,200} end\)")

#: The `settle` of the services that need one. It covers a transaction that takes 3 seconds.
USUAL_SETTLE_SECONDS = 5.0
SETTLED_AGE_FACTOR = 4


class Transient(Exception):
    """This try failed and another may not. An append may have been committed all the same."""

    def __init__(
        self,
        cause: str,
        *,
        retry_after: float | None = None,
        turned_away: bool = False,
        no_server: bool = False,
        advice: str = "",
    ) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        #: It is certain that nothing was committed, as after a 429.
        self.turned_away = turned_away or no_server
        #: No connection could be made.
        self.no_server = no_server
        #: What to do if it lasts, where the cause is on this side.
        self.advice = advice


class CursorLost(Exception):
    """The board does not know this cursor: it has been changed, or is a replica that is behind."""


class AppendTooLarge(Exception):
    def __init__(self, cap: int | None = None) -> None:
        super().__init__(cap)
        #: The board's cap, if it said.
        self.cap = cap


@dataclass(slots=True)
class Page:
    """Some of the board's text, in UTF-8."""

    chunks: Iterable[bytes]
    #: Where to go on from. It is stored, and given back to `read` by a later process.
    cursor: str | None
    at_tail: bool = True
    #: The text from its start, whatever the cursor was: this board has no delta reads.
    whole: bool = False
    #: On a board that settles late: the start of this page, if the board dates that over
    #: `SETTLED_AGE_FACTOR` times its `settle` before its own present time. Readers take it at once.
    settled: "Page | None" = None


class Service:
    """What requests go to: a board, or a private board's store."""

    #: The address for errors, logs and reports, without its secrets.
    shown: str
    #: What its replies have shown: that something is there, and how far our clock is ahead of its.
    has_answered = False
    clock_offset_seconds: float | None = None


class Board(Service, ABC):
    """An adapter. It builds requests and parses replies, and leaves retries to its caller.

    Besides the three exceptions above, it raises `BoardMissing`, `BoardUnreachable` for a read
    that cannot succeed, and `Refused` for an append that cannot.
    """

    kind: str
    #: The most UTF-8 bytes in one append. An adapter may change it as it learns.
    cap = DEFAULT_CAP_BYTES
    #: Whether a second append under the same key is dropped.
    deduplicates = False
    #: Whether `read` honours `wait`. If not, it is polled at intervals in this range.
    waits = False
    poll_seconds = (1.0, 10.0)
    #: Whether `append_and_read` saves a request.
    answers_with_text = False
    #: Whether a read may come from a replica that is behind.
    may_lag = True
    #: Seconds for which an append may still appear ahead of one that readers have seen.
    settle = 0.0
    #: The lease of a claim that asks for none. Its renewals must fit the service's rate limit.
    lease_seconds = USUAL_LEASE_SECONDS
    #: Whether the board is on this machine, so that all its writers have one clock.
    is_local = False
    #: Whether the board outlives this process, so that state about it belongs on disk.
    lasting = True
    #: How far a test has moved the clock of this board's clients.
    advanced_ms = 0
    #: False for a service's front door, where `allocate` gives the address of a new board.
    allocated = True
    #: From 0 to 1, as of the last read, where the service has a known limit on a board's size.
    fullness: float | None = None

    def __init__(self, address: str, shown: str | None = None) -> None:
        #: The same for every spelling of one board. It may hold a secret.
        self.address = address
        self.shown = shown or address
        #: What a reader should be told about the text, such as a likely cause of damage.
        self.remarks: list[str] = []

    @abstractmethod
    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        """The text after `cursor`, or from the start. With none yet, wait up to `wait` seconds."""

    @abstractmethod
    def append(self, text: str, key: str) -> Flow[None]:
        """Add whole frames, each with its newline. `key` is a UUID, the same on every retry."""

    def append_and_read(self, text: str, key: str, cursor: str | None) -> Flow[Page | None]:
        """As `append`. If the reply has the text after `cursor`, give that as `read` would."""
        yield from self.append(text, key)
        return None

    def create(self) -> Flow[None]:
        """Make the address ready for its first append. It may be called again, or by many."""
        yield from ()

    def allocate(self, key: str) -> Flow[str]:
        """Have the service make a board, and return its address. `key` is as for `append`."""
        raise InvalidInput(f"a {self.kind} board cannot choose its own address")

    def tail(self) -> Flow[str | None]:
        """A cursor at the end of the text, if one can be had without reading it all."""
        yield from ()
        return None
