"""Section 2: which frames join the log, and who witnesses it."""

import pytest

from boardkit.state.store import Store
from core.reading import Reading, read
from support.walls import Wall, key_of


def test_a_text_with_no_open_frame_is_no_board():
    reading = Reading([b"<html>Please log in</html>"], 0)
    assert (reading.codes, reading.verdict()["ok"]) == (["no-board"], False)
    assert "nothing was verified" in reading.only("no-board").message


def test_the_first_open_makes_the_board():
    wall = Wall("members", title="Ours")
    wall.add("eve", "open", {"access": "public"}, board="0" * 32, joins=False)
    reading = read(wall)
    opening = reading.reader.opening
    assert (opening.board, opening.key) == (wall.id, key_of("olga"))
    assert (opening.access, opening.title) == ("members", "Ours")
    assert reading.codes == ["extra-open"]


@pytest.mark.parametrize("flaw", [{"board": "1" * 32}, {"part": "1/2"}, {"title": 5}])
def test_a_flawed_open_opens_nothing(flaw):
    reading = read(Wall(**flaw))
    assert (reading.codes, reading.reader.other_board) == (["extra-open", "no-board"], None)


def test_a_pin_skips_the_opens_of_other_boards():
    wall, first, second = Wall(), Wall(opener="eve"), Wall(opener="mal")
    wall.post("ada")
    wall.lines[:0] = first.lines + second.lines
    assert read(wall, pinned=wall.id).codes == ["extra-open", "extra-open"]
    assert read(wall).codes == ["extra-open", "extra-open", "foreign-frame"]
    elsewhere = read(wall, pinned="1" * 32)
    assert elsewhere.reader.other_board == first.id
    assert first.id in elsewhere.only("no-board").message


def test_a_frame_before_the_open_is_foreign_and_may_come_again():
    wall = Wall()
    wall.lines.insert(0, wall.post("ada").line)
    reading = read(wall)
    assert (reading.codes, len(reading.entries)) == (["foreign-frame"], 2)


def test_a_frame_pasted_again_is_a_replay_unless_its_signature_is_bad():
    wall = Wall()
    post = wall.post("ada")
    wall.lines += [wall.lines[0], post.line]
    wall.post("ada", id=post.id, seen=1, sig="0" * 128, joins=False)
    assert read(wall).codes == ["replayed-frame", "replayed-frame", "bad-signature"]


def test_a_forgery_is_not_blamed_on_the_key_that_it_names():
    wall = Wall()
    wall.post("eve", name="ada", key=key_of("ada"), joins=False)
    found = read(wall).only("bad-signature")
    assert (found.key, found.evidence[0].key, found.evidence[0].name) == (None, None, None)
    assert "ada" not in found.message


def test_the_largest_seen_that_agrees_is_witnessed():
    wall = Wall()
    wall.post("ada")
    wall.post("ada")
    wall.post("ada", seen=1, name="Ada")
    wall.post("bo", seen=1)
    wall.post("cy", seen=0)
    log = read(wall).reader
    assert log.witnessing.witnessed == 2
    authors = [(each.name, each.frames, each.witnessed) for each in log.authors.values()]
    assert [each.number for each in log.authors.values()] == [0, 1, 2, 3]
    assert authors == [("olga", 1, 0), ("Ada", 3, 2), ("bo", 1, 1), ("cy", 1, 0)]


@pytest.mark.parametrize("size", [0, 1, 2, 3, 10**15 - 1])
def test_a_false_seen_counts_but_makes_one_mismatch_that_names_the_keys(size):
    wall = Wall()
    wall.post("ada")
    wall.post("eve", seen=f"{size}:{'0' * 64}")
    wall.post("mal", seen=f"{size}:{'0' * 64}")
    reading = read(wall)
    assert (reading.codes, len(reading.entries)) == (["history-mismatch"], 4)
    found = reading.only("history-mismatch")
    assert [name for name in ("ada", "eve", "mal") if f"{name} (" in found.message] == [
        "eve",
        "mal",
    ]
    assert (found.line, found.key, reading.verdict()["witnessed"]) == (3, None, 1)


@pytest.mark.parametrize(("lead", "codes"), [(300, []), (300.001, ["future-time"])])
def test_a_clock_over_five_minutes_ahead_is_reported_once_a_key(lead, codes):
    wall = Wall()
    wall.post("ada", at=lead)
    wall.post("ada", at=lead)
    wall.post("ada")
    assert read(wall).codes == codes


def test_a_future_time_cites_the_first_frame_with_the_keys_latest_time():
    wall = Wall()
    wall.post("ada", at=400)
    latest = wall.post("ada", at=500)
    wall.post("ada", at=500)
    (evidence,) = read(wall).only("future-time").evidence
    assert (evidence.line, evidence.hash) == (3, latest.hash.hex())


def test_a_mismatch_counts_every_frame_but_cites_one_each_of_the_first_five_keys():
    wall = Wall()
    for author in "aabcdef":
        wall.post(author, seen=f"1:{'0' * 64}")
    reading = read(wall)
    assert [each.name for each in reading.only("history-mismatch").evidence] == list("abcde")
    assert reading.reader.witnessing.mismatches == 7
    assert reading.reader.authors[key_of("a")].witnessed == 0


def test_the_log_knows_each_frames_index_in_whatever_order_its_store_lists_them():
    class Backwards(dict):
        __iter__ = dict.__reversed__

    class Unordered(Store):
        def packed_table(self, *_):
            return Backwards()

    wall = Wall()
    wall.witness("ada")
    wall.done("eve", "t")
    wall.witness("eve", sig="0" * 128, joins=False)
    reading = Reading([wall.data], wall.now_ms, store=Unordered())
    reading.reader.locate(reading.findings)
    assert [each.index for each in reading.findings] == [2, None]
    assert reading.reader.leaves() == [leaf for _, leaf in reading.frames]
