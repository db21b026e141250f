"""Exceptions, for misuse and for transport. Bad text on a board is a finding, never one of these.

BoardkitError
├── InvalidInput          the caller's mistake; nothing was sent
│   └── InvalidKey
├── Refused               the board, or the log's rules, said no
│   ├── NotPermitted
│   ├── IdConflict
│   ├── NoSuchTask
│   └── WrongBoard
├── HistoryRewritten      the board no longer extends what this client read
├── BoardUnreachable      nothing could be read or sent; no sign of tampering
│   ├── BoardMissing
│   ├── BoardBehind
│   └── LimitExceeded
├── PossiblyCommitted     out of time; the entry may be on the board
├── LeaseLost
├── FinalFailure          raised by a handler: do not retry
├── TryAgain              raised by a handler: it did nothing, so run it again later
├── TaskFailed            the task that was waited for failed, was cancelled or was denied
│   └── ResultLost
│       └── Erased
├── Unreadable            a value on a private board does not open for this key
├── InDoubt               nobody knows whether the task has run
├── TimedOut
└── StorageError          this machine's disk
"""

DOUBT_ADVICE = "Find out whether it ran, and say so with `boardkit task resolve`."


class BoardkitError(Exception):
    """Says what went wrong and, in `advice`, what to do next."""

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__(message, advice)
        self.message = message
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.message}. {self.advice}" if self.advice else self.message


class InvalidInput(BoardkitError, ValueError):
    """An argument or a file is not what it has to be. Nothing was sent."""


class InvalidKey(InvalidInput):
    """A key is missing, unreadable, locked, or not Ed25519."""


class Refused(BoardkitError):
    """The board, or the rules of the log, did not take the entry."""


class NotPermitted(Refused):
    """This key lacks the scope that the entry needs."""


class IdConflict(Refused):
    """This id, or this task label, already stands for other content."""


class NoSuchTask(Refused):
    """No task on the board has this label."""


class WrongBoard(Refused):
    """The address does not hold the board that was pinned, or holds none yet."""


class HistoryRewritten(BoardkitError):
    """The board shows a log that differs from the one this client has verified."""


class BoardUnreachable(BoardkitError):
    """The board could not be read or reached. This says nothing about its honesty."""


class BoardMissing(BoardUnreachable):
    """There is nothing at this address."""


class BoardBehind(BoardUnreachable):
    """The board keeps serving only the start of the log that this client has verified."""


class LimitExceeded(BoardUnreachable):
    """The board is past a stated limit, so there is no verdict."""


class PossiblyCommitted(BoardkitError):
    """Time ran out before the entry was read back. It may or may not be on the board."""


class LeaseLost(BoardkitError):
    """The lease no longer permits work: stop, and cause no more effects."""


class FinalFailure(BoardkitError):
    """Raise this from a handler to fail its task for good, with no further attempt."""


class TryAgain(BoardkitError):
    """Raise this to say that the work did nothing. It runs again `after` so many seconds."""

    def __init__(self, after: float) -> None:
        if not (isinstance(after, int | float) and 0 <= after < float("inf")):
            raise InvalidInput("TryAgain takes a number of seconds, from 0 up")
        super().__init__(f"try again after {after:g} s")
        self.after, self.args = after, (after,)


class TaskFailed(BoardkitError):
    """The task that was waited for has failed, or was cancelled."""


class ResultLost(TaskFailed):
    """The task is done, and must not run again, but its result could not be stored."""


class Erased(ResultLost):
    """An admin has erased the value from the board's store."""


class Unreadable(BoardkitError):
    """A value on a private board does not open for this key. It may for another."""


class InDoubt(BoardkitError):
    """A `once` task may have run. Somebody has to find out, and resolve it."""


class TimedOut(BoardkitError, TimeoutError):
    """What was waited for did not happen in time."""

    #: Whether it is a `once` call that another caller is still running.
    is_under_way = False


class StorageError(BoardkitError):
    """A local file could not be read or written."""
