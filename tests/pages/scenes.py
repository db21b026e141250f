"""Boards for the pages: one with hundreds of posts and tasks, and one with every status."""

import base64
import hashlib
from datetime import UTC, datetime

from support.walls import Wall, key_of, time_text

LONG_POST = "The migration plan, in full. " * 450 + "Zeppelin"
BUDGET = b"<script>alert(1)</script>\nitem,cents\nservers,120000\n"
WHEEL = hashlib.sha256(b"wheel").hexdigest()
COMMAND = hashlib.sha256(b"make dist").hexdigest()
ORDINARY = [
    "\u05e9\u05dc\u05d5\u05dd\u200f!",
    "a \u2067\u0645\u0631\u062d\u0628\u0627\u2069 b",
    "Donau\xaddampf",
    "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
]
STATUSES = {
    "pay/invoice-7": "run twice",
    "mail/welcome": "run unclaimed",
    "drop/old-table": "run unapproved",
    "refund/1182": "in doubt",
    "test/py3.13": "failed",
    "order/9/ship": "failed",
    "resize/hero.png": "lease expired",
    "deploy/friday": "denied",
    "publish/docs": "blocked",
    "deploy/production": "needs approval",
    "index/search": "repeated",
    "export/all": "result lost",
    "backup/nightly": "running",
    "order/9": "waiting",
    "remind/9": "waiting",
    "announce/v7": "waiting",
    "lint/docs": "queued",
    "sms/4410": "resolved by hand",
    "migrate/v6": "cancelled",
    "build/7c63366": "done",
    "order/9/charge": "done",
}
_FAR = 60 * 60 * 24 * 365 * 100


def busy_wall(crowd=150, ends_now=False):
    """It reads the same at any time from `wall.now` to six days later."""
    wall = Wall(title="Release 7")
    if ends_now:
        wall.wait(int((datetime.now(UTC) - wall.now).total_seconds()) - 8 * crowd - 800)
    wall.grant("olga", "ada", "post", "task", "work", give_name="ada")
    wall.grant("olga", "grace", "post", give_name="grace")
    wall.marks = _talk(wall, crowd)
    for number in range(crowd):
        label, worker = f"thumbnail/{number:04}", f"worker-{number % 6}"
        wall.task("olga", label, safety="idempotent")
        claim = wall.claim(worker, label)
        wall.wait(1)
        wall.done(worker, label, claim, result={"bytes": 1000 + number})
    _good_work(wall)
    _trouble(wall)
    _waits(wall)
    wall.grant("olga", "eve")
    wall.wait(600)
    return wall


def _talk(wall, crowd):
    marks = {"first": wall.size}
    first = wall.post("ada", "Shall we ship on Monday?", thread="release")
    for number in range(crowd):
        wall.wait(7)
        wall.post(f"worker-{number % 6}", f"Batch {number} is through.", thread="release")
    marks["reply"] = wall.size
    wall.post("bo", "Yes, once the tests pass.", thread="release", reply_to=first)
    marks["long"] = wall.size
    file = {"name": "budget.html", "base64": base64.b64encode(BUDGET).decode()}
    data = {"cents": 2**64 + 1, "items": ["servers"]}
    wall.post("ada", LONG_POST, thread="plans", file=file, data=data)
    marks["ordinary"] = wall.size
    wall.post("bo", "\n".join(ORDINARY), thread="plans")
    return marks


def _run(wall, label, worker, maker="olga", **fields):
    wall.task(maker, label, **fields)
    wall.wait(2)
    return wall.claim(worker, label)


def _good_work(wall):
    claim = _run(wall, "build/7c63366", "bo", approvers=None, input={"ref": "main"})
    artifact = {"name": "dist/app-7.0-py3-none-any.whl", "digest": {"sha256": WHEEL}}
    result = {"exit": 0, "output": "built\n1 wheel\n", "command_sha256": COMMAND}
    wall.done("bo", "build/7c63366", claim, result=result | {"artifacts": [artifact]})
    wall.done("bo", "export/all", _run(wall, "export/all", "bo"), result_error="it is 50 MB")
    _run(wall, "sms/4410", "bo")
    wall.resolve("olga", "sms/4410", 1, "done", reason="the carrier's log has it")
    wall.task("olga", "migrate/v6")
    wall.resolve("olga", "migrate/v6", 0, "cancel")
    wall.task("olga", "backup/nightly")
    wall.claim("worker-2", "backup/nightly", lease=604_800)


def _trouble(wall):
    claim = _run(wall, "pay/invoice-7", "ada", input={"cents": 4200})
    wall.done("ada", "pay/invoice-7", claim, result="transfer 811")
    wall.done("eve", "pay/invoice-7", result="transfer 812")
    wall.task("olga", "mail/welcome")
    wall.done("eve", "mail/welcome")
    claim = _run(wall, "drop/old-table", "eve", approvers=[key_of("grace")])
    wall.done("eve", "drop/old-table", claim)
    _run(wall, "refund/1182", "bo", input={"order": 1182})
    claim = _run(wall, "test/py3.13", "bo", input={"python": "3.13"})
    wall.fail("bo", "test/py3.13", claim, error="exit 1\nFAILED test_clock.py::test_leap_year")
    _run(wall, "resize/hero.png", "worker-3", safety="idempotent")
    first = _run(wall, "index/search", "worker-4", safety="idempotent")
    wall.wait(61)
    second = wall.claim("worker-5", "index/search", attempt=2)
    wall.done("worker-5", "index/search", second)
    wall.done("worker-4", "index/search", first)


def _waits(wall):
    approvers = [key_of("grace"), key_of("ada")]
    wall.task("olga", "deploy/production", approvers=approvers, after=["build/7c63366"])
    wall.task("olga", "deploy/friday", approvers=approvers)
    wall.add("ada", "approval", {"task": "deploy/friday", "approved": False, "reason": "Friday"})
    wall.task("olga", "publish/docs", after=["test/py3.13"])
    wall.task("olga", "announce/v7", after=["deploy/production"])
    wall.task("olga", "remind/9", not_before=time_text(_FAR))
    wall.task("olga", "lint/docs", assignee="bo")
    order = _run(wall, "order/9", "ada", safety="idempotent")
    step = {"maker": "ada", "needs": ["boardkit-run"]}
    wall.done("ada", "order/9/charge", _run(wall, "order/9/charge", "ada", **step))
    wall.fail("ada", "order/9/ship", _run(wall, "order/9/ship", "ada", **step), error="no courier")
    wall.release("ada", "order/9", order, wakes_on=["order/9/ship"], checkpoint={"at": "ship"})


def every_status_wall():
    """The busy wall, and what is easy to show wrongly: late receipts, old errors and names."""
    wall = busy_wall(crowd=1, ends_now=True)
    _late_receipts(wall)
    _second_attempts(wall)
    report = _run(wall, "report/q3", "bo")
    wall.task("bo", "report/q3/chart", needs=["boardkit-run"])
    wall.done("bo", "report/q3", report)
    wall.done("bo", "never/added", result="sent all the same")
    wall.claim("bo", "never/run")
    wall.marks["renamed"] = wall.size
    wall.post("cy", "Call me what you like.", name="first-alias")
    wall.grant("olga", "cy", "post", "task", "work", give_name="carol")
    wall.task("olga", "renamed/work")
    claim = wall.claim("cy", "renamed/work", name="second-alias")
    wall.done("cy", "renamed/work", claim, name="second-alias")
    return wall


def _late_receipts(wall):
    for label in ("late/done", "late/resolved", "late/fail"):
        claim = _run(wall, label, "bo")
        wall.claim("ada", label, seen=wall.size - 1)
        wall.resolve("olga", label, 1, "cancel")
        if label == "late/fail":
            wall.fail("bo", label, claim, error="too late to matter")
        else:
            wall.done("bo", label, claim, result="parcel 77")
    wall.resolve("olga", "late/resolved", 1, "done")


def _second_attempts(wall):
    for label in ("retry/queued", "retry/running", "retry/failed"):
        claim = _run(wall, label, "bo", safety="idempotent", max_attempts=2)
        wall.fail("bo", label, claim, error="the first error")
    wall.claim("bo", "retry/running", attempt=2, lease=604_800)
    claim = wall.claim("bo", "retry/failed", attempt=2)
    wall.fail("bo", "retry/failed", claim, error="the second error")
    wall.fail("bo", "retry/unsure", _run(wall, "retry/unsure", "bo"), error="cut off", unsure=True)
    wall.resolve("olga", "retry/unsure", 1, "requeue")
    wall.done("bo", "retry/unsure", wall.claim("bo", "retry/unsure", attempt=2))
    wall.fail("bo", "retry/requeued", _run(wall, "retry/requeued", "bo"), error="the first error")
    wall.resolve("olga", "retry/requeued", 1, "requeue")


def moved_wall(to, origin="https://old.example/b/wall", **opening):
    """A board that moves with a task in hand, and the marker that its new place begins with."""
    wall = Wall(**opening)
    wall.task("olga", "build")
    wall.claim("bo", "build")
    marker = wall.sign("olga", "arrive", {"from": origin})
    wall.add("olga", "move", {"to": to, "marker": marker.hash.hex()})
    return wall, marker
