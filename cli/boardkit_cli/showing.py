"""Receipts, entries and tables, as text and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from boardkit.inert import one_line
from boardkit_cli.options import Format
from boardkit_cli.output import say, say_json, styled

if TYPE_CHECKING:
    from boardkit import Entry, Receipt


def say_receipt(receipt: "Receipt", output: Format, deed: str) -> None:
    if output is Format.JSON:
        say_json(asdict(receipt))
    else:
        place = "" if receipt.index is None else f" #{receipt.index}"
        say(f"{deed}: entry{place} {receipt.id}")


def say_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The cells must be inert already."""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    first, *rest = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (heading, *rows))
    say("\n".join([styled(first, "bold"), *rest]))


def brief(value: Any, width: int | None = 200) -> str:
    return one_line(json.dumps(value, ensure_ascii=False), width)


def author(entry: "Entry") -> str:
    return f"{styled(entry.name, 'cyan')} ({entry.key[:8]})"


def entry_line(entry: "Entry", width: int | None = 200) -> str:
    void = "" if entry.effective else styled(" (no effect)", "dim")
    return (
        f"#{entry.index} {entry.at} {author(entry)} {entry.kind}{void} {brief(entry.body, width)}"
    )


def entry_object(entry: "Entry") -> dict[str, Any]:
    fields = ("index", "kind", "id", "key", "name", "at", "body", "seen", "effective")
    return {name: getattr(entry, name) for name in fields}
