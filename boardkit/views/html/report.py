"""Gathers entries as they are verified, and writes the page."""

import json
from collections import Counter, defaultdict
from dataclasses import asdict
from itertools import count

from boardkit.format.times import parse_time
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding
from boardkit.state.members import Grant
from boardkit.state.reader import Reader
from boardkit.state.why import Explainer
from boardkit.version import __version__
from boardkit.views.html import markup
from boardkit.views.html.history import History, task_named_by
from boardkit.views.html.standing import TONES, standing_of, troubles
from boardkit.views.report import Report

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class HtmlReport:
    """Give `observe` to `verify` as `on_entry`, and then `render` its report."""

    def __init__(self) -> None:
        self._history = History()

    def observe(self, entry: Entry) -> None:
        self._history.add(entry)

    def render(self, report: Report) -> str:
        style, script = markup.style("page.css", "viewer.css"), markup.script("viewer/report.js")
        by_code: dict[tuple[str, str], list[Finding]] = {}
        for finding in report.findings:
            by_code.setdefault((finding.severity, finding.code), []).append(finding)
        tasks = self._tasks(report) if self._history else []
        page = markup.templates().get_template("report.html")
        return page.render(
            report=report,
            by_code=by_code,
            troubles=troubles(Counter(str(task["status"]) for task in tasks)),
            has_entries=bool(self._history),
            version=__version__,
            style=style,
            script=script,
            policy=markup.security_policy(style, script),
            data=markup.script_data(self._given(report) | {"tasks": tasks}),
        )

    def _given(self, report: Report) -> dict[str, object]:
        """What checker/viewer/report.js reads. Entries are lists, to be small."""
        writers: defaultdict[tuple[str, str], int] = defaultdict(count().__next__)
        entries = [
            [
                *(each.index, each.line, each.kind, each.id, writers[each.name, each.key]),
                *(each.at, each.effective, _shown_body(each)),
            ]
            for each in self._history
        ]
        return {
            "now": parse_time(report.now),
            "frames": report.head.size,
            "entries": entries,
            "writers": list(writers),
            "members": [asdict(member) for member in report.members],
            "guards": report.guards,
            "quorum": report.quorum,
            "moves": [asdict(move) for move in report.moves],
            "tones": TONES,
        }

    def _tasks(self, report: Report) -> list[dict[str, object]]:
        self._history.faults.clear()
        for finding in (*report.findings, *(each.finding for each in report.waived)):
            self._history.note(finding)
        explainer, rows = _ReportExplainer(report, self._history), []
        for task in report.tasks:
            status, why, remedies = standing_of(task, explainer, self._history)
            parent = explainer.step_of(task)
            row: dict[str, object] = {"label": task.label, "status": status, "why": why}
            row |= {"state": task.state, "attempt": task.attempt, "stepOf": parent and parent.label}
            if remedies:
                row["remedies"] = [(each.when, each.command("URL")) for each in remedies]
            rows.append(row)
        return rows


def _shown_body(entry: Entry) -> str:
    """No other body is in the page: the address of a guard or a new place may be a secret."""
    is_shown = entry.kind == "post" or task_named_by(entry) is not None
    return _compact(entry.body) if is_shown else "{}"


class _ReportExplainer(Explainer):
    """A report outlives its reader, but has all of its state that explains a task."""

    def __init__(self, report: Report, history: History) -> None:
        reader = Reader()
        reader.ledger.tasks.update((task.label, task) for task in report.tasks)
        for member in report.members:
            reader.members.grants[member.key] = [Grant(0, frozenset(member.scopes), {})]
        self._names = {each.key: each.name for each in report.authors}
        self._names |= {each.key: each.name for each in report.members if each.name}
        super().__init__(reader, history.entry, parse_time(report.now))

    def name(self, key: str | None) -> str | None:
        return self._names.get(str(key))
