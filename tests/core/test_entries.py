"""Section 3: parts make an entry, and each id counts once."""

from dataclasses import replace

import pytest

from boardkit.state.reader import Reader
from boardkit.state.sendings import Sending, indexes_in
from boardkit.state.store import Store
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


def test_an_entry_knows_the_index_of_each_part():
    wall = Wall()
    first, second, third = wall.sign_parts("ada", "x-note", {"a": "some text"}, 3)
    wall.append(third, first, second)
    assert read(wall).entries[-1].part_indexes == (2, 3, 1)


def test_a_first_part_that_waits_alone_keeps_its_spaces_its_kind_and_its_name():
    wall = Wall()
    first, second = wall.sign_parts("ada", "x-note", '{"a b c":"d e f"}', 2)
    wall.append(first)
    [part] = read(wall).only("incomplete-entry").evidence
    assert (part.kind, part.name) == ("x-note", "ada")
    wall.append(second)
    assert read(wall).entries[-1].body == {"a b c": "d e f"}


def test_two_sendings_of_one_entry_never_mix():
    wall = Wall()
    id = wall.new_id()
    sendings = [wall.sign_parts("ada", "x-note", {"at": at}, 2, id=id, at=-at) for at in range(40)]
    wall.append(*(first for first, _ in sendings))
    assert read(wall).codes == ["incomplete-entry"]


@pytest.mark.parametrize("arrived", [1, 2])
def test_an_unfinished_sending_can_be_rebuilt_from_the_frames_at_its_indexes(arrived):
    """A summary keeps only those indexes."""
    wall, frames, kept = Wall(), {}, {}
    wall.witness("ada")
    wall.append(*wall.sign_parts("ada", "x-note", {"a": "some text"}, 3)[:arrived])

    class Keeping(Store):
        def table(self, name, kind):
            return kept if name == "sendings" else {}

    Reader(store=Keeping(), on_frame=lambda frame, at: frames.update({at: frame})).feed(wall.data)
    [indexes] = map(indexes_in, kept.values())
    rebuilt = Sending.of({at: frames[at] for at in indexes})
    assert rebuilt.pieces == {part: frames[part + 1].piece for part in range(1, arrived + 1)}
    assert rebuilt.size_bytes == len("".join(rebuilt.pieces.values()))


def test_a_history_says_which_task_an_entry_is_about_and_if_it_had_no_effect():
    wall = Wall()
    wall.task("ada", "t")
    wall.claim("bo", "t", attempt=2)
    wall.done("bo", "t")
    remarks = [(each.task, each.remark) for each in read(wall).entries[1:]]
    assert remarks == [("t", None), ("t", "no effect"), ("t", "ran anyway")]


def test_an_entry_is_equal_and_is_shown_without_the_readers_own_links():
    [entry] = read(Wall()).entries
    linked = replace(entry, previous=7, part_indexes=(8, 9))
    assert (linked, repr(linked)) == (entry, repr(entry))
