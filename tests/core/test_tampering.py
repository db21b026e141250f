"""What a board's operator can and cannot do to a text without it showing."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.reading import Reading
from support.walls import Wall


def honest_wall():
    """Every frame but the last is witnessed. Authors are a little behind, as in life."""
    draw, wall = random.Random(1), Wall()
    for number in range(3):
        wall.post("ada", "a b", seen=draw.randint(1, wall.size))
        wall.task("ada", f"job-{number}", seen=draw.randint(1, wall.size))
        wall.done("bo", f"job-{number}", wall.claim("bo", f"job-{number}"))
    wall.append(*wall.sign_parts("cy", "post", {"thread": "general"}, 2))
    wall.witness("olga")
    return wall


WALL = honest_wall()
WITNESSED = range(len(WALL.lines) - 1)


def verdict(lines):
    return Reading(["\n".join(lines).encode()], WALL.now_ms).verdict()


def is_found(lines):
    """By a finding that is no noise, since a verifier may be told to let noise pass."""
    return bool({"history-mismatch", "no-board"} & set(verdict(lines)["findings"]))


def test_the_untouched_wall_is_clean():
    assert verdict(WALL.lines)["findings"] == {}


@pytest.mark.parametrize("index", WITNESSED)
def test_a_dropped_frame_is_found(index):
    assert is_found(WALL.lines[:index] + WALL.lines[index + 1 :])


def test_any_two_frames_swapped_are_found():
    for first, second in itertools.combinations(WITNESSED, 2):
        lines = list(WALL.lines)
        lines[first], lines[second] = lines[second], lines[first]
        assert is_found(lines), (first, second)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(WITNESSED), st.data())
def test_an_edited_frame_is_found(index, data):
    line = WALL.lines[index]
    at = data.draw(st.integers(0, len(line) - 1))
    others = st.characters(codec="utf-8", exclude_characters=line[at] + "\t\n\r\xa0")
    edited = line[:at] + data.draw(st.just("") | others) + line[at + 1 :]
    assert is_found([*WALL.lines[:index], edited, *WALL.lines[index + 1 :]])


def test_a_frame_signed_anew_by_its_own_author_is_found():
    wall = Wall()
    post = wall.post("ada", "I promise")
    wall.witness("bo")
    body = {"thread": "general", "text": "I never promised"}
    wall.lines[1] = wall.sign("ada", "post", body, id=post.id, seen=1).line
    assert is_found(wall.lines)


FRAGMENTS = st.builds(
    lambda line, start, end: line.encode()[start:end],
    st.sampled_from(WALL.lines),
    st.sampled_from([0, 1, 30]),
    st.integers(-300, -1),
)
JUNK = st.binary(max_size=8) | FRAGMENTS | st.sampled_from([b"[bk1", b"[bk", b"|bk1", b"\xf0\x9f"])


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(0, len(WALL.lines)), JUNK), max_size=12))
def test_junk_between_frames_never_changes_the_log(insertions):
    parts = [line.encode() for line in WALL.lines]
    for index, junk in sorted(insertions, reverse=True):
        parts.insert(index, junk)
    dirty = Reading([b"".join(parts)], WALL.now_ms)
    assert dirty.verdict() | {"ok": True, "findings": {}} == verdict(WALL.lines)
    assert all(each.noise or each.severity == "note" for each in dirty.findings)
