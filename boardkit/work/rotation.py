"""Put one key in another's place, and revoke one that may have been stolen."""

import logging
import re
from collections.abc import Iterable
from datetime import datetime
from itertools import takewhile
from operator import attrgetter

from boardkit.errors import BoardUnreachable, InvalidInput, NotPermitted, Refused
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.format.kinds import EVERYONE, READ
from boardkit.format.times import parse_time
from boardkit.format.writer import draft, without_absent
from boardkit.state.members import Grant, Scopes
from boardkit.state.state import State
from boardkit.state.tasks import Task
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.guards import ask_every_guard
from boardkit.sync.write.commit import commit
from boardkit.sync.write.grants import grant, grant_here, key_of, known_scopes, refuse_a_name_in_use
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import receipt_for

logger = logging.getLogger("boardkit")

_INDEX = re.compile("[0-9]{1,15}")


def replace(
    session: Session, new: str, old: str, scopes: Iterable[str], name: str | None
) -> Flow[Receipt]:
    """Each step is left out if it has been taken, so running it again finishes it."""
    more = known_scopes(scopes)
    if EVERYONE in (new, old):
        raise InvalidInput("only a key can replace a key, or be replaced")
    yield from ready_to_write(session, session.deadline())
    new, old = key_of(session, new), key_of(session, old)
    if old == new and (earlier := _handover(session.replica, new)):
        old = str(earlier.replaces)  # Its name has passed to the new key already.
    if old == new:
        raise InvalidInput("a key cannot replace itself")
    if name is not None:
        refuse_a_name_in_use(session, name, new, old)
    yield from _let_in(session, new, old, more, name)
    # A key that replaces itself needs its scopes to the last. Any other may have leaked.
    if old == session.key:
        yield from _pass_on_tasks(session, new, old)
    yield from _shut_out(session, old)
    handover = _handover(session.replica, new, old)
    assert handover

    def on_guard(guard: Session) -> Flow[None]:
        yield from ready_to_write(guard, guard.deadline())
        try:
            if scopes := session.replica.members.scopes(new) - {READ}:
                yield from _let_in(guard, new, old, scopes, name)
            yield from _shut_out(guard, old)
        except NotPermitted:
            members = guard.replica.members
            if members.scopes(old) != members.scopes(new) or old in members.grants:
                raise
            logger.warning(
                "the guard %s is public, so the old key can write there", guard.home.shown
            )

    troubles = (yield from ask_every_guard(session, on_guard)).troubles.values()
    for trouble in troubles:
        logger.warning("a guard did not take that change: %s", trouble)
    yield from _pass_on_tasks(session, new, old)
    if troubles:
        raise BoardUnreachable(
            "the key is replaced on the board, but not on every guard",
            "Run this again with the same key, or have that guard's admin run it on the guard.",
        )
    return receipt_for(session, session.replica.history[handover.index])


def _handover(state: State, new: str, old: str | None = None) -> Grant | None:
    """The latest grant in which the key replaced that one, or any, if it is not revoked since."""
    grants = takewhile(attrgetter("scopes"), reversed(state.members.sound_grants(new)))
    return next((each for each in grants if each.replaces and old in (None, each.replaces)), None)


def _let_in(session: Session, new: str, old: str, more: Scopes, name: str | None) -> Flow[None]:
    members = session.replica.members
    is_in = _handover(session.replica, new, old) is not None
    scopes = more if is_in else more | _last_scopes(session.replica, old)
    if not (is_in or scopes):
        raise Refused(f"key {old[:8]} has never had a scope here", "Check it, or give --scope.")
    names: list[str | None] = [
        each.name
        for each in members.granted_names(old)
        if each.granted_at not in members.thefts.void
    ]
    names += [name] if name and (names or name != members.granted_name(new)) else []
    if not names and not (is_in and scopes <= members.scopes(new)):
        names = [None]
    for each in dict.fromkeys(names):
        yield from grant_here(session, new, scopes, False, name=each, replaces=old)


def _last_scopes(state: State, key: str) -> Scopes:
    """A key that was stolen has been revoked before it is replaced. No thief's grant counts."""
    grants = state.members.sound_grants(key)
    had = (each.scopes for each in reversed(grants) if each.scopes)
    return next(had, state.members.scopes(EVERYONE))


def _shut_out(session: Session, old: str) -> Flow[None]:
    members = session.replica.members
    if members.scopes(old) or old not in members.grants:
        yield from grant_here(session, old, frozenset(), True)


def _pass_on_tasks(session: Session, new: str, old: str) -> Flow[None]:
    """Those in its queue, and those that wait for its answer."""
    state = session.replica

    def requeue(task: Task) -> Body | None:
        is_asked = (
            old in task.approvers and task.approved is not False and state.needs_approval(task)
        )
        is_asked &= not state.was_asked_by_a_thief(task)
        if not (is_asked or task.assignee == old):
            return None
        approvers = list(dict.fromkeys(new if each == old else each for each in task.approvers))
        return {"task": task.label, "attempt": task.attempt} | without_absent(
            outcome="requeue",
            reason="a key was replaced",
            replaces=old,
            to=new if task.assignee == old else task.assignee,
            approvers=approvers if is_asked else None,
        )

    waiting = (
        task
        for task in state.unfinished()
        if task.state == "queued" and not (state.is_done_late(task) or state.is_needless(task))
    )
    drafts = [draft("resolve", session.host.uuid(), b) for b in filter(None, map(requeue, waiting))]
    if drafts and "admin" not in state.members.scopes(session.key):
        raise NotPermitted(f"key {session.key[:8]} may not pass on tasks", "Run this as an admin.")
    if drafts:
        yield from commit(session, drafts, durable=True)


def revoke(session: Session, who: str, since: int | str | datetime | None) -> Flow[Receipt]:
    if since is None:
        return (yield from grant(session, who, frozenset(), True, None))
    if who == EVERYONE:
        raise InvalidInput("only a key can have been stolen, and `*` is none")
    since = int(since) if isinstance(since, str) and _INDEX.fullmatch(since) else since
    at_ms = 0 if isinstance(since, int) else parse_time(since)
    yield from ready_to_write(session, session.deadline())
    key, size = key_of(session, who), session.replica.tree.size
    index = since if isinstance(since, int) else _first_index_since(session, key, at_ms)
    if type(index) is not int or not 0 <= index <= size:
        raise InvalidInput(
            f"the board has no entry {index}: its last is {size - 1}",
            "Give an index, or a time such as 2026-12-25T07:45:00Z.",
        )
    _refuse_a_mistake(session, who, key, index)
    return (yield from grant(session, key, frozenset(), True, None, doubt_from=index))


def _refuse_a_mistake(session: Session, who: str, key: str, index: int) -> None:
    """Nobody can take a `doubt_from` back."""
    state, members = session.replica, session.replica.members
    grants = state.history.of_kind("grant", newest_first=True)
    for each in (each for each in grants if (each.body.get("name") or "").lower() == who.lower()):
        if each.body["key"] not in (key, EVERYONE):
            raise Refused(
                f"the name {quoted(who)} has changed hands since entry {index}",
                f"Give the stolen key itself: {each.body['key']}, or the later {key}.",
            )
        if each.index < index:
            break
    doubts = {**members.doubts, key: min(index, members.doubts.get(key, index))}
    if members.was_let_in_by_a_thief(session.key, state.tree.size, members.thefts_given(doubts)):
        raise Refused(
            f"from entry {index} on, your own grant would be in doubt too, and all that you grant",
            "Use an older admin's key. Or look at `boardkit read --all`, and give the index of the"
            " first entry that may be the thief's.",
        )


def _first_index_since(session: Session, suspect: str, at_ms: int) -> int:
    """The first at which an entry may be that late. A thief can backdate, with any key it has."""
    members, index = session.replica.members, 0
    # By their first grant, so each comes after the key that gave it.
    clocks = {session.key, session.replica.opening.key} - {suspect}
    for key, grants in sorted(members.grants.items(), key=lambda each: each[1][0].index):
        if grants[0].by in clocks and key != suspect and key not in members.doubts:
            clocks.add(key)
    for entry in session.replica.history.after():
        is_clock = entry.key in clocks and not members.may_be_a_thiefs(entry.key, entry.index)
        if entry.at_ms >= at_ms and (is_clock or entry.key == suspect):
            break
        # Its date vouches only for what it had seen, since it may have waited in an outbox.
        if is_clock and entry.agrees:
            index = max(index, entry.seen + (entry.seen == entry.index))
    return index
