"""What a worker can claim, kept up from the new entries alone."""

import heapq
import logging
import math
from collections import Counter, deque
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, islice

from boardkit.errors import BoardkitError, BoardUnreachable
from boardkit.format.inert import quoted
from boardkit.format.kinds import TASK_KINDS
from boardkit.state.entries import Entry
from boardkit.state.patterns import matches
from boardkit.state.tasks import Task
from boardkit.state.terms import KNOWS_TERMS, LOCK_LABEL, RUN_ONLY
from boardkit.work.agent import Agent
from boardkit.work.claim import LONGEST_WATCH_SECONDS, takeover_in
from boardkit.work.once import seconds_until_due

logger = logging.getLogger("boardkit")

_HISTORY_ENTRIES = 2000
_RECENT_CLAIMS = 200
_OUTAGE_SECONDS = 2.0
_AT_ONCE = (-math.inf, -math.inf)
_RECENT_TASKS = 32
# A worker that runs until it is idle stays for a timer that is this near.
_IN_SIGHT_SECONDS = 15.0

#: Labels in the order of their arrival, by priority.
Line = dict[int, dict[str, None]]

LONGEST_NAP_SECONDS = 60.0


@dataclass(slots=True)
class Pace:
    """How one key has been getting on."""

    #: The seconds that its latest tasks took.
    durations: deque[float] = field(default_factory=lambda: deque(maxlen=_RECENT_TASKS))
    #: On our monotonic clock: its last task entry, or when its queue last filled.
    heard_at: float = 0.0
    #: The tasks that it holds, each with its claim's TIME and when we saw that claim.
    running: dict[str, tuple[int, float]] = field(default_factory=dict)


class Backlog:
    def __init__(
        self,
        agent: Agent,
        can: frozenset[str],
        patterns: Sequence[str] = ("*",),
    ) -> None:
        self._agent = agent
        self._can, self._patterns = can | {KNOWS_TERMS}, patterns
        self._clock_settings = agent.clock_settings()
        #: Queued tasks with nothing to wait for, by assignee. None is the shared pool.
        self.lines: dict[str | None, Line] = {}
        #: Running tasks, with their holders.
        self.running: dict[str, str] = {}
        #: Those of them that we may take over now.
        self._overdue: dict[str, None] = {}
        #: Tasks that wait for a time: when it comes, and from how far off it is in sight.
        self._resting: dict[str, tuple[float, float]] = {}
        #: Tasks that we could not read, with when to try each again, as in `_resting`.
        self._unread: dict[str, tuple[float, float]] = {}
        self._timers: list[tuple[float, str]] = []
        self.paces: dict[str, Pace] = {}
        #: For each task, those that come after it or are parked on it.
        self._waiting: dict[str, dict[str, None]] = {}
        self._places: dict[str, tuple[str | None, int]] = {}
        self._claims: deque[tuple[str, str, int]] = deque(maxlen=_RECENT_CLAIMS)
        #: How many claims in a row were ours, and won.
        self._uncontested = 0

        replica = agent.replica
        for entry in reversed(list(islice(replica.history.newest_first(), _HISTORY_ENTRIES))):
            self._learn(entry)
        self._size = replica.tree.size
        for pace in self.paces.values():
            pace.running = {
                label: times
                for label, times in pace.running.items()
                if replica.tasks[label].state == "running"
            }
        for task in sorted(replica.unfinished(), key=lambda task: task.changed_index):
            self._place(task)

    def update(self) -> None:
        replica = self._agent.replica
        entries = list(replica.history.after(self._size - 1))
        # First, since placing a task goes by its latest state, and forgets a claim that is over.
        for entry in entries:
            self._learn(entry)
        for entry in entries:
            if entry.effective and entry.task is not None:
                task = replica.tasks[entry.body["task"]]
                self._place(task)
                if task.news_index >= entry.index or (task.is_lock and entry.kind == "claim"):
                    for waiter in self._waiting.pop(task.label, ()):
                        self._place(replica.tasks[waiter])
        if self._unread and any(entry.kind == "secret" for entry in entries):
            self._unread = dict.fromkeys(self._unread, _AT_ONCE)
            for label in list(self._unread):
                self._place(replica.tasks[label])
        self._size = replica.tree.size
        if self._clock_settings != (settings := self._agent.clock_settings()):
            self._clock_settings = settings
            for label in list(self._resting):
                self._place(replica.tasks[label])
        now = self._agent.host.monotonic()
        while self._timers and self._timers[0][0] <= now:
            due, label = heapq.heappop(self._timers)
            if self._resting.get(label, (None,))[0] == due:
                self._place(replica.tasks[label])

    def can_run(self, task: Task) -> bool:
        opening = self._agent.replica.opening
        if opening.quorum > len(opening.guards) and not task.movable:
            return False
        return self._can.issuperset(task.needs) and any(
            matches(pattern, task.label) for pattern in self._patterns
        )

    def next_timer(self) -> float:
        """Seconds until a task can be claimed with no news from the board."""
        timers = self._timers
        while timers and self._resting.get(timers[0][1], (None,))[0] != timers[0][0]:
            heapq.heappop(timers)
        wait = timers[0][0] - self._agent.host.monotonic() if timers else math.inf
        return max(0.001, min(wait, LONGEST_NAP_SECONDS))

    def is_awaited(self, label: str) -> bool:
        return label in self._waiting

    def in_order(self, assignee: str | None) -> Iterator[str]:
        line = self.lines.get(assignee, {})
        for priority in sorted(line, reverse=True):
            yield from line[priority]

    def best(self, busy: Container[str], most: int) -> list[str]:
        """Up to `most` tasks that we could claim now and like equally well."""
        overdue: Line = {}
        for label in self._overdue:
            overdue.setdefault(self._agent.replica.tasks[label].priority, {})[label] = None
        sources = (overdue, self.lines.get(self._agent.key, {}), self.lines.get(None, {}))
        for priority in sorted({each for line in sources for each in line}, reverse=True):
            for line in sources:
                free = filterfalse(busy.__contains__, line.get(priority, ()))
                if found := list(islice(free, most)):
                    return found
        return []

    def has_timer_in_sight(self) -> bool:
        now, tasks = self._agent.host.monotonic(), self._agent.replica.tasks
        return bool(self._overdue) or any(
            due - now <= sight and self.can_run(tasks[label])
            for label, (due, sight) in self._resting.items()
        )

    def awaits_work_under_way(self) -> bool:
        """Whether a task that we could run waits for another, which nothing holds up for good."""
        agent = self._agent
        tasks, now_ms = agent.replica.tasks, agent.host.now_ms()

        def is_moving(label: str) -> bool:
            task = tasks.get(label)
            if task is None or task.state != "queued":
                return task is not None and task.state == "running" and not task.is_in_doubt(now_ms)
            return agent.replica.is_due(task, now_ms) and not agent.replica.is_blocked(task)

        if not any(map(is_moving, self.running)):
            return False
        ahead = [
            label
            for label in self._waiting
            if is_moving(label) and tasks[label].waits_for(tasks) is None
        ]
        seen = set(ahead)
        while ahead:
            for label in self._waiting.get(ahead.pop(), {}).keys() - seen:
                task = tasks[label]
                if task.state == "queued" and (task.parking or is_moving(label)):
                    if self.can_run(task) and task.assignee in (None, agent.key):
                        return True
                    seen.add(label)
                    ahead.append(label)
        return False

    def rivals(self, key: str | None = None) -> int:
        """How many other workers seem to want work, among all keys or sharing the given one."""
        if self._uncontested >= len(self._claims):
            return 0
        claims = [claim for claim in self._claims if key in (None, claim[0])]
        contest = max(Counter(claim[1:] for claim in claims).values(), default=1)
        if key is not None:
            return contest - 1
        others = {claim[0] for claim in claims} - {self._agent.key, *self.running.values()}
        return max(len(others), contest - 1 - len(self.running))

    def _learn(self, entry: Entry) -> None:
        if entry.kind not in TASK_KINDS or entry.kind in ("task", "resolve"):
            return
        label, now = entry.body["task"], self._agent.host.monotonic()
        if LOCK_LABEL.fullmatch(label):
            return
        pace = self.paces.setdefault(entry.key, Pace())
        pace.heard_at = now
        if entry.kind == "claim":
            self._claims.append((entry.key, label, entry.body["attempt"]))
            is_ours = entry.effective and entry.key == self._agent.key
            self._uncontested = self._uncontested + 1 if is_ours else 0
            if entry.effective:
                pace.running[label] = (entry.at_ms, now)
        elif entry.kind == "release":
            pace.running.pop(label, None)
        elif entry.kind in ("done", "fail") and label in pace.running:
            # Both times are from that worker's own clock, so its offset does not matter.
            pace.durations.append(max(0, entry.at_ms - pace.running.pop(label)[0]) / 1000)

    def look_again(self, label: str) -> None:
        """A claim was not even tried, so a clock must have been set since the task was placed."""
        self._place(self._agent.replica.tasks[label])

    def pass_over(self, label: str, why: BoardkitError) -> None:
        """Its input or progress cannot be read. A secret or a blob may yet turn up."""
        is_outage = isinstance(why, BoardUnreachable)
        if label not in self._unread:
            after = "It is tried again" if is_outage else "It is left for others"
            logger.warning("task %s: %s. %s", quoted(label), why.message, after)
        seconds, sight = (
            (_OUTAGE_SECONDS, math.inf) if is_outage else (LONGEST_NAP_SECONDS, -math.inf)
        )
        self._unread[label] = (self._agent.host.monotonic() + seconds, sight)

    def _place(self, task: Task) -> None:
        self._remove(task)
        agent, now_ms = self._agent, self._agent.host.now_ms()
        if task.state not in ("queued", "running") or task.is_lock:
            self._unread.pop(task.label, None)
        elif (unread := self._unread.get(task.label, _AT_ONCE))[0] > agent.host.monotonic():
            self._rest(task, unread[0] - agent.host.monotonic(), unread[1])
        elif task.state == "running":
            holder = self.running[task.label] = str(task.holder)
            times = (task.until_ms - task.lease * 1000, agent.host.monotonic())
            self.paces.setdefault(holder, Pace()).running.setdefault(task.label, times)
            wait = takeover_in(agent, task)
            if task.may_run_again and self.can_run(task) and not agent.replica.needs_approval(task):
                if wait > 0:
                    self._rest(task, wait, sight=LONGEST_WATCH_SECONDS)
                else:
                    self._overdue[task.label] = None
        elif (earlier := task.waits_for(agent.replica.tasks)) is not None:
            self._waiting.setdefault(earlier, {})[task.label] = None
        elif (seconds := self._wait_for_locks(task)) > 0:
            self._rest(task, seconds, math.inf)
        elif not agent.replica.is_due(task, now_ms) or self._is_moot(task):
            self._wait_until_due(task, now_ms)
        else:
            self._enqueue(task)

    def _wait_until_due(self, task: Task, now_ms: int) -> None:
        labels = task.parking.wakes_on if task.parking else ()
        for label in labels:
            self._waiting.setdefault(label, {})[task.label] = None
        if (seconds := seconds_until_due(self._agent, task, now_ms)) < math.inf:
            is_coming = task.changed_kind == "fail"
            is_coming |= any(label in self._agent.replica.running_locks for label in labels)
            self._rest(task, seconds, math.inf if is_coming else _IN_SIGHT_SECONDS)

    def _wait_for_locks(self, task: Task) -> float:
        """If it is parked only for locks that are all held, how long that lasts with no news.

        Each release is news for all that wait, but after the first has got in, the rest stay put.
        """
        agent, parking = self._agent, task.parking
        if not (parking and any(map(LOCK_LABEL.fullmatch, parking.wakes_on))):
            return 0
        waits = []
        for label in parking.wakes_on:
            self._waiting.setdefault(label, {})[task.label] = None
            awaited = agent.replica.tasks.get(label)
            if awaited and label in agent.replica.running_locks:
                waits.append(takeover_in(agent, awaited))
            elif not (awaited and _is_parked_since(awaited, parking.seen)):
                waits.append(0)
        return min(waits, default=0)

    def _is_moot(self, task: Task) -> bool:
        """Its timer was for a lease that might run out, but that task has parked itself since.

        Two tasks that wait for each other would otherwise wake in turn for ever.
        """
        parking, tasks = task.parking, self._agent.replica.tasks
        if not (parking and parking.wakes_on):
            return False
        return all(
            awaited
            and RUN_ONLY not in awaited.needs
            and _is_parked_since(awaited, parking.seen)
            and parking.seen <= awaited.changed_index
            for awaited in map(tasks.get, parking.wakes_on)
        )

    def _rest(self, task: Task, seconds: float, sight: float) -> None:
        # A wait that rounds to nothing would be due again at once, for ever.
        due = self._agent.host.monotonic() + max(seconds, 0.001)
        self._resting[task.label] = (due, sight)
        heapq.heappush(self._timers, (due, task.label))

    def _remove(self, task: Task) -> None:
        label = task.label
        self._resting.pop(label, None)
        self._overdue.pop(label, None)
        holder = self.running.pop(label, None)
        if holder and (task.state != "running" or task.holder != holder):
            self.paces[holder].running.pop(label, None)
        if task.state != "running":
            self._agent.claims.watched.pop(label, None)
        if place := self._places.pop(label, None):
            assignee, priority = place
            line = self.lines[assignee]
            del line[priority][label]
            if not line[priority]:
                del line[priority]
            if not line:
                del self.lines[assignee]

    def _enqueue(self, task: Task) -> None:
        assignee = task.assignee
        if assignee in (None, self._agent.key) and not self.can_run(task):
            return
        if assignee is not None and assignee not in self.lines:
            self.paces.setdefault(assignee, Pace()).heard_at = self._agent.host.monotonic()
        self.lines.setdefault(assignee, {}).setdefault(task.priority, {})[task.label] = None
        self._places[task.label] = (assignee, task.priority)


def _is_parked_since(task: Task, index: int) -> bool:
    """Whether it waits for other tasks, and there has been no news of it from that entry on."""
    return bool(task.parking and task.parking.wakes_on) and task.news_index < index
