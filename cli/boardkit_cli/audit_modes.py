"""The ways to run `verify` that do more than give one verdict."""

import signal
from contextlib import suppress
from typing import TYPE_CHECKING

from boardkit.audit.auditor import Auditor
from boardkit.audit.codes import UNWAIVABLE
from boardkit.audit.following import Follower
from boardkit.audit.formats.as_json import finding_object, inert_json
from boardkit.audit.formats.text import finding_lines
from boardkit.audit.formats.wording import counted
from boardkit.audit.policy import Waiver, parse_day
from boardkit.audit.settings import add_waivers
from boardkit.errors import InvalidInput, TimedOut
from boardkit.inert import one_line
from boardkit.limits import NEW_WAIVERS
from boardkit_cli.output import hint, say, styled

if TYPE_CHECKING:
    from boardkit import Finding, Report


def follow(auditor: Auditor, as_json: bool) -> "Report":
    """Until it is told to stop, or nobody is reading. Returns the latest verdict."""

    def show(finding: "Finding") -> None:
        if as_json:
            text = inert_json(finding_object(finding)).rstrip()
        else:
            text = "\n".join(finding_lines(finding, styled))
        if not say(text):
            raise KeyboardInterrupt

    follower = Follower(auditor, show, lambda text: hint(f"boardkit: {one_line(text)}"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        follower.run()
    if follower.report is None:
        raise TimedOut("stopped before the board had been read once, so there is no verdict")
    return auditor.report()


def waive_findings(auditor: Auditor, file: str, reason: str, until: str | None) -> "Report":
    """The verdict is the one from before, so a job that keeps this flag does not always pass."""
    expires = None if until is None else parse_day(until)
    Waiver("0" * 32, reason, expires)
    found: dict[str, Finding] = {}

    def note(finding: "Finding") -> None:
        if finding.severity != "note" and finding.code not in UNWAIVABLE:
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
    hint(f"boardkit: added {counted(len(found), 'waiver')} to {one_line(file)}, for the next run")
    if lasting := sorted({each.code for each in report.findings if each.code in UNWAIVABLE}):
        hint(f"boardkit: {', '.join(lasting)} cannot be waived")
    return report
