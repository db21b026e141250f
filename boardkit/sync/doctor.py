"""What `doctor` finds out about a board: by reading it, and if asked by writing probes.

No probe leaves an error on a board that keeps text as sent. The cap and deduplication are tried
with signed `x-doctor` entries in base64. Mangling is tried with a line of unsigned text.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from heapq import nlargest

from boardkit.errors import BoardUnreachable, InvalidInput, NotPermitted, Refused
from boardkit.format.kinds import EVERYONE
from boardkit.format.merkle import Head
from boardkit.format.sealing import Blob
from boardkit.format.writer import Stamp, draft, sign_frames
from boardkit.limits import CLOCK_LEAD_SECONDS, FRAME_BYTES, MIB, SMALLEST_CAP_BYTES
from boardkit.state.store import Store
from boardkit.sync.adapter import AppendTooLarge, CursorLost, Page
from boardkit.sync.effects import Flow, Sleep, call
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.read.losses import read_whole
from boardkit.sync.read.pages import read_to_tail
from boardkit.sync.read.replica import Replica
from boardkit.sync.read.surroundings import surroundings
from boardkit.sync.retries import persistently
from boardkit.sync.write.appends import append_key
from boardkit.sync.write.outbox import gather
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import missing_scope, sign

_KIND = "x-doctor"
_SAMPLES = {
    "quotes": "\"a\"'b'",
    "backslashes": r"a\\b\_c\n",
    "dashes and dots": "a--b...",
    "Markdown marks": "*a*_b_`c`",
    "emoticons": ":-):smile:",
    "other scripts": "é日😀",
}
# Room for a frame's part numbers at their longest.
_PART_DIGITS = 8
_TRIES_AT_THE_CAP = 6
_ERASED_BLOBS = 10_000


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
    #: Each place of the board, the present one last; and each guard, with how it answered.
    places: list[str] = field(default_factory=list)
    guards: list[str] = field(default_factory=list)
    quorum: int = 0
    store: str | None = None


@dataclass(slots=True)
class Probes:
    #: The largest append that came back whole, and the smallest that did not, in bytes.
    largest_kept: int | None = None
    smallest_lost: int | None = None
    #: Whether an append that was sent twice is there once. None if that could not be told.
    deduplicates: bool | None = None
    #: What came back changed, such as "quotes".
    mangles: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def examine(session: Session, write: bool) -> Flow[tuple[Diagnosis, Probes | None]]:
    """Probes are written only if asked for, and only to a board with no problem so far."""
    found = yield from _diagnose(session)
    try:
        return found, (yield from _probe(session)) if write and not found.problems else None
    except (Refused, BoardUnreachable) as trouble:
        found.problems.append(str(trouble))
    except AppendTooLarge:
        found.problems.append("the board's cap is too small for a frame.")
    return found, None


def _diagnose(session: Session) -> Flow[Diagnosis]:
    board = session.board
    found = Diagnosis(board.shown, board.kind, session.key, {})
    if session.halted:
        found.problems.append(str(session.halted))
    try:
        began = session.host.monotonic()
        replica = yield from _read_afresh(session)
        found.reachable, found.read_seconds = True, round(session.host.monotonic() - began, 3)
        _describe(session, replica, found)
        board = session.place_of(replica)
    except BoardUnreachable as trouble:
        found.problems.append(str(trouble))
    if board.clock_offset_seconds is not None:
        found.clock_offset_seconds = int(board.clock_offset_seconds)
    if abs(found.clock_offset_seconds or 0) > CLOCK_LEAD_SECONDS:
        found.problems.append("this machine's clock is over 5 minutes from the board's. Set it.")
    found.kind, found.cap = board.kind, board.cap
    found.remarks += board.remarks
    found.deduplicates, found.waits = board.deduplicates, board.waits
    if found.board and not found.problems:
        yield from ready_to_read(session, session.deadline())
        around = yield from surroundings(session)
        found.places, found.guards, found.quorum = around.places, around.guards, around.quorum
        found.remarks += around.warnings
        found.problems += around.problems
        if session.replica.opening.store is not None:
            yield from _look_at_the_store(session, found)
        yield from gather(session)
    batches = yield from call(session.outbox().contents)
    found.outbox = dict(Counter(each.draft.kind for batch in batches for each in batch.entries))
    return found


def _look_at_the_store(session: Session, found: Diagnosis) -> Flow[None]:
    erased = session.replica.secrets.erased
    latest = nlargest(_ERASED_BLOBS, erased, key=erased.__getitem__)
    try:
        found.store = (store := session.blobs()).shown
        asked = [Blob(name, 0) for name in latest or ["0" * 64]]
        left = yield from persistently(store, partial(store.get, asked), session.deadline())
    except (BoardUnreachable, InvalidInput) as trouble:
        found.problems.append(str(trouble))
        return
    if count := sum(each is not None for each in left):
        found.problems.append(
            f"{count:,} blobs that were erased are still in the store. Run that `boardkit erase`"
            " again."
        )


def _read_afresh(session: Session) -> Flow[Replica]:
    """The cache would hide both the cost of a read and a rewrite."""
    replica = session.new_replica(Store())
    try:
        yield from read_whole(session, replica)
    except CursorLost:
        shown = session.board.shown
        raise BoardUnreachable(f"{shown} changed during the read", "Try again.") from None
    return replica


def _describe(session: Session, replica: Replica, found: Diagnosis) -> None:
    if replica.board is None:
        found.problems.append(
            f"the text does not hold board {session.board_id}. Check the address."
            if session.board_id
            else "nobody has opened a board there. `boardkit init` opens one."
        )
        return
    found.board, found.access, found.head = replica.board, replica.opening.access, replica.head
    found.scopes = sorted(replica.members.scopes_since(session.key, replica.tree.size))
    if len(admins := replica.members.admins()) == 1 and admins != [EVERYONE]:
        found.remarks.append(
            f"{replica.who(admins[0])} is the only admin. If that key is lost, nobody can grant or"
            " revoke. Add a second with `boardkit grant URL KEY --scope admin`."
        )
    if not replica.tree.extends(session.notes.head):
        found.problems.append(
            f"the board no longer holds head {session.notes.head}, which was read there before."
            " `boardkit forget` accepts that, and lists the tasks that it has lost."
        )


def _probe(session: Session) -> Flow[Probes]:
    yield from ready_to_read(session, session.deadline())
    if missing_scope(session, draft(_KIND, session.host.uuid(), {})):
        raise NotPermitted("this key has no scope on the board, so nothing was written")
    found = Probes()
    yield from _probe_mangling(session, found)
    yield from _probe_deduplication(session, found)
    yield from _probe_cap(session, found)
    return found


def _probe_mangling(session: Session, found: Probes) -> Flow[None]:
    mark = f"(bk1 doctor {session.host.uuid()[:8]}: "
    shown = yield from _send(session, f"{mark}{' '.join(_SAMPLES.values())} end)\n", mark)
    if mark not in shown:
        raise BoardUnreachable(f"{session.board.shown} took an append, but does not show it")
    line = shown.partition(mark)[2].partition("end)")[0]
    found.mangles = [name for name, sample in _SAMPLES.items() if sample not in line]
    if found.mangles and not (session.base64 or session.notes.mangles):
        found.problems.append(f"the board changes {', '.join(found.mangles)}. Use --base64.")


def _probe_deduplication(session: Session, found: Probes) -> Flow[None]:
    text = _entry(session, 0)
    copies = (yield from _send(session, text, text.strip(), times=2)).count(text.strip())
    found.deduplicates = copies == 1 if copies else None
    if not copies:
        found.problems.append(
            "the board spoils even a small frame in base64, so it cannot be used."
        )
    elif session.board.deduplicates and copies > 1:
        found.problems.append("the board keeps both copies of a retry, though it should not.")


def _probe_cap(session: Session, found: Probes) -> Flow[None]:
    """Try the cap that writers go by. If that is too much, close in on the real one."""
    size = min(session.board.cap, FRAME_BYTES - _PART_DIGITS)
    low = SMALLEST_CAP_BYTES
    for _ in range(_TRIES_AT_THE_CAP if found.deduplicates is not None else 0):
        text = _entry(session, size)
        try:
            kept = text.strip() in (yield from _send(session, text, text.strip()))
        except AppendTooLarge as refusal:
            if refusal.cap is not None and low <= refusal.cap < size:
                # Writers take a board at its word, so this needs nothing from the user.
                session.board.cap = size = refusal.cap
                continue
            kept = False
        if kept:
            low = found.largest_kept = len(text)
        else:
            found.smallest_lost = len(text)
        if found.smallest_lost is None:
            return
        size = (low + found.smallest_lost) // 2
    if found.smallest_lost:
        found.problems.append(
            f"the board does not keep an append of {found.smallest_lost:,} bytes. Use --cap {low}."
        )


def _entry(session: Session, size: int) -> str:
    """One frame with its newline: the smallest, or within four bytes of `size`."""
    uuid = session.host.uuid()
    usual = sign(session, draft(_KIND, uuid, {}))
    stamp = Stamp(usual.frames[0].name, str(session.board_id), usual.seen, session.host.now_ms())

    # On a private board, any other field would be a finding.
    field = "sealed" if session.replica.opening.is_private else "pad"

    def signed(padding: int) -> str:
        entry = draft(_KIND, uuid, {field: "x" * (padding + 2)})
        return sign_frames(entry, session.signer(), stamp, FRAME_BYTES, in_base64=True)[0] + "\n"

    return signed(max(0, size - len(signed(0))) // 4 * 3)


def _send(session: Session, text: str, awaited: str, times: int = 1) -> Flow[str]:
    """Append, and return the text that follows what had been read before."""
    board, cursor = session.board, session.replica.cursor
    for _ in range(times):
        append = partial(board.append, text, append_key(text))
        yield from persistently(board, append, session.deadline())
    shown = yield from _text_after(session, cursor)
    if awaited not in shown and board.may_lag:
        yield Sleep(min(board.poll_seconds[0], 5.0))
        shown = yield from _text_after(session, cursor)
    return shown


def _text_after(session: Session, cursor: str | None) -> Flow[str]:
    board, text = session.board, b""

    def keep_the_end(page: Page) -> None:
        nonlocal text
        for chunk in page.chunks:
            text = (text + chunk)[-MIB:]

    try:
        yield from read_to_tail(
            lambda: board, cursor, session.deadline(), lambda e: call(partial(keep_the_end, e))
        )
    except CursorLost:
        raise BoardUnreachable(f"{board.shown} changed meanwhile", "Try again.") from None
    return text.decode(errors="replace")
