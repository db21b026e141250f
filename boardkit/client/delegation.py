"""Leases whose work is handed to somebody that this process cannot watch, such as a model."""

from copy import deepcopy

from boardkit.client.async_client import AsyncClient
from boardkit.client.base import connection_of
from boardkit.client.lease import AsyncLease
from boardkit.format.frames import UUID
from boardkit.state.entries import Entry
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.write.open import ready_to_write
from boardkit.work import finish
from boardkit.work import lease as leases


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
        hold = leases.adopt(session, entry.body["task"], claim)
        hold.is_entered = hold.started = True
        return AsyncLease(session, driver, hold)

    return await driver.run_async(find())


async def confirm(lease: AsyncLease) -> None:
    """As `check`, on a fresh read of the board."""
    await lease._driver.run_async(leases.confirm(lease._session, lease._hold))


async def give_back(lease: AsyncLease) -> None:
    """Nobody was ever told of the claim, so even a `once` task can be released."""
    await lease._driver.run_async(finish.give_back(lease._session, lease._hold))


def is_movable(lease: AsyncLease) -> bool:
    return lease._hold.task.movable


def earlier_receipts(lease: AsyncLease) -> list[Entry]:
    """The entry that finished each of the tasks that this one comes `after`."""
    session = lease._session
    with lease._driver.turn:
        earlier = (session.replica.tasks[label] for label in dict.fromkeys(lease._hold.task.after))
        return [
            deepcopy(session.replica.named(session.replica.history[task.changed_index]))
            for task in earlier
        ]


def written_entry(lease: AsyncLease, receipt: Receipt) -> Entry:
    """What the log holds. Ending a claim again gives the first receipt, whatever was asked."""
    with lease._driver.turn:
        return deepcopy(lease._session.replica.history[receipt.index or 0])
