"""A task list that a spreadsheet saved: a row of headings, and then a task in each row."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from boardkit.errors import InvalidInput
from boardkit.format.bodies import MalformedBody
from boardkit.format.inert import quoted
from boardkit.format.kinds import KINDS
from boardkit.limits import TYPED_FILE_BYTES
from boardkit_cli.options import strict_json

#: Where it stands in the file, and a task's fields or its label.
Item = tuple[str, Any]
FIELDS = ("task", "input", *KINDS["task"].optional, "delay", "not_before", "approvers")
SEPARATORS = ",;\t|"
_LISTS = ("after", "needs", "approvers")
_INTEGERS = ("priority", "max_attempts", "cooldown")
_WHOLE_NUMBER = re.compile(r"([-+]?\d{1,18})(?:[.,]0{1,2})?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
# For people, and passed over. Any other column might be a misspelt field.
_NOTES = ("note", "notes", "remark", "remarks", "comment", "comments")
_TOTALS = ("Total", "TOTAL", "Totals", "Grand Total", "Grand total")
_MOST_TITLE_LINES = 20


def table_items(source: str, text: str) -> Iterator[Item] | None:
    """None if the text has no row of headings. A title above that row is passed over."""
    csv.field_size_limit(TYPED_FILE_BYTES)
    lines = text.split("\n", _MOST_TITLE_LINES)
    for skipped, line in enumerate(lines[:_MOST_TITLE_LINES]):
        if line.lstrip().startswith("{"):
            break
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = _names(cells)
            # By itself the word may be a label: further down a list, or as a JSON string.
            is_first = not "".join(lines[:skipped]).strip()
            is_json = line.lstrip().startswith('"') and not source.lower().endswith(".csv")
            if "task" in names and (len(names) > 1 or (is_first and not is_json)):
                return _rows(source, "\n".join(lines[skipped:]), skipped, separator)
    return None


def typed_label(place: str, text: str) -> str:
    """Two labels that only look alike would be two tasks."""
    if _CONTROL.search(text):
        raise InvalidInput(f"{place} has a control character in the label {quoted(text)}")
    return text.replace("\xa0", " ")


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def _rows(source: str, text: str, skipped: int, separator: str) -> Iterator[Item]:
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    place = f"{source}, line {skipped + 1}"
    try:
        names = _names(next(rows))
        for name in (each for each in names if each and each not in _NOTES):
            if name not in FIELDS or names.count(name) > 1:
                fault = "a second" if name in FIELDS else "the unknown"
                raise InvalidInput(
                    f"{place} has {fault} column {quoted(name)}",
                    f"Use {', '.join(FIELDS)}; or `notes`, for a column that is to be passed over.",
                )
        place = f"{source}, line {skipped + rows.line_num + 1}"
        for cells in rows:
            # Files that were joined repeat the headings.
            if "".join(cells).strip() and _names(cells) != names:
                yield place, _fields(place, names, cells)
            place = f"{source}, line {skipped + rows.line_num + 1}"
    except csv.Error as fault:
        raise InvalidInput(f"{place} is not valid CSV: {fault}", "Check its quotes.") from None


def _fields(place: str, names: list[str], cells: list[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for at, cell in enumerate(map(str.strip, cells)):
        name = names[at] if at < len(names) else ""
        if cell and not name:
            raise InvalidInput(
                f"{place} has {quoted(cell)} under no heading",
                "Put a cell that holds a comma in double quotes.",
            )
        try:
            fields |= {name: _value(place, name, cell)} if cell and name not in _NOTES else {}
        except MalformedBody as fault:
            raise InvalidInput(f"{place}: its `{name}` {fault}") from None
    if fields.get("task") in _TOTALS:
        raise InvalidInput(
            f"{place} may be a row of totals", "Remove it, or give that task another label."
        )
    return fields


def _value(place: str, name: str, cell: str) -> Any:
    if name == "task":
        return typed_label(place, cell)
    if name in ("input", *_LISTS) and cell.startswith(("{", "[")):
        return strict_json(cell)
    if name in _LISTS:
        return [
            typed_label(place, each.strip()) for each in re.split("[,;\n]", cell) if each.strip()
        ]
    if name in _INTEGERS and (number := _WHOLE_NUMBER.fullmatch(cell)):
        return int(number[1])
    if name == "input":
        with suppress(MalformedBody):
            # Only if nothing is lost: 1.10 may be a version, and 1e5 a commit.
            if str(value := strict_json(cell)) == cell or not isinstance(value, int | float):
                return value
            return value if isinstance(value, bool) else cell
    return cell.lower() if name == "safety" else cell
