"""Section 5: the table of moves, and what a void one is called."""

import pytest

from core.reading import read
from support.walls import Wall, key_of


def wall_with_task(safety="idempotent", **settings):
    wall = Wall()
    wall.task("ada", "t", safety=safety, **settings)
    return wall


def outcome(wall):
    """The state and attempt of task `t`, followed by the findings."""
    reading = read(wall)
    return reading.tasks["t"].state, reading.tasks["t"].attempt, *reading.codes


def task_of(wall):
    return read(wall).tasks["t"]


def test_a_new_task_has_the_defaults_or_its_settings():
    def settings(task):
        return task.safety, task.priority, task.max_attempts, task.cooldown, task.needs

    assert settings(task_of(wall_with_task(None, priority=None))) == ("once", 0, 3, 30, ())
    wall = wall_with_task("checkpointed", priority=-5, max_attempts=9, cooldown=0, needs=["gpu"])
    assert settings(task_of(wall)) == ("checkpointed", -5, 9, 0, ("gpu",))


def test_the_first_task_with_a_label_stands():
    wall = wall_with_task()
    wall.task("bo", "t", safety="idempotent")
    assert outcome(wall) == ("queued", 0)
    wall.task("bo", "t", safety="once", seen=1)
    assert outcome(wall) == ("queued", 0, "task-conflict")
    assert (task_of(wall).safety, task_of(wall).maker) == ("idempotent", key_of("ada"))


@pytest.mark.parametrize("rival", ["bo", "cy"])
def test_the_first_claim_wins_and_losing_is_no_finding(rival):
    wall = wall_with_task("once")
    winner = wall.claim("bo", "t")
    wall.claim(rival, "t", seen=2)
    assert outcome(wall) == ("running", 1)
    assert task_of(wall).is_held_by(key_of("bo"), winner.id)


def test_a_claim_names_the_next_attempt():
    wall = wall_with_task()
    wall.claim("bo", "t", attempt=2)
    wall.fail("bo", "t", wall.claim("bo", "t"))
    wall.claim("bo", "t", attempt=1)
    assert outcome(wall) == ("queued", 1, "illegal-move", "illegal-move")


@pytest.mark.parametrize(
    ("safety", "code"), [("once", "unstealable-theft"), ("idempotent", "illegal-move")]
)
def test_only_the_assignee_claims_and_that_clears_it(safety, code):
    wall = wall_with_task(safety, assignee="bo")
    wall.claim("cy", "t")
    wall.claim("bo", "t", attempt=2)
    wall.claim("bo", "t")
    assert outcome(wall) == ("running", 1, code, "illegal-move")
    assert task_of(wall).assignee is None


def test_a_claim_waits_for_all_of_after():
    wall = wall_with_task(after=["a", "b"])
    wall.task("ada", "a")
    wall.done("bo", "a", wall.claim("bo", "a"))
    wall.claim("bo", "t")
    assert outcome(wall) == ("queued", 0, "illegal-move", "blocked")
    wall.task("ada", "b")
    claim = wall.claim("bo", "b")
    wall.claim("bo", "t")
    assert outcome(wall) == ("queued", 0, "illegal-move", "illegal-move")
    wall.done("bo", "b", claim)
    wall.claim("bo", "t")
    assert outcome(wall)[:2] == ("running", 1)


def test_only_a_queued_task_is_blocked_by_a_failed_or_cancelled_one():
    wall = wall_with_task(after=["a"])
    wall.task("ada", "a")
    wall.fail("bo", "a", wall.claim("bo", "a"))
    assert outcome(wall) == ("queued", 0, "blocked")
    wall.resolve("ada", "a", 1, "cancel")
    assert outcome(wall) == ("queued", 0, "resolved", "blocked")
    wall.resolve("ada", "t", 0, "cancel")
    assert outcome(wall) == ("cancelled", 0, "resolved", "resolved")


def test_a_cycle_waits_for_ever_with_no_finding():
    wall = wall_with_task(after=["t"])
    wall.claim("bo", "t", seen=1)
    assert outcome(wall) == ("queued", 0)


def test_a_movable_task_is_taken_over_from_the_moment_its_lease_ends():
    wall = wall_with_task()
    wall.claim("bo", "t", lease=60)
    wall.claim("cy", "t", attempt=2, at=59.999)
    assert outcome(wall) == ("running", 1, "in-flight-theft")
    wall.claim("cy", "t", attempt=2, at=60)
    assert outcome(wall) == ("running", 2, "in-flight-theft")


@pytest.mark.parametrize(
    ("settings", "code"),
    [({"safety": "once"}, "unstealable-theft"), ({"max_attempts": 1}, "illegal-move")],
)
def test_a_task_that_cannot_be_taken_over_is_in_doubt_once_its_lease_ends(settings, code):
    wall = wall_with_task(**settings)
    wall.claim("bo", "t", lease=60)
    wall.wait(59.999)
    assert outcome(wall) == ("running", 1)
    wall.seconds = 60
    wall.claim("bo", "t", attempt=2)
    assert outcome(wall) == ("running", 1, code, "in-doubt")
    assert read(wall).only("in-doubt").key == key_of("bo")


def test_a_renewal_never_shortens_a_lease_and_keeps_the_last_checkpoint():
    wall = wall_with_task()
    claim = wall.claim("bo", "t", lease=60)
    wall.renew("bo", "t", claim, at=50, checkpoint=0)
    wall.renew("bo", "t", claim, at=10, checkpoint=None)
    assert (task_of(wall).until_ms, task_of(wall).checkpoint) == (wall.now_ms + 110_000, 0)


@pytest.mark.parametrize("move", [Wall.renew, Wall.release])
def test_only_the_holder_renews_or_releases(move):
    wall = wall_with_task("once")
    claim = wall.claim("bo", "t")
    move(wall, "cy", "t", claim)
    move(wall, "bo", "t", wall.claim("bo", "t", seen=2))
    wall.done("bo", "t", claim)
    move(wall, "bo", "t", claim)
    assert outcome(wall) == ("done", 1, *["illegal-move"] * 3)


def test_a_movable_task_is_retried_until_its_tries_are_spent():
    wall = wall_with_task(max_attempts=2)
    wall.fail("bo", "t", wall.claim("bo", "t"), final=False)
    assert outcome(wall) == ("queued", 1)
    wall.fail("bo", "t", wall.claim("bo", "t", attempt=2))
    wall.claim("bo", "t", attempt=3, at=100)
    assert outcome(wall) == ("failed", 2, "illegal-move")


@pytest.mark.parametrize(("safety", "final"), [("once", False), ("idempotent", True)])
def test_a_failure_is_the_end_if_it_is_final_or_the_task_is_once(safety, final):
    wall = wall_with_task(safety)
    wall.fail("bo", "t", wall.claim("bo", "t"), final=final)
    assert outcome(wall) == ("failed", 1)


def test_a_release_hands_on_a_checkpoint_and_costs_no_try():
    wall = wall_with_task("checkpointed")
    wall.release("bo", "t", wall.claim("bo", "t"), to="cy", checkpoint={"row": 7})
    task = task_of(wall)
    assert (task.state, task.attempt, task.tries) == ("queued", 1, 0)
    assert (task.assignee, task.checkpoint) == (key_of("cy"), {"row": 7})


@pytest.mark.parametrize(("settings", "cooldown"), [({}, 30), ({"cooldown": 5}, 5)])
def test_a_steal_waits_out_the_cooldown(settings, cooldown):
    wall = wall_with_task(assignee="bo", **settings)
    wall.steal("cy", "t", "bo")
    wall.steal("bo", "t", "cy", at=cooldown - 0.001)
    assert (outcome(wall), task_of(wall).assignee) == (("queued", 0, "churn"), key_of("cy"))
    wall.steal("bo", "t", "cy", at=cooldown)
    assert task_of(wall).assignee == key_of("bo")


def test_the_steals_that_are_void():
    wall = wall_with_task(assignee="bo")
    wall.task("ada", "once", assignee="bo")
    wall.steal("cy", "t", "ada")
    wall.steal("bo", "t", "bo")
    wall.steal("cy", "once", "bo")
    wall.claim("bo", "t")
    wall.steal("cy", "t", "bo")
    codes = ["illegal-move", "illegal-move", "unstealable-theft", "in-flight-theft"]
    assert outcome(wall) == ("running", 1, *codes)


def test_a_cancelled_task_keeps_its_assignee_but_cannot_be_stolen():
    wall = wall_with_task("idempotent", assignee="bo")
    wall.resolve("ada", "t", 0, "cancel", to="cy")
    wall.steal("cy", "t", "bo")
    assert outcome(wall) == ("cancelled", 0, "resolved", "illegal-move")
    assert task_of(wall).assignee == key_of("bo")


def test_a_requeue_starts_afresh_but_the_attempt_only_grows():
    wall = wall_with_task(assignee="bo")
    wall.steal("cy", "t", "bo")
    wall.claim("cy", "t")
    wall.resolve("ada", "t", 1, "requeue", to="bo", reason="stuck")
    wall.steal("cy", "t", "bo")
    assert outcome(wall) == ("queued", 1, "resolved")
    assert (task_of(wall).tries, task_of(wall).assignee) == (0, key_of("cy"))


def test_a_resolve_names_the_attempt_and_never_undoes_done():
    wall = wall_with_task()
    wall.resolve("ada", "t", 0, "done")
    wall.claim("bo", "t")
    wall.resolve("ada", "t", 0, "cancel")
    wall.resolve("ada", "t", 2, "cancel")
    assert outcome(wall) == ("running", 1, *["illegal-move"] * 3)
    wall.resolve("ada", "t", 1, "done", seen=1)
    wall.resolve("ada", "t", 1, "requeue")
    assert outcome(wall) == ("done", 1, *["illegal-move"] * 3, "resolved", "illegal-move")


def test_only_a_resolve_that_saw_the_cancel_undoes_it():
    wall = wall_with_task()
    wall.resolve("ada", "t", 0, "cancel")
    wall.resolve("ada", "t", 0, "requeue", seen=2)
    assert outcome(wall) == ("cancelled", 0, "resolved")
    wall.resolve("ada", "t", 0, "requeue", seen=3)
    assert outcome(wall) == ("queued", 0, "resolved", "resolved")


def test_a_void_move_is_blamed_only_on_an_author_who_saw_the_last_change():
    wall = wall_with_task()
    wall.claim("bo", "t", attempt=5, seen=1)
    claim = wall.claim("bo", "t")
    wall.renew("bo", "t", claim)
    wall.claim("cy", "t", attempt=2, seen=4)
    wall.claim("cy", "t", attempt=2, seen=f"5:{'0' * 64}")
    assert outcome(wall) == ("running", 1, "history-mismatch")
    wall.claim("cy", "t", attempt=2, seen=5)
    assert outcome(wall) == ("running", 1, "in-flight-theft", "history-mismatch")


def test_a_move_on_a_task_that_does_not_exist_is_always_illegal():
    wall = Wall()
    wall.claim("bo", "t", seen=0)
    assert read(wall).codes == ["illegal-move"]


def test_a_task_that_can_be_taken_over_is_never_in_doubt():
    wall = wall_with_task()
    wall.claim("bo", "t", lease=60)
    wall.wait(61)
    assert outcome(wall) == ("running", 1)


@pytest.mark.parametrize("state", ["done", "failed"])
def test_a_task_that_has_ended_is_not_taken_over(state):
    wall = wall_with_task()
    end = wall.done if state == "done" else wall.fail
    end("bo", "t", wall.claim("bo", "t"), final=True)
    wall.claim("cy", "t", attempt=2, at=100)
    assert outcome(wall) == (state, 1, "illegal-move")


def test_claiming_a_cancelled_task_is_no_theft_from_its_assignee():
    wall = wall_with_task("once", assignee="bo")
    wall.resolve("ada", "t", 0, "cancel")
    wall.claim("cy", "t")
    assert outcome(wall) == ("cancelled", 0, "resolved", "illegal-move")


def test_a_blocked_task_is_nobodys_fault():
    wall = wall_with_task(after=["a"])
    wall.task("ada", "a")
    wall.resolve("ada", "a", 0, "cancel")
    found = read(wall).only("blocked")
    assert (found.message, found.key) == ("'t' waits for 'a', which is cancelled", None)


def test_a_lease_may_end_after_the_last_date():
    wall = wall_with_task()
    wall.claim("bo", "t", at="9999-12-31T23:59:59.000Z")
    wall.claim("cy", "t", attempt=2)
    assert "until 9999-12-31T23:59:59.999Z" in read(wall).only("in-flight-theft").message


def test_only_a_running_task_has_a_deadline():
    wall = wall_with_task()
    claim = wall.claim("bo", "t", lease=60)
    assert task_of(wall).until == "2026-06-01T09:01:00.000Z"
    wall.done("bo", "t", claim)
    assert task_of(wall).until is None
