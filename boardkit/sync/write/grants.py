"""Give and take scopes."""

import logging
from collections.abc import Iterable

from boardkit.errors import InvalidInput, InvalidKey, Refused
from boardkit.format.frames import KEY
from boardkit.format.inert import quoted
from boardkit.format.kinds import EVERYONE, SCOPES
from boardkit.format.writer import draft, several, without_absent
from boardkit.state.members import Scopes, in_order
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.guards import ask_every_guard
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.session import Session

logger = logging.getLogger("boardkit")


def key_of(session: Session, who: str) -> str:
    """`who` is a key in hex, or a name that was granted on the board."""
    if KEY.fullmatch(who):
        return who
    owner = session.replica.members.owner_of(who)
    if owner is None:
        raise InvalidKey(
            f"{quoted(who)} is not a key, a key file or a name granted on this board",
            "Give 64 hex digits, an ssh-ed25519 line or a .pub file.",
        )
    if owner.granted_at is None:
        raise InvalidKey(
            f"nobody was granted the name {quoted(who)}, and anyone can call itself that",
            f"If you mean the key that did, give it in full: {owner.key}",
        )
    return owner.key


def grant(
    session: Session, who: str, scopes: Iterable[str], only: bool, name: str | None
) -> Flow[Receipt]:
    asked = frozenset(several(scopes))
    for unknown in sorted(asked.difference(SCOPES)):
        raise InvalidInput(f"{quoted(unknown)} is not a scope", f"Use {', '.join(SCOPES)}.")
    # One at a time: a grant that has not seen the one before it would be stale.
    receipt = yield from session.writing.granting.around(_grant(session, who, asked, only, name))
    given = session.replica.history[receipt.index or 0].body

    def on_guard(guard: Session) -> Flow[Receipt]:
        # All of the key's scopes, which makes up for a grant that this guard missed.
        granting = _grant(guard, given["key"], frozenset(given["scopes"]), only, name)
        return guard.writing.granting.around(granting)

    for trouble in (yield from ask_every_guard(session, on_guard)).troubles.values():
        logger.warning("a guard did not take that change, so repeat it later: %s", trouble)
    return receipt


def _grant(
    session: Session, who: str, asked: Scopes, only: bool, name: str | None
) -> Flow[Receipt]:
    deadline = session.deadline()
    yield from ready_to_write(session, deadline)
    members = session.replica.members
    key = who if who == EVERYONE else key_of(session, who)
    scopes = asked if only else asked | members.scopes(key)
    admins = [each for each in members.grants if "admin" in members.scopes(each)]
    if admins == [key] and "admin" not in scopes and "admin" in members.scopes(session.key):
        raise Refused(
            "that would remove the last admin, and nobody could ever grant again",
            "Grant admin to another key first.",
        )
    body = without_absent(key=key, scopes=list(in_order(scopes)), name=name)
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
    return receipt
