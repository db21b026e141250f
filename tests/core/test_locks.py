"""Section 7, "Locks"."""

import pytest

from boardkit.state.locks import covers, lock_label, overlap, plain_name
from core.reading import read_alone
from support.walls import Wall

NEEDS = ["boardkit-run", "boardkit-lock"]


def take(wall, name, slot=1):
    wall.task("bo", f"lock:{slot}:{name}", safety="idempotent", needs=NEEDS)
    return wall.claim("bo", f"lock:{slot}:{name}")


def holds(wall):
    """For each running lock, whether its claim holds it."""
    return dict(read_alone(wall).reader.running_locks)


@pytest.mark.parametrize(
    ("label", "fields", "is_lock"),
    [
        ("lock:1:a", {}, True),
        ("lock:10:a:\n", {}, True),
        ("lock:0:a", {}, False),
        ("lock:1:", {}, False),
        ("a", {}, False),
        ("lock:1:a", {"safety": "once"}, False),
        ("lock:1:a", {"needs": NEEDS[:1]}, False),
        ("lock:1:a", {"needs": NEEDS[1:]}, False),
    ],
)
def test_a_lock_is_movable_and_has_both_needs_and_a_slot(label, fields, is_lock):
    wall = Wall()
    wall.task("bo", label, **{"safety": "idempotent", "needs": NEEDS} | fields)
    wall.claim("bo", label)
    assert holds(wall) == ({label: True} if is_lock else {})


@pytest.mark.parametrize(
    ("one", "other", "overlaps"),
    [
        ("a/", "a/b", True),
        ("a/", "a/b/c/", True),
        ("/", "/a", True),
        ("x:a/", "x:a/b", True),
        ("a/", "a//", True),
        ("a/", "a/", False),
        ("a", "a/b", False),
        ("a/", "a", False),
        ("a/b", "a/c", False),
        ("a/", "b/a/c", False),
    ],
)
def test_a_claim_holds_unless_an_overlapping_lock_was_running(one, other, overlaps):
    for first, second in ((one, other), (other, one)):
        wall = Wall()
        take(wall, first)
        take(wall, second, slot=2)
        assert holds(wall) == {lock_label(1, first): True, lock_label(2, second): not overlaps}
        assert overlap(first, second) == overlaps


@pytest.mark.parametrize(("first", "second"), [("a/", "a/b"), ("a/b", "a/")])
def test_a_lock_is_in_the_way_until_its_last_slot_is_released(first, second):
    wall, label = Wall(), f"lock:1:{second}"
    one, two = take(wall, first), take(wall, first, slot=2)
    wall.renew("bo", f"lock:1:{first}", one)
    wall.release("bo", f"lock:1:{first}", one)
    blocked = take(wall, second)
    wall.release("bo", f"lock:2:{first}", two)
    wall.renew("bo", label, blocked)
    assert holds(wall) == {label: False}
    wall.release("bo", label, blocked)
    wall.resolve("bo", label, 1, "requeue")
    wall.claim("bo", label, attempt=2)
    assert holds(wall) == {label: True}


def test_a_dead_holders_lock_is_cleared_by_a_takeover_however_many_tries_it_has_had():
    wall = Wall()
    take(wall, "a/")
    for attempt in (2, 3, 4, 5):
        claim = wall.claim("cy", "lock:1:a/", attempt=attempt, at=60 * attempt)
    wall.release("cy", "lock:1:a/", claim)
    take(wall, "a/b")
    assert holds(wall) == {"lock:1:a/b": True}


def test_a_name_covers_itself_however_a_shell_gives_it():
    assert covers("a/b", plain_name("././/a/b"))
