"""The SDK's side of `boardkit run`, `work` and `task claim`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from boardkit.client.base import BaseClient, connection_of
from boardkit.client.driver import Run
from boardkit.client.handlers import perform
from boardkit.client.lease import Lease
from boardkit.errors import BoardMissing, IdConflict, LeaseLost
from boardkit.format.inert import quoted
from boardkit.state.tasks import Task
from boardkit.state.terms import RUN_ONLY
from boardkit.state.why import Standing, standing_of
from boardkit.sync.effects import Flow, HandlerRaised, Sleep
from boardkit.sync.retries import Deadline
from boardkit.sync.write.open import ready_to_write
from boardkit.work.agent import Agent
from boardkit.work.finish import OUTAGE, OUTAGE_PAUSE_SECONDS, describe_error, give_back
from boardkit.work.lease import LeaseState, check_lease
from boardkit.work.manage import NewTask, draft_task
from boardkit.work.once import Once, for_up_to, run_once
from boardkit.work.worker.schedules import Schedule

logger = logging.getLogger("boardkit")

T = TypeVar("T")
# How long a slot waits for a board that is down.
_SLOT_PATIENCE_SECONDS = 300


class Stopped(BaseException):
    """`CommandRun.stop` was called, and no handler was running."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a task stands after one try at it."""

    standing: Standing
    #: Whether the handler ran here, and what it raised.
    started: bool
    error: BaseException | None
    #: The result in the `done` or `fail` that ended it, whoever wrote that.
    result: dict[str, Any]


class CommandRun:
    """Tries at tasks for `boardkit run`. The handler gets the lease, if a claim wins."""

    def __init__(
        self, board: BaseClient, handler: Callable[[Lease], object], *, lease: int, wait: float
    ) -> None:
        check_lease(lease)
        self._connection, self._handler = connection_of(board), handler
        self._lease, self._wait = lease, wait
        self._under_way: Run[Any] | None = None
        self._is_handling = self._is_stopped = False

    def run(self, wanted: NewTask) -> Outcome:
        return self._run(self._try(wanted))

    def every(self, cron: str, wanted: NewTask) -> Iterator[Outcome]:
        """One try at `LABEL/SLOT` at each slot. It goes on until it raises, as with `Stopped`."""
        schedule, session = Schedule(wanted.task, cron), self._connection.session
        draft_task(None, wanted)
        self._run(ready_to_write(session, session.deadline()))
        while label := self._run(schedule.next_task(session)):
            if outcome := self._run(self._try_slot(replace(wanted, task=label))):
                yield outcome

    def stop(self) -> None:
        """Hand back any claim whose handler has not begun, and wait for nothing more."""
        with self._connection.driver.turn:
            if self._under_way and not (self._is_handling or self._is_stopped):
                self._under_way.interrupt(Stopped())
            self._is_stopped = True

    def _run(self, flow: Flow[T]) -> T:
        def note(run: Run[T]) -> None:
            with self._connection.driver.turn:
                self._under_way = run
                if self._is_stopped:
                    run.interrupt(Stopped())

        if self._is_stopped:
            raise Stopped
        return self._connection.driver.run_apart(flow, note)

    def _try(self, wanted: NewTask) -> Flow[Outcome]:
        session = self._connection.session
        patiently = for_up_to(Deadline(session.host, self._wait))

        def wait(session: Agent, task: Task) -> Flow[bool]:
            self._is_handling = False
            return not self._is_stopped and (yield from patiently(session, task))

        once = Once(replace(wanted, needs=[RUN_ONLY]), self._lease, wait, is_command=True)
        try:
            ran = yield from run_once(session, once, self._perform)
        finally:
            self._is_handling = False
        standing = standing_of(session.replica, wanted.task, session.host.now_ms())
        task, result = standing.task, standing.task.result
        if task.state == "failed" and result is None:
            result = session.replica.history[task.changed_index].payload.result
        fields = result if isinstance(result, dict) else {}
        return Outcome(standing, ran.started, ran.error, fields)

    def _try_slot(self, wanted: NewTask) -> Flow[Outcome | None]:
        session, label = self._connection.session, quoted(wanted.task)
        patience = Deadline(session.host, _SLOT_PATIENCE_SECONDS)
        while not self._is_stopped:
            try:
                return (yield from self._try(wanted))
            except BoardMissing:
                raise
            except (IdConflict, *OUTAGE) as trouble:
                # A claim of unknown fate would leave its slot in doubt.
                may_wait = patience.left or wanted.task in session.claims.open_claims
                if isinstance(trouble, IdConflict) or not may_wait:
                    logger.warning("the slot %s is given up: %s", label, trouble.message)
                    break
                logger.warning("%s; the slot %s is tried again", trouble.message, label)
            yield Sleep(OUTAGE_PAUSE_SECONDS)
        return None

    def _perform(self, held: LeaseState) -> Flow[Any]:
        if self._is_stopped:
            raise HandlerRaised(Stopped(), has_begun=False)
        self._is_handling = True
        connection = self._connection
        return perform(Lease, connection.session, connection.driver, self._handler, held)


def hand_back(lease: Lease) -> None:
    """The command could not be started, so even a `once` task is released."""
    lease._driver.run(give_back(lease._session, lease._held))


def report_stop(lease: Lease, why: LeaseLost, result: dict[str, Any]) -> None:
    """End the claim of a command that was stopped. A worker that recalled it releases it."""
    if not lease._held.recalled:
        lease.fail(describe_error(why), result=result)


def terms_of(lease: Lease) -> Task:
    return lease._held.task


@contextmanager
def handing_back_on_error(board: BaseClient) -> Iterator[None]:
    """For a client that only claims: if the block raises, nobody has heard of its claim."""
    connection = connection_of(board)
    try:
        yield
    except BaseException:
        for held in list(connection.session.claims.won.values()):
            connection.run(give_back(connection.session, held))
        raise
