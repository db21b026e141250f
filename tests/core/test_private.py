"""Section 10, as far as a reader with no key can tell."""

import pytest

from core.reading import disagreeing, read_alone
from support.walls import PRIVATE_FIELDS, Wall, key_of

SECRET, OTHER, BLOB = "5" * 64, "6" * 64, "b" * 64
SEALED = {"secret": SECRET, "box": "AAAA"}
IN_STORE = {"secret": SECRET, "blob": BLOB, "bytes": 104}
ADA = key_of("ada")


def make(wall, secret=SECRET, author="olga", boxes=None, **fields):
    return wall.add(author, "secret", {"secret": secret, "for": boxes or {}}, **fields)


def seal(wall, author="ada", sealed=SEALED, **fields):
    return wall.add(author, "post", {"thread": "a", "sealed": sealed}, **fields)


def private(**fields):
    """ada is a member, and the secret was made at index 2."""
    wall = Wall("private", **fields)
    wall.grant("olga", "ada", "post", "task", "work")
    make(wall)
    return wall


@pytest.fixture
def wall():
    return private(store="/srv/blobs")


def secrets_of(wall):
    return read_alone(wall).reader.secrets


@pytest.mark.parametrize(("access", "read"), [("private", {"read"}), ("members", set())])
def test_read_is_a_scope_only_on_a_private_board(access, read):
    wall = Wall(access)
    wall.grant("olga", "ada", "read")
    reading = read_alone(wall)
    assert reading.scopes("ada") == read
    assert reading.scopes("olga") == {"post", "task", "work", "admin"} | read


def test_read_allows_only_what_any_scope_allows(wall):
    wall.grant("olga", "bo", "read")
    wall.witness("bo")
    seal(wall, "bo")
    assert read_alone(wall).codes == ["out-of-scope"]


def test_a_grant_to_everyone_gives_no_scope_and_retires_nothing(wall):
    wall.grant("olga", "*", "post", "read")
    seal(wall)
    wall.witness("eve", joins=False)
    assert read_alone(wall).codes == ["outsider"]


def test_a_key_is_a_reader_while_it_has_any_scope(wall):
    wall.grant("olga", "bo", "read")
    wall.grant("olga", "ada")
    assert secrets_of(wall).readers() == [key_of("olga"), key_of("bo")]


@pytest.mark.parametrize(
    ("make_wall", "codes"), [(private, ["retried-entry"]), (Wall, ["id-conflict", "task-conflict"])]
)
def test_bodies_are_compared_without_sealed_only_on_a_private_board(make_wall, codes):
    wall = make_wall()
    first = wall.task("ada", "t", sealed=SEALED)
    wall.task("ada", "t", sealed=IN_STORE, id=first.id)
    wall.task("ada", "t")
    assert read_alone(wall).codes == codes


def test_sealed_means_nothing_on_other_boards():
    wall = Wall(store="/srv/blobs")
    first = seal(wall)
    seal(wall, sealed=IN_STORE, id=first.id)
    wall.grant("olga", "ada")
    seal(wall, sealed=IN_STORE, id=first.id, seen=1, joins=False)
    state = read_alone(wall).reader
    assert (state.history[1].sealed, state.opening.store) == (None, None)
    assert state.secrets.other_sendings(state.history[1]) == []


@pytest.mark.parametrize(("store", "named"), [("/srv/blobs", "/srv/blobs"), (5, None)])
def test_the_open_names_the_store(store, named):
    assert read_alone(private(store=store)).reader.opening.store == named


VALUES = {"text": "", "error": "", "reason": "", "file": {"name": "", "base64": ""}}


@pytest.mark.parametrize("kind", [*PRIVATE_FIELDS, "x-note", "witness"])
def test_a_private_field_in_the_clear_is_an_unsealed_entry_that_still_counts(wall, kind):
    public = {"thread": "a", "task": "t", "claim": wall.new_id(), "attempt": 0, "outcome": "done"}
    names = sorted({name for each in PRIVATE_FIELDS.values() for name in each})
    for name in names:
        wall.add("olga", kind, ({} if kind == "x-note" else public) | {name: VALUES.get(name, 0)})
    reading = read_alone(wall)
    flagged = {names[each.line - 4] for each in reading.findings if each.code == "unsealed-entry"}
    assert flagged == set(names if kind == "x-note" else PRIVATE_FIELDS.get(kind, ()))
    assert len(reading.entries) == wall.size


def test_neither_a_null_field_nor_sealed_is_in_the_clear(wall):
    wall.post("ada", None)
    wall.add("ada", "x-note", {"sealed": SEALED, "note": None})
    wall.witness("ada", sealed=SEALED)
    wall.post("ada", None, sealed=None)
    reading = read_alone(wall)
    assert reading.codes == []
    assert [each.sealed is not None for each in reading.entries[3:]] == [False, True, False, False]


def test_the_first_entry_makes_a_secret_and_later_ones_give_it(wall):
    make(wall, OTHER, boxes={ADA: "one", key_of("olga"): 5})
    make(wall, OTHER, "ada", {ADA: "two"}, seen=disagreeing(wall))
    secrets = secrets_of(wall)
    assert (list(secrets.ids), secrets.retired_at(OTHER)) == ([SECRET, OTHER], None)
    assert secrets.boxes[OTHER] == {ADA: ["one", "two"]}
    assert [each.effective for each in read_alone(wall).entries[-2:]] == [True, True]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("secret", {"secret": 5}),
        ("secret", {"secret": OTHER + "6"}),
        ("secret", {"for": []}),
        ("other", {}),
    ],
)
def test_an_entry_of_another_form_makes_no_secret(wall, kind, body):
    wall.add("ada", kind, {"secret": OTHER, "for": {}} | body)
    reading = read_alone(wall)
    assert list(reading.reader.secrets.ids) == [SECRET]
    assert reading.entries[-1].effective == (kind == "other")


def test_the_reader_notes_when_the_readers_and_their_boxes_last_changed(wall):
    seal(wall)
    changes = [secrets_of(each).changes for each in (Wall("private"), wall)]
    assert [(each.readers, each.boxes) for each in changes] == [(0, 0), (1, 2)]


@pytest.mark.parametrize(
    ("seen", "agrees", "retired_at"), [(3, True, 3), (4, True, 6), (3, False, 3), (4, False, 5)]
)
def test_the_first_revocation_that_its_maker_had_not_seen_retires_a_secret(
    wall, seen, agrees, retired_at
):
    wall.grant("olga", "never-a-member", "no-such-scope")  # 3
    wall.grant("olga", "ada", "post")
    make(wall, OTHER, seen=seen if agrees else f"{seen}:{'0' * 64}")  # 5
    wall.grant("olga", "ada")
    wall.grant("olga", "bo")
    assert secrets_of(wall).retired_at(OTHER) == retired_at


@pytest.mark.parametrize(("seen", "codes"), [(3, []), (4, ["retired-secret"])])
def test_sealing_under_a_secret_that_one_saw_retired_is_a_finding(wall, seen, codes):
    wall.grant("olga", "bo")  # 3
    seal(wall, seen=seen)
    assert read_alone(wall).codes == codes


@pytest.mark.parametrize(
    ("sealed", "codes"), [({"secret": ""}, ["retired-secret"]), ({"secret": 5}, []), ("secret", [])]
)
def test_so_is_sealing_under_a_secret_that_nobody_made(wall, sealed, codes):
    seal(wall, sealed=sealed)
    assert read_alone(wall).codes == codes


@pytest.mark.parametrize("kind", [Wall.renew, Wall.release])
@pytest.mark.parametrize(
    ("fields", "progress", "index"),
    [({"sealed": SEALED}, "sealed", 6), ({"checkpoint": 2}, 2, 6), ({}, 1, 5)],
)
def test_a_sealed_renew_or_release_saves_progress_unseen(wall, kind, fields, progress, index):
    wall.task("ada", "t")
    claim = wall.claim("ada", "t")
    wall.renew("ada", "t", claim, checkpoint=1)
    kind(wall, "ada", "t", claim, **fields)
    wall.resolve("ada", "t", 1, "cancel", sealed=SEALED, checkpoint=3)
    reading = read_alone(wall)
    assert reading.only("resolved").message.endswith("as cancel")
    state, task = reading.reader, reading.tasks["t"]
    assert (state.progress(task, state.payload_at), task.save_index) == (progress, index)


@pytest.mark.parametrize(
    ("author", "kind", "body", "erases"),
    [
        ("olga", "erase", {}, True),
        ("ada", "erase", {}, False),
        ("olga", "erase", {"reason": None}, False),
        ("olga", "erase", {"blobs": {BLOB: 1}}, False),
        ("olga", "other", {}, False),
    ],
)
def test_an_admin_erases_blobs_by_name_and_with_a_reason(wall, author, kind, body, erases):
    seal(wall, sealed=IN_STORE)
    for _ in range(2):
        wall.add(author, kind, {"blobs": [5, BLOB + "0", BLOB], "reason": "asked"} | body)
    reading = read_alone(wall)
    state = reading.reader
    assert (dict(state.secrets.erased), reading.codes) == ({BLOB: 4} if erases else {}, [])
    assert state.payload_at(3).text == ("erased" if erases else "sealed")
    assert state.keyring.is_erased(state.history[3]) == erases


def test_an_entrys_blobs_include_those_of_its_other_sendings(wall):
    first = seal(wall, sealed=IN_STORE)
    seal(wall, sealed=IN_STORE | {"blob": "c" * 64}, id=first.id)
    seal(wall, id=first.id)
    seal(wall, sealed=IN_STORE, id=seal(wall, sealed=IN_STORE).id)
    wall.task("ada", "t", sealed=IN_STORE, id=wall.task("ada", "t", sealed=IN_STORE).id)
    wall.grant("olga", "ada")
    seal(wall, sealed=IN_STORE | {"blob": "d" * 64}, id=first.id, seen=3, joins=False)
    wall.add("ada", "post", "{torn", seen=3, joins=False)
    state = read_alone(wall).reader
    others = state.secrets.other_sendings(state.history[3])
    assert [(each.body["sealed"]["blob"][0], each.place) for each in others] == [
        ("c", 4),
        ("d", 11),
    ]
    assert [each.place for each in state.secrets.other_sendings("t")] == [9]


def test_an_unsealed_entry_names_its_field_unless_the_name_is_private_too(wall):
    wall.post("ada", "hello", data=1)
    wall.add("ada", "x-note", {"diagnosis": 1})
    post, note = (each.message for each in read_alone(wall).findings)
    assert "`text`" in post
    assert "diagnosis" not in note
