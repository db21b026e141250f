"""Watches a live board, and tells of each finding once, as it appears."""

import time
from collections.abc import Callable
from typing import NoReturn

from boardkit.audit.verify import Auditor
from boardkit.errors import BoardUnreachable, LimitExceeded
from boardkit.limits import FOLLOWED_FINDINGS
from boardkit.state.findings import Finding
from boardkit.views.report import Report

# An append that is on its way looks like these for a moment.
_PASSING_CODES = ("incomplete-entry", "damaged-frame")
_GRACE_SECONDS = 10.0
# Only a read from the start shows an edit to old text. It is held to a small share of the time.
_REREAD_GAP_SECONDS = 60.0
_REREAD_GAP_FACTOR = 20
_OUTAGE_PAUSE_SECONDS = 2.0


class FindingsFeed:
    def __init__(
        self, auditor: Auditor, on_finding: Callable[[Finding], None], notice: Callable[[str], None]
    ) -> None:
        self._auditor, self._on_finding, self._notice = auditor, on_finding, notice
        self._told: set[str] = set()
        self._waiting_since: dict[str, float] = {}
        self._line_reached = 0
        self._is_standing = False
        auditor.on_finding = self._consider
        #: The latest verdict. None until the board has been read once.
        self.report: Report | None = None

    def run(self) -> NoReturn:
        reread_at = _next_reread(self._auditor.read)
        report = self._judge()
        self._notice(f"following {report.source} from {report.head.size:,} frames on")
        is_down = False
        while True:
            try:
                if time.monotonic() >= reread_at:
                    reread_at = _next_reread(self._auditor.read_again)
                self._auditor.advance(_GRACE_SECONDS)
            except LimitExceeded:
                raise
            except BoardUnreachable as trouble:
                if not is_down:
                    self._notice(f"{trouble.message}; still trying")
                is_down = True
                time.sleep(_OUTAGE_PAUSE_SECONDS)
            else:
                is_down = False
                self._judge()

    def _judge(self) -> Report:
        self._is_standing = True
        self.report = report = self._auditor.report()
        self._is_standing = False
        self._line_reached = self._auditor.scan.scanner.line
        standing = {each.fingerprint for each in report.findings}
        self._waiting_since = {
            mark: since for mark, since in self._waiting_since.items() if mark in standing
        }
        self._auditor.keep_checkpoint(report)
        return report

    def _consider(self, finding: Finding) -> None:
        mark = finding.fingerprint
        if mark in self._told:
            return
        if self._is_standing and finding.code in _PASSING_CODES:
            since = self._waiting_since.setdefault(mark, time.monotonic())
            if time.monotonic() - since < _GRACE_SECONDS:
                return
        if self._is_standing or len(self._told) < FOLLOWED_FINDINGS:
            self._told.add(mark)
        elif (finding.line or 0) < self._line_reached:
            return
        self._auditor.scan.locate([finding])
        self._on_finding(finding)


def _next_reread(read: Callable[[], None]) -> float:
    """Read now, and say when to do so again."""
    began = time.monotonic()
    read()
    now = time.monotonic()
    return now + max(_REREAD_GAP_SECONDS, (now - began) * _REREAD_GAP_FACTOR)
