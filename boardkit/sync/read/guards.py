"""A board's guards as other followers, and the starts that they show (format, section 8)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar, cast

from boardkit.errors import BoardkitError
from boardkit.state.entries import Entry
from boardkit.state.state import State
from boardkit.state.terms import claims_in
from boardkit.sync.effects import Await, Flow, Signal, Spawn
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.read.follower import Follower
from boardkit.sync.retries import Deadline

F = TypeVar("F", bound=Follower)

# Once a quorum has answered, the others get this much longer, and time to settle.
_STRAGGLER_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class SeenStart:
    guard: Follower
    entry: Entry

    @property
    def claim(self) -> str:
        return str(self.entry.body["claim"])

    def __str__(self) -> str:
        starter = self.guard.replica.who(self.entry.key)
        return (
            f"{starter} started it at {self.entry.at}, as the guard {self.guard.home.shown} shows"
        )


class Trouble(NamedTuple):
    guard: str
    message: str

    def __str__(self) -> str:
        return f"{self.guard} ({self.message})"


@dataclass(slots=True)
class Answers(Generic[F]):
    """What has come of asking the guards, so far."""

    waiting: int = 0
    worked: list[F] = field(default_factory=list)
    #: Why each of the others failed, by its address.
    troubles: dict[str, Trouble] = field(default_factory=dict)
    changed: Signal = field(default_factory=Signal)


def guard_at(follower: F, address: str) -> F:
    if address not in follower.guards:
        follower.places.check_named(address, follower.places.at(follower.replica.route.first))
        follower.guards[address] = cast(F, follower.connect(address))
    return follower.guards[address]


def ask_guards(follower: F, ask: Callable[[F], Flow[Any]]) -> Flow[Answers[F]]:
    """Side by side. It returns at once, and the answers come in as they come."""
    addresses = follower.replica.opening.guards
    answers = Answers[F](len(addresses))

    def one(address: str) -> Flow[None]:
        shown = f"board {address[-32:]}"
        try:
            guard = guard_at(follower, address)
            shown = guard.home.shown
            yield from ask(guard)
            answers.worked.append(guard)
        except BoardkitError as trouble:
            answers.troubles[address] = Trouble(shown, trouble.message)
        finally:
            answers.waiting -= 1
            answers.changed.fire()

    for address in addresses:
        yield Spawn(one(address))
    return answers


def ask_every_guard(follower: F, ask: Callable[[F], Flow[Any]]) -> Flow[Answers[F]]:
    answers = yield from ask_guards(follower, ask)
    while answers.waiting:
        yield Await(answers.changed, math.inf)
    return answers


def read_guards(follower: F) -> Flow[Answers[F]]:
    """A guard that hangs is not waited for, once a quorum has been read."""
    answers = yield from ask_guards(follower, lambda guard: ready_to_read(guard, guard.deadline()))
    while answers.waiting and len(answers.worked) < follower.replica.opening.quorum:
        yield Await(answers.changed, math.inf)
    settle = max((guard.board.settle for guard in follower.guards.values()), default=0)
    patience = Deadline(follower.host, _STRAGGLER_SECONDS + settle)
    while answers.waiting and patience.left:
        yield Await(answers.changed, patience.left)
    return answers


def starts_on(follower: Follower, guard: Follower, label: str) -> Iterator[SeenStart]:
    for entry in guard.replica.history.starts(follower.board_id, label):
        yield SeenStart(guard, entry)


def unanswered_starts(
    follower: Follower, guard: Follower, label: str, own: tuple[str, str]
) -> Iterator[SeenStart]:
    """Those that have been read on one guard, apart from our `own`: a key and a claim."""
    for start in starts_on(follower, guard, label):
        claim = (start.entry.key, start.claim)
        if claim != own and not is_answered(follower.replica, *claim, label):
            yield start


def is_answered(board: State, key: str, claim: str, label: str) -> bool:
    """The three rules, on the entries about the start's task."""
    won = board.winning_claim(key, claim, label)
    won_at = won.index if won else None
    for entry in board.history.of_task(label):
        if entry.kind == "release" and (entry.key, entry.body["claim"]) == (key, claim):
            return True
        if is_requeue(entry) and (saw_it_win(entry, won_at) or is_despite(entry, claim)):
            return True
    return False


def is_requeue(entry: Entry) -> bool:
    return entry.kind == "resolve" and entry.effective and entry.body["outcome"] == "requeue"


def is_despite(resolve: Entry, claim: str) -> bool:
    return claim in claims_in(resolve.body, "despite")


def saw_it_win(requeue: Entry, won_at: int | None) -> bool:
    """An operator can splice in a requeue that was meant for another claim. Its `seen` tells."""
    return won_at is not None and requeue.agrees and requeue.seen > won_at


def survival(guards: int, quorum: int) -> str:
    lies = 2 * quorum - guards
    return (
        f"With a quorum of {quorum} of {guards}, work goes on while at most {guards - quorum} of"
        f" the guards are down. A `once` task can run twice only if the board and {lies} of the"
        " guards lie or lose text."
    )
