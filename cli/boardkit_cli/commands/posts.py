"""`post` and `read`."""

import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boardkit.errors import InvalidInput, TimedOut
from boardkit.format import inert
from boardkit.limits import STORED_BYTES
from boardkit.state.terms import addressees
from boardkit_cli.connecting import reads, writes
from boardkit_cli.listing import (
    ByOption,
    FromTimeOption,
    Layout,
    LayoutOption,
    UntilTimeOption,
    say_csv,
)
from boardkit_cli.options import Format, FormatOption, ReverseOption, json_option, parse_json
from boardkit_cli.output import (
    author,
    brief,
    entry_line,
    entry_object,
    hint,
    say,
    say_json,
    say_receipt,
    styled,
    tell_of_sealed,
)

if TYPE_CHECKING:
    from boardkit import Client, Entry

_ENTRIES_SHOWN = 50
_POST_CHARS = 1000
_POST_LINES = 20
_DEEPEST_INDENT = 8
_ENTRY_COLUMNS = ("index", "at", "name", "key", "kind", "effective")
_BODY_COLUMNS = ("task", "thread", "text", "input", "result", "error")


@writes
def post(
    board: "Client",
    text: Annotated[
        str | None, typer.Argument(metavar="TEXT", help="Any length; - reads standard input.")
    ] = None,
    thread: Annotated[
        str | None, typer.Option(help='By default "general", or that of the post answered.')
    ] = None,
    reply_to: Annotated[
        str | None, typer.Option(metavar="ID", help="The id or index of the post to answer.")
    ] = None,
    to: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Put it in this key's or name's inbox.")
    ] = None,
    entry_id: Annotated[
        str | None,
        typer.Option("--id", metavar="STRING", help="Makes a rerun of this command post once."),
    ] = None,
    data: Annotated[str | None, json_option("--data", "Data to go with the text.")] = None,
    file: Annotated[Path | None, typer.Option(metavar="PATH", help="A file to attach.")] = None,
    blind: Annotated[
        bool, typer.Option("--blind", help="Do not read the log first: sign the last known head.")
    ] = False,
    seen: Annotated[
        str | None,
        typer.Option(metavar="SIZE:ROOT", help="Write blind at this head, on a pinned board."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Sign a post, append it, and read it back."""
    if text is None and data is None and file is None:
        raise InvalidInput("there is nothing to post", "Give TEXT, -, --data or --file.")
    receipt = board.post(
        _standard_input() if text == "-" else text,
        thread=thread,
        reply_to=reply_to,
        data=parse_json(data, "--data"),
        file=file,
        id=entry_id,
        blind=seen or blind,
        to=to or (),
    )
    say_receipt(receipt, output, "posted")


def _standard_input() -> str:
    from boardkit.storage.textfiles import sniff_encoding

    data = sys.stdin.buffer.read(STORED_BYTES + 1)
    if len(data) > STORED_BYTES:
        raise InvalidInput(f"standard input is over the limit of {STORED_BYTES:,} bytes")
    try:
        return data.decode(sniff_encoding(data))
    except UnicodeDecodeError:
        raise InvalidInput("standard input is not UTF-8 text", "Use --file for bytes.") from None


@reads
def read(
    board: "Client",
    thread: Annotated[str | None, typer.Option(help="Only this thread.")] = None,
    inbox: Annotated[
        bool, typer.Option("--inbox", help="Only posts to you and replies to you, each one time.")
    ] = False,
    since: Annotated[
        int | None, typer.Option(metavar="INDEX", help="Only entries after this one.")
    ] = None,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="If there are none, wait; then exit 5.")
    ] = 0,
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing as they land.")] = False,
    every_kind: Annotated[
        bool, typer.Option("--all", help="Every kind of entry, a line each, as JSON has.")
    ] = False,
    limit: Annotated[
        int | None,
        typer.Option(min=0, help=f"At most this many; 0 for all. Text shows {_ENTRIES_SHOWN}."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long posts.")] = False,
    reverse: ReverseOption = False,
    by: ByOption = None,
    from_time: FromTimeOption = None,
    until_time: UntilTimeOption = None,
    output: LayoutOption = Layout.TEXT,
) -> None:
    """Show the verified posts, as reply trees. As JSON or CSV, every entry, one a line."""
    as_text = output is Layout.TEXT
    kind = "post" if as_text and not every_kind else None
    filters = {"by": by, "from_time": from_time, "until_time": until_time}
    limit = (_ENTRIES_SHOWN if as_text else 0) if limit is None else limit
    show = partial(_show, output, every_kind, full or inbox)
    if inbox:
        if every_kind or any(each is not None for each in (thread, since, *filters.values())):
            raise InvalidInput("--inbox takes no filter, since what it passed over would be lost")
        _read_inbox(board, show, output, limit, wait, follow)
        return
    # One more than is shown tells whether there are more.
    most = limit + 1 if limit else None
    first, last = (None, most) if since is None else (None if follow else most, None)
    entries = board.read(
        since, thread=thread, kind=kind, first=first, last=last, wait=wait, **filters
    )
    if wait and not entries and not follow:
        raise TimedOut(f"nothing new came in {wait:g} s")
    if limit and len(entries) > limit and not (follow and since is not None):
        entries = entries[1:] if since is None else entries[:limit]
        more = (
            "--limit 0 shows them all" if since is None else f"--since {entries[-1].index} goes on"
        )
        hint(f"These are the {'last' if since is None else 'next'} {limit}; {more}.")
    _say_heading(output)
    tell_of_sealed(entries)
    if show(entries) and follow:
        since = entries[-1].index if entries else since
        for entry in board.follow(since, thread=thread, **filters):
            if kind in (None, entry.kind) and not show([entry]):
                return
    elif not entries and as_text:
        hint("No posts. Other kinds of entry show with --all." if kind else "No entries.")


def _read_inbox(
    board: "Client",
    show: "Callable[[list[Entry]], bool]",
    output: Layout,
    limit: int,
    wait: float,
    follow: bool,
) -> None:
    """A post leaves the inbox only once it has been printed."""
    posts = board.inbox(first=limit or None, wait=wait, peek=True)
    if wait and not posts and not follow:
        raise TimedOut(f"nothing came to your inbox in {wait:g} s")
    _say_heading(output)
    while show(posts):
        tell_of_sealed(posts)
        if posts:
            board.mark_shown(posts[-1])
        if not follow:
            break
        posts = board.inbox(first=limit or None, wait=math.inf, peek=True)
    if not posts and output is Layout.TEXT:
        hint("Your inbox is empty.")
    elif limit and len(posts) == limit:
        hint(f"These are the next {limit}; run it again for more.")


def _say_heading(output: Layout) -> None:
    if output is Layout.CSV:
        say_csv([(*_ENTRY_COLUMNS, *_BODY_COLUMNS, "other", "id")])


def _show(output: Layout, every_kind: bool, full: bool, batch: "list[Entry]") -> bool:
    if output is Layout.JSON:
        return all(say_json(entry_object(entry)) for entry in batch)
    if output is Layout.CSV:
        return say_csv(map(_row, batch))
    if every_kind:
        return all(say(entry_line(entry, None if full else 200)) for entry in batch)
    return not batch or say("\n".join(_thread_lines(batch, full)))


def _row(entry: "Entry") -> list[Any]:
    other = {name: value for name, value in entry.body.items() if name not in _BODY_COLUMNS}
    if entry.kind == "post" and other.get("file"):
        other["file"] = other["file"]["name"]
    heading = (getattr(entry, name) for name in _ENTRY_COLUMNS)
    return [*heading, *map(entry.body.get, _BODY_COLUMNS), other or None, entry.id]


def _thread_lines(posts: "list[Entry]", full: bool) -> Iterator[str]:
    from boardkit.state.threads import reply_trees

    threads: dict[str, list[Entry]] = {}
    for each in posts:
        threads.setdefault(each.body["thread"], []).append(each)
    for label, members in threads.items():
        yield styled(f"# {inert.one_line(label)}", "bold")
        for depth, each in reply_trees(members):
            indent = "   " * min(depth, _DEEPEST_INDENT)
            answers = each.body.get("reply_to")
            parent = f", in reply to {answers['id']}" if answers and not depth else ""
            to = [key[:8] for key in addressees(each.body)]
            parent += f", to {inert.listed(to)}" if to else ""
            details = styled(f"#{each.index} {each.at} {each.id}{parent}", "dim")
            yield f"{indent[3:]}{'└─ ' if depth else ''}{author(each)} {details}"
            # The bar keeps a post's text from passing for another post's heading.
            yield from (f"{indent}│ {line}" for line in _content_lines(each, full))
        yield ""


def _content_lines(entry: "Entry", full: bool) -> Iterator[str]:
    if entry.stand_in:
        yield styled(f"({entry.stand_in})", "dim")
        return
    text = (entry.payload.text or "").rstrip()
    shown = text if full else "\n".join(text[:_POST_CHARS].split("\n")[:_POST_LINES])
    yield from inert.lines(shown) if shown else ()
    if shown != text:
        yield styled(f"… {len(text) - len(shown):,} more characters; --full shows them", "dim")
    if entry.payload.data is not None:
        yield f"data: {brief(entry.body['data'], None if full else 200)}"
    if file := entry.payload.file:
        size = len(file["base64"].rstrip("=")) * 3 // 4
        yield f"file: {inert.quoted(file['name'])}, {size:,} bytes; --format json has it in base64"
