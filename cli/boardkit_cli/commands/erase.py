"""`erase`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from boardkit.errors import InvalidInput
from boardkit.format.inert import listed, quoted
from boardkit_cli.connecting import writes
from boardkit_cli.exits import Exit
from boardkit_cli.options import Format, FormatOption
from boardkit_cli.output import hint, say_either

if TYPE_CHECKING:
    from boardkit import Client


@writes
def erase(
    board: "Client",
    patterns: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATTERN...", help="Labels of finished tasks. * is any text."),
    ] = None,
    entry: Annotated[
        list[int] | None, typer.Option(metavar="INDEX", help="A post. Repeatable.")
    ] = None,
    reason: Annotated[str, typer.Option(help="Why. Anyone can read this.")] = "",
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Delete values from a private board's store, for good. It is safe to run again."""
    from boardkit.client.base import connection_of
    from boardkit.work.erase import carry_out, plan

    via, posts = connection_of(board), entry or []
    erasure = via.run_mending(lambda: plan(via.session, patterns or [], posts, reason))
    lines = [f"task {quoted(each, 200)}" for each in erasure.tasks]
    lines += (f"entry #{each}" for each in posts)
    # Whoever is about to be asked must see it all.
    hint(listed(lines, "\n", 50 if yes else len(lines)))
    if not (yes or sys.stdin.isatty()):
        raise InvalidInput("nothing was erased, as there is no terminal to ask on", "Give --yes.")
    if not (yes or typer.confirm("Erase their values for good?", err=True)):
        hint("boardkit: nothing was erased")
        raise typer.Exit(Exit.FAILED)
    via.run_mending(lambda: carry_out(via.session, erasure, reason))
    done = {name: value for name, value in asdict(erasure).items() if name != "kept"}
    say_either(
        output, done, f"erased from {erasure.store}: the values of {len(erasure.entries):,} entries"
    )
