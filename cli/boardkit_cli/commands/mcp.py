"""`mcp` and `skill`."""

from typing import Annotated

import typer

from boardkit.errors import InvalidInput
from boardkit_cli.connecting import load_identity, show_notices
from boardkit_cli.options import (
    AgentOption,
    CanOption,
    KeyOption,
    KindOption,
    LeaseOption,
    SettleOption,
    TimeoutOption,
    UrlArgument,
)
from boardkit_cli.output import say


def mcp(
    url: UrlArgument,
    lease: LeaseOption = None,
    time_limit: Annotated[
        int,
        typer.Option(
            metavar="SECONDS", min=1, help="Stop renewing a task that the model has held this long."
        ),
    ] = 3600,
    grace: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=0, help="After a signal, for the model to finish."),
    ] = 5,
    can: CanOption = None,
    key: KeyOption = None,
    agent: AgentOption = None,
    timeout: TimeoutOption = 30,
    kind: KindOption = None,
    settle: SettleOption = None,
) -> None:
    """Offer one board to a model as MCP tools, over standard input and output."""
    import asyncio

    from boardkit import AsyncClient, Report, verify

    try:
        from boardkit_cli.mcp_server.server import serve
    except ImportError as error:
        if (error.name or "").partition(".")[0] not in ("mcp", "pydantic"):
            raise
        raise InvalidInput(
            "this command needs the MCP SDK, version 2 or later",
            "Install boardkit with its mcp extra: pip install '.[mcp]' in its source folder.",
        ) from None
    from boardkit_cli.mcp_server.leases import Terms

    show_notices()
    board = AsyncClient(url, load_identity(key, agent), timeout=timeout, kind=kind, settle=settle)

    def audit(pinned: str) -> Report:
        # As `@`, so that an address from a file is given no more tokens than before.
        return verify(url if url == "@" else pinned, timeout=timeout, kind=kind, settle=settle)

    asyncio.run(serve(board, Terms(lease, time_limit, tuple(can or ())), audit, grace))


def skill() -> None:
    """Print SKILL.md, which teaches a model to work on a board."""
    from importlib.resources import files

    say((files("boardkit_cli") / "SKILL.md").read_text(encoding="utf-8").rstrip())
