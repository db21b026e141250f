"""Have the board go on in another place (format, section 9). It is safe to repeat."""

import logging
from contextlib import suppress
from functools import partial

from boardkit.errors import BoardMissing, BoardUnreachable, InvalidInput, NotPermitted, Refused
from boardkit.format.frames import Frame
from boardkit.format.merkle import Head
from boardkit.format.scanner import Scanner
from boardkit.format.signatures import is_signed
from boardkit.format.writer import draft
from boardkit.limits import MOVES
from boardkit.state.route import origin_in_marker
from boardkit.sync.adapter import AppendTooLarge, Board, Page
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.catch_up import catch_up, read_afresh
from boardkit.sync.read.pages import read_to_tail
from boardkit.sync.retries import Backoff, persistently
from boardkit.sync.write.appends import append_key
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import receipt_for, sign

logger = logging.getLogger("boardkit")

_FRAMES_LOOKED_AT = 100


def ready_to_move(session: Session) -> Flow[None]:
    yield from ready_to_write(session, session.deadline())
    if "admin" not in session.replica.members.scopes(session.key):
        raise NotPermitted(f"key {session.key[:8]} lacks the scope `admin`, which a move needs")


def move(session: Session, address: str, home_address: str) -> Flow[Receipt]:
    """After `ready_to_move`. Both addresses are written as inside a board."""
    route, old, new = session.replica.route, session.board, session.places.at(address)
    moves, seen = len(route.moves), session.replica.tree.head()
    if new.address == old.address:
        if not moves:
            raise InvalidInput(f"the board is at {old.shown} already")
        yield from read_afresh(session)  # The old place may have lost the move since we passed it.
        return last_move(session)
    if moves >= MOVES:
        raise Refused(f"the board has moved {MOVES:,} times, and no reader follows more moves")
    try:
        session.places.check_named(address, old)
    except InvalidInput as refusal:
        raise InvalidInput(f"no reader could follow that move: {refusal.message}") from None
    route_back = route.at or home_address
    marker, *earlier_use = yield from _mark(session, new, route_back)

    yield from catch_up(session, session.deadline())
    if len(session.replica.route.moves) == moves:
        if any(_is_from_a_lost_future(session, frame) for frame in earlier_use):
            raise Refused(
                f"nothing was moved: the board has gone on there before, at {new.shown}, and"
                f" {old.shown} has lost that move",
                "Restore the old place from a later backup, or from a snapshot. If it was never"
                " restored, a stranger has written to the new one: choose another.",
            )
        entry = draft("move", session.host.uuid(), {"to": address, "marker": marker.hash.hex()})
        # Never from the outbox: by then the marker may be gone, and the board would lead nowhere.
        yield from commit(session, [entry], durable=False, seen=seen)
    if session.board.address != new.address:
        raise Refused(
            f"another move came first: the board is now at {session.board.shown}",
            f"{new.shown} holds an unused marker, so it cannot be used again.",
        )
    try:
        session.places.check_named(route_back, new)
    except InvalidInput:
        logger.warning(
            "the new address does not open this board by itself, as readers may not follow it back"
            " to the old one. Go on using the old address, or publish"
            " `boardkit snapshot --archive`"
        )
    return last_move(session)


def last_move(session: Session) -> Receipt:
    entry = session.replica.history[session.replica.route.moves[-1].index]
    return receipt_for(session, entry)


def _mark(session: Session, new: Board, origin: str) -> Flow[list[Frame]]:
    """Our marker; or that of an earlier try or another admin, and the frames that follow it."""
    frames = yield from _beginning(session, new)
    if frames is None:
        yield from _append_marker(session, new, origin)
        backoff = Backoff(session.deadline())
        while (frames := (yield from _beginning(session, new))) is None:
            if not (yield from backoff.pause()):
                raise BoardUnreachable(f"{new.shown} took the marker, but does not show it")
        frames = frames[:1]
    if frames and origin_in_marker(frames[0]) == origin and _is_by_an_admin(session, frames[0]):
        return frames
    is_other = frames and session.board_id not in (frames[0].board, frames[0].hash.hex()[:32])
    raise Refused(
        f"nothing was moved: {new.shown} {'holds another board' if is_other else 'is not empty'}",
        "Choose an address that nobody has used. If that place changes text, add --base64.",
    )


def _append_marker(session: Session, new: Board, origin: str) -> Flow[None]:
    marker, *more = sign(session, draft("arrive", session.host.uuid(), {"from": origin})).frames
    if more:
        raise InvalidInput("the board's address is too long for the one frame of a marker")
    text, patience = f"{marker.text}\n", session.deadline()
    yield from persistently(new, new.create, patience)
    try:
        yield from persistently(new, partial(new.append, text, append_key(text)), patience)
    except AppendTooLarge:
        raise Refused(f"{new.shown} has no room for a frame") from None


def _beginning(session: Session, new: Board) -> Flow[list[Frame] | None]:
    """The frames on the first page of a place that has any text. None if it is empty."""
    scanner, frames, has_text = Scanner(), list[Frame](), False

    def take(page: Page) -> Flow[None]:
        nonlocal has_text
        yield from ()
        for chunk in page.chunks:
            has_text = has_text or bool(chunk.strip())
            frames.extend(each for each in scanner.feed(chunk) if isinstance(each, Frame))
            if len(frames) >= _FRAMES_LOOKED_AT:
                break
        page.at_tail = page.at_tail or has_text

    with suppress(BoardMissing):
        yield from read_to_tail(lambda: new, None, session.deadline(), take)
    return frames[:_FRAMES_LOOKED_AT] if has_text else None


def _is_from_a_lost_future(session: Session, frame: Frame) -> bool:
    """Whether a writer, whose grant may be lost too, had seen a log that the old place lacks."""
    seen = Head(frame.seen_size, frame.seen_root)
    return not session.replica.tree.extends(seen) and _is_for_this_board(session, frame)


def _is_by_an_admin(session: Session, frame: Frame) -> bool:
    scopes = session.replica.members.scopes(frame.key)
    return "admin" in scopes and _is_for_this_board(session, frame)


def _is_for_this_board(session: Session, frame: Frame) -> bool:
    return is_signed(frame) and frame.board == session.board_id
