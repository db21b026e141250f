"""Rows as CSV in which no cell becomes a formula, and nothing acts on a terminal."""

import csv
import io
import json
import re
from collections.abc import Iterable

from boardkit.format.inert import one_line

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*+[-=+@\uff0d\uff1d\uff0b\uff20])')


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """A line for each row. None is an empty cell, and all else but a string is JSON."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return text if isinstance(value, int | float) else _FORMULA.sub("'", text)
