"""The `task` commands that write."""

from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from boardkit.client.signals import finish_uninterrupted
from boardkit.errors import BoardUnreachable, InvalidInput
from boardkit.format.bodies import is_equal
from boardkit.format.inert import as_json, quoted
from boardkit.views.tasks import sentence, task_object
from boardkit_cli.commands.task import views
from boardkit_cli.connecting import writes
from boardkit_cli.exits import Exit
from boardkit_cli.options import (
    CanOption,
    Format,
    FormatOption,
    SafetyOption,
    TaskArgument,
    json_option,
    parse_json,
)
from boardkit_cli.output import brief, hint, say_claim, say_either, say_json, say_receipt

if TYPE_CHECKING:
    from boardkit import Client, Lease, Receipt

# Nothing renews a claim that was made from a shell, so it has to outlast the work.
_BARE_LEASE_SECONDS = 3600

Outcome = Literal["requeue", "done", "cancel"]
_OptionalTask = Annotated[str | None, typer.Argument(metavar="TASK", help="The task's label.")]
_Claim = Annotated[
    str | None,
    typer.Option(
        metavar="UUID", help="Which claim. By default BOARDKIT_CLAIM, or else this key's latest."
    ),
]
_To = Annotated[str | None, typer.Option(metavar="KEY", help="Put it in this key's queue.")]
_Delay = Annotated[
    str | None, typer.Option(metavar="AGE", help="Nobody claims it for this long: 90, 15m, 7d.")
]
_Checkpoint = Annotated[str | None, json_option("--checkpoint", "Progress, for the next holder.")]


@writes
def add(
    board: "Client",
    task: _OptionalTask = None,
    safety: SafetyOption = "once",
    task_input: Annotated[str | None, json_option("--input", "What its worker is given.")] = None,
    assignee: Annotated[
        str | None, typer.Option("--for", metavar="KEY", help="Put it in this key's queue.")
    ] = None,
    after: Annotated[
        list[str] | None, typer.Option(metavar="TASK", help="It waits until this is done.")
    ] = None,
    needs: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Only for workers that --can this.")
    ] = None,
    priority: Annotated[int, typer.Option(help="From -1000 to 1000; higher goes first.")] = 0,
    max_attempts: Annotated[int, typer.Option(help="How often a movable task is tried.")] = 3,
    cooldown: Annotated[int, typer.Option(metavar="SECONDS", help="Between two steals.")] = 30,
    delay: _Delay = None,
    not_before: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Nobody claims it before then. UTC by default."),
    ] = None,
    approver: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="It waits until one of these approves.")
    ] = None,
    task_list: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Add many: JSON Lines, CSV or a label a line (- for standard input)."
            " Other options are defaults.",
        ),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Add a task. Adding the same one again changes nothing."""
    from boardkit import NewTask
    from boardkit_cli.commands.task.task_file import read_task_list

    if task == "-" and task_list is None:
        task, task_list = None, "-"
    if (task is None) == (task_list is None):
        raise InvalidInput("give either a TASK or --from FILE")
    wanted = NewTask(
        task or "",
        parse_json(task_input, "--input"),
        safety,
        assignee,
        after or (),
        needs or (),
        priority,
        max_attempts,
        cooldown,
        views.seconds(delay),
        not_before,
        approver or (),
    )
    if task_list is None:
        say_receipt(board.add_tasks([wanted])[0], output, f"task {quoted(wanted.task)}")
        return
    receipts = board.add_tasks(read_task_list(task_list, wanted))
    say_either(
        output, [asdict(each) for each in receipts], f"{len(receipts):,} tasks are on the board"
    )


@writes
def claim(
    board: "Client",
    task: _OptionalTask = None,
    any_task: Annotated[
        bool, typer.Option("--next", help="Claim whichever task a worker would.")
    ] = False,
    lease: Annotated[
        int, typer.Option(metavar="SECONDS", help="It is not renewed for you, so be generous.")
    ] = _BARE_LEASE_SECONDS,
    can: CanOption = None,
    match: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN", help="With --next, only tasks that match. Only * is special."
        ),
    ] = None,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="With --next, wait for a task.")
    ] = 0,
    output: FormatOption = Format.TEXT,
) -> None:
    """Claim a task. Start the work only on exit 0; exit 5 means that it is not yours."""
    from boardkit.client.command_run import handing_back_on_error

    if (task is not None) == any_task:
        raise InvalidInput("give either a TASK or --next")
    with handing_back_on_error(board):
        if task is None:
            won = board.claim_next(can=can or (), lease=lease, wait=wait, match=match or "*")
        else:
            won = board.claim(task, lease=lease)
        if won:
            _say_claim(won, output)
            finish_uninterrupted()
            return
    why = "no task is ready" if task is None else sentence(board.standing(task))
    if output is Format.JSON:
        say_json({"claimed": False, "task": task, "why": why})
    hint(f"boardkit: not claimed: {why}")
    raise typer.Exit(Exit.NOT_OURS)


def _say_claim(won: "Lease", output: Format) -> None:
    fields = {
        "task": won.task,
        "attempt": won.attempt,
        "claim": won.claim,
        "until": won.until,
        "input": won.input,
        "checkpoint": won.last_checkpoint,
        "idempotency_key": won.idempotency_key,
    }
    rows = [
        f"claimed {quoted(won.task, 200)} until {won.until}:"
        f" attempt {won.attempt}, claim {won.claim}"
    ]
    for name in ("input", "checkpoint"):
        if fields[name] is not None:
            rows.append(f"{name}: {brief(fields[name], 2000)}")
    # In one write, so that a reader that leaves after the first line has had it all.
    text = as_json({"claimed": True} | fields) if output is Format.JSON else "\n".join(rows)
    say_claim(text)
    if output is Format.TEXT:
        hint("End it with `boardkit task done` or `fail`. `task renew` moves the deadline.")


@writes
def renew(
    board: "Client",
    task: TaskArgument,
    checkpoint: _Checkpoint = None,
    claim: _Claim = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Extend your lease by its length. Exit 5 means that it is lost: stop working."""
    board.renew(task, checkpoint=parse_json(checkpoint, "--checkpoint"), claim=claim)
    renewed = board.standing(task)
    say_either(output, task_object(renewed, board.url), f"renewed: {sentence(renewed)}")


@writes
def done(
    board: "Client",
    task: TaskArgument,
    result: Annotated[str | None, json_option("--result", "What came of it.")] = None,
    claim: _Claim = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Report that you did a task that you claimed. Repeating this gives the first receipt."""
    value = parse_json(result, "--result")
    receipt = board.done(task, value, claim=claim)
    _tell_if_not_kept(board, receipt, result=value)
    say_receipt(receipt, output, f"done {quoted(task)}")


@writes
def fail(
    board: "Client",
    task: TaskArgument,
    error: Annotated[str | None, typer.Option(help="What went wrong.")] = None,
    final: Annotated[bool, typer.Option("--final", help="Do not let it be retried.")] = False,
    claim: _Claim = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Report that a task that you claimed has failed."""
    receipt = board.fail(task, error, final=final, claim=claim)
    _tell_if_not_kept(board, receipt, error=error, final=final or None)
    say_receipt(receipt, output, f"failed {quoted(task)}")


def _tell_if_not_kept(board: "Client", receipt: "Receipt", **given: Any) -> None:
    """The receipt is on the board, so no trouble in looking at it may fail the command."""
    with suppress(BoardUnreachable):
        [entry] = board.read((receipt.index or 0) - 1, first=1)
        if not entry.effective:
            standing = sentence(board.standing(entry.body["task"]))
            hint(f"boardkit: it is on record, but came late: {standing}")
        for name, value in given.items():
            is_kept = value is None or is_equal(value, entry.body.get(name))
            if not (is_kept or entry.sealed or entry.payload.result_error is not None):
                hint(f"boardkit: this claim had ended already, so this --{name} was not recorded")


@writes
def release(
    board: "Client",
    task: TaskArgument,
    to: _To = None,
    checkpoint: _Checkpoint = None,
    claim: _Claim = None,
    delay: _Delay = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Hand a task back. Never release a `once` task that you have started: it would run twice."""
    state = parse_json(checkpoint, "--checkpoint")
    receipt = board.release(task, to=to, checkpoint=state, claim=claim, delay=views.seconds(delay))
    _tell_if_not_kept(board, receipt, checkpoint=state)
    say_receipt(receipt, output, f"released {quoted(task)}")


@writes
def resolve(
    board: "Client",
    task: TaskArgument,
    outcome: Annotated[
        Outcome | None, typer.Argument(metavar="OUTCOME", help="requeue, done or cancel.")
    ] = None,
    named_outcome: Annotated[
        Outcome | None, typer.Option("--outcome", help="The same, as an option.")
    ] = None,
    to: _To = None,
    reason: Annotated[str | None, typer.Option(help="Why; auditors see this.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it is at work, or may have run.")
    ] = False,
    result: Annotated[str | None, json_option("--result", "With done: what came of it.")] = None,
    approver: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="With requeue, as an admin: ask these keys instead."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Settle a task by hand, as an admin or as its maker."""
    outcomes = {each for each in (outcome, named_outcome) if each}
    if len(outcomes) != 1:
        raise InvalidInput("give one outcome: requeue, done or cancel")
    value = parse_json(result, "--result")
    receipt = board.resolve(
        task,
        outcomes.pop(),
        to=to,
        reason=reason,
        force=force,
        result=value,
        approvers=approver or (),
    )
    say_receipt(receipt, output, f"resolved {quoted(task)}")


@writes
def cancel(
    board: "Client",
    task: TaskArgument,
    reason: Annotated[str | None, typer.Option(help="Why; auditors see this.")] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Call a task off, even if it is running. No more of its steps start."""
    say_receipt(board.cancel(task, reason), output, f"cancelled {quoted(task)}")


@writes
def retry(
    board: "Client",
    task: TaskArgument,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Even if it may have run, or its handler would go another way."
        ),
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Try a failed or cancelled task again, with the step that failed it."""
    receipts = board.retry(task, force)
    steps = f", with {len(receipts) - 1:,} of its steps" if receipts[1:] else ""
    say_either(output, [asdict(each) for each in receipts], f"requeued {quoted(task)}{steps}")


@writes
def reassign(
    board: "Client",
    owner: Annotated[str, typer.Argument(metavar="KEY", help="Whose queue to empty.")],
    to: _To = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Move all that waits for a dead worker, `once` tasks too, to another or to the pool."""
    receipts = board.reassign(owner, to=to)
    say_either(output, [asdict(each) for each in receipts], f"tasks moved: {len(receipts):,}")
