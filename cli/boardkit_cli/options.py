"""Arguments and options that many commands share."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from boardkit.errors import InvalidInput
from boardkit.format.bodies import MalformedBody, parse_body
from boardkit.limits import DURATION_SECONDS
from boardkit.state.tasks import Safety

CONNECTION = "Connection"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


TaskArgument = Annotated[str, typer.Argument(metavar="TASK", help="The task's label.")]
SafetyOption = Annotated[
    Safety, typer.Option(help="A `once` task is never retried, taken over or stolen.")
]
CanOption = Annotated[
    list[str] | None, typer.Option(metavar="LABEL", help="Also take tasks that need this.")
]
LEASE_HELP = (
    "How long silence may last; it renews itself. By default 60 s, or 300 s on a service that"
    " allows few writes."
)
LeaseOption = Annotated[
    int | None, typer.Option(metavar="SECONDS", min=1, max=DURATION_SECONDS, help=LEASE_HELP)
]
UrlArgument = Annotated[
    str, typer.Argument(metavar="URL", help="The board: a URL, a path, or @ for the project's.")
]
FormatOption = Annotated[Format, typer.Option("--format", help="For people, or for programs.")]
KeyOption = Annotated[
    str | None,
    typer.Option(
        "--key",
        metavar="PATH",
        help="Your private key. By default BOARDKIT_KEY, or else one made on first use.",
        rich_help_panel=CONNECTION,
    ),
]
AgentOption = Annotated[
    str | None,
    typer.Option(
        "--as",
        metavar="NAME",
        help="Use this machine's key of that name, made on first use. By default BOARDKIT_AGENT.",
        rich_help_panel=CONNECTION,
    ),
]
TimeoutOption = Annotated[
    float,
    typer.Option(
        metavar="SECONDS", help="How long to wait on the board.", rich_help_panel=CONNECTION
    ),
]
KindOption = Annotated[
    str | None,
    typer.Option(
        "--kind",
        metavar="KIND",
        help="The kind of board, where its URL does not tell: bboard, streams, github, gitea,"
        " ntfy, text, or the path of a TOML description.",
        rich_help_panel=CONNECTION,
    ),
]
SettleOption = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        min=0,
        help="How long new text must keep its place. 5 on Gitea, GitHub and ntfy, and else 0.",
        rich_help_panel=CONNECTION,
    ),
]
ReverseOption = Annotated[bool, typer.Option("--reverse", help="The page lists the newest first.")]


def json_option(name: str, meaning: str) -> Any:
    return typer.Option(name, metavar="JSON|@FILE", help=meaning)


def strict_json(text: str) -> Any:
    """Any JSON value, by the rules of a body. Raises `MalformedBody`."""
    body, _ = parse_body("", f'{{"value":{text}}}')
    if len(body) > 1:
        raise MalformedBody("is not valid JSON")
    return body["value"]


def parse_json(text: str | None, what: str) -> Any:
    """The value of an option that takes JSON, or `@PATH`, since an argument must be short."""
    if text and text.startswith("@"):
        from boardkit.storage.textfiles import read_text

        text = read_text(text[1:], f"the file of {what},")
    try:
        return None if text is None else strict_json(text)
    except MalformedBody as fault:
        raise InvalidInput(
            f"{what} {fault}", "A string needs its quotes, as in '\"text\"'."
        ) from None
