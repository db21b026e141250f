"""A cron line as a series of tasks. Any number of machines add `NAME/SLOT`, and it runs once."""

import logging
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, tzinfo
from itertools import islice, takewhile
from typing import TypeVar, cast
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from boardkit.errors import BoardMissing, IdConflict, InvalidInput
from boardkit.format.inert import quoted
from boardkit.limits import LABEL_CHARS
from boardkit.sync.effects import Await, Flow, Sleep
from boardkit.sync.read.catch_up import catch_up, mending
from boardkit.sync.retries import Deadline
from boardkit.sync.write.session import Session
from boardkit.work.agent import Agent
from boardkit.work.clearance import UNOPENED
from boardkit.work.finish import OUTAGE, OUTAGE_PAUSE_SECONDS

logger = logging.getLogger("boardkit")

T = TypeVar("T")
# A slot that is noticed later than this has been missed, as after a sleep or an outage.
_LATE_SECONDS = 300
_LOOK_BACK_SLOTS = 1000
# The wall clock may be set meanwhile.
_LONGEST_NAP_SECONDS = 10.0
_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


class Schedule:
    def __init__(self, name: str, cron: str) -> None:
        from cronsim import CronSimError

        self.name = name
        self._last: datetime | None = None
        try:
            self._cron, self._zone = _parsed(cron)
            first = next(self._slots(datetime(2000, 1, 1, tzinfo=UTC)))
        except (CronSimError, StopIteration, AttributeError, ValueError) as fault:
            raise InvalidInput(
                f"the schedule {quoted(name)} has a bad cron line, {quoted(str(cron))}:"
                f" {str(fault).lower() or 'it never comes'}",
                'Give minute, hour, day, month and weekday, as in "0 3 * * *". That is in UTC,'
                " unless it begins as in CRON_TZ=Europe/Paris.",
            ) from None
        if not name or len(self._label(first)) > LABEL_CHARS:
            raise InvalidInput(f"a schedule's name has 1 to {LABEL_CHARS - 21} characters")

    def next_task(self, session: Session, is_over: Callable[[], bool] = bool) -> Flow[str | None]:
        """Wait for the next slot, and return its label. None if `is_over` came true first."""
        if self._last is None:
            self._last = _now(session)
            self._tell_of_those_before(session, self._last)
        while not is_over():
            now = _now(session)
            self._last = min(self._last, now)  # The clock may have been ahead for a moment.
            due = list(takewhile(now.__ge__, self._slots(self._last)))
            if not due:
                left = (next(self._slots(self._last)) - now).total_seconds()
                yield Await(session.changed, min(left, _LONGEST_NAP_SECONDS))
                continue
            self._last = due[-1]
            taken = due.pop() if (now - due[-1]).total_seconds() < _LATE_SECONDS else None
            self._tell_of(session, due)
            if taken:
                return self._label(taken)
        return None

    def take(
        self, agent: Agent, label: str, attempt: Callable[[], Flow[T]], is_over: Callable[[], bool]
    ) -> Flow[T | None]:
        """Make the attempt at a slot, waiting out a short outage. None if the slot is skipped."""
        patience = Deadline(agent.host, _LATE_SECONDS)
        while not is_over():
            try:
                yield from catch_up(agent, agent.deadline())
                if label in agent.replica.tasks or not (
                    earlier := self._still_running(agent, label)
                ):
                    return (yield from mending(agent, attempt))
                logger.warning(
                    "the slot %s is skipped, as %s is still running", *map(quoted, (label, earlier))
                )
                break
            except BoardMissing:
                raise
            except (IdConflict, *UNOPENED, *OUTAGE) as trouble:
                # A claim of unknown fate would leave its slot in doubt.
                may_wait = patience.left or label in agent.claims.open_claims
                if not isinstance(trouble, OUTAGE) or not may_wait:
                    logger.warning("the slot %s is given up: %s", quoted(label), trouble.message)
                    break
                logger.warning("%s; the slot %s is tried again", trouble.message, quoted(label))
            yield Sleep(OUTAGE_PAUSE_SECONDS)
        return None

    def _still_running(self, agent: Agent, label: str) -> str | None:
        slot = re.compile(rf"{re.escape(self.name)}/\d{{4}}-\d\d-\d\dT\d\d:\d\d:00Z")
        tasks, now_ms = agent.replica.tasks, agent.host.now_ms()
        earlier = (e for e in agent.replica.history.unfinished if e < label and slot.fullmatch(e))
        return next(
            (e for e in earlier if tasks[e].state == "running" and tasks[e].is_at_work(now_ms)),
            None,
        )

    def _tell_of_those_before(self, session: Session, now: datetime) -> None:
        """Those since the last that is on the board. With none there, the schedule is new."""
        missed: list[datetime] = []
        for slot in islice(self._slots(now, reverse=True), _LOOK_BACK_SLOTS):
            if self._label(slot) in session.replica.tasks:
                return self._tell_of(session, missed[::-1])
            missed.append(slot)
        return None

    def _tell_of(self, session: Session, slots: list[datetime]) -> None:
        labels = [each for each in map(self._label, slots) if each not in session.replica.tasks]
        if len(labels) == 1:
            logger.warning("the slot %s was missed, and is skipped", quoted(labels[0]))
        elif labels:
            first, last = quoted(labels[0]), quoted(labels[-1])
            logger.warning(
                "%s slots were missed, and are skipped: %s to %s", len(labels), first, last
            )

    def _slots(self, start: datetime, reverse: bool = False) -> Iterator[datetime]:
        from cronsim import CronSim

        slots = CronSim(self._cron, start.astimezone(self._zone), reverse)
        return (each.astimezone(UTC) for each in slots)

    def _label(self, slot: datetime) -> str:
        return f"{self.name}/{slot:%Y-%m-%dT%H:%M:%SZ}"


def _parsed(line: str) -> tuple[str, tzinfo]:
    """As a crontab reads it: the five fields, and their zone."""
    fields, zone = line.split(), cast(tzinfo, UTC)
    if fields and fields[0].startswith("CRON_TZ="):
        name = fields.pop(0).removeprefix("CRON_TZ=")
        try:
            zone = ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"this machine knows no time zone {quoted(name)}") from None
    fields = _NICKNAMES.get(text := " ".join(fields).lower(), text).split()
    if len(fields) != 5:
        raise ValueError(f"it has {len(fields)} fields, and must have five")
    # Sunday is both 0 and 7, and a range has to end at the larger.
    fields[4] = re.sub(r"\b([1-6]|mon|tue|wed|thu|fri|sat)-(sun|0)\b", r"\1-7", fields[4])
    return " ".join(fields), zone


def _now(session: Session) -> datetime:
    return datetime.fromtimestamp(session.host.now_ms() / 1000, UTC)
