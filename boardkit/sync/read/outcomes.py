"""Wait for a task to end."""

import math
from typing import Any

from boardkit.errors import (
    BoardMissing,
    BoardUnreachable,
)
from boardkit.state.outcomes import has_outcome, outcome_of, timed_out
from boardkit.state.why import known_work
from boardkit.sync.effects import Flow, Sleep
from boardkit.sync.read.catch_up import ready_to_read, wait_for_change
from boardkit.sync.read.follower import Follower
from boardkit.sync.retries import Deadline


def wait_through_outages(follower: Follower, seconds: float, patience: Deadline) -> Flow[None]:
    """Wait for news for up to `seconds`. An outage is an error only once `patience` is up."""
    try:
        yield from wait_for_change(follower, min(seconds, patience.left))
    except BoardUnreachable as trouble:
        if isinstance(trouble, BoardMissing) or not patience.left:
            raise
        yield Sleep(min(1.0, patience.left))


def is_known_done(follower: Follower, label: str) -> bool:
    """Then no new read can change its result."""
    if follower.halted or not (follower.reading.fresh_as_of and follower.is_sound()):
        return False
    if follower.replica.opening.store:  # It may have been erased.
        return False
    return label in follower.replica.tasks and follower.replica.tasks[label].state == "done"


def result(follower: Follower, label: str, timeout: float | None, missing_ok: bool) -> Flow[Any]:
    patience = Deadline(follower.host, math.inf if timeout is None else timeout)
    if not is_known_done(follower, label):
        yield from ready_to_read(follower, follower.deadline())
    if not missing_ok:
        known_work(follower.replica, label)
    while not ((task := follower.replica.tasks.get(label)) and has_outcome(follower.replica, task)):
        if not patience.left:
            raise timed_out(follower.replica, label, patience.seconds, follower.host.now_ms())
        yield from wait_through_outages(follower, math.inf, patience)
    return outcome_of(follower.replica, task)
