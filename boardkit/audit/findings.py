"""How a verifier gathers findings, and waives them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from datetime import date

from boardkit.audit.policy import Policy, Waiver
from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit.format.times import format_time
from boardkit.limits import LISTED_FINDINGS_PER_CODE
from boardkit.state.catalogue import Rule
from boardkit.state.findings import Evidence, Finding, fingerprint
from boardkit.views.report import Waived
from boardkit.views.rules import AUDIT_RULES, RULES

# With these waived, a run could pass with nothing verified. Each has another way out.
UNWAIVABLE = frozenset({"no-board", *AUDIT_RULES}) - {"witness-mismatch"}
# While one of these stands, no head is kept or signed.
UNSOUND = frozenset({"no-board", "history-mismatch", "checkpoint-mismatch", "witness-mismatch"})

_SEVERITY_ORDER = {"error": 0, "warning": 1, "note": 2}
# Enough for any frame under the usual cap.
_EVIDENCE_CHARS = 5000


def rule_for(code: str) -> Rule:
    if code not in RULES:
        from difflib import get_close_matches

        close = get_close_matches(code, RULES, 1)
        advice = f"Did you mean {close[0]}?" if close else "`boardkit explain` lists them."
        raise InvalidInput(f"{quoted(code)} is not a finding's code", advice)
    return RULES[code]


def audit_finding(code: str, message: str, about: str, *evidence: Evidence) -> Finding:
    """`about` tells this incident from others of its code."""
    severity, _, advice = AUDIT_RULES[code]
    mark = fingerprint(code, ascii(about))
    return Finding(code, severity, message, advice, mark, evidence=evidence)


class Collector:
    def __init__(self, policy: Policy, now_ms: int) -> None:
        self._policy, self._live = policy, live_waivers(policy.waivers, now_ms)
        self._listed: defaultdict[tuple[str, str], list[Finding]] = defaultdict(list)
        self._rest: dict[tuple[str, str], Finding] = {}
        self.waived: dict[str, Waived] = {}

    def copy(self) -> "Collector":
        """For findings that may not last."""
        other = copy(self)
        other._listed = defaultdict(list, {group: [*each] for group, each in self._listed.items()})
        other._rest = {group: replace(rest) for group, rest in self._rest.items()}
        other.waived = dict(self.waived)
        return other

    def add(self, finding: Finding) -> bool:
        """Returns whether the finding counts."""
        mark = finding.fingerprint
        waiver = None if finding.code in UNWAIVABLE else self._live.get(mark)
        if waiver is None:
            self._count(finding)
            return True
        if earlier := self.waived.get(mark):
            finding = replace(earlier.finding, count=earlier.finding.count + finding.count)
        expires = waiver.expires.isoformat() if waiver.expires else None
        self.waived[mark] = Waived(finding, waiver.reason, expires)
        return False

    def _count(self, finding: Finding) -> None:
        if finding.code in self._policy.fail_on:
            finding.severity = "error"
        elif finding.noise and self._policy.allow_noise:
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

    def remarks(self) -> Iterator[str]:
        expired = {each.fingerprint for each in self._policy.waivers} - self._live.keys()
        unused = len(self._live) - len(self.waived)
        if self._policy.waivers:
            yield (
                f"waivers: {len(self.waived):,} applied, {len(expired):,} expired, and {unused:,}"
                " matched no finding that can be waived."
            )


def live_waivers(waivers: Sequence[Waiver], now_ms: int) -> dict[str, Waiver]:
    today = date.fromisoformat(format_time(now_ms)[:10])
    return {each.fingerprint: each for each in waivers if today <= (each.expires or today)}
