import io

import pytest

from audit.scenes import finish, pinned, save, signer_line, signers_file, team_wall
from boardkit import verify
from boardkit.audit.policy import Policy
from boardkit.audit.verify import Auditor, clock_at
from boardkit.boards.registry import BoardOptions
from boardkit.errors import InvalidInput
from boardkit.state.history import History
from boardkit.state.terms import RUN_ONLY
from support.walls import Wall


def errors(wall, *, pin=True, **asked):
    board = wall.id if pin else None
    report = verify(io.BytesIO(wall.data), board=board, now=wall.now, policy=Policy(**asked))
    codes = [each.code for each in report.findings if each.severity == "error"]
    assert report.ok == (not codes)
    return codes


def test_each_pattern_must_match_and_each_match_be_done():
    wall = team_wall()
    finish(wall, "test[1]")
    assert errors(wall, require_done=["b*", "build", "test[1]"]) == []
    assert errors(wall, require_done=["b*", "deploy-*"]) == ["not-done"]
    assert errors(wall, require_done="Build") == ["not-done"]
    wall.task("olga", "bake")
    assert errors(wall, require_done="b*") == ["not-done"]


def test_a_task_named_like_the_glob_does_not_stand_in_for_its_matches():
    wall = team_wall()
    wall.task("olga", "test-1")
    finish(wall, "test-*")
    assert errors(wall, require_done="test-*") == ["not-done"]


def test_gates_leave_the_ledger_as_it_is():
    wall = Wall()
    finish(wall, "build", "eve")
    policy = Policy(require_done="build", signers=signers_file("bo"))
    gated, plain = verify(save(wall), policy=policy), verify("wall.txt")
    assert (gated.ok, plain.ok) == (False, True)
    assert (gated.tasks, gated.head) == (plain.tasks, plain.head)


@pytest.mark.parametrize(
    "gate", [{"require_done": "build"}, {"require_complete": True}, {"max_age": 60}]
)
def test_a_gate_needs_signers_or_a_pinned_board_closed_to_strangers(gate):
    public = Wall()
    finish(public, "build")
    assert errors(public, **gate) == ["open-board"]
    assert errors(public, **gate, trust_anyone=True) == []
    assert errors(public, **gate, pin=False, signers=signers_file("bo")) == []
    assert errors(team_wall(), **gate, pin=False) == ["open-board"]
    assert errors(team_wall(), **gate) == []


@pytest.mark.parametrize("scope", ["work", "admin"])
def test_a_board_that_was_once_open_stays_suspect(scope):
    wall = team_wall()
    wall.grant("olga", "*", scope)
    wall.grant("olga", "*")
    assert errors(wall, require_done="build") == ["open-board"]


def test_a_done_that_took_no_effect_is_no_receipt():
    wall = Wall()
    wall.task("olga", "build", safety="idempotent")
    slow = wall.claim("bo", "build")
    wall.wait(61)
    takeover = wall.claim("eve", "build", attempt=2)
    wall.done("bo", "build", slow)
    asked = {"require_done": "build", "signers": signers_file("bo")}
    assert errors(wall, **asked) == ["not-done"]
    wall.done("eve", "build", takeover)
    assert errors(wall, **asked) == ["untrusted-key"]


def test_a_task_closed_by_hand_counts_only_if_asked_and_by_a_signer():
    wall = Wall()
    wall.task("olga", "build")
    wall.claim("bo", "build")
    wall.resolve("olga", "build", 1, "done")
    asked = {"require_done": "build", "accept_resolved": True}
    assert errors(wall, require_done="build", signers=signers_file("olga")) == ["not-done"]
    assert errors(wall, **asked, signers=signers_file("olga")) == []
    assert errors(wall, **asked, signers=signers_file("bo")) == ["untrusted-key"]


def test_a_signers_receipt_counts_and_the_report_says_if_a_stranger_chose_the_input():
    def doubts_the_input(*names):
        policy = Policy(require_done=["deploy"], signers=signers_file(*names))
        report = verify(io.BytesIO(wall.data), now=wall.now, policy=policy)
        assert report.ok
        return any("input of 'deploy'" in each and "eve" in each for each in report.unproven)

    wall = Wall()
    finish(wall, "deploy", maker="eve")
    assert doubts_the_input("bo")
    assert not doubts_the_input("bo", "eve")
    wall.grant("olga", "eve", "task")
    assert not doubts_the_input("bo")
    wall.grant("olga", "*", "admin")
    assert doubts_the_input("bo")


def test_a_stranger_cannot_cancel_its_way_to_complete_and_an_admin_can_clear_its_task():
    wall = team_wall()
    wall.grant("olga", "*", "task")
    wall.task("eve", "build-2")
    assert errors(wall, require_done="build*") == ["not-done"]
    wall.resolve("eve", "build-2", 0, "cancel")
    assert errors(wall, require_complete=True) == ["untrusted-key"]
    assert errors(wall, require_done="build*") == ["not-done"]
    wall.resolve("olga", "build-2", 0, "cancel")
    assert errors(wall, require_complete=True, require_done="build*") == []
    assert errors(wall, require_done="build-2") == ["not-done"]


def test_complete_needs_tasks_and_all_of_them_closed():
    assert errors(Wall("members"), require_complete=True) == ["not-complete"]
    wall = team_wall()
    wall.task("olga", "ship")
    wall.fail("bo", "ship", wall.claim("bo", "ship"))
    assert errors(wall, require_complete=True) == ["not-complete"]
    wall.resolve("olga", "ship", 1, "cancel")
    assert errors(wall, require_complete=True) == []
    assert errors(wall, require_done="*") == ["not-done"]


def test_age_is_that_of_each_required_receipt_or_else_of_the_newest_entry():
    wall = team_wall()
    wall.wait(100)
    assert errors(wall, require_done="build", max_age=100) == []
    assert errors(wall, max_age=99) == errors(wall, max_age=0) == ["too-old"]
    wall.post("cy")
    assert errors(wall, max_age=99) == []
    assert errors(wall, require_done="build", max_age=99) == ["too-old"]


def test_neither_a_future_date_nor_a_stranger_keeps_a_wall_fresh():
    wall = team_wall()
    finish(wall, "ship", at=10**6)
    wall.grant("olga", "*", "post")
    wall.wait(1000)
    wall.post("eve")
    assert errors(wall, require_done="ship", max_age=10**7) == ["too-old"]
    assert errors(wall, max_age=60) == ["too-old"]


def test_witnesses_are_distinct_other_keys_that_saw_the_receipt():
    wall = team_wall()
    asked = {"require_done": "build", "min_witnesses": 2}
    wall.witness("di", seen=wall.size - 1)
    for name in ("bo", "cy", "cy"):
        wall.witness(name)
    wall.grant("olga", "*", "post", seen=1)
    wall.witness("eve")
    assert errors(wall, **asked) == ["too-few-witnesses"]
    wall.post("di")
    assert errors(wall, **asked) == []
    assert errors(wall, **asked, signers=signers_file("bo", "cy")) == ["too-few-witnesses"]


def test_a_witness_of_another_history_does_not_count():
    wall = team_wall()
    wall.witness("cy", seen=f"{wall.size}:{'0' * 64}")
    assert set(errors(wall, min_witnesses=1)) == {"history-mismatch", "too-few-witnesses"}


def test_witnesses_or_signers_alone_check_every_receipt():
    assert errors(Wall("members"), min_witnesses=1) == ["too-few-witnesses"]
    assert errors(team_wall(), signers=signers_file("cy")) == ["untrusted-key"]
    assert errors(team_wall(), signers=signers_file("bo")) == []


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ('namespaces="git,boardkit-*"', True),
        ('namespaces="git"', False),
        ('namespaces="*,!boardkit-v1"', False),
        ("cert-authority", False),
        ('valid-after="20260601Z",valid-before="202606010900Z"', True),
        ('valid-after="20260601090001Z"', False),
        ('Valid-Before="20260531Z"', False),
    ],
)
def test_a_signers_options_are_obeyed(options, counts):
    signers = signers_file("cy", extra=signer_line("bo", options))
    expected = [] if counts else ["untrusted-key"]
    assert errors(team_wall(), require_done="build", signers=signers) == expected


def test_an_expired_key_cannot_backdate_past_what_a_signer_wrote():
    wall = team_wall()
    wall.wait(2 * 86_400)
    finish(wall, "ship", at=0)
    signers = signers_file("olga", extra=signer_line("bo", 'valid-before="20260602Z"'))
    assert errors(wall, require_done="build", signers=signers) == []
    assert errors(wall, require_done="ship", signers=signers) == ["untrusted-key"]


@pytest.mark.parametrize(
    "gate", [{"require_done": "ship"}, {"require_complete": True}, {"no_failed_tasks": True}]
)
def test_every_gate_gives_an_unfinished_task_its_one_status(gate):
    wall = team_wall()
    wall.task("olga", "ship")
    wall.fail("bo", "ship", wall.claim("bo", "ship"), unsure=True)
    report = verify(pinned(wall), now=wall.now, policy=Policy(**gate))
    [failed] = [each.message for each in report.checks if not each.ok]
    assert report.statuses["ship"] == "in doubt"
    assert failed.startswith("'ship' is not done (in doubt): it was cut off under bo")
    assert report.state is None


@pytest.fixture
def reads(monkeypatch):
    """The index of each entry that is fetched from a history."""
    indexes = []
    for name in ("get", "__getitem__"):

        def fetch(history, index, real=getattr(History, name)):  # noqa: B008
            indexes.append(index)
            return real(history, index)

        monkeypatch.setattr(History, name, fetch)
    return indexes


def test_a_later_verdict_reads_on_from_where_the_last_stopped(reads):
    wall = team_wall()
    for _ in range(50):
        wall.post("bo")
    signers = signers_file("olga", "cy", extra=signer_line("bo", 'valid-before="20260602Z"'))
    policy = Policy(require_complete=True, max_age=10**6, min_witnesses=1, signers=signers)
    auditor = Auditor(save(wall), policy, BoardOptions(), 60, clock_at("2026-06-04T00:00:00Z"))
    assert [each.code for each in auditor.verdict().findings] == ["too-few-witnesses"]
    wall.wait(2 * 86_400)
    finish(wall, "ship", at=0)
    wall.post("cy")
    save(wall)
    auditor.read()
    reads.clear()
    assert [(each.code, each.task) for each in auditor.report().findings] == [
        ("untrusted-key", "ship")
    ]
    assert len(reads) < 30


def test_failed_steps_cost_no_more_than_their_number(reads):
    wall = team_wall()
    wall.task("olga", "all")
    wall.claim("olga", "all")
    for label in (f"all/{number}" for number in range(50)):
        wall.task("olga", label, needs=[RUN_ONLY])
        wall.fail("olga", label, wall.claim("olga", label))
    assert errors(wall, no_failed_tasks=True) == ["failed-task"] * 50
    assert len(reads) <= 200


def test_an_open_board_says_how_to_close_it(run):
    shown = run("verify", save(Wall()), "--require-complete", exits=1).out
    assert all(each in shown for each in ("--signers", "init --members", "--trust-anyone"))


@pytest.mark.parametrize(
    "flag", ["--require-done=", "--signers=", "--max-age=", "--max-age=nan", "--min-witnesses=-1"]
)
def test_an_unset_variable_does_not_switch_a_gate_off(run, flag):
    run("verify", pinned(team_wall()), flag, exits=2)


def test_a_policy_refuses_a_wait_without_end():
    with pytest.raises(InvalidInput, match="wait"):
        Policy(wait=float("inf"))
