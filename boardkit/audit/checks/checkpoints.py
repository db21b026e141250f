"""Holds a board to the checkpoint files that an auditor has kept."""

import os
from hashlib import sha256

from boardkit.audit.findings import UNSOUND, audit_finding
from boardkit.audit.policy import Path, Policy
from boardkit.audit.scan import Scan
from boardkit.errors import InvalidInput
from boardkit.format.merkle import Head
from boardkit.format.notes import (
    Checkpoint,
    MalformedNote,
    make_checkpoint,
    parse_checkpoint,
)
from boardkit.limits import CHECKPOINT_BYTES
from boardkit.state.findings import Evidence, Finding, cite
from boardkit.storage.files import replacing
from boardkit.storage.textfiles import read_text
from boardkit.views.report import Outcomes, Report


def parse_saved_checkpoint(text: str) -> Checkpoint:
    """Editors add and drop white space at the ends of lines, where a checkpoint has none."""
    return parse_checkpoint("".join(f"{line.strip()}\n" for line in text.strip().split("\n")))


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        return parse_saved_checkpoint(read_text(path, "the checkpoint", CHECKPOINT_BYTES))
    except MalformedNote as fault:
        raise InvalidInput(
            f"the checkpoint {path} {fault}", "Use the text that `boardkit checkpoint` printed."
        ) from None


class HeldHeads:
    """The heads that the board must extend, and the file in which the latest is kept."""

    def __init__(self, policy: Policy) -> None:
        self._held = [
            ("checkpoint", str(path), load_checkpoint(path)) for path in policy.checkpoint
        ]
        self._path = path = policy.update_checkpoint
        self._kept: Checkpoint | None = None
        if path and os.path.lexists(os.path.expanduser(path)):
            self._kept = load_checkpoint(path)
            self._held.append(("update-checkpoint", str(path), self._kept))
        self._is_first_run = bool(path) and self._kept is None and not policy.witnessed_on

    def remember(self, board: str, head: Head) -> None:
        earlier = make_checkpoint(board, head)
        self._held.append(("checkpoint", "the head read earlier in this run", earlier))

    def judge(self, scan: Scan, outcomes: Outcomes) -> None:
        for name, source, checkpoint in self._held:
            size = checkpoint.head.size
            if found := mismatch("checkpoint-mismatch", checkpoint, source, scan):
                outcomes.failed(name, source, found, is_final=not may_lag(checkpoint, scan))
            else:
                outcomes.held = max(outcomes.held, size)
                outcomes.passed(name, source, f"the board extends the {size:,} frames of {source}")
        if self._is_first_run:
            outcomes.unproven.append(
                f"That the board extends any earlier run's: {self._path} did"
                " not exist. If this is not the first run, that file is not being kept."
            )

    def keep(self, report: Report) -> None:
        # A witness board that has lost its checkpoints must not be given a head on trust.
        is_unsound = any(each.code in {*UNSOUND, "no-checkpoint"} for each in report.findings)
        if is_unsound or not (self._path and report.board):
            return
        if self._kept is None or self._kept.head != report.head:
            self._kept = make_checkpoint(report.board, report.head)
            with replacing(self._path, "checkpoint") as file:
                file.write(self._kept.text.encode())


def may_lag(checkpoint: Checkpoint, scan: Scan) -> bool:
    """Whether more text could bring the board up to the checkpoint."""
    return scan.opening.board in (None, checkpoint.board) and checkpoint.head.size > scan.tree.size


def mismatch(code: str, checkpoint: Checkpoint, source: str, scan: Scan) -> Finding | None:
    """The finding, unless the board extends the checkpoint. It carries both sides' signed text."""
    board, tree, head = scan.opening.board, scan.tree, checkpoint.head
    if board != checkpoint.board:
        here = f"is board {board}" if board else "opens no such board"
        fault = f"is of board {checkpoint.board}, and this text {here}"
    elif head.size > tree.size:
        fault = f"has {head.size:,} frames, and the board shows only {tree.size:,}"
    elif not tree.extends(head):
        fault = (
            f"has root {head.root} at {head.size:,} frames, where the board has"
            f" {tree.root(head.size).hex()}: they are two different histories"
        )
    else:
        return None
    key = checkpoint.keys[0] if checkpoint.keys else None
    digest = sha256(checkpoint.text.encode()).hexdigest()
    evidence = [Evidence("checkpoint", 0, digest, key=key, text=checkpoint.text)]
    if scan.last_frame:
        evidence.append(cite(scan.last_frame, "last frame that the board shows"))
    signed = f", signed by {key[:8]}," if key else ""
    # What the board shows at that size is part of the incident, so a later lie is a new one.
    shown = tree.root(head.size).hex() if head.size <= tree.size else "short"
    about = f"{checkpoint.board} {head} {key} {shown}"
    return audit_finding(code, f"{source}{signed} {fault}", about, *evidence)
