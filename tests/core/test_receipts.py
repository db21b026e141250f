"""Section 5, "Receipts": was each execution claimed, and did it happen once?"""

import pytest

from core.reading import read
from support.walls import Wall, key_of


@pytest.fixture
def wall():
    wall = Wall()
    wall.task("ada", "t", safety="idempotent")
    return wall


def outcome(wall):
    reading = read(wall)
    return reading.tasks["t"].state, *reading.codes


def test_the_holders_done_is_clean_even_after_its_lease(wall):
    wall.done("bo", "t", wall.claim("bo", "t", lease=1), at=100)
    assert outcome(wall) == ("done",)


@pytest.mark.parametrize("receipt", [Wall.done, Wall.fail])
@pytest.mark.parametrize("under", ["none", "lost", "released", "another key's", "another task's"])
def test_a_receipt_without_a_winning_claim_is_unclaimed(wall, receipt, under):
    released = wall.claim("bo", "t")
    wall.release("bo", "t", released)
    wall.task("ada", "other")
    claims = {"none": None, "released": released, "another task's": wall.claim("bo", "other")}
    claims["another key's"] = wall.claim("cy", "t", attempt=2)
    claims["lost"] = wall.claim("bo", "t", attempt=2, seen=2)
    receipt(wall, "bo", "t", claims[under])
    assert outcome(wall) == ("running", "unclaimed-execution")


def test_a_done_under_the_latest_claim_does_nothing_once_that_is_released(wall):
    claim = wall.claim("bo", "t")
    wall.release("bo", "t", claim)
    wall.done("bo", "t", claim)
    assert outcome(wall) == ("queued", "unclaimed-execution")


def test_dones_for_a_task_that_does_not_exist_are_duplicates_too():
    wall = Wall()
    wall.done("bo", "t")
    wall.done("bo", "t")
    assert read(wall).codes == ["unclaimed-execution"] * 2 + ["duplicate-execution"]


def test_two_dones_under_one_claim_are_a_duplicate_with_both_as_evidence(wall):
    claim = wall.claim("bo", "t")
    first, second = wall.done("bo", "t", claim, at=1), wall.done("bo", "t", claim, at=2)
    assert outcome(wall) == ("done", "duplicate-execution")
    found = read(wall).only("duplicate-execution")
    assert [(e.line, e.hash, e.kind, e.name, e.key, e.id, e.at) for e in found.evidence] == [
        (4, first.hash.hex(), "done", "bo", key_of("bo"), first.id, "2026-06-01T09:00:01.000Z"),
        (5, second.hash.hex(), "done", "bo", key_of("bo"), second.id, "2026-06-01T09:00:02.000Z"),
    ]
    assert (found.task, found.key, found.line) == ("t", key_of("bo"), 5)


def test_a_done_sent_again_under_its_id_is_no_duplicate(wall):
    claim = wall.claim("bo", "t")
    wall.done("bo", "t", claim, id=wall.done("bo", "t", claim).id)
    assert outcome(wall) == ("done", "retried-entry")


def test_a_takeover_allows_a_second_done_but_not_a_third(wall):
    slow = wall.claim("bo", "t")
    quick = wall.claim("cy", "t", attempt=2, at=60)
    wall.done("cy", "t", quick)
    wall.done("bo", "t", slow)
    assert outcome(wall) == ("done", "repeated-execution")
    wall.done("bo", "t", slow)
    assert outcome(wall) == ("done", "repeated-execution", "duplicate-execution")


@pytest.mark.parametrize("taker", ["bo", "cy"])
def test_a_done_after_a_takeover_is_late_and_finishes_nothing(wall, taker):
    slow = wall.claim("bo", "t")
    quick = wall.claim(taker, "t", attempt=2, at=60)
    wall.done("bo", "t", slow)
    assert outcome(wall) == ("running", "late-receipt")
    wall.done(taker, "t", quick)
    assert outcome(wall) == ("done", "late-receipt", "repeated-execution")


def test_a_claim_is_its_key_as_well_as_its_uuid(wall):
    slow = wall.claim("bo", "t")
    wall.claim("cy", "t", attempt=2, at=60, id=slow.id)
    wall.done("bo", "t", slow)
    assert outcome(wall) == ("running", "late-receipt")


def test_an_unclaimed_done_makes_even_the_holders_a_duplicate(wall):
    wall.done("eve", "t")
    wall.done("bo", "t", wall.claim("bo", "t"))
    assert outcome(wall) == ("done", "unclaimed-execution", "duplicate-execution")
    assert read(wall).only("duplicate-execution").key == key_of("bo")


def test_a_late_fail_changes_nothing_and_is_no_duplicate(wall):
    claim = wall.claim("bo", "t")
    wall.done("bo", "t", claim)
    wall.fail("bo", "t", claim)
    assert outcome(wall) == ("done", "late-receipt")


@pytest.mark.parametrize(("resolution", "state"), [("requeue", "done"), ("cancel", "cancelled")])
def test_a_late_done_under_the_latest_claim_finishes_all_but_a_cancelled_task(
    wall, resolution, state
):
    claim = wall.claim("bo", "t")
    wall.resolve("ada", "t", 1, resolution)
    wall.done("bo", "t", claim)
    assert outcome(wall) == (state, "resolved", "late-receipt")


def test_a_done_for_another_task_does_not_use_up_a_claim(wall):
    slow = wall.claim("bo", "t")
    wall.done("bo", "other", slow)
    wall.done("cy", "t", wall.claim("cy", "t", attempt=2, at=60))
    wall.done("bo", "t", slow)
    assert outcome(wall) == ("done", "unclaimed-execution", "repeated-execution")


@pytest.mark.parametrize("meanwhile", ["takeover", "cancel", "done"])
def test_a_claim_still_counts_after_a_done_that_took_no_effect(wall, meanwhile):
    claim = wall.claim("bo", "t")
    if meanwhile == "takeover":
        wall.claim("cy", "t", attempt=2, at=60)
    else:
        wall.resolve("ada", "t", 1, meanwhile)
    wall.done("bo", "t", claim)
    wall.fail("bo", "t", claim)
    assert outcome(wall)[-2:] == ("late-receipt", "late-receipt")
