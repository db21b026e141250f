"""Which secret a writer seals under, and which it owes to the readers (format, section 10)."""

from collections.abc import Callable, Iterator

from boardkit.errors import BoardUnreachable, InvalidInput, PossiblyCommitted, Unreadable
from boardkit.format.sealing import DoesNotOpen, boxed_for, mask_of, new_secret, secret_id
from boardkit.format.writer import Draft, draft
from boardkit.sync.effects import Flow, call
from boardkit.sync.write.session import Session

#: `commit`, which itself hands out secrets before it sends what is sealed.
Commit = Callable[..., Flow[object]]


def secret_to_seal_under(session: Session) -> bytes | None:
    """The last that was made, of those that we hold and that are not retired."""
    secrets, keyring = session.replica.secrets, session.replica.keyring
    for at in () if session.notes.owes_secret else reversed(range(len(secrets.ids))):
        each = secrets.ids[at]
        if secrets.retired_at(each) is None and (secret := keyring.secret(each)):
            return secret
    return None


def can_open(session: Session) -> bool:
    """A key in ssh-agent cannot. It holds only the secrets that this process has made."""
    return bool((opener := session.opener()) and opener.opening_key())


def owes_nothing(session: Session) -> bool:
    """Whether every reader has a box for each secret that we could give it."""
    replica, writing = session.replica, session.writing
    state = (replica.keyring, replica.secrets.changes.readers, replica.secrets.changes.boxes)
    if writing.handed_out_as_of != state and next(_gifts(session, None), None) is None:
        writing.handed_out_as_of = state
    return writing.handed_out_as_of == state


def hand_out(session: Session, commit: Commit, newcomer: str | None = None) -> Flow[None]:
    """On a board that has been read. A `newcomer` gets every secret, whatever boxes it has.

    It returns once there is a secret to seal under, and nothing is owed.
    """

    def write() -> Flow[None]:
        gifts = list(_gifts(session, newcomer)) if newcomer or not owes_nothing(session) else []
        while (is_needed := secret_to_seal_under(session) is None) or gifts:
            session.check_not_forgotten()
            if is_needed:
                session.replica.keyring.hold(secret := new_secret())
                gifts += _giving(session, secret, session.replica.secrets.readers())
            try:
                # Never from the outbox: who the readers are was decided at this head.
                yield from commit(session, gifts, durable=False)
            except PossiblyCommitted as trouble:
                raise BoardUnreachable(trouble.message, "Try again.") from None
            if is_needed and session.notes.owes_secret:
                # Or after a crash, a rewrite that took the new secret out would go unnoticed.
                yield from session.save_notes()
                session.notes.owes_secret = False
                yield from call(session.notebook.note_new_secret, shielded=True)
            gifts = [] if owes_nothing(session) else list(_gifts(session, None))

    return session.writing.handing_out.around(write())


def _gifts(session: Session, newcomer: str | None) -> Iterator[Draft]:
    secrets, readers = session.replica.secrets, session.replica.secrets.readers()
    for each in map(secrets.ids.__getitem__, range(len(secrets.ids))):
        boxes = secrets.boxes[each]
        lacking = [key for key in readers if key not in boxes or key == newcomer]
        is_owed = lacking and may_be_given(session, each)
        if is_owed and (secret := session.replica.keyring.secret(each)):
            yield from _giving(session, secret, lacking)


def may_be_given(session: Session, secret: str) -> bool:
    """If its maker had seen another log, the operator may have cut a revocation out of this one."""
    return session.replica.secrets.made[secret].agrees


def _giving(session: Session, secret: bytes, keys: list[str]) -> Iterator[Draft]:
    if boxes := {key: box for key in keys if (box := boxed_for(key, secret))}:
        yield draft("secret", session.host.uuid(), {"secret": secret_id(secret), "for": boxes})


def masking(session: Session) -> Callable[[str], str]:
    """On a board that has been read."""
    replica = session.replica
    if not replica.opening.is_private:
        raise InvalidInput(
            "only a private board can mask a label",
            "On any other, all that is in a task is public.",
        )
    if not len(replica.secrets.ids):
        raise Unreadable(
            "the board has no secret yet", "Run `boardkit init --private` on it again."
        )
    try:
        first = replica.keyring.needed_secret(replica.secrets.ids[0])
    except DoesNotOpen as fault:
        raise Unreadable(f"no mask can be made: {fault}") from None

    def mask(text: str) -> str:
        try:
            return mask_of(first, text)
        except (AttributeError, UnicodeEncodeError):
            raise InvalidInput("only a string of whole characters has a mask") from None

    return mask
