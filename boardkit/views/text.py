"""The report for a terminal: the verdict first, and about a screen in all."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Literal

from boardkit.errors import BoardkitError
from boardkit.format.inert import one_line, quoted
from boardkit.state.findings import Evidence, Finding, who
from boardkit.views.report import Report
from boardkit.views.wording import (
    INCIDENTS,
    caveats,
    counted,
    excuse,
    heading,
    passes,
    summary,
    verdict,
)

Paint = Callable[[str, Literal["bold", "dim", "red", "green", "yellow"]], str]
_FINDINGS_SHOWN = 5
_CHECKS_SHOWN = 12
_NAMES_SHOWN = 5
_INCIDENTS_SHOWN = 20
_COLOURS: dict[str, Literal["red", "yellow", "dim"]] = {
    "error": "red",
    "warning": "yellow",
    "note": "dim",
}


def render(report: Report) -> str:
    return "\n".join(report_lines(report, lambda text, _: text, everything=True)) + "\n"


def no_verdict(error: BoardkitError) -> str:
    return f"NO VERDICT  {one_line(str(error))}\n"


def report_lines(report: Report, paint: Paint, everything: bool = False) -> Iterator[str]:
    most = None if everything else _NAMES_SHOWN
    yield f"{paint(verdict(report), 'green' if report.ok else 'red')}  {summary(report)}"
    yield f"Source   {one_line(report.source)}"
    if report.board and not report.receipt:
        title = f", {quoted(report.title)}" if report.title else ""
        pinned = "pinned" if report.pinned else "not pinned"
        yield f"Board    {report.board} ({report.access}, {pinned}{title})"
        yield f"Head     {report.head}"
        for move in report.moves[-(most or 0) :]:
            yield f"Moved    to {one_line(move.to)}, by entry {move.index:,}"
        if report.guards:
            yield f"Guards   {report.quorum} of {one_line(', '.join(report.guards))}"
        yield from _contents(report, most)
    passed = passes(report)
    shown = passed if everything else passed[:_CHECKS_SHOWN]
    yield from (f"Passed   {one_line(each)}" for each in shown)
    if len(passed) > len(shown):
        yield f"Passed   {counted(len(passed) - len(shown), 'more check')}"
    yield from _findings(report.findings, paint, everything)
    for waived in report.waived[:most]:
        finding = waived.finding
        yield f"\n{paint('waived', 'dim')} {heading(finding)}: {one_line(finding.message)}"
        yield f"    → {one_line(excuse(waived))}"
    if most and len(report.waived) > most:
        yield f"\nAlso: {len(report.waived) - most:,} waived. Show them with --all."
    for title, sentences in caveats(report):
        yield paint(f"\n{title}", "bold")
        shown = sentences[:_INCIDENTS_SHOWN] if title == INCIDENTS and not everything else sentences
        yield from (f"  - {one_line(each)}" for each in shown)
        if len(shown) < len(sentences):
            yield f"  - And {len(sentences) - len(shown):,} more. Show them with --all."


def _some(items: Sequence[str], total: int) -> str:
    more = f", and {total - len(items):,} more" if total > len(items) else ""
    return ", ".join(items) + more


def _contents(report: Report, most: int | None) -> Iterator[str]:
    authors = sorted(report.authors, key=lambda each: -each.frames)
    names = [f"{who(each.name, each.key)} {each.frames:,}" for each in authors[:most]]
    yield f"Writers  {_some(names, len(authors))}"
    if report.threads:
        threads = sorted(report.threads, key=lambda each: -each.posts)
        labels = [
            f"{quoted(each.label, 30)} {counted(each.posts, 'post')}" for each in threads[:most]
        ]
        yield f"Threads  {_some(labels, len(threads))}"
    for at, (status, number) in enumerate(Counter(report.statuses.values()).items()):
        having = (label for label, its in report.statuses.items() if its == status)
        labels = [quoted(each, 30) for each in islice(having, most)]
        yield f"{'Tasks' if at == 0 else '':9}{number:,} {status}: {_some(labels, number)}"


def _findings(findings: list[Finding], paint: Paint, everything: bool) -> Iterator[str]:
    serious = [each for each in findings if each.severity != "note"]
    # One of each code comes before a second of any, so that a flood hides nothing.
    firsts = {each.code: each for each in reversed(serious)}
    ranked = sorted(serious, key=lambda each: firsts[each.code] is not each)
    chosen = set(map(id, findings if everything else ranked[:_FINDINGS_SHOWN]))
    hidden: Counter[str] = Counter()
    for finding in findings:
        if id(finding) in chosen:
            yield ""
            yield from finding_lines(finding, paint)
        else:
            hidden[f"{finding.code} ({finding.severity})"] += finding.count
    if hidden:
        rest = ", ".join(f"{number:,} {code}" for code, number in hidden.items())
        yield f"\nAlso: {rest}. Show them with --all."


def finding_lines(finding: Finding, paint: Paint) -> Iterator[str]:
    title = paint(f"{finding.severity} {heading(finding)}", _COLOURS[finding.severity])
    yield f"{title}: {one_line(finding.message)}"
    for evidence in finding.evidence:
        yield paint(f"    {_evidence(evidence)}", "dim")
    yield f"    → {finding.advice}"


def _evidence(evidence: Evidence) -> str:
    if not evidence.line:
        return f"{evidence.role}: {quoted(evidence.text or '', 400)}"
    if evidence.id:
        what = (
            f"{evidence.kind} {evidence.id} by {who(evidence.name, evidence.key)} at {evidence.at}"
        )
    else:
        what = quoted(evidence.text, 70) if evidence.text else f"frame {evidence.hash[:16]}"
    index = "" if evidence.index is None else f" (entry #{evidence.index})"
    return f"{evidence.role}, line {evidence.line}{index}: {what}"
