"""Take locks. A lock is a task, so its claim, its keeper and its takeover are those of any task.

Several names are taken all together or not at all. Nobody waits while holding a part of them, so
two takers never deadlock.
"""

import logging
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from boardkit.errors import (
    BoardUnreachable,
    InvalidInput,
    LeaseLost,
    PossiblyCommitted,
    Refused,
    TimedOut,
)
from boardkit.format.inert import quoted
from boardkit.format.writer import several
from boardkit.limits import LABEL_CHARS, LOCK_NAMES, LOCK_SLOTS
from boardkit.state.holders import holder_of
from boardkit.state.locks import covers, lock_label, name_of, overlap, plain_name
from boardkit.state.tasks import Task
from boardkit.state.terms import LOCK, RUN_ONLY
from boardkit.sync.effects import Await, Flow, Signal
from boardkit.sync.read.catch_up import mending, wait_until
from boardkit.sync.read.outcomes import wait_through_outages
from boardkit.sync.retries import Deadline
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import ready_to_write
from boardkit.work.agent import Agent
from boardkit.work.claim import claim_together, takeover_in, watch_if_expired
from boardkit.work.finish import OUTAGE, OUTAGE_PAUSE_SECONDS, give_back_all, in_background
from boardkit.work.holding import check, why_lost
from boardkit.work.lease import LeaseState, check_lease
from boardkit.work.manage import NewTask, draft_task
from boardkit.work.start import start

logger = logging.getLogger("boardkit")

_NAME_CHARS = LABEL_CHARS - len(lock_label(LOCK_SLOTS, ""))
# With no time left, a lock that looks free is still tried, though not for ever.
_MOST_LATE_TRIES = 20
_SHORTEST_TRIP_SECONDS = 0.005
_WIDEST_BACKOFF_TRIPS = 16
_LONGEST_BACKOFF_SECONDS = 30.0


class Prospect(NamedTuple):
    #: For each name, the slots that could be claimed now.
    choices: list[list[str]]
    #: Overlapping locks whose holders have died, and the locks that have to be waited for.
    dead: list[Task]
    blockers: list[Task]


def lock_names(given: str | Iterable[str]) -> list[str]:
    """Without those that another of them covers."""
    names = several(given)
    if not all(isinstance(each, str) and plain_name(each) for each in names) or not names:
        raise InvalidInput("a lock's name is a string that is not empty, or `./` alone")
    if len(names := sorted(set(map(plain_name, names)))) > LOCK_NAMES:
        raise InvalidInput(f"at most {LOCK_NAMES} locks can be taken together", "Lock a folder.")
    if len(longest := max(names, key=len)) > _NAME_CHARS:
        raise InvalidInput(f"the lock name {quoted(longest)} has over {_NAME_CHARS} characters")
    return [name for name in names if not any(e != name and covers(e, name) for e in names)]


class Taker:
    """One caller that wants some locks, and then holds them."""

    def __init__(
        self, agent: Agent, names: str | Iterable[str], slots: int, lease: int | None
    ) -> None:
        check_lease(lease)
        if type(slots) is not int or not 1 <= slots <= LOCK_SLOTS:
            raise InvalidInput(f"a lock has from 1 to {LOCK_SLOTS:,} slots")
        self.agent, self.names, self.slots, self.lease = agent, lock_names(names), slots, lease
        self.leases: list[LeaseState] = []
        #: The lease of the task whose handler this is.
        self.task: LeaseState | None = None
        self._losses = 0
        #: Whether its block has ended, and how many steps from inside that are at work.
        self._is_left, self._steps, self._step_ended = False, 0, Signal()

    @property
    def token(self) -> int:
        return max(each.task.won_index for each in self.leases)

    def check(self) -> None:
        for each in self.leases:
            check(self.agent, each)

    def prospect(self) -> Prospect:
        """Asking starts the watch that a takeover needs."""
        agent, state, found = self.agent, self.agent.replica, Prospect([], [], [])
        for label in list(state.running_locks):
            if any(overlap(name, name_of(label)) for name in self.names):
                lock = state.tasks[label]
                (found.blockers if takeover_in(agent, lock) > 0 else found.dead).append(lock)
        for name in self.names:
            labels = [lock_label(slot, name) for slot in range(1, self.slots + 1)]
            running = [state.tasks[each] for each in labels if each in state.running_locks]
            dead = [each.label for each in running if takeover_in(agent, each) <= 0]
            free = [each for each in labels if self._is_free(state.tasks.get(each))]
            found.choices.append(free or [e for e in labels if e not in state.tasks] or dead)
            found.blockers.extend(() if found.choices[-1] else running)
        return found

    def _is_free(self, lock: Task | None) -> bool:
        state = self.agent.replica
        if not (lock and lock.is_lock and lock.state == "queued" and not lock.after):
            return False
        return lock.assignee is None and state.is_due(lock, self.agent.host.now_ms())

    def take(self, wait: float | None) -> Flow[None]:
        """It writes only when the locks look free."""
        if not (wait is None or (isinstance(wait, int | float) and wait >= 0)):
            raise InvalidInput("a wait is a number of seconds, from 0 up")
        patience = Deadline(self.agent.host, math.inf if wait is None else wait)
        yield from mending(self.agent, lambda: self._take(patience))

    def _take(self, patience: Deadline) -> Flow[None]:
        agent, late_tries, has_watched = self.agent, 0, False
        yield from ready_to_write(agent, agent.deadline())
        while not self.leases:
            blockers = self.prospect().blockers
            if not blockers and late_tries < _MOST_LATE_TRIES:
                late_tries += not patience.left
                try:
                    yield from self.attempt()
                except (BoardUnreachable, PossiblyCommitted):
                    if not patience.left:
                        raise
                    yield from wait_through_outages(agent, OUTAGE_PAUSE_SECONDS, patience)
            elif patience.left:
                seconds = min(takeover_in(agent, each) for each in blockers)
                yield from wait_through_outages(agent, seconds, patience)
                if not self.prospect().blockers:
                    yield from self._hang_back()
            elif not has_watched and (silent := self._silent(blockers)):
                # Or a caller that never waits would never get the lock of a holder that died.
                has_watched = True
                for each in silent:
                    yield from watch_if_expired(agent, agent.replica.tasks[each.label])
            else:
                raise self._not_free(blockers, patience.seconds)

    def _silent(self, blockers: list[Task]) -> list[Task]:
        """Those whose leases have run out, if taking them over would be enough."""
        silent = [each for each in blockers if each.until_ms <= self.agent.host.now_ms()]
        names = {name_of(each.label) for each in silent}.intersection(self.names)
        is_enough = all(each in silent or name_of(each.label) in names for each in blockers)
        return silent if is_enough else []

    def _not_free(self, blockers: list[Task], seconds: float) -> TimedOut:
        state, now_ms = self.agent.replica, self.agent.host.now_ms()
        holders = [str(holder_of(state, each, now_ms)) for each in blockers[:3]]
        holders += [f"and {len(blockers) - 3:,} more"] if blockers[3:] else []
        late = f" after {seconds:g} s" if seconds else ""
        return TimedOut(
            f"the lock is not free{late}: {'; '.join(holders) or 'others keep taking it'}"
        )

    def attempt(self) -> Flow[None]:
        """One try, on what the replica shows. If it wins, `leases` has them all."""
        agent, found = self.agent, self.prospect()
        if found.blockers:
            return
        labels = [self._choose(*each) for each in zip(self.names, found.choices, strict=True)]
        if new := [each for each in labels if each not in agent.replica.tasks]:
            needs = [RUN_ONLY, LOCK]
            drafts = [draft_task(agent, NewTask(e, safety="idempotent", needs=needs)) for e in new]
            yield from commit(agent, drafts, durable=True)
        if found.dead:
            dead = [each.label for each in found.dead]
            yield from give_back_all(agent, (yield from claim_together(agent, dead, self.lease)))
        found = self.prospect()
        if found.blockers or found.dead or not all(map(list.__contains__, found.choices, labels)):
            return (yield from self._hang_back())
        won = yield from self._claim(labels)
        try:
            if len(won) == len(labels) and self._holds(won):
                yield from self._keep(won)
        except GeneratorExit:
            raise
        except BaseException as trouble:
            yield from give_back_all(agent, won)
            if not isinstance(trouble, LeaseLost) or not any(each.lost for each in won):
                raise
        if not self.leases:
            self._losses += 1
            yield from give_back_all(agent, won)
            yield from self._hang_back()

    def _choose(self, name: str, labels: list[str]) -> str:
        """At random, so that rivals tend to pick other slots."""
        if not labels:
            label = quoted(lock_label(1, name))
            raise Refused(
                f"the lock {quoted(name)} cannot be taken, since its task was changed by hand",
                f"`boardkit task show URL {label}` says how. Requeue it, or use another name.",
            )
        return labels[int(self.agent.host.random() * len(labels))]

    def _claim(self, labels: list[str]) -> Flow[list[LeaseState]]:
        return claim_together(self.agent, labels, self.lease)

    def _holds(self, won: list[LeaseState]) -> bool:
        running = self.agent.replica.running_locks
        return all(each.is_in_log(self.agent) and running[each.task.label] for each in won)

    def _keep(self, won: list[LeaseState]) -> Flow[None]:
        for each in won:
            yield from start(self.agent, each)
        for each in won:
            check(self.agent, each)
        self.leases = won
        if self.task:
            self.task.locks += won
            for each in won:
                each.taken_for = self.task

    def _hang_back(self) -> Flow[None]:
        """So that one of many rivals goes first, and the others see that."""
        agent = self.agent
        trip = max(agent.writing.round_trip_seconds, _SHORTEST_TRIP_SECONDS)
        window = min(trip * min(2**self._losses, _WIDEST_BACKOFF_TRIPS), _LONGEST_BACKOFF_SECONDS)
        with suppress(*OUTAGE):
            yield from wait_until(agent, lambda: False, window * agent.host.random())

    def around(self, step: Flow[None]) -> Flow[None]:
        """A branch can outlive the block that began it, but its step must not outlive the lock."""
        if self._is_left:
            raise InvalidInput(
                f"a step was asked for inside the lock {quoted(self.names[0])}, which has ended",
                "Await it inside the block.",
            )
        self._steps += 1
        try:
            yield from step
        finally:
            self._steps -= 1
            self._step_ended.fire()

    def release(self, *, warns: bool = True) -> Flow[None]:
        """It never fails: a release that cannot be sent waits in the outbox."""
        self._is_left = True
        return in_background(self.agent, self._release(warns), math.inf)

    def _release(self, warns: bool) -> Flow[None]:
        while self._steps:
            yield Await(self._step_ended, math.inf)
        for each in self.leases if warns else ():
            if not each.ending and (why := why_lost(self.agent, each)):
                name = quoted(name_of(each.task.label))
                logger.warning("the lock %s was lost before its work ended: %s", name, why)
        yield from give_back_all(self.agent, self.leases)
        if self.task:
            self.task.locks = [each for each in self.task.locks if each not in self.leases]
            self.task.news.fire()
