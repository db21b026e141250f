"""Delete the blobs of finished tasks and of posts from a private board's store."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

from boardkit.errors import InvalidInput, NoSuchTask, NotPermitted, Refused, Unreadable
from boardkit.format.inert import quoted
from boardkit.format.payloads import private_names
from boardkit.format.sealing import DoesNotOpen, blob_named
from boardkit.format.writer import draft
from boardkit.state.entries import Entry
from boardkit.state.history import LOST_KINDS
from boardkit.state.patterns import matches
from boardkit.state.state import State
from boardkit.state.tasks import Task
from boardkit.sync.effects import Flow
from boardkit.sync.read.blobs import blobs_of
from boardkit.sync.retries import persistently
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import took_effect

_BLOBS_IN_AN_ENTRY = 1000
_NAMED = 5


@dataclass(slots=True)
class Erasure:
    #: The labels of the tasks, steps included, and the indexes of the entries that have values.
    tasks: list[str]
    entries: list[int]
    #: Where their blobs are, and their names.
    store: str
    blobs: list[str] = field(default_factory=list)
    #: By index: why an entry's value is out of reach.
    kept: dict[int, str] = field(default_factory=dict)


def erase(
    session: Session, patterns: Sequence[str], indexes: Sequence[int], reason: str
) -> Flow[Erasure]:
    planned = yield from plan(session, patterns, indexes, reason)
    return (yield from carry_out(session, planned, reason))


def plan(
    session: Session, patterns: Sequence[str], indexes: Sequence[int], reason: str
) -> Flow[Erasure]:
    """What would be erased. Only a blob that opens for one of these entries is theirs."""
    if not (isinstance(reason, str) and reason.strip()):
        raise InvalidInput("erasing takes a reason", "It is public, so leave the customer out.")
    if not (patterns or indexes):
        raise InvalidInput("give the labels of the tasks to erase, or the index of a post")
    yield from ready_to_write(session, session.deadline())
    _refuse_unless_able(session)
    labels = _labels(session.replica, patterns)
    _refuse_unfinished(session, labels)
    entries = [_post(session.replica, each) for each in indexes]
    state = session.replica
    entries += _entries_of(state, labels)
    with_values = sorted({each.index for each in entries if each.sealed})
    erasure = Erasure(list(labels), with_values, session.blobs().shown)
    for entry in entries:
        if any(entry.body[name] is not None for name in private_names(entry.kind, entry.body)):
            erasure.kept[entry.index] = "it is on the board in the clear"

    def take(sending: Entry, data: bytes | None) -> None:
        try:
            state.keyring.body_with(sending, data)
            erasure.blobs.append(sending.body["sealed"]["blob"])
        except DoesNotOpen as fault:
            if sending.sealed or data is not None:  # Another sending may never have saved its own.
                erasure.kept[sending.index] = str(fault)

    unerased = []
    for sending in (*(each for each in entries if each.sealed), *_not_accepted(state, entries)):
        if (blob := blob_named(sending.body)) is None:
            erasure.kept[sending.index] = "its box is on the board itself"
        elif blob.name in state.secrets.erased:
            erasure.blobs.append(blob.name)  # An earlier run may not have deleted it.
        else:
            unerased.append(sending)
    yield from blobs_of(session.blobs(), unerased, session.deadline(), take)
    erasure.blobs = list(dict.fromkeys(erasure.blobs))
    return erasure


def carry_out(session: Session, erasure: Erasure, reason: str) -> Flow[Erasure]:
    """The board is told first, so that nobody takes a missing blob for damage."""
    yield from ready_to_write(session, session.deadline())
    _refuse_unfinished(session, dict.fromkeys(erasure.tasks))
    new = [name for name in erasure.blobs if name not in session.replica.secrets.erased]
    drafts = [
        draft("erase", session.host.uuid(), {"blobs": names, "reason": reason})
        for names in _in_groups(new)
    ]
    # Not by the outbox: whoever sent it from there would delete nothing.
    for receipt in (yield from commit(session, drafts, durable=False)):
        if not took_effect(session, receipt):
            _refuse_unless_able(session)
            raise NotPermitted("this key lost the scope `admin` meanwhile, so nothing was erased")
    store = session.blobs()
    for names in _in_groups(erasure.blobs):
        yield from persistently(store, partial(store.delete, names), session.deadline())
    if erasure.kept:
        some = (f"entry {at}, as {why}" for at, why in list(erasure.kept.items())[:_NAMED])
        raise Unreadable(
            f"{len(erasure.blobs):,} blobs are erased, but {len(erasure.kept):,} entries are not:"
            f" {'; '.join(some)}"
        )
    return erasure


def _in_groups(names: list[str]) -> Iterator[list[str]]:
    return (names[at : at + _BLOBS_IN_AN_ENTRY] for at in range(0, len(names), _BLOBS_IN_AN_ENTRY))


def _refuse_unless_able(session: Session) -> None:
    if session.replica.opening.store is None:
        raise Refused(
            "this board has no store, so its values are on the board itself, where they stay",
            "Only a board that was opened with --private and --store can erase.",
        )
    if "admin" not in session.replica.members.scopes(session.key):
        raise NotPermitted(f"key {session.key[:8]} lacks the scope `admin`, which erasing needs")


def _labels(state: State, patterns: Sequence[str]) -> dict[str, None]:
    """With those that have receipts, and that nobody added."""
    every = dict.fromkeys([*state.tasks, *state.incidents])
    labels: dict[str, None] = {}
    for pattern in patterns:
        candidates = every if "*" in pattern else every.keys() & {pattern}
        if not (found := [label for label in candidates if matches(pattern, label)]):
            raise NoSuchTask(f"no task matches {quoted(pattern)}, so nothing was erased")
        for label in found:
            steps = state.family(state.tasks[label]) if label in state.tasks else ()
            labels |= dict.fromkeys([label, *(each.label for each in steps)])
    return labels


def _refuse_unfinished(session: Session, labels: Collection[str]) -> None:
    """A replay needs the values of every step, and a retry the input."""
    state = session.replica
    for later in (each for each in state.unfinished() if each.label not in labels):
        for label in (each for each in later.after if each in labels):
            raise Refused(
                f"task {quoted(later.label)} comes after {quoted(label)} and may need its result,"
                " so nothing was erased",
                "Let it finish, or cancel it.",
            )
    for task in filter(None, map(state.tasks.get, labels)):
        whole: Task = task
        while whole.step_of is not None:
            whole = state.tasks[whole.step_of]
        if whole.state not in ("done", "cancelled"):
            part = "" if whole is task else f"{quoted(task.label)} is a step of it, and "
            raise Refused(
                f"task {quoted(whole.label)} is not finished: {part}nothing was erased",
                "Let it finish, or cancel it.",
            )
        if task.state != "done" and task.is_at_work(session.host.now_ms()):
            raise Refused(
                f"{state.who(task.holder)} may still be at work on {quoted(task.label)}, so"
                " nothing was erased",
                "Wait for its receipt, or for its lease to run out.",
            )


def _post(state: State, index: int) -> Entry:
    entry = state.history.get(index) if type(index) is int else None
    if entry is None or not (entry.kind == "post" or entry.kind.startswith("x-")):
        raise InvalidInput(
            f"entry {index} is not a post", "A task's values are erased by its label."
        )
    return entry


def _entries_of(state: State, labels: Collection[str]) -> Iterator[Entry]:
    # Not by each task's history, which leaves out an approval that was no answer.
    yield from (entry for entry in state.history.after() if entry.task in labels)
    for label, kind in product(labels, LOST_KINDS):
        yield from state.history.lost_runs(label, kind)


def _not_accepted(state: State, entries: list[Entry]) -> Iterator[Entry]:
    """Each stands at the index of an entry that it goes with."""
    for entry in {each.task or each.index: each for each in entries}.values():
        for other in state.secrets.other_sendings(entry.task or entry):
            yield replace(
                entry, key=other.key, kind=other.kind, id=other.id, body=other.body, sealed=None
            )
