"""Section 3, "Members" and "Names"."""

import pytest

from boardkit.state.members import Member
from core.reading import read
from support.walls import Wall, key_of

ALL = {"post", "task", "work", "admin"}


@pytest.mark.parametrize(("access", "scopes"), [("public", ALL - {"admin"}), ("members", set())])
def test_the_open_grants_everything_to_the_opener(access, scopes):
    reading = read(Wall(access))
    assert (reading.scopes("olga"), reading.scopes("ada")) == (ALL, scopes)


def test_an_outsider_is_noise_and_takes_no_name():
    wall = Wall("members")
    wall.post("eve", name="ada", joins=False)
    wall.grant("olga", "ada", "post", "unknown")
    wall.post("ada")
    reading = read(wall)
    assert (reading.codes, reading.findings[0].noise) == (["outsider"], True)
    assert reading.scopes("ada") == {"post"}


@pytest.mark.parametrize("scope", sorted(ALL))
def test_each_kind_needs_its_scope(scope):
    wall = Wall("members")
    wall.grant("olga", "ada", scope)
    wall.task("olga", "t")
    claim = wall.claim("ada", "t")
    for under_claim in (wall.renew, wall.release, wall.fail, wall.done):
        under_claim("ada", "t", claim)
    wall.steal("ada", "t", "bo")
    wall.post("ada")
    wall.task("ada", "u")
    wall.grant("ada", "bo", "post")
    wall.resolve("ada", "t", 0, "cancel")
    wall.witness("ada")
    wall.add("ada", "x-note", {})
    allowed = {
        "work": ["claim", "renew", "release", "fail", "done", "steal"],
        "admin": ["grant", "resolve"],
    }.get(scope, [scope])
    reading = read(wall)
    assert [each.kind for each in reading.entries[3:]] == [*allowed, "witness", "x-note"]
    assert reading.codes.count("out-of-scope") == 10 - len(allowed)


def test_a_maker_resolves_its_own_task_for_as_long_as_it_has_the_task_scope():
    wall = Wall()
    wall.task("ada", "t")
    wall.resolve("bo", "t", 0, "cancel")
    wall.resolve("ada", "missing", 0, "cancel")
    wall.resolve("ada", "t", 0, "cancel")
    wall.grant("olga", "ada", "work")
    wall.resolve("ada", "t", 0, "requeue")
    assert read(wall).codes == ["out-of-scope", "out-of-scope", "resolved", "out-of-scope"]


def test_without_a_scope_nothing_is_permitted():
    assert not read(Wall()).reader.permits(frozenset(), key_of("ada"), "witness", {})


def test_a_keys_own_grant_beats_everyones():
    wall = Wall()
    wall.post("eve")
    wall.grant("olga", "eve")
    wall.grant("olga", "*", "post")
    wall.post("eve", joins=False)
    reading = read(wall)
    assert (reading.codes, reading.scopes("ada")) == (["outsider"], {"post"})
    assert reading.verdict()["threads"] == {"general": 1}


@pytest.mark.parametrize("revoked", ["ada", "*"])
@pytest.mark.parametrize("seen", [0, 1])
def test_a_frame_that_races_a_revocation_lost_its_scope(revoked, seen):
    wall = Wall()
    wall.grant("olga", revoked)
    wall.post("ada", seen=seen, joins=False)
    wall.post("ada", seen=2, joins=False)
    assert read(wall).codes == ["lost-scope", "outsider"]


def test_an_entry_that_races_a_narrowing_lost_its_scope():
    wall = Wall()
    wall.grant("olga", "ada", "work")
    wall.post("ada", seen=1)
    wall.post("ada", seen=2)
    reading = read(wall)
    assert (reading.codes, reading.findings[0].noise) == (["lost-scope", "out-of-scope"], False)


def test_a_refused_frame_stays_refused_after_a_later_grant():
    wall = Wall("members")
    early = wall.post("ada", joins=False)
    wall.grant("olga", "ada", "post")
    wall.append(early, joins=False)
    wall.post("ada")
    assert read(wall).codes == ["outsider", "outsider"]


def test_a_frame_from_before_a_suspension_does_not_come_back_with_the_key():
    wall = Wall()
    wall.grant("olga", "ada")
    wall.grant("olga", "ada", "post")
    wall.grant("olga", "ada", "post", "work")
    wall.post("ada", seen=1, joins=False)
    wall.post("ada", seen=2, joins=False)
    wall.post("ada", seen=3)
    assert read(wall).codes == ["lost-scope", "outsider"]


@pytest.mark.parametrize("seen", [0, 1])
def test_a_scope_that_a_grant_keeps_is_unbroken(seen):
    wall = Wall()
    wall.grant("olga", "ada", "post", "admin")
    wall.post("ada", seen=seen)
    assert read(wall).codes == []


@pytest.mark.parametrize("narrowed", ["ada", "*"])
def test_a_stale_grant_cannot_undo_a_revocation(narrowed):
    wall = Wall()
    wall.grant("olga", narrowed, "post", "task")
    wall.grant("olga", "ada", "post", "work", seen=1)
    reading = read(wall)
    assert (reading.codes, reading.scopes("ada")) == (["stale-grant"], {"post"})


def test_a_stale_grant_that_only_narrows_is_no_finding():
    wall = Wall()
    wall.grant("olga", "ada", "post", "task")
    wall.grant("olga", "ada", "post", "unknown", seen=1)
    reading = read(wall)
    assert (reading.codes, reading.scopes("ada")) == ([], {"post"})


def test_grants_to_different_keys_do_not_race():
    wall = Wall("members")
    wall.grant("olga", "ada", "post", seen=1)
    wall.grant("olga", "bo", "work", seen=1)
    reading = read(wall)
    assert (reading.codes, reading.scopes("bo")) == ([], {"work"})


def test_a_grant_that_had_not_seen_the_open_is_stale():
    wall = Wall("members")
    wall.grant("olga", "ada", "post", seen=0)
    assert read(wall).codes == ["stale-grant"]


def test_a_name_clash_is_reported_once_a_name_and_key_and_still_counts():
    wall = Wall()
    wall.post("ada", name="Ada")
    for author, name in [("eve", "ADA"), ("eve", "ada"), ("mal", "ada"), ("eve", "olga")]:
        wall.post(author, name=name)
    reading = read(wall)
    assert [each.line for each in reading.findings] == [3, 5, 6]
    assert reading.verdict()["threads"] == {"general": 5}


def test_a_grant_gives_a_name_even_if_it_is_stale_or_empty_but_not_to_everyone():
    wall = Wall()
    wall.post("eve", name="ada")
    wall.grant("olga", "ada", seen=0, give_name="Ada")
    wall.grant("olga", "*", "post", give_name="eve")
    wall.post("eve")
    wall.post("eve", name="ada")
    reading = read(wall)
    assert reading.only("name-clash").line == 6
    assert reading.reader.members.owner_of("ADA").key == key_of("ada")


def test_the_openers_name_is_granted_whatever_its_case():
    wall = Wall(name="Olga")
    assert read(wall).reader.members.owner_of("olga").granted_at == 0


def test_a_name_is_checked_before_the_grant_that_takes_it_acts():
    wall = Wall()
    wall.post("ada")
    wall.grant("olga", "olga", *ALL, give_name="ada", name="ada")
    assert read(wall).codes == ["name-clash"]


def test_members_are_listed_by_first_grant_with_only_granted_names():
    wall = Wall()
    wall.post("bo")
    wall.grant("olga", "bo", "post")
    wall.grant("olga", "ada", "work", "post", give_name="Ada")
    wall.grant("olga", "bo")
    assert list(read(wall).reader.members) == [
        Member(key_of("olga"), "olga", ("post", "task", "work", "admin")),
        Member(key_of("bo"), None, ()),
        Member(key_of("ada"), "Ada", ("post", "work")),
        Member("*", None, ("post", "task", "work")),
    ]


def test_the_admins_come_in_the_order_of_their_first_grant():
    wall = Wall()
    wall.grant("olga", "ada", "post")
    wall.grant("olga", "bo", "admin")
    wall.grant("olga", "cy", "post")
    wall.grant("olga", "ada", "admin")
    assert read(wall).reader.members.admins() == [key_of("olga"), key_of("ada"), key_of("bo")]


def test_a_key_is_shown_by_the_latest_name_that_it_was_granted_and_still_has():
    wall, ada = Wall(), key_of("ada")
    for name in ("First", "Second", "Third"):
        wall.grant("olga", "ada", "post", give_name=name)
    wall.grant("olga", "bo", "post", give_name="third")
    wall.post("ada")
    wall.task("ada", "t")
    wall.grant("cy", "cy")
    reading = read(wall)
    state = reading.reader
    assert [each.name for each in state.members.granted_names(ada)] == ["First", "Second"]
    assert (state.name(ada), reading.entries[-1].name) == ("Second", "Second")
    by_ada, by_cy = (each.message for each in reading.findings)
    assert (" by Second (" in by_ada, " by cy (" in by_cy) == (True, True)


def test_a_key_that_never_wrote_is_shown_by_its_start():
    assert read(Wall()).reader.who(key_of("ada")) == key_of("ada")[:8]
