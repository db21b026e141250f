"""Which tasks `run` and `work` take, and what `run` says of one that it does not."""

import re

import pytest

from boardkit import Identity
from support.cli import boardkit, eventually
from support.processes import lines

NOTE = ("--", "sh", "-c", 'echo "$BOARDKIT_TASK" >> runs')


@pytest.mark.slow
def test_work_takes_only_what_matches(board):
    board.add_tasks(["resize/1", "pay-invoice-9", "test[py3]", "testp"])
    boardkit(
        "work", board.url, "--until-idle", "--match", "resize/*", "--match", "test[py3]", *NOTE
    )
    assert sorted(lines("runs")) == ["resize/1", "test[py3]"]
    assert board.task("pay-invoice-9").attempt == 0
    boardkit("work", board.url, "--until-idle", "--match", "", *NOTE, exits=2)


@pytest.fixture
def each_second(tmp_path, monkeypatch):
    """Lets the commands that a test starts take a cron line with seconds."""
    (tmp_path / "sitecustomize.py").write_text(
        "import datetime, boardkit.work.worker.schedules as schedules\n"
        "schedules._parsed = lambda line: (line, datetime.UTC)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


@pytest.mark.slow
@pytest.mark.usefixtures("each_second")
def test_every_runs_each_slot_once_across_machines_and_outlasts_a_failure(board, start):
    script = 'echo "$BOARDKIT_TASK" >> runs; false'
    arguments = (board.url, "tick", "--every", "* * * * * *", "--", "sh", "-c", script)
    for name in "ab":
        Identity.generate().save(name)
    machines = [start("run", "--key", name, *arguments) for name in "ab"]
    eventually(lambda: len(lines("runs")) >= 4)
    for machine in machines:
        machine.terminate()
    assert [machine.wait(30) for machine in machines] == [0, 0]
    runs = lines("runs")
    assert len(set(runs)) == len(runs)
    assert all(re.fullmatch(r"tick/[\d-]{10}T[\d:]{8}Z", label) for label in runs)
    assert board.tasks("running") == []
    boardkit("verify", board.url, "--strict")


@pytest.mark.slow
@pytest.mark.usefixtures("each_second")
def test_every_outlasts_an_outage(quirky, connect, start, tmp_path):
    connect(quirky.url).post("hello")
    options = ("--every", "* * * * * *", "--timeout", 2)
    script = "echo x >> runs; until [ -e go ]; do sleep 0.05; done"
    machine = start("run", quirky.url, "tick", *options, "--", "sh", "-c", script, cwd=tmp_path)
    eventually(lambda: lines(tmp_path / "runs"))
    quirky.down = True
    (tmp_path / "go").touch()
    eventually(lambda: "tried again" in machine.stderr.readline())
    before, quirky.down = len(lines(tmp_path / "runs")), False
    eventually(lambda: len(lines(tmp_path / "runs")) > before + 1)


def test_a_bad_cron_line_is_refused_at_the_start(board):
    said = boardkit("run", board.url, "tick", "--every", "61 * * * *", *NOTE, exits=2).stderr
    assert "bad cron line" in said


@pytest.mark.slow
def test_run_says_that_a_task_waits_for_approval_or_a_time(board):
    board.add_task("wire", approvers=[board.identity.key])
    board.add_task("later", delay=3600)
    assert "approval" in boardkit("run", board.url, "wire", *NOTE, exits=5).stderr
    assert "not before" in boardkit("run", board.url, "later", *NOTE, exits=5).stderr
    board.deny("wire", "too much")
    assert "too much" in boardkit("run", board.url, "wire", *NOTE, exits=1).stderr
    assert lines("runs") == []


@pytest.mark.slow
def test_a_task_that_another_claim_may_have_started_is_in_doubt_not_failed(board, connect):
    from boardkit.work.finish import end

    board.add_task("t")
    lease = connect(board.url, Identity.default()).claim("t")
    rival = "11111111-1111-4111-8111-111111111111"
    lease._driver.run(end(lease._session, lease._held, "fail", elsewhere=[rival]))
    assert "in doubt" in boardkit("run", board.url, "t", *NOTE, exits=5).stderr
