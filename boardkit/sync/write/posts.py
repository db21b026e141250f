"""Posts, replies, files and an application's own kinds."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from boardkit.errors import InvalidInput
from boardkit.format.bodies import Body
from boardkit.format.frames import KEY
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.writer import Draft, derived_uuid, draft, several, without_absent
from boardkit.state.entries import Entry
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.write.blind import send_blind
from boardkit.sync.write.commit import commit
from boardkit.sync.write.grants import UnknownName
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import name_apart

DEFAULT_THREAD = "general"
_MOST_NAMESAKES = 10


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
    #: Whose inbox it goes to: keys, or names. Everybody can still read it.
    to: Sequence[str] = ()


def entry_uuid(session: Session, given: str | None) -> str:
    if given == "":
        raise InvalidInput("an id cannot be empty", "Leave it out to get a random one.")
    return session.host.uuid() if given is None else derived_uuid("entry", session.key, given)


def post(
    session: Session, given: Iterable[Post | str], blind: bool | Head = False
) -> Flow[list[Receipt]]:
    posts = [Post(each) if isinstance(each, str) else each for each in given]
    drafts = [_draft_post(session, each, on_board=False) for each in posts]
    needs_board = any(map(_needs_board, posts))
    if blind and not needs_board and len(drafts) == 1:
        head = blind if isinstance(blind, Head) else None
        return [(yield from send_blind(session, drafts[0], head))]
    replies = any(each.reply_to is not None for each in posts)
    yield from ready_to_write(session, session.deadline(), opens_for=() if replies else drafts)
    for at, each in enumerate(posts):
        if _needs_board(each):
            drafts[at] = _draft_post(session, each, on_board=True)
    return (yield from commit(session, drafts, durable=True))


def append(session: Session, kind: str, body: Body, given_id: str | None) -> Flow[Receipt]:
    """An entry that changes nothing: a `witness`, or one of an application's `x-…` kinds."""
    if kind != "witness" and not kind.startswith("x-"):
        raise InvalidInput(f"the kind {quoted(kind)} must begin with x-, as in x-metrics")
    entry, deadline = draft(kind, entry_uuid(session, given_id), body), session.deadline()
    yield from ready_to_write(session, deadline, opens_for=() if kind == "witness" else [entry])
    return (yield from commit(session, [entry], durable=True))[0]


def _needs_board(wanted: Post) -> bool:
    return wanted.reply_to is not None or not all(map(KEY.fullmatch, several(wanted.to)))


def _addressed(session: Session, who: str) -> list[str]:
    """A name that nobody was granted stands for all who use it: a new container has a new key."""
    if KEY.fullmatch(who):
        return [who]
    owner = session.replica.members.owner_of(who)
    if owner and owner.granted_at is not None:
        return [owner.key]
    authors = sorted(session.replica.authors.values(), key=lambda each: -each.latest_ms)
    names = ((e.key, e.name.lower(), name_apart(who, e.key).lower()) for e in authors)
    users = [key for key, name, apart in names if name in (who.lower(), apart)]
    if keys := list(filter(None, [*users[:_MOST_NAMESAKES], session.key_of_agent(who)])):
        return keys
    raise UnknownName(
        f"nobody on this board or this machine is called {quoted(who)}",
        "Give its key, or let it write to the board first.",
    )


def _draft_post(session: Session, wanted: Post, *, on_board: bool) -> Draft:
    """Until the board has been read, it leaves out what has to be looked up."""
    parent, to = None, list(filter(KEY.fullmatch, several(wanted.to)))
    if on_board:
        parent = None if wanted.reply_to is None else _parent(session, wanted.reply_to)
        to = [key for each in several(wanted.to) for key in _addressed(session, each)]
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
        to=sorted(set(to)) or None,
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
