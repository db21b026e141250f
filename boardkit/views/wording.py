"""Sentences that every format shares. They are not yet inert."""

from collections.abc import Iterator

from boardkit.state.findings import Finding
from boardkit.views.report import Report, Waived

INCIDENTS = "Also happened"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def verdict(report: Report) -> str:
    return "OK" if report.ok else "FAILED"


def summary(report: Report) -> str:
    if report.receipt:
        return "one entry, not a board: a receipt file was checked, and the board was not read"
    counts = report.counts
    tally = [counted(counts[each], each) for each in ("error", "warning", "note") if counts[each]]
    tally += [f"{len(report.waived):,} waived"] if report.waived else []
    frames = counted(report.head.size, "signed frame")
    return f"{frames} in the log; {', '.join(tally) or 'no findings'}"


def heading(finding: Finding) -> str:
    place = f", line {finding.line}" if finding.line else ""
    index = "" if finding.index is None else f" (entry #{finding.index})"
    return f"{finding.code}{place}{index}"


def passes(report: Report) -> list[str]:
    return [f"{each.name}: {each.message}" for each in report.checks if each.ok]


def excuse(waived: Waived) -> str:
    return f"waived{f' until {waived.expires}' if waived.expires else ''}: {waived.reason}"


def settings_of(report: Report) -> list[str]:
    return [
        *report.settings,
        *(f"SHA-256 of {path}: {each}" for path, each in report.sha256.items()),
    ]


def caveats(report: Report) -> Iterator[tuple[str, list[str]]]:
    """The headed lists of sentences that no format leaves out."""
    lists = {
        "Proven": report.proven,
        INCIDENTS: report.incidents,
        "Settings": settings_of(report),
        "Remarks": report.remarks,
        "Not proven": report.unproven,
    }
    return ((title, sentences) for title, sentences in lists.items() if sentences)
