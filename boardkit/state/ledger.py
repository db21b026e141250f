"""Applies task entries, and judges receipts and void entries (format, sections 5 and 7)."""

from collections.abc import Callable, Iterator, MutableMapping
from sys import intern

from boardkit.format.bodies import DIGEST_BYTES
from boardkit.format.frames import Frame
from boardkit.format.inert import gist, quoted
from boardkit.format.kinds import ENDING_KINDS, RECEIPT_KINDS
from boardkit.format.times import format_time
from boardkit.state.entries import Entry, entry_tag
from boardkit.state.findings import Evidence, Finding, OnFinding, cite, finding, who
from boardkit.state.locks import Locks
from boardkit.state.log import INDEX_BYTES, Author
from boardkit.state.members import Scopes
from boardkit.state.receipts import Receipts
from boardkit.state.steps import Steps
from boardkit.state.store import Store
from boardkit.state.tasks import TRANSITIONS, Change, Ending, Task, is_stealable, new_task
from boardkit.state.terms import Terms, approvers_in, claims_in, is_approval


class Ledger:
    def __init__(self, store: Store, report: OnFinding) -> None:
        self.tasks: MutableMapping[str, Task] = store.table("tasks", Task)
        self.receipts = Receipts(store, report)
        self.steps = Steps(store, self.tasks)
        self.locks = Locks(store)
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
            self.steps.place(task, entry.seen)
            _mark_changed(task, entry, frame)
            return True
        if digest != self._digests.get(task.index.to_bytes(INDEX_BYTES)):
            message = f"{who(entry.name, entry.key)} added {quoted(label)} again, differently"
            self._report(finding("task-conflict", message, cite(frame), task=label))
        return False

    def apply(self, entry: Entry, frame: Frame, author: Author, scopes: Scopes) -> bool:
        """Any other task entry. Returns whether it took effect."""
        kind, body = entry.kind, entry.body
        task = self.tasks.get(body["task"])
        if kind in RECEIPT_KINDS:
            entry.claimed = self.receipts.judge(entry, frame, author, task)
        change = Change(entry.key, entry.id, entry.at_ms, entry.seen, body, entry.claimed)
        takes_effect, effect = TRANSITIONS[kind]
        if task is None or not takes_effect(task, change, self.tasks):
            self._note_void(entry, frame, task, change)
            return False

        if kind == "claim":
            self._note_claim(entry, author, task)
        elif task.state == "running":
            task.left_index = entry.index  # It counts only once the task is no longer running.
        effect(task, change)
        _mark_changed(task, entry, frame)
        if task.needs and task.is_lock:
            self.locks.take_change(task, kind == "claim")
        if kind not in ("claim", "renew", "steal") and not (kind == "release" and task.parking):
            task.news_index = entry.index
        if kind in ("renew", "release") and (entry.sealed or body.get("checkpoint") is not None):
            task.save_index, task.is_saved_apart = entry.index, bool(entry.sealed)
        if kind in ENDING_KINDS:
            task.ending = _ending(entry)
        if kind == "release":
            self.receipts.claim_released(entry_tag(author, body["claim"]))
        elif kind == "resolve":
            self._note_resolve(entry, frame, task, scopes)
        return True

    def _note_claim(self, entry: Entry, author: Author, task: Task) -> None:
        if task.may_have_run:
            self.receipts.incidents_of(task.label).is_doubted = True
        self.steps.remember_claim(task, entry.index)
        self.receipts.claim_won(entry_tag(author, entry.id), task)
        task.won_index, task.ending = entry.index, None

    def _note_void(self, entry: Entry, frame: Frame, task: Task | None, change: Change) -> None:
        kind, body = entry.kind, entry.body
        if task and entry.claimed:
            if (entry.key, body["claim"]) == (task.holder, task.claim):
                task.ending = task.ending or _ending(entry)
            if kind == "done" and task.state != "done":
                self.receipts.incidents_of(task.label).late_done = entry.index
        knew_better = task is None or (entry.agrees and entry.seen > task.changed_index)
        # Section 8: such a resolve is about starts that this log has lost.
        is_excused = kind == "resolve" and isinstance(body.get("despite"), list)
        if knew_better and not (kind in RECEIPT_KINDS or is_excused):
            code, deed = _name_void_entry(kind, task, change)
            message = f"{who(entry.name, entry.key)} {deed}"
            self._report(finding(code, message, cite(frame), task=body["task"]))

    def answer(self, entry: Entry) -> bool:
        """An `approval` entry. Returns whether it is an answer (section 7)."""
        task = self.tasks.get(entry.body["task"]) if is_approval(entry.body) else None
        if task is None or not entry.agrees or entry.seen <= task.index:
            return False
        task.news_index = entry.index
        terms = task.terms
        is_asked = terms and entry.key in task.approvers and entry.seen > terms.asked_index
        if terms and is_asked and terms.approved is None:
            terms.approved = entry.body["approved"]
            terms.answer_index, terms.answer_key = entry.index, entry.key
        return True

    def _note_resolve(self, entry: Entry, frame: Frame, task: Task, scopes: Scopes) -> None:
        outcome, reason = entry.body["outcome"], entry.payload.reason
        deed = f"{who(entry.name, entry.key)} resolved {quoted(task.label)} as {outcome}"
        said = f": '{gist(reason, 200)}'" if reason and not entry.sealed else ""
        self._report(finding("resolved", deed + said, cite(frame), task=task.label))
        if outcome == "done" and task.lacks_approval and "admin" not in scopes:
            message = f"{deed}, though it was not approved"
            self.receipts.accuse("unapproved-execution", message, task.label, cite(frame))
        approvers = approvers_in(entry.body) if outcome == "requeue" else ()
        if task.terms and approvers and task.may_ask_again and "admin" in scopes:
            task.terms = Terms(
                task.terms.not_before_ms, approvers, asked_index=entry.index, asked_by=entry.key
            )
        if outcome == "requeue" and claims_in(entry.body, "despite") and not task.movable:
            self.receipts.incidents_of(task.label).is_doubted = True
        incidents = self.receipts.incidents.get(task.label) if outcome == "requeue" else None
        if incidents and entry.agrees and entry.seen > (incidents.late_done or 0):
            incidents.late_done = None

    def standing_findings(self, now_ms: int, who: Callable[[str], str]) -> Iterator[Finding]:
        for task in self.tasks.values():
            if task.is_in_doubt(now_ms):
                holder = who(str(task.holder))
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


def _ending(entry: Entry) -> Ending:
    if entry.kind == "done":
        return "result-lost" if isinstance(entry.body.get("result_error"), str) else "done"
    if entry.kind == "release":
        return "release"
    if claims_in(entry.body, "elsewhere"):
        return "stood-down"
    return "unsure" if entry.body.get("unsure") is True else "fail"


def _mark_changed(task: Task, entry: Entry, frame: Frame) -> None:
    task.changed_kind = intern(entry.kind)
    task.changed_index, task.changed_line = entry.index, entry.line
    task.changed_hash = b"" if task.state == "done" else frame.hash


def _about(task: Task, code: str, predicate: str) -> Finding:
    last = Evidence("last change to the task", task.changed_line, task.changed_hash.hex())
    found = finding(code, f"{quoted(task.label)} {predicate}", last, task=task.label)
    found.key = task.holder if code == "in-doubt" else None
    return found


def _name_void_entry(kind: str, task: Task | None, change: Change) -> tuple[str, str]:
    tried = f"tried to {kind} {quoted(change.body['task'])}"
    if task is None:
        return "illegal-move", f"{tried}, which does not exist"
    running = task.state == "running"
    if kind in ("claim", "steal") and running and change.at_ms < task.until_ms:
        return "in-flight-theft", f"{tried}, leased until {format_time(task.until_ms)}"
    anothers = task.state == "queued" and task.assignee not in (None, change.key)
    if not task.movable and (kind == "steal" or (kind == "claim" and (running or anothers))):
        return "unstealable-theft", f"{tried}, a `once` task that was not free"
    if kind == "steal" and is_stealable(task, change):
        return "churn", f"{tried} inside its cooldown of {task.cooldown} seconds"
    return "illegal-move", f"{tried}, which it had seen {task.state} at attempt {task.attempt}"
