"""`lock …`: one holder at a time, across machines."""

import math
import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer.core import TyperCommand

from boardkit.client.signals import finish_uninterrupted
from boardkit.errors import InvalidInput, TimedOut
from boardkit.format.inert import as_json, one_line, quoted
from boardkit_cli.commands.task.views import seconds
from boardkit_cli.connecting import reads, writes
from boardkit_cli.exits import Exit
from boardkit_cli.options import LEASE_HELP, Format, FormatOption
from boardkit_cli.output import hint, say_claim, say_either, say_json, say_table

if TYPE_CHECKING:
    from boardkit import Client

lock = typer.Typer(help="Take locks, and reserve files and folders.", no_args_is_help=True)

_NAME_HELP = "A name that ends in / covers all beneath it."
_Slots = Annotated[int, typer.Option(metavar="N", help="How many may hold it at once.")]
_Wait = Annotated[str, typer.Option(metavar="AGE", help="How long to wait for it: 90, 10m, 2h.")]
_Claim = Annotated[
    str | None, typer.Option(metavar="UUID", help="Your reservation, as `lock take` printed it.")
]


def _whole_seconds(age: str) -> int:
    return math.ceil(seconds(age) or 0)


@lock.command()
@writes
def take(
    board: "Client",
    names: Annotated[list[str], typer.Argument(metavar="NAME…", help=_NAME_HELP)],
    lease: Annotated[
        str,
        typer.Option(metavar="AGE", help="How long it lasts. A renewal keeps the first length."),
    ] = "1h",
    slots: _Slots = 1,
    wait: _Wait = "0",
    claim: _Claim = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Reserve all of these names, or none. Exit 5 means that they are not yours."""
    from boardkit.client.command_run import handing_back_on_error

    _check_paths(names)
    with handing_back_on_error(board):
        try:
            won = board.reserve(
                names, slots=slots, wait=seconds(wait), lease=_whole_seconds(lease), claim=claim
            )
        except TimedOut as refusal:
            if output is Format.JSON:
                say_json({"taken": False, "why": refusal.message})
            raise
        rows = [f"took {quoted(each.name, 200)} until {each.until}" for each in won.locks]
        text = "\n".join([*rows, f"claim {won.claim}"])
        say_claim(as_json({"taken": True} | asdict(won)) if output is Format.JSON else text)
        finish_uninterrupted()


def _check_paths(names: list[str]) -> None:
    from boardkit.boards.project import refuse_misplaced

    for name in names:
        refuse_misplaced(name)
        if "*" in name or (os.path.isdir(name) and not name.endswith("/")):
            hint(f"boardkit: {quoted(name)} covers no other name. For a folder, end it in /")


@lock.command()
@writes
def release(
    board: "Client",
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME…", help="By default all of this --as or --claim."),
    ] = None,
    claim: _Claim = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """End reservations of yours."""
    released = board.unlock(names or (), claim=claim)
    text = "\n".join(f"released {quoted(each, 200)}" for each in released)
    say_either(output, {"released": released}, text or "nothing was reserved")


@lock.command("list")
@reads
def list_locks(board: "Client", output: FormatOption = Format.TEXT) -> None:
    """Show the locks that are held."""
    holders = board.locks()
    if output is Format.JSON:
        say_json(list(map(asdict, holders)))
    elif holders:
        rows = [
            (one_line(e.name), str(e.slot), e.who, e.since, e.until + " (expired)" * e.expired)
            for e in holders
        ]
        say_table(("LOCK", "SLOT", "HOLDER", "SINCE", "UNTIL"), rows)
    else:
        hint("No lock is held.")


@lock.command()
@reads
def check(
    board: "Client",
    paths: Annotated[list[str] | None, typer.Argument(metavar="PATH…")] = None,
    staged: Annotated[
        bool, typer.Option("--staged", help="Also the files that git is about to commit.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Exit 5 if another key holds a lock that covers one of these paths."""
    from boardkit.boards.project import as_from_the_top

    names = [name for path in paths or () for name in (path, as_from_the_top(path))]
    if staged:
        from boardkit.boards.git.program import staged_paths

        names += staged_paths()
    holders = board.locks(in_the_way_of=names)
    if output is Format.JSON:
        say_json(list(map(asdict, holders)))
    for each in holders:
        hint(f"boardkit: {each}")
    if holders and "BOARDKIT_AGENT" not in os.environ:
        hint("If that is you, set BOARDKIT_AGENT to your name.")
    raise typer.Exit(Exit.NOT_OURS if holders else Exit.OK)


class _WithCommand(TyperCommand):
    """The parser drops the `--` that parts the names from the command, so it is given two."""

    def parse_args(self, context: typer.Context, words: list[str]) -> list[str]:  # type: ignore[override]
        at = words.index("--") if "--" in words else len(words)
        return super().parse_args(context, [*words[: at + 1], *words[at:]])


@lock.command(cls=_WithCommand)
@writes
def run(
    board: "Client",
    words: Annotated[
        list[str],
        typer.Argument(metavar="NAME… -- COMMAND…", help="It gets BOARDKIT_LOCK_TOKEN."),
    ],
    slots: _Slots = 1,
    wait: _Wait = "0",
    lease: Annotated[str | None, typer.Option(metavar="AGE", help=LEASE_HELP)] = None,
    time_limit: Annotated[
        str | None, typer.Option(metavar="AGE", help="Stop a command that runs longer.")
    ] = None,
) -> None:
    """Run a command while holding locks. It exits as the command did, or 5 if not free."""
    from boardkit_cli.execution.command import Command, ready_for
    from boardkit_cli.execution.record import Recording
    from boardkit_cli.execution.stand_in import LockedStandIn

    at = words.index("--") if "--" in words else 0
    names, command = words[:at], words[at + 1 :]
    if not (names and command):
        raise InvalidInput(
            "give the lock's name, then --, then the command", "Is a variable unset?"
        )
    what = Command(command, Recording(False, False, (), None), seconds(time_limit), stands_in=True)
    with ready_for(what):
        length = None if lease is None else _whole_seconds(lease)
        stand_in = LockedStandIn(board, what, length, seconds(wait) or 0)
        raise typer.Exit(stand_in.run(names, slots))
