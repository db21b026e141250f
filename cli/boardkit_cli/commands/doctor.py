"""`doctor`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from boardkit.format.inert import one_line
from boardkit_cli.connecting import writes
from boardkit_cli.exits import Exit
from boardkit_cli.options import Format, FormatOption
from boardkit_cli.output import say, say_json, styled

if TYPE_CHECKING:
    from boardkit import Client
    from boardkit.sync.doctor import Diagnosis, Probes


@writes
def doctor(
    board: "Client",
    write: Annotated[
        bool,
        typer.Option(
            "--write", help="Also probe the cap, deduplication and mangling. The probes stay there."
        ),
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Say what kind of board this is, whether it works, and what your key may do."""
    from boardkit.client.base import connection_of
    from boardkit.sync.doctor import examine

    connection = connection_of(board)
    found, probes = connection.run(examine(connection.session, write))
    problems = found.problems + (probes.problems if probes else [])
    if output is Format.JSON:
        probed = probes and {k: v for k, v in asdict(probes).items() if k != "problems"}
        verdict = {"schema": 1, "ok": not problems}
        say_json(verdict | asdict(found) | {"problems": problems, "probes": probed})
    else:
        rows = [*_facts(found), *(_probed(probes) if probes else ())]
        rows += [("Probes", "not finished")] if write and not probes else []
        rows += [("Note", remark) for remark in found.remarks]
        say("\n".join(f"{name:10}{one_line(value)}" for name, value in rows))
        for problem in problems:
            say(f"{styled('Problem', 'red')}   {one_line(problem)}")
    if problems:
        raise typer.Exit(Exit.FAILED if found.reachable else Exit.UNREACHABLE)


def _facts(found: "Diagnosis") -> Iterator[tuple[str, str]]:
    yield "Source", found.source
    traits = [
        f"cap {found.cap:,} bytes",
        "deduplicates" if found.deduplicates else "does not deduplicate",
        "can wait" if found.waits else "is polled",
    ]
    traits = ["can only be read"] if found.kind == "text" else traits
    yield "Kind", f"{found.kind} ({', '.join(traits)})" if found.reachable else found.kind
    yield "Read", f"in {found.read_seconds:.2f} s" if found.reachable else "failed"
    if found.head:
        yield "Board", f"{found.board} ({found.access})"
        yield "Head", str(found.head)
        yield "Key", f"{found.key[:8]} may {', '.join(found.scopes) or 'only read'}"
    if found.store:
        yield "Store", found.store
    for place in found.places:
        yield "Place", place
    for guard in found.guards:
        yield "Guard", guard
    if found.guards:
        yield "Quorum", f"{found.quorum} of {len(found.guards)}"
    if (offset := found.clock_offset_seconds) is not None:
        side = "ahead of" if offset > 0 else "behind"
        yield (
            "Clock",
            f"{abs(offset):,} s {side} the board's" if offset else "agrees with the board's",
        )
    waiting = ", ".join(f"{count:,} {kind}" for kind, count in found.outbox.items())
    yield "Outbox", f"{waiting}; `boardkit flush` sends what is left" if waiting else "empty"


def _probed(probes: "Probes") -> Iterator[tuple[str, str]]:
    sizes = [("keeps", probes.largest_kept), ("does not keep", probes.smallest_lost)]
    cap = ", ".join(f"{verb} an append of {size:,} bytes" for verb, size in sizes if size)
    yield "Cap", cap or "unknown"
    retries = {True: "kept once", False: "kept twice, so writers look first", None: "unknown"}
    yield "Retries", retries[probes.deduplicates]
    yield "Text", f"changes {', '.join(probes.mangles)}" if probes.mangles else "comes back as sent"
