"""Put an entry's private fields in a box, and get them back from the outbox."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from boardkit.errors import InvalidInput, Refused
from boardkit.format import sealing
from boardkit.format.kinds import RECEIPT_KINDS
from boardkit.format.merkle import Head
from boardkit.format.payloads import SEALED, boxed_names, can_be_sealed
from boardkit.format.writer import Draft, compact_json, draft, encoded
from boardkit.limits import SEALED_BYTES, STORED_BYTES
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Outgoing, Seal
from boardkit.sync.retries import persistently
from boardkit.sync.stores import CacheLost
from boardkit.sync.write.secrets import owes_nothing, secret_to_seal_under
from boardkit.sync.write.session import Session


def needs_seal(session: Session, entry: Draft) -> bool:
    return session.replica.opening.is_private and bool(boxed_names(entry.kind, entry.body))


def unsigned(session: Session, entry: Draft, seen: Head) -> Outgoing:
    """It can go in the outbox."""
    if session.replica.opening.is_private and can_be_sealed(entry.kind) and "sealed" in entry.body:
        raise InvalidInput("on a private board, the field `sealed` is boardkit's own")
    return sealed(session, entry, seen) if needs_seal(session, entry) else Outgoing(entry, seen, [])


def sealed(session: Session, entry: Draft, seen: Head) -> Outgoing:
    """With no secret to seal under yet, a stopgap keeps it unread in the outbox."""
    secret = None
    with suppress(CacheLost):
        secret = secret_to_seal_under(session)
    return Outgoing(entry, seen, [], _seal(session, entry, secret or sealing.new_secret()))


def has_current_seal(session: Session, outgoing: Outgoing) -> bool:
    """Whether it needs no seal, or has the one that a writer must use now."""
    if outgoing.seal is None:
        return not needs_seal(session, outgoing.draft)
    with suppress(CacheLost):
        secret = secret_to_seal_under(session)
        is_its = secret is not None and sealing.secret_id(secret) == outgoing.seal.secret
        return is_its and owes_nothing(session)
    return False


def reopened(session: Session, outgoing: Outgoing) -> Outgoing:
    """One from the outbox, with its private fields in its draft again, if that can be."""
    seal, opener = outgoing.seal, session.opener()
    if seal is None:
        return outgoing
    sent, key = seal.draft, opener and opener.opening_key()
    with suppress(sealing.DoesNotOpen):
        if secret := key and sealing.secret_in(seal.own_box, key, seal.secret):
            box = seal.blob or sealing.box_in(sent.body)
            body = sealing.unsealed(secret, _label(session, sent), sent.body, box)
            return replace(outgoing, draft=draft(sent.kind, sent.id, body))
    if sent.kind in RECEIPT_KINDS:  # Its work has happened, so it must count even so.
        body = {name: value for name, value in sent.body.items() if name != "sealed"}
        lost = {"result_error": "its key could not open it, to seal it anew"}
        return replace(outgoing, draft=draft(sent.kind, sent.id, body | lost))
    return replace(outgoing, draft=sent)


def save_blobs(session: Session, blobs: dict[str, bytes]) -> Flow[None]:
    try:
        store = session.blobs()
    except InvalidInput as fault:  # As a refusal, it leaves a receipt in the outbox.
        raise Refused(*fault.args) from None
    yield from persistently(store, partial(store.put, blobs), session.deadline())


def check_size(session: Session, entry: Draft) -> None:
    """Raise `InvalidInput` if it is too large for this board."""
    if not needs_seal(session, entry):
        encoded(entry, session.base64 or session.notes.mangles)
    elif 4 * len(entry.text) > SEALED_BYTES:
        _private_json(session, entry)


def _private_json(session: Session, entry: Draft) -> bytes:
    fields = {name: entry.body[name] for name in boxed_names(entry.kind, entry.body)}
    json, has_store = compact_json(fields).encode(), session.replica.opening.store is not None
    if len(json) > (most := STORED_BYTES if has_store else SEALED_BYTES):
        raise InvalidInput(
            f"the entry was not sent: its private fields are over {most:,} bytes",
            "Store it elsewhere, and post its digest."
            if has_store
            else f"A board that was opened with --store takes {STORED_BYTES:,}.",
        )
    return json


def _seal(session: Session, entry: Draft, secret: bytes) -> Seal:
    box = sealing.seal(secret, _label(session, entry), _private_json(session, entry))
    in_store, boxed = session.replica.opening.store is not None, boxed_names(entry.kind, entry.body)
    body = {name: value for name, value in entry.body.items() if name not in boxed}
    if "result_error" in boxed and entry.kind in RECEIPT_KINDS:
        body["result_error"] = SEALED  # The rules need to know that there is one.
    body["sealed"] = sealing.sealed_field(secret, box, in_store)
    own_boxes, name = session.writing.own_boxes, body["sealed"]["secret"]
    if name not in own_boxes:
        own_boxes[name] = str(sealing.boxed_for(session.key, secret))
    return Seal(draft(entry.kind, entry.id, body), own_boxes[name], box if in_store else None)


def _label(session: Session, entry: Draft) -> sealing.Label:
    return sealing.Label(str(session.board_id), session.key, entry.kind, entry.id)
