"""What a later run is given for a function that has finished: its value, or its kind of error."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

from boardkit.errors import BoardkitError, ResultLost, TaskFailed
from boardkit.format.annotations import family_of, name_of
from boardkit.format.inert import one_line, quoted
from boardkit.format.payloads import Payload, Sealed
from boardkit.state.outcomes import Setback, error_for, outcome_of
from boardkit.state.state import State
from boardkit.state.tasks import Task
from boardkit.state.why import closing_entry

MOST_ERROR_TYPES = 32
_OLD_CODE = "Import its class, give the function its old annotation"


class RecordedError(TaskFailed):
    """Each has a class of its own, which also derives from the original error's."""

    text: str
    recorded: Payload

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return TaskFailed, (self.message,)


def value_of(state: State, task: Task, wanted: Any) -> Any:
    """The result of a task that is done, rebuilt by the annotation."""
    from boardkit.format.results import NotWhole, rebuilt  # msgspec is slow to import.

    json, closing = outcome_of(state, task), closing_entry(state, task)
    try:
        form = state.value_at(closing.index).result_form if closing else None
        return rebuilt(json, deepcopy(form), wanted)
    except NotWhole as fault:
        is_by_hand = closing is not None and closing.kind == "resolve"
        cure = "Let its annotation admit what was given by hand" if is_by_hand else _OLD_CODE
        raise ResultLost(
            f"task {quoted(task.label)} is done, but its result is lost to this caller: {fault}",
            f"Do not run it again. {cure}, or catch ResultLost.",
        ) from None


def error_of(state: State, label: str, setback: Setback) -> BoardkitError:
    failure, payload = error_for(state, label, setback), state.payload_at(setback.at)
    if isinstance(payload.error, Sealed):
        return failure
    # Version 0.1.0 gave the class only at the start of the text.
    names = (payload.error_types or [(payload.error or "").partition(": ")[0]])[:MOST_ERROR_TYPES]
    if setback.condition != "failed" or not all(isinstance(each, str) for each in names):
        return failure
    text = (payload.error or "").removeprefix(names[0].rpartition(".")[2]).removeprefix(": ")
    fields = {
        "text": "\n".join(map(one_line, text.split("\n"))),
        "recorded": payload,
        "message": failure.message,
        "advice": "",
        "__notes__": [failure.message],
        "__module__": "boardkit.errors",
    }
    plain: list[list[type]] = [[]] if payload.error_types else []
    for bases in (*_bases_for(names), *plain):
        with suppress(Exception):  # It cannot be derived from, or made without its constructor.
            kind: Any = type((bases or [TaskFailed])[0].__name__, (RecordedError, *bases), fields)
            error: RecordedError = kind.__new__(kind)
            BaseException.__init__(error, error.text)
            return error
    return failure


def _bases_for(names: list[str]) -> Iterator[list[type]]:
    """Among the classes that are loaded. One that a function defines may be there many times."""
    loaded: dict[str, list[type]] = {}
    for each in family_of(Exception)[1:]:
        if each.__module__.partition(".")[0] != "boardkit":
            for name in (name_of(each), each.__name__):
                loaded.setdefault(name, []).insert(0, each)
    for name in names:
        # A generator, as each of our flows is, cannot raise `StopIteration`.
        kinds = loaded.get(name)
        if kinds and not issubclass(kinds[0], StopIteration):
            yield from (kinds, kinds[:1])
