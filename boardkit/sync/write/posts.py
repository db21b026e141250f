"""Posts, replies, files and an application's own kinds; and the blind post, which skips the log."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from boardkit.errors import BoardUnreachable, InvalidInput, Refused
from boardkit.format.bodies import Body
from boardkit.format.frames import Frame
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.scanner import Scanner
from boardkit.format.writer import Draft, derived_uuid, draft, pack_appends, without_absent
from boardkit.limits import FRAME_BYTES
from boardkit.state.entries import Entry
from boardkit.sync.adapter import AppendTooLarge, CursorLost, Page
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.read.pages import read_page, read_to_tail
from boardkit.sync.retries import Deadline, persistently
from boardkit.sync.session import Session
from boardkit.sync.signed import Receipt, SignedEntry
from boardkit.sync.write.delivery import append_key, possibly_committed
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.outbox import receipts, send, send_saved
from boardkit.sync.write.signing import earlier_outcome, missing_scope, sign

DEFAULT_THREAD = "general"


@dataclass(frozen=True, slots=True)
class Post:
    """What to post. With the same `id` and key it is one entry, however often it is sent."""

    text: str | None = None
    #: By default the thread of the post that is answered, or else "general".
    thread: str | None = None
    #: A post: its receipt, its entry, its UUID, its index, or the `id` that we gave it.
    reply_to: Receipt | Entry | str | int | None = None
    data: Any = None
    #: A name, and the content.
    file: tuple[str, bytes] | None = None
    id: str | None = None


def entry_uuid(session: Session, given: str | None) -> str:
    if given == "":
        raise InvalidInput("an id cannot be empty", "Leave it out to get a random one.")
    return session.host.uuid() if given is None else derived_uuid("entry", session.key, given)


def post(
    session: Session, given: Iterable[Post | str], blind: bool | Head = False
) -> Flow[list[Receipt]]:
    posts = [Post(each) if isinstance(each, str) else each for each in given]
    drafts = [_draft_post(session, each, None) for each in posts]
    replies = any(each.reply_to is not None for each in posts)
    if blind and not replies and len(drafts) == 1:
        head = blind if isinstance(blind, Head) else None
        return [(yield from send_blind(session, drafts[0], head))]
    deadline = session.deadline()
    yield from ready_to_write(session, deadline, opens_for=() if replies else drafts)
    for at, each in enumerate(posts):
        if each.reply_to is not None:
            drafts[at] = _draft_post(session, each, _parent(session, each.reply_to))
    return (yield from send(session, drafts, deadline))


def append(session: Session, kind: str, body: Body, given_id: str | None) -> Flow[Receipt]:
    """An entry that changes nothing: a `witness`, or one of an application's `x-…` kinds."""
    if kind != "witness" and not kind.startswith("x-"):
        raise InvalidInput(f"the kind {quoted(kind)} must begin with x-, as in x-metrics")
    entry, deadline = draft(kind, entry_uuid(session, given_id), body), session.deadline()
    yield from ready_to_write(session, deadline, opens_for=() if kind == "witness" else [entry])
    return (yield from send(session, [entry], deadline))[0]


def _draft_post(session: Session, wanted: Post, parent: Entry | None) -> Draft:
    thread = DEFAULT_THREAD if parent is None else parent.body["thread"]
    if parent and wanted.thread not in (None, thread):
        raise InvalidInput(
            f"the post that is answered is in thread {quoted(thread)}",
            "Leave the thread out, and the reply follows it there.",
        )
    name, content = wanted.file or (None, b"")
    body = without_absent(
        thread=thread if wanted.thread is None else wanted.thread,
        reply_to=parent and {"key": parent.key, "id": parent.id},
        text=wanted.text,
        data=wanted.data,
        file=wanted.file and {"name": name, "base64": base64.b64encode(content).decode()},
    )
    return draft("post", entry_uuid(session, wanted.id), body)


def _parent(session: Session, reference: Receipt | Entry | str | int) -> Entry:
    replica = session.replica

    if isinstance(reference, int):
        parent = replica.history.get(reference)
    elif isinstance(reference, str):
        parent = replica.history.post(reference.lower()) or replica.find(
            session.key, entry_uuid(session, reference)
        )
        number = reference.removeprefix("#")
        if parent is None and number.isdecimal() and len(number) < 16:
            parent = replica.history.get(int(number))
    else:
        parent = replica.find(reference.key, reference.id)
    if parent is None or parent.kind != "post":
        wanted = reference if isinstance(reference, int | str) else reference.id
        raise InvalidInput(
            f"there is no post {quoted(str(wanted))} to reply to",
            "Give its UUID or index, which `boardkit read` shows. An --id names a post only for"
            " the key that gave it.",
        )
    return parent


def send_blind(session: Session, draft: Draft, head: Head | None = None) -> Flow[Receipt]:
    """Sign at `head`, or else at the last head known to cover our grant."""
    deadline = session.deadline()
    seen = head if head and session.pinned else _known_head(session, draft)
    outbox = session.outbox()
    has_moved = bool(session.replica.route.moves)
    if seen is None or session.halted or has_moved or (yield from call(outbox.has_orphans)):
        yield from ready_to_write(session, deadline, opens_for=[draft])
        return (yield from send(session, [draft], deadline))[0]
    if earlier := earlier_outcome(session, draft):
        return receipts([earlier])[0]

    parcel = sign(session, draft, seen=seen)
    batch = yield from call(lambda: outbox.put(str(session.board_id), [parcel]), shielded=True)
    try:
        if (yield from _append_and_look(session, parcel, deadline)):
            yield from call(partial(outbox.remove, batch), shielded=True)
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


def _opens_as_expected(session: Session, text: bytes) -> bool:
    """Whether a first page begins with our board's opening, and shows no sign of a move."""
    found = Scanner().feed(text[:FRAME_BYTES])
    first = next((each for each in found if isinstance(each, Frame)), None)
    is_ours = first is not None and first.hash.hex()[:32] == session.board_id
    return is_ours and b"[bk1 move " not in text


def _append_and_look(session: Session, parcel: SignedEntry, deadline: Deadline) -> Flow[bool]:
    """Whether the text after the old tail shows every frame intact."""
    board = session.board
    cursor = yield from persistently(board, board.tail, deadline)
    # With no deduplication, a retry would have to read the log first.
    if cursor is None or (board.may_lag and not board.deduplicates):
        return False
    first = yield from read_page(board, None, deadline)
    if not _opens_as_expected(session, b"".join(first.chunks)):
        return False
    unseen = dict.fromkeys(frame.text for frame in parcel.frames)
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
        for frames in list(pack_appends(unseen, board.cap)):
            text = "".join(f"{frame}\n" for frame in frames)
            yield from persistently(board, partial(board.append, text, append_key(text)), deadline)
        yield from read_to_tail(lambda: board, cursor, deadline, tick_off)
    except (AppendTooLarge, CursorLost, Refused):
        return False
    if unseen or may_have_moved:
        return False
    session.reading.looked_through = cursor
    return True
