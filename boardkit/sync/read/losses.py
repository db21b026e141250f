"""What a board that was restored or rewritten no longer has, and accepting it as it is."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from boardkit.errors import BoardMissing, BoardUnreachable, StorageError
from boardkit.format.inert import quoted
from boardkit.format.kinds import TASK_KINDS
from boardkit.format.merkle import EMPTY_HEAD, Head
from boardkit.sync.adapter import CursorLost
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.pages import read_to_tail
from boardkit.sync.read.replica import Replica
from boardkit.sync.session import Session

_NAMED = 10


@dataclass(frozen=True, slots=True)
class Forgotten:
    head: Head
    #: The tasks that lost entries, each with its last known state. None if the board was not read.
    tasks: dict[str, str] | None
    #: Where that list is kept.
    record: str | None


def lost_tasks(session: Session, shown: Replica) -> Flow[dict[str, str]]:
    """The tasks of which this machine saw entries that `shown` lacks, with their states then."""
    lost: dict[str, str] = {}
    # The cache may be seconds older than this machine's last start.
    for start in (yield from call(session.notebook.starts)):
        if start.board == session.board_id and not shown.find(start.key, start.claim):
            lost[start.task] = "claimed on this machine"
    with suppress(StorageError):
        known = (session.replica.torn and session.cached_replica()) or session.replica
        sizes = range(1, min(known.tree.size, shown.tree.size) + 1)
        agreed = bisect_left(sizes, True, key=lambda n: known.tree.root(n) != shown.tree.root(n))
        for entry in known.history.after(agreed - 1):
            if entry.kind in TASK_KINDS and entry.effective and not shown.find(entry.key, entry.id):
                task = known.tasks[entry.body["task"]]
                if task.state != "queued" or task.label not in lost:
                    lost[task.label] = task.state
    return lost


def in_words(lost: dict[str, str]) -> str:
    """Those that may have run come first."""
    labels = sorted(lost, key=lambda label: lost[label] == "queued")
    named = ", ".join(f"{quoted(label)} ({lost[label]})" for label in labels[:_NAMED])
    return named + (f" and {len(lost) - _NAMED:,} more" if len(lost) > _NAMED else "")


def forget(session: Session) -> Flow[Forgotten]:
    """Believe whatever the board shows from now on, but keep a record of what it has lost."""
    head, shown, was_read = session.notes.head, session.blank_replica(), True
    try:
        if head.size:
            yield from read_to_tail(shown.place, None, session.deadline(), shown.take)
    except (BoardUnreachable, CursorLost) as trouble:
        was_read = isinstance(trouble, BoardMissing)
    finally:
        session.checker.rest()
    lost = yield from lost_tasks(session, shown)
    old, notes = replace(session.notes), session.notes
    record = yield from call(partial(session.notebook.forget, old, lost), shielded=True)
    notes.board, notes.head = None, EMPTY_HEAD
    session.start_afresh()
    return Forgotten(head, lost if was_read else None, record)
