"""Leases whose work is handed to somebody that this process cannot watch, such as a model."""

from collections.abc import Callable
from copy import deepcopy

from boardkit.client.async_client import AsyncClient
from boardkit.client.base import connection_of
from boardkit.client.lease import AsyncLease
from boardkit.client.methods import run_async
from boardkit.format.frames import UUID
from boardkit.state.entries import Entry
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.catch_up import look_up, mending
from boardkit.sync.write.open import ready_to_write
from boardkit.work import finish, holding


async def started_lease(board: AsyncClient, claim: str) -> AsyncLease | None:
    """A claim that this key has won, perhaps on another machine, so that it can be ended.

    Its work may have begun, so it counts as started. None if there is no such claim.
    """
    session, driver = connection_of(board).session, connection_of(board).driver

    def find() -> Flow[AsyncLease | None]:
        yield from ready_to_write(session, session.deadline())
        entry = session.replica.find(session.key, claim) if UUID.fullmatch(claim) else None
        if not (entry and entry.kind == "claim" and entry.effective):
            return None
        held = yield from holding.adopt(session, entry.body["task"], claim)
        if held.allows("start"):
            held.go("start")
        return AsyncLease(session, driver, held)

    return await run_async(driver, mending(session, find))


async def confirm(lease: AsyncLease) -> None:
    """As `check`, on a fresh read of the board."""
    await run_async(lease._driver, holding.confirm(lease._session, lease._held))


async def give_back(lease: AsyncLease) -> None:
    """Nobody was ever told of the claim, so even a `once` task can be released."""
    await run_async(lease._driver, finish.give_back(lease._session, lease._held))


def is_movable(lease: AsyncLease) -> bool:
    return lease._held.task.movable


async def earlier_receipts(lease: AsyncLease) -> list[Entry]:
    """The entry that finished each of the tasks that this one comes `after`."""
    session, labels = lease._session, dict.fromkeys(lease._held.task.after)
    return await _entries(lease, lambda: [session.replica.tasks[e].changed_index for e in labels])


async def written_entry(lease: AsyncLease, receipt: Receipt) -> Entry:
    """What the log holds. Ending a claim again gives the first receipt, whatever was asked."""
    return (await _entries(lease, lambda: [receipt.index or 0]))[0]


async def _entries(lease: AsyncLease, indexes: Callable[[], list[int]]) -> list[Entry]:
    def copies() -> list[Entry]:
        replica = lease._session.replica
        return deepcopy([replica.named(replica.history[at]) for at in indexes()])

    return await run_async(lease._driver, look_up(lease._session, copies))
