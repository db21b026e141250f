"""Deadlines and backoff."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from boardkit.errors import BoardUnreachable, InvalidInput
from boardkit.sync.adapter import Service, Transient
from boardkit.sync.effects import Call, Flow, Host, Reply, Request, Sleep

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 2.0
# An address that has never answered is more likely a typing slip than an outage.
_FIRST_CONTACT_SECONDS = 2.0


def check_timeout(seconds: float) -> None:
    if not 0 < seconds < math.inf:
        raise InvalidInput("the timeout must be a positive number of seconds")


class Deadline:
    def __init__(self, host: Host, seconds: float) -> None:
        self.host = host
        self.seconds = seconds
        self._end = host.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._end - self.host.monotonic())

    def not_counting(self, flow: Flow[T]) -> Flow[T]:
        """Give back the time that a flow spends on our own work, not on waiting for the board."""
        began = self.host.monotonic()
        try:
            return (yield from flow)
        finally:
            now = self.host.monotonic()
            self._end = min(self._end + now - began, now + self.seconds)

    def restart(self) -> None:
        """There was progress, of a sort that cannot go on for ever."""
        self._end = self.host.monotonic() + self.seconds


class Backoff:
    """Jittered pauses that grow, inside a deadline."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._ceiling = _FIRST_PAUSE_SECONDS
        self.pauses = 0

    def pause(self, at_least: float | None = None) -> Flow[bool]:
        """Returns False, at once, if there would be no time left to try again."""
        seconds = (at_least or 0) + self._ceiling * (0.5 + self._deadline.host.random() / 2)
        self._ceiling = min(self._ceiling * 2, _LONGEST_PAUSE_SECONDS)
        self.pauses += 1
        if seconds >= self._deadline.left:
            return False
        yield Sleep(seconds)
        return True


def bounded(
    board: Service, flow: Flow[T], deadline: Deadline, idle_seconds: float | None = None
) -> Flow[T]:
    """Run an adapter's flow, holding each of its requests and pauses to the deadline."""
    # One silent connection must not use up the time for the retries.
    idle_seconds = idle_seconds or min(max(deadline.seconds / 3, 1.0), 30.0)
    result: Any = None
    error: Exception | None = None
    try:
        while True:
            effect = flow.throw(error) if error else flow.send(result)
            if deadline.left <= (effect.seconds if isinstance(effect, Sleep) else 0):
                raise Transient("there was no answer in time")
            if isinstance(effect, Request):
                effect.total_seconds, effect.idle_seconds = deadline.left, idle_seconds
            elif isinstance(effect, Call):
                effect.seconds = deadline.left
            try:
                result, error = (yield effect), None
            except Exception as raised:
                result, error = None, raised
            if isinstance(result, Reply):
                board.has_answered = True
                if (theirs := result.time()) is not None:
                    # The header is cut down to a whole second.
                    board.clock_offset_seconds = deadline.host.now_ms() / 1000 - theirs - 0.5
    except StopIteration as stop:
        board.has_answered = True
        value: T = stop.value
        return value
    finally:
        flow.close()


def persistently(board: Service, attempt: Callable[[], Flow[T]], deadline: Deadline) -> Flow[T]:
    """Repeat a read, or another step that is safe to repeat, until it works or time is up."""
    backoff = Backoff(deadline)
    first_contact = Deadline(deadline.host, _FIRST_CONTACT_SECONDS)
    trouble = None
    while True:
        try:
            return (yield from bounded(board, attempt(), deadline))
        except Transient as latest:
            # A last try that only ran out of time says less than the one before it.
            trouble = trouble if trouble and not deadline.left else latest
            hopeless = trouble.no_server and not board.has_answered and not first_contact.left
            if hopeless or not (yield from backoff.pause(trouble.retry_after)):
                advice = trouble.advice or (
                    "Check the address, and that the board is up."
                    if trouble.no_server
                    else f"Try again, or allow more than {deadline.seconds:g} s with --timeout."
                )
                raise BoardUnreachable(f"cannot reach {board.shown}: {trouble}", advice) from None
