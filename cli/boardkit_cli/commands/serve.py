"""`boardkit serve`, and `boardkit db` for the server's database."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boardkit import limits
from boardkit.errors import InvalidInput
from boardkit.format import inert
from boardkit_cli.exits import Exit
from boardkit_cli.options import Format, FormatOption
from boardkit_cli.output import hint, say, say_either

if TYPE_CHECKING:
    from boardkit.server.stores.transfer import Copied


_DbOption = Annotated[
    str | None,
    typer.Option(
        metavar="PATH|URL",
        envvar="BOARDKIT_DB",
        help="A SQLite file or a postgresql:// URL.",
        show_default="boards.db in the state folder",
    ),
]

db = typer.Typer(help="Back up a server's database, or move boards.", no_args_is_help=True)


def _limit(text: str, least: int = 0, **more: Any) -> Any:
    panel = "Limits (0 is none)" if least == 0 else "Time limits"
    return typer.Option(min=least, metavar="N", help=text, rich_help_panel=panel, **more)


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8787,
    db: _DbOption = None,
    tokens: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Require tokens. Each line is TOKEN RIGHTS PREFIX."),
    ] = None,
    trusted_proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="IP", help="Believe this proxy's X-Forwarded-For. Repeatable."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="Let this site's pages use the boards. Repeatable."),
    ] = None,
    any_type: Annotated[
        bool, typer.Option("--any-type", help="Take any content type, not only text/plain.")
    ] = False,
    allow_close: Annotated[
        bool, typer.Option("--allow-close", help="Let any writer close a board for good.")
    ] = False,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log every request.")] = False,
    cap: Annotated[int, _limit("Characters in one append.")] = limits.SERVER_CAP_CHARS,
    rate: Annotated[
        int | None,
        _limit(
            "Requests a second from each client.",
            show_default=f"{limits.SERVER_CLIENT_REQUESTS_PER_SECOND}; none on loopback",
        ),
    ] = None,
    max_waiters: Annotated[int, _limit("Readers waiting at once.")] = limits.SERVER_WAITERS,
    max_boards: Annotated[int, _limit("Boards in the database.")] = limits.SERVER_BOARDS,
    max_board_bytes: Annotated[int, _limit("Bytes on one board.")] = limits.SERVER_BOARD_BYTES,
    max_wait: Annotated[
        int, _limit("Seconds that a long poll waits.", 1)
    ] = limits.SERVER_WAIT_SECONDS,
    request_timeout: Annotated[
        int, _limit("Seconds for a request's head, and then its body, to arrive.", 1)
    ] = limits.SERVER_REQUEST_SECONDS,
) -> None:
    """Run a board server. Its URL is the first line of output, and boards are at /b/NAME."""
    from boardkit.server import log, run
    from boardkit.server.settings import Settings

    def on_ready(url: str) -> None:
        if not say(url):  # Whoever started it has gone, and so would never stop it.
            raise typer.Exit(Exit.FAILED)
        if sys.stderr.isatty():  # Anywhere else, standard error is only JSON lines.
            hint(f"Try: boardkit post {url}/b/wall hello\nCtrl+C stops the server.")

    settings = Settings(
        db=_default_db() if db is None else db,
        host=host,
        port=port,
        tokens_file=tokens,
        trusted_proxies=tuple(trusted_proxy or ()),
        allow_origins=tuple(origin.removesuffix("/") for origin in allow_origin or ()),
        any_type=any_type,
        allow_close=allow_close,
        access_log=access_log,
        cap_chars=cap,
        requests_per_second=rate,
        max_waiters=max_waiters,
        max_boards=max_boards,
        board_bytes=max_board_bytes,
        wait_seconds=max_wait,
        request_seconds=request_timeout,
    )
    log.to_stderr()
    run.serve(settings, on_ready)


@db.command()
def backup(
    destination: Annotated[str, typer.Argument(help="A new SQLite file.")],
    db: _DbOption = None,
    output_format: FormatOption = Format.TEXT,
) -> None:
    """Write every board to a file that `serve --db` can use. The server can keep running."""
    from boardkit.server.stores.transfer import back_up

    if "://" in destination:
        raise InvalidInput("a backup is a file, not a URL", "To fill a database, use: db copy")
    copied = back_up(_default_db() if db is None else db, Path(destination).expanduser())
    for each in copied:
        _report(each, output_format)
    hint(f"Wrote {inert.one_line(destination)}. Boards in it: {len(copied)}.")


@db.command()
def copy(
    source: Annotated[str, typer.Argument(help="A SQLite file or a postgresql:// URL.")],
    target: Annotated[str, typer.Argument(help="The same. A file is created if need be.")],
    board: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this board. Repeatable.")
    ] = None,
    output_format: FormatOption = Format.TEXT,
) -> None:
    """Copy boards with their offsets and idempotency keys. Run it again to copy what is new."""
    from boardkit.server.stores.transfer import copy_boards

    for each in copy_boards(source, target, board or ()):
        _report(each, output_format)


def _report(copied: "Copied", output_format: Format) -> None:
    text = f"{inert.one_line(copied.board)}: {copied.size_bytes} bytes, {copied.new_bytes} new"
    say_either(output_format, copied._asdict(), text)


def _default_db() -> str:
    from boardkit.storage.home import state_folder

    home = state_folder()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return str(home / "boards.db")
