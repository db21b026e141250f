"""A claim on a `once` task has won. Could another claim have started the task all the same?"""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile

from boardkit.state.tasks import Task
from boardkit.sync.adapter import Board, CursorLost
from boardkit.sync.effects import Flow, Host, Sleep
from boardkit.sync.read.catch_up import catch_up
from boardkit.sync.read.pages import Sighting, look
from boardkit.sync.write.session import Session

_LOOKS_PER_SETTLE = 5


@dataclass(slots=True)
class Race:
    """What a claimant sees of a board that settles late, up to the read that shows its claim.

    A rival starts only if it sees nothing ahead of its claim `settle` after that showed. So it
    cannot have started if our claim showed within `settle` of a read that had no rival yet.
    Only the read before our append counts as that: a rival that lands very late is soon old text.
    """

    claim: str
    host: Host
    #: The place to which the claim was last sent.
    board: Board | None = None
    #: When the last read before our append began, and the frames that it showed.
    clear_at: float = -math.inf
    before: set[str] = field(default_factory=set)
    #: When the first read that showed our claim ended, and the frames that showed up to then.
    shown_at: float | None = None
    shown: set[str] = field(default_factory=set)

    def look_first(self, session: Session) -> Flow[None]:
        """Before each append of the claim."""
        # A copy that has shown by now was spoiled, or is at a place that the board has left.
        self.shown_at = None
        self.shown.discard(self.claim)
        if self.board is session.board:
            return
        self.board, self.clear_at = session.board, -math.inf
        if not self.board.settle:
            return
        began, session.reading.claimants[self.claim] = self.host.monotonic(), self.see
        with suppress(CursorLost):
            seen = yield from look(session.board, session.replica.cursor, session.deadline())
            if seen.page.at_tail:
                self.clear_at, self.before = began, set(seen.ids)

    def look_until_shown(self, session: Session) -> Flow[None]:
        """After an append. Some boards answer before they store, and a slow look counts as late."""
        board = session.board
        with suppress(CursorLost):
            while board.may_lag and self._is_awaited(board):
                self.see((yield from look(board, session.replica.cursor, session.deadline())))
                if self._is_awaited(board):
                    yield Sleep(board.settle / _LOOKS_PER_SETTLE)

    def _is_awaited(self, board: Board) -> bool:
        return self.shown_at is None and self.host.monotonic() - self.clear_at < board.settle

    def see(self, seen: Sighting) -> None:
        # Of two copies, the one that showed last may be the one that wins.
        if self.shown_at is None or seen.ids.count(self.claim) > 1:
            self.shown.update(seen.ids)
            if self.claim in self.shown and seen.page.at_tail:
                self.shown_at = self.host.monotonic()

    def may_have_started(self, session: Session, task: Task) -> Flow[list[str]]:
        if self.board is None or not self.board.settle:
            return []
        # If the board's clocks disagree, it has dated our claim as old. Only our own clock counts.
        early = (self.shown_at or -math.inf) + self.board.settle - self.host.monotonic()
        if early > 0:
            yield Sleep(early)
        if early > 0 or self._was_late(self.board):
            # The log must hold all that showed, for only there are claims told from other text.
            yield from catch_up(session, session.deadline())
        session.reading.claimants.pop(self.claim, None)
        suspects = self.shown if self._was_late(self.board) else self.before
        return [
            entry.id
            for entry in session.replica.history.of_task(task.label)
            if entry.kind == "claim" and entry.body["attempt"] == task.attempt
            if entry.id != self.claim and entry.id in suspects
        ]

    def _was_late(self, board: Board) -> bool:
        return self.shown_at is None or self.shown_at - self.clear_at >= board.settle


def woke_during_requeue(session: Session, task: Task) -> list[str]:
    """The claim before ours, if it was renewed while its requeue was on the way.

    Whoever resolved the task had found that claim silent. But a holder renews before it starts.
    Only the first resolve counts: a later one found no holder, and so looked for no renewal.
    """
    if task.attempt == 1:
        return []
    history = (each for each in session.replica.history.of_task(task.label) if each.effective)
    before_ours = dropwhile(lambda entry: entry.index >= task.changed_index, history)
    seen = 0
    for entry in takewhile(lambda entry: entry.kind not in ("claim", "release"), before_ours):
        if entry.kind == "resolve":
            seen = entry.seen
        elif entry.kind == "renew":
            return [entry.body["claim"]] if entry.index >= seen else []
    return []
