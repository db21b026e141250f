"""The command table, and the one place where an error becomes a line and an exit code."""

import io
import os
import sys
from typing import Annotated

import typer

from boardkit import inert
from boardkit.errors import BoardkitError
from boardkit.version import __version__
from boardkit_cli.commands import serve
from boardkit_cli.exits import Exit, exit_code
from boardkit_cli.output import hint, say

app = typer.Typer(
    help="Signed, exactly-once coordination on any board that anyone can append text to.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"boardkit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


serve.register(app)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="boardkit")
    except BoardkitError as error:
        hint(f"boardkit: {inert.one_line(str(error))}")
        sys.exit(exit_code(error))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        hint(f"boardkit: {inert.one_line(where + (error.strerror or str(error)))}")
        # Python flushes again on the way out, which would fail the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(Exit.FAILED)
