"""Posts, replies, files and an application's own kinds."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from boardkit.core.bodies import Body
from boardkit.core.entries import Entry
from boardkit.core.merkle import Head
from boardkit.core.writer import Draft, derived_uuid, draft
from boardkit.errors import InvalidInput
from boardkit.flows.blind import send_blind
from boardkit.flows.effects import Flow
from boardkit.flows.opening import ready_to_write
from boardkit.flows.parcels import Receipt
from boardkit.flows.sending import send
from boardkit.flows.session import Session
from boardkit.inert import quoted

T = TypeVar("T")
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


def without_absent(**fields: Any) -> Body:
    return {name: value for name, value in fields.items() if value is not None}


def several(given: Iterable[T | str]) -> list[T | str]:
    """A bare string is one item, and not one for each of its characters."""
    return [given] if isinstance(given, str) else list(given)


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

    def by_id(key: str, uuid: str) -> Entry | None:
        accepted = replica.reader.accepted.find(key, uuid)
        return accepted and replica.entry(accepted.position)

    if isinstance(reference, int):
        parent = replica.entry(reference)
    elif isinstance(reference, str):
        parent = replica.post(reference.lower()) or by_id(
            session.key, entry_uuid(session, reference)
        )
        number = reference.removeprefix("#")
        if parent is None and number.isdecimal() and len(number) < 16:
            parent = replica.entry(int(number))
    else:
        parent = by_id(reference.key, reference.id)
    if parent is None or parent.kind != "post":
        wanted = reference if isinstance(reference, int | str) else reference.id
        raise InvalidInput(
            f"there is no post {quoted(str(wanted))} to reply to",
            "Give its UUID or index, which `boardkit read` shows. An --id names a post only for"
            " the key that gave it.",
        )
    return parent
