"""What an operator is told: `status`, `task list`, `task show`, `task result` and `revoke`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from boardkit import Identity, NewTask, Worker
from boardkit.format.times import age
from boardkit.state import why
from boardkit.state.terms import RUN_ONLY
from support.cli import boardkit, boardkit_json, eventually, start_boardkit
from support.programs import program


@pytest.fixture
def lead(board_file, connect):
    """The admin, whose key the commands use too."""
    lead = connect(board_file, Identity.default())
    lead.init()
    return lead


@pytest.fixture
def bo(lead, connect):
    bo = connect(lead.url, "calls-itself-this")
    lead.grant(bo.identity, ["work", "task"], name="bo")
    return bo


def listed(url, *flags):
    return {task["task"]: task for task in boardkit_json("task", "list", url, *flags)}


def paste(command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run([program("bash"), "-c", command], env=os.environ | {"PATH": path}, check=True)


def test_every_task_says_why_it_is_as_it_is(lead, bo):
    gone = Identity.generate()
    lead.revoke(gone)
    movable = {"safety": "idempotent"}
    plain = ("ready", "running", "doubt", "failed", "rival", "hand", "lost", "done", "cancelled")
    lead.add_tasks(
        [
            *plain,
            *(NewTask(label, **movable) for label in ("expired", "parked", "retry")),
            *(NewTask(label, approvers=["bo"]) for label in ("ask", "no")),
            NewTask("later", not_before="2999-01-01"),
            NewTask("second", after=["done", "running"]),
            NewTask("blocked", after=["running", "failed"]),
            NewTask("gpu", needs=["gpu"]),
            NewTask("bos", assignee="bo"),
            NewTask("orphan", assignee=gone.key),
        ]
    )
    bo.claim("expired", lease=1), bo.claim("doubt", lease=1), bo.claim("running"), bo.claim("hand")
    bo.claim("failed").fail("no disk")
    bo.claim("retry").fail("flaky")
    bo.claim("parked").release(delay=3600)
    bo.claim("lost").done(float("nan"))
    bo.claim("done").done(1)
    bo.deny("no", "too much")
    lead.resolve("hand", "done", reason="the bank has it", force=True)
    lead.resolve("cancelled", "cancel")
    stand_down(bo, bo.claim("rival"))
    eventually(lambda: len(lead.tasks("in-doubt")) == 2)

    name = f"bo ({bo.identity.key[:8]})"
    expected = {
        "ready": ("ready", False, "ready"),
        "running": ("running", False, f"held by {name} until"),
        "doubt": ("in-doubt", True, f"in doubt: it was held by {name}"),
        "failed": ("failed", True, f"failed under {name}: 'no disk'"),
        "rival": ("in-doubt", True, "another claim may have started"),
        "hand": ("resolved", False, "'the bank has it'"),
        "lost": ("result-lost", False, "result was lost"),
        "done": ("done", False, f"done by {name}"),
        "cancelled": ("cancelled", False, "cancelled by"),
        "expired": ("lease-expired", True, "may take it over"),
        "parked": ("parked", False, "parked until 2"),
        "retry": ("ready", False, "try 1 of 3 failed: 'flaky'"),
        "ask": ("approval", True, f"waiting for approval from {name}"),
        "no": ("denied", True, f"denied by {name}: 'too much'"),
        "later": ("not-before", False, "not before 2999-01-01"),
        "second": ("after", False, "after 'running' (running)"),
        "blocked": ("blocked", True, "after 'failed' (failed)"),
        "gpu": ("needs", False, "can 'gpu'"),
        "bos": ("queued-for", False, f"queued for {name}"),
        "orphan": ("blocked", True, "may not work here"),
    }
    tasks, table = listed(lead.url), boardkit("task", "list", lead.url).stdout
    assert tasks.keys() == expected.keys()
    for label, (reason, stuck, words) in expected.items():
        assert (tasks[label]["reason"], tasks[label]["stuck"]) == (reason, stuck), label
        assert words in tasks[label]["why"]
        status = tasks[label]["status"]
        [row] = [line for line in table.splitlines() if line.split()[0] == label]
        assert f"  {status}  " in row
        assert words.removeprefix(f"{status}: ") in row
    assert tasks["running"]["holder_name"] == "bo"
    assert [label for label in tasks if tasks[label]["in_doubt"]] == ["doubt", "rival"]
    assert tasks["rival"]["remedies"][1]["command"].endswith("rival requeue --force")

    status = boardkit_json("status", lead.url)
    assert status["counts"] == {"queued": 11, "running": 3, "done": 3, "failed": 2, "cancelled": 1}
    assert {each["task"] for each in status["stuck"]} == {k for k, v in expected.items() if v[1]}
    assert [each["reason"] for each in status["stuck"][:3]] == ["in-doubt", "in-doubt", "failed"]
    assert sum(each["count"] for each in status["others"]) == 8
    screen = boardkit("status", lead.url).stdout
    assert "3 more are stuck" in screen
    assert tasks["doubt"]["remedies"][0]["command"] in screen


def stand_down(client, lease):
    from boardkit.work.finish import end

    rival = "11111111-1111-4111-8111-111111111111"
    client._driver.run(end(client._session, lease._held, "fail", elsewhere=[rival]))


@pytest.mark.slow
@pytest.mark.parametrize("label", ["it's $(touch ran) `x` *", "--force", "a\n\x1b[2Jé\u202e'\\7"])
def test_the_command_that_frees_a_task_can_be_pasted(lead, label, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lead.add_task(label)
    lead.claim(label).fail("\x1b[2J")
    screen = boardkit("status", lead.url).stdout
    assert all(line.isprintable() for line in screen.split("\n"))
    paste(screen.partition("to try again:")[2].partition("\n")[0])
    assert lead.task(label).state == "queued"
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_steps_come_beneath_their_task(lead, bo):
    def fulfil(lease):
        lease.step("charge", lambda: 7)
        bo.add_task("order/9/not-a-step", needs=["x"])
        lease.step("ship", lambda: "sent", approvers=[lead.identity])

    lead.add_tasks([NewTask("order/9", safety="idempotent"), NewTask("other", needs=["x"])])
    Worker(bo, fulfil).run(until_idle=True)
    rows = boardkit("task", "list", lead.url).stdout.splitlines()[1:]
    assert [row[:18].rstrip() for row in rows] == [
        *("order/9", "  order/9/charge", "  order/9/ship", "other", "order/9/not-a-step")
    ]
    assert "parked on 'order/9/ship' (needs approval)" in rows[0]

    [stuck] = boardkit_json("status", lead.url)["stuck"]
    paste(stuck["remedies"][0]["command"] + " < /dev/null")
    Worker(bo, fulfil).run(until_idle=True)
    shown = boardkit_json("task", "show", lead.url, "order/9")
    steps = [(step["task"], step["result"]) for step in shown["steps"]]
    assert (shown["state"], steps) == ("done", [("order/9/charge", 7), ("order/9/ship", "sent")])
    assert "order/9/ship " in boardkit("task", "show", lead.url, "order/9").stdout


def test_a_running_task_is_as_old_as_its_claim(lead):
    lead.add_task("long")
    lead.claim("long").checkpoint(1)
    claim = lead.read(task="long")[1]
    assert lead.standing("long").why.since_ms == claim.at_ms
    assert [age(ms) for ms in (-5, 59_999, 60_000, 7_200_000, 10**9)] == [
        "0s",
        "59s",
        "1m",
        "2h",
        "11d",
    ]


def test_the_work_follows_the_answer(lead, monkeypatch):
    lead.add_tasks([*(f"old-{n}" for n in range(60)), "new"])
    for n in range(60):
        lead.resolve(f"old-{n}", "cancel")
    explained, reason_of = [], why.reason_of
    monkeypatch.setattr(
        why, "reason_of", lambda *given: explained.append(given[1]) or reason_of(*given)
    )
    lead.status(), lead.standing("new"), lead.standings(last=1)
    assert set(explained) == {"new"}


def test_watch_shows_each_change(lead):
    with start_boardkit("status", lead.url, "--watch", "--format", "json") as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["counts"]["queued"] == 0
            lead.add_task("ask", approvers=[lead.identity])
            assert json.loads(watcher.stdout.readline())["stuck_counts"] == {"approval": 1}
        finally:
            watcher.terminate()


def test_timers_and_approvers_from_the_command_line(lead, bo):
    url = lead.url
    for _ in range(2):
        boardkit("task", "add", url, "remind", "--delay", "2h", "--approver", "bo")
    boardkit("task", "add", url, "new-year", "--not-before", "2999-01-01T01:00+01:00")
    assert lead.task("remind").approvers == (bo.identity.key,)
    assert lead.task("new-year").not_before == "2999-01-01T00:00:00.000Z"
    why = boardkit("task", "claim", url, "remind", exits=5).stderr
    assert "approval from bo" in why
    assert "not before" in why
    for flags in (
        ["--delay", "soon"],
        ["--not-before", "1/2/26"],
        ["--delay", "1", "--not-before", "2999-01-01"],
    ):
        boardkit("task", "add", url, "bad", *flags, exits=2)

    boardkit("task", "add", url, "poll", "--safety", "idempotent")
    boardkit("task", "claim", url, "poll")
    boardkit("task", "release", url, "poll", "--delay", "15m")
    assert "parked until" in boardkit("task", "claim", url, "poll", exits=5).stderr


@pytest.mark.slow
def test_a_result_is_printed_or_its_absence_explained(lead):
    url = lead.url
    lead.add_tasks(["pay", "bad"])
    lead.claim("bad").fail("no disk")
    assert "no disk" in boardkit("task", "result", url, "bad", exits=1).stderr
    assert "still queued" in boardkit("task", "result", url, "pay", exits=5).stderr
    boardkit("task", "result", url, "none", exits=1)
    boardkit("task", "result", url, "none", "--missing-ok", exits=5)
    with start_boardkit("task", "result", url, "pay", "--wait", "1m") as waiter:
        lead.claim("pay")
        boardkit("task", "resolve", url, "pay", "cancel", "--result", "1", exits=2)
        boardkit("task", "resolve", url, "pay", "done", "--force", "--result", '{"id": "T-1"}')
        assert json.loads(waiter.communicate()[0]) == {"id": "T-1"}


def test_revoke_lists_what_a_key_leaves_and_can_cancel_what_it_made(lead, bo):
    lead.add_tasks(["held", "unrelated", NewTask("kept-for", assignee="bo")])
    bo.add_tasks(["planted", "started", "finished"])
    bo.claim("held"), lead.claim("started"), bo.claim("finished").done()
    left = boardkit_json("revoke", lead.url, "bo")
    assert left["kind"] == "grant"
    assert [t["task"] for t in left["unfinished"]] == ["held", "kept-for", "planted", "started"]
    assert not lead.tasks("cancelled")

    shown = boardkit("revoke", lead.url, "bo", "--cancel-tasks").stdout
    assert [task.label for task in lead.tasks("cancelled")] == ["planted", "started"]
    assert "cancelled: 2" in shown
    assert "held by bo" in shown


@pytest.mark.in_the_clear
def test_revoking_everyone_else_spares_the_members(lead, bo, connect):
    connect(lead.url, "stranger").add_task("spam")
    bo.add_task("real")
    assert boardkit_json("revoke", lead.url, "*", "--cancel-tasks")["cancelled"] == ["spam"]


@pytest.mark.parametrize("verb", ["done", "fail", "release", "renew"])
def test_shells_that_share_a_key_each_act_on_their_own_claim(lead, monkeypatch, verb):
    url = lead.url
    lead.add_task("resize", safety="idempotent")
    first = boardkit_json("task", "claim", url, "resize")["claim"]
    lead.resolve("resize", "requeue", force=True)
    second = boardkit_json("task", "claim", url, "resize")["claim"]

    monkeypatch.setenv("BOARDKIT_CLAIM", first)
    boardkit("task", verb, url, "resize", exits=None)
    assert [each.body["claim"] for each in lead.read(kind=verb)] in ([], [first])
    monkeypatch.setenv("BOARDKIT_CLAIM", second)
    boardkit("task", "done", url, "resize", "--result", '"second"')
    assert lead.result("resize") == "second"


def test_a_second_result_is_not_dropped_in_silence(lead):
    lead.add_task("pay")
    boardkit("task", "claim", lead.url, "pay")
    said = [boardkit("task", "done", lead.url, "pay", "--result", n).stderr for n in (1, 1, 2)]
    assert ["--result was not recorded" in each for each in said] == [False, False, True]


def test_the_remedy_for_a_step_in_doubt_asks_for_its_result(lead):
    lead.add_task("order")
    lead.claim("order")
    lead.add_task("order/charge", needs=[RUN_ONLY])
    lead.claim("order/charge", lease=1)
    eventually(lambda: "order/charge done --result JSON" in boardkit("status", lead.url).stdout)
