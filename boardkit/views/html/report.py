"""The report as one self-contained web page."""

import json
from dataclasses import asdict

from boardkit.format.series import Series
from boardkit.format.times import parse_time
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding
from boardkit.state.state import State
from boardkit.state.status import TONES, reasons_of, troubles_of
from boardkit.state.why import closing_entry, why_of
from boardkit.version import __version__
from boardkit.views.html import markup
from boardkit.views.report import Report
from boardkit.views.signed import signed_json
from boardkit.views.wording import settings_of

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def render(report: Report) -> str:
    """With no `report.state`, the page has only the verdict and the findings."""
    style, script = markup.style("page.css", "viewer.css"), markup.script("viewer/report.js")
    by_code: dict[tuple[str, str], list[Finding]] = {}
    for finding in report.findings:
        by_code.setdefault((finding.severity, finding.code), []).append(finding)
    state, now_ms = report.state or State(), parse_time(report.now)
    page = markup.templates().get_template("report.html")
    return page.render(
        report=report,
        settings=settings_of(report),
        by_code=by_code,
        troubles=troubles_of(state, reasons_of(state, now_ms)),
        tones=TONES,
        has_entries=state.tree.size > 0,
        is_end_unproven=any("removed from the end" in each for each in report.unproven),
        is_opened=state.keyring.opener() is not None,
        version=__version__,
        style=style,
        script=script,
        policy=markup.security_policy(style, script),
        data=markup.script_data(_given(report, state, now_ms)),
    )


def _given(report: Report, state: State, now_ms: int) -> dict[str, object]:
    """What checker/viewer/report.js reads. Entries are lists, to be small."""
    opened = state.keyring.open_all(list(state.history.after()))
    names = {each.key: state.name(each.key) for each in report.members}
    names |= {each.key: state.name(each.key) or each.name for each in opened}
    numbers = {key: number for number, key in enumerate(names)}
    entries = [
        [
            *(each.index, each.line, each.kind, each.id, numbers[each.key]),
            *(each.at, each.effective, _shown_body(each, report.pieces), each.stand_in),
        ]
        for each in opened
    ]
    return {
        "now": now_ms,
        "frames": report.head.size,
        "entries": entries,
        "names": list(names.items()),
        "members": [
            asdict(each) | {"doubtFrom": state.members.doubts.get(each.key)}
            for each in report.members
        ],
        "guards": report.guards,
        "quorum": report.quorum,
        "moves": [asdict(move) for move in report.moves],
        "tones": TONES,
        "tasks": [_task(state, label, now_ms) for label in reasons_of(state, now_ms)],
    }


def _task(state: State, label: str, now_ms: int) -> dict[str, object]:
    why, task = why_of(state, label, now_ms), state.tasks.get(label)
    row: dict[str, object] = {
        "label": label,
        "status": why.status,
        "why": why.detail,
        "stuck": why.is_stuck,
        "state": task.state if task else "missing",
        "attempt": task.attempt if task else 0,
        "stepOf": task and task.step_of,
    }
    if task and (closing := closing_entry(state, task)):
        row["resultAt"] = closing.index
    if task and (terms := task.terms) and terms.approvers is not None:
        doubted_at = terms.asked_index if state.was_asked_by_a_thief(task) else terms.answer_index
        row["approval"] = {
            "approvers": list(dict.fromkeys(terms.approvers)),
            "askedAgainAt": terms.asked_index or None,
            "decidedAt": terms.answer_index or None,
            "doubtedAt": doubted_at if terms.approved and state.doubted_approver(task) else None,
        }
    if why.is_stuck and why.remedies:
        row["remedies"] = [(each.when, each.command("URL")) for each in why.remedies]
    return row


def _shown_body(entry: Entry, pieces: Series[str] | None) -> str:
    """No other body is in the page: the address of a guard or a new place may be a secret."""
    if entry.kind != "post" and entry.task is None:
        return "{}"
    signed = pieces and signed_json(pieces[at] for at in entry.part_indexes or [entry.index])
    return signed if signed and "sealed" not in json.loads(signed) else _compact(entry.body)
