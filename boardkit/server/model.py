"""The values that pass between HTTP and the stores."""

from dataclasses import dataclass
from typing import NamedTuple

from boardkit.server.offsets import Offset


class Board(NamedTuple):
    """A board as it was at one moment."""

    id: int
    name: str
    media_type: str
    tail: Offset
    stream_seq: str | None
    closed: bool


class Producer(NamedTuple):
    """A writer's place in its own numbering, as in the Producer-* headers."""

    id: str
    epoch: int
    seq: int


@dataclass(slots=True)
class Append:
    """One request to add text to a board."""

    board: str
    media_type: str
    body: bytes
    key: str | None = None
    producer: Producer | None = None
    stream_seq: str | None = None
    if_match: tuple[str, ...] | None = None
    close: bool = False
    # Judged after deduplication, so that a lowered cap never refuses what was already taken.
    past_cap: int | None = None


class Receipt(NamedTuple):
    """An append is on the disk, now or since an earlier request."""

    end: Offset
    is_new: bool
    producer: Producer | None
    closed: bool


class Page(NamedTuple):
    """Whole appends from `start` to `end`."""

    board: Board
    start: Offset
    end: Offset
    body: bytes

    @property
    def up_to_date(self) -> bool:
        return self.end == self.board.tail

    @property
    def is_last(self) -> bool:
        """Nothing can ever follow."""
        return self.board.closed and self.up_to_date

    @property
    def is_news(self) -> bool:
        """Worth waking a waiter for."""
        return bool(self.body) or self.board.closed
