"""What a task is said to be, where its state alone would mislead."""

import io
from pathlib import Path

import pytest

from boardkit import Identity, Refused, TaskFailed, Worker, verify
from support.cli import boardkit, boardkit_json, eventually
from support.walls import Wall, key_of

RUN = ["boardkit-run"]


@pytest.fixture
def board(board_file, connect):
    board = connect(board_file, Identity.default())
    board.init()
    return board


@pytest.fixture
def saved(board_file, connect):
    def save(wall):
        Path(board_file).write_bytes(wall.data)
        return connect(board_file)

    return save


def test_two_dones_are_a_task_run_twice_that_needs_a_person(saved):
    wall = Wall()
    wall.add("ada", "task", {"task": "pay"})
    wall.add("ada", "done", {"task": "pay", "claim": wall.claim("ada", "pay").id})
    wall.add("bo", "done", {"task": "pay"})
    board = saved(wall)
    assert board.status().stuck_counts == {"run-twice": 1}
    for words in (["task", "list"], ["status"], ["verify"]):
        assert "run twice" in boardkit(*words, board.url, exits=None).stdout
    assert boardkit("task", "show", board.url, "pay").stdout.startswith(
        "'pay' is run twice: done by"
    )


def test_runs_of_a_label_that_nobody_added_are_shown(saved):
    wall = Wall()
    for name in ("ada", "bo"):
        wall.add(name, "done", {"task": "ghost", "result": name})
    board = saved(wall)
    shown = boardkit_json("task", "show", board.url, "ghost")
    assert (shown["status"], shown["state"]) == ("run twice", "missing")
    assert [each["body"]["result"] for each in shown["timeline"]] == ["ada", "bo"]
    assert [each.task.label for each in board.status().stuck] == ["ghost"]
    assert board.tasks() == []


@pytest.mark.parametrize("safety", ["once", "idempotent"])
def test_a_done_after_a_cancel_has_run_and_keeps_its_result(board, safety):
    board.add_task("pay", safety=safety)
    with board.claim("pay") as lease:
        board.resolve("pay", "cancel", force=True)
        lease.done("ch_1")
    assert (board.standing("pay").status, board.result("pay")) == ("done late", "ch_1")
    shown = boardkit("task", "show", board.url, "pay").stdout
    assert 'result: "ch_1"' in shown
    assert "done (ran anyway)" in shown
    with pytest.raises(Refused, match="--force"):
        board.resolve("pay", "requeue")

    board.resolve("pay", "requeue", force=True)
    assert Worker(board, lambda _: "ch_2").run(until_idle=True) == {"done": 1}
    assert (board.standing("pay").status, board.result("pay")) == ("repeated", "ch_2")


def test_resolving_it_as_done_keeps_that_result(board):
    board.add_task("pay")
    lease = board.claim("pay")
    board.resolve("pay", "cancel", force=True)
    lease.done("ch_1")
    board.resolve("pay", "done")
    assert (board.standing("pay").status, board.result("pay")) == ("resolved by hand", "ch_1")


def test_a_requeue_that_had_not_seen_the_late_done_starts_nothing(saved):
    wall = Wall()
    wall.add("olga", "task", {"task": "pay"})
    claim = wall.claim("bo", "pay").id
    wall.add("olga", "resolve", {"task": "pay", "attempt": 1, "outcome": "cancel"})
    wall.add("bo", "done", {"task": "pay", "claim": claim, "result": 7})
    wall.add("olga", "resolve", {"task": "pay", "attempt": 1, "outcome": "requeue"}, seen=4)
    board = saved(wall)
    assert (board.task("pay").state, board.standing("pay").status) == ("queued", "done late")
    assert board.claim("pay") is None
    assert Worker(board, lambda _: None).run(until_idle=True) == {}
    assert board.once("pay", lambda: 8) == 7


def test_a_cancelled_task_whose_holder_is_at_work_is_not_requeued(board):
    board.add_task("pay")
    assert board.claim("pay")
    board.resolve("pay", "cancel", force=True)
    why = board.standing("pay").why
    assert ("may have run it" in why.text, why.remedies) == (True, ())
    with pytest.raises(Refused, match="may still be at work"):
        board.resolve("pay", "requeue")


def test_an_error_belongs_to_its_attempt(board):
    board.add_task("mail")
    board.claim("mail").fail("nothing was sent")
    assert board.standing("mail").error == "nothing was sent"
    board.resolve("mail", "requeue")
    board.claim("mail", lease=1)
    standing = eventually(lambda: (s := board.standing("mail")).status == "in doubt" and s)
    assert (standing.error, "nothing was sent" in standing.why.text) == (None, False)


def test_a_once_task_that_ran_again_after_doubt_says_so(board):
    board.add_tasks(["killed", "failed"])
    board.claim("killed")
    board.claim("failed").fail("declined")
    for label in ("killed", "failed"):
        board.resolve(label, "requeue", force=True)
        board.claim(label).done()
    assert verify(board.url).statuses == {"killed": "may have run twice", "failed": "done"}
    assert "'killed' may have run twice" in boardkit("task", "show", board.url, "killed").stdout


def test_a_call_under_a_finished_task_is_no_step_of_it(board):
    board.once("refund", lambda: 1)
    board.once("refund/A-7", lambda: 2)
    assert (board.standing("refund/A-7").step_of, board.standing("refund").steps) == (None, ())


def test_a_step_is_made_by_the_holder_as_its_seen_shows(saved):
    wall = Wall()
    for label in ("a", "a/b"):
        wall.add("ada", "task", {"task": label, "safety": "idempotent"})
    before = len(wall.lines)
    first = wall.claim("ada", "a").id
    held = len(wall.lines)
    wall.add("ada", "release", {"task": "a", "claim": first})
    between = len(wall.lines)
    wall.claim("bo", "a", attempt=2)
    wall.claim("bo", "a/b")
    made = {
        "a/early": ("ada", before, None),
        "a/first": ("ada", held, "a"),
        "a/idle": ("ada", between, None),
        "a/replaced": ("ada", None, None),
        "a/second": ("bo", None, "a"),
        "a/b/longest": ("bo", None, "a/b"),
        "a/b/past": ("ada", held, "a"),
        "a/": ("bo", None, None),
        "a//": ("bo", None, "a"),
    }
    for label, (name, seen, _) in made.items():
        wall.add(name, "task", {"task": label, "needs": RUN}, seen=seen)
    wall.add("bo", "task", {"task": "a/for-any-worker"})
    steps = {each.task.label: each.step_of for each in saved(wall).standings()}
    assert steps == dict.fromkeys(steps) | {label: of for label, (*_, of) in made.items()}


def test_a_step_of_a_cancelled_task_is_not_needed(board):
    board.add_task("order", safety="idempotent")
    handler = lambda lease: lease.step("pay", int, approvers=[board.identity])  # noqa: E731
    Worker(board, handler).run(until_idle=True)
    board.resolve("order", "cancel")
    assert (board.standing("order/pay").status, board.status().stuck) == ("not needed", [])
    with pytest.raises(Refused, match="is not needed"):
        board.approve("order/pay")
    assert board.claim("order/pay") is None
    with pytest.raises(TaskFailed, match="is not needed"):
        board.result("order/pay")


def test_a_key_has_its_granted_name_everywhere(board, connect):
    grace = connect(board.url, "id_ed25519")
    grace.post("before the grant")
    board.grant(grace.identity, ["post", "work"], name="grace")
    board.add_task("pay")
    grace.claim("pay").done()
    for command in (
        "read",
        "members",
        "task list",
        "verify",
        "read --format csv",
        "read --format json",
    ):
        shown = boardkit(*command.split(), board.url).stdout
        assert ("grace" in shown, "id_ed25519" in shown) == (True, False), command
    assert "id_ed25519" not in boardkit("task", "show", board.url, "pay").stdout


def test_a_finding_gives_the_granted_name_and_a_name_that_moves_on_is_dropped():
    wall = Wall()
    wall.add("olga", "grant", {"key": key_of("bo"), "scopes": ["work"], "name": "grace"})
    wall.add("bo", "done", {"task": "ghost"})
    wall.add("olga", "grant", {"key": key_of("cy"), "scopes": ["work"], "name": "Grace"})
    report = verify(io.BytesIO(wall.data), now=wall.now)
    assert report.findings[0].message.startswith("grace (")
    assert [each.name for each in report.authors] == ["olga", "bo"]
    assert [each.name for each in report.members] == ["olga", None, "Grace", None]
