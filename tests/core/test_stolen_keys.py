"""Section 7's `doubt_from`, and what "Stolen keys" in reference/verify.md makes of it."""

import pytest

from core.reading import is_due, read_alone
from support.walls import Wall, key_of

CY = key_of("cy")


def members_of(wall):
    return read_alone(wall).reader.members


def doubted_indexes(wall, author="cy"):
    members = members_of(wall)
    return [index for index in range(6) if members.is_doubted(key_of(author), index)]


@pytest.mark.parametrize("start", [0, 3])
def test_a_key_is_in_doubt_from_that_index_on(start):
    wall = Wall()
    wall.grant("olga", "cy", doubt_from=start)
    assert (doubted_indexes(wall), doubted_indexes(wall, "di")) == (list(range(start, 6)), [])


def test_the_lowest_number_stands_even_from_a_stale_grant():
    wall = Wall()
    wall.grant("olga", "cy", doubt_from=5)
    wall.grant("olga", "cy", doubt_from=3, seen=1)
    wall.grant("olga", "cy", "work", doubt_from=4)
    wall.grant("olga", "cy", "work")
    assert doubted_indexes(wall) == [3, 4, 5]


@pytest.mark.parametrize(
    ("to", "start", "counts"),
    [
        ("cy", 2**53 - 1, True),
        ("cy", 2**53, False),
        ("cy", -1, False),
        ("cy", True, False),
        ("cy", 1.0, False),
        ("*", 0, False),
    ],
)
def test_doubt_from_is_an_integer_and_is_about_one_key(to, start, counts):
    wall = Wall()
    wall.grant("olga", to, doubt_from=start)
    assert any(member.in_doubt for member in members_of(wall)) == counts


@pytest.mark.parametrize(("start", "due"), [(2, False), (3, True)])
def test_no_agent_starts_on_an_approval_that_is_in_doubt(start, due):
    wall = Wall()
    wall.task("ada", "t", approvers=[CY])
    wall.add("cy", "approval", {"task": "t", "approved": True})  # At index 2.
    wall.grant("olga", "cy", doubt_from=start)
    state = read_alone(wall).reader
    assert (is_due(wall), state.doubted_approver(state.tasks["t"])) == (due, None if due else CY)


def test_a_denial_stands_though_it_is_in_doubt():
    wall = Wall()
    wall.task("ada", "t", approvers=[CY, key_of("di")])
    wall.add("cy", "approval", {"task": "t", "approved": False})
    wall.grant("olga", "cy", doubt_from=0)
    wall.add("di", "approval", {"task": "t", "approved": True})
    state = read_alone(wall).reader
    assert (state.tasks["t"].approved, state.doubted_approver(state.tasks["t"])) == (False, None)


@pytest.mark.parametrize(("start", "due"), [(3, False), (4, True)])
def test_no_agent_starts_if_a_thief_may_have_chosen_the_approvers(start, due):
    wall = Wall()
    wall.grant("olga", "cy", "admin")
    wall.task("ada", "t", approvers=[key_of("di")])
    wall.resolve("cy", "t", 0, "requeue", approvers=[key_of("eve")])  # At index 3.
    wall.add("eve", "approval", {"task": "t", "approved": True})
    wall.grant("olga", "cy", doubt_from=start)
    assert is_due(wall) == due


def test_a_task_with_no_approvers_was_asked_by_nobody():
    wall = Wall()
    wall.task("ada", "t")
    state = read_alone(wall).reader
    assert not state.was_asked_by_a_thief(state.tasks["t"])


@pytest.fixture
def robbed():
    """The admin cy is in doubt from index 4."""
    wall = Wall("members")
    wall.grant("olga", "cy", "admin")
    wall.grant("olga", "di", "post", "work")
    wall.grant("cy", "early", "work")
    wall.grant("cy", "eve", "admin")  # 4
    wall.grant("eve", "fay", "work")
    wall.grant("cy", "di", "post", "work")
    wall.grant("cy", "di", "work")
    wall.grant("olga", "cy", doubt_from=4)  # 8
    return wall


def test_grants_by_a_thief_or_by_those_it_let_in_are_void(robbed):
    assert members_of(robbed).thefts == ({4, 5, 6, 7}, {4, 5})


def test_a_key_is_let_in_by_a_thief_only_while_that_grant_is_in_force(robbed):
    robbed.grant("olga", "fay", "work")  # 9
    members, fay = members_of(robbed), key_of("fay")
    assert [index for index in range(12) if members.may_be_a_thiefs(fay, index)] == [6, 7, 8, 9]
    assert [member.key for member in members if member.in_doubt] == [CY, key_of("eve")]


def test_a_void_grant_to_everyone_lets_strangers_in(robbed):
    robbed.grant("eve", "*", "post")
    members = members_of(robbed)
    assert members.may_be_a_thiefs(key_of("stranger"), robbed.size)
    assert not members.may_be_a_thiefs(None, robbed.size)


def test_the_open_is_never_void():
    wall = Wall()
    wall.grant("olga", "cy", "post")
    wall.grant("olga", "olga", doubt_from=0)
    assert members_of(wall).thefts == ({1, 2}, set())


def test_a_doubt_that_comes_later_changes_the_answer(robbed):
    state = read_alone(robbed).reader
    assert 3 not in state.members.thefts.void
    state.feed(robbed.grant("olga", "cy", doubt_from=3).line)
    assert 3 in state.members.thefts.void


def test_a_key_has_the_forerunners_that_sound_grants_name(robbed):
    robbed.grant("olga", "new", "work", replaces=key_of("di"))
    robbed.grant("olga", "newer", "work", replaces=key_of("new"))
    robbed.grant("olga", "newer", "work", replaces=key_of("new") + "0")
    robbed.grant("olga", "newer", "work", replaces=5)
    robbed.grant("eve", "newer", "work", replaces=key_of("olga"))
    robbed.grant("olga", "di", replaces=key_of("newer"))
    found = members_of(robbed).with_forerunners([key_of("newer")])
    assert found == {key_of("newer"), key_of("new"), key_of("di")}


def test_a_thiefs_grant_names_a_forerunner_only_for_those_who_ask():
    wall = Wall()
    wall.grant("olga", "cy", "admin")
    wall.grant("cy", "new", "work", replaces=key_of("di"))
    wall.grant("olga", "cy", doubt_from=0)
    members, new = members_of(wall), key_of("new")
    assert members.with_forerunners([new]) == {new}
    assert members.with_forerunners([new], even_if_void=True) == {new, key_of("di")}
