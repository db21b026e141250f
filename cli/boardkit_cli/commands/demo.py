"""`boardkit demo`."""

from pathlib import Path
from typing import Annotated

import typer

from boardkit_cli.exits import Exit


def demo(
    folder: Annotated[
        Path, typer.Option("--dir", metavar="PATH", help="Where to leave the two walls.")
    ] = Path("boardkit-demo"),
) -> None:
    """Watch 40 agents work through dropped replies, a rogue get caught, and a rollback fail."""
    from boardkit_cli.demo.story import tell

    raise typer.Exit(Exit.OK if tell(folder) else Exit.FAILED)
