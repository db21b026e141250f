"""Which locks are running, and which of those are held (format, section 7, "Locks")."""

import re
from collections.abc import Iterator, MutableMapping

from boardkit.state.store import Store
from boardkit.state.tasks import Task


def lock_label(slot: int, name: str) -> str:
    return f"lock:{slot}:{name}"


def name_of(label: str) -> str:
    return label.split(":", 2)[2]


def plain_name(name: str) -> str:
    """A path as a shell may give it."""
    return re.sub(r"^(\./+)+", "", name)


def covers(outer: str, name: str) -> bool:
    return outer == name or (outer.endswith("/") and name.startswith(outer))


def overlap(name: str, other: str) -> bool:
    return name != other and (covers(name, other) or covers(other, name))


def _folders_above(name: str) -> Iterator[str]:
    return (name[: at + 1] for at, char in enumerate(name[:-1]) if char == "/")


class Locks:
    def __init__(self, store: Store) -> None:
        #: By label, with whether its claim holds it.
        self.running: MutableMapping[str, bool] = store.table("running-locks", bool)
        # So that a claim costs the same however many locks are running.
        self._named: MutableMapping[str, int] = store.table("locks-named", int)
        self._beneath: MutableMapping[str, int] = store.table("locks-beneath", int)

    def take_change(self, lock: Task, is_claim: bool) -> None:
        """After an entry has taken effect on it."""
        name, is_running = name_of(lock.label), lock.state == "running"
        if step := is_running - (lock.label in self.running):
            self._named[name] = self._named.get(name, 0) + step
            for folder in _folders_above(name):
                self._beneath[folder] = self._beneath.get(folder, 0) + step
        if is_claim:
            is_covered = any(map(self._named.get, _folders_above(name)))
            self.running[lock.label] = not (is_covered or self._beneath.get(name))
        elif not is_running:
            self.running.pop(lock.label, None)
