"""Set the starts that a board's guards show against the board's own log (format, section 8)."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from hashlib import sha256

from boardkit.audit.scan import Scan
from boardkit.audit.source import open_source
from boardkit.boards.address import parse_address
from boardkit.boards.registry import BoardOptions, options_for
from boardkit.errors import BoardkitError, BoardUnreachable
from boardkit.format.inert import quoted
from boardkit.state.entries import Entry
from boardkit.state.findings import Evidence, Finding, finding, who
from boardkit.state.terms import claims_in
from boardkit.sync.adapter import CursorLost
from boardkit.sync.read.places import Places
from boardkit.views.report import Outcomes

#: A key, a claim's UUID, and a task.
Claim = tuple[str, str, str]
_SECOND_LOOKS = 3
_LAG_SECONDS = 1.0
# While a board is watched, a guard that hangs gets only a small share of the time.
_REST_FACTOR = 10


class _Guard:
    def __init__(self, address: str, board: Scan, options: BoardOptions, timeout: float) -> None:
        self.shown = f"board {address[-32:]}"
        self.starts: dict[Claim, Entry] = {}
        #: Why it could not be read, the last time.
        self.trouble: str | None = None
        self._guarded, self._timeout = board.reader.opening.board, timeout
        self._scan: Scan | None = None
        self._rests_until = -math.inf
        places, home = board.text.places, board.text.places.home
        try:
            places.check_named(address, places.at(board.reader.route.first))
            theirs = options_for(parse_address(address), home.address, options, home.kind)
            self._scan = self._begin(*open_source(address, None, theirs))
            self.shown = self._scan.text.places.home.shown
        except BoardkitError as refusal:
            self.trouble = refusal.message

    @property
    def may_lag(self) -> bool:
        return self._scan is not None and self._scan.text.place().may_lag

    def read_on(self) -> None:
        began = time.monotonic()
        if self._scan is None or began < self._rests_until:
            return
        try:
            self._scan.read_on()
            self.trouble = None if self._scan.reader.opening.board else "it holds no such board"
        except BoardkitError as trouble:
            self.trouble = trouble.message
            self._rests_until = began + (time.monotonic() - began) * _REST_FACTOR
        except CursorLost:
            self.trouble = "it lost text while it was watched"
            self._scan = self._begin(self._scan.text.places, self._scan.reader.pinned)

    def _begin(self, places: Places, pinned: str | None) -> Scan:
        return Scan(places, pinned, self._timeout, on_entry=self._observe)

    def _observe(self, entry: Entry) -> None:
        body = entry.body
        if entry.kind == "start" and entry.effective and body["board"] == self._guarded:
            self.starts.setdefault((entry.key, body["claim"], body["task"]), entry)


class GuardCheck:
    """`wanted` is True or False if the user said so, and None to go by the source."""

    def __init__(self, wanted: bool | None, options: BoardOptions, timeout: float) -> None:
        self._wanted, self._options, self._timeout = wanted, options, timeout
        self._guards: list[_Guard] = []
        self._won: set[Claim] = set()
        self._released: set[Claim] = set()
        self._excused: defaultdict[str, set[str]] = defaultdict(set)
        self._done: dict[Claim, Entry] = {}
        #: The log's size before the guards were read. They have the start of every earlier receipt.
        self._settled_size = 0
        #: The fingerprints of the findings that have stood a second look.
        self._accused: set[str] = set()

    def observe(self, entry: Entry) -> None:
        kind, body = entry.kind, entry.body
        if kind == "claim" and entry.effective:
            self._won.add((entry.key, entry.id, body["task"]))
        elif kind == "release" and entry.effective:
            self._released.add((entry.key, body["claim"], body["task"]))
        elif kind == "resolve":
            self._excused[body["task"]].update(claims_in(body, "despite"))
        elif kind == "done":
            claim = (entry.key, body.get("claim") or "", body["task"])
            if claim in self._won and claim not in self._released:
                self._done.setdefault(claim, replace(entry, body={}))

    def read(self, scan: Scan) -> None:
        """The guards, and the board after them. Before an accusation, both once more."""
        opening, home = scan.reader.opening, scan.text.places.home
        is_copy = home.kind in ("file", "stream")
        if self._wanted is False or (self._wanted is None and is_copy):
            return
        self._guards = self._guards or [
            _Guard(address, scan, self._options, self._timeout) for address in opening.guards
        ]
        for looks in range(1 + _SECOND_LOOKS):
            self._read_once(scan, [g for g in self._guards if not (looks and g.trouble)])
            accused = {found.fingerprint for found in self._findings(scan)}
            may_lag = scan.text.place().may_lag or any(g.may_lag for g in self._guards)
            if accused <= self._accused or looks == _SECOND_LOOKS or not may_lag:
                break
            time.sleep(_LAG_SECONDS)
        self._accused = accused
        if self._wanted and sum(not g.trouble for g in self._guards) < opening.quorum:
            troubles = "; ".join(f"{g.shown} ({g.trouble})" for g in self._guards if g.trouble)
            raise BoardUnreachable(
                f"fewer than {opening.quorum} of the guards could be read:"
                f" {troubles or 'the board names them in a wrong form'}"
            )

    def judge(self, scan: Scan, outcomes: Outcomes) -> None:
        if not scan.reader.opening.guards:
            outcomes.unproven.append("That the guards agree: the board names them in a wrong form.")
        elif not self._guards:
            outcomes.unproven.append(
                "That the board has lost no start: its guards were not read. Use --guards."
            )
        for guard in self._guards:
            if guard.trouble:
                outcomes.unproven.append(
                    f"That the guard {guard.shown} agrees: it could not be read ({guard.trouble})."
                )
        for found in self._findings(scan) if self._guards else ():
            outcomes.findings[found.fingerprint, found.message] = found

    def _read_once(self, scan: Scan, guards: list[_Guard]) -> None:
        self._settled_size = scan.reader.tree.size
        with ThreadPoolExecutor(len(guards) or 1) as pool:
            list(pool.map(_Guard.read_on, guards))
        if scan.text.places.home.kind != "stream":
            scan.read_on()

    def _findings(self, scan: Scan) -> Iterator[Finding]:
        yield from self._lost_starts()
        yield from self._unguarded_executions(scan)

    def _lost_starts(self) -> Iterator[Finding]:
        lost = {
            claim: (guard, start)
            for guard in reversed(self._guards)
            for claim, start in guard.starts.items()
            if claim not in self._won and claim[1] not in self._excused.get(claim[2], ())
        }
        for (key, uuid, label), (guard, start) in lost.items():
            message = (
                f"{who(start.name, key)} started {quoted(label)} at {start.at}, as the guard"
                f" {guard.shown} shows, but this text has no such winning claim"
            )
            evidence = replace(_evidence("start on a guard", 0, start, uuid), text=f"claim {uuid}")
            # Most likely the board is at fault, so the finding blames no key.
            yield replace(finding("lost-start", message, evidence, task=label), key=None, line=None)

    def _unguarded_executions(self, scan: Scan) -> Iterator[Finding]:
        quorum, tasks = scan.reader.opening.quorum, scan.reader.tasks
        for claim, done in self._done.items():
            label = claim[2]
            shown = sum(bool(guard.trouble) or claim in guard.starts for guard in self._guards)
            if shown < quorum and done.index < self._settled_size and not tasks[label].movable:
                message = (
                    f"{who(done.name, done.key)} did {quoted(label)}, but only {shown} of the"
                    f" guards show its start, and the quorum is {quorum}"
                )
                evidence = _evidence("receipt", done.line, done, done.id)
                found = finding("unguarded-execution", message, evidence, task=label)
                yield replace(found, index=done.index)


def _evidence(role: str, line: int, entry: Entry, uuid: str) -> Evidence:
    # The fingerprint must be the same whichever guard shows a start.
    mark = sha256(f"{entry.key} {uuid}".encode()).hexdigest()
    return Evidence(role, line, mark, entry.kind, entry.name, entry.key, entry.id, entry.at)
