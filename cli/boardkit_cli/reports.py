"""Sends one verdict to standard output and to files, each in its own format."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from importlib import import_module
from typing import IO, TYPE_CHECKING, Any

from boardkit.boards.address import parse_address
from boardkit.client.signals import Interrupted
from boardkit.errors import BoardkitError, InvalidInput, StorageError, TimedOut
from boardkit.format.inert import one_line
from boardkit_cli.output import hint, say, say_json, styled

if TYPE_CHECKING:
    from boardkit import Finding, Policy, Report
    from boardkit.audit.verify import Auditor


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    JUNIT = "junit"
    SARIF = "sarif"
    GITHUB = "github"
    MARKDOWN = "markdown"
    HTML = "html"
    CSV = "csv"


_BY_ENDING = {
    ".sarif": ReportFormat.SARIF,
    ".sarif.json": ReportFormat.SARIF,
    ".json": ReportFormat.JSON,
    ".xml": ReportFormat.JUNIT,
    ".md": ReportFormat.MARKDOWN,
    ".html": ReportFormat.HTML,
    ".csv": ReportFormat.CSV,
    ".txt": ReportFormat.TEXT,
}


def _module(form: ReportFormat) -> Any:
    name = {"json": "as_json", "html": "html.report"}.get(form, form)
    return import_module(f"boardkit.views.{name}")


def _destination(given: str, otherwise: ReportFormat) -> tuple[ReportFormat, str]:
    name, equals, path = given.partition("=")
    if not (path if equals else name):
        raise InvalidInput("--output needs the name of a file")
    if given in list(ReportFormat):
        raise InvalidInput("--output takes a file's name", f"To print it, use --format {given}.")
    if equals and name in list(ReportFormat):
        return ReportFormat(name), path
    if equals and name.isalpha():
        raise InvalidInput(f"{name} is not a format", f"There are: {', '.join(ReportFormat)}.")
    forms = (form for ending, form in _BY_ENDING.items() if given.lower().endswith(ending))
    return next(forms, otherwise), given


def refuse_overwriting(outputs: Iterable[str], inputs: Iterable[object]) -> None:
    def real(path: object) -> str:
        return os.path.realpath(os.path.expanduser(str(path).partition("#board=")[0]))

    outputs = list(outputs)
    named = (parse_address("@").location if e == "@" and outputs else e for e in inputs)
    taken = {real(each) for each in named if each}
    for path in outputs:
        if real(path) in taken:
            raise InvalidInput(f"{path} is used twice in this run, so it is not written")
        taken.add(real(path))


@contextmanager
def writing(output: str | None, kind: str, *inputs: str | None) -> Iterator[IO[bytes]]:
    """The file that the user named, or else standard output."""
    from boardkit.storage.files import replacing

    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    refuse_overwriting([output], inputs)
    with replacing(output, kind) as file:
        yield file


class Reporter:
    def __init__(self, shown: ReportFormat, outputs: list[str], everything: bool) -> None:
        self._shown, self._everything = shown, everything
        self.files = [_destination(each, shown) for each in outputs]
        forms = {shown, *(form for form, _ in self.files)}
        self._has_summary = ReportFormat.GITHUB in forms
        self.needs_history = ReportFormat.HTML in forms

    def begin(self) -> None:
        """If the run is killed, no earlier run's pass is left in a file."""
        unfinished = BoardkitError("the run did not finish")
        for form, path in self.files:
            real = os.path.expanduser(path)
            if os.path.isfile(real) or not os.path.exists(real) or os.path.isdir(real):
                try:
                    _write(path, _no_verdict(form, unfinished))
                except StorageError as fault:
                    raise InvalidInput(fault.message) from None

    def verdict(self, report: "Report") -> None:
        for form, path in self.files:
            _write(path, _module(form).render(report))
        if self._has_summary:
            _summarise(_module(ReportFormat.MARKDOWN).render(report))
        if self._shown is ReportFormat.TEXT:
            say("\n".join(_module(self._shown).report_lines(report, styled, self._everything)))
        else:
            say(_module(self._shown).render(report).rstrip("\n"))

    def no_verdict(self, error: BoardkitError) -> None:
        for form, path in self.files:
            with suppress(StorageError):
                _write(path, _no_verdict(form, error))
        if self._has_summary:
            _summarise(_no_verdict(ReportFormat.MARKDOWN, error))
        if self._shown is not ReportFormat.TEXT:
            say(_no_verdict(self._shown, error).rstrip("\n"))


def _no_verdict(form: ReportFormat, error: BoardkitError) -> str:
    if form is ReportFormat.HTML:
        from html import escape

        line = escape(_no_verdict(ReportFormat.TEXT, error))
        return f'<!doctype html>\n<meta charset="utf-8">\n<title>No verdict</title>\n<p>{line}'
    text: str = _module(form).no_verdict(error)
    return text


def _write(path: str, text: str) -> None:
    from boardkit.storage.files import replacing

    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def _summarise(markdown: str) -> None:
    try:
        _module(ReportFormat.GITHUB).add_step_summary(markdown)
    except OSError as error:
        hint(f"boardkit: the step summary was not written: {one_line(str(error))}")


def follow(auditor: "Auditor", as_json: bool) -> "Report":
    """Until it is told to stop, or nobody is reading. Returns the latest verdict."""
    from boardkit.audit.follow import FindingsFeed
    from boardkit.views.as_json import finding_object
    from boardkit.views.text import finding_lines

    def show(finding: "Finding") -> None:
        lines = finding_lines(finding, styled)
        if not (say_json(finding_object(finding)) if as_json else say("\n".join(lines))):
            raise KeyboardInterrupt

    follower = FindingsFeed(auditor, show, lambda text: hint(f"boardkit: {one_line(text)}"))
    with suppress(KeyboardInterrupt, Interrupted):
        follower.run()
    if follower.report is None:
        raise TimedOut("stopped before the board had been read once, so there is no verdict")
    return auditor.report()


def write_waivers(
    audit: "Callable[[Policy], Auditor]",
    policy: "Policy",
    file: str,
    reason: str,
    until: str | None,
) -> "Report":
    from boardkit.audit.findings import UNWAIVABLE
    from boardkit.audit.waivers import waive_findings
    from boardkit.views.wording import counted

    report, added = waive_findings(audit, policy, file, reason, until)
    hint(f"boardkit: added {counted(added, 'waiver')} to {one_line(file)}, for the next run")
    if lasting := sorted({each.code for each in report.findings if each.code in UNWAIVABLE}):
        hint(f"boardkit: {', '.join(lasting)} cannot be waived")
    return report
