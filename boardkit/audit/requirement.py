"""A requirement: one `[[require]]` table, with its variables and patterns."""

import glob
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit.state.patterns import Pattern

_VARIABLE = re.compile(r"\{(\{[A-Za-z_][\w-]*\})\}|\{([A-Za-z_][\w-]*)\}")
_LISTS = ("by", "after", "artifacts", "command", "approved_by")


@dataclass(frozen=True, slots=True)
class Requirement:
    """What must be true of the tasks that match `task`. Each field is a setting of `[[require]]`.

    In any string, `{name}` stands for one of the policy's `variables`.
    """

    task: str
    count: int = 1
    newest: bool = False
    #: In seconds.
    max_age: float | None = None
    by: Sequence[str] | None = None
    after: Sequence[str] | None = None
    artifacts: Sequence[str] | None = None
    command: Sequence[str] | None = None
    result: Mapping[str, Any] | None = None
    approved_by: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.task, str) or not self.task:
            raise InvalidInput("a requirement needs a task", 'Give one, as in task = "build/*".')
        if type(self.count) is not int or self.count < 1:
            raise InvalidInput("count must be a whole number, 1 or more")
        if not 0 <= (self.max_age or 0) < float("inf"):
            raise InvalidInput("max-age must be a number, 0 or more")
        if isinstance(self.command, str):
            raise InvalidInput("command must be a list of arguments", 'Write ["make", "test"].')
        for name in _LISTS:
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _strings(name.replace("_", "-"), given))
        if self.result is not None:
            object.__setattr__(self, "result", _fields(self.result))


def _strings(name: str, given: Any) -> tuple[str, ...]:
    items = (given,) if isinstance(given, str) else given
    if not isinstance(items, list | tuple) or not all(isinstance(each, str) for each in items):
        raise InvalidInput(f"{name} must be a list of strings")
    if not items or (name != "command" and not all(items)):
        raise InvalidInput(f"{name} is empty, so it would check nothing", "Is a variable unset?")
    return tuple(items)


def _fields(given: Any) -> dict[str, Any]:
    try:
        fields: dict[str, Any] = json.loads(json.dumps({**given}, allow_nan=False))
    except (TypeError, ValueError, RecursionError):
        raise InvalidInput(
            "result must be a table of JSON values", "Write it as { failed = 0 }."
        ) from None
    if not fields:
        raise InvalidInput("result is empty, so it would check nothing")
    return fields


class Variables:
    """Fills in a requirement's strings. A value is always text, whatever it holds."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self.unused = set(values)

    def text(self, template: str, escape: Callable[[str], str] = str) -> str:
        return _VARIABLE.sub(lambda match: match[1] or escape(self._value(match[2])), template)

    def pattern(self, template: str) -> Pattern:
        return Pattern([self.text(part) for part in template.split("*")])

    def glob(self, template: str) -> str:
        return self.text(template, glob.escape)

    def json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(name): self.json(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.json, value))
        return self.text(value) if isinstance(value, str) else value

    def _value(self, name: str) -> str:
        value = self._values.get(name)
        if not isinstance(value, str) or not value.strip():
            fault = "is not set" if value is None else "is empty, or is not text"
            raise InvalidInput(
                f"the variable {quoted(name)} {fault}",
                f"Give --var {name}=VALUE; or write {{{{{name}}}}} if the braces are only text.",
            )
        self.unused.discard(name)
        return value
