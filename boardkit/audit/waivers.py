"""Adds waivers for today's findings to boardkit.toml."""

import json
import os
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date

from boardkit.audit.config import VERSION
from boardkit.audit.findings import UNWAIVABLE, live_waivers
from boardkit.audit.policy import Path, Policy, Waiver, parse_day
from boardkit.audit.verify import Auditor
from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line
from boardkit.limits import NEW_WAIVERS
from boardkit.state.findings import Finding
from boardkit.storage.files import replacing
from boardkit.storage.textfiles import read_text
from boardkit.views.report import Report


def waive_findings(
    audit: Callable[[Policy], Auditor], policy: Policy, file: str, reason: str, until: str | None
) -> tuple[Report, int]:
    """Returns the verdict with no waiver applied, and how many waivers were added.

    A job that keeps the flag would otherwise pass on its next run, whatever it had found.
    """
    remark = "write-waivers: no waiver is applied in a run that writes them."
    auditor = audit(replace(policy, waivers=(), remarks=(*policy.remarks, remark)))
    waived = live_waivers(policy.waivers, auditor.clock())
    expires = None if until is None else parse_day(until)
    Waiver("0" * 32, reason, expires)
    found: dict[str, Finding] = {}

    def note(finding: Finding) -> None:
        is_new = finding.code not in UNWAIVABLE and finding.fingerprint not in waived
        if is_new and finding.severity != "note":
            found[finding.fingerprint] = finding
        if len(found) > NEW_WAIVERS:
            raise InvalidInput(
                f"there are over {NEW_WAIVERS:,} findings to waive",
                "If strangers caused them, use --allow-noise.",
            )

    auditor.on_finding = note
    report = auditor.verdict()
    if found:
        add_waivers(file, found.values(), reason, expires)
    return report, len(found)


def add_waivers(path: Path, findings: Iterable[Finding], reason: str, expires: date | None) -> None:
    """All that the file holds stays, comments included."""
    exists = os.path.exists(os.path.expanduser(path))
    text = (exists and read_text(path, "the settings").rstrip()) or f"version = {VERSION}"
    for finding in findings:
        text += (
            f"\n\n# {finding.code}: {one_line(finding.message, 200)}\n[[waivers]]\n"
            f'fingerprint = "{finding.fingerprint}"\n'
            f"reason = {json.dumps(one_line(reason), ensure_ascii=False)}"
        )
        text += f"\nexpires = {expires}" if expires else ""
    try:
        tomllib.loads(text)
    except ValueError:
        raise InvalidInput(
            f"waivers cannot be added to {path}", "Write those that it has as [[waivers]] tables."
        ) from None
    with replacing(path) as file:
        file.write(f"{text}\n".encode())
