"""`task list`, `task show` and `task result`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from boardkit.errors import InvalidInput
from boardkit.format.inert import lines, one_line, quoted
from boardkit.format.times import age
from boardkit.state.tasks import TaskState
from boardkit.views.tasks import remedy_lines, sentence, task_object
from boardkit_cli.connecting import reads
from boardkit_cli.listing import (
    ByOption,
    FromTimeOption,
    Layout,
    LayoutOption,
    UntilTimeOption,
    say_csv,
)
from boardkit_cli.options import Format, FormatOption, TaskArgument
from boardkit_cli.output import (
    author,
    brief,
    entry_line,
    entry_object,
    hint,
    say,
    say_json,
    say_table,
    tell_of_sealed,
)

if TYPE_CHECKING:
    from boardkit import Client
    from boardkit.state.why import Standing

_ROWS_SHOWN = 100
_LISTED_DENIALS = 10
_VALUE_CHARS = 2000

_Limit = Annotated[
    int | None,
    typer.Option(min=0, help=f"Only the last so many; 0 for all. Text shows {_ROWS_SHOWN}."),
]


def seconds(text: str | None) -> float | None:
    if text is None:
        return None
    from boardkit.audit.policy import parse_duration

    return parse_duration(text)


_COLUMNS = (
    *("task", "state", "reason", "why", "since", "attempt", "safety", "added_at", "maker_name"),
    *("maker", "last_holder_name", "last_holder", "step_of", "input", "result", "error"),
    "status",
)


def _row(standing: "Standing") -> list[Any]:
    task = standing.task
    cells = task_object(standing, "") | {"input": task.input, "result": task.result}
    cells |= {"last_holder": task.holder, "last_holder_name": standing.holder_name}
    return [cells[name] for name in _COLUMNS]


def say_tasks(standings: Sequence["Standing"], heading: str = "TASK") -> None:
    """A step comes beneath its task, if that is among them."""
    from boardkit.state.threads import as_trees

    trees = as_trees(standings, lambda each: each.task.label, lambda each: each.step_of)
    rows = [
        (
            "  " * depth + one_line(each.task.label),
            each.status,
            str(each.task.attempt),
            each.task.safety,
            age(each.age_ms),
            each.why.detail,
        )
        for depth, each in trees
    ]
    say_table((heading, "STATUS", "ATTEMPT", "SAFETY", "AGE", ""), rows)


def _limit(given: int | None, as_text: bool) -> int:
    return (_ROWS_SHOWN if as_text else 0) if given is None else given


@reads
def list_tasks(
    board: "Client",
    state: Annotated[TaskState | None, typer.Option(help="Only those in this state.")] = None,
    ready: Annotated[bool, typer.Option("--ready", help="Queued, waiting for nothing.")] = False,
    mine: Annotated[bool, typer.Option("--mine", help="Held by, or queued for, you.")] = False,
    in_doubt: Annotated[
        bool, typer.Option("--in-doubt", help="It may have run, and only a resolve helps.")
    ] = False,
    limit: _Limit = None,
    by: ByOption = None,
    from_time: FromTimeOption = None,
    until_time: UntilTimeOption = None,
    output: LayoutOption = Layout.TEXT,
) -> None:
    """List the tasks in the order they were added, each with why it waits or how it ended."""
    flags = {"ready": ready, "mine": mine, "in-doubt": in_doubt, state: state}
    filters = [name for name, chosen in flags.items() if chosen]
    if len(filters) > 1:
        raise InvalidInput("give only one of --state, --ready, --mine and --in-doubt")
    limit = _limit(limit, output is Layout.TEXT)
    found = board.standings(
        cast(Any, filters[0]) if filters else None,
        last=limit + 1 if limit else None,
        by=by,
        from_time=from_time,
        until_time=until_time,
    )
    if limit and len(found) > limit:
        del found[0]
        hint(f"These are the last {limit}; --limit 0 shows them all.")
    if output is Layout.JSON:
        url = board.url
        say_json([task_object(each, url) for each in found])
    elif output is Layout.CSV:
        say_csv([_COLUMNS, *map(_row, found)])
    elif found:
        say_tasks(found)
    else:
        hint("No tasks.")


@reads
def show(
    board: "Client", task: TaskArgument, limit: _Limit = None, output: FormatOption = Format.TEXT
) -> None:
    """Show one task: why it is as it is, its steps, and every entry about it."""
    from boardkit.state.why import untold_denials

    found, timeline = board.standing(task), board.read(task=task)
    denials = untold_denials(found.task, found.status, timeline)
    steps, limit = list(found.steps), _limit(limit, output is Format.TEXT)
    for noun, items in (("steps", steps), ("entries", timeline)):
        if limit and len(items) > limit:
            hint(f"These are the last {limit} of {len(items):,} {noun}; --limit 0 shows them all.")
            del items[:-limit]
    tell_of_sealed(timeline)
    values = {name: getattr(found.task, name) for name in ("input", "checkpoint", "result")}
    if output is Format.JSON:
        values["steps"] = [task_object(s, board.url) | {"result": s.task.result} for s in steps]
        values["timeline"] = [entry_object(each) for each in timeline]
        say_json(task_object(found, board.url) | values)
        return
    say(sentence(found))
    for each in denials[-_LISTED_DENIALS:]:
        say(f"denied by {author(each)}, in entry #{each.index}")
    settings = f"attempt {found.task.attempt}, priority {found.task.priority}"
    step = f", a step of {quoted(found.step_of)}" if found.step_of else ""
    say(f"safety {found.task.safety}, {settings}, age {age(found.age_ms)}{step}")
    for name, value in values.items():
        if value is not None:
            say(f"{name}: {brief(value, _VALUE_CHARS)}")
    if found.error and "\n" in found.error.strip():
        error = found.error.strip()
        end = "…" * (len(error) > _VALUE_CHARS) + error[-_VALUE_CHARS:]
        say("\n│ ".join(["error:", *lines(end)]))  # A CI runner would obey a line that began `::`.
    for line in remedy_lines(found, board.url):
        say(line)
    if steps:
        say_tasks(steps, "STEP")
    say("\n".join(map(entry_line, timeline)))


@reads
def result(
    board: "Client",
    task: TaskArgument,
    wait: Annotated[
        str, typer.Option(metavar="AGE", help="How long to wait for it: 90, 15m, 12h.")
    ] = "0",
    missing_ok: Annotated[
        bool, typer.Option("--missing-ok", help="Also wait for the task to be added.")
    ] = False,
) -> None:
    """Print a task's result, as JSON. Exit 1 if it failed, and 5 if it has none yet."""
    say_json(board.result(task, seconds(wait), missing_ok=missing_ok))
