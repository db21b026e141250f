"""What each kind of entry needs: a scope, and fields (the table of the format's section 3)."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from boardkit.format.bodies import Body, MalformedBody
from boardkit.format.frames import KEY, NAME, UUID
from boardkit.limits import DURATION_SECONDS, LABEL_CHARS

SCOPES = ("post", "task", "work", "admin")
#: It counts on a private board alone.
READ = "read"
SAFETIES = ("once", "idempotent", "checkpointed")
OUTCOMES = ("requeue", "done", "cancel")
EVERYONE = "*"
RECEIPT_KINDS = ("done", "fail")
ENDING_KINDS = (*RECEIPT_KINDS, "release")
TASK_KINDS = frozenset({"task", "claim", "renew", "steal", "resolve", *ENDING_KINDS})
_LARGEST_INTEGER = 2**53 - 1


class Form(NamedTuple):
    fits: Callable[[Any], object]
    wording: str


class Kind(NamedTuple):
    #: None means that any scope will do.
    scope: str | None
    required: dict[str, Form]
    optional: dict[str, Form]


def _matching(pattern: re.Pattern[str], wording: str) -> Form:
    return Form(lambda value: isinstance(value, str) and pattern.fullmatch(value), wording)


def _one_of(*choices: str) -> Form:
    return Form(lambda value: value in choices, "one of " + ", ".join(choices))


def _integer(least: int, most: int = _LARGEST_INTEGER) -> Form:
    return Form(
        lambda value: type(value) is int and least <= value <= most,
        f"an integer from {least} to {most}",
    )


def _list_of(item: Form) -> Form:
    return Form(
        lambda value: isinstance(value, list) and all(map(item.fits, value)),
        f"a list, each item {item.wording}",
    )


def _object_with(**members: Form) -> Form:
    return Form(
        lambda value: (
            isinstance(value, dict)
            and all(form.fits(value.get(name)) for name, form in members.items())
        ),
        "an object with " + " and ".join(members),
    )


_STRING = Form(lambda value: isinstance(value, str), "a string")
_BOOLEAN = Form(lambda value: isinstance(value, bool), "true or false")
_LABEL = Form(
    lambda value: isinstance(value, str) and 1 <= len(value) <= LABEL_CHARS,
    f"a string of 1 to {LABEL_CHARS} characters",
)
_KEY = _matching(KEY, "a key in 64 hex digits")
_GRANTEE = Form(lambda value: value == EVERYONE or _KEY.fits(value), _KEY.wording + ", or *")
_UUID = _matching(UUID, "a UUID in lower case")
_NAME = _matching(NAME, "1 to 32 ASCII letters, digits, dots, dashes and underscores")

# Fields that may hold anything, such as `data` and `result`, need no row.
KINDS: dict[str, Kind] = {
    "open": Kind(None, {"access": _one_of("public", "members", "private")}, {"title": _STRING}),
    "grant": Kind("admin", {"key": _GRANTEE, "scopes": _list_of(_STRING)}, {"name": _NAME}),
    "post": Kind(
        "post",
        {"thread": _LABEL},
        {
            "reply_to": _object_with(key=_KEY, id=_UUID),
            "text": _STRING,
            "file": _object_with(name=_STRING, base64=_STRING),
        },
    ),
    "task": Kind(
        "task",
        {"task": _LABEL},
        {
            "safety": _one_of(*SAFETIES),
            "for": _KEY,
            "after": _list_of(_LABEL),
            "needs": _list_of(_LABEL),
            "priority": _integer(-1000, 1000),
            "max_attempts": _integer(1, 1000),
            "cooldown": _integer(0, DURATION_SECONDS),
        },
    ),
    "claim": Kind(
        "work", {"task": _LABEL, "attempt": _integer(1), "lease": _integer(1, DURATION_SECONDS)}, {}
    ),
    "renew": Kind("work", {"task": _LABEL, "claim": _UUID}, {}),
    "done": Kind("work", {"task": _LABEL}, {"claim": _UUID}),
    "fail": Kind("work", {"task": _LABEL}, {"claim": _UUID, "error": _STRING, "final": _BOOLEAN}),
    "release": Kind("work", {"task": _LABEL, "claim": _UUID}, {"to": _KEY}),
    "steal": Kind("work", {"task": _LABEL, "from": _KEY}, {}),
    "resolve": Kind(
        "admin",
        {"task": _LABEL, "attempt": _integer(0), "outcome": _one_of(*OUTCOMES)},
        {"to": _KEY, "reason": _STRING},
    ),
}
_ANY_OTHER = Kind(None, {}, {})
# The same table as flat rows, since every entry goes through it.
_FIELDS = {
    kind: [(name, name in required, *form) for name, form in (required | optional).items()]
    for kind, (_, required, optional) in KINDS.items()
}


def scope_needed(kind: str) -> str | None:
    return KINDS.get(kind, _ANY_OTHER).scope


def check_fields(kind: str, body: Body) -> None:
    for name, is_required, fits, wording in _FIELDS.get(kind, ()):
        value = body.get(name)
        if (value is not None or is_required) and not fits(value):
            raise MalformedBody(f"needs `{name}` to be {wording}")
