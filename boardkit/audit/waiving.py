"""Sets waived findings apart, before any are counted or capped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from boardkit.audit.codes import UNWAIVABLE
from boardkit.audit.collector import Collector
from boardkit.audit.policy import Waiver
from boardkit.audit.report import Waived
from boardkit.core.findings import Finding
from boardkit.core.times import format_time


class Waiving:
    def __init__(self, waivers: Sequence[Waiver], now_ms: int, collector: Collector) -> None:
        self._waivers, self._now_ms = waivers, now_ms
        today = date.fromisoformat(format_time(now_ms)[:10])
        self._live = {
            each.fingerprint: each for each in waivers if today <= (each.expires or today)
        }
        self.collector = collector
        self.waived: dict[str, Waived] = {}

    def copy(self) -> "Waiving":
        copy = Waiving(self._waivers, self._now_ms, self.collector.copy())
        copy.waived = dict(self.waived)
        return copy

    def add(self, finding: Finding) -> bool:
        """Returns whether the finding counts."""
        mark = finding.fingerprint
        waiver = None if finding.code in UNWAIVABLE else self._live.get(mark)
        if waiver is None:
            self.collector.add(finding)
            return True
        if earlier := self.waived.get(mark):
            finding = replace(earlier.finding, count=earlier.finding.count + finding.count)
        expires = waiver.expires.isoformat() if waiver.expires else None
        self.waived[mark] = Waived(finding, waiver.reason, expires)
        return False

    def remarks(self) -> Iterator[str]:
        expired = {each.fingerprint for each in self._waivers} - self._live.keys()
        unused = len(self._live) - len(self.waived)
        if self._waivers:
            yield (
                f"waivers: {len(self.waived):,} applied, {len(expired):,} expired, and {unused:,}"
                " matched no finding that can be waived."
            )
