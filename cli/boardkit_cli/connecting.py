"""Gives a command a `Client`, and the URL and options that it is made from."""

import inspect
import os
import re
import sys
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line, quoted
from boardkit_cli.options import (
    CONNECTION,
    AgentOption,
    KeyOption,
    KindOption,
    SettleOption,
    TimeoutOption,
    UrlArgument,
)
from boardkit_cli.output import hint

if TYPE_CHECKING:
    from boardkit import Client, Identity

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
_Mask = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="On a private board: this part of the label is masked."),
]
_READING = {
    "key": (KeyOption, None),
    "agent": (AgentOption, None),
    "timeout": (TimeoutOption, 30.0),
    "kind": (KindOption, None),
    "settle": (SettleOption, None),
}
_WRITING = _READING | {"cap": (_Cap, None), "base64": (_Base64, False)}


def load_identity(key: str | None, agent: str | None = None) -> "Identity":
    """The key that the user means, asking for its passphrase on a terminal."""
    from boardkit.storage.identity import Identity
    from boardkit.storage.key_files import LockedKey

    if agent is not None:
        if key is not None:
            raise InvalidInput("give --key or --as, but not both")
        # In the environment, so that a command which we run is the same agent.
        os.environ["BOARDKIT_AGENT"] = agent
        os.environ.pop("BOARDKIT_KEY", None)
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
    if (
        "://" in url
        or url == "@"
        or url.startswith("git:")
        or os.path.lexists(url.partition("#")[0])
    ):
        return
    is_board = "#board=" in second or second == "@"
    is_board |= second.startswith(_WEB) and not os.path.splitext(url)[1]
    if not is_board and os.path.isfile(second):
        with open(second, "rb") as file:
            is_board = file.read(9) == b"[bk1 open"
    if is_board:
        raise InvalidInput(
            f"the board comes first, and there is no file {quoted(url)}",
            "Swap the two arguments, or make that board with `boardkit init`.",
        )


def _masked(board: "Client", label: str, texts: list[str]) -> str:
    """In one pass, so that no text is found inside another's mask."""
    masks = {text: board.mask(text) for text in sorted(texts, key=len, reverse=True)}
    return re.sub("|".join(map(_as_a_part, masks)), lambda found: masks[found[0]], label)


def _as_a_part(text: str) -> str:
    return rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"


def _mask_labels(board: "Client", arguments: dict[str, Any], name: str, texts: list[str]) -> None:
    given = arguments[name]
    labels = [given] if isinstance(given, str) else given or []
    for text in texts:
        if not text or max((len(re.findall(_as_a_part(text), e)) for e in labels), default=0) != 1:
            raise InvalidInput(f"--mask {quoted(text)} has to be one whole part of the label")
        if name == "patterns" and text in arguments["reason"]:
            raise InvalidInput("the reason for erasing is public, and it holds the masked text")
    masked = [_masked(board, label, texts) for label in labels]
    arguments[name] = masked[0] if isinstance(given, str) else masked


def reads(command: Command) -> Command:
    """The command's first parameter is the client. It loads no key unless it needs one."""
    return _connected(command, _READING)


def writes(command: Command) -> Command:
    """The command's first parameter is the client."""
    return _connected(command, _WRITING)


def _connected(command: Command, shared: dict[str, tuple[Any, Any]]) -> Command:
    own = list(inspect.signature(command).parameters.values())[1:]
    labelled = next((each.name for each in own if each.name in ("task", "patterns")), "")
    masks = {"mask": (_Mask, None)} if labelled else {}

    def run(url: str, **arguments: Any) -> None:
        from boardkit import Client
        from boardkit.storage.identity import has_default

        show_notices()
        _refuse_swapped(url, arguments.get("text") or arguments.get("task") or "")
        options = {name: arguments.pop(name) for name in shared}
        key, agent = options.pop("key"), options.pop("agent")
        # Loaded here if it exists, since that may take a passphrase. Only a write makes one.
        is_needed = (key, agent) != (None, None) or (shared is _WRITING and has_default(None))
        identity = load_identity(key, agent) if is_needed else None
        reverse = arguments.get("reverse", False)
        with closing(Client(url, identity, reverse=reverse, **options)) as board:
            if texts := arguments.pop("mask", None):
                _mask_labels(board, arguments, labelled, texts)
            command(board, **arguments)

    # Typer builds a command from its function's signature, so `run` is given the combined one.
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter("url", kind, annotation=UrlArgument),
        *own,
        *(
            inspect.Parameter(name, kind, annotation=annotation, default=default)
            for name, (annotation, default) in (masks | shared).items()
        ),
    ]
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    return run
