"""What a key leaves behind when it is revoked."""

from collections.abc import Callable, Sequence

from boardkit.format.kinds import EVERYONE
from boardkit.format.writer import draft, without_absent
from boardkit.state.tasks import Task
from boardkit.state.why import Standing
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.standings import standings_of
from boardkit.sync.write.commit import commit
from boardkit.sync.write.grants import key_of
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import took_effect

# A cancel is void if a claim lands just before it, so it is tried again.
_ROUNDS = 5


def unfinished(session: Session, who: str) -> Flow[list[Standing]]:
    """The queued and running tasks that the key made, holds, has in its queue or answers for."""
    yield from ready_to_read(session, session.deadline())
    is_meant = _meaning(session, who)
    labels = [
        task.label
        for task in _unfinished(session)
        if is_meant(task.maker)
        or is_meant(task.holder if task.state == "running" else task.assignee)
        or (task.state == "queued" and any(map(is_meant, _answering(task))))
    ]
    return (yield from standings_of(session, labels))


def _answering(task: Task) -> Sequence[str | None]:
    if task.terms is None or task.approved is False:
        return ()
    return [task.terms.answer_key] if task.approved else task.approvers


def cancel(session: Session, who: str, reason: str | None) -> Flow[list[str]]:
    """Cancel the queued and running tasks that the key made. Returns their labels."""
    yield from ready_to_write(session, session.deadline())
    is_meant, cancelled = _meaning(session, who), list[str]()
    fields = without_absent(outcome="cancel", reason=reason)
    for _ in range(_ROUNDS):
        drafts = [
            draft("resolve", session.host.uuid(), {"task": t.label, "attempt": t.attempt} | fields)
            for t in _unfinished(session)
            if is_meant(t.maker)
        ]
        if not drafts:
            break
        receipts = yield from commit(session, drafts, durable=True)
        cancelled += (
            entry.body["task"]
            for entry, receipt in zip(drafts, receipts, strict=True)
            if took_effect(session, receipt)
        )
    return cancelled


def _unfinished(session: Session) -> list[Task]:
    state = session.replica
    return [t for t in state.unfinished() if t.state != "failed" and not state.is_needless(t)]


def _meaning(session: Session, who: str) -> Callable[[str | None], bool]:
    """`*` stands for every key that has no grant of its own."""
    if who == EVERYONE:
        return lambda key: key is not None and key not in session.replica.members.grants
    meant = key_of(session, who)
    return lambda key: key == meant
