"""Get ready to write: read the board, and open it if that is what the caller means."""

import logging
from collections.abc import Sequence
from functools import partial
from hashlib import sha256

from boardkit.errors import BoardkitError, BoardMissing, Refused
from boardkit.format.bodies import Body
from boardkit.format.merkle import EMPTY_HEAD
from boardkit.format.sealing import Blob
from boardkit.format.writer import Draft, draft, without_absent
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.blobs import Blobs
from boardkit.sync.read.catch_up import catch_up, no_board, ready_to_read
from boardkit.sync.read.losses import forget
from boardkit.sync.retries import Deadline, persistently
from boardkit.sync.write.commit import commit
from boardkit.sync.write.outbox import flush_first, gather
from boardkit.sync.write.secrets import can_open, hand_out
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import sign

logger = logging.getLogger("boardkit")


def ready_to_write(
    session: Session, deadline: Deadline, *, opens_for: Sequence[Draft] = ()
) -> Flow[None]:
    """Read before writing, and send what the outbox holds first.

    For the entries in `opens_for`, a board that nobody has opened is opened as public.
    """
    session.signer()
    if opens_for and session.pinned is None and not session.notes.held:
        try:
            yield from catch_up(session, deadline)
        except BoardMissing:
            if session.board is not session.home:
                raise  # The address holds a board that has moved, and another place is missing.
        if session.replica.board is None:
            yield from _open_in_passing(session, opens_for)
    else:
        yield from ready_to_read(session, deadline)
    yield from flush_first(session, deadline)
    state = session.replica
    if state.opening.is_private and not can_open(session) and state.members.scopes(session.key):
        # No later process could seal its entries anew, so the first seal has to be right.
        yield from hand_out(session, commit)


def resume(session: Session) -> Flow[None]:
    """Send what an earlier client of this key left behind. Failing to is no reason to stop."""
    if session.notes.board is None:
        return
    try:
        yield from gather(session)
        if (yield from call(session.outbox().has_orphans)):
            yield from ready_to_write(session, session.deadline())
    except BoardkitError as trouble:
        logger.warning("the outbox has entries that could not be sent yet: %s", trouble.message)


def allocate(session: Session) -> Flow[str]:
    """Have the service make a board. Returns its address."""
    attempt = partial(session.board.allocate, session.host.uuid())
    return (yield from persistently(session.board, attempt, session.deadline()))


def look_for_board(session: Session) -> Flow[None]:
    """Read the address. Unless it is pinned, it may well hold no board."""
    try:
        yield from catch_up(session, session.deadline())
    except BoardMissing:
        if session.pinned or session.board is not session.home:
            raise
        yield from forget(session)
    if session.replica.board is None and session.pinned:
        raise no_board(session)


def init(
    session: Session,
    access: str,
    title: str | None = None,
    store: str | None = None,
    guarding: Flow[Body] | None = None,
) -> Flow[None]:
    """Open the board, or find it open just as asked. `guarding` gives its guards and quorum."""
    yield from look_for_board(session)
    if session.replica.board is None:
        if store is not None:
            yield from _try_store(session, session.open_store(store, True))
        guards = (yield from guarding) if guarding else {}
        fields = without_absent(access=access, title=title or None, store=store)
        yield from _open(session, fields | guards)

    opening = session.replica.opening
    if opening.access != access or (access != "public" and opening.key != session.key):
        raise Refused(
            f"{session.board.shown} is already open, as a {opening.access} board of key"
            f" {str(opening.key)[:8]}",
            "Choose another address.",
        )
    if opening.store != store:
        raise Refused(
            f"{session.board.shown} is already open, with another store or none",
            "A store is part of a board's id, so it cannot change. Choose another address.",
        )
    if opening.is_private and not len(session.replica.secrets.ids):
        yield from hand_out(session, commit)  # The first secret is the key of every mask.


def _try_store(session: Session, store: Blobs) -> Flow[None]:
    """Its address is part of the board's id, so a slip must show now."""
    probe = Blob(sha256(content := session.host.uuid().encode()).hexdigest(), len(content))
    yield from persistently(store, store.create, session.deadline())
    yield from persistently(store, partial(store.put, {probe.name: content}), session.deadline())
    found = yield from persistently(store, partial(store.get, [probe]), session.deadline())
    yield from persistently(store, partial(store.delete, [probe.name]), session.deadline())
    if found != [content]:
        raise Refused(f"the store {store.shown} does not give back what it was given")


def _open_in_passing(session: Session, entries: Sequence[Draft]) -> Flow[None]:
    for entry in entries:
        sign(session, entry)  # One that is too large to send must not even open the board.
    if (yield from _open(session, {"access": "public"})):
        shown = session.board.shown
        logger.warning("opened %s as a public board, with id %s", shown, session.board_id)


def _open(session: Session, body: Body) -> Flow[bool]:
    """Returns whether ours was the first opening. If not, the first is adopted."""
    board, opening = session.board, draft("open", session.host.uuid(), body)
    sign(session, opening, seen=EMPTY_HEAD)  # One that is too long must not even make the place.
    yield from persistently(board, board.create, session.deadline())
    yield from commit(session, [opening], durable=False, seen=EMPTY_HEAD)
    return session.replica.find(session.key, opening.id) is not None
