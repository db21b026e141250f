"""Gives one board to both readers, and puts what each concludes in one form."""

import base64
import io
import json
import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from boardkit import BoardUnreachable, verify
from boardkit.format.times import format_time
from boardkit.views.as_json import finding_object
from core.reading import Reading

NO_VERDICT = {"ok": None}


@contextmanager
def javascript(node, program="verdicts.js"):
    """Yields a function that asks one Node process about a board."""
    command = [node, Path(__file__).with_name(program)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:

        def ask(data, now_ms, pinned):
            asked = {"base64": base64.b64encode(data).decode(), "board": pinned, "now": now_ms}
            print(json.dumps(asked), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def python_report(data, now_ms, pinned, **options):
    """None if there is no verdict. The text is kept from being taken for HTML, JSON or UTF-16."""
    plain = io.BytesIO(b"board".ljust(10_000, b".") + data)
    try:
        return verify(plain, now=format_time(now_ms), board=pinned, **options)
    except BoardUnreachable:
        return None


def conclusions(verdict):
    """What `boardkit.verify` promises of a verdict, from either reader."""
    if verdict is None or "error" in verdict:
        return NO_VERDICT
    findings = Counter()
    for each in verdict["findings"]:
        findings[each["code"], each["severity"], each["line"] or 0] += each["count"]
    same = ("ok", "board", "head", "witnessed", "tasks", "threads")
    moves = [each["index"] for each in verdict["moves"]]
    return {name: verdict[name] for name in same} | {
        "findings": sorted(findings.items()),
        "moves": moves,
    }


def both_conclusions(ask, data, now_ms, pinned):
    """Of the bare readers. `verify` also gives no verdict on a copy that looks reformatted."""
    reading = Reading([data], now_ms, pinned)
    verdict, route = reading.verdict(), reading.reader.route
    verdict |= {
        "findings": [finding_object(each) for each in reading.findings],
        "tasks": [{"task": label, **task} for label, task in verdict["tasks"].items()],
        "threads": [{"thread": label, "posts": n} for label, n in verdict["threads"].items()],
        "moves": [{"index": move.index} for move in route.moves],
    }
    ours = None if route.is_skipping else verdict
    theirs = ask(data, now_ms, pinned)
    # Only a report marks locks, so test_statuses.py compares the marks.
    for task in theirs.get("tasks", ()):
        task.pop("lock", None)
    return conclusions(ours), conclusions(theirs)
