"""SARIF 2.1.0. GitHub opens an alert for every result, so passes and waivers are only notes."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from boardkit.errors import BoardkitError
from boardkit.format.inert import one_line
from boardkit.state.catalogue import Rule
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
_NO_VERDICT = "no-verdict"


def render(report: Report) -> str:
    uri = _uri(report.source)
    results = [_result_of(report, finding, uri) for finding in report.findings]
    notes = [f"Passed: {each}" for each in passes(report)]
    notes += [
        f"{heading(each.finding)}: {each.finding.message}; {excuse(each)}" for each in report.waived
    ]
    notes += [f"{title}: {each}" for title, sentences in caveats(report) for each in sentences]
    properties = {"ok": report.ok, "board": report.board, "head": str(report.head)}
    return _log(True, notes, RULES, results=results, properties=properties)


def no_verdict(error: BoardkitError) -> str:
    """GitHub's uploader wants results, and an empty list would read as a pass."""
    note = f"no verdict: {error}"
    result = _result(_NO_VERDICT, "error", note, "boardkit.toml", 1, _NO_VERDICT)
    rule = Rule("error", "The board was not checked.", "Fix the cause, and run the check again.")
    return _log(False, [note], {_NO_VERDICT: rule}, results=[result])


def _log(successful: bool, notes: list[str], known: Mapping[str, Rule], **more: Any) -> str:
    rules = [
        {
            "id": code,
            "shortDescription": {"text": code},
            "fullDescription": {"text": rule.meaning},
            "help": {"text": rule.advice},
            "defaultConfiguration": {"level": rule.severity},
        }
        for code, rule in known.items()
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


def _result_of(report: Report, finding: Finding, uri: str) -> dict[str, Any]:
    level = "error" if report.fails_on(finding) else finding.severity
    result = _result(finding.code, level, finding.message, uri, finding.line, finding.fingerprint)
    return result | {"occurrenceCount": finding.count}


def _result(
    code: str, level: str, message: str, uri: str, line: int | None, fingerprint: str
) -> dict[str, Any]:
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}}
    return {
        "ruleId": code,
        "level": level,
        "message": _message(message),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": dict.fromkeys(_FINGERPRINTS, fingerprint),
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
