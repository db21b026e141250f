"""`verify` and `explain`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

import typer

from boardkit.errors import InvalidInput
from boardkit.inert import quoted
from boardkit.limits import MIB
from boardkit_cli.exits import Exit
from boardkit_cli.options import Format, FormatOption, KindOption, ReverseOption, TimeoutOption
from boardkit_cli.output import say, say_json, styled


def verify(
    source: Annotated[
        str, typer.Argument(metavar="URL|PATH|-", help="The board, or a saved copy of it.")
    ],
    board: Annotated[str | None, typer.Option(metavar="ID", help="Pin the board's id.")] = None,
    now: Annotated[
        str | None, typer.Option(metavar="TIME", help="Judge leases and clocks as of this time.")
    ] = None,
    allow_noise: Annotated[
        bool, typer.Option("--allow-noise", help="Report what a stranger can cause as notes.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Show every finding.")] = False,
    reverse: ReverseOption = False,
    timeout: TimeoutOption = 60,
    kind: KindOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Check every signature and rule of a board. It needs no key, and writes nothing."""
    from boardkit.audit import verifier
    from boardkit.audit.formats.as_json import report_object
    from boardkit.audit.formats.text import report_lines

    with _progress() as progress:
        report = verifier.verify(
            sys.stdin.buffer if source == "-" else source,
            board=board,
            now=now,
            allow_noise=allow_noise,
            strict=strict,
            timeout=timeout,
            kind=kind,
            reverse=reverse,
            progress=progress,
        )
    if output is Format.JSON:
        say_json(report_object(report))
    else:
        say("\n".join(report_lines(report, styled, everything)))
    raise typer.Exit(Exit.OK if report.ok else Exit.FAILED)


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None] | None]:
    """On a terminal, a live count from the second megabyte on."""
    with ExitStack() as stack:
        shown: list[Any] = []

        def update(size: int, frames: int) -> None:
            if size < MIB:
                return
            if not shown:
                from rich.console import Console

                shown.append(stack.enter_context(Console(stderr=True).status("")))
            shown[0].update(f"Verifying: {frames:,} frames in {size / 1e6:,.0f} MB so far")

        yield update if sys.stderr.isatty() else None


def explain(
    code: Annotated[
        str | None, typer.Argument(metavar="CODE", help="A finding's code. Leave out to list all.")
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Say what a finding means, and what to do about it."""
    from difflib import get_close_matches

    from boardkit.core.catalogue import RULES

    if code is not None and code not in RULES:
        close = get_close_matches(code, RULES, 1)
        advice = f"Did you mean {close[0]}?" if close else "`boardkit explain` lists them."
        raise InvalidInput(f"{quoted(code)} is not a finding's code", advice)
    if output is Format.JSON:
        rules = {name: {"code": name} | rule._asdict() for name, rule in RULES.items()}
        say_json(rules[code] if code else list(rules.values()))
    elif code:
        severity, meaning, advice = RULES[code]
        say(f"{styled(code, 'bold')} ({severity})\n{meaning}\n→ {advice}")
    else:
        say("\n".join(f"{rule.severity:8}{name}" for name, rule in RULES.items()))


def register(app: typer.Typer) -> None:
    for command in (verify, explain):
        app.command(rich_help_panel="Auditing")(command)
