"""What anybody can know of a private board's secrets and blobs (format, section 10)."""

from bisect import bisect_left
from collections.abc import MutableMapping
from dataclasses import dataclass
from typing import NamedTuple

from boardkit.format.bodies import Body
from boardkit.format.frames import Frame
from boardkit.format.kinds import EVERYONE
from boardkit.format.payloads import private_names
from boardkit.format.sealing import DIGEST, blob_named, secret_named
from boardkit.format.series import Series
from boardkit.state.entries import Entry
from boardkit.state.findings import OnFinding, cite, finding, who
from boardkit.state.members import Members, Scopes
from boardkit.state.store import Store


@dataclass(frozen=True, slots=True)
class Making:
    """The entry that made a secret."""

    index: int
    seen: int
    agrees: bool


class Sending(NamedTuple):
    key: str
    kind: str
    id: str
    body: Body
    #: How many frames of the log come before it.
    place: int


@dataclass(slots=True)
class Changes:
    """The indexes of the last entries that changed the readers, and their boxes."""

    readers: int = 0
    boxes: int = 0


class Secrets:
    def __init__(self, store: Store, members: Members, report: OnFinding) -> None:
        #: Their ids, in the order they were made.
        self.ids: Series[str] = store.series("secret-ids", str)
        self.made: MutableMapping[str, Making] = store.table("secrets", Making)
        #: By id, and then by the key that they are for.
        self.boxes: MutableMapping[str, dict[str, list[str]]] = store.table(
            "secret-boxes", dict[str, list[str]]
        )
        self.changes = store.record("secret-changes", Changes)
        #: For each blob: the entry that erased it.
        self.erased: MutableMapping[str, int] = store.table("erased", int)
        self._revocations: Series[int] = store.series("revocations", int)
        self._other_sendings: MutableMapping[str, list[Sending]] = store.table(
            "other-sendings", list[Sending]
        )
        self._members, self._report = members, report

    def take(self, entry: Entry, frame: Frame, scopes: Scopes) -> None:
        """An accepted entry, once it has had its other effects."""
        kind, body = entry.kind, entry.body
        if clear := [name for name in private_names(kind, body) if body[name] is not None]:
            field = "a field" if kind.startswith("x-") else f"`{clear[0]}`"
            self._flag("unsealed-entry", entry, frame, f"has {field} in the clear")
        if (secret := secret_named(body)) is not None:
            if secret not in self.made:
                self._flag("retired-secret", entry, frame, "is sealed under a secret nobody made")
            elif (retired := self.retired_at(secret)) is not None and retired < entry.seen:
                why = f"is sealed under a secret that entry {retired} had retired"
                self._flag("retired-secret", entry, frame, why)
        if kind == "grant":
            self.changes.readers = entry.index
            if body["key"] != EVERYONE and not self._members.scopes(body["key"]):
                self._revocations.append(entry.index)
        elif kind == "secret":
            entry.effective = self._give(entry)
        elif kind == "erase":
            is_in_form = isinstance(body.get("blobs"), list) and isinstance(body.get("reason"), str)
            entry.effective = "admin" in scopes and is_in_form
            for name in body["blobs"] if entry.effective else ():
                if isinstance(name, str) and DIGEST.fullmatch(name):
                    self.erased.setdefault(name, entry.index)

    def retired_at(self, secret: str) -> int | None:
        making, revocations = self.made[secret], self._revocations
        at = bisect_left(revocations, making.seen)
        retirers = [revocations[at]] if at < len(revocations) else []
        return min(retirers if making.agrees else [*retirers, making.index], default=None)

    def readers(self) -> list[str]:
        return [key for key in self._members.grants if self._members.scopes(key)]

    def note_other_sending(self, frame: Frame, body: Body, place: int) -> None:
        """One that was not accepted has a blob all the same."""
        if blob_named(body):
            sending, label = Sending(frame.key, frame.kind, frame.id, body, place), body.get("task")
            topic = f"task {label}" if isinstance(label, str) else " ".join(sending[:3])
            self._other_sendings.setdefault(topic, []).append(sending)

    def other_sendings(self, of: Entry | str) -> list[Sending]:
        """Of a post; or of any entry about the task with that label."""
        topic = f"task {of}" if isinstance(of, str) else f"{of.key} {of.kind} {of.id}"
        return self._other_sendings.get(topic, [])

    def _give(self, entry: Entry) -> bool:
        secret, given = entry.body.get("secret"), entry.body.get("for")
        if not (isinstance(secret, str) and DIGEST.fullmatch(secret) and isinstance(given, dict)):
            return False
        if secret not in self.made:
            self.ids.append(secret)
            self.made[secret] = Making(entry.index, entry.seen, entry.agrees)
        boxes = self.boxes.setdefault(secret, {})
        for key, box in given.items():
            if isinstance(box, str):
                boxes.setdefault(key, []).append(box)
        self.changes.boxes = entry.index
        return True

    def _flag(self, code: str, entry: Entry, frame: Frame, predicate: str) -> None:
        message = f"the {entry.kind} by {who(entry.name, entry.key)} {predicate}"
        self._report(finding(code, message, cite(frame), task=entry.task))
