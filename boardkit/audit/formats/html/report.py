"""Gathers entries as they are verified, and writes the page."""

from collections import Counter
from datetime import datetime

from boardkit import inert
from boardkit.audit.formats.html.markup import asset, script_data, security_policy, templates
from boardkit.audit.formats.html.posts import Posts
from boardkit.audit.formats.html.timeline import Timeline
from boardkit.audit.report import Report
from boardkit.core.entries import Entry
from boardkit.core.findings import Finding, who
from boardkit.core.times import to_ms
from boardkit.version import __version__


class HtmlReport:
    """Give `observe` to `verify` as `on_entry`, and then `render` its report."""

    def __init__(self) -> None:
        self._posts = Posts()
        self._timeline = Timeline()

    def observe(self, entry: Entry) -> None:
        self._timeline.add(entry)
        if entry.kind == "post":
            self._posts.add(entry)

    def render(self, report: Report) -> str:
        style, script = asset("page.css", "report.css"), asset("lists.js", "timeline.js")
        by_code: dict[tuple[str, str], list[Finding]] = {}
        for finding in report.findings:
            by_code.setdefault((finding.severity, finding.code), []).append(finding)
        page = templates().get_template("report.html")
        return page.render(
            report=report,
            by_code=by_code,
            states=Counter(task.state for task in report.tasks),
            has_entries=bool(self._timeline.marks),
            version=__version__,
            style=style,
            script=script,
            policy=security_policy(style, script),
            data=script_data(self._data(report)),
        )

    def _data(self, report: Report) -> dict[str, object]:
        """The long lists, which the scripts show a page at a time. Rows are lists, to be small."""
        timeline, agents = self._timeline, self._timeline.agents
        names = {author.key: author.name for author in report.authors}

        def named(key: str | None) -> str:
            return "" if key is None else who(names.get(key, "unknown"), key)

        return {
            "now": to_ms(datetime.fromisoformat(report.now)),
            "threads": [
                [inert.one_line(label), self._thread(label)] for label in self._posts.by_thread
            ],
            "tasks": [
                [
                    inert.one_line(task.label),
                    task.state,
                    task.safety,
                    task.attempt,
                    named(task.assignee if task.state == "queued" else task.holder),
                ]
                for task in report.tasks
            ],
            "authors": [[each.name, each.key, each.frames] for each in report.authors],
            "agents": [[names.get(key, "unknown"), key[:8]] for key in agents],
            "labels": [inert.one_line(label) for label in timeline.tasks],
            "marks": timeline.marks,
            "bars": [
                [bar.task, bar.start, bar.renewed, bar.end, bar.until_ms, bar.outcome]
                for bar in timeline.bars
            ],
        }

    def _thread(self, label: str) -> list[list[object]]:
        return [
            [
                post.index,
                post.name,
                post.key[:8],
                post.at,
                "\n".join(inert.lines(post.text)),
                post.left_out,
                post.parent,
                post.depth,
            ]
            for post in self._posts.tree(label)
        ]
