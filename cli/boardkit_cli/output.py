"""Results go to standard output; progress and hints go to standard error.

Nothing here reads markup. Pass board text through `boardkit.inert` first.
"""

import json
import os
import sys
from typing import Literal

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]
_SGR = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "33", "cyan": "36"}


def styled(text: str, style: Style) -> str:
    """`text` in colour, if standard output is a terminal that wants it."""
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return f"\x1b[{_SGR[style]}m{text}\x1b[0m" if wanted else text


def say(text: str = "") -> None:
    print(text, flush=True)


def say_json(value: object) -> None:
    # ASCII only, so that no control or direction override reaches a terminal.
    say(json.dumps(value).replace("\x7f", "\\u007f"))


def hint(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
