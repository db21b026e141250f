"""Delays, approvals of whole tasks, patterns and schedules."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count, islice

import pytest

from boardkit import Client, IdConflict, InvalidInput, Refused, TaskFailed, Worker, verify
from boardkit.client.driver import SystemHost
from boardkit.work.worker.schedules import Schedule
from support.cli import eventually
from support.verdicts import entries
from support.workers import got


async def now(lease):
    return time.time()


def test_a_delay_counts_from_the_first_add(board, connect, work):
    began = time.time()
    first = board.add_task("soon", delay=0.5)
    assert board.claim("soon") is None
    assert connect(board.url, "bo").add_task("soon", delay=0.5).index == first.index
    with pytest.raises(IdConflict):
        board.add_task("soon")
    assert work(board, now) == {"done": 1}
    assert board.result("soon") >= began + 0.5


def test_not_before_is_a_time(board, work):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    board.add_task("later", not_before=tomorrow)
    board.add_task("later", not_before=tomorrow.isoformat())
    board.add_task("overdue", not_before="2020-01-01T00:00:00Z")
    assert work(board, now) == {"done": 1}
    assert board.task("later").state == "queued"


@pytest.mark.parametrize(
    "terms",
    [
        {"delay": -1},
        {"delay": float("nan")},
        {"delay": "1h"},
        {"not_before": "tomorrow"},
        {"not_before": 5},
        {"delay": 1, "not_before": "2030-01-01"},
    ],
    ids=str,
)
def test_a_bad_time_is_refused(board, terms):
    with pytest.raises(InvalidInput):
        board.add_task("t", **terms)


def test_a_release_with_a_delay_writes_nothing_until_it_is_due(board, work):
    board.add_task("poll", safety="idempotent", max_attempts=1)

    async def poll(lease):
        if lease.attempt == 1:
            await got(lease.release(delay=0.5))

    assert work(board, poll) == {"release": 1, "done": 1}
    _, _, release, claim, _ = board.read(task="poll")
    assert claim.at >= release.body["not_before"]


def test_the_first_answer_stands(board, connect, work):
    ada, bo = connect(board.url, "approver"), connect(board.url, "bo")
    for label in ("wire", "gift"):
        board.add_task(label, input=100, approvers=[ada.identity, bo.identity])
    assert (work(board, now), board.claim("wire")) == ({}, None)
    assert ada.approve("wire") == ada.approve("wire") != bo.approve("wire")
    bo.deny("gift", "too much")
    for late_answer, label in [(bo.deny, "wire"), (ada.approve, "gift")]:
        with pytest.raises(Refused, match="first answer stands"):
            late_answer(label)
    assert work(board, now) == {"done": 1}
    with pytest.raises(TaskFailed, match="too much"):
        board.result("gift")
    assert [task.approved for task in board.tasks()] == [True, False]
    assert verify(board.url, strict=True).ok


def test_a_worker_takes_only_what_its_patterns_match(board, work):
    board.add_tasks(["mail/urgent", "mail/a/b", "a[1]?", "a1x", "Mail/x", "pay"])

    def named(name):
        async def handle(lease):
            return name

        return handle

    work(board, {"mail/urgent": named("first"), "mail/*": named("any"), "a[1]?": named("as is")})
    assert [task.result for task in board.tasks()] == ["first", "any", "as is", None, None, None]
    assert len(entries(board.url, "claim")) == 3


@pytest.mark.parametrize("cron", ["", "* * *", "61 * * * *", "0 0 30 2 *", "daily", None, 5])
def test_a_bad_cron_line_is_refused_at_the_start(board, cron):
    with pytest.raises(InvalidInput, match="'backup' has a bad cron line"):
        Worker(board, print, schedules={"backup": cron})


def test_slots_that_nobody_was_there_for_are_skipped_and_said_so(board, background, caplog):
    year = datetime.now(UTC).year
    board.add_task(f"audit/{year - 3}-01-01T00:00:00Z")
    background(Worker(board, lambda lease: None, schedules={"audit": "0 0 1 1 *"}))
    eventually(lambda: "3 slots were missed" in caplog.text)
    assert len(board.tasks()) == 1


@pytest.mark.parametrize("tenths", range(1, 20))
def test_a_timer_that_runs_out_between_two_looks_at_the_clock_is_not_lost(
    shop, monkeypatch, tenths
):
    clock = count(int(time.time() * 1000), 100)
    monkeypatch.setattr(SystemHost, "now_ms", lambda _: next(clock))
    with shop.claim("order") as lease:
        lease.pause("a-moment", tenths / 10)
    shop.add_task("soon", delay=tenths / 10)
    Worker(shop, lambda _: None).run(until_idle=True)
    assert [shop.task(each).state for each in ("order", "soon")] == ["done", "done"]


@pytest.mark.parametrize(
    ("cron", "slots"),
    [
        ("@daily", ["2026-03-28T00:00", "2026-03-29T00:00"]),
        ("@HOURLY", ["2026-03-27T13:00", "2026-03-27T14:00"]),
        ("0 9 * * sat-sun", ["2026-03-28T09:00", "2026-03-29T09:00", "2026-04-04T09:00"]),
        # Summer time begins between these two.
        ("CRON_TZ=Europe/Paris 0 9 * * *", ["2026-03-28T08:00", "2026-03-29T07:00"]),
        ("CRON_TZ=Asia/Tokyo @monthly", ["2026-03-31T15:00"]),
    ],
)
def test_a_cron_line_is_read_as_a_crontab_reads_it(cron, slots):
    found = Schedule("s", cron)._slots(datetime(2026, 3, 27, 12, 30, tzinfo=UTC))
    assert [f"{each:%Y-%m-%dT%H:%M}" for each in islice(found, len(slots))] == slots


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 0 3 * * *", "6 fields"),
        ("CRON_TZ=Mars/Base @daily", "no time zone"),
        ("@reboot", "five"),
    ],
)
def test_a_refused_cron_line_is_told_why(board, cron, words):
    with pytest.raises(InvalidInput, match=words):
        Worker(board, print, schedules={"s": cron})


def test_a_slot_is_skipped_while_the_one_before_it_runs_elsewhere(memory, caplog):
    def slots():
        return [each.label for each in other.tasks()]

    with Client(memory) as board, Client(memory) as other, ThreadPoolExecutor() as pool:
        board.init()
        worker = Worker(board, {"nothing": print}, schedules={"backup": "* * * * *"})
        pool.submit(worker.run)
        try:
            eventually(lambda: memory.advance(61) or slots())
            running = max(each.task for each in iter(lambda: other.claim_next(lease=3600), None))
            eventually(lambda: memory.advance(61) or "is still running" in caplog.text)
            assert running in slots()[-2:]
            for label in slots():
                other.cancel(label)
            before = slots()
            eventually(lambda: memory.advance(61) or slots() != before)
        finally:
            worker.stop()


def test_a_clock_that_was_ahead_for_a_moment_silences_no_schedule(shop, memory):
    schedule, session = Schedule("backup", "* * * * *"), shop._connection.session

    def next_after(jump_ms):
        memory.advanced_ms += jump_ms
        looks = iter([False])
        flow = schedule.next_task(session, lambda: next(looks, True))
        try:
            next(flow)
        except StopIteration as stop:
            return stop.value

    assert next_after(0) is None
    ahead = next_after(3_600_000)
    next_after(-3_600_000)
    assert next_after(60_000) < ahead


def test_a_time_with_no_zone_is_refused_away_from_utc(board, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        try:
            with pytest.raises(InvalidInput, match="zone"):
                board.add_task("t", not_before=datetime.fromisoformat("2030-01-01T09:00"))
        finally:
            patch.undo()
            time.tzset()
    assert board.tasks() == []
