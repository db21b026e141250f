"""The SDK's side of `boardkit run`, `lock run`, `work` and `task claim`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from boardkit.client.base import BaseClient, connection_of
from boardkit.client.driver import Run
from boardkit.client.handlers import perform
from boardkit.client.lease import Lease
from boardkit.format.payloads import Sealed
from boardkit.state.tasks import Task
from boardkit.state.terms import RUN_ONLY
from boardkit.state.why import Standing
from boardkit.sync.effects import Flow, HandlerRaised
from boardkit.sync.read.catch_up import look_up
from boardkit.sync.retries import Deadline
from boardkit.sync.standings import standings_of
from boardkit.sync.write.open import ready_to_write
from boardkit.work.agent import Agent
from boardkit.work.call import TaskCall
from boardkit.work.finish import end, give_back
from boardkit.work.handler import is_doubtful
from boardkit.work.lease import LeaseState, check_lease
from boardkit.work.locks import Taker
from boardkit.work.manage import NewTask, draft_task
from boardkit.work.once import for_up_to, run_once
from boardkit.work.worker.schedules import Schedule

T = TypeVar("T")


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
        self,
        board: BaseClient,
        handler: Callable[[Lease], object],
        *,
        lease: int | None,
        wait: float,
        rerun: bool = False,
    ) -> None:
        check_lease(lease)
        self._connection, self._handler = connection_of(board), handler
        self._lease, self._wait, self._rerun = lease, wait, rerun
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
            attempt = partial(self._try, replace(wanted, task=label))
            if outcome := self._run(
                schedule.take(session, label, attempt, lambda: self._is_stopped)
            ):
                yield outcome

    def locked(self, names: list[str], slots: int) -> None:
        """The handler gets the lease on the first of these locks, which is lost if any is."""
        taker = Taker(self._connection.session, names, slots, self._lease)

        def hold() -> Flow[None]:
            yield from taker.take(self._wait)
            first, *first.locks = taker.leases
            for each in first.locks:
                each.taken_for = first
            yield from self._perform(first)

        try:
            self._run(hold())
        finally:
            self._connection.run(taker.release(warns=False))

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

        def wait(session: Agent, task: Task, tried_ms: int) -> Flow[bool]:
            self._is_handling = False
            return not self._is_stopped and (yield from patiently(session, task, tried_ms))

        call = TaskCall(
            replace(wanted, needs=[RUN_ONLY]), self._lease, is_command=True, reruns=self._rerun
        )
        try:
            ran = yield from run_once(session, call, wait, self._perform)
        finally:
            self._is_handling = False
        if self._is_stopped and not ran.started:
            raise Stopped
        [standing] = yield from standings_of(session, [wanted.task])
        task, result = standing.task, standing.task.result
        if isinstance(result, Sealed) and not ran.started:  # It may tell of a flaw.
            read = partial(session.replica.value_at, standing.result_index or 0)
            result = (yield from look_up(session, read)).result
        if task.state == "failed" and result is None:
            failure = partial(session.replica.payload_at, task.changed_index)
            result = (yield from look_up(session, failure)).result
        fields = result if isinstance(result, dict) else {}
        return Outcome(standing, ran.started, ran.error, fields)

    def _perform(self, held: LeaseState) -> Flow[Any]:
        if self._is_stopped:
            raise HandlerRaised(Stopped(), has_begun=False)
        self._is_handling = True
        connection = self._connection
        return perform(Lease, connection.session, connection.driver, self._handler, held)


def hand_back(lease: Lease) -> None:
    """The command could not be started, so even a `once` task is released."""
    lease._driver.run(give_back(lease._session, lease._held))


def report_stop(lease: Lease, why: str, result: dict[str, Any], *, is_signal: bool) -> None:
    """End the claim of a command that was told to stop. A worker that recalled it releases it."""
    session, held = lease._session, lease._held
    if is_signal and held.task.movable and held.is_in_log(session):
        lease._driver.run(end(session, held, "release"))
    elif not held.recalled:
        unsure = is_doubtful(held) or None
        lease._driver.run(end(session, held, "fail", result=result, error=why, unsure=unsure))


def variables_for(board: BaseClient) -> dict[str, str]:
    """So that `@` is the same board for a command that we run."""
    file = getattr(connection_of(board).target, "file", None)
    return {"BOARDKIT_URL": board.url, "BOARDKIT_URL_FILE": str(file or "")}


def lock_token(lease: Lease) -> int:
    return max(each.task.won_index for each in (lease._held, *lease._held.locks))


def is_private(lease: Lease) -> bool:
    return lease._session.replica.opening.is_private


def follows_an_interrupted_run(lease: Lease) -> bool:
    incidents = lease._session.replica.incidents.get(lease.task)
    return bool(incidents and incidents.is_doubted)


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
