"""Sign drafts as this client, and tell from the log what became of them."""

import logging
from collections.abc import Container
from contextlib import suppress

from boardkit.errors import (
    Erased,
    IdConflict,
    NotPermitted,
    Refused,
)
from boardkit.format.bodies import is_equal
from boardkit.format.frames import NO_BOARD
from boardkit.format.kinds import ENDING_KINDS, scope_needed
from boardkit.format.merkle import Head
from boardkit.format.writer import (
    Draft,
    Stamp,
    sign_frames,
)
from boardkit.state.entries import Entry
from boardkit.state.tasks import Change
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Outgoing, Receipt, Seal
from boardkit.sync.stores import CacheLost
from boardkit.sync.write.sealing import has_current_seal, unsigned
from boardkit.sync.write.session import Session

logger = logging.getLogger("boardkit")

Outcome = Receipt | Refused


def sign(
    session: Session, draft: Draft, *, seen: Head | None = None, at_ms: int | None = None
) -> Outgoing:
    """Sign at the replica's head. So a caller must not yield between deciding and signing."""
    outgoing = unsigned(session, draft, seen or session.replica.tree.head())
    return signed_if_ready(session, outgoing, at_ms)


def signed_if_ready(session: Session, outgoing: Outgoing, at_ms: int | None = None) -> Outgoing:
    """It stays unsigned if secrets have to be handed out first. Its commit does that."""
    return signed(session, outgoing, at_ms) if has_current_seal(session, outgoing) else outgoing


def signed(session: Session, outgoing: Outgoing, at_ms: int | None = None) -> Outgoing:
    stamp = Stamp(
        _name(session),
        NO_BOARD if outgoing.draft.kind == "open" else session.board_id or NO_BOARD,
        outgoing.seen,
        session.host.now_ms() if at_ms is None else at_ms,
    )
    in_base64 = session.base64 or session.notes.mangles
    frames = sign_frames(outgoing.as_sent, session.signer(), stamp, session.board.cap, in_base64)
    return Outgoing.signed(outgoing.draft, frames, outgoing.seal)


def signed_anew(
    session: Session, entries: list[Outgoing], next_up: list[int], decided: Container[int]
) -> Flow[list[Outgoing] | None]:
    """The entries, cut and encoded anew, if the board has shown that those `next_up` need it."""
    board = session.board
    mangled = [entries[at] for at in next_up if session.replica.shows_spoiled(entries[at].frames)]
    if any(each.in_base64 for each in mangled):
        raise Refused(
            f"{board.shown} changes frames even when their bodies are in base64",
            "Run `boardkit doctor --write` on it to see how.",
        )
    if mangled:
        session.notes.mangles = True
        yield from session.save_notes()
        logger.warning(
            "%s changes text, so entries go there in base64 from now on. The mangled copy stays"
            " on the board as noise: verify it with --allow-noise.",
            board.shown,
        )
    elif all(entries[at].fits(board.cap) for at in next_up):
        return None

    def anew(old: Outgoing) -> Outgoing:
        """With the same id, seal and `seen`. A later time keeps old and new pieces apart."""
        at_ms = max(session.host.now_ms(), old.frames[0].at_ms + 1)
        return signed(session, old, at_ms)

    return [
        each
        if at in decided or (each.fits(board.cap) and (each.in_base64 or not mangled))
        else anew(each)
        for at, each in enumerate(entries)
    ]


def _name(session: Session) -> str:
    """Our name, told apart by our key if it is somebody else's on this board."""
    signer = session.signer()
    owner = None
    with suppress(CacheLost):  # A receipt has to be signed even if the cache is lost.
        owner = session.replica.members.owner_of(signer.name)
    if owner is None or owner.key == signer.key:
        return signer.name
    return name_apart(signer.name, signer.key)


def name_apart(name: str, key: str) -> str:
    return f"{name[:23]}-{key[:8]}"


def receipt_for(session: Session, entry: Entry) -> Receipt:
    return Receipt(str(session.board_id), entry.index, entry.kind, entry.id, entry.key)


def earlier_outcome(session: Session, draft: Draft, seal: Seal | None = None) -> Outcome | None:
    """What the log already holds under the draft's id."""
    entry = session.replica.find(session.key, draft.id)
    if entry is None:
        return None
    # A claim has one ending, so repeating it gives the first receipt, whatever it says this time.
    if entry.kind == draft.kind and (
        draft.kind in ENDING_KINDS or _is_same(session, entry, draft, seal)
    ):
        return receipt_for(session, entry)
    return IdConflict(
        f"this key has used that id already, for a different {entry.kind} (entry {entry.index})",
        "Use a new id for new content.",
    )


def _is_same(session: Session, entry: Entry, draft: Draft, seal: Seal | None) -> bool:
    if seal and entry.body == seal.draft.body:
        return True
    if entry.kind == "task" and session.replica.opening.is_private:
        return True  # Its id comes from its public fields. Whoever adds it compares the input.
    try:
        return is_equal(session.replica.unsealed(entry).body, draft.body)
    except Erased:  # It must not be written again.
        return True


def missing_scope(session: Session, draft: Draft, since: int | None = None) -> NotPermitted | None:
    """Why the log would refuse the draft, if it was signed at size `since` (or is signed now)."""
    if draft.kind == "open":
        return None
    session.check_not_forgotten()
    reader = session.replica
    size = session.replica.tree.size if since is None else since
    scopes = reader.members.scopes_since(session.key, size)
    if reader.permits(scopes, session.key, draft.kind, draft.body):
        return None
    scope = scope_needed(draft.kind) or "post"
    is_revoked = session.key in reader.members.grants and not reader.members.scopes(session.key)
    note = "This key was revoked, so check that it has not been replaced. " * is_revoked
    return NotPermitted(
        f"key {session.key[:8]} {'lacks' if since is None else 'has lost'} the scope `{scope}`"
        f" on this board, so its {draft.kind} cannot count",
        f"{note}An admin can run `boardkit grant URL {session.key} --scope {scope}`.",
    )


def outcome(session: Session, outgoing: Outgoing) -> Outcome | None:
    """None while sending it can still help."""
    replica, draft = session.replica, outgoing.draft
    if draft.kind == "open":
        first = replica.history.get(0)
        return Receipt(str(replica.board), 0, "open", first.id, first.key) if first else None
    decided = earlier_outcome(session, draft, outgoing.seal) or missing_scope(
        session, draft, outgoing.seen.size
    )
    if decided is None and outgoing.frames and all(map(replica.has_frame, outgoing.frames)):
        return Refused(
            f"the {draft.kind} is on the board, but was not accepted", "`boardkit verify` says why."
        )
    return decided


def would_take_effect(session: Session, entry: Draft, at_ms: int) -> bool:
    """Ask the reader's own rules, so that we never sign a move that we knew to be void."""
    change = Change(session.key, entry.id, at_ms, session.replica.tree.size, entry.body)
    return session.replica.would_take_effect(entry.kind, change)


def took_effect(session: Session, receipt: Receipt) -> bool:
    entry = None if receipt.index is None else session.replica.history.get(receipt.index)
    return entry is not None and entry.effective
