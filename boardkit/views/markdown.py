"""Markdown. All board text is in code spans, where no link, mention or HTML takes effect."""

import re
from collections import Counter
from collections.abc import Iterator

from boardkit.errors import BoardkitError
from boardkit.format.inert import one_line
from boardkit.views.report import Report
from boardkit.views.wording import caveats, excuse, heading, summary, verdict


def render(report: Report) -> str:
    return "".join(f"{line}\n" for line in _lines(report))


def no_verdict(error: BoardkitError) -> str:
    return f"## boardkit: no verdict\n\n{_code(str(error))}\n"


def _code(text: str) -> str:
    text = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text or ' '}`"


def _section(title: str, items: list[str]) -> list[str]:
    return ["", f"### {title}", "", *(f"- {each}" for each in items)] if items else []


def _lines(report: Report) -> Iterator[str]:
    yield from (f"## boardkit: {verdict(report)}", "", summary(report), "")
    yield f"- Source: {_code(report.source)}"
    if report.board:
        yield f"- Board: `{report.board}`, {'pinned' if report.pinned else 'not pinned'}"
        yield f"- Head: `{report.head}`"
    if states := Counter(report.statuses.values()):
        yield f"- Tasks: {', '.join(f'{number:,} {state}' for state, number in states.items())}"
    for title, sentences in caveats(report):
        yield from _section(title, list(map(_code, sentences)))

    findings = [
        f"**{each.severity}** {heading(each)}: {_code(each.message)} (`{each.fingerprint}`)"
        for each in report.findings
    ]
    yield from _section("Findings", findings)
    advice = {each.code: each.advice for each in report.findings if each.severity != "note"}
    yield from _section("What to do", [f"{code}: {text}" for code, text in advice.items()])
    waived = [
        f"{heading(each.finding)}: {_code(each.finding.message)}, {_code(excuse(each))}"
        for each in report.waived
    ]
    yield from _section("Waived", waived)
    passed = [f"{each.name}: {_code(each.message)}" for each in report.checks if each.ok]
    yield from _section("Checks passed", passed)
