"""The right to run one task once."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from copy import deepcopy
from functools import cached_property, partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

from boardkit.client.arguments import keys, who
from boardkit.client.driver import Driver
from boardkit.client.handlers import check_function, perform, running_leases
from boardkit.client.locks import AsyncLock, Lock, locks_around, refuse_waiting_for_itself
from boardkit.client.methods import awaited, blocking, run_async
from boardkit.errors import InvalidInput
from boardkit.format.annotations import returned_by
from boardkit.format.times import format_time
from boardkit.format.writer import derived_uuid, several
from boardkit.state.outcomes import outcome_of
from boardkit.state.tasks import Safety
from boardkit.storage.public_keys import KeyLike
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.catch_up import look_up
from boardkit.work import finish, holding, start, steps
from boardkit.work.agent import Agent
from boardkit.work.call import TaskCall
from boardkit.work.failures import causes_of, is_cancellation
from boardkit.work.handler import leave
from boardkit.work.lease import LeaseState, Work
from boardkit.work.locks import Taker
from boardkit.work.manage import NewTask, time_after
from boardkit.work.parking import Parked
from boardkit.work.retry import Retry, check_retry
from boardkit.work.scheduler import Ask, Kind, Scheduler

if TYPE_CHECKING:
    from boardkit.client.branches import Branches

T = TypeVar("T")


class BaseLease:
    def __init__(
        self, session: Agent, driver: Driver, held: LeaseState, time_limit: float | None = None
    ) -> None:
        self._session, self._own_driver, self._held = session, driver, held
        self._time_limit = time_limit
        self._pid, self._thread = os.getpid(), threading.get_ident()
        #: The task's label, and its input.
        self.task = held.task.label
        self.input = deepcopy(held.input)
        #: The fencing token: a later holder always has a larger one.
        self.attempt = held.task.attempt
        #: The UUID of the claim.
        self.claim = held.claim
        #: For outside effects that take an idempotency key. It is the same on every attempt.
        self.idempotency_key = effect_key(session, self.task)

    @property
    def last_checkpoint(self) -> Any:
        """What this holder or an earlier one last saved, or None."""
        self._held.steps.has_resumed = True
        return deepcopy(self._held.checkpoint)

    @property
    def results(self) -> dict[str, Any]:
        """The results of the tasks that this one comes `after`, by label."""
        session, results = self._session, dict[str, Any]()

        def look() -> None:
            for each in self._held.task.after:
                results[each] = outcome_of(session.replica, session.replica.tasks[each])

        if session.replica.opening.is_private:  # A store's outage is waited out, as a step's is.
            self._driver.run(self._scheduler.look(look))
        else:
            self._driver.run(look_up(session, look))
        return results

    @property
    def until(self) -> str:
        """When the lease runs out unless it is renewed, as the log has it."""
        with self._driver.turn:
            held, session = self._held, self._session
            return format_time(
                (held.latest(session) if held.is_in_log(session) else held.task).until_ms
            )

    @property
    def ended(self) -> bool:
        """Whether the claim has its ending: from this lease, or from another process of our key."""
        with self._driver.turn:
            return self._held.has_ended(self._session)

    def check(self) -> None:
        """Raise `LeaseLost` if the work must stop. It is cheap: call it before each effect."""
        with self._driver.turn:
            holding.check(self._session, self._held)

    @property
    def _driver(self) -> Driver:
        if os.getpid() != self._pid:
            raise InvalidInput(
                "a lease belongs to the process that claimed it", "Claim after forking."
            )
        return self._own_driver

    @cached_property
    def _scheduler(self) -> Scheduler:
        return Scheduler(self._session, self._held)

    @property
    def _innermost(self) -> Self:
        """Where a step's function uses its task's lease, what it asks for is part of that step."""
        inner: Self = (running_leases() or [self])[-1]
        return inner if self._held in inner._held.lineage() else self

    def _watching(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _ask(self, kind: Kind, *, new: bool = False) -> Ask:
        inner = self._innermost
        inside = locks_around(inner._held)
        return Ask(kind, inner._thread == threading.get_ident(), is_new=new, inside=inside)

    def _step(
        self,
        ask: Ask,
        name: str,
        fn: Callable[[], Any],
        given: Any,
        safety: Safety,
        approvers: Iterable[KeyLike],
        retry: Retry | None,
        was: str | Iterable[str] | None,
    ) -> Flow[Any]:
        from boardkit.format.calls import stands_for, step_input

        check_function(fn, "the step", may_be_async=isinstance(self, AsyncLease))
        check_retry(retry, safety)
        retry = None if safety == "once" else retry or Retry()
        stored, refusal = (None, None) if given is None else step_input(given)
        wanted = NewTask(
            name,
            stored,
            safety,
            max_attempts=(retry or Retry()).attempts,
            approvers=keys(approvers),
        )
        work = Work(returns=returned_by(fn), retry=retry)
        call = TaskCall(wanted, 0, work, lambda theirs: stands_for(theirs, given), refusal=refusal)
        run = partial(perform, type(self), self._session, self._driver, lambda _: fn())
        old_names = [] if was is None else several(was)
        return steps.step(self._innermost._scheduler, ask, self.task, call, run, old_names)

    def _taker(self, name: str | Iterable[str], slots: int) -> Taker:
        taker = Taker(self._session, name, slots, self._held.task.lease)
        refuse_waiting_for_itself(taker)
        return taker

    def _swallows(self, error: BaseException | None) -> bool:
        causes = [] if error is None or not self._held.steps.is_parked else causes_of(error)
        return bool(causes) and all(isinstance(each, Parked) for each in causes)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a lease cannot be copied or sent: its claim permits one start")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.task!r} attempt {self.attempt}>"


class Lease(BaseLease):
    """Work inside `with lease:`, which renews it from a thread of its own.

    Leaving the block ends the claim, if nothing has: with `done`, or after an exception `fail`.
    """

    def __enter__(self) -> Self:
        self._driver.run(start.start(self._session, self._held, self._time_limit))
        self._thread = threading.get_ident()
        return self

    def __exit__(
        self, _: type[BaseException] | None, error: BaseException | None, __: TracebackType | None
    ) -> bool:
        is_ours = os.getpid() == self._pid
        tries_again = is_ours and self._driver.run(leave(self._session, self._held, error))
        return tries_again or self._swallows(error)

    @blocking
    def checkpoint(self, state: Any) -> Flow[None]:
        """Save progress on the board, for whoever holds the task next."""
        return holding.save_checkpoint(self._session, self._held, state)

    @blocking
    def sleep(self, seconds: float) -> Flow[None]:
        """Pause, but raise `LeaseLost` as soon as the work must stop."""
        return holding.sleep(self._session, self._held, seconds)

    @blocking
    def done(self, result: Any = None) -> Flow[Receipt]:
        """Report success, even if the lease was lost. Repeating it returns the first receipt."""
        return finish.end(self._session, self._held, "done", result=result)

    @blocking
    def fail(
        self, error: str | None = None, *, final: bool = False, result: Any = None
    ) -> Flow[Receipt]:
        """Report failure. Unless it is `final`, a movable task with attempts left is retried."""
        return finish.end(
            self._session, self._held, "fail", error=error, final=final or None, result=result
        )

    @blocking
    def release(
        self, *, to: KeyLike | None = None, checkpoint: Any = None, delay: float | None = None
    ) -> Flow[Receipt]:
        """Hand the task `to` a key, or back to the pool. A started `once` task cannot be.

        With a `delay`, nobody claims it for so many seconds.
        """
        not_before = time_after(self._session.host.now_ms(), delay)
        return finish.end(
            self._session,
            self._held,
            "release",
            to=who(to),
            checkpoint=checkpoint,
            not_before=not_before,
        )

    def step(
        self,
        name: str,
        fn: Callable[[], T],
        *,
        input: Any = None,
        safety: Safety = "once",
        approvers: Iterable[KeyLike] = (),
        retry: Retry | None = None,
        was: str | Iterable[str] | None = None,
        new: bool = False,
    ) -> T:
        """`once`, under the label `TASK/NAME`. When the task runs again, this gives its result.

        After a change to the handler, `was` gives a renamed step's old name, and `new` says that
        the step was added.
        """
        ask = self._ask("step", new=new)
        flow = self._step(ask, name, fn, input, safety, approvers, retry, was)
        value: T = self._driver.run(flow)
        return value

    def pause(self, name: str, seconds: float) -> None:
        """A wait that survives restarts. It counts from the first time that the task got here."""
        run = self._innermost._scheduler
        self._driver.run(steps.pause(run, self._ask("pause"), self.task, name, seconds))

    def wait_for(self, task: str, *, missing_ok: bool = False) -> Any:
        """Another task's result. With `missing_ok`, it also waits for that task to be added."""
        run = self._innermost._scheduler
        return self._driver.run(steps.wait_for(run, self._ask("wait"), task, missing_ok))

    def lock(self, name: str | Iterable[str], *, slots: int = 1) -> Lock:
        """As `Client.lock`, but the task is parked until the lock is free."""
        taker = self._taker(name, slots)

        def take() -> None:
            self._driver.run(steps.lock(self._innermost._scheduler, self._ask("lock"), taker))

        return Lock(self._driver, taker, take)


class AsyncLease(BaseLease):
    """Work inside `async with lease:`. A thread renews it, so a blocked loop does not lose it."""

    async def __aenter__(self) -> Self:
        starting = start.start(self._session, self._held, self._time_limit)
        await run_async(
            self._driver, starting, lambda _: finish.give_back(self._session, self._held)
        )
        self._block, self._thread = ExitStack(), threading.get_ident()
        self._block.enter_context(self._branches.watching(alone=False))
        return self

    async def __aexit__(
        self, _: type[BaseException] | None, error: BaseException | None, __: TracebackType | None
    ) -> bool:
        if os.getpid() != self._pid:
            return False
        root = self._branches.root
        self._block.close()
        is_parked = self._swallows(error)
        if root and self._branches.has_cancelled_root and not root.uncancel():
            is_parked |= error is not None and is_cancellation(error)
        return await run_async(self._driver, leave(self._session, self._held, error)) or is_parked

    checkpoint = awaited(Lease.checkpoint)
    sleep = awaited(Lease.sleep)
    done = awaited(Lease.done)
    fail = awaited(Lease.fail)
    release = awaited(Lease.release)

    async def step(
        self,
        name: str,
        fn: Callable[[], T],
        *,
        input: Any = None,
        safety: Safety = "once",
        approvers: Iterable[KeyLike] = (),
        retry: Retry | None = None,
        was: str | Iterable[str] | None = None,
        new: bool = False,
    ) -> Any:
        ask = self._ask("step", new=new)
        flow = self._step(ask, name, fn, input, safety, approvers, retry, was)
        return await self._innermost._served(ask, flow)

    async def pause(self, name: str, seconds: float) -> None:
        inner, ask = self._innermost, self._ask("pause")
        await inner._served(ask, steps.pause(inner._scheduler, ask, self.task, name, seconds))

    async def wait_for(self, task: str, *, missing_ok: bool = False) -> Any:
        inner, ask = self._innermost, self._ask("wait")
        return await inner._served(ask, steps.wait_for(inner._scheduler, ask, task, missing_ok))

    def lock(self, name: str | Iterable[str], *, slots: int = 1) -> AsyncLock:
        taker = self._taker(name, slots)

        async def take() -> None:
            inner, ask = self._innermost, self._ask("lock")
            await inner._served(ask, steps.lock(inner._scheduler, ask, taker))

        return AsyncLock(self._driver, taker, take)

    @cached_property
    def _branches(self) -> "Branches":
        from boardkit.client.branches import Branches  # asyncio is slow to import.

        return Branches(self._abandon)

    @cached_property
    def _scheduler(self) -> Scheduler:
        return Scheduler(self._session, self._held, self._branches.rest)

    def _watching(self) -> AbstractContextManager[None]:
        self._thread = threading.get_ident()
        return self._branches.watching(alone=True)

    def _abandon(self, ask: Ask) -> None:
        with self._driver.turn:
            self._scheduler.abandon(ask)

    async def _served(self, ask: Ask, flow: Flow[T]) -> T:
        import asyncio

        from boardkit.client.async_driver import await_flow

        branches = self._branches
        try:
            with branches.asking(ask):
                return await await_flow(self._driver, flow, on_cancel=partial(self._abandon, ask))
        except Parked:
            if branches.root is None:
                raise
            branches.stop()
            if branches.root is asyncio.current_task():
                raise
        raise asyncio.CancelledError


def effect_key(session: Agent, label: str) -> str:
    return derived_uuid("effect", str(session.board_id), label)
