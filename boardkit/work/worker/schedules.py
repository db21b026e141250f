"""A cron line as a series of tasks. Any number of machines add `NAME/SLOT`, and it runs once."""

import logging
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import islice, takewhile

from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit.limits import LABEL_CHARS
from boardkit.sync.effects import Await, Flow
from boardkit.sync.write.session import Session

logger = logging.getLogger("boardkit")

# A slot that is noticed later than this has been missed, as after a sleep or an outage.
_LATE_SECONDS = 300
_LOOK_BACK_SLOTS = 1000
# The wall clock may be set meanwhile.
_LONGEST_NAP_SECONDS = 10.0


class Schedule:
    def __init__(self, name: str, cron: str) -> None:
        from cronsim import CronSimError

        self.name, self._cron = name, cron
        self._last: datetime | None = None
        try:
            first = next(self._slots(datetime(2000, 1, 1, tzinfo=UTC)))
        except (CronSimError, StopIteration, AttributeError) as fault:
            raise InvalidInput(
                f"the schedule {quoted(name)} has a bad cron line, {quoted(str(cron))}:"
                f" {str(fault).lower() or 'it never comes'}",
                'Give minute, hour, day, month and weekday, in UTC, as in "0 3 * * *".',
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

        return CronSim(self._cron, start, reverse)

    def _label(self, slot: datetime) -> str:
        return f"{self.name}/{slot:%Y-%m-%dT%H:%M:%SZ}"


def _now(session: Session) -> datetime:
    return datetime.fromtimestamp(session.host.now_ms() / 1000, UTC)
