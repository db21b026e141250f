"""A task's status as a line, as commands, and as JSON."""

from typing import TYPE_CHECKING, Any

from boardkit.format.inert import quoted
from boardkit.format.times import format_time

if TYPE_CHECKING:  # Every command's help imports this module.
    from boardkit.state.why import Standing


def task_object(standing: "Standing", url: str) -> dict[str, Any]:
    task, why = standing.task, standing.why
    running = task.state == "running"
    return {
        "task": task.label,
        "state": task.state,
        "attempt": task.attempt,
        "assignee": task.assignee,
        "checkpoint": task.checkpoint,
        "safety": task.safety,
        "tries": task.tries,
        "max_attempts": task.max_attempts,
        "priority": task.priority,
        "after": task.after,
        "needs": task.needs,
        "holder": task.holder if running else None,
        "holder_name": standing.holder_name if running else None,
        "until": task.until,
        "in_doubt": why.condition == "in-doubt",
        "maker": task.maker,
        "maker_name": standing.maker_name,
        "added_at": standing.added_at,
        "not_before": task.not_before,
        "approvers": task.approvers,
        "approved": task.approved,
        "step_of": standing.step_of,
        "error": standing.error,
        "status": why.status,
        "reason": why.code,
        "why": why.text,
        "since": format_time(why.since_ms),
        "age_seconds": standing.age_ms // 1000,
        "stuck": why.is_stuck,
        "remedies": [{"when": each.when, "command": each.command(url)} for each in why.remedies],
    }


def headline(standing: "Standing") -> str:
    """The status, and why."""
    status, text = standing.status, standing.why.text
    return text if text.startswith(status) else f"{status}: {text}"


def sentence(standing: "Standing") -> str:
    verb = "" if standing.status.startswith(("may ", "needs ")) else " is"
    return f"{quoted(standing.task.label)}{verb} {headline(standing)}"


def remedy_lines(standing: "Standing", url: str) -> list[str]:
    width = max((len(each.when) for each in standing.why.remedies), default=0) + 1
    return [f"{each.when + ':':{width}} {each.command(url)}" for each in standing.why.remedies]
