"""Was each execution claimed, and did it happen once? (format, section 5, "Receipts")"""

import struct
from collections.abc import MutableMapping
from dataclasses import dataclass, field
from uuid import UUID

from boardkit.format.frames import Frame
from boardkit.format.inert import quoted
from boardkit.format.times import format_time
from boardkit.state.entries import TAG_BYTES, Entry, entry_tag
from boardkit.state.findings import Evidence, OnFinding, cite, finding, who
from boardkit.state.log import INDEX_BYTES, Author
from boardkit.state.store import FIRST_DONE, Store
from boardkit.state.tasks import Task

# Every finished task keeps its first `done` as evidence, so it is packed:
# line, time, frame hash, key and UUID, followed by the author's name.
_EVIDENCE = struct.Struct("<QQ32s32s16s")
#: For a reader whose findings nobody sees.
NO_EVIDENCE = bytes(_EVIDENCE.size)


def _pack(frame: Frame, name: str) -> bytes:
    key, uuid = bytes.fromhex(frame.key), bytes.fromhex(frame.id.replace("-", ""))
    return _EVIDENCE.pack(frame.line, frame.at_ms, frame.hash, key, uuid) + name.encode()


def _unpack(packed: bytes) -> Evidence:
    line, at_ms, frame_hash, key, uuid = _EVIDENCE.unpack_from(packed)
    name = packed[_EVIDENCE.size :].decode()
    return Evidence(
        "first receipt",
        line,
        frame_hash.hex(),
        "done",
        name,
        key.hex(),
        str(UUID(bytes=uuid)),
        format_time(at_ms),
    )


@dataclass(slots=True)
class Incidents:
    """What has gone wrong with the runs of one label. Few labels have any."""

    #: The codes of the findings about its executions.
    codes: list[str] = field(default_factory=list)
    #: Whether it has a `done` with no claim of its own.
    is_tainted: bool = False
    #: The index of a claimed `done` that took no effect, and that no requeue has seen.
    late_done: int | None = None
    #: Whether a `once` task was let run again, though an earlier claim may have run it.
    is_doubted: bool = False


class Receipts:
    def __init__(self, store: Store, report: OnFinding) -> None:
        #: The task's index for each claim that won and was not released, by the claim's tag.
        #: A `done` takes its claim out. It goes in the second, unless the task itself shows it.
        self._won: MutableMapping[bytes, bytes] = store.table("claims-won", bytes)
        self._with_done = store.packed_table("claims-with-done", TAG_BYTES, INDEX_BYTES)
        self._first_done: MutableMapping[str, bytes] = store.table(FIRST_DONE, bytes)
        self.incidents: MutableMapping[str, Incidents] = store.table("incidents", Incidents)
        #: The claims that won a task which had approvers, and was not approved.
        self._unapproved: MutableMapping[bytes, None] = store.table("claims-unapproved", None)
        self._report = report

    def incidents_of(self, label: str) -> Incidents:
        return self.incidents.setdefault(label, Incidents())

    def accuse(self, code: str, message: str, label: str, *evidence: Evidence) -> None:
        if code != "late-receipt" and code not in (codes := self.incidents_of(label).codes):
            codes.append(code)
        self._report(finding(code, message, *evidence, task=label))

    def claim_won(self, claim: bytes, task: Task) -> None:
        self._won[claim] = task.index.to_bytes(INDEX_BYTES)
        if task.lacks_approval:
            self._unapproved[claim] = None

    def claim_released(self, claim: bytes) -> None:
        del self._won[claim]

    def _has_won(self, claim: bytes, task: Task) -> bool:
        won = self._won.get(claim) or self._with_done.get(claim)
        return won == task.index.to_bytes(INDEX_BYTES)

    def judge(self, entry: Entry, frame: Frame, author: Author, task: Task | None) -> bool:
        """Report what is wrong with a receipt, before it acts. Returns whether it is claimed."""
        label, claim = task.label if task else entry.body["task"], entry.body.get("claim")
        tag = b"" if claim is None else entry_tag(author, claim)
        is_latest = task is not None and (task.holder, task.claim) == (entry.key, claim)
        is_its_finisher = is_latest and task is not None and task.changed_kind == "done"
        claimed = is_its_finisher or (task is not None and self._has_won(tag, task))
        if not claimed:
            why = "with no claim" if claim is None else "under a claim that did not hold it"
            self._flag("unclaimed-execution", entry, frame, why if task else "that nobody added")
        elif task and task.terms and tag in self._unapproved:
            self._flag("unapproved-execution", entry, frame, "under a claim that had no approval")

        if entry.kind == "done":
            won = self._won.pop(tag, None) if claimed else None
            if won is None:
                self.incidents_of(label).is_tainted = True
            elif not is_latest or (task and task.state in ("done", "cancelled")):
                self._with_done[tag] = won
        again = entry.kind == "done" and self._record_done(entry, frame, label)
        if claimed and not again and task and not task.is_held_by(entry.key, claim):
            self._flag("late-receipt", entry, frame, f"when it was already {_moved_on(task)}")
        return claimed

    def _record_done(self, entry: Entry, frame: Frame, label: str) -> bool:
        """Returns whether the label had a `done` before."""
        packed = self._first_done.get(label)
        if packed is None:
            self._first_done[label] = _pack(frame, entry.name)
            return False
        first = _unpack(packed)
        code = (
            "duplicate-execution" if self.incidents_of(label).is_tainted else "repeated-execution"
        )
        message = (
            f"{quoted(label)} was done by {who(first.name, first.key)} at line {first.line},"
            f" and again by {who(entry.name, entry.key)}"
        )
        self.accuse(code, message, label, first, cite(frame, "later receipt"))
        return True

    def _flag(self, code: str, entry: Entry, frame: Frame, why: str) -> None:
        label = entry.body["task"]
        message = f"{who(entry.name, entry.key)} reported {entry.kind} for {quoted(label)} {why}"
        self.accuse(code, message, label, cite(frame, "receipt"))


def _moved_on(task: Task) -> str:
    return f"at attempt {task.attempt}" if task.state == "running" else task.state
