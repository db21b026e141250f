"""A task, and the table of what each entry does to it (format, section 5).

The reader applies these rules, and a worker asks the same ones before it writes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from sys import intern
from typing import Any, Literal, NamedTuple

from boardkit.format.bodies import Body
from boardkit.format.payloads import payload_of
from boardkit.format.times import format_time
from boardkit.state.terms import LOCK, LOCK_LABEL, RUN_ONLY, Parking, Terms, parking_of, terms_of

TaskState = Literal["queued", "running", "done", "failed", "cancelled"]
Safety = Literal["once", "idempotent", "checkpointed"]
#: How a claim ended. Its holder "stood down" if it never started, since another claim may have.
Ending = Literal["done", "result-lost", "fail", "unsure", "stood-down", "release"]
STATES: tuple[TaskState, ...] = ("queued", "running", "done", "failed", "cancelled")
DEFAULTS: Body = {"safety": "once", "priority": 0, "max_attempts": 3, "cooldown": 30}


@dataclass(slots=True)
class Task:
    """Its public fields are listed in docs/reference/sdk.md. The others are the reader's own."""

    label: str
    #: The index of the entry that made it, and that entry's key.
    index: int
    maker: str
    safety: Safety
    after: tuple[str, ...]
    needs: tuple[str, ...]
    priority: int
    max_attempts: int
    cooldown: int
    assignee: str | None
    #: "missing" only in the stand-in for a label that has receipts, and that nobody added.
    state: TaskState | Literal["missing"] = "queued"
    #: Only grows, so it is the fencing token.
    attempt: int = 0
    tries: int = 0
    checkpoint: Any = None
    #: The entry that last saved progress; and whether only that has it, as when it is sealed.
    save_index: int = 0
    is_saved_apart: bool = field(default=False, compare=False)
    #: The latest winning claim: its key, its UUID, its length in seconds, and when it runs out.
    holder: str | None = None
    claim: str | None = None
    lease: int = 0
    until_ms: int = 0
    #: The indexes at which that claim won and stopped holding the task, and how it ended.
    won_index: int = 0
    left_index: int = 0
    ending: Ending | None = None
    #: The last entry that took effect on it: kind, index, line, and until it is done, frame hash.
    changed_kind: str = "task"
    changed_index: int = 0
    changed_line: int = field(default=0, compare=False)
    changed_hash: bytes = field(default=b"", compare=False)
    stolen_ms: int | None = None
    #: How many of `after`, from the front, are known to be done. A done task stays done.
    after_done: int = field(default=0, compare=False)
    terms: Terms | None = None
    parking: Parking | None = None
    #: The index of the last entry that was news of it.
    news_index: int = 0
    #: The labels of the task of which it is a step, of that task's step before it, and of its own
    #: latest step.
    step_of: str | None = None
    step_before: str | None = None
    last_step: str | None = None
    #: The reader keeps no bodies. A client fills these in on the copies that it hands out.
    input: Any = None
    result: Any = None

    @property
    def until(self) -> str | None:
        """When a running task's lease runs out, as a TIME."""
        return format_time(self.until_ms) if self.state == "running" else None

    @property
    def movable(self) -> bool:
        return self.safety != "once"

    @property
    def may_run_again(self) -> bool:
        return self.movable and (self.tries < self.max_attempts or LOCK in self.needs)

    @property
    def is_lock(self) -> bool:
        is_marked = LOCK in self.needs and RUN_ONLY in self.needs
        return is_marked and self.movable and LOCK_LABEL.fullmatch(self.label) is not None

    @property
    def approvers(self) -> tuple[str, ...]:
        return (self.terms and self.terms.approvers) or ()

    @property
    def approved(self) -> bool | None:
        """The first answer from one of its approvers."""
        return self.terms.approved if self.terms else None

    @property
    def not_before(self) -> str | None:
        ms = self.terms.not_before_ms if self.terms else None
        return None if ms is None else format_time(ms)

    @property
    def lacks_approval(self) -> bool:
        return self.terms is not None and self.terms.approvers is not None and not self.approved

    @property
    def may_ask_again(self) -> bool:
        has_approvers = self.terms is not None and self.terms.approvers is not None
        return has_approvers and self.approved is not False

    @property
    def is_denied(self) -> bool:
        return self.state == "queued" and self.approved is False

    @property
    def may_have_run(self) -> bool:
        """Whether it is a `once` task, and nobody has said what came of its latest claim."""
        is_unknown = self.ending in (None, "unsure", "stood-down")
        return is_unknown and self.attempt > 0 and not self.movable

    @property
    def has_started(self) -> bool:
        """Whether work has begun that no release or requeue has taken back."""
        return self.attempt > 0 and self.state != "queued" and self.ending != "release"

    def is_parked(self, tasks: Mapping[str, "Task"], now_ms: int) -> bool:
        parking = self.parking
        if parking is None or (
            parking.not_before_ms is not None and parking.not_before_ms <= now_ms
        ):
            return False
        awaited = filter(None, map(tasks.get, parking.wakes_on))
        return all(each.news_index < parking.seen for each in awaited)

    def is_held_by(self, key: str, claim: str | None) -> bool:
        return self.state == "running" and self.holder == key and self.claim == claim

    def is_at_work(self, now_ms: int) -> bool:
        """Whether its latest claim has a live lease and no ending, even if it was cancelled."""
        return self.ending is None and self.until_ms > now_ms

    def is_in_doubt(self, now_ms: int) -> bool:
        return self.state == "running" and self.until_ms <= now_ms and not self.may_run_again

    def is_cooling_down(self, at_ms: int) -> bool:
        return self.stolen_ms is not None and at_ms < self.stolen_ms + self.cooldown * 1000

    def waits_for(self, tasks: Mapping[str, "Task"]) -> str | None:
        """The first label in `after` that is not done."""
        while self.after_done < len(self.after):
            label = self.after[self.after_done]
            earlier = tasks.get(label)
            if earlier is None or earlier.state != "done":
                return label
            self.after_done += 1
        return None


def new_task(index: int, maker: str, body: Body) -> Task:
    given = DEFAULTS | {name: value for name, value in body.items() if value is not None}
    safety: Any = intern(given["safety"])
    return Task(
        given["task"],
        index,
        maker,
        safety,
        tuple(given.get("after", ())),
        tuple(given.get("needs", ())),
        given["priority"],
        given["max_attempts"],
        given["cooldown"],
        given.get("for"),
        terms=terms_of(body),
        news_index=index,
    )


class Change(NamedTuple):
    """What the rules look at in an entry, written or only planned."""

    key: str
    id: str
    at_ms: int
    seen: int
    body: Body
    #: For a receipt: whether a claim that won the task, and was not released, is behind it.
    claimed: bool = False


Tasks = Mapping[str, Task]


def _is_holders(task: Task, change: Change, _: Tasks) -> bool:
    return task.is_held_by(change.key, change.body.get("claim"))


def _save_checkpoint(task: Task, change: Change) -> None:
    if (saved := payload_of("renew", change.body).checkpoint) is not None:
        task.checkpoint = saved


def _may_claim(task: Task, change: Change, tasks: Tasks) -> bool:
    if change.body["attempt"] != task.attempt + 1:
        return False
    if task.state == "queued":
        return task.assignee in (None, change.key) and task.waits_for(tasks) is None
    return task.state == "running" and change.at_ms >= task.until_ms and task.may_run_again


def _claim(task: Task, change: Change) -> None:
    task.state = "running"
    task.attempt += 1
    task.tries += 1
    task.assignee = task.parking = None
    task.holder, task.claim, task.lease = change.key, change.id, change.body["lease"]
    task.until_ms = change.at_ms + task.lease * 1000


def _renew(task: Task, change: Change) -> None:
    task.until_ms = max(task.until_ms, change.at_ms + task.lease * 1000)
    _save_checkpoint(task, change)


def _may_finish(task: Task, change: Change, _: Tasks) -> bool:
    latest = task.holder == change.key and task.claim == change.body.get("claim")
    return change.claimed and latest and task.state not in ("done", "cancelled")


def _finish(task: Task, _: Change) -> None:
    task.state = "done"


def _fail(task: Task, change: Change) -> None:
    task.state = "queued" if task.may_run_again and not change.body.get("final") else "failed"
    if task.state == "queued":
        task.parking = parking_of({"not_before": change.body.get("not_before")}, change.seen)


def _release(task: Task, change: Change) -> None:
    task.state = "queued"
    task.assignee = change.body.get("to")
    task.tries -= 1
    task.parking = parking_of(change.body, change.seen)
    _save_checkpoint(task, change)


def is_stealable(task: Task, change: Change) -> bool:
    """Whether a steal is allowed, the cooldown aside."""
    victim = change.body["from"]
    return task.state == "queued" and task.movable and task.assignee == victim != change.key


def _may_steal(task: Task, change: Change, _: Tasks) -> bool:
    return is_stealable(task, change) and not task.is_cooling_down(change.at_ms)


def _steal(task: Task, change: Change) -> None:
    task.assignee = change.key
    task.stolen_ms = change.at_ms


def _may_resolve(task: Task, change: Change, _: Tasks) -> bool:
    if change.body["attempt"] != task.attempt or task.state == "done":
        return False
    # Nothing but a resolve takes effect on a cancelled task, so its last change is the cancel.
    if task.state == "cancelled" and change.seen <= task.changed_index:
        return False
    return change.body["outcome"] != "done" or task.attempt != 0


def _resolve(task: Task, change: Change) -> None:
    task.parking = None
    if change.body["outcome"] == "requeue":
        task.state = "queued"
        task.assignee = change.body.get("to")
        task.tries = 0
        task.stolen_ms = None
    else:
        task.state = "done" if change.body["outcome"] == "done" else "cancelled"


class Transition(NamedTuple):
    takes_effect: Callable[[Task, Change, Tasks], bool]
    effect: Callable[[Task, Change], None]


TRANSITIONS: dict[str, Transition] = {
    "claim": Transition(_may_claim, _claim),
    "renew": Transition(_is_holders, _renew),
    "done": Transition(_may_finish, _finish),
    "fail": Transition(_is_holders, _fail),
    "release": Transition(_is_holders, _release),
    "steal": Transition(_may_steal, _steal),
    "resolve": Transition(_may_resolve, _resolve),
}
