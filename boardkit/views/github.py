"""GitHub Actions: annotations for the log, and a step summary that has every finding."""

import os

from boardkit.errors import BoardkitError
from boardkit.format.inert import one_line, without_commands
from boardkit.limits import STEP_SUMMARY_BYTES
from boardkit.views.report import Report
from boardkit.views.wording import caveats, counted, heading, passes, summary, verdict

# GitHub shows this many of each level for one step.
_ANNOTATIONS_SHOWN = 10
_NO_GATE = (
    "No gate was asked for, so this run can pass though no work was done. Is a variable unset?"
    " `require-gate` makes this an error."
)
_CUT = b"\nThe rest does not fit in a step summary. Keep it all with `--output report.md`.\n"


def render(report: Report) -> str:
    levels: dict[str, list[tuple[str, str]]] = {"error": [], "warning": [], "notice": []}
    for finding in report.findings:
        if finding.severity != "note":
            level = "error" if report.fails_on(finding) else "warning"
            levels[level].append((heading(finding), f"{finding.message}. {finding.advice}"))
    levels["notice"] = [(f"waived {heading(w.finding)}", w.finding.message) for w in report.waived]

    lines = [f"{verdict(report)}  {summary(report)}"]
    if not report.gated:
        levels["warning"].insert(0, ("no gate", _NO_GATE))
    for level, items in levels.items():
        if len(items) > _ANNOTATIONS_SHOWN:
            rest = counted(len(items) - _ANNOTATIONS_SHOWN + 1, "more finding")
            items[_ANNOTATIONS_SHOWN - 1 :] = [("more", f"The step summary lists {rest}.")]
        lines += (_annotation(level, *each) for each in items)
    lines += (f"Passed: {one_line(each)}" for each in passes(report))
    lines += (f"{title}: {one_line(each)}" for title, items in caveats(report) for each in items)
    return without_commands("".join(f"{line}\n" for line in lines))


def no_verdict(error: BoardkitError) -> str:
    return without_commands(_annotation("error", "no verdict", str(error))) + "\n"


def _annotation(level: str, title: str, message: str) -> str:
    """The title is our own words. The message ends at the end of its line, whatever it holds."""
    title = title.replace(",", "%2C")
    return f"::{level} title=boardkit {title}::{one_line(message).replace('%', '%25')}"


def add_step_summary(markdown: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        data = markdown.encode()
        with open(path, "ab") as file:
            room = max(0, STEP_SUMMARY_BYTES - file.tell())
            file.write(data if len(data) <= room else data[: data.rfind(b"\n", 0, room) + 1] + _CUT)
