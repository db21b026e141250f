"""A file of tasks: JSON Lines, a JSON array, CSV, or one label a line."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from boardkit.audit.policy import parse_duration
from boardkit.errors import InvalidInput
from boardkit.format.bodies import MalformedBody
from boardkit.format.inert import quoted
from boardkit.format.kinds import check_fields
from boardkit.format.times import parse_time
from boardkit.limits import TYPED_FILE_BYTES
from boardkit.storage.textfiles import decode_text, read_text
from boardkit.work.manage import NewTask
from boardkit_cli.commands.task.task_table import FIELDS, SEPARATORS, Item, table_items, typed_label
from boardkit_cli.options import strict_json

# Around a list that was copied from a page or a chat.
_FENCE = re.compile(r"\A\s*```\w*|(?<=\n)```\s*\Z")
# A label may begin with a bracket too, as `[docs] Fix the links` does.
_ARRAY = re.compile(r'\s*\[(?:\s*["{\u201c]|[ \t]*\n|.*\]\s*\Z)')
_JSON_LINE = re.compile(r'[{\u201c]|\[\s*["{]')
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\["\\/bfnrtu])*"')
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')


def read_task_list(path: str, defaults: NewTask) -> list[NewTask]:
    """Every line is checked before any task is added."""
    source = "standard input" if path == "-" else path
    if path == "-":
        data = sys.stdin.buffer.read(TYPED_FILE_BYTES + 1)
        if len(data) > TYPED_FILE_BYTES:
            raise InvalidInput(f"{source} is over the limit of {TYPED_FILE_BYTES:,} bytes")
        text = decode_text(data, source)
    else:
        text = read_text(path, "the task list")
    # Files that were joined have a byte order mark at each seam.
    text = text.replace("\n\ufeff", "\n")
    items = list(_items(source, _FENCE.sub("", text)))
    if not items:
        raise InvalidInput(f"{source} holds no tasks")
    return [_task(place, item, defaults) for place, item in items]


def _items(source: str, text: str) -> Iterator[Item]:
    if _ARRAY.match(text):
        return ((f"{source}, item {at}", each) for at, each in enumerate(_parse(source, text), 1))
    if not text.lstrip().startswith("{") and (rows := table_items(source, text)):
        return rows
    stripped = (line.strip().strip("\ufeff") for line in text.split("\n"))
    lines = [(f"{source}, line {at}", line) for at, line in enumerate(stripped, 1) if line]
    may_be_csv = source.lower().endswith(".csv") and "\\" in text
    are_strings = not may_be_csv and all(_JSON_STRING.fullmatch(line) for _, line in lines)
    if are_strings or any(_JSON_LINE.match(line) for _, line in lines):
        return ((place, _parse(place, line)) for place, line in lines)
    return _labels(lines)


def _labels(lines: list[tuple[str, str]]) -> Iterator[Item]:
    for place, line in lines:
        # A spreadsheet pads each row to the width of the widest that was ever used.
        label = line.strip(SEPARATORS + " ")
        if label.startswith("# "):
            continue
        if "\\" in label and _JSON_STRING.fullmatch(label):
            raise InvalidInput(
                f"{place} has a backslash, which JSON and CSV would read differently",
                "For CSV, add the heading `task`. For JSON, use a .jsonl file with only strings.",
            )
        # A spreadsheet quotes only the cells that need it.
        cell = _QUOTED_CELL.fullmatch(label)
        is_parted = not cell and any(mark in label for mark in SEPARATORS)
        if label.startswith('"') and not (cell or is_parted):
            raise InvalidInput(f"{place} has quotes that end too soon, or never")
        label = cell[1].replace('""', '"').strip() if cell else label
        if label.lower() == "task" or is_parted:
            raise InvalidInput(
                f"{place} may be a label or part of a table: {quoted(line)}",
                "A table starts with a row of headings, and one of them is `task`."
                " In a list, put such a label in double quotes.",
            )
        if label:
            yield place, typed_label(place, label)


def _parse(place: str, text: str) -> Any:
    try:
        return strict_json(text)
    except MalformedBody as fault:
        curled = "Its quotes are curled. " if "\u201c" in text or "\u201d" in text else ""
        advice = curled + 'Write one object a line, such as {"task": "resize-7", "input": 7}.'
        raise InvalidInput(f"{place} {fault}", advice) from None


def _task(place: str, item: Any, defaults: NewTask) -> NewTask:
    fields = {"task": item} if isinstance(item, str) else item
    if not isinstance(fields, dict):
        raise InvalidInput(f"{place} is neither an object nor a label")
    for unknown in (name for name in fields if name not in FIELDS):
        raise InvalidInput(
            f"{place} has the unknown field {quoted(unknown)}", f"Use {', '.join(FIELDS)}."
        )
    given = {name: value for name, value in fields.items() if value is not None}
    # Here `for` may be any way of writing a key, which is checked when it is looked up.
    if isinstance(given.get("for"), str):
        given["assignee"] = given.pop("for")
    try:
        check_fields("task", given)
        return replace(defaults, **given | _terms(given))
    except MalformedBody as fault:
        raise InvalidInput(f"{place} {fault}") from None
    except InvalidInput as fault:
        raise InvalidInput(f"{place}: {fault.message}", fault.advice) from None


def _terms(given: dict[str, Any]) -> dict[str, Any]:
    """A line's own time replaces the default one, of either sort."""
    approvers = given.get("approvers", [])
    if not (isinstance(approvers, list) and all(isinstance(each, str) for each in approvers)):
        raise MalformedBody("needs `approvers` to be a list of keys or granted names")
    if "delay" in given and "not_before" in given:
        raise MalformedBody("has both `delay` and `not_before`")
    if "delay" in given:
        return {"delay": parse_duration(str(given["delay"])), "not_before": None}
    if "not_before" in given:
        parse_time(given["not_before"])
        return {"delay": None}
    return {}
