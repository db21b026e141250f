"""What users put in an entry, as against the fields that the rules read.

Every input, result, error and post is read through `payload_of`, and every value that a user's
function gives is written through `storable`, `results.py` or `calls.py`. On a private board these
are the fields that `sealing.py` puts in a box.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from boardkit.errors import InvalidInput
from boardkit.format.bodies import Body


class Payload(NamedTuple):
    input: Any = None
    checkpoint: Any = None
    result: Any = None
    #: Why a `done` has no result, though its work gave one.
    result_error: str | None = None
    #: What must be mended in the result, as `results.py` says.
    result_form: Body | None = None
    error: str | None = None
    #: The error's class and its bases, nearest first.
    error_types: list[Any] | None = None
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
    "done": {"result": object, "result_error": str, "result_form": dict},
    "fail": {"result": object, "error": str, "error_types": list},
    "resolve": {"result": object, "result_form": dict, "reason": str},
    "approval": {"reason": str},
}


#: The format's private fields. Those of an `x-…` entry are all but `sealed`.
_PRIVATE = {
    "post": ("text", "data", "file"),
    "task": ("input",),
    **dict.fromkeys(("renew", "release"), ("checkpoint",)),
    **dict.fromkeys(("done", "fail", "resolve"), ("result", "error", "error_types", "reason")),
    "approval": ("reason",),
}
#: Fields of our own that would tell of a private one, so they go in its box.
_TELLING = {
    "task": ("classes",),
    **dict.fromkeys(("done", "fail", "resolve"), ("result_form", "result_error")),
}
#: What a box that does not open is taken to hide.
_HIDDEN = {
    "post": "text",
    "task": "input",
    "renew": "checkpoint",
    "release": "checkpoint",
    "done": "result",
    "fail": "error",
    "resolve": "reason",
    "approval": "reason",
}


class Sealed(str):
    """In place of a value that cannot be read: the word "sealed", or "erased"."""

    __slots__ = ()


SEALED, ERASED = Sealed("sealed"), Sealed("erased")


def can_be_sealed(kind: str) -> bool:
    return kind in _PRIVATE or kind.startswith("x-")


def hidden_in(kind: str) -> str:
    """For a message."""
    return _HIDDEN.get(kind, "body").replace("checkpoint", "saved progress")


def private_names(kind: str, body: Body) -> list[str]:
    """Of the fields that the body has, and that must not be in the clear on a private board."""
    if kind.startswith("x-"):
        return [name for name in body if name != "sealed"]
    return [name for name in _PRIVATE.get(kind, ()) if name in body]


def boxed_names(kind: str, body: Body) -> list[str]:
    return private_names(kind, body) + [name for name in _TELLING.get(kind, ()) if name in body]


def payload_of(kind: str, body: Body, hidden: Sealed | None = None) -> Payload:
    """`hidden` stands in for whatever the body's box holds."""
    forms = _FIELDS.get(kind, {})
    found = {n: body[n] for n in forms if n in body and isinstance(body[n], forms[n])}
    if hidden and kind in _HIDDEN:
        found[_HIDDEN[kind]] = hidden
        if kind == "resolve" and body["outcome"] == "done":
            found["result"] = hidden
    return Payload(**found)


def storable(value: Any, what: str) -> Any:
    """The value as JSON that an entry can hold, or an error that names it as `what`."""
    from boardkit.format.values import to_json  # msgspec is slow to import.

    with refusing(what):
        return as_read_back(to_json(value))


def as_read_back(json: Any) -> Any:
    from boardkit.format.writer import draft  # A reader needs no writer.

    return draft("x-value", "", {"": json}).body.get("")


@contextmanager
def refusing(what: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RecursionError) as fault:
        why = fault.message.rpartition("its body ")[2] if isinstance(fault, InvalidInput) else fault
        raise InvalidInput(f"{what} cannot be stored: {why}", advice) from None
