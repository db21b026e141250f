"""CSV: a row for the verdict, each check, each finding and each frame that a finding rests on."""

from collections.abc import Iterator

from boardkit.errors import BoardkitError
from boardkit.state.findings import Finding
from boardkit.views.report import Report
from boardkit.views.spreadsheet import csv_text
from boardkit.views.wording import caveats, excuse, summary, verdict

_COLUMNS = (
    *("record", "code", "status", "subject", "message"),
    *("index", "line", "name", "key", "time", "fingerprint", "frame"),
)
_Row = dict[str, object]


def render(report: Report) -> str:
    return _table(*_rows(report))


def no_verdict(error: BoardkitError) -> str:
    return _table({"record": "verdict", "status": "NO VERDICT", "message": str(error)})


def _table(*rows: _Row) -> str:
    return csv_text([_COLUMNS, *(map(row.get, _COLUMNS) for row in rows)])


def _row(*cells: object, **more: object) -> _Row:
    return dict(zip(_COLUMNS, cells, strict=False)) | more


def _rows(report: Report) -> Iterator[_Row]:
    yield _row("verdict", None, verdict(report), report.source, summary(report), time=report.now)
    for check in report.checks:
        status = "passed" if check.ok else "failed"
        yield _row("check", check.name, status, check.subject, check.message)
    for finding in report.findings:
        yield from _finding_rows(finding, finding.severity, finding.message)
    for each in report.waived:
        yield from _finding_rows(each.finding, "waived", f"{each.finding.message}; {excuse(each)}")
    for task in (each for each in report.tasks if each.label in report.statuses):
        yield _row(
            "task",
            None,
            task.state,
            task.label,
            report.statuses[task.label],
            index=task.changed_index,
        )
    for title, sentences in caveats(report):
        yield from (_row(title.lower(), message=each) for each in sentences)


def _finding_rows(finding: Finding, status: str, message: str) -> Iterator[_Row]:
    about, mark = (finding.code, status, finding.task), finding.fingerprint
    yield _row(
        "finding", *about, message, finding.index, finding.line, key=finding.key, fingerprint=mark
    )
    for each in finding.evidence:
        place = (each.index, each.line or None)
        yield _row(
            "evidence", *about, each.role, *place, each.name, each.key, each.at, mark, each.text
        )
