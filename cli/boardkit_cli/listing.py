"""What `read` and `task list` share: their filters, and CSV."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

import typer

from boardkit_cli.output import say


class Layout(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


LayoutOption = Annotated[
    Layout, typer.Option("--format", help="For people, for programs, or for a spreadsheet.")
]
ByOption = Annotated[
    str | None, typer.Option(metavar="KEY", help="Only what this key, or granted name, did.")
]
FromTimeOption = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Only from then on, as in 2026-12-25T07:45. UTC by default."),
]
UntilTimeOption = Annotated[str | None, typer.Option(metavar="TIME", help="Only before then.")]


def say_csv(rows: Iterable[Iterable[object]]) -> bool:
    from boardkit.views.spreadsheet import csv_text

    text = csv_text(rows)
    return not text or say(text.removesuffix("\n"))
