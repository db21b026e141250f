"""Announce a `once` task on the board's guards, and learn whether they clear us (section 8)."""

import math
from itertools import islice, takewhile

from boardkit.errors import BoardUnreachable, NotPermitted
from boardkit.format.inert import quoted
from boardkit.format.times import format_time
from boardkit.format.writer import Draft, derived_uuid, draft
from boardkit.sync.adapter import SETTLED_AGE_FACTOR
from boardkit.sync.effects import Await, Flow
from boardkit.sync.read.catch_up import catch_up, ready_to_read
from boardkit.sync.read.guards import SeenStart, ask_guards, unanswered_starts
from boardkit.sync.write.commit import commit
from boardkit.work.agent import Agent
from boardkit.work.finish import end, in_background
from boardkit.work.lease import LeaseState

_LONGEST_BACKOFF_SECONDS = 300
# A guard that has owed us this many answers for this long is hanging, and is asked for no more.
_MOST_OWED = 16
_HANGING_SECONDS = 5.0


def announce(agent: Agent, held: LeaseState) -> Flow[list[SeenStart]]:
    """Returns the starts that stand in the way, if any do. The slowest guard is not waited for.

    If too few guards answer, it releases the claim and raises `BoardUnreachable`.
    """
    label, quorum = held.task.label, agent.replica.opening.quorum
    body = {"board": agent.board_id, "task": label, "claim": held.claim}
    start = draft("start", derived_uuid("start", held.claim), body)
    answers = yield from ask_guards(agent, lambda guard: _announce_on(guard, start))
    while True:
        rivals = [
            list(unanswered_starts(agent, guard, label, (agent.key, held.claim)))
            for guard in answers.worked
        ]
        cleared = rivals.count([])
        if cleared >= quorum:
            return []
        if cleared + answers.waiting < quorum:
            break
        yield Await(answers.changed, math.inf)
    if any(rivals):
        return [start for starts in rivals for start in starts]

    not_before = format_time(agent.host.now_ms() + int(_backoff_seconds(agent, label) * 1000))
    yield from in_background(agent, end(agent, held, "release", not_before=not_before))
    raise BoardUnreachable(
        f"task {quoted(label)} was not started, as fewer than {quorum} of its guards took the"
        f" announcement: {'; '.join(map(str, answers.troubles.values()))}",
        f"It is queued again from {not_before}.",
    )


def _announce_on(guard: Agent, start: Draft) -> Flow[None]:
    """Return once our start has been read there."""
    owed, began = guard.writing.unanswered_since, guard.host.monotonic()
    if len(owed) >= _MOST_OWED and began - min(owed) > _HANGING_SECONDS + 3 * guard.board.settle:
        raise BoardUnreachable("it does not answer")

    def may_work() -> bool:
        return "work" in guard.replica.members.scopes(guard.key)

    owed.append(began)
    try:
        if guard.halted or not (guard.reading.fresh_as_of and guard.is_sound() and may_work()):
            yield from ready_to_read(guard, guard.deadline())
        if not may_work():
            raise NotPermitted(f"key {guard.key[:8]} lacks the scope `work` there")
        yield from commit(guard, [start], durable=False)
        if 0 < SETTLED_AGE_FACTOR * guard.board.settle < guard.host.monotonic() - began:
            # Ours may have been taken as old text, ahead of a rival's that showed with it.
            yield from catch_up(guard, guard.deadline())
    finally:
        owed.remove(began)
    if not ((entry := guard.replica.find(guard.key, start.id)) and entry.effective):
        raise NotPermitted(f"key {guard.key[:8]} has lost the scope `work` there")


def _backoff_seconds(agent: Agent, label: str) -> float:
    history = (each for each in agent.replica.history.of_task(label) if each.effective)
    tries = takewhile(lambda entry: entry.kind in ("claim", "renew", "release"), history)
    releases = sum(entry.kind == "release" for entry in islice(tries, 30))
    return float(min(2**releases, _LONGEST_BACKOFF_SECONDS) * (1 + agent.host.random() / 2))
