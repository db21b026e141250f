"""JUnit XML: a case for the verdict, each check, each task, and each other code that was found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from boardkit.errors import BoardkitError
from boardkit.format.inert import one_line, without_commands
from boardkit.state.findings import Finding
from boardkit.views.report import Report
from boardkit.views.rules import AUDIT_RULES
from boardkit.views.wording import caveats, excuse, heading, summary

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    suite = Element("testsuite", name="boardkit")
    notes = [f"{title}: {each}" for title, sentences in caveats(report) for each in sentences]
    _case(suite, "board", "verdict", None if report.ok else "failure", summary(report), notes)
    # GitLab shows only the first of the cases that share a name.
    seen: Counter[str] = Counter()
    for check in report.checks:
        name = f"{check.name} {check.subject}" if check.subject else check.name
        seen[name] += 1
        name += f" ({seen[name]})" if seen[name] > 1 else ""
        _case(suite, "checks", name, None if check.ok else "failure", check.message)

    tasks = [each for each in report.tasks if each.label in report.statuses]
    by_task: dict[str | None, list[Finding]] = {task.label: [] for task in tasks}
    by_code: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in report.findings:
        if finding.task in by_task:
            by_task[finding.task].append(finding)
        elif finding.code not in AUDIT_RULES:
            by_code[finding.code].append(finding)
    for task in tasks:
        otherwise = {"done": None, "failed": "failure"}.get(task.state, "skipped")
        status = report.statuses[task.label]
        _case(suite, "tasks", task.label, *_judged(report, by_task[task.label], otherwise, status))
    for code, findings in by_code.items():
        _case(suite, "findings", code, *_judged(report, findings, None, code))
    for waived in report.waived:
        name = f"{waived.finding.code} {waived.finding.fingerprint}"
        _case(suite, "waived", name, "skipped", excuse(waived), [waived.finding.message])
    return _document(suite)


def no_verdict(error: BoardkitError) -> str:
    suite = Element("testsuite", name="boardkit")
    _case(suite, "board", "verdict", "error", f"no verdict: {error}")
    return _document(suite)


def _judged(
    report: Report, findings: list[Finding], otherwise: str | None, message: str
) -> tuple[str | None, str, list[str]]:
    """A case's result, message and details."""
    details = [f"{each.severity} {heading(each)}: {each.message}" for each in findings]
    details += dict.fromkeys(each.advice for each in findings)
    if fault := next(filter(report.fails_on, findings), None):
        return "failure", f"{fault.code}: {fault.message}", details
    return otherwise, message, details


def _case(
    suite: Element,
    group: str,
    name: str,
    result: str | None,
    message: str,
    details: Sequence[str] = (),
) -> None:
    case = SubElement(suite, "testcase", classname=f"boardkit.{group}", name=one_line(name))
    element = SubElement(case, result or "system-out")
    if result:
        element.set("message", one_line(message))
    text = "\n".join(map(one_line, (message, *details)))
    # Jenkins and GitLab read [[ATTACHMENT|path]] in a case's output as a file to show.
    element.text = text.replace("[[", r"[\x5b")


def _document(suite: Element) -> str:
    totals = {name: str(sum(1 for _ in suite.iter(tag))) for name, tag in _TOTALS.items()}
    suite.attrib.update(totals)
    root = Element("testsuites", totals)
    root.append(suite)
    indent(root)
    xml = tostring(root, "us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{without_commands(xml, "&#35;")}\n'
