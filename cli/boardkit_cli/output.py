"""Results go to standard output; progress and hints go to standard error.

Nothing here reads markup. Pass board text through `boardkit.format.inert` first.
"""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal

from boardkit.errors import BoardkitError
from boardkit.format import inert
from boardkit.format.inert import one_line
from boardkit.format.payloads import SEALED, Sealed
from boardkit_cli.options import Format

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]
_SGR = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "33", "cyan": "36"}

if TYPE_CHECKING:
    from boardkit import Entry, Receipt


def styled(text: str, style: Style) -> str:
    """`text` in colour, if standard output is a terminal that wants it."""
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return f"\x1b[{_SGR[style]}m{text}\x1b[0m" if wanted else text


def say(text: str = "") -> bool:
    """Returns False if nobody is reading any more. The command's own exit code still stands."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        abandon_stdout()
        hint("boardkit: standard output was closed, so the rest of it is left out")
        return False
    return True


def say_claim(text: str) -> None:
    """A claim that nobody hears of must be handed back, which the error brings about."""
    if sys.__stdout__ is None or not say(text):
        raise BoardkitError("the claim could not be printed, so it is handed back")


def abandon_stdout() -> None:
    """Python flushes again on the way out, which would fail the same way."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say_json(value: object) -> bool:
    return say(inert.as_json(value))


def say_either(output: Format, value: object, text: str) -> None:
    say(inert.as_json(value) if output is Format.JSON else text)


def hint(text: str) -> None:
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def say_receipt(receipt: "Receipt", output: Format, deed: str) -> None:
    place = "" if receipt.index is None else f" #{receipt.index}"
    say_either(output, asdict(receipt), f"{deed}: entry{place} {receipt.id}")


def say_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The cells must be inert already."""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    first, *rest = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (heading, *rows))
    say("\n".join([styled(first, "bold"), *rest]))


def brief(value: Any, width: int | None = 200) -> str:
    return (
        str(value)
        if isinstance(value, Sealed)
        else one_line(json.dumps(value, ensure_ascii=False), width)
    )


def author(entry: "Entry") -> str:
    return f"{styled(entry.name, 'cyan')} ({entry.key[:8]})"


def entry_line(entry: "Entry", width: int | None = 200) -> str:
    from boardkit.state.why import need_in_words

    void, body = styled(f" ({entry.remark})", "dim") if entry.remark else "", entry.body
    if entry.kind == "task" and body.get("needs"):
        body = body | {"needs": [need_in_words(each).strip("'") for each in body["needs"]]}
    return f"#{entry.index} {entry.at} {author(entry)} {entry.kind}{void} {brief(body, width)}"


def entry_object(entry: "Entry") -> dict[str, Any]:
    fields = ("index", "kind", "id", "key", "name", "at", "body", "seen", "effective")
    sealed = {"sealed": entry.sealed} if entry.sealed else {}
    return {name: getattr(entry, name) for name in fields} | sealed


def tell_of_sealed(entries: Iterable["Entry"]) -> None:
    """Why any of them could not be opened. Erasing speaks for itself."""
    reasons = Counter(each.sealed for each in entries if each.stand_in == SEALED)
    for why, count in reasons.most_common(3):
        hint(f"boardkit: {count:,} of these stay sealed: {one_line(str(why))}")
