"""`boardkit serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from boardkit.server import limits
from boardkit_cli.output import hint, say


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8787,
    db: str | None = None,
    cap: Annotated[int, typer.Option(min=0)] = limits.CAP_CHARS,
) -> None:
    """Run a board server. Boards are at /b/NAME."""
    from boardkit.server.run import serve
    from boardkit.server.settings import Settings

    def on_ready(url: str) -> None:
        say(url)
        hint(f"Boards are at {url}/b/NAME. Ctrl+C stops the server.")

    serve(Settings(db=db or _default_db(), host=host, port=port, cap_chars=cap), on_ready)


def _default_db() -> str:
    import platformdirs

    home = Path(os.environ.get("BOARDKIT_HOME") or platformdirs.user_state_dir("boardkit"))
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return str(home / "boards.db")
