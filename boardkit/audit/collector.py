"""Gathers the reader's findings in bounded memory."""

from collections import defaultdict
from dataclasses import replace

from boardkit.core.findings import Finding, fingerprint
from boardkit.limits import LISTED_FINDINGS_PER_CODE

_SEVERITY_ORDER = {"error": 0, "warning": 1, "note": 2}
# Enough for any frame under the usual cap.
_EVIDENCE_CHARS = 5000


class Collector:
    def __init__(self, allow_noise: bool) -> None:
        self._allow_noise = allow_noise
        self._listed: defaultdict[tuple[str, str], list[Finding]] = defaultdict(list)
        self._rest: dict[tuple[str, str], Finding] = {}

    def copy(self) -> "Collector":
        """For findings that may not last."""
        copy = Collector(self._allow_noise)
        copy._listed.update((group, list(listed)) for group, listed in self._listed.items())
        copy._rest.update((group, replace(rest)) for group, rest in self._rest.items())
        return copy

    def add(self, finding: Finding) -> None:
        if finding.noise and self._allow_noise:
            finding.severity = "note"
        group = (finding.code, finding.severity)
        listed = self._listed[group]
        room = min(finding.count, LISTED_FINDINGS_PER_CODE - len(listed))
        if room:
            for evidence in finding.evidence:
                if evidence.text and len(evidence.text) > _EVIDENCE_CHARS:
                    evidence.text = evidence.text[:_EVIDENCE_CHARS] + "…"
            listed.extend([replace(finding, count=1)] * room)
        if finding.count > room:
            if group not in self._rest:
                self._rest[group] = replace(finding, key=None, task=None, evidence=(), count=0)
            self._rest[group].count += finding.count - room

    def findings(self) -> list[Finding]:
        rest = [
            replace(
                each,
                message=f"{each.count:,} more like these, from this line on",
                fingerprint=fingerprint(each.code, "rest"),
            )
            for each in self._rest.values()
        ]
        listed = [finding for group in self._listed.values() for finding in group]
        return sorted(
            listed + rest, key=lambda each: (_SEVERITY_ORDER[each.severity], each.line or 0)
        )
