"""Applies task entries, and judges receipts and void moves (format, sections 5 and 7)."""

from collections.abc import Iterator, Mapping, MutableMapping

from boardkit.format.bodies import DIGEST_BYTES
from boardkit.format.frames import Frame
from boardkit.format.inert import quoted
from boardkit.format.times import format_time
from boardkit.state.entries import Entry, entry_tag
from boardkit.state.findings import Evidence, Finding, Report, cite, finding, who
from boardkit.state.log import INDEX_BYTES, Author
from boardkit.state.members import Scopes
from boardkit.state.receipts import Receipts
from boardkit.state.store import Store
from boardkit.state.tasks import TRANSITIONS, Move, Task, is_stealable, new_task
from boardkit.state.terms import is_approval

TASK_KINDS = frozenset({"task", *TRANSITIONS})


class Ledger:
    def __init__(self, store: Store, report: Report) -> None:
        self.tasks: MutableMapping[str, Task] = store.table("tasks")
        self.receipts = Receipts(store, report)
        #: Of the entry that made each task, by its index.
        self._digests = store.packed_table("task-digests", INDEX_BYTES, DIGEST_BYTES)
        self._report = report

    def add(self, entry: Entry, frame: Frame, digest: bytes) -> bool:
        """A `task` entry. Returns whether it took effect."""
        label = entry.body["task"]
        task = self.tasks.get(label)
        if task is None:
            task = self.tasks[label] = new_task(entry.index, entry.key, entry.body)
            self._digests[entry.index.to_bytes(INDEX_BYTES)] = digest
            _mark_changed(task, entry, frame)
            return True
        if digest != self._digests.get(task.index.to_bytes(INDEX_BYTES)):
            message = f"{who(entry.name, entry.key)} added {quoted(label)} again, differently"
            self._report(finding("task-conflict", message, cite(frame), task=label))
        return False

    def move(self, entry: Entry, frame: Frame, author: Author, scopes: Scopes) -> bool:
        """Any other task entry. Returns whether it took effect."""
        kind, body = entry.kind, entry.body
        task = self.tasks.get(body["task"])
        is_receipt = kind in ("done", "fail")
        claimed = is_receipt and self.receipts.judge(entry, frame, author, task)
        move = Move(entry.key, entry.id, entry.at_ms, entry.seen, body, claimed)
        takes_effect, effect = TRANSITIONS[kind]
        if task is None or not takes_effect(task, move, self.tasks):
            knew_better = task is None or (entry.agrees and entry.seen > task.changed_index)
            # Section 8: such a resolve is about starts that this log has lost.
            is_excused = kind == "resolve" and isinstance(body.get("despite"), list)
            if knew_better and not (is_receipt or is_excused):
                code, deed = _name_void_move(kind, task, move)
                message = f"{who(entry.name, entry.key)} {deed}"
                self._report(finding(code, message, cite(frame), task=body["task"]))
            return False

        effect(task, move)
        _mark_changed(task, entry, frame)
        if kind not in ("claim", "renew", "steal") and not (kind == "release" and task.parking):
            task.news_index = entry.index
        if kind == "claim":
            self.receipts.claim_won(entry_tag(author, entry.id), task)
        elif kind == "release":
            self.receipts.claim_released(entry_tag(author, body["claim"]))
        elif kind == "resolve":
            self._note_resolve(entry, frame, task, scopes)
        return True

    def answer(self, entry: Entry) -> bool:
        """An `approval` entry. Returns whether it is an answer (section 7)."""
        task = self.tasks.get(entry.body["task"]) if is_approval(entry.body) else None
        if task is None or not entry.agrees or entry.seen <= task.index:
            return False
        task.news_index = entry.index
        if task.terms and task.approved is None and entry.key in task.approvers:
            task.terms.approved, task.terms.answer_index = entry.body["approved"], entry.index
        return True

    def _note_resolve(self, entry: Entry, frame: Frame, task: Task, scopes: Scopes) -> None:
        body = entry.body
        deed = f"{who(entry.name, entry.key)} resolved {quoted(task.label)} as {body['outcome']}"
        reason = f": {quoted(body['reason'], 200)}" if body.get("reason") else ""
        self._report(finding("resolved", deed + reason, cite(frame), task=task.label))
        if body["outcome"] == "done" and task.lacks_approval and "admin" not in scopes:
            message = f"{deed}, though it was not approved"
            self._report(finding("unapproved-execution", message, cite(frame), task=task.label))

    def standing_findings(self, now_ms: int, authors: Mapping[str, Author]) -> Iterator[Finding]:
        for task in self.tasks.values():
            if task.is_in_doubt(now_ms):
                holder = who(authors[str(task.holder)].name, task.holder)
                yield _about(
                    task,
                    "in-doubt",
                    f"was held by {holder} until {format_time(task.until_ms)}, and has no receipt",
                )
            elif task.state == "queued" and (obstacle := self.obstacle(task)):
                yield _about(task, "blocked", obstacle)

    def obstacle(self, task: Task) -> str | None:
        """Why the task's `after` cannot be met as things stand."""
        for label in task.after:
            earlier = self.tasks.get(label)
            state = (
                "missing" if earlier is None else "denied" if earlier.is_denied else earlier.state
            )
            if state in ("missing", "failed", "cancelled", "denied"):
                return f"waits for {quoted(label)}, which is {state}"
        return None


def _mark_changed(task: Task, entry: Entry, frame: Frame) -> None:
    task.changed_index, task.changed_line = entry.index, entry.line
    task.changed_hash = b"" if task.state == "done" else frame.hash


def _about(task: Task, code: str, predicate: str) -> Finding:
    last = Evidence("last change to the task", task.changed_line, task.changed_hash.hex())
    found = finding(code, f"{quoted(task.label)} {predicate}", last, task=task.label)
    found.key = task.holder if code == "in-doubt" else None
    return found


def _name_void_move(kind: str, task: Task | None, move: Move) -> tuple[str, str]:
    tried = f"tried to {kind} {quoted(move.body['task'])}"
    if task is None:
        return "illegal-move", f"{tried}, which does not exist"
    running = task.state == "running"
    if kind in ("claim", "steal") and running and move.at_ms < task.until_ms:
        return "in-flight-theft", f"{tried}, leased until {format_time(task.until_ms)}"
    anothers = task.state == "queued" and task.assignee not in (None, move.key)
    if not task.movable and (kind == "steal" or (kind == "claim" and (running or anothers))):
        return "unstealable-theft", f"{tried}, a `once` task that was not free"
    if kind == "steal" and is_stealable(task, move):
        return "churn", f"{tried} inside its cooldown of {task.cooldown} seconds"
    return "illegal-move", f"{tried}, which it had seen {task.state} at attempt {task.attempt}"
