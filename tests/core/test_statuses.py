"""What the reader keeps for reference/status.md: how claims ended, late `done`s, and doubt."""

from dataclasses import replace

import pytest

from boardkit.state.status import reason_of
from core.reading import disagreeing, is_due, read_alone
from support.walls import Wall, key_of

CLAIMS = ["00000000-0000-0000-0000-000000000000"]


def claimed(**fields):
    wall = Wall()
    wall.task("ada", "t", **fields)
    return wall, wall.claim("bo", "t")


def reason(wall):
    return reason_of(read_alone(wall).reader, "t", wall.now_ms)


def run_again(wall, **fields):
    wall.resolve("ada", "t", 1, "requeue", **fields)
    wall.done("cy", "t", wall.claim("cy", "t", attempt=2))


@pytest.mark.parametrize(
    ("receipt", "fields", "expected"),
    [
        (Wall.done, {}, "done"),
        (Wall.done, {"result_error": "too large"}, "result-lost"),
        (Wall.done, {"result_error": True, "unsure": True}, "done"),
        (Wall.fail, {}, "failed"),
        (Wall.fail, {"unsure": True}, "in-doubt"),
        (Wall.fail, {"elsewhere": CLAIMS}, "in-doubt"),
        (Wall.fail, {"unsure": 1, "elsewhere": ["a"]}, "failed"),
    ],
)
def test_a_receipts_fields_say_how_the_claim_ended(receipt, fields, expected):
    wall, claim = claimed()
    receipt(wall, "bo", "t", claim, **fields)
    assert reason(wall) == expected


@pytest.mark.parametrize(
    ("ending", "fields", "expected"),
    [
        (Wall.renew, {}, "maybe-twice"),
        (Wall.fail, {"unsure": True}, "maybe-twice"),
        (Wall.fail, {"elsewhere": CLAIMS}, "maybe-twice"),
        (Wall.fail, {}, "done"),
        (Wall.release, {"unsure": True}, "done"),
    ],
)
def test_a_once_task_may_have_run_twice_after_a_claim_with_no_sure_ending(ending, fields, expected):
    wall, claim = claimed()
    ending(wall, "bo", "t", claim, **fields)
    run_again(wall)
    assert reason(wall) == expected


def test_each_claim_needs_an_ending_of_its_own():
    wall, first = claimed()
    wall.release("bo", "t", first)
    wall.claim("bo", "t", attempt=2)
    wall.resolve("ada", "t", 2, "requeue")
    wall.done("cy", "t", wall.claim("cy", "t", attempt=3))
    assert reason(wall) == "maybe-twice"


@pytest.mark.parametrize(("first", "expected"), [(False, "done"), (True, "maybe-twice")])
def test_of_endings_that_took_no_effect_the_first_counts(first, expected):
    wall, claim = claimed()
    wall.resolve("ada", "t", 1, "requeue")
    wall.fail("bo", "t", claim, unsure=first)
    wall.fail("bo", "t", claim, unsure=not first)
    run_again(wall)
    assert reason(wall) == expected


def test_an_earlier_claims_receipt_does_not_end_the_latest():
    wall, first = claimed()
    wall.fail("bo", "t", first)
    wall.resolve("ada", "t", 1, "requeue")
    wall.claim("bo", "t", attempt=2)
    wall.fail("bo", "t", first)
    wall.resolve("ada", "t", 2, "requeue")
    wall.done("cy", "t", wall.claim("cy", "t", attempt=3))
    assert reason(wall) == "maybe-twice"


@pytest.mark.parametrize(
    ("safety", "outcome", "expected"),
    [
        ("once", "requeue", "maybe-twice"),
        ("once", "cancel", "done"),
        ("idempotent", "requeue", "done"),
    ],
)
def test_a_requeue_despite_a_start_puts_a_once_task_in_doubt(safety, outcome, expected):
    wall, claim = claimed(safety=safety)
    wall.fail("bo", "t", claim)
    wall.resolve("ada", "t", 1, outcome, despite=CLAIMS)
    run_again(wall)
    assert reason(wall) == expected


def test_a_movable_task_is_never_run_again_in_doubt():
    wall, _ = claimed(safety="idempotent")
    run_again(wall)
    assert reason(wall) == "done"


@pytest.mark.parametrize(
    ("receipt", "expected"), [(Wall.done, "done-late"), (Wall.fail, "cancelled")]
)
def test_a_claimed_done_that_took_no_effect_is_late(receipt, expected):
    wall, claim = claimed()
    wall.resolve("ada", "t", 1, "cancel")
    receipt(wall, "bo", "t", claim)
    assert reason(wall) == expected


def test_a_done_that_is_unclaimed_or_comes_after_the_task_is_done_is_not_late():
    wall, claim = claimed()
    wall.done("eve", "t")
    wall.resolve("ada", "t", 1, "done")
    wall.done("bo", "t", claim)
    state = read_alone(wall).reader
    assert state.late_done(state.tasks["t"]) is None


def test_a_late_done_counts_until_a_requeue_has_seen_it():
    wall, claim = claimed()
    wall.resolve("ada", "t", 1, "cancel")
    wall.done("bo", "t", claim)  # At index 4.
    wall.resolve("ada", "t", 1, "cancel")
    wall.resolve("ada", "t", 1, "requeue", seen=disagreeing(wall))
    wall.resolve("ada", "t", 1, "requeue", seen=4)
    assert (reason(wall), is_due(wall)) == ("done-late", False)
    wall.resolve("ada", "t", 1, "requeue", seen=5)
    assert (reason(wall), is_due(wall)) == ("ready", True)


def test_a_fault_in_a_run_outweighs_the_state():
    wall, claim = claimed(approvers=[key_of("cy")])
    wall.done("bo", "t", claim)
    assert reason(wall) == "run-unapproved"
    assert not read_alone(wall).reader.incidents["t"].is_doubted
    wall.fail("eve", "t")
    wall.fail("eve", "t")
    wall.fail("bo", "t", claim)
    assert reason(wall) == "run-unclaimed"
    assert read_alone(wall).reader.incidents["t"].codes == [
        "unapproved-execution",
        "unclaimed-execution",
    ]


def test_a_task_has_started_until_that_is_taken_back_and_is_at_work_until_it_ends():
    def facts():
        task = read_alone(wall).tasks["t"]
        return task.has_started, task.is_at_work(wall.now_ms)

    wall = Wall()
    wall.task("ada", "t")
    wall.resolve("ada", "t", 0, "cancel")
    assert facts() == (False, False)
    wall.resolve("ada", "t", 0, "requeue")
    wall.release("bo", "t", wall.claim("bo", "t"))
    wall.resolve("ada", "t", 1, "cancel")
    assert facts() == (False, False)
    wall.resolve("ada", "t", 1, "requeue")
    wall.claim("bo", "t", attempt=2, lease=60)
    wall.resolve("ada", "t", 2, "requeue")
    assert facts() == (False, True)
    wall.resolve("ada", "t", 2, "cancel")
    wall.wait(60)
    assert facts() == (True, False)


def test_a_new_task_has_no_claim_no_progress_and_no_terms():
    wall = Wall()
    wall.task("ada", "t")
    state = read_alone(wall).reader
    task = state.tasks["t"]
    assert (task.won_index, task.save_index, task.is_saved_apart) == (0, 0, False)
    assert (task.terms, task.may_ask_again) == (None, False)


def test_a_task_has_started_with_its_first_claim():
    assert read_alone(claimed()[0]).tasks["t"].has_started


def test_tasks_are_equal_without_what_a_summary_leaves_out():
    task = read_alone(claimed()[0]).tasks["t"]
    assert task == replace(
        task, changed_line=0, changed_hash=b"", after_done=1, is_saved_apart=True
    )
