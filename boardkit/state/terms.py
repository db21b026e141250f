"""What a task waits for besides other tasks: a time, an approval, or news (format, section 7).

These fields never change who won a task, and one of the wrong form counts as absent.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from boardkit.format.bodies import Body
from boardkit.format.frames import KEY, TIME, UUID
from boardkit.format.times import to_ms
from boardkit.limits import LABEL_CHARS

#: In a task's `needs`, it keeps away the workers that know no timers and no approvals.
KNOWS_TERMS = "boardkit-2"
#: In `needs`, it marks a task that only its own caller runs: a step, a `once` call or a `run`.
RUN_ONLY = "boardkit-run"
#: In `needs`, it lifts `max_attempts`. With `RUN_ONLY` and a lock's label, it makes a lock.
LOCK = "boardkit-lock"
LOCK_LABEL = re.compile(r"lock:([1-9][0-9]*):(.+)", re.DOTALL)
_LABEL = re.compile(f".{{1,{LABEL_CHARS}}}", re.DOTALL)


@dataclass(slots=True)
class Terms:
    """What the `task` entry asks for, and the first answer from one of its approvers."""

    not_before_ms: int | None
    #: None if it needs no approval, and empty if nobody can give one.
    approvers: tuple[str, ...] | None
    approved: bool | None = None
    answer_index: int = 0
    answer_key: str | None = None
    #: The requeue in which an admin last asked again, and that admin.
    asked_index: int = 0
    asked_by: str | None = None


@dataclass(frozen=True, slots=True)
class Parking:
    """What a `release` or a `fail` waits for: that time, or news of those tasks from `seen` on."""

    not_before_ms: int | None
    wakes_on: tuple[str, ...]
    seen: int


def terms_of(task: Body) -> Terms | None:
    not_before, approvers = _time(task.get("not_before")), task.get("approvers")
    if not_before is None and approvers is None:
        return None
    return Terms(not_before, None if approvers is None else _list_of(KEY, approvers))


def approvers_in(resolve: Body) -> tuple[str, ...]:
    return _list_of(KEY, resolve.get("approvers"))


def parking_of(release: Body, seen: int) -> Parking | None:
    not_before, labels = _time(release.get("not_before")), _list_of(_LABEL, release.get("wakes_on"))
    return None if not_before is None and not labels else Parking(not_before, labels, seen)


def addressees(post: Body) -> tuple[str, ...]:
    return _list_of(KEY, post.get("to"))


def is_approval(body: Body) -> bool:
    return isinstance(body.get("task"), str) and isinstance(body.get("approved"), bool)


def claims_in(body: Body, field: str) -> tuple[str, ...]:
    """A `fail`'s `elsewhere`, or a `resolve`'s `despite`."""
    return _list_of(UUID, body.get(field))


def _list_of(form: re.Pattern[str], value: Any) -> tuple[str, ...]:
    fits = isinstance(value, list) and all(isinstance(v, str) and form.fullmatch(v) for v in value)
    return tuple(value) if fits else ()


def _time(value: Any) -> int | None:
    if not (isinstance(value, str) and TIME.fullmatch(value)):
        return None
    try:
        ms = to_ms(datetime.fromisoformat(value))
    except ValueError:
        return None
    return ms if ms >= 0 else None
