"""Section 7: `not_before`, parking and news, and the other fields of its table."""

import pytest

from boardkit.state.terms import addressees
from core.reading import is_due, read_alone
from support.walls import Wall, key_of, time_text

LATER = time_text(100)


def parked(**fields):
    """The task "t" is released with these fields, while "other" is queued for cy."""
    wall = Wall()
    wall.task("ada", "other", safety="idempotent", assignee="cy")
    wall.task("ada", "t")
    wall.release("bo", "t", wall.claim("bo", "t"), **fields)
    return wall


def failed(safety="idempotent", **fields):
    wall = Wall()
    wall.task("ada", "t", safety=safety)
    wall.fail("bo", "t", wall.claim("bo", "t"), **fields)
    return wall


def timed(**fields):
    wall = Wall()
    wall.task("ada", "t", **fields)
    return wall


@pytest.mark.parametrize("make", [timed, parked, failed])
def test_nobody_claims_before_not_before(make):
    wall = make(not_before=LATER)
    wall.wait(99.999)
    assert not is_due(wall)
    wall.seconds = 100
    assert is_due(wall)


def test_a_timer_never_changes_who_won():
    wall = timed(not_before=LATER)
    wall.done("bo", "t", wall.claim("bo", "t"))
    reading = read_alone(wall)
    assert (reading.tasks["t"].state, reading.codes) == ("done", [])


@pytest.mark.parametrize(
    "time",
    [
        5,
        "2030-01-01T00:00:00Z",
        "2030-01-01T00:00:00.000+00:00",
        "2030-01-01T00:00:00.000Z\0",
        "2030-02-30T00:00:00.000Z",
        "1969-12-31T23:59:59.999Z",
    ],
)
def test_a_not_before_that_is_no_time_is_absent(time):
    wall = timed(not_before=time)
    assert (read_alone(wall).tasks["t"].not_before, is_due(wall)) == (None, True)


def test_the_first_time_of_1970_is_a_time():
    time = "1970-01-01T00:00:00.000Z"
    assert read_alone(timed(not_before=time)).tasks["t"].not_before == time


def test_a_task_that_has_only_approvers_waits_for_no_time():
    wall = timed(approvers=[key_of("cy")])
    wall.add("cy", "approval", {"task": "t", "approved": True})
    state = read_alone(wall).reader
    assert (state.tasks["t"].not_before, state.is_due(state.tasks["t"], 0)) == (None, True)


@pytest.mark.parametrize("labels", [["other"], ["missing"], ["x" * 200], ["a\nb"]])
def test_a_release_parks_until_there_is_news(labels):
    assert not is_due(parked(wakes_on=labels))


@pytest.mark.parametrize("labels", [None, [], "other", ["other", 5], ["other", ""], ["x" * 201]])
def test_a_wakes_on_that_is_no_list_of_labels_is_absent(labels):
    assert is_due(parked(wakes_on=labels))


def test_a_fail_parks_only_by_time_and_only_a_task_that_is_queued_again():
    assert is_due(failed(wakes_on=["other"]))
    assert read_alone(failed("once", not_before=LATER)).tasks["t"].parking is None


def test_a_release_that_took_no_effect_parks_nothing():
    wall = timed()
    wall.release("bo", "t", wall.witness("bo"), not_before=LATER)
    assert is_due(wall)


def test_a_claim_or_a_resolve_ends_the_parking():
    claimed, requeued = parked(not_before=LATER), parked(not_before=LATER)
    claimed.claim("bo", "t", attempt=2)
    requeued.resolve("ada", "t", 1, "requeue")
    assert [is_due(claimed), is_due(requeued)] == [True, True]


NEWS = {
    "done": lambda wall, claim: wall.done("cy", "other", claim),
    "fail": lambda wall, claim: wall.fail("cy", "other", claim),
    "fail that parks": lambda wall, claim: wall.fail("cy", "other", claim, not_before=LATER),
    "release": lambda wall, claim: wall.release("cy", "other", claim),
    "resolve": lambda wall, _: wall.resolve("ada", "other", 1, "cancel"),
    "answer": lambda wall, _: wall.add("di", "approval", {"task": "other", "approved": False}),
    "task": lambda wall, _: wall.task("ada", "new"),
}


@pytest.mark.parametrize("news", NEWS)
def test_news_of_any_awaited_task_ends_the_wait_before_its_time(news):
    wall = parked(wakes_on=["other", "new", "t-quiet"], not_before=LATER)
    NEWS[news](wall, wall.claim("cy", "other"))
    assert is_due(wall)


def test_steals_claims_renewals_parking_releases_and_void_entries_are_no_news():
    wall = parked(wakes_on=["other"])
    wall.steal("di", "other", "cy")
    claim = wall.claim("di", "other")
    wall.renew("di", "other", claim)
    wall.release("di", "other", claim, not_before=LATER)
    wall.done("eve", "other")
    assert [each.effective for each in read_alone(wall).entries[-5:]] == [True] * 4 + [False]
    assert not is_due(wall)


@pytest.mark.parametrize(("seen", "is_news"), [(4, True), (5, False)])
def test_news_counts_from_the_releases_size_on(seen, is_news):
    wall = Wall()
    wall.task("ada", "quiet")
    wall.task("ada", "t")
    claim = wall.claim("bo", "t")
    wall.task("ada", "other")  # At index 4.
    wall.release("bo", "t", claim, wakes_on=["quiet", "other"], seen=seen)
    assert is_due(wall) == is_news


def test_a_post_is_for_the_keys_in_its_to():
    keys = [key_of("ada"), key_of("bo")]
    assert addressees({"to": keys}) == tuple(keys)
    assert addressees({"to": [*keys, keys[0] + "0"]}) == addressees({"to": keys[0]}) == ()
