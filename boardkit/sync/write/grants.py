"""Give and take scopes."""

import logging
from collections.abc import Iterable
from functools import partial
from typing import Any

from boardkit.errors import InvalidInput, InvalidKey, Refused
from boardkit.format.bodies import Body
from boardkit.format.frames import KEY
from boardkit.format.inert import quoted
from boardkit.format.kinds import EVERYONE, READ, SCOPES
from boardkit.format.writer import draft, several, without_absent
from boardkit.state.members import Scopes, in_order
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.guards import ask_every_guard
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.secrets import can_open, hand_out
from boardkit.sync.write.session import Session

logger = logging.getLogger("boardkit")


class UnknownName(InvalidKey):
    pass


def key_of(session: Session, who: str) -> str:
    """`who` is a key in hex, a name that was granted on the board, or an agent of this machine."""
    if KEY.fullmatch(who):
        return who
    owner = session.replica.members.owner_of(who)
    if (ours := session.key_of_agent(who)) and (owner is None or owner.key == ours):
        return ours
    if owner is None:
        raise UnknownName(
            f"{quoted(who)} is not a key, a key file or a name granted on this board",
            "Give 64 hex digits, an ssh-ed25519 line or a .pub file."
            " `boardkit whoami --as NAME` makes an agent's key.",
        )
    if owner.granted_at is None:
        raise UnknownName(
            f"nobody was granted the name {quoted(who)}, and anyone can call itself that",
            f"If you mean the key that did, give it in full: {owner.key}",
        )
    return owner.key


def known_scopes(scopes: Iterable[str]) -> Scopes:
    asked = frozenset(several(scopes))
    for unknown in sorted(asked - {READ, *SCOPES}):
        advice = f"Use {', '.join(SCOPES)}; or on a private board, {READ}."
        raise InvalidInput(f"{quoted(unknown)} is not a scope", advice)
    return asked


def grant(
    session: Session, who: str, scopes: Iterable[str], only: bool, name: str | None, **here: Any
) -> Flow[Receipt]:
    """On the board and its guards. The fields in `here` mean something on the board alone."""
    asked = known_scopes(scopes)
    yield from ready_to_write(session, session.deadline())
    key = who if who == EVERYONE else key_of(session, who)
    if name is not None:
        refuse_a_name_in_use(session, name, key)
    receipt = yield from grant_here(session, key, asked, only, name=name, **here)
    # All of the key's scopes, which makes up for a grant that a guard missed.
    scopes = frozenset(session.replica.history[receipt.index or 0].body["scopes"])
    on_guard = partial(grant_here, key=key, asked=scopes - {READ}, only=only, name=name)
    for trouble in (yield from ask_every_guard(session, on_guard)).troubles.values():
        logger.warning("a guard did not take that change, so repeat it later: %s", trouble)
    return receipt


def refuse_a_name_in_use(session: Session, name: str, *rightful: str) -> None:
    """Whoever then revoked that name would revoke the new key, and leave the old one at work."""
    members = session.replica.members
    owner = members.owner_of(name) if isinstance(name, str) else None
    is_anothers = owner and owner.granted_at is not None and owner.key not in rightful
    if owner and is_anothers and members.scopes(owner.key):
        raise Refused(
            f"the name {quoted(name)} belongs to key {owner.key[:8]}, which still has scopes",
            f"To put the new key in its place, give --replaces {owner.name}.",
        )


def grant_here(session: Session, key: str, asked: Scopes, only: bool, **more: Any) -> Flow[Receipt]:
    # One at a time: a grant that has not seen the one before it would be stale.
    return session.writing.granting.around(_grant(session, key, asked, only, more))


def _grant(session: Session, key: str, asked: Scopes, only: bool, more: Body) -> Flow[Receipt]:
    yield from ready_to_write(session, session.deadline())
    members = session.replica.members
    is_private, is_newcomer = session.replica.opening.is_private, not members.scopes(key)
    if READ in asked and not is_private:
        raise InvalidInput(f"anyone can read this board, so it has no scope `{READ}`")
    if asked and key == EVERYONE and is_private:
        raise InvalidInput("on a private board, only a key can have a scope")
    scopes = asked if only else asked | members.scopes(key)
    if (
        members.admins() == [key]
        and "admin" not in scopes
        and "admin" in members.scopes(session.key)
    ):
        raise Refused(
            "that would remove the last admin, and nobody could ever grant again",
            "Grant admin to another key first.",
        )
    if scopes and key in members.doubts:
        raise Refused(
            f"key {key[:8]} may have been stolen, and no gate will ever count it again",
            "Make a new key.",
        )
    body = without_absent(key=key, scopes=list(in_order(scopes)), **more)
    [receipt] = yield from commit(
        session, [draft("grant", session.host.uuid(), body)], durable=True
    )

    history = session.replica.members.grants[key]
    given = next(each.scopes for each in reversed(history) if each.index == receipt.index)
    if given != scopes:
        raise Refused(
            f"another grant for {key[:8]} landed first, so this one gave only"
            f" {', '.join(in_order(given)) or 'nothing'}",
            "Look at `boardkit members`, and grant again if it is still wanted.",
        )
    if is_private and session.replica.members.scopes(session.key):
        yield from _hand_out_after(session, key if scopes and is_newcomer else None)
    return receipt


def _hand_out_after(session: Session, newcomer: str | None) -> Flow[None]:
    if can_open(session):
        yield from hand_out(session, commit, newcomer)
    elif newcomer:
        logger.warning(
            "a key in ssh-agent holds no secret to give, so %s can read once another member has"
            " posted, added a task or given a result",
            newcomer[:8],
        )
