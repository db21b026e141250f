"""A board's places and guards, for `doctor` and `status`."""

from dataclasses import dataclass, field

from boardkit.errors import InvalidInput
from boardkit.format.kinds import EVERYONE
from boardkit.sync.effects import Flow
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.guards import Answers, read_guards

_NEARLY_FULL = 0.8


@dataclass(slots=True)
class Surroundings:
    """No address in it holds a secret."""

    #: Empty unless the board has moved. The present place is the last.
    places: list[str] = field(default_factory=list)
    guards: list[str] = field(default_factory=list)
    quorum: int = 0
    warnings: list[str] = field(default_factory=list)
    #: What keeps `once` tasks from starting.
    problems: list[str] = field(default_factory=list)


def surroundings(follower: Follower) -> Flow[Surroundings]:
    """For a board that has just been read."""
    route, opening = follower.replica.route, follower.replica.opening
    found = Surroundings(quorum=opening.quorum)
    if route.moves:
        earlier = [route.first, *(move.to for move in route.moves[:-1])]
        found.places = [*(_shown(follower, each) for each in earlier), follower.board.shown]
    answers = yield from read_guards(follower)
    found.guards = [_described(follower, address, answers) for address in opening.guards]
    if not opening.guards and opening.quorum:
        found.problems.append(
            "the board names its guards in a wrong form, so no `once` task starts."
        )
    elif len(answers.worked) < opening.quorum:
        found.problems.append(
            f"{len(answers.worked)} of the guards answer, and a `once` task needs {opening.quorum}."
        )
    elif down := len(opening.guards) - len(answers.worked):
        found.warnings.append(f"{down} of the {len(opening.guards)} guards cannot be read.")
    for guard in answers.worked:
        found.warnings += _missed_grants(follower, guard)
    for board in (follower.board, *(guard.board for guard in answers.worked)):
        if (board.fullness or 0) >= _NEARLY_FULL:
            found.warnings.append(
                f"{board.shown} is {board.fullness:.0%} full. Run `boardkit move` in time."
            )
    return found


def _described(follower: Follower, address: str, answers: Answers[Follower]) -> str:
    if address in answers.troubles:
        return str(answers.troubles[address])
    guard = follower.guards.get(address)
    return _shown(follower, address) + ("" if guard in answers.worked else " (no answer yet)")


def _missed_grants(follower: Follower, guard: Follower) -> list[str]:
    here, there = follower.replica.members, guard.replica.members
    keys = [
        key
        for key in here.grants
        if key != EVERYONE and "work" in here.scopes(key) and "work" not in there.scopes(key)
    ]
    if not keys:
        return []
    others = f" and {len(keys) - 1:,} more" if len(keys) > 1 else ""
    return [
        f"the guard {guard.home.shown} does not let {follower.replica.who(keys[0])}{others} work."
        " Run `boardkit grant` again; or `revoke`, if a restore has undone that."
    ]


def _shown(follower: Follower, address: str | None) -> str:
    """An archive may name places that cannot be reached from it."""
    try:
        return follower.places.at(address).shown
    except InvalidInput:
        return "an address that cannot be followed"
