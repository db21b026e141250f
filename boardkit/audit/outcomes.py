"""Where gates and checkpoints put their results."""

from dataclasses import dataclass, field

from boardkit.audit.report import Check
from boardkit.core.findings import Finding


@dataclass(slots=True)
class Outcomes:
    checks: list[Check] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unproven: list[str] = field(default_factory=list)
    #: Whether something failed that waiting will not mend.
    final: bool = False

    def passed(self, name: str, subject: str | None, message: str) -> None:
        self.checks.append(Check(name, subject, True, message))

    def failed(
        self, name: str, subject: str | None, finding: Finding, *, may_pass_later: bool = False
    ) -> None:
        self.checks.append(Check(name, subject, False, finding.message))
        self.findings.append(finding)
        self.final |= not may_pass_later
