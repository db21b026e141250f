"""Signing a checkpoint, and refusing to."""

import os
from collections.abc import Callable
from contextlib import suppress

from boardkit.audit.checks.checkpoints import load_checkpoint, mismatch
from boardkit.audit.findings import UNSOUND
from boardkit.audit.policy import Path
from boardkit.audit.scan import Scan
from boardkit.errors import InvalidInput, Refused
from boardkit.format.inert import one_line
from boardkit.format.notes import Checkpoint, make_checkpoint
from boardkit.state.findings import Finding
from boardkit.storage.identity import Identity
from boardkit.views.report import Report


def refuse_replacing_evidence(path: Path, scan: Scan) -> None:
    """A checkpoint that the board does not extend may be the only proof of that."""
    with suppress(InvalidInput):
        kept = load_checkpoint(path) if os.path.isfile(os.path.expanduser(path)) else None
        if kept and (found := mismatch("checkpoint-mismatch", kept, str(path), scan)):
            raise Refused(found.message, "It is kept as evidence: write to another file.")


def sign_checkpoint(report: Report, identity: Identity) -> Checkpoint:
    """A checkpoint says what was seen, so only a doubt about the history itself stops it."""
    refuse_to_sign(report, lambda finding: finding.code in UNSOUND)
    return make_checkpoint(str(report.board), report.head, identity)


def refuse_to_sign(report: Report, is_at_fault: Callable[[Finding], bool]) -> None:
    for finding in report.findings:
        if is_at_fault(finding):
            raise Refused(
                f"nothing was signed, because of {finding.code}: {one_line(finding.message, 300)}",
                "`boardkit verify` says more.",
            )
