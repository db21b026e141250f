"""Results go to standard output; progress and hints go to standard error.

Nothing here reads markup. Pass board text through `boardkit.inert` first.
"""

import os
import sys
from contextlib import suppress
from typing import Literal

from boardkit import inert

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]
_SGR = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "33", "cyan": "36"}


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


def abandon_stdout() -> None:
    """Python flushes again on the way out, which would fail the same way."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say_json(value: object) -> bool:
    return say(inert.as_json(value))


def hint(text: str) -> None:
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)
