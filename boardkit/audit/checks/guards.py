"""Set the starts that a board's guards show against the board's own log (format, section 8)."""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from hashlib import sha256
from typing import Any

from boardkit.audit.scan import Scan, Watch
from boardkit.audit.source import open_source
from boardkit.boards.address import parse_address
from boardkit.boards.registry import BoardOptions, options_for
from boardkit.errors import BoardkitError, BoardUnreachable
from boardkit.format.inert import listed, quoted
from boardkit.state.entries import Entry
from boardkit.state.findings import Evidence, Finding, finding, who
from boardkit.state.state import State
from boardkit.state.terms import claims_in
from boardkit.sync.effects import Flow, Sleep
from boardkit.sync.read.catch_up import catch_up, ready_to_read
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.guards import Trouble, ask_every_guard
from boardkit.views.report import Outcomes

_SECOND_LOOKS = 3
_LAG_SECONDS = 1.0
# While a board is watched, a guard that hangs gets only a small share of the time.
_REST_FACTOR = 10


class GuardCheck:
    """`wanted` is True or False if the user said so, and None to go by the source."""

    def __init__(self, watch: Watch[Any], wanted: bool | None, options: BoardOptions) -> None:
        self._watch, self._wanted, self._options = watch, wanted, options
        watch.connect = self._connect
        #: By address, for each guard that could not be read. None until the guards are asked.
        self._troubles: dict[str, Trouble] | None = None
        #: For each of those: until when it is left alone, and why.
        self._resting: dict[Follower, tuple[float, BoardkitError]] = {}
        #: The log's size before the guards were read. They have the start of every earlier receipt.
        self._size_before = 0
        #: The fingerprints of the findings that have stood a second look.
        self._accused: set[str] = set()

    def read(self) -> Flow[None]:
        """The guards, and the board after them. Before an accusation, both once more."""
        watch = self._watch
        if self._wanted is False or (
            self._wanted is None and watch.home.kind in ("file", "stream")
        ):
            return
        for looks in range(1 + _SECOND_LOOKS):
            self._size_before = watch.replica.tree.size
            answers = yield from ask_every_guard(watch, self._read_one)
            self._troubles = answers.troubles
            yield from catch_up(watch, watch.deadline())
            accused = {found.fingerprint for found in self._findings()}
            may_lag = any(each.board.may_lag for each in (watch, *watch.guards.values()))
            if accused <= self._accused or looks == _SECOND_LOOKS or not may_lag:
                break
            yield Sleep(_LAG_SECONDS)
        self._accused = accused
        if self._wanted and len(answers.worked) < watch.replica.opening.quorum:
            troubles = "; ".join(map(str, answers.troubles.values()))
            raise BoardUnreachable(
                f"fewer than {watch.replica.opening.quorum} of the guards could be read:"
                f" {troubles or 'the board names them in a wrong form'}"
            )

    def judge(self, outcomes: Outcomes) -> None:
        board, opening = self._watch.replica, self._watch.replica.opening
        lost = defaultdict[str, dict[str, None]](dict)
        for each in board.history.of_kind("resolve"):
            if claims_in(each.body, "despite"):
                lost[board.who(each.key)][quoted(str(each.task))] = None
        outcomes.unproven += (
            f"What became of {listed(list(labels))}: {resolver} says that the board had lost a"
            " start of each, as after a restore, and resolved that by hand."
            for resolver, labels in lost.items()
        )
        if opening.quorum and not opening.guards:
            outcomes.unproven.append("That the guards agree: the board names them in a wrong form.")
        elif self._troubles is None:
            outcomes.unproven.append(
                "That the board has lost no start: its guards were not read. Use --guards."
            )
        else:
            for guard, why in filter(None, map(self._troubles.get, opening.guards)):
                outcomes.unproven.append(
                    f"That the guard {guard} agrees: it could not be read ({why})."
                )
            for found in self._findings():
                outcomes.findings[found.fingerprint, found.message] = found

    def _connect(self, address: str) -> Watch[Scan]:
        home = self._watch.home
        theirs = options_for(parse_address(address), home.address, self._options, home.kind)
        return Watch(*open_source(address, None, theirs), self._watch.timeout, Scan)

    def _read_one(self, guard: Follower) -> Flow[None]:
        began = guard.host.monotonic()
        if guard in self._resting and began < self._resting[guard][0]:
            raise copy(self._resting[guard][1])
        try:
            yield from ready_to_read(guard, guard.deadline())
        except BoardkitError as trouble:
            self._resting[guard] = began + (guard.host.monotonic() - began) * _REST_FACTOR, trouble
            raise

    def _findings(self) -> Iterator[Finding]:
        board, guards = self._watch.replica, self._watch.guards
        shown = {
            address: dict(_starts(guards[address].replica, board.board))
            for address in board.opening.guards
            if address in guards
        }
        lost = {
            claim: (guards[address].home.shown, start)
            for address in reversed(shown)
            for claim, start in shown[address].items()
            if _is_lost(board, *claim)
        }
        yield from (_lost_start(*each) for each in lost.values())
        unread = self._troubles or {}
        for claim, done in _claimed_dones(board).items():
            having = sum(
                each in unread or claim in shown.get(each, ()) for each in board.opening.guards
            )
            if having < board.opening.quorum and done.index < self._size_before:
                yield _unguarded(done, having, board.opening.quorum)


#: A key, a claim's UUID, and a task.
_Claim = tuple[str, str, str]


def _starts(guard: State, board: str | None) -> Iterator[tuple[_Claim, Entry]]:
    for entry in guard.history.of_kind("start", newest_first=True):
        if entry.effective and entry.body["board"] == board:
            yield (entry.key, entry.body["claim"], entry.body["task"]), entry


def _is_lost(board: State, key: str, claim: str, label: str) -> bool:
    resolves = (each for each in board.history.of_task(label) if each.kind == "resolve")
    is_excused = (claim in claims_in(each.body, "despite") for each in resolves)
    return not (board.winning_claim(key, claim, label) or any(is_excused))


def _claimed_dones(board: State) -> dict[_Claim, Entry]:
    """The first under each claim on a `once` task."""
    return {
        (entry.key, entry.body["claim"], entry.body["task"]): replace(
            entry, body={"task": entry.task}
        )
        for entry in board.history.of_kind("done", newest_first=True)
        if entry.claimed and not board.tasks[entry.body["task"]].movable
    }


def _lost_start(guard: str, start: Entry) -> Finding:
    label, claim = start.body["task"], start.body["claim"]
    message = (
        f"{who(start.name, start.key)} started {quoted(label)} at {start.at}, as the guard"
        f" {guard} shows, but this text has no such winning claim"
    )
    evidence = replace(_evidence("start on a guard", 0, start, claim), text=f"claim {claim}")
    # Most likely the board is at fault, so the finding blames no key.
    return replace(finding("lost-start", message, evidence, task=label), key=None, line=None)


def _unguarded(done: Entry, having: int, quorum: int) -> Finding:
    message = (
        f"{who(done.name, done.key)} did {quoted(done.body['task'])}, but only {having} of the"
        f" guards show its start, and the quorum is {quorum}"
    )
    evidence = _evidence("receipt", done.line, done, done.id)
    return replace(
        finding("unguarded-execution", message, evidence, task=done.task), index=done.index
    )


def _evidence(role: str, line: int, entry: Entry, uuid: str) -> Evidence:
    # The fingerprint must be the same whichever guard shows a start.
    mark = sha256(f"{entry.key} {uuid}".encode()).hexdigest()
    return Evidence(role, line, mark, entry.kind, entry.name, entry.key, entry.id, entry.at)
