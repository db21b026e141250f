"""What `doctor` finds out about a board: by reading it, and if asked by writing probes."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from boardkit.core.merkle import Head
from boardkit.core.store import Store
from boardkit.errors import BoardUnreachable
from boardkit.flows.board import CursorLost
from boardkit.flows.effects import Flow, Reply, call
from boardkit.flows.replica import Replica
from boardkit.flows.retries import persistently
from boardkit.flows.session import Session
from boardkit.limits import CLOCK_LEAD_SECONDS

T = TypeVar("T")


@dataclass(slots=True)
class Diagnosis:
    #: The address, without its secrets.
    source: str
    kind: str
    key: str
    #: How many entries of this key wait in the outbox, by kind.
    outbox: dict[str, int]
    reachable: bool = False
    board: str | None = None
    access: str | None = None
    head: Head | None = None
    scopes: list[str] = field(default_factory=list)
    #: For the whole text, from its start, with every signature checked.
    read_seconds: float | None = None
    #: How far this machine's clock is ahead of the board's, to about a second.
    clock_offset_seconds: int | None = None
    #: What the adapter goes by.
    cap: int = 0
    deduplicates: bool = False
    waits: bool = False
    #: What stands in the way of using the board, each with what to do about it.
    problems: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def diagnose(session: Session) -> Flow[Diagnosis]:
    board, outbox = session.board, dict[str, int]()
    for batch in (yield from call(session.outbox().contents)):
        for parcel in batch.parcels:
            outbox[parcel.draft.kind] = outbox.get(parcel.draft.kind, 0) + 1
    found = Diagnosis(board.shown, board.kind, session.key, outbox)
    try:
        began = session.host.monotonic()
        replica = yield from _timing_clock(session, _read_afresh(session), found)
        found.reachable, found.read_seconds = True, round(session.host.monotonic() - began, 3)
        _describe(session, replica, found)
    except BoardUnreachable as trouble:
        found.problems.append(str(trouble))
    if abs(found.clock_offset_seconds or 0) > CLOCK_LEAD_SECONDS:
        found.problems.append("this machine's clock is over 5 minutes from the board's. Set it.")
    found.kind, found.cap, found.remarks = board.kind, board.cap, list(board.remarks)
    found.deduplicates, found.waits = board.deduplicates, board.waits
    return found


def _read_afresh(session: Session) -> Flow[Replica]:
    """Past the cache, which would hide both the cost of a read and a rewrite."""
    board, deadline = session.board, session.deadline()
    replica = Replica(Store(), session.board_id, session.checker)
    try:
        while True:
            read = partial(board.read, replica.cursor)
            page = yield from persistently(board, read, deadline, known_to_answer=False)
            replica.take(page)
            deadline.restart()
            if page.at_tail:
                return replica
    except CursorLost:
        raise BoardUnreachable(f"{board.shown} changed during the read", "Try again.") from None
    finally:
        session.checker.rest()


def _timing_clock(session: Session, flow: Flow[T], found: Diagnosis) -> Flow[T]:
    """Run a flow, and compare the date of each reply with our clock."""
    result: Any = None
    error: Exception | None = None
    while True:
        try:
            effect = flow.throw(error) if error else flow.send(result)
        except StopIteration as stop:
            value: T = stop.value
            return value
        try:
            result, error = (yield effect), None
        except Exception as raised:
            result, error = None, raised
        if isinstance(result, Reply) and (theirs := result.time()) is not None:
            # The header is cut down to a whole second.
            found.clock_offset_seconds = int(session.host.now_ms() / 1000 - theirs - 0.5)


def _describe(session: Session, replica: Replica, found: Diagnosis) -> None:
    reader = replica.reader
    if replica.board is None:
        found.problems.append(
            f"the text does not hold board {session.board_id}. Check the address."
            if session.board_id
            else "nobody has opened a board there. `boardkit init` opens one."
        )
        return
    found.board, found.access, found.head = replica.board, reader.opening.access, reader.head
    found.scopes = sorted(reader.members.scopes_since(session.key, replica.tree.size))
    if not replica.tree.extends(session.notes.head):
        found.problems.append(
            f"the board no longer holds head {session.notes.head}, which was read there before."
            " `boardkit verify` shows what changed."
        )
