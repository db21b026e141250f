"""`status`."""

import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boardkit.errors import BoardMissing, BoardUnreachable
from boardkit.format.inert import as_json, one_line, quoted
from boardkit.format.times import age
from boardkit.views.tasks import headline, remedy_lines, task_object
from boardkit_cli.connecting import reads
from boardkit_cli.options import Format, FormatOption
from boardkit_cli.output import hint, say, styled

if TYPE_CHECKING:
    from boardkit import Client
    from boardkit.sync.read.surroundings import Surroundings
    from boardkit.sync.standings import Status

_STUCK_SHOWN = 5
# A lease runs out with no news from the board, so a watch also looks this often.
_WATCH_SECONDS = 5.0
_REST_SECONDS = 0.5
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


@reads
def status(
    board: "Client",
    limit: Annotated[
        int | None,
        typer.Option(min=0, help=f"So many stuck tasks; 0 for all. Text shows {_STUCK_SHOWN}."),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Show it again as it changes.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Count the tasks, and show each that needs a person, with the command that frees it."""
    as_text = output is Format.TEXT
    most = _STUCK_SHOWN if limit is None and as_text else limit or None
    redraws = watch and as_text and sys.stdout.isatty()
    found, shown = board.status(limit=most), None
    while True:
        reasons = [(count, each.why.code) for count, each in found.others]
        gist = (found.head, found.stuck_counts, reasons, found.surroundings)
        if redraws or gist != shown:
            text = "\n".join(_lines(found, board.url)) if as_text else _json(found, board.url)
            if not (say(_CLEAR_SCREEN * redraws + text) and watch):
                return
            shown = gist
        found = _next_status(board, found, most)


def _next_status(board: "Client", last: "Status", most: int | None) -> "Status":
    """After news, or a few seconds. It waits out an outage."""
    while True:
        time.sleep(_REST_SECONDS)
        try:
            board.read(last.head.size - 1, first=1, wait=_WATCH_SECONDS)
            return board.status(limit=most)
        except BoardMissing:
            raise
        except BoardUnreachable as trouble:
            hint(f"boardkit: what is shown may be out of date: {one_line(trouble.message)}")


def _json(found: "Status", url: str) -> str:
    fields: dict[str, Any] = {
        "url": url,
        "head": asdict(found.head),
        "counts": found.counts,
        "stuck_counts": found.stuck_counts,
        "stuck": [task_object(each, url) for each in found.stuck],
        "others": [
            {"reason": each.why.code, "count": count, "oldest": task_object(each, url)}
            for count, each in found.others
        ],
    }
    return as_json(fields | asdict(found.surroundings))


def _lines(found: "Status", url: str) -> Iterator[str]:
    yield f"board  {one_line(url)}"
    yield from _surroundings(found.surroundings)
    yield f"tasks  {_tally(found.counts)}"
    for count, each in found.others:
        which = "the oldest is " if count > 1 else ""
        example = f"{which}{quoted(each.task.label)}, for {age(each.age_ms)}"
        detail = "" if each.why.text == each.why.code else f": {each.why.text}"
        yield f"       {count:,} {each.why.code}; {example}{detail}"
    yield f"stuck  {_tally(found.stuck_counts) or 'none'}"
    for each in found.stuck:
        yield ""
        label = styled(quoted(each.task.label, 200), "bold")
        yield f"{label}, for {age(each.age_ms)}: {headline(each)}"
        yield from (f"  {line}" for line in remedy_lines(each, url))
    if more := sum(found.stuck_counts.values()) - len(found.stuck):
        yield f"\n{more:,} more are stuck; --limit 0 shows them all."


def _surroundings(around: "Surroundings") -> Iterator[str]:
    if around.places:
        moves = len(around.places) - 1
        yield f"place  {one_line(around.places[-1])}, after {moves:,} move{'s' * (moves > 1)}"
    yield from (f"guard  {one_line(each)}" for each in around.guards)
    if around.guards:
        yield f"       a start needs {around.quorum} of {len(around.guards)}"
    yield from (f"{styled('note', 'yellow')}   {one_line(each)}" for each in around.warnings)
    yield from (f"{styled('fault', 'red')}  {one_line(each)}" for each in around.problems)


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
