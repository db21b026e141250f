"""`Client`: each method runs one flow to its end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Self, TypeVar

from boardkit.client.arguments import (
    FileLike,
    addressed,
    attachment,
    blind_head,
    keys,
    labels,
    own_claim,
    who,
    with_keys,
)
from boardkit.client.base import BaseClient
from boardkit.client.filters import Time, written
from boardkit.client.guards import PathLike, init, move_to
from boardkit.client.lease import Lease
from boardkit.client.locks import Lock
from boardkit.client.methods import blocking
from boardkit.client.once import Options, once
from boardkit.errors import InvalidInput
from boardkit.format.merkle import Head
from boardkit.format.payloads import storable
from boardkit.format.writer import several
from boardkit.state.entries import Entry
from boardkit.state.holders import Holder
from boardkit.state.members import Member
from boardkit.state.tasks import Safety, Task
from boardkit.state.why import Standing
from boardkit.storage.public_keys import KeyLike, key_or_name
from boardkit.sync import inbox, queries
from boardkit.sync import standings as status
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.queries import Query, TaskFilter
from boardkit.sync.read import outcomes
from boardkit.sync.read.catch_up import mending
from boardkit.sync.standings import Status
from boardkit.sync.write import grants, open, outbox
from boardkit.sync.write.outbox import Flushed
from boardkit.sync.write.posts import Post, append, post
from boardkit.work import (
    approvals,
    claim,
    finish,
    holding,
    leftovers,
    manage,
    reservations,
    rotation,
)
from boardkit.work.erase import Erasure, erase
from boardkit.work.lease import check_lease
from boardkit.work.locks import Taker
from boardkit.work.manage import NewTask, time_after
from boardkit.work.reservations import Reservation
from boardkit.work.resolve import cancel, reassign, resolve, retry
from boardkit.work.retry import Retry
from boardkit.work.worker import choice

T = TypeVar("T")


class Client(BaseClient):
    """One key's connection to one board. Threads may share it.

    A write returns only once its entry has been read back from the board.
    """

    def __enter__(self) -> Self:
        self._driver.run(open.resume(self._session))
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @blocking
    def init(
        self,
        *,
        members: bool = False,
        title: str | None = None,
        guards: Iterable[PathLike] = (),
        quorum: int | None = None,
        admins: Iterable[KeyLike] = (),
        private: bool = False,
        store: PathLike | None = None,
    ) -> Flow[str]:
        """Open the board, for everyone or for `members` only. Returns the pinned address.

        `guards` are other boards. A `once` task starts only if a `quorum` of them clear it.
        Only members can read a `private` board's values. A `store` keeps those beside the board.
        """
        access = "private" if private else "members" if members else "public"
        yield from init(
            self._connection, access, title, store, several(guards), quorum, keys(admins)
        )
        return self.url

    @blocking
    def move(self, new: PathLike) -> Flow[Receipt]:
        """Have the board go on at an empty address. Every client follows by itself."""
        return move_to(self._connection, new)

    @blocking
    def summarize(self, address: PathLike, *, force: bool = False) -> Flow[Head]:
        """Write the verified state to a path or an S3 object, for new machines to start from.

        Without `force`, it never replaces a summary that the board does not extend.
        """
        from boardkit.boards.summaries import summary_place
        from boardkit.client.summarize import summarize

        return summarize(self._session, summary_place(address), force)

    @blocking
    def grant(
        self,
        key: KeyLike,
        scopes: Iterable[str] = (),
        *,
        only: bool = False,
        name: str | None = None,
        replaces: KeyLike | None = None,
    ) -> Flow[Receipt]:
        """Add to a key's scopes, or with `only` replace them. The key `*` is everyone else.

        With `replaces`, it also gets that key's scopes, name and tasks, and that key is revoked.
        """
        session = self._session
        if replaces is None:
            return grants.grant(session, key_or_name(key), scopes, only, name)
        if only:
            raise InvalidInput(
                "a key that replaces another gets all its scopes, so leave `only` out"
            )
        return rotation.replace(session, key_or_name(key), key_or_name(replaces), scopes, name)

    @blocking
    def revoke(
        self, key: KeyLike, *, compromised_since: int | str | datetime | None = None
    ) -> Flow[Receipt]:
        """Take all of a key's scopes. Its entries stand, up to the index or time of any theft."""
        return rotation.revoke(self._session, key_or_name(key), compromised_since)

    @blocking
    def members(self) -> Flow[list[Member]]:
        return queries.members(self._session)

    @blocking
    def mask(self, text: str) -> Flow[str]:
        """On a private board: 32 hex digits that can stand for the text in a public label."""
        return queries.mask(self._session, text)

    @blocking
    def erase(self, *patterns: str, entries: Iterable[int] = (), reason: str) -> Flow[Erasure]:
        """Delete the values of finished tasks and their steps, and of the posts in `entries`.

        It needs a store. The `reason` is public. It is safe to run again.
        """
        return erase(self._session, patterns, list(entries), reason)

    @blocking
    def post(
        self,
        text: str | None = None,
        *,
        thread: str | None = None,
        reply_to: Receipt | Entry | str | int | None = None,
        data: Any = None,
        file: FileLike | None = None,
        id: str | None = None,
        blind: bool | str = False,
        to: KeyLike | Iterable[KeyLike] = (),
    ) -> Flow[Receipt]:
        """Post text of any length, JSON data, or a file: a path, or a name and its content.

        With the same `id` and key it is one entry, however often and wherever it is sent.
        `blind` skips reading the log, and signs the last known head, or the one given.
        `to` puts it in those keys' inboxes.
        """
        wanted = Post(text, thread, reply_to, data, attachment(file), id, keys(to))
        return (yield from post(self._session, [wanted], blind_head(blind)))[0]

    @blocking
    def post_many(self, posts: Iterable[Post | str]) -> Flow[list[Receipt]]:
        """Post in order, packed into as few appends as the cap allows."""
        return post(self._session, map(addressed, several(posts)))

    @blocking
    def append(self, kind: str, body: dict[str, Any], *, id: str | None = None) -> Flow[Receipt]:
        """Write an entry of your own `x-…` kind, or a `witness`."""
        return append(self._session, kind, body, id)

    @blocking
    def flush(self, *, discard: bool = False) -> Flow[Flushed]:
        """Send what a crash or an outage left in the outbox; or, with `discard`, set it aside."""
        return outbox.empty_outbox(self._session, discard)

    @blocking
    def read(
        self,
        since: int | None = None,
        *,
        thread: str | None = None,
        task: str | None = None,
        kind: str | None = None,
        first: int | None = None,
        last: int | None = None,
        wait: float = 0,
        by: KeyLike | None = None,
        from_time: Time = None,
        until_time: Time = None,
    ) -> Flow[list[Entry]]:
        """The accepted entries with an index above `since`, or the `first` or `last` so many.

        If there are none, wait up to `wait` seconds for one.
        """
        wanted = yield from written(self._session, by, from_time, until_time)
        query = Query(since, thread, task, kind, first, last, wanted)
        return (yield from queries.entries(self._session, query, wait))

    @blocking
    def inbox(
        self, *, first: int | None = None, wait: float = 0, peek: bool = False
    ) -> Flow[list[Entry]]:
        """Posts to this key, and replies to its posts, that this machine has not shown it yet.

        With `peek` they stay in the inbox, until `mark_shown` is called.
        """
        return inbox.unread(self._session, first, wait, peek)

    @blocking
    def mark_shown(self, post: Entry) -> Flow[None]:
        """Take this post, and all before it, out of the inbox."""
        return inbox.mark_shown(self._session, post.index)

    def follow(
        self,
        since: int | None = None,
        *,
        thread: str | None = None,
        by: KeyLike | None = None,
        from_time: Time = None,
        until_time: Time = None,
    ) -> Iterator[Entry]:
        """The entries after `since`, and then each new one as it lands, without end."""
        wanted = self._driver.run(written(self._session, by, from_time, until_time))
        while True:
            query = Query(since, thread, written=wanted)
            entries = self._driver.run(
                mending(self._session, partial(queries.next_entries, self._session, query))
            )
            since = entries[-1].index
            yield from entries

    @blocking
    def add_task(
        self,
        task: str,
        *,
        input: Any = None,
        safety: Safety = "once",
        assignee: KeyLike | None = None,
        after: Sequence[str] = (),
        needs: Sequence[str] = (),
        priority: int = 0,
        max_attempts: int = 3,
        cooldown: int = 30,
        delay: float | None = None,
        not_before: datetime | str | None = None,
        approvers: Iterable[KeyLike] = (),
    ) -> Flow[Receipt]:
        """Add a task. Adding the same again changes nothing; a different one is an `IdConflict`."""
        limits, terms = (priority, max_attempts, cooldown), (delay, not_before, keys(approvers))
        wanted = NewTask(task, input, safety, who(assignee), after, needs, *limits, *terms)
        return (yield from manage.add_tasks(self._session, [wanted]))[0]

    @blocking
    def add_tasks(self, tasks: Iterable[NewTask | str]) -> Flow[list[Receipt]]:
        return manage.add_tasks(self._session, with_keys(tasks))

    @blocking
    def task(self, task: str) -> Flow[Task]:
        return queries.task(self._session, task)

    @blocking
    def tasks(self, only: TaskFilter | None = None, *, last: int | None = None) -> Flow[list[Task]]:
        """In the order they were added. `only` is a state, "ready", "mine" or "in-doubt"."""
        return queries.tasks(self._session, only, last)

    @blocking
    def standing(self, task: str) -> Flow[Standing]:
        """The task, with why it is as it is, what would free it, and its steps."""
        return status.standing(self._session, task)

    @blocking
    def standings(
        self,
        only: TaskFilter | None = None,
        *,
        last: int | None = None,
        by: KeyLike | None = None,
        from_time: Time = None,
        until_time: Time = None,
    ) -> Flow[list[Standing]]:
        """As `tasks`, with reasons. It can keep to those on which a key acted, or in some time."""
        wanted = yield from written(self._session, by, from_time, until_time)
        return (yield from status.standings(self._session, only, last, wanted))

    @blocking
    def status(self, *, limit: int | None = None) -> Flow[Status]:
        """Counts by state, and the tasks that need a person: up to `limit`, most urgent first."""
        return status.status(self._session, limit)

    @blocking
    def unfinished(self, key: KeyLike) -> Flow[list[Standing]]:
        """The queued and running tasks that a key made, holds or has in its queue."""
        return leftovers.unfinished(self._session, key_or_name(key))

    @blocking
    def cancel_tasks(self, key: KeyLike, *, reason: str | None = None) -> Flow[list[str]]:
        """Cancel the queued and running tasks that a key made. Returns their labels."""
        return leftovers.cancel(self._session, key_or_name(key), reason)

    @blocking
    def result(
        self, task: str, timeout: float | None = None, *, missing_ok: bool = False
    ) -> Flow[Any]:
        """Wait for a task's result. Raises `TaskFailed` or `TimedOut` if there is none.

        With `missing_ok`, it also waits for the task to be added.
        """
        return outcomes.result(self._session, task, timeout, missing_ok)

    @blocking
    def resolve(
        self,
        task: str,
        outcome: str,
        *,
        to: KeyLike | None = None,
        reason: str | None = None,
        force: bool = False,
        result: Any = None,
        approvers: Iterable[KeyLike] = (),
    ) -> Flow[Receipt]:
        """Settle a task by hand: "requeue", "done" or "cancel". A live lease needs `force`."""
        value = None if result is None else storable(result, "the result")
        return resolve(self._session, task, outcome, who(to), reason, force, value, keys(approvers))

    @blocking
    def cancel(self, task: str, reason: str | None = None) -> Flow[Receipt]:
        """Call a task off, even if it is running. Its steps hear of it, and no more start."""
        return cancel(self._session, task, reason)

    @blocking
    def retry(self, task: str, force: bool = False) -> Flow[list[Receipt]]:
        """Free a task that has failed: requeue the steps that failed it, and then the task."""
        return retry(self._session, task, force)

    @blocking
    def approve(
        self, task: str, reason: str | None = None, *, seen: Head | None = None
    ) -> Flow[Receipt]:
        """Sign that you approve the task, with its input. `seen` is the head that you judged by."""
        return approvals.answer(self._session, task, True, reason, seen)

    @blocking
    def deny(
        self, task: str, reason: str | None = None, *, seen: Head | None = None
    ) -> Flow[Receipt]:
        return approvals.answer(self._session, task, False, reason, seen)

    def once(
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
    ) -> T:
        """One caller runs `fn()`. Every other caller, now or later, gets the same value.

        If `fn` raises, its caller gets that exception, and the others a `TaskFailed` of the
        same kind. Another `input` is an `IdConflict`, and a holder that has vanished is `InDoubt`.
        """
        options = Options(safety, keys(approvers), lease, timeout, retry)
        value: T = self._driver.run(once(self._connection, label, fn, input, options, False))
        return value

    @blocking
    def reassign(self, key: KeyLike, *, to: KeyLike | None = None) -> Flow[list[Receipt]]:
        """Move every task that is queued for `key` to another key, or to the shared pool."""
        return reassign(self._session, key_or_name(key), who(to))

    @blocking
    def claim(
        self, task: str, *, lease: int | None = None, time_limit: float | None = None
    ) -> Flow[Lease | None]:
        """None if somebody else has the task, or it cannot start.

        A movable task whose lease has run out is first watched, for that lease's length or five
        minutes if that is less, and then taken over.
        """
        check_lease(lease, time_limit)
        held = yield from claim.claim(self._session, task, lease)
        return Lease(self._session, self._driver, held, time_limit) if held else None

    @blocking
    def claim_next(
        self,
        *,
        can: Iterable[str] = (),
        lease: int | None = None,
        wait: float = 0,
        time_limit: float | None = None,
        match: str | Iterable[str] = "*",
    ) -> Flow[Lease | None]:
        """Claim whichever task a worker would, if its label does `match` and it `can` run it."""
        check_lease(lease, time_limit)
        held = yield from choice.claim_next(
            self._session, self._connection.backlogs, (labels(can), labels(match)), lease, wait
        )
        return Lease(self._session, self._driver, held, time_limit) if held else None

    @blocking
    def done(self, task: str, result: Any = None, *, claim: str | None = None) -> Flow[Receipt]:
        """Finish under a claim that this key won, by default its latest. A `Lease` has its own."""
        return finish.end_by_label(
            self._session, task, own_claim(task, claim), "done", result=result
        )

    @blocking
    def fail(
        self, task: str, error: str | None = None, *, final: bool = False, claim: str | None = None
    ) -> Flow[Receipt]:
        return finish.end_by_label(
            self._session, task, own_claim(task, claim), "fail", error=error, final=final or None
        )

    @blocking
    def release(
        self,
        task: str,
        *,
        to: KeyLike | None = None,
        checkpoint: Any = None,
        claim: str | None = None,
        delay: float | None = None,
    ) -> Flow[Receipt]:
        """Hand a task back. Never do this to a `once` task that has been started."""
        return finish.end_by_label(
            self._session,
            task,
            own_claim(task, claim),
            "release",
            to=who(to),
            checkpoint=checkpoint,
            not_before=time_after(self._session.host.now_ms(), delay),
        )

    @blocking
    def renew(self, task: str, *, checkpoint: Any = None, claim: str | None = None) -> Flow[Task]:
        return holding.renew_by_label(self._session, task, own_claim(task, claim), checkpoint)

    def lock(
        self,
        name: str | Iterable[str],
        *,
        slots: int = 1,
        wait: float | None = 0,
        lease: int | None = None,
    ) -> Lock:
        """For a `with` block, which raises `TimedOut` if the lock is not free in time.

        At most `slots` hold it at once. A name that ends in `/` covers all beneath it.
        """
        taker = Taker(self._session, name, slots, lease)
        return Lock(self._driver, taker, lambda: self._driver.run(taker.take(wait)))

    @blocking
    def reserve(
        self,
        names: str | Iterable[str],
        *,
        slots: int = 1,
        wait: float | None = 0,
        lease: int = reservations.DEFAULT_SECONDS,
        claim: str | None = None,
    ) -> Flow[Reservation]:
        """Take locks that outlive this process, all or none. With its `claim`, renew them."""
        is_own_key = self.identity.is_one_agents
        return reservations.reserve(self._session, names, slots, lease, wait, claim, is_own_key)

    @blocking
    def unlock(
        self, names: str | Iterable[str] = (), *, claim: str | None = None
    ) -> Flow[list[str]]:
        """End reservations; with no names, all of that claim's or agent's. Returns their names."""
        return reservations.unlock(self._session, names, claim, self.identity.is_one_agents)

    @blocking
    def locks(self, in_the_way_of: str | Iterable[str] | None = None) -> Flow[list[Holder]]:
        """The locks that are held; or the live ones of other keys that overlap these names."""
        holders = yield from reservations.holders(self._session, in_the_way_of)
        if in_the_way_of is None or not holders:
            return holders
        ours = self._connection.has_key() and self._session.key
        return [each for each in holders if each.key != ours and not each.expired]
