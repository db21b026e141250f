"""Show a stealing policy the situation, and carry out what it decides."""

from collections.abc import Sequence

from boardkit.core.writer import Draft, draft
from boardkit.flows.backlog import Backlog
from boardkit.flows.delivery import Delivery
from boardkit.flows.effects import Flow
from boardkit.flows.planning import would_take_effect
from boardkit.flows.sealing import missing_scope, seal
from boardkit.flows.sending import receipts, send_unsaved
from boardkit.flows.session import Session
from boardkit.flows.stealing import Queue, Situation

_LEAST_MOVE_SECONDS = 0.25


def situation(session: Session, backlog: Backlog, cold_start_seconds: float) -> Situation:
    now, now_ms, tasks = session.host.monotonic(), session.host.now_ms(), session.replica.tasks
    queues = []
    for key in backlog.lines:
        if key is None or key == session.key:
            continue
        labels, pace = list(backlog.in_order(key)), backlog.paces[key]
        stealable = frozenset(
            task.label
            for task in map(tasks.__getitem__, labels)
            if task.movable and backlog.can_run(task) and not task.is_cooling_down(now_ms)
        )
        running = [now - seen_at for _, seen_at in pace.running.values()]
        silent = 0.0 if running else now - pace.heard_at
        mean = pace.mean_seconds if pace.finished else None
        queues.append(Queue(key, labels, stealable, mean, running, silent))

    means = {key: pace.mean_seconds for key, pace in backlog.paces.items() if pace.finished}
    return Situation(
        queues,
        means.get(session.key),
        sum(means.values()) / len(means) if means else None,
        max(session.round_trip_seconds, _LEAST_MOVE_SECONDS) + cold_start_seconds,
        backlog.rivals(),
        session.host.random(),
    )


def steal(session: Session, backlog: Backlog, labels: Sequence[str]) -> Flow[bool]:
    """Steal those of `labels` that the rules allow. Returns whether any steal was sent."""
    now_ms = session.host.now_ms()
    drafts: list[Draft] = []
    for label in dict.fromkeys(labels):
        task = session.replica.tasks.get(label)
        if task and task.assignee and backlog.can_run(task):
            entry = draft("steal", session.host.uuid(), {"task": label, "from": task.assignee})
            if would_take_effect(session, entry, now_ms):
                drafts.append(entry)
    if not drafts:
        return False
    receipts([missing_scope(session, drafts[0])])
    parcels = [seal(session, entry, at_ms=now_ms) for entry in drafts]
    receipts((yield from send_unsaved(Delivery(session, parcels, session.deadline()))))
    return True
