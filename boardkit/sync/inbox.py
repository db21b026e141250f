"""The posts that are for one key, and how far this machine has shown them."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import islice

from boardkit.errors import InvalidInput, Unreadable
from boardkit.format.merkle import Head
from boardkit.format.payloads import SEALED
from boardkit.state.entries import Entry
from boardkit.state.terms import addressees
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.catch_up import look_up, ready_to_read, wait_until
from boardkit.sync.write.session import Session


def unread(session: Session, first: int | None, wait: float, peek: bool) -> Flow[list[Entry]]:
    if first is not None and first < 1:
        raise InvalidInput("the count must be 1 or more")
    yield from ready_to_read(session, session.deadline())
    shown = yield from call(partial(session.notebook.shown, str(session.board_id), session.key))
    # After a restore, showing a post twice is better than missing one.
    since = shown.size - 1 if session.replica.tree.extends(shown) else -1

    def has_one() -> bool:
        nonlocal since
        found = next(_for_us(session, since), None)
        since = found.index - 1 if found else session.replica.tree.size - 1
        return found is not None

    def copies() -> list[Entry]:
        return deepcopy([session.replica.named(e) for e in islice(_for_us(session, since), first)])

    yield from wait_until(session, has_one, wait)
    posts = yield from look_up(session, copies)
    for post in (each for each in posts if each.stand_in == SEALED):
        yield from look_up(session, partial(_refuse_if_it_may_open_later, session, post.index))
    yield from mark_shown(session, posts[-1].index if posts and not peek else since)
    return posts


def _refuse_if_it_may_open_later(session: Session, index: int) -> None:
    """Shown as sealed, it would leave the inbox unread. One that never opens must not block it."""
    state = session.replica
    try:
        state.unsealed(state.history[index])
    except Unreadable:
        has_secrets = len(state.secrets.ids) and state.keyring.secret(state.secrets.ids[0])
        if not (has_secrets and state.members.scopes(session.key)):
            raise


def mark_shown(session: Session, index: int) -> Flow[None]:
    tree, board = session.replica.tree, str(session.board_id)
    if not -1 <= index < tree.size:
        raise InvalidInput(f"this client has read no entry {index}")
    shown = yield from call(partial(session.notebook.shown, board, session.key))
    if index >= 0 and (shown.size <= index or not tree.extends(shown)):
        head = Head(index + 1, tree.root(index + 1).hex())
        yield from call(partial(session.notebook.note_shown, board, session.key, head))


def _for_us(session: Session, since: int) -> Iterator[Entry]:
    ours = session.replica.members.with_forerunners([session.key])
    for post in session.replica.history.of_kind("post", since):
        parent = post.body.get("reply_to")
        is_reply = parent and parent["key"] in ours and post.key not in ours
        if is_reply or not ours.isdisjoint(addressees(post.body)):
            yield post
