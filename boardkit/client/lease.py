"""The right to run one task once."""

import os
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from types import TracebackType
from typing import Any, NoReturn, Self, TypeVar

from boardkit.client.arguments import keys, who
from boardkit.client.driver import Driver
from boardkit.client.handlers import check_function, perform
from boardkit.client.methods import awaited, blocking, run_async
from boardkit.errors import InvalidInput
from boardkit.format.payloads import storable
from boardkit.format.times import format_time
from boardkit.format.writer import derived_uuid
from boardkit.state.outcomes import outcome_of
from boardkit.state.tasks import Safety
from boardkit.storage.public_keys import KeyLike
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.catch_up import past_a_lost_cache
from boardkit.work import finish, holding, start, steps
from boardkit.work.agent import Agent
from boardkit.work.finish import causes_of
from boardkit.work.lease import LeaseState
from boardkit.work.manage import NewTask, time_after
from boardkit.work.once import Parked

T = TypeVar("T")


class BaseLease:
    def __init__(
        self, session: Agent, driver: Driver, held: LeaseState, time_limit: float | None = None
    ) -> None:
        self._session, self._own_driver, self._held = session, driver, held
        self._time_limit = time_limit
        self._pid = os.getpid()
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
        return deepcopy(self._held.checkpoint)

    @property
    def results(self) -> dict[str, Any]:
        """The results of the tasks that this one comes `after`, by label."""
        session = self._session

        def look() -> Flow[dict[str, Any]]:
            yield from ()
            replica = session.replica
            return {
                each: outcome_of(replica, replica.tasks[each]) for each in self._held.task.after
            }

        return self._driver.run(past_a_lost_cache(session, look))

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

    def _step(
        self,
        name: str,
        fn: Callable[[], Any],
        given: Any,
        safety: Safety,
        approvers: Iterable[KeyLike],
    ) -> Flow[Any]:
        from boardkit.format.values import from_json, returned_by

        session, kind = self._session, type(self)
        check_function(fn, "the step", may_be_async=isinstance(self, AsyncLease))
        wanted = NewTask(
            name, storable(given, "the step's input"), safety, approvers=keys(approvers)
        )
        work = partial(perform, kind, session, self._driver, lambda _: fn())
        return from_json(
            (yield from steps.step(session, self._held, wanted, work)), returned_by(fn)
        )

    def _swallows(self, error: BaseException | None) -> bool:
        return (
            error is not None
            and all(isinstance(each, Parked) for each in causes_of(error))
            and self._held.steps.is_parked
        )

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
        return self

    def __exit__(
        self, _: type[BaseException] | None, error: BaseException | None, __: TracebackType | None
    ) -> bool:
        if os.getpid() == self._pid:
            self._driver.run(finish.leave(self._session, self._held, error))
        return self._swallows(error)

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
    ) -> T:
        """`once`, under the label `TASK/NAME`. When the task runs again, this gives its result."""
        value: T = self._driver.run(self._step(name, fn, input, safety, approvers))
        return value

    @blocking
    def pause(self, name: str, seconds: float) -> Flow[None]:
        """A wait that survives restarts. It counts from the first time that the task got here."""
        return steps.pause(self._session, self._held, name, seconds)

    @blocking
    def wait_for(self, task: str, *, missing_ok: bool = False) -> Flow[Any]:
        """Another task's result. With `missing_ok`, it also waits for that task to be added."""
        return steps.wait_for(self._session, self._held, task, missing_ok)


class AsyncLease(BaseLease):
    """Work inside `async with lease:`. A thread renews it, so a blocked loop does not lose it."""

    async def __aenter__(self) -> Self:
        starting = start.start(self._session, self._held, self._time_limit)
        await run_async(
            self._driver, starting, lambda _: finish.give_back(self._session, self._held)
        )
        return self

    async def __aexit__(
        self, _: type[BaseException] | None, error: BaseException | None, __: TracebackType | None
    ) -> bool:
        if os.getpid() == self._pid:
            await run_async(self._driver, finish.leave(self._session, self._held, error))
        return self._swallows(error)

    checkpoint = awaited(Lease.checkpoint)
    sleep = awaited(Lease.sleep)
    done = awaited(Lease.done)
    fail = awaited(Lease.fail)
    release = awaited(Lease.release)
    pause = awaited(Lease.pause)
    wait_for = awaited(Lease.wait_for)

    async def step(
        self,
        name: str,
        fn: Callable[[], T],
        *,
        input: Any = None,
        safety: Safety = "once",
        approvers: Iterable[KeyLike] = (),
    ) -> Any:
        return await run_async(self._driver, self._step(name, fn, input, safety, approvers))


def effect_key(session: Agent, label: str) -> str:
    return derived_uuid("effect", str(session.board_id), label)
