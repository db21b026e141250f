"""The blind post, which looks for its own frames and does not read the log."""

import re
from functools import partial

from boardkit.errors import BoardUnreachable, InvalidInput, Refused
from boardkit.format.merkle import Head
from boardkit.format.scanner import Scanner
from boardkit.format.writer import Draft, pack_appends
from boardkit.limits import FRAME_BYTES
from boardkit.state.state import State
from boardkit.sync.adapter import AppendTooLarge, CursorLost, Page
from boardkit.sync.effects import Flow, call
from boardkit.sync.outgoing import Outgoing, Receipt
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.read.pages import frames_in, read_page, read_to_tail
from boardkit.sync.retries import Deadline, persistently
from boardkit.sync.write.appends import append_key
from boardkit.sync.write.commit import Commit, commit, or_refusal
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.saving import IN_THE_OUTBOX, Saved, possibly_committed
from boardkit.sync.write.sealing import sealed, unsigned
from boardkit.sync.write.secrets import can_open
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import earlier_outcome, missing_scope, sign

# A board may have changed the white space in a frame.
_MOVE = re.compile(rb"\[bk1[\s\xc2\xa0]+move[\s\xc2]")


def send_blind(session: Session, draft: Draft, head: Head | None = None) -> Flow[Receipt]:
    """Sign at `head`, or else at the last head known to cover our grant."""
    deadline = session.deadline()
    seen = head if head and session.pinned else _known_head(session, draft)
    outbox = session.outbox()
    has_moved = bool(session.replica.route.moves)
    _refuse_if_private(session)
    if (
        seen is None
        or session.halted
        or has_moved
        or (yield from call(outbox.has_orphans))
        or not (first := (yield from _first_page(session, draft, seen, deadline)))
    ):
        yield from ready_to_write(session, deadline, opens_for=[draft])
        _refuse_if_private(session)
        return (yield from commit(session, [draft], durable=True))[0]
    if earlier := earlier_outcome(session, draft):
        return or_refusal([earlier])[0]

    outgoing = sign(session, draft, seen=seen)
    writing = Commit(session, [outgoing], durable=True)
    assert writing.saved
    try:
        yield from writing.saved.keep([outgoing])
        if (yield from _append_and_look(session, outgoing, first, deadline)):
            writing.saved.remove()
            return Receipt(str(session.board_id), None, draft.kind, draft.id, session.key)
        # Something is amiss, and only the log can say what.
        yield from ready_to_read(session, deadline)
        return or_refusal((yield from writing.run()))[0]
    except BoardUnreachable as trouble:
        raise possibly_committed(draft.kind, trouble, IN_THE_OUTBOX) from None
    finally:
        writing.saved.let_go()


def _refuse_if_private(session: Session) -> None:
    if session.replica.opening.is_private:
        raise InvalidInput(
            "a post to a private board cannot be blind: only the log says which secret is safe",
            "Leave out --blind.",
        )


def _first_page(
    session: Session, draft: Draft, seen: Head, deadline: Deadline
) -> Flow[Page | None]:
    """None unless it opens our board, as one that is not private, and shows no sign of a move."""
    try:
        page = yield from read_page(session.board, None, deadline)
    except BoardUnreachable as trouble:
        if not (session.replica.board or can_open(session)):
            raise
        # With no word from the board, it may be a private one.
        outgoing = (unsigned if session.replica.board else sealed)(session, draft, seen)
        saved = Saved(session, None)
        try:
            yield from saved.keep([outgoing])
            yield from call(session.outbox().sync, shielded=True)
        finally:
            saved.let_go()
        raise possibly_committed(draft.kind, trouble, IN_THE_OUTBOX) from None
    text, state = b"".join(page.chunks), State(session.board_id)
    state.feed(text[:FRAME_BYTES])
    is_plain = state.opening.access in ("public", "members") and state.route.back_to is None
    return page if is_plain and not _MOVE.search(text) else None


def _known_head(session: Session, draft: Draft) -> Head | None:
    if session.notes.board is None:
        return None
    if session.is_sound() and missing_scope(session, draft):
        return None
    return session.notes.head


def _append_and_look(
    session: Session, outgoing: Outgoing, first: Page, deadline: Deadline
) -> Flow[bool]:
    """Whether the text after the old tail shows every frame intact."""
    board = session.board
    tail = yield from persistently(board, board.tail, deadline)
    # With no deduplication, a retry would have to read the log first.
    if tail is None or (board.may_lag and not board.deduplicates):
        return False
    unseen = dict.fromkeys(frame.text for frame in outgoing.frames)
    scanner, may_have_moved = Scanner(), False
    # What is appended behind a `move` is lost, so look through all that this machine has not.
    cursor = first.cursor
    if not first.at_tail:
        cursor = session.reading.looked_through or session.replica.cursor or first.cursor

    def tick_off(page: Page) -> Flow[None]:
        nonlocal may_have_moved, cursor
        yield from ()
        cursor = page.cursor
        for frame in frames_in(scanner, page.chunks):
            may_have_moved |= frame.kind == "move"
            unseen.pop(frame.text, None)

    try:
        for frames in list(pack_appends(outgoing.frames, board.cap)):
            text = "".join(f"{frame.text}\n" for frame in frames)
            yield from persistently(board, partial(board.append, text, append_key(text)), deadline)
        yield from read_to_tail(lambda: board, cursor, deadline, tick_off)
    except (AppendTooLarge, CursorLost, Refused):
        return False
    if unseen or may_have_moved:
        return False
    session.reading.looked_through = cursor
    return True
