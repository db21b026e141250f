"""The blind post, which looks for its own frames and does not read the log."""

from functools import partial
from itertools import chain

from boardkit.errors import BoardUnreachable, Refused
from boardkit.format.frames import Frame
from boardkit.format.merkle import Head
from boardkit.format.scanner import Scanner
from boardkit.format.writer import Draft, pack_appends
from boardkit.limits import FRAME_BYTES
from boardkit.sync.adapter import AppendTooLarge, CursorLost, Page
from boardkit.sync.effects import Flow, call
from boardkit.sync.outgoing import Outgoing, Receipt
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.read.pages import read_page, read_to_tail
from boardkit.sync.retries import Deadline, persistently
from boardkit.sync.write.appends import append_key
from boardkit.sync.write.commit import Commit, commit, or_refusal
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.saving import IN_THE_OUTBOX, possibly_committed
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import earlier_outcome, missing_scope, sign


def send_blind(session: Session, draft: Draft, head: Head | None = None) -> Flow[Receipt]:
    """Sign at `head`, or else at the last head known to cover our grant."""
    deadline = session.deadline()
    seen = head if head and session.pinned else _known_head(session, draft)
    outbox = session.outbox()
    has_moved = bool(session.replica.route.moves)
    if seen is None or session.halted or has_moved or (yield from call(outbox.has_orphans)):
        yield from ready_to_write(session, deadline, opens_for=[draft])
        return (yield from commit(session, [draft], durable=True))[0]
    if earlier := earlier_outcome(session, draft):
        return or_refusal([earlier])[0]

    outgoing = sign(session, draft, seen=seen)
    writing = Commit(session, [outgoing], durable=True)
    assert writing.saved
    try:
        yield from writing.saved.keep([outgoing])
        if (yield from _append_and_look(session, outgoing, deadline)):
            writing.saved.remove()
            return Receipt(str(session.board_id), None, draft.kind, draft.id, session.key)
        # Something is amiss, and only the log can say what.
        yield from ready_to_read(session, deadline)
        return or_refusal((yield from writing.run()))[0]
    except BoardUnreachable as trouble:
        raise possibly_committed(draft.kind, trouble, IN_THE_OUTBOX) from None
    finally:
        writing.saved.let_go()


def _known_head(session: Session, draft: Draft) -> Head | None:
    if session.notes.board is None:
        return None
    if session.is_sound() and missing_scope(session, draft):
        return None
    return session.notes.head


def _opens_as_expected(session: Session, text: bytes) -> bool:
    """Whether a first page begins with our board's opening, and shows no sign of a move."""
    found = Scanner().feed(text[:FRAME_BYTES])
    first = next((each for each in found if isinstance(each, Frame)), None)
    is_ours = first is not None and first.hash.hex()[:32] == session.board_id
    return is_ours and b"[bk1 move " not in text


def _append_and_look(session: Session, outgoing: Outgoing, deadline: Deadline) -> Flow[bool]:
    """Whether the text after the old tail shows every frame intact."""
    board = session.board
    cursor = yield from persistently(board, board.tail, deadline)
    # With no deduplication, a retry would have to read the log first.
    if cursor is None or (board.may_lag and not board.deduplicates):
        return False
    first = yield from read_page(board, None, deadline)
    if not _opens_as_expected(session, b"".join(first.chunks)):
        return False
    unseen = dict.fromkeys(frame.text for frame in outgoing.frames)
    scanner, may_have_moved = Scanner(), False
    # What is appended behind a `move` is lost, so look through all that this machine has not.
    if not first.at_tail:
        cursor = session.reading.looked_through or session.replica.cursor or first.cursor

    def tick_off(page: Page) -> Flow[None]:
        nonlocal may_have_moved, cursor
        yield from ()
        cursor = page.cursor
        for found in chain.from_iterable(map(scanner.feed, page.chunks)):
            if isinstance(found, Frame):
                may_have_moved |= found.kind == "move"
                unseen.pop(found.text, None)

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
