"""The report as one JSON object. report.schema.json describes it."""

from dataclasses import asdict
from typing import Any

from boardkit.errors import BoardkitError
from boardkit.format.inert import as_json
from boardkit.state.findings import Finding
from boardkit.views.report import Report

SCHEMA = 1


def render(report: Report) -> str:
    return inert_json(report_object(report))


def no_verdict(error: BoardkitError) -> str:
    cause = {"message": error.message, "advice": error.advice}
    return inert_json({"schema": SCHEMA, "ok": False, "error": cause})


def inert_json(value: object) -> str:
    return as_json(value) + "\n"


def report_object(report: Report) -> dict[str, Any]:
    counts = report.counts
    return {
        "schema": SCHEMA,
        "ok": report.ok,
        "source": report.source,
        "receipt": report.receipt,
        "gated": report.gated,
        "strict": report.strict,
        "board": report.board,
        "pinned": report.pinned,
        "access": report.access,
        "title": report.title,
        "head": asdict(report.head),
        "witnessed": report.witnessed,
        "guards": report.guards,
        "quorum": report.quorum,
        "moves": [asdict(each) for each in report.moves],
        "now": report.now,
        "counts": {severity: counts[severity] for severity in ("error", "warning", "note")},
        "findings": [finding_object(finding) for finding in report.findings],
        "waived": [
            finding_object(each.finding) | {"reason": each.reason, "expires": each.expires}
            for each in report.waived
        ],
        "checks": [asdict(check) for check in report.checks],
        "tasks": [
            {
                "task": task.label,
                "state": task.state,
                "attempt": task.attempt,
                "assignee": task.assignee,
                "checkpoint": task.checkpoint,
            }
            | ({"lock": True} if task.is_lock else {})
            for task in report.tasks
        ],
        "statuses": report.statuses,
        "threads": [{"thread": each.label, "posts": each.posts} for each in report.threads],
        "authors": [
            {"key": each.key, "name": each.name, "frames": each.frames} for each in report.authors
        ],
        "settings": report.settings,
        "sha256": report.sha256,
        "incidents": report.incidents,
        "proven": report.proven,
        "unproven": report.unproven,
        "remarks": report.remarks,
    }


def finding_object(finding: Finding) -> dict[str, Any]:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "advice": finding.advice,
        "line": finding.line,
        "index": finding.index,
        "key": finding.key,
        "task": finding.task,
        "fingerprint": finding.fingerprint,
        "count": finding.count,
        "evidence": [asdict(each) for each in finding.evidence],
    }
