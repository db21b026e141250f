"""What a board that was restored or rewritten no longer has, and accepting it as it is."""

import logging
from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from boardkit.errors import BoardMissing, BoardUnreachable
from boardkit.format.inert import listed, quoted
from boardkit.format.kinds import TASK_KINDS
from boardkit.format.merkle import Head
from boardkit.state.members import in_order
from boardkit.state.store import Store
from boardkit.state.tasks import Task
from boardkit.sync.adapter import CursorLost
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.old_text import TextLost
from boardkit.sync.read.pages import read_to_tail, take_page
from boardkit.sync.read.replica import Replica
from boardkit.sync.stores import CacheLost

logger = logging.getLogger("boardkit")

_NAMED = 10


@dataclass(frozen=True, slots=True)
class Forgotten:
    head: Head
    #: The tasks that lost entries, each with its last known state. None if the board was not read.
    tasks: dict[str, str] | None
    #: Where that list is kept.
    record: str | None


def lost_tasks(follower: Follower, shown: Replica) -> Flow[dict[str, str]]:
    """The tasks of which this machine saw entries that `shown` lacks, with their states then."""
    lost: dict[str, str] = {}
    # The cache may be seconds older than this machine's last start.
    for start in (yield from call(follower.notebook.starts)):
        if start.board == follower.board_id and not shown.find(start.key, start.claim):
            lost[start.task] = "claimed on this machine"
    with suppress(CacheLost):
        known = (follower.replica.torn and follower.cached_replica()) or follower.replica
        for task in changed_since_parting(known, shown):
            if task.state != "queued" or task.label not in lost:
                lost[task.label] = task.state
    return lost


def changed_since_parting(known: Replica, shown: Replica) -> list[Task]:
    """The tasks of which `known` has entries that `shown` lacks."""
    sizes = range(1, min(known.tree.size, shown.tree.size) + 1)
    agreed = bisect_left(sizes, True, key=lambda n: known.tree.root(n) != shown.tree.root(n))
    try:
        entries = (
            e for e in known.history.after(agreed - 1) if e.kind in TASK_KINDS and e.effective
        )
        tasks = [known.tasks[e.body["task"]] for e in entries if not shown.find(e.key, e.id)]
    except TextLost:
        tasks = [each for each in known.tasks.values() if each.changed_index >= agreed]
    return [each for each in tasks if not each.is_lock]


def in_words(lost: Mapping[str, str], most: int = _NAMED) -> str:
    """Those that may have run come first."""
    labels = sorted(lost, key=lambda label: lost[label] == "queued")
    return listed([f"{quoted(label)} ({lost[label]})" for label in labels], most=most)


def read_whole(follower: Follower, blank: Replica) -> Flow[None]:
    """Into a replica of its own, past the cache and whatever was read before."""
    place, take = partial(follower.place_of, blank), partial(take_page, follower.places, blank)
    try:
        yield from read_to_tail(place, None, follower.deadline(), take)
    finally:
        follower.checker.rest()


def forget(follower: Follower) -> Flow[Forgotten]:
    """Believe whatever the board shows from now on, but keep a record of what it has lost."""
    head, shown, was_read = follower.notes.head, follower.new_replica(Store()), True
    try:
        if head.size:
            yield from read_whole(follower, shown)
    except (BoardUnreachable, CursorLost) as trouble:
        was_read = isinstance(trouble, BoardMissing)
    lost = yield from lost_tasks(follower, shown)
    if was_read and shown.board is not None and shown.board == follower.replica.board:
        with suppress(CacheLost):
            _tell_of_lost_revocations(follower.replica, shown)
    old = replace(follower.notes)
    record = yield from call(partial(follower.notebook.forget, old, lost), shielded=True)
    follower.start_afresh()
    return Forgotten(head, lost if was_read else None, record)


def _tell_of_lost_revocations(known: Replica, shown: Replica) -> None:
    for key, grants in known.members.grants.items():
        if regained := shown.members.scopes(key) - grants[-1].scopes:
            who, scopes = known.who(key), ", ".join(in_order(regained))
            logger.warning("%s has got back %s. If that is not meant, revoke it again", who, scopes)
        elif shown.opening.is_private and key not in shown.members.grants:
            logger.warning(
                "the board has lost the grants of %s, which may hold a secret. Unless you grant it"
                " again, revoke it",
                known.who(key),
            )
