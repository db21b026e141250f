"""A board as it stands: what the client, the verifier and the wall all feed, and ask."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from boardkit.format.frames import Frame
from boardkit.format.payloads import Payload
from boardkit.format.signatures import Checker
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding, OnFinding, ignore
from boardkit.state.history import History
from boardkit.state.keyring import Keyring, NotFetched
from boardkit.state.reader import Reader
from boardkit.state.store import PackedStore, Store
from boardkit.state.tasks import TRANSITIONS, Change, Task


class State(Reader):
    """The reader, with the entries that it has accepted. Asking changes nothing."""

    def __init__(
        self,
        pinned: str | None = None,
        *,
        on_finding: OnFinding = ignore,
        on_entry: Callable[[Entry], None] = ignore,
        on_frame: Callable[[Frame, int], None] = ignore,
        checker: Checker | None = None,
        store: Store | None = None,
    ) -> None:
        self.store = store = store or PackedStore()
        super().__init__(
            pinned,
            on_finding=on_finding,
            on_entry=self._keep,
            on_frame=on_frame,
            checker=checker,
            store=store,
        )
        self.history = History(store)
        self.keyring = Keyring(self.opening, self.secrets)
        #: An entry's private fields are read through one of these two.
        self.opened, self.unsealed = self.keyring.opened, self.keyring.unsealed
        #: A verdict and a task's status need no entries. Choose before the first is accepted.
        self.keeps_history = True
        self.running_locks = self._ledger.locks.running
        #: By label, whether or not anybody has added such a task.
        self.incidents = self._ledger.receipts.incidents
        #: How each task is tried again, until the next entry. All of its failed steps ask that.
        self.revivals: dict[str, tuple[Any, ...]] = {}
        self._tell_of = on_entry

    def _keep(self, entry: Entry) -> None:
        self.revivals.clear()
        if entry.kind == "erase" and entry.effective:
            self.keyring.drop_copies()
        if self.keeps_history:
            label = entry.task
            self.history.add(entry, None if label is None else self.tasks.get(label))
        self._tell_of(entry)

    # The log.

    def has_frame(self, frame: Frame) -> bool:
        return frame.hash in self._log.hashes

    def leaves(self) -> list[bytes]:
        return self._log.leaves()

    def locate(self, findings: Iterable[Finding]) -> None:
        """Fill in the index of each frame that they cite."""
        for finding in findings:
            for each in finding.evidence:
                each.index = self._log.index_of(bytes.fromhex(each.hash))
            if finding.evidence and finding.evidence[-1].line == finding.line:
                finding.index = finding.evidence[-1].index

    # Entries.

    def find(self, key: str, uuid: str) -> Entry | None:
        accepted = self._accepted.find(key, uuid)
        return accepted and self.history.get(accepted.position)

    def winning_claim(self, key: str, uuid: str, label: str) -> Entry | None:
        entry = self.find(key, uuid)
        has_won = entry and entry.kind == "claim" and entry.effective and entry.task == label
        return entry if has_won else None

    def named(self, entry: Entry) -> Entry:
        """With the name that its key has now, and opened if it can be."""
        return replace(self.opened(entry), name=self.name(entry.key) or entry.name)

    def payload_at(self, index: int) -> Payload:
        """To be shown. What cannot be opened is there as the word "sealed"."""
        return self.opened(self.history[index]).payload

    def value_at(self, index: int) -> Payload:
        """To be acted on. What cannot be opened is an error."""
        return self.unsealed(self.history[index]).payload

    @contextmanager
    def fetching_together(self) -> Iterator[None]:
        try:
            with self.keyring.fetching_together():
                yield
        except NotFetched:
            self.revivals.clear()  # They went by errors that were not at hand.
            raise

    # Tasks.

    def work(self) -> Iterator[Task]:
        """Every task but the locks."""
        return (task for task in self.tasks.values() if not task.is_lock)

    def unfinished(self) -> list[Task]:
        """Those that are neither done nor cancelled, in the order they were added."""
        tasks = [self.tasks[label] for label in list(self.history.unfinished)]
        return sorted(tasks, key=lambda task: task.index)

    def progress(self, task: Task, read: Callable[[int], Payload]) -> Any:
        """What was last saved. `read` is `payload_at` or `value_at`."""
        return read(task.save_index).checkpoint if task.is_saved_apart else task.checkpoint

    def error_of(self, task: Task) -> str | None:
        """The error of its last attempt, if that failed and nothing has happened since."""
        return self.payload_at(task.changed_index).error if task.changed_kind == "fail" else None

    def steps(self, task: Task) -> list[Task]:
        """Its own steps, in order."""
        return list(self.newest_steps(task))[::-1]

    def newest_steps(self, task: Task) -> Iterator[Task]:
        return self._ledger.steps.of(task)

    def family(self, task: Task) -> Iterator[Task]:
        """Its steps, each followed by its own."""
        for step in self.steps(task):
            yield step
            yield from self.family(step)

    def unfinished_before(self, task: Task) -> Iterator[Task]:
        """The tasks that it comes after, directly or not, and that are not done."""
        seen, ahead = {task.label}, [task]
        while ahead:
            later = ahead.pop()
            for label in later.after if later.state == "queued" else ():
                earlier = self.tasks.get(label)
                if earlier and earlier.state != "done" and label not in seen:
                    seen.add(label)
                    ahead.append(earlier)
                    yield earlier

    def is_blocked(self, task: Task) -> bool:
        """Whether it comes after a task that is missing, failed, cancelled or denied."""
        return self._ledger.obstacle(task) is not None

    def is_needless(self, task: Task) -> bool:
        """Whether it is a step that is not needed (format, section 7)."""
        return self._ledger.steps.is_needless(task)

    def late_done(self, task: Task) -> int | None:
        """The index of a `done` that came too late to finish the task. Its work has happened."""
        incidents = self.incidents.get(task.label)
        return incidents.late_done if incidents else None

    def is_done_late(self, task: Task) -> bool:
        """Whether such a `done` is all that will come of it, unless somebody steps in."""
        goes_on = task.movable and task.state in ("queued", "running")
        return task.state != "done" and not goes_on and self.late_done(task) is not None

    def has_result(self, task: Task) -> bool:
        return task.state == "done" or self.is_done_late(task)

    def needs_approval(self, task: Task) -> bool:
        """Whether it lacks one, or has one that may be a thief's."""
        return task.lacks_approval or self.doubted_approver(task) is not None

    def doubted_approver(self, task: Task) -> str | None:
        """A key in doubt that gave the task's approval, or chose who may."""
        terms = task.terms
        if (
            terms
            and terms.approved
            and self.members.may_be_a_thiefs(terms.answer_key, terms.answer_index)
        ):
            return terms.answer_key
        return terms.asked_by if terms and self.was_asked_by_a_thief(task) else None

    def was_asked_by_a_thief(self, task: Task) -> bool:
        terms = task.terms
        return terms is not None and self.members.may_be_a_thiefs(terms.asked_by, terms.asked_index)

    def is_due(self, task: Task, now_ms: int) -> bool:
        """Whether an honest agent may claim it, where the rules of section 5 allow."""
        is_early = task.terms is not None and (task.terms.not_before_ms or 0) > now_ms
        waits = is_early or self.needs_approval(task) or task.is_parked(self.tasks, now_ms)
        return not (waits or self.is_needless(task) or self.is_done_late(task))

    def would_take_effect(self, kind: str, change: Change) -> bool:
        task = self.tasks.get(change.body["task"])
        return task is not None and TRANSITIONS[kind].takes_effect(task, change, self.tasks)
