"""`approve` and `deny`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from boardkit.errors import Unreadable
from boardkit.format.inert import quoted
from boardkit.state.entries import NO_KEY
from boardkit.state.findings import who
from boardkit_cli.connecting import writes
from boardkit_cli.exits import Exit
from boardkit_cli.options import Format, FormatOption, TaskArgument
from boardkit_cli.output import brief, entry_object, hint, say, say_json, say_receipt

if TYPE_CHECKING:
    from boardkit import Client

_Reason = Annotated[str | None, typer.Option(help="Why; auditors see this.")]
_Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first, even on a terminal.")]


@writes
def approve(
    board: "Client",
    task: TaskArgument,
    reason: _Reason = None,
    yes: _Yes = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Sign that you approve a task: its input, and its receipt if it has one."""
    _answer(board, task, True, reason, yes, output)


@writes
def deny(
    board: "Client",
    task: TaskArgument,
    reason: _Reason = None,
    yes: _Yes = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Sign that you do not approve a task. It fails any gate that counts your key."""
    _answer(board, task, False, reason, yes, output)


def _answer(
    board: "Client", task: str, approved: bool, reason: str | None, yes: bool, output: Format
) -> None:
    board.task(task)
    # The signature covers this head, so all that it holds of the task is shown, and no more.
    seen = board.head
    history = [each for each in board.read(task=task) if each.effective and each.index < seen.size]
    made = history[0]
    moves = [each for each in history if each.kind != "approval"]
    ending = moves[-1] if moves[-1].kind in ("done", "fail", "resolve") else None

    for each in filter(None, (made, ending)):
        if each.sealed and (approved or each.sealed == NO_KEY):
            raise Unreadable(
                f"nothing was signed, as entry {each.index} cannot be read: {each.sealed}"
            )

    asks = sys.stdin.isatty() and not yes
    # A question must come with its subject, wherever standard output goes.
    show = hint if asks or output is Format.JSON else say
    show(f"task {quoted(task, 400)}, added by {who(made.name, made.key)} at {made.at}")
    show(f"input: {brief(made.payload.input, None)}")
    if ending:
        show(f"{ending.kind} by {who(ending.name, ending.key)} at {ending.at}, #{ending.index}")
        for name, value in ending.body.items():
            if name not in ("task", "claim", "attempt"):
                show(f"  {brief(name, None)[1:-1]}: {brief(value, None)}")
    if asks and not typer.confirm("Approve it?" if approved else "Deny it?", err=True):
        hint("boardkit: nothing was signed")
        raise typer.Exit(Exit.FAILED)

    receipt = (board.approve if approved else board.deny)(task, reason, seen=seen)
    if output is Format.JSON:
        signed = {"input": made.payload.input, "receipt": ending and entry_object(ending)}
        say_json(asdict(receipt) | {"task": task, "approved": approved} | signed)
    else:
        say_receipt(receipt, output, f"{'approved' if approved else 'denied'} {quoted(task)}")
        if ending and not approved:
            hint("It has run already, so this stops only a gate whose `approved-by` names you.")
