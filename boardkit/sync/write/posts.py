"""Posts, replies, files and an application's own kinds."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from boardkit.errors import InvalidInput
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.writer import Draft, derived_uuid, draft, without_absent
from boardkit.state.entries import Entry
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.write.blind import send_blind
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.session import Session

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
    return (yield from commit(session, drafts, durable=True))


def append(session: Session, kind: str, body: Body, given_id: str | None) -> Flow[Receipt]:
    """An entry that changes nothing: a `witness`, or one of an application's `x-…` kinds."""
    if kind != "witness" and not kind.startswith("x-"):
        raise InvalidInput(f"the kind {quoted(kind)} must begin with x-, as in x-metrics")
    entry, deadline = draft(kind, entry_uuid(session, given_id), body), session.deadline()
    yield from ready_to_write(session, deadline, opens_for=() if kind == "witness" else [entry])
    return (yield from commit(session, [entry], durable=True))[0]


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
