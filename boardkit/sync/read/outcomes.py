"""Wait for a task to end."""

import math
from typing import Any

from boardkit.errors import (
    BoardMissing,
    BoardUnreachable,
)
from boardkit.state.outcomes import has_outcome, outcome_of, timed_out
from boardkit.state.why import known_task
from boardkit.sync.effects import Flow, Sleep
from boardkit.sync.read.catch_up import ready_to_read, wait_for_change
from boardkit.sync.retries import Deadline
from boardkit.sync.session import Session


def wait_through_outages(session: Session, seconds: float, patience: Deadline) -> Flow[None]:
    """Wait for news for up to `seconds`. An outage is an error only once `patience` is up."""
    try:
        yield from wait_for_change(session, min(seconds, patience.left))
    except BoardUnreachable as trouble:
        if isinstance(trouble, BoardMissing) or not patience.left:
            raise
        yield Sleep(min(1.0, patience.left))


def is_known_done(session: Session, label: str) -> bool:
    """Then no new read can change its result."""
    if session.halted or not (session.reading.fresh_as_of and session.is_sound()):
        return False
    return label in session.replica.tasks and session.replica.tasks[label].state == "done"


def result(session: Session, label: str, timeout: float | None, missing_ok: bool) -> Flow[Any]:
    patience = Deadline(session.host, math.inf if timeout is None else timeout)
    if not is_known_done(session, label):
        yield from ready_to_read(session, session.deadline())
    if not missing_ok:
        known_task(session.replica, label)
    while not ((task := session.replica.tasks.get(label)) and has_outcome(session.replica, task)):
        if not patience.left:
            raise timed_out(session.replica, label, patience.seconds, session.host.now_ms())
        yield from wait_through_outages(session, math.inf, patience)
    return outcome_of(session.replica, task)
