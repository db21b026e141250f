"""`AsyncClient`: `Client`'s methods, on an event loop. They are described there."""

from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from typing import Any, Self

from boardkit.client.arguments import keys, labels
from boardkit.client.base import BaseClient
from boardkit.client.client import Client, T
from boardkit.client.filters import Time, written
from boardkit.client.lease import AsyncLease
from boardkit.client.locks import AsyncLock
from boardkit.client.methods import awaited, run_async
from boardkit.client.once import Options, once
from boardkit.format.writer import several
from boardkit.state.entries import Entry
from boardkit.state.tasks import Safety
from boardkit.storage.public_keys import KeyLike
from boardkit.sync import queries
from boardkit.sync.effects import Flow
from boardkit.sync.queries import Query
from boardkit.sync.read.catch_up import mending
from boardkit.sync.write import open
from boardkit.work import claim, reservations
from boardkit.work.finish import give_back
from boardkit.work.lease import LeaseState, check_lease
from boardkit.work.locks import Taker
from boardkit.work.reservations import Reservation
from boardkit.work.retry import Retry
from boardkit.work.worker import choice


class AsyncClient(BaseClient):
    """`Client` for asyncio. Tasks of one event loop may share it."""

    async def __aenter__(self) -> Self:
        await run_async(self._driver, open.resume(self._session))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await run_async(self._driver, self._connection.closing())

    init = awaited(Client.init)
    move = awaited(Client.move)
    summarize = awaited(Client.summarize)
    grant = awaited(Client.grant)
    revoke = awaited(Client.revoke)
    members = awaited(Client.members)
    mask = awaited(Client.mask)
    erase = awaited(Client.erase)
    post = awaited(Client.post)
    post_many = awaited(Client.post_many)
    append = awaited(Client.append)
    flush = awaited(Client.flush)
    read = awaited(Client.read)
    inbox = awaited(Client.inbox)
    mark_shown = awaited(Client.mark_shown)
    add_task = awaited(Client.add_task)
    add_tasks = awaited(Client.add_tasks)
    task = awaited(Client.task)
    tasks = awaited(Client.tasks)
    standing = awaited(Client.standing)
    standings = awaited(Client.standings)
    status = awaited(Client.status)
    unfinished = awaited(Client.unfinished)
    cancel_tasks = awaited(Client.cancel_tasks)
    result = awaited(Client.result)
    resolve = awaited(Client.resolve)
    cancel = awaited(Client.cancel)
    retry = awaited(Client.retry)
    approve = awaited(Client.approve)
    deny = awaited(Client.deny)
    reassign = awaited(Client.reassign)
    done = awaited(Client.done)
    fail = awaited(Client.fail)
    release = awaited(Client.release)
    renew = awaited(Client.renew)
    unlock = awaited(Client.unlock)
    locks = awaited(Client.locks)

    async def reserve(
        self,
        names: str | Iterable[str],
        *,
        slots: int = 1,
        wait: float | None = 0,
        lease: int = reservations.DEFAULT_SECONDS,
        claim: str | None = None,
    ) -> Reservation:
        session, terms = self._session, (slots, lease, wait, claim, self.identity.is_one_agents)
        undo = partial(reservations.take_back, session, session.replica.tree.size)
        reserving = partial(reservations.reserve, session, several(names), *terms)
        return await run_async(self._driver, mending(session, reserving), undo)

    def lock(
        self,
        name: str | Iterable[str],
        *,
        slots: int = 1,
        wait: float | None = 0,
        lease: int | None = None,
    ) -> AsyncLock:
        taker = Taker(self._session, name, slots, lease)
        return AsyncLock(self._driver, taker, lambda: run_async(self._driver, taker.take(wait)))

    async def follow(
        self,
        since: int | None = None,
        *,
        thread: str | None = None,
        by: KeyLike | None = None,
        from_time: Time = None,
        until_time: Time = None,
    ) -> AsyncIterator[Entry]:
        wanted = await run_async(self._driver, written(self._session, by, from_time, until_time))
        while True:
            query = Query(since, thread, written=wanted)
            entries = await run_async(
                self._driver,
                mending(self._session, partial(queries.next_entries, self._session, query)),
            )
            since = entries[-1].index
            for entry in entries:
                yield entry

    async def once(
        self,
        label: str,
        fn: Callable[[], T],
        *,
        input: Any = None,
        safety: Safety = "once",
        approvers: Iterable[KeyLike] = (),
        lease: int | None = None,
        timeout: float | None = None,
        retry: Retry | None = None,
    ) -> Any:
        options = Options(safety, keys(approvers), lease, timeout, retry)
        return await run_async(
            self._driver, once(self._connection, label, fn, input, options, True)
        )

    async def claim(
        self, task: str, *, lease: int | None = None, time_limit: float | None = None
    ) -> AsyncLease | None:
        check_lease(lease, time_limit)
        return await self._lease(partial(claim.claim, self._session, task, lease), time_limit)

    async def claim_next(
        self,
        *,
        can: Iterable[str] = (),
        lease: int | None = None,
        wait: float = 0,
        time_limit: float | None = None,
        match: str | Iterable[str] = "*",
    ) -> AsyncLease | None:
        check_lease(lease, time_limit)
        return await self._lease(
            partial(
                choice.claim_next,
                self._session,
                self._connection.backlogs,
                (labels(can), labels(match)),
                lease,
                wait,
            ),
            time_limit,
        )

    async def _lease(
        self, claiming: Callable[[], Flow[LeaseState | None]], time_limit: float | None
    ) -> AsyncLease | None:
        def undo(won: LeaseState | None) -> Flow[None]:
            yield from give_back(self._session, won) if won else ()

        held = await run_async(self._driver, mending(self._session, claiming), undo)
        return AsyncLease(self._session, self._driver, held, time_limit) if held else None
