"""The leases that the server holds for its model.

Nobody can tell when a model begins to act. So a claim counts as started from the moment the model
is told of it.
"""

import asyncio
from collections.abc import Awaitable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from boardkit import AsyncClient
from boardkit.client import delegation
from boardkit.client.lease import AsyncLease
from boardkit.errors import BoardkitError, InvalidInput, LeaseLost, PossiblyCommitted, Refused
from boardkit.format.bodies import is_equal
from boardkit.format.inert import one_line, quoted
from boardkit.limits import MCP_LEASES
from boardkit.state.entries import Entry
from boardkit.sync.outgoing import Receipt
from boardkit_cli.mcp_server.answers import Misuse, NotAllowed, NotHeld
from boardkit_cli.output import hint

T = TypeVar("T")
_CLOSING_SECONDS = 10


class Terms(NamedTuple):
    lease_seconds: int | None
    time_limit_seconds: int
    can: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Held:
    lease: AsyncLease
    #: The entry that added the task, and the one that saved its latest checkpoint.
    made: Entry
    saved: Entry | None
    #: The entries that finished the tasks that it comes after.
    earlier: list[Entry]

    @property
    def lost(self) -> bool:
        try:
            self.lease.check()
        except LeaseLost:
            return True
        return False


class Leases:
    def __init__(self, board: AsyncClient, terms: Terms) -> None:
        self.held: dict[str, Held] = {}
        self.is_stopping = False
        self._board, self._terms = board, terms
        self._claiming: set[asyncio.Task[Held | None]] = set()
        self._errands: set[asyncio.Task[Any]] = set()

    async def claim(self, task: str, wait: float, pattern: str) -> Held | None:
        self._refuse_if_stopping()
        if len(self.held) + len(self._claiming) >= MCP_LEASES:
            raise NotAllowed(
                f"you hold {MCP_LEASES} claims already", "Finish or release one first."
            )
        # A task of its own, since a call that is cancelled can await nothing more.
        claiming = asyncio.create_task(self._claim(task, wait, pattern))
        self._claiming.add(claiming)
        try:
            await asyncio.wait([claiming])
            self._refuse_if_stopping()
        except BaseException:
            self._withdraw(claiming)
            raise
        self._claiming.discard(claiming)
        if held := claiming.result():
            self.held[held.lease.claim] = held
        return held

    async def _claim(self, task: str, wait: float, pattern: str) -> Held | None:
        seconds, limit, can = self._terms
        lease = await (
            self._board.claim(task, lease=seconds, time_limit=limit)
            if task
            else self._board.claim_next(
                can=can, lease=seconds, wait=wait, time_limit=limit, match=pattern
            )
        )
        if lease is None:
            return None
        try:
            history = [each for each in await self._board.read(task=lease.task) if each.effective]
            saves = (each for each in reversed(history) if each.kind in ("renew", "release"))
            saved = next((each for each in saves if each.payload.checkpoint is not None), None)
            held = Held(lease, history[0], saved, await delegation.earlier_receipts(lease))
            await lease.__aenter__()
        except BaseException:
            self._see_through(delegation.give_back(lease))
            raise
        return held

    def _withdraw(self, claiming: asyncio.Task[Held | None]) -> None:
        """The model will never hear how this claim went, so if it wins, the task goes back."""

        async def undo() -> None:
            with suppress(asyncio.CancelledError):
                if held := await claiming:
                    await delegation.give_back(held.lease)

        if claiming in self._claiming:
            self._claiming.remove(claiming)
            claiming.cancel()
            self._see_through(undo())

    def _refuse_if_stopping(self) -> None:
        if self.is_stopping:
            raise NotAllowed("this server is stopping", "Do not start any new work.")

    async def checkpoint(self, claim: str, state: Any) -> None:
        if claim not in self.held:
            raise NotHeld("this server holds no such claim", "Stop work on that task.")
        lease = self.held[claim].lease
        await (delegation.confirm(lease) if state is None else lease.checkpoint(state))

    async def finish(self, claim: str, result: Any, error: str | None, final: bool) -> Entry:
        lease = await self._lease_of(claim)
        ending = (
            lease.done(result) if error is None else lease.fail(error, final=final, result=result)
        )
        return await self._end(lease, ending, result=result, error=error, final=final or None)

    async def release(self, claim: str, checkpoint: Any, delay: float | None) -> Entry:
        lease = await self._lease_of(claim)
        try:
            ending = lease.release(checkpoint=checkpoint, delay=delay)
            return await self._end(lease, ending, checkpoint=checkpoint)
        except InvalidInput:
            if delegation.is_movable(lease):
                raise
        raise NotAllowed(
            "a 'once' task cannot be released, since it could then run twice",
            "Call finish. If you did nothing, use the outcome 'failed' and say so.",
        )

    def stop(self) -> None:
        """Take no more tasks."""
        self.is_stopping = True
        for claiming in list(self._claiming):
            self._withdraw(claiming)

    async def close(self) -> None:
        """Give back what can safely run again. Of a `once` task we know nothing, so say nothing."""
        self.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self._errands_ended()
                for claim, held in list(self.held.items()):
                    if delegation.is_movable(held.lease):
                        self._see_through(held.lease.release())
                    else:
                        hint(
                            f"boardkit: {quoted(held.lease.task)} was not finished, and will be in"
                            f" doubt until claim {claim} is ended or the task is resolved"
                        )
                await self._errands_ended()

    async def _errands_ended(self) -> None:
        while self._errands:
            errands, self._errands = self._errands, set()
            for outcome in await asyncio.gather(*errands, return_exceptions=True):
                if isinstance(outcome, BoardkitError):
                    hint(f"boardkit: {one_line(str(outcome))}")

    async def _end(self, lease: AsyncLease, ending: Awaitable[Receipt], **asked: Any) -> Entry:
        async def end() -> Receipt:
            try:
                receipt = await ending
            except (LeaseLost, Refused, PossiblyCommitted):
                self.held.pop(lease.claim, None)
                raise
            self.held.pop(lease.claim, None)
            return receipt

        entry = await delegation.written_entry(
            lease, await asyncio.shield(self._see_through(end()))
        )
        if entry.sealed:
            return entry
        if entry.payload.result_error is not None:
            asked["result"] = None
        for name in (name for name in asked if not is_equal(asked[name], entry.body.get(name))):
            raise NotAllowed(
                f"that claim has ended already, with another '{name}' (entry {entry.index})",
                "The first one stands, and nothing was changed. To correct it, post a message.",
            )
        return entry

    def _see_through(self, errand: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """It goes on even if its call is cancelled, and closing waits for it."""
        task = asyncio.create_task(errand)
        self._errands.add(task)
        task.add_done_callback(lambda _: self._errands.discard(task))
        return task

    async def _lease_of(self, claim: str) -> AsyncLease:
        """Also for a claim that has ended already, or that was won before this server started."""
        held = self.held.get(claim)
        if lease := held.lease if held else await delegation.started_lease(self._board, claim):
            return lease
        raise Misuse("you have won no claim with that id", "Use the one from claim_task.")
