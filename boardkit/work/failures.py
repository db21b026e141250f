"""What a `fail` says of an error: its words, without secrets, and its kind."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from traceback import walk_tb
from types import FrameType
from typing import Any
from urllib.parse import quote, quote_plus

from boardkit.errors import (
    FinalFailure,
    InDoubt,
    LeaseLost,
    PossiblyCommitted,
    TaskFailed,
    TimedOut,
    TryAgain,
)
from boardkit.format.annotations import name_of
from boardkit.format.inert import quoted
from boardkit.state.recorded import MOST_ERROR_TYPES, RecordedError

logger = logging.getLogger("boardkit")

_ERROR_CHARS = 1000
_HIDDEN = "[hidden]"
_MARK = "_boardkit_hidden"
_MOST_HIDDEN = 10_000
# A shorter text is hidden only where it stands as a word.
_DISTINCT_CHARS = 6
_JOINERS = ("boardkit.client.branches", "asyncio.base_events", "concurrent.", "multiprocessing.")
# Such a piece of a value is hidden too, as when a library has shortened it.
_LONG_WORD = re.compile(r"[\w+/-]{12,}")
_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}:)(?!\d{1,5}/)\S{1,2000}(?=@)")
_QUERY = re.compile(r"(://[^\s?]{0,2000}\?|/[^\s?/]{0,200}\?(?=[^\s=]{1,200}=))[^\s'\"<>]+")


def causes_of(error: BaseException) -> list[BaseException]:
    """The error, or all that a `TaskGroup` has wrapped in it."""
    if isinstance(error, BaseExceptionGroup):
        return [cause for each in error.exceptions for cause in causes_of(each)]
    return [error]


def is_cancellation(error: BaseException) -> bool:
    return name_of(type(error)) == "asyncio.exceptions.CancelledError"


def is_cut_off(error: BaseException) -> bool:
    """Whether the work was stopped from outside, at a point that it did not choose."""
    if isinstance(error, SystemExit):  # A signal's handler is given the frame that it broke into.
        frames = (frame for frame, _ in walk_tb(error.__traceback__))
        return any(
            isinstance(v, FrameType) and v is f.f_back for f in frames for v in f.f_locals.values()
        )
    return isinstance(error, LeaseLost | KeyboardInterrupt) or is_cancellation(error)


def leaves_doubt(error: BaseException) -> bool:
    """Whether the work was cut off, or called other work whose outcome nobody knows."""
    is_unknown = isinstance(error, InDoubt | PossiblyCommitted)
    return is_unknown or is_cut_off(error) or (isinstance(error, TimedOut) and error.is_under_way)


def is_from_a_child(error: BaseException) -> bool:
    """Whether it has come out of another task or thread, whose siblings may have done something."""
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    return any(str(each.f_globals.get("__name__")).startswith(_JOINERS) for each in frames)


def error_types(error: BaseException) -> list[str] | None:
    if isinstance(error, RecordedError):
        return error.recorded.error_types
    bases = (each for each in type(error).__mro__ if issubclass(each, BaseException))
    return list(map(name_of, islice(bases, MOST_ERROR_TYPES)))


def describe_error(error: BaseException, hidden: Iterable[Any] = ()) -> str:
    """From here on, every description of this error leaves out the `hidden` values."""

    def in_words(cause: BaseException) -> str:
        with suppress(BaseException):  # Its own __str__ may raise anything.
            if isinstance(cause, FinalFailure | RecordedError):
                return str(cause.message)
            return f"{type(cause).__name__}: {cause}".removesuffix(": ")
        return type(cause).__name__

    causes, texts = causes_of(error), texts_in(hidden)
    for each in causes:
        texts |= {text for cause in _chain(each) for text in vars(cause).get(_MARK, ())}
    for each in causes if texts else ():
        vars(each)[_MARK] = _Unshown(texts)
    text = without_secrets("; ".join(dict.fromkeys(map(in_words, causes))), texts)
    return text[:_ERROR_CHARS].encode(errors="backslashreplace").decode()


class _Unshown(frozenset[str]):
    def __repr__(self) -> str:
        return _HIDDEN


def without_secrets(text: str, hidden: Collection[str] = ()) -> str:
    """Nor the password and query of any URL."""
    forms = {
        form
        for each in hidden
        for form in (
            each,
            repr(each)[1:-1],
            *(f(each, errors="replace") for f in (quote, quote_plus)),
        )
        if form.strip() and form in text
    }
    patterns = (
        re.escape(each) if len(each) >= _DISTINCT_CHARS else rf"(?<!\w){re.escape(each)}(?!\w)"
        for each in sorted(forms, key=len, reverse=True)
    )
    text = re.sub("|".join(patterns), _HIDDEN, text) if forms else text
    whole = "\n".join(hidden)
    text = _LONG_WORD.sub(lambda word: _HIDDEN if word[0] in whole else word[0], text)
    return _QUERY.sub(rf"\1{_HIDDEN}", _PASSWORD.sub(rf"\1{_HIDDEN}", text))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(100):  # It can be a circle.
        if error is not None:
            yield from causes_of(error)
            error = error.__context__ if error.__cause__ is None else error.__cause__


def texts_in(hidden: Iterable[Any]) -> set[str]:
    return set(islice(_texts_in(list(hidden), 16), _MOST_HIDDEN))


def _texts_in(value: Any, depth: int) -> Iterator[str]:
    """Any object's own fields count too, but not the whole program that it may lead to."""
    if isinstance(value, bool | None) or depth < 0 or (type(value) is list and not value):
        return
    from boardkit.format.values import is_secret, parts_of

    with suppress(Exception):  # The value's own code may raise anything.
        value = value.get_secret_value() if is_secret(value) else value
        parts = value if isinstance(value, set | frozenset) else parts_of(value)
        if parts is None:
            is_bytes = isinstance(value, bytes)
            yield from (
                (value.decode(errors="replace"), str(value)[2:-1]) if is_bytes else [str(value)]
            )
            parts, depth = getattr(value, "__dict__", {}), min(depth, 2)
        for each in list(parts.values() if isinstance(parts, dict) else parts):
            yield from _texts_in(each, depth - 1)


def log_failure(label: str, error: BaseException, is_private: bool) -> None:
    if is_private:
        logger.warning("task %s raised an error, which `boardkit task show` gives", quoted(label))
        return
    is_expected = isinstance(error, LeaseLost | FinalFailure | TaskFailed | TryAgain)
    trace = None if is_expected else (type(error), error, error.__traceback__)
    with suppress(Exception, SystemExit):  # Printing it runs its own code.
        logger.warning("task %s: %s", quoted(label), describe_error(error), exc_info=trace)
