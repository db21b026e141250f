"""Is a summary true? Its tables are made anew from the board's text, and compared."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import zip_longest
from typing import Any

from boardkit.audit.findings import audit_finding
from boardkit.audit.policy import Path
from boardkit.audit.scan import Watch
from boardkit.boards.summaries import summary_place
from boardkit.client.from_summary import download, start_of
from boardkit.client.summarize import Contents, read_anew
from boardkit.errors import BoardUnreachable, InvalidInput
from boardkit.state.route import Relocation
from boardkit.storage.cache.rows import LazyStore
from boardkit.storage.cache.summary_file import BadSummary, Heading, SummaryFile, heading_in
from boardkit.storage.cache.summary_rows import HINTS, SummaryRows
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.guards import guard_at
from boardkit.sync.read.old_text import old_frames, resumed
from boardkit.sync.read.replica import Replica
from boardkit.sync.stores import Bookmark, CacheLost
from boardkit.views.report import Outcomes


class SummaryCheck:
    def __init__(self, address: Path, watch: Watch[Any], guards: bool | None) -> None:
        """It is got first, so that no honest summary is ahead of the board's text."""
        self._place, self._watch, self._guards = summary_place(address), watch, guards
        self._fault: str | None = None
        self._is_checked, self._unproven = False, list[str]()
        try:
            self._heading, self._file = watch.run(self._get())
        except BadSummary as fault:
            self._fault, self._is_checked = str(fault), True

    def _get(self) -> Flow[tuple[Heading, SummaryFile]]:
        if (start := (yield from start_of(self._place, self._watch.deadline()))) is None:
            raise BoardUnreachable(
                f"there is no summary at {self._place.shown}", "Check the address."
            )
        return (yield from download(self._place, heading_in(start), self._watch.deadline()))

    def judge(self, outcomes: Outcomes) -> None:
        if not self._is_checked:
            try:
                self._watch.run(self._check())
            except BadSummary as fault:
                self._fault = str(fault)
            self._is_checked = True
        shown = self._place.shown
        outcomes.unproven += self._unproven
        if self._fault:
            found = audit_finding(
                "false-summary", f"the summary {shown} {self._fault}", self._fault
            )
            outcomes.failed("summary", shown, found, is_final=True)
        else:
            size, key = self._heading.head.size, self._heading.key[:8]
            outcomes.passed("summary", shown, f"the summary of {size:,} frames, by {key}, is true")

    def _check(self) -> Flow[None]:
        watch = self._watch
        if self._heading.board != watch.replica.board:
            raise BadSummary(f"is of another board, {self._heading.board}")
        guards = {address[-32:]: address for address in watch.replica.opening.guards}
        for board, listing in self._file.boards.items():
            follower: Follower = watch
            if board != self._heading.board:
                if board not in guards:
                    raise BadSummary(f"holds board {board}, which is none of the guards")
                if self._guards is False:
                    raise InvalidInput("the summary holds the guards too, so omit --no-guards")
                follower = guard_at(watch, guards[board])
                yield from ready_to_read(follower, watch.deadline())
            if not follower.replica.tree.extends(listing.head):
                raise BadSummary(
                    f"has a head that {follower.home.shown} does not extend, {listing.head}"
                )
            with ExitStack() as stack:
                true = yield from read_anew(follower, listing.head.size, stack)
                for name in _differences(self._file, true):
                    raise BadSummary(
                        f"differs from the text of {follower.home.shown} in its `{name}`"
                    )
            yield from self._check_hints(follower, board)

    def _check_hints(self, follower: Follower, board: str) -> Flow[None]:
        """They say where a client goes on reading, so a false one could make it miss frames."""
        rows = SummaryRows(
            self._file, board, lambda *which: self._watch.run(old_frames(follower, *which))
        )
        replica = None

        def replica_at(bookmark: Bookmark) -> Replica:
            return Replica(board, LazyStore(rows, rows.head), follower.checker, bookmark)

        with suppress(CacheLost, InvalidInput):
            replica = yield from resumed(follower, replica_at, rows.outline, follower.deadline(), 1)
        if replica is None:
            self._unproven.append(
                f"That clients go on rightly from the summary {self._place.shown}: its place in"
                f" the text does not fit {follower.home.shown}. Verify the address that they use."
            )
        elif not replica.tree.extends(follower.replica.head):
            raise BadSummary(f"makes a client miss frames of {follower.home.shown}")


def _differences(file: SummaryFile, true: Contents) -> Iterator[str]:
    listing, unseen = file.boards[true.board], set(file.boards[true.board].tables)
    if list(map(_essence, listing.moves)) != list(map(_essence, true.moves)):
        yield "moves"
    for name, rows in true.tables:
        unseen.discard(name)
        pairs = zip_longest(file.rows(true.board, name), rows)
        if name not in HINTS and any(theirs != ours for theirs, ours in pairs):
            yield name
    if unseen.difference(HINTS):
        yield "list of tables"


def _essence(move: Relocation) -> tuple[object, ...]:
    return move.index, move.to, move.marker, move.on_the_copys_word
