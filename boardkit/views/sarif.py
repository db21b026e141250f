"""SARIF 2.1.0. GitHub opens an alert for every result, so passes and waivers are only notes."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from boardkit.errors import BoardkitError
from boardkit.format.inert import one_line
from boardkit.state.findings import Finding
from boardkit.version import __version__
from boardkit.views.as_json import inert_json
from boardkit.views.report import Report
from boardkit.views.rules import RULES
from boardkit.views.wording import caveats, excuse, heading, passes

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
# GitHub reads only the second.
_FINGERPRINTS = ("boardkit/v1", "primaryLocationLineHash")


def render(report: Report) -> str:
    uri = _uri(report.source)
    results = [_result(report, finding, uri) for finding in report.findings]
    notes = [f"Passed: {each}" for each in passes(report)]
    notes += [
        f"{heading(each.finding)}: {each.finding.message}; {excuse(each)}" for each in report.waived
    ]
    notes += [f"{title}: {each}" for title, sentences in caveats(report) for each in sentences]
    properties = {"ok": report.ok, "board": report.board, "head": str(report.head)}
    return _log(True, notes, results=results, properties=properties)


def no_verdict(error: BoardkitError) -> str:
    # An empty list of results would say that all the earlier ones are mended.
    return _log(False, [f"no verdict: {error}"])


def _log(successful: bool, notes: list[str], **more: Any) -> str:
    rules = [
        {
            "id": code,
            "shortDescription": {"text": code},
            "fullDescription": {"text": rule.meaning},
            "help": {"text": rule.advice},
            "defaultConfiguration": {"level": rule.severity},
        }
        for code, rule in RULES.items()
    ]
    level = "note" if successful else "error"
    invocation = {
        "executionSuccessful": successful,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(each)} for each in notes
        ],
    }
    tool = {"driver": {"name": "boardkit", "version": __version__, "rules": rules}}
    run = {"tool": tool, "invocations": [invocation], **more}
    return inert_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _result(report: Report, finding: Finding, uri: str) -> dict[str, Any]:
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": finding.line or 1}}
    return {
        "ruleId": finding.code,
        "level": "error" if report.fails_on(finding) else finding.severity,
        "message": _message(finding.message),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": dict.fromkeys(_FINGERPRINTS, finding.fingerprint),
        "occurrenceCount": finding.count,
    }


def _message(text: str) -> dict[str, str]:
    """Even in SARIF's plain text, brackets make links and braces make placeholders."""
    escaped = re.sub(r"[\\\[\]]", r"\\\g<0>", one_line(text))
    return {"text": escaped.replace("{", "{{").replace("}", "}}")}


def _uri(source: str) -> str:
    """Code scanning takes only paths, so a URL is given as one, without its scheme."""
    if not os.path.isabs(source):
        return quote(source.partition("://")[2] or source, errors="replace")
    path, here = Path(source), Path.cwd()
    if path.is_relative_to(here):
        return quote(path.relative_to(here).as_posix(), errors="replace")
    return path.as_uri()
