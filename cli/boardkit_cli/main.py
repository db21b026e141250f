"""The command table, and the one place where an error becomes a line and an exit code."""

import atexit
import gc
import io
import os
import signal
import sys
from contextlib import nullcontext
from importlib import import_module
from itertools import chain
from typing import Annotated, Any

import typer
from typer.main import get_command

from boardkit.client.signals import Interrupted, die_by, interrupting_on_signals
from boardkit.errors import BoardkitError
from boardkit.format import inert
from boardkit.version import __version__
from boardkit_cli.exits import Exit, exit_code
from boardkit_cli.output import abandon_stdout, hint, say

_AUDITING, _KEYS, _WORK = "Auditing", "Keys and members", "Posts and tasks"
# Each module in `commands`, with its commands and their panels, in the order of the help.
MODULES: dict[str, dict[str, tuple[str, ...]]] = {
    "demo": {"Start here": ("demo",)},
    "verify": {_AUDITING: ("verify", "explain")},
    "audit": {_AUDITING: ("snapshot", "checkpoint", "witness", "prove")},
    "pages": {_AUDITING: ("page", "evidence")},
    "keys": {_KEYS: ("keygen", "whoami")},
    "board": {
        _KEYS: ("grant", "revoke", "members"),
        "Boards": ("init", "move", "summarize", "flush", "forget"),
    },
    "erase": {"Boards": ("erase",)},
    "posts": {_WORK: ("post", "read")},
    "task": {_WORK: ("task",)},
    "lock": {_WORK: ("lock",)},
    "status": {_WORK: ("status",)},
    "approvals": {_WORK: ("approve", "deny")},
    "work": {_WORK: ("run", "work")},
    "doctor": {"Boards": ("doctor",)},
    "mcp": {"Model agents": ("mcp", "skill")},
    "serve": {"Server": ("serve", "db")},
}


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
    needed = [name for name, panels in MODULES.items() if command in chain(*panels.values())]
    app = typer.Typer(
        help="Signed, exactly-once coordination on any board that anyone can append text to.",
        epilog="Exit codes: 0 done or verified, 1 findings or failure, 2 wrong use,"
        " 3 board unreachable, 4 possibly committed, 5 somebody else's or nothing in time.",
        callback=_options,
        no_args_is_help=True,
        add_completion=not needed,
        pretty_exceptions_enable=False,
    )
    for module in needed or MODULES:
        defined = vars(import_module(f"boardkit_cli.commands.{module}"))
        for panel, names in MODULES[module].items():
            for name in names:
                if isinstance(defined[name], typer.Typer):
                    app.add_typer(defined[name], name=name, rich_help_panel=panel)
                else:
                    app.command(rich_help_panel=panel)(defined[name])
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
