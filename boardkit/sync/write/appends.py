"""One append, with the frames of every commit that was waiting, sent until the board has it."""

from __future__ import annotations  # Inner functions would build theirs on every call.

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Protocol

from boardkit.errors import BoardMissing, BoardUnreachable, Refused
from boardkit.format.frames import Frame
from boardkit.format.kinds import RECEIPT_KINDS
from boardkit.format.writer import derived_uuid, pack_appends
from boardkit.sync.adapter import AppendTooLarge, Board, Page, Transient
from boardkit.sync.effects import Flow, Signal
from boardkit.sync.read.catch_up import catch_up, read_by
from boardkit.sync.read.follower import Follower
from boardkit.sync.retries import Backoff, Deadline, bounded


def append_key(text: str) -> str:
    """The idempotency key: stable, and since the text holds signatures, not guessable."""
    return derived_uuid("append", text)


@dataclass(eq=False, slots=True)
class Append:
    board: Board
    frames: list[Frame]
    may_have_landed: bool = False
    #: Whether the board has acknowledged it, or shows it. None while it is under way.
    was_taken: bool | None = None
    ended: Signal = field(default_factory=Signal)

    def has_room_for(self, more: Iterable[Frame]) -> bool:
        return len(list(islice(pack_appends(chain(self.frames, more), self.board.cap), 2))) == 1


class Waiting(Protocol):
    def join(self, append: Append) -> None:
        """Add your frames to it, if they are ready to go and fit."""


def send(follower: Follower, append: Append, deadline: Deadline, *, anew: bool) -> Flow[None]:
    """`anew` is for frames that the board took and lost: under the old key it would drop them."""
    board, text = append.board, "".join(f"{frame.text}\n" for frame in append.frames)
    key, backoff = follower.host.uuid() if anew else append_key(text), Backoff(deadline)
    try:
        while follower.board is board:
            landed_before, append.may_have_landed = append.may_have_landed, True
            try:
                yield from _try(follower, board, text, key, deadline)
                break
            except (Refused, AppendTooLarge, BoardMissing):
                append.may_have_landed = landed_before
                raise
            except Transient as trouble:
                append.may_have_landed = landed_before or not trouble.turned_away
                if not (yield from backoff.pause(trouble.retry_after)):
                    raise BoardUnreachable(f"cannot reach {board.shown}: {trouble}") from None
                if not trouble.turned_away and (
                    yield from _has_landed(follower, append, deadline, backoff)
                ):
                    break
        append.was_taken = True
    finally:
        append.was_taken = bool(append.was_taken)
        append.ended.fire()


def _try(follower: Follower, board: Board, text: str, key: str, deadline: Deadline) -> Flow[None]:
    def append_and_read(place: Board, cursor: str | None) -> Flow[Page | None]:
        return bounded(
            board, board.append_and_read(text, key, cursor if place is board else None), deadline
        )

    if board.answers_with_text and not (board.settle or follower.halted):
        yield from read_by(follower, deadline, append_and_read)
    else:
        yield from bounded(board, board.append(text, key), deadline)


def _has_landed(
    follower: Follower, append: Append, deadline: Deadline, backoff: Backoff
) -> Flow[bool]:
    # The board may have been down for a restore. A receipt would then accuse its author.
    if not follower.board.deduplicates or any(e.kind in RECEIPT_KINDS for e in append.frames):
        yield from catch_up(follower, deadline)
    elif backoff.pauses > 1:
        # Sending again is safe here, so a read that fails is no reason to stop.
        with suppress(BoardUnreachable):
            yield from catch_up(follower, Deadline(follower.host, deadline.left / 3))
    return follower.replica.shows(append.frames)
