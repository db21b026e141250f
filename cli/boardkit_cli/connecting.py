"""Gives a command a `Client`, and the URL and options that it is made from."""

import inspect
import os
import sys
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line, quoted
from boardkit_cli.options import (
    CONNECTION,
    KeyOption,
    KindOption,
    SettleOption,
    TimeoutOption,
    UrlArgument,
)
from boardkit_cli.output import hint

if TYPE_CHECKING:
    from boardkit import Identity

Command = Callable[..., None]
_WEB = ("http://", "https://")

_Cap = Annotated[
    int | None,
    typer.Option(
        metavar="BYTES", help="The most in one append, if not 5000.", rich_help_panel=CONNECTION
    ),
]
_Base64 = Annotated[
    bool,
    typer.Option("--base64", help="For a board that changes text.", rich_help_panel=CONNECTION),
]
_READING = {
    "key": (KeyOption, None),
    "timeout": (TimeoutOption, 30.0),
    "kind": (KindOption, None),
    "settle": (SettleOption, None),
}
_WRITING = _READING | {"cap": (_Cap, None), "base64": (_Base64, False)}


def load_identity(key: str | None) -> "Identity":
    """The key that the user means, asking for its passphrase on a terminal."""
    from boardkit.storage.identity import Identity
    from boardkit.storage.key_files import LockedKey

    try:
        return Identity.default() if key is None else Identity.load(key)
    except LockedKey:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise
    from getpass import getpass

    return Identity.load(key or os.environ["BOARDKIT_KEY"], getpass("Passphrase for the key: "))


def show_notices() -> None:
    """Print what the SDK wants its user to know."""
    import logging

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            hint(f"boardkit: {one_line(record.getMessage())}")

    logging.getLogger("boardkit").addHandler(Notices())
    if sys.stderr.isatty():
        logging.getLogger("boardkit.progress").setLevel(logging.INFO)


def _refuse_swapped(url: str, second: str) -> None:
    """With the arguments swapped, a write would open a new board in a file, and succeed."""
    if "://" in url or os.path.lexists(url.partition("#")[0]):
        return
    is_board = "#board=" in second or (second.startswith(_WEB) and not os.path.splitext(url)[1])
    if not is_board and os.path.isfile(second):
        with open(second, "rb") as file:
            is_board = file.read(9) == b"[bk1 open"
    if is_board:
        raise InvalidInput(
            f"the board comes first, and there is no file {quoted(url)}",
            "Swap the two arguments, or make that board with `boardkit init`.",
        )


def reads(command: Command) -> Command:
    """The command's first parameter is the client. It loads no key unless it needs one."""
    return _connected(command, _READING)


def writes(command: Command) -> Command:
    """The command's first parameter is the client."""
    return _connected(command, _WRITING)


def _connected(command: Command, shared: dict[str, tuple[Any, Any]]) -> Command:
    def run(url: str, **arguments: Any) -> None:
        from boardkit import Client

        show_notices()
        _refuse_swapped(url, arguments.get("text") or arguments.get("task") or "")
        options = {name: arguments.pop(name) for name in shared}
        key = options.pop("key")
        identity = load_identity(key) if key is not None or shared is _WRITING else None
        reverse = arguments.get("reverse", False)
        with closing(Client(url, identity, reverse=reverse, **options)) as board:
            command(board, **arguments)

    # Typer builds a command from its function's signature, so `run` is given the combined one.
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter("url", kind, annotation=UrlArgument),
        *list(inspect.signature(command).parameters.values())[1:],
        *(
            inspect.Parameter(name, kind, annotation=annotation, default=default)
            for name, (annotation, default) in shared.items()
        ),
    ]
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    return run
