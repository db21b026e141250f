"""Section 7, "Steps"."""

import pytest

from core.reading import is_due, read_alone
from support.walls import Wall

RUN = ["boardkit-run"]


@pytest.fixture
def wall():
    """bo holds "p", by the claim at index 2."""
    wall = Wall()
    wall.task("ada", "p", safety="idempotent", max_attempts=9)
    wall.held = wall.claim("bo", "p")
    return wall


def parents(wall):
    return {label: task.step_of for label, task in read_alone(wall).tasks.items() if task.step_of}


def test_a_step_has_its_tasks_label_a_slash_and_more(wall):
    for label in ("p/a", "p/b/c", "p//", "p/", "pa", "q/a", "/p"):
        wall.task("bo", label, needs=RUN)
    wall.task("bo", "p/for-anyone")
    wall.task("cy", "p/not-the-holders", needs=RUN)
    assert parents(wall) == {"p/a": "p", "p/b/c": "p", "p//": "p"}
    state = read_alone(wall).reader
    assert [step.label for step in state.steps(state.tasks["p"])] == ["p/a", "p/b/c", "p//"]


def test_the_longest_label_that_fits_is_the_steps_task(wall):
    wall.task("bo", "p/a", needs=RUN)
    wall.task("bo", "p/a/early", needs=RUN)
    wall.claim("bo", "p/a")
    wall.task("bo", "p/a/late", needs=RUN)
    assert parents(wall) == {"p/a": "p", "p/a/early": "p", "p/a/late": "p/a"}


def test_the_maker_must_be_the_holder_after_the_first_size_frames(wall):
    wall.renew("bo", "p", wall.held)
    wall.release("bo", "p", wall.held)  # 4
    wall.claim("cy", "p", attempt=2)
    wall.witness("ada")
    third = wall.claim("bo", "p", attempt=3, at=60)  # 7
    wall.fail("bo", "p", third)
    wall.resolve("ada", "p", 3, "requeue")
    last = wall.claim("cy", "p", attempt=4)  # 10
    wall.witness("ada")
    wall.fail("cy", "p", last)  # 12
    wall.resolve("ada", "p", 4, "cancel")
    for size in range(2, 15):
        for maker in ("bo", "cy"):
            wall.task(maker, f"p/{maker}{size}", needs=RUN, seen=size)
    assert set(parents(wall)) == {"p/bo3", "p/bo4", "p/cy6", "p/cy7", "p/bo8", "p/cy11", "p/cy12"}


def test_a_task_that_nobody_has_claimed_has_no_steps():
    wall = Wall()
    wall.task("bo", "p")
    wall.task("bo", "p/a", needs=RUN)
    assert parents(wall) == {}


@pytest.mark.parametrize(
    ("outcome", "due"), [("done", False), ("cancel", False), ("requeue", True)]
)
def test_a_step_is_not_needed_while_its_task_is_done_cancelled_or_not_needed(wall, outcome, due):
    wall.task("bo", "p/a", needs=RUN)
    claim = wall.claim("bo", "p/a")
    wall.task("bo", "p/a/b", needs=RUN)
    wall.release("bo", "p/a", claim)
    wall.resolve("ada", "p", 1, outcome)
    assert [is_due(wall, "p/a"), is_due(wall, "p/a/b")] == [due, due]


def test_a_step_that_has_started_is_needed_and_so_are_its_own(wall):
    wall.task("bo", "p/a", needs=RUN)
    wall.claim("bo", "p/a")
    wall.task("bo", "p/a/b", needs=RUN)
    wall.done("bo", "p", wall.held)
    state = read_alone(wall).reader
    assert [state.is_needless(task) for task in state.tasks.values()] == [False] * 3
