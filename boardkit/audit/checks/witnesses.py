"""Holds a board to the checkpoints that others have posted on another board."""

import os
from collections.abc import Callable
from contextlib import suppress

from boardkit.audit.checks.checkpoints import may_lag, mismatch, parse_saved_checkpoint
from boardkit.audit.findings import audit_finding
from boardkit.audit.membership import Membership
from boardkit.audit.policy import Path
from boardkit.audit.scan import Scan, Watch
from boardkit.audit.source import open_source
from boardkit.audit.trust import Signers
from boardkit.boards.address import parse_address
from boardkit.boards.registry import BoardOptions, options_for
from boardkit.boards.tokens import Tokens
from boardkit.format.notes import ORIGIN_PREFIX, Checkpoint, MalformedNote
from boardkit.state.entries import Entry
from boardkit.sync.adapter import Board
from boardkit.sync.read.follower import Follower
from boardkit.views.report import Outcomes


def token_for(other: Path, board: Board, given: BoardOptions) -> Tokens:
    """The token for another board that the user has named."""
    given = BoardOptions(token=given.token, foreign=given.foreign)
    options = options_for(parse_address(other), board.address, given)
    return os.environ.get("BOARDKIT_OTHER_TOKEN") or options.token


class WitnessBoard:
    """Another board, with the checkpoints that were posted on it."""

    def __init__(
        self,
        address: Path,
        token: Tokens,
        timeout: float,
        signers: Signers | None,
        trust_anyone: bool,
    ) -> None:
        self._signers, self._trust_anyone = signers, trust_anyone
        board, pinned = open_source(address, None, BoardOptions(token=token))
        self._shown = board.home.shown
        #: By its text: each checkpoint, and when it was posted.
        self._posted: dict[str, tuple[Checkpoint, int]] = {}
        self._watch = Watch(board, pinned, timeout, self._begin)

    def read(self) -> None:
        """Read on. What it has shown counts even if it is rewritten since."""
        self._watch.read()

    def _begin(self, watch: Follower) -> Scan:
        scan = Scan(watch, on_entry=self._observe)
        scan.keeps_history = False
        return scan

    def _observe(self, entry: Entry) -> None:
        text = entry.payload.text
        if text and text.startswith(ORIGIN_PREFIX) and text not in self._posted:
            with suppress(MalformedNote):
                self._posted[text] = parse_saved_checkpoint(text), entry.at_ms

    def judge(self, scan: Scan, outcomes: Outcomes) -> None:
        board, there = scan.opening.board, self._watch.replica
        is_trusted = self._trust(scan)
        elsewhere = there.opening.board != board
        trusted, strangers, held = 0, 0, 0
        for checkpoint, at_ms in self._posted.values():
            if checkpoint.board != board or not elsewhere:
                continue
            source = f"a checkpoint on {self._shown}"
            found = mismatch("witness-mismatch", checkpoint, source, scan)
            keys = {key for key in checkpoint.keys if is_trusted(key, at_ms)}
            if not keys:
                strangers += found is not None
            elif found:
                trusted += 1
                is_final = not may_lag(checkpoint, scan)
                outcomes.failed("witnessed-on", self._shown, found, is_final=is_final)
            # A checkpoint has no date, so none by a key that may have been stolen counts for it.
            elif keys.difference(scan.members.doubts, there.members.doubts):
                trusted, held = trusted + 1, max(held, checkpoint.head.size)
        if held:
            message = f"the board extends a checkpoint of {held:,} frames on {self._shown}"
            outcomes.passed("witnessed-on", self._shown, message)
        if not trusted:
            why = "holds no checkpoint of this board by a signer or a member that is not in doubt"
            message = f"{self._shown} {why if elsewhere else 'is not another board'}"
            found = audit_finding("no-checkpoint", message, self._shown)
            outcomes.failed("witnessed-on", self._shown, found)
        outcomes.unproven.extend(self._doubts(strangers))
        outcomes.held = max(outcomes.held, held)

    def _trust(self, scan: Scan) -> Callable[[str, int], bool]:
        """Anyone can sign a checkpoint, to accuse an honest board or to cover for a lying one."""
        if signers := self._signers:
            return lambda key, at_ms: signers.allow(key, at_ms, at_ms)
        here, there = Membership(scan), Membership(self._watch.replica)
        return lambda key, _: self._trust_anyone or key in here or key in there

    def _doubts(self, strangers: int) -> list[str]:
        reader, doubts = self._watch.replica, []
        if strangers:
            doubts.append(
                f"That nobody was shown another board: on {self._shown}, {strangers:,} of the"
                " checkpoints by keys that do not count disagree. If you know one of those keys,"
                " name it with --signers."
            )
        if reader.witnessing.mismatches:
            doubts.append(f"That no checkpoint was dropped: {self._shown} has a history-mismatch.")
        if reader.pinned is None and self._signers is None:
            doubts.append(f"Who the witnesses are: the id of {self._shown} was not pinned.")
        return doubts
