"""The command table, and the one place where an error becomes a line and an exit code."""

import atexit
import gc
import io
import os
import signal
import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.main import get_command

from boardkit.client.signals import Interrupted, die_by, interrupting_on_signals
from boardkit.errors import BoardkitError
from boardkit.format import inert
from boardkit.version import __version__
from boardkit_cli.exits import Exit, exit_code
from boardkit_cli.output import abandon_stdout, hint, say

# The help's panels in order. Each command is written as MODULE.NAME, from `commands`.
PANELS = {
    "Start here": "demo.demo board.init work.run status.status approvals.approve verify.verify",
    "Tasks and posts": "task.task work.work approvals.deny lock.lock posts.post posts.read",
    "Keys and members": "keys.keygen keys.whoami board.grant board.revoke board.members",
    "Auditing": "verify.explain audit.snapshot audit.checkpoint audit.witness audit.prove"
    " pages.page pages.evidence",
    "Looking after a board": "doctor.doctor board.flush board.forget board.move board.summarize"
    " erase.erase",
    "Model agents": "mcp.mcp mcp.skill",
    "Server": "serve.serve serve.db",
}
_COMMANDS = [(panel, *each.split(".")) for panel in PANELS for each in PANELS[panel].split()]


def _print_version(asked: bool) -> None:
    if asked:
        say(f"boardkit {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def build_app(command: str = "") -> typer.Typer:
    """The whole app; or just enough of it for `command`, which starts faster."""
    needed = [each for each in _COMMANDS if each[-1] == command]
    app = typer.Typer(
        help="Run work once, wait for a person's approval, and leave receipts that anyone can"
        " check. It is all kept on a board: a file, a git branch, a bucket or a URL.",
        epilog="Exit codes: 0 done or verified, 1 findings or failure, 2 wrong use,"
        " 3 board unreachable, 4 possibly committed, 5 somebody else's or nothing in time.",
        callback=_options,
        no_args_is_help=True,
        add_completion=not needed,
        pretty_exceptions_enable=False,
    )
    for panel, module, name in needed or _COMMANDS:
        defined = getattr(import_module(f"boardkit_cli.commands.{module}"), name)
        if isinstance(defined, typer.Typer):
            app.add_typer(defined, name=name, rich_help_panel=panel)
        else:
            app.command(rich_help_panel=panel)(defined)
    return app


def _with_bare_flags(command: Any) -> Any:
    """Typer's help shows `--blind <bool>`, and `--blind true` would post the word "true"."""
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _with_bare_flags(subcommand)
    return command


def main() -> None:
    # Imports and reads make many objects and few cycles, so the collector need not run so often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Nothing is left to close, so the last collection is wasted time.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # The shell closed it.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        # A shell that asks for completions passes no arguments, and so gets the whole app.
        command = sys.argv[1] if len(sys.argv) > 1 else ""
        # `mcp` has an event loop, and its own way to stop.
        with nullcontext() if command == "mcp" else interrupting_on_signals():
            _with_bare_flags(get_command(build_app(command)))(prog_name="boardkit")
    except Interrupted as interruption:
        if interruption.number != signal.SIGINT:
            atexit._run_exitfuncs()  # Temporary folders go then.
            die_by(interruption.number)
        sys.exit(128 + interruption.number)
    except BoardkitError as error:
        hint(f"boardkit: {inert.one_line(str(error))}")
        sys.exit(exit_code(error))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        hint(f"boardkit: {inert.one_line(where + (error.strerror or str(error)))}")
        abandon_stdout()
        sys.exit(Exit.FAILED)
