"""A blind write: it skips reading the log, so it costs the same on a board of any size."""

from functools import partial

from boardkit.core.frames import Frame
from boardkit.core.merkle import Head
from boardkit.core.scanner import Scanner
from boardkit.core.writer import Draft, pack_appends
from boardkit.errors import BoardUnreachable, Refused
from boardkit.flows.board import AppendTooLarge, CursorLost
from boardkit.flows.delivery import append_key
from boardkit.flows.effects import Flow, call
from boardkit.flows.opening import ready_to_read, ready_to_write
from boardkit.flows.parcels import Parcel, Receipt
from boardkit.flows.retries import Deadline, persistently
from boardkit.flows.sealing import earlier_outcome, missing_scope, seal
from boardkit.flows.sending import possibly_committed, receipts, send, send_saved
from boardkit.flows.session import Session
from boardkit.limits import FRAME_BYTES


def send_blind(session: Session, draft: Draft, head: Head | None = None) -> Flow[Receipt]:
    """Sign at `head`, or else at the last head known to cover our grant."""
    deadline = session.deadline()
    seen = head if head and session.pinned else _known_head(session, draft)
    outbox = session.outbox()
    if seen is None or session.halted or (yield from call(outbox.has_orphans)):
        yield from ready_to_write(session, deadline, opens_for=[draft])
        return (yield from send(session, [draft], deadline))[0]
    if earlier := earlier_outcome(session, draft):
        return receipts([earlier])[0]

    parcel = seal(session, draft, seen=seen)
    batch = yield from call(lambda: outbox.put(str(session.board_id), [parcel]), shielded=True)
    try:
        if (yield from _append_and_look(session, parcel, deadline)):
            outbox.remove(batch)
            return Receipt(str(session.board_id), None, draft.kind, draft.id, session.key)
        # Something is amiss, and only the log can say what.
        yield from ready_to_read(session, deadline)
        outcomes = yield from send_saved(session, [parcel], deadline, batch)
        return receipts(outcomes)[0]
    except BoardUnreachable as trouble:
        raise possibly_committed(draft.kind, trouble) from None
    finally:
        outbox.let_go(batch)


def _known_head(session: Session, draft: Draft) -> Head | None:
    if session.notes.board is None:
        return None
    if session.is_sound() and missing_scope(session, draft):
        return None
    return session.notes.head


def _opens_as_expected(session: Session, deadline: Deadline) -> Flow[bool]:
    """Whether the first frame is still our board's opening. It reads one page, of any board."""
    read = partial(session.board.read, None)
    page = yield from persistently(session.board, read, deadline, known_to_answer=True)
    found = Scanner().feed(next(iter(page.chunks), b"")[:FRAME_BYTES])
    first = next((each for each in found if isinstance(each, Frame)), None)
    return first is not None and first.hash.hex()[:32] == session.board_id


def _append_and_look(session: Session, parcel: Parcel, deadline: Deadline) -> Flow[bool]:
    """Whether the text after the old tail shows every frame intact."""
    board = session.board
    cursor = yield from persistently(board, board.tail, deadline, known_to_answer=session.answered)
    # With no deduplication, a retry would have to read the log first.
    if cursor is None or (board.may_lag and not board.deduplicates):
        return False
    if not (yield from _opens_as_expected(session, deadline)):
        return False
    unseen = dict.fromkeys(frame.text for frame in parcel.frames)
    scanner = Scanner()
    try:
        for frames in list(pack_appends(unseen, board.cap)):
            text = "".join(f"{frame}\n" for frame in frames)
            append = partial(board.append, text, append_key(text))
            yield from persistently(board, append, deadline, known_to_answer=True)
        while unseen:
            read = partial(board.read, cursor)
            page = yield from persistently(board, read, deadline, known_to_answer=True)
            for chunk in page.chunks:
                for found in scanner.feed(chunk):
                    if isinstance(found, Frame):
                        unseen.pop(found.text, None)
            cursor = page.cursor
            if page.at_tail:
                break
    except (AppendTooLarge, CursorLost, Refused):
        return False
    return not unseen
