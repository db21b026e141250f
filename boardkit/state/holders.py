"""Who holds a lock, as a person is told."""

from dataclasses import dataclass

from boardkit.format.inert import quoted
from boardkit.state.locks import name_of
from boardkit.state.state import State
from boardkit.state.tasks import Task


@dataclass(frozen=True, slots=True)
class Holder:
    name: str
    slot: int
    key: str
    #: The key's name, with the start of the key.
    who: str
    since: str
    until: str
    token: int
    #: Whether its lease has run out, so that it can be taken over.
    expired: bool

    def __str__(self) -> str:
        lease = f", whose lease ran out at {self.until}" if self.expired else f" until {self.until}"
        return f"{quoted(self.name)} is held by {self.who}{lease}"


def holder_of(state: State, lock: Task, now_ms: int) -> Holder:
    """For a lock that is running."""
    slot, who = int(lock.label.split(":")[1]), state.who(lock.holder)
    times = state.history[lock.won_index].at, str(lock.until)
    is_over = lock.until_ms <= now_ms
    return Holder(name_of(lock.label), slot, str(lock.holder), who, *times, lock.won_index, is_over)


def reservation_of(state: State, lock: Task) -> str | None:
    """The id of the reservation that a running lock's claim belongs to."""
    known_as = state.history[lock.won_index].body.get("reservation")
    return known_as if isinstance(known_as, str) else None
