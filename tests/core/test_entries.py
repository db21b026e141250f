"""Section 3: parts make an entry, and each id counts once."""

import pytest

from core.reading import Reading, read
from support.walls import Wall, key_of

POST = {"thread": "general", "text": "hello"}


def test_parts_join_in_part_order_and_act_at_the_last_to_arrive():
    wall = Wall()
    first, second, third = wall.sign_parts("ada", "post", POST, 3)
    wall.append(third, first)
    wall.post("bo")
    wall.append(second)
    reading = read(wall)
    entry = reading.entries[-1]
    assert (reading.codes, entry.body, entry.index, entry.line, entry.parts) == ([], POST, 4, 5, 3)


@pytest.mark.parametrize(
    "difference",
    [
        {"author": "bo"},
        {"kind": "x-note"},
        {"name": "Ada"},
        {"id": "00000000-0000-0000-0000-000000000000"},
        {"part": "2/3"},
        {"at": 1},
        {"seen": f"2:{'0' * 64}"},
        {"seen": f"1:{'1' * 64}"},
    ],
)
def test_parts_of_different_sendings_never_mix(difference):
    wall = Wall()
    fields = {"author": "ada", "kind": "witness", "name": "ada", "id": wall.new_id()}
    fields["seen"] = f"1:{'0' * 64}"
    wall.add(body="{", part="1/2", **fields)
    wall.add(body="}", **fields | {"part": "2/2"} | difference)
    assert len(read(wall).entries) == 1
    wall.add(body='"a":1}', part="2/2", **fields)
    assert read(wall).entries[1].body == {"a": 1}


def test_a_second_piece_for_one_part_adds_nothing():
    wall = Wall()
    fields = {"id": wall.new_id(), "seen": 1}
    wall.add("ada", "witness", '{"a":1', part="1/2", **fields)
    wall.add("ada", "witness", '{"a":2', part="1/2", **fields)
    wall.add("ada", "witness", "}", part="2/2", **fields)
    reading = read(wall)
    assert (reading.codes, reading.entries[1].body) == (["id-conflict"], {"a": 1})


def test_a_finished_sending_is_forgotten():
    wall = Wall()
    fields = {"id": wall.new_id(), "seen": 1}
    wall.append(*wall.sign_parts("ada", "witness", "{}", 2, **fields))
    wall.add("ada", "witness", '{"a":1', part="1/2", **fields)
    assert read(wall).codes == []


def test_missing_parts_are_reported_once_an_id_until_it_is_accepted():
    wall = Wall()
    id = wall.new_id()
    wall.append(wall.sign_parts("ada", "post", POST, 2, id=id)[0])
    wall.append(wall.sign_parts("ada", "post", POST, 3, id=id)[0])
    wall.post("bo", id=id)
    assert read(wall).only("incomplete-entry").key == key_of("ada")
    wall.post("ada", id=id)
    assert read(wall).codes == []


def test_an_id_belongs_to_its_key_and_one_kind():
    wall = Wall()
    id = wall.post("ada").id
    wall.post("bo", "different", id=id)
    wall.post("ada", id=id)
    wall.add("ada", "x-note", POST, id=id)
    reading = read(wall)
    assert reading.codes == ["retried-entry", "id-conflict"]
    assert reading.reader.find(key_of("bo"), id).index == 2
    assert reading.verdict()["threads"] == {"general": 2}


def test_an_entry_that_was_not_accepted_leaves_its_id_free():
    wall = Wall()
    id = wall.post("ada", thread="").id
    wall.grant("ada", "bo", "admin", id=id)
    wall.post("ada", id=id)
    reading = read(wall)
    assert (reading.codes, len(reading.entries)) == (["malformed-entry", "out-of-scope"], 2)


def test_the_rules_for_an_entry_come_in_order():
    wall = Wall()
    id = wall.post("ada").id
    wall.grant("olga", "ada", "work")
    wall.post("ada", id=id, thread="")
    wall.post("ada", id=id)
    wall.post("ada")
    assert read(wall).codes == ["malformed-entry", "retried-entry", "out-of-scope"]


def test_the_open_is_an_accepted_entry_too():
    id = Wall().new_id()
    wall = Wall(id=id)
    wall.post("olga", id=id)
    assert read(wall).codes == ["id-conflict"]


def test_a_body_past_the_limit_is_malformed_even_if_its_start_would_do(monkeypatch):
    monkeypatch.setattr("boardkit.state.sendings.BODY_BYTES", 2)
    wall = Wall()
    wall.append(*wall.sign_parts("ada", "witness", "{}{}", 2))
    assert Reading([wall.data], wall.now_ms).codes == ["malformed-entry"]
