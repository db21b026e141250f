"""Show a stealing policy the situation, and carry out what it decides."""

from collections.abc import Sequence

from boardkit.format.writer import Draft, draft
from boardkit.sync.effects import Flow
from boardkit.sync.write.commit import commit
from boardkit.sync.write.signing import would_take_effect
from boardkit.work.agent import Agent
from boardkit.work.claim import watch_left
from boardkit.work.worker.backlog import Backlog
from boardkit.work.worker.steal_policy import Queue, Situation


def situation(
    agent: Agent, backlog: Backlog, *, trip: float, cold_start: float, idle: float
) -> Situation:
    others = [key for key in backlog.lines if key is not None and key != agent.key]
    return Situation(
        key=agent.key,
        queues=[_queue(agent, backlog, key) for key in others],
        durations={
            key: (*pace.durations,) for key, pace in backlog.paces.items() if pace.durations
        },
        trip_seconds=trip,
        cold_start_seconds=cold_start,
        idle_seconds=idle,
        idle_peers=backlog.rivals(),
        draw=agent.host.random(),
    )


def _queue(agent: Agent, backlog: Backlog, key: str) -> Queue:
    now, now_ms, tasks = agent.host.monotonic(), agent.host.now_ms(), agent.replica.tasks
    labels, pace = list(backlog.in_order(key)), backlog.paces[key]
    stealable = frozenset(
        task.label
        for task in map(tasks.__getitem__, labels)
        if task.movable and backlog.can_run(task) and not task.is_cooling_down(now_ms)
    )
    # A lease that nobody renews is no sign of life.
    running = [
        now - seen_at
        for label, (_, seen_at) in pace.running.items()
        if backlog.running.get(label) == key and watch_left(agent, tasks[label])
    ]
    return Queue(key, labels, stealable, running, 0 if running else now - pace.heard_at)


def steal(agent: Agent, backlog: Backlog, labels: Sequence[str]) -> Flow[bool]:
    """Steal those of `labels` that the rules allow. Returns whether any steal was sent."""
    now_ms = agent.host.now_ms()
    drafts: list[Draft] = []
    for label in dict.fromkeys(labels):
        task = agent.replica.tasks.get(label)
        if task and task.assignee and backlog.can_run(task):
            entry = draft("steal", agent.host.uuid(), {"task": label, "from": task.assignee})
            if would_take_effect(agent, entry, now_ms):
                drafts.append(entry)
    if not drafts:
        return False
    yield from commit(agent, drafts, durable=False)
    return True
