"""What users put in an entry, as against the fields that the rules read.

Every input, result, error and post is read through `payload_of`, and every value that a user's
function gives is written through `storable`.
"""

from typing import Any, NamedTuple

from boardkit.errors import InvalidInput
from boardkit.format.bodies import Body


class Payload(NamedTuple):
    input: Any = None
    checkpoint: Any = None
    result: Any = None
    #: Why a `done` has no result, though its work gave one.
    result_error: str | None = None
    error: str | None = None
    reason: str | None = None
    text: str | None = None
    data: Any = None
    file: dict[str, str] | None = None


#: For each kind: its fields, each with the form that it must have to count.
_FIELDS: dict[str, dict[str, type]] = {
    "post": {"text": str, "data": object, "file": dict},
    "task": {"input": object},
    "renew": {"checkpoint": object},
    "release": {"checkpoint": object},
    "done": {"result": object, "result_error": str},
    "fail": {"result": object, "error": str},
    "resolve": {"result": object, "reason": str},
    "approval": {"reason": str},
}


def payload_of(kind: str, body: Body) -> Payload:
    forms = _FIELDS.get(kind, {})
    return Payload(**{n: body[n] for n in forms if n in body and isinstance(body[n], forms[n])})


def storable(value: Any, what: str, advice: str = "", *, comparable: bool = True) -> Any:
    """The value as JSON that an entry can hold, or an error that names it as `what`."""
    # A reader needs neither, and they are slow to import.
    from boardkit.format.values import to_json
    from boardkit.format.writer import draft

    try:
        return draft("x-value", "", {"": to_json(value, comparable=comparable)}).body.get("")
    except (TypeError, ValueError, RecursionError) as fault:
        why = fault.message.rpartition("its body ")[2] if isinstance(fault, InvalidInput) else fault
        raise InvalidInput(f"{what} cannot be stored: {why}", advice) from None
