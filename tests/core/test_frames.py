"""Section 1: what is a frame, and how frames are found in a text."""

import pytest

from boardkit.format.frames import BOARD_ID, KEY, START, parse_frame
from boardkit.format.scanner import Damage, Scanner
from core.reading import Reading, read
from support.walls import Wall, key_of

ROOT = "0" * 64


def is_frame(kind="witness", piece="{}", **fields):
    wall = Wall()
    wall.add("ada", kind, piece, **fields)
    return "damaged-frame" not in read(wall).codes


@pytest.mark.parametrize(("form", "digits"), [(BOARD_ID, 32), (KEY, 64)])
def test_ids_and_keys_have_one_length(form, digits):
    assert [n for n in range(130) if form.fullmatch("a" * n)] == [digits]


def test_a_frame_gives_back_each_field():
    wall = Wall()
    signed = wall.sign("ada", "x-note", '{"a": 1}', part="2/3", at="1970-01-01T00:00:01.002Z")
    frame = parse_frame(signed.line.removeprefix(START) + " and more")
    assert (frame.kind, frame.name, frame.piece) == ("x-note", "ada", '{"a": 1}')
    assert (frame.id, frame.part, frame.parts, frame.at_ms) == (signed.id, 2, 3, 1002)
    assert (frame.board, frame.seen_size, frame.seen_root) == (wall.id, 1, wall.root())
    assert frame.line == 1
    assert (frame.key, frame.hash, frame.text) == (key_of("ada"), signed.hash, signed.line)


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ("kind", ["a", "z" * 32, "x-0"], ["k" * 33, "0x", "-x", "Post", "pOst", "x_y", "é"]),
        ("name", ["0", "Z" * 32, "a.B_c-9"], ["n" * 33, ".a", "_a", "-a", "é", "a:b"]),
        ("piece", ["x", "]", "|bk", "[bk", "\x0c", "\u2028"], ["", " ", "a|bk1", "a |bk1 b"]),
        ("id", ["ffffffff-0000-0000-0000-000000000009"], ["F" * 8 + "-0000" * 3 + "-" + "0" * 12]),
        ("id", [], ["0" * 32, "0" * 9 + "-0000" * 3 + "-" + "0" * 12]),
        ("part", ["1/2", "2/2", "9/10", "99999/99999"], ["0/1", "2/1", "01/1", "1/100000"]),
        ("part", [], ["1/01", "1/0", "\u0661/1", "10/9"]),
        ("board", ["f" * 32], ["F" * 32, "0" * 31, "0" * 33, "g" * 32, "0" * 31 + "\t"]),
        ("seen", [f"0:{ROOT}", f"{'9' * 15}:{ROOT}"], [f"01:{ROOT}", f"{'9' * 16}:{ROOT}"]),
        ("seen", [], [f"-1:{ROOT}", f":{ROOT}", f"1:{ROOT}0", f"1:{ROOT[1:]}", f"1:{'A' * 64}"]),
        ("key", ["f" * 64], ["F" * 64, "0" * 63, "0" * 65, "0" * 63 + "\t"]),
        ("sig", ["f" * 128], ["F" * 128, "0" * 127, "0" * 129, "0" * 128 + " "]),
        ("at", ["1970-01-01T00:00:00.000Z"], ["1969-12-31T23:59:59.999Z"]),
        ("at", ["9999-12-31T23:59:59.999Z"], ["0000-01-01T00:00:00.000Z"]),
        ("at", ["2024-02-29T19:00:00.000Z"], ["2026-02-29T00:00:00.000Z"]),
        ("at", [], ["2026-06-01T24:00:00.000Z", "2026-06-30T23:59:60.000Z"]),
        ("at", [], ["2026-06-01T09:00:00Z", "2026-06-01T09:00:00.0000Z"]),
        ("at", [], ["2026-06-01T09:00:00,000Z", "2026-06-01T09:00:00.000+00:00"]),
    ],
)
def test_the_form_of_a_field(field, good, bad):
    assert [value for value in good + bad if is_frame(**{field: value})] == good


@pytest.mark.parametrize("space", ["\t", "\n", "\r", "\xa0", "  ", " \r\n\t"])
def test_any_space_may_come_back_as_any_run_of_white_space(space):
    wall = Wall()
    words = wall.add("ada", "witness", '{"a": "b c"}').line.split(" ")
    for at in range(1, len(words)):
        wall.lines[1] = " ".join(words[:at]) + space + " ".join(words[at:])
        reading = read(wall)
        assert (reading.codes, reading.entries[1].body) == ([], {"a": "b c"})


@pytest.mark.parametrize("space", ["\x0b", "\x0c", "\x85", "\u2003"])
def test_other_white_space_is_text(space):
    wall = Wall()
    wall.lines.append(wall.sign("ada", "witness", '{"a": 1}').line.replace(": ", f":{space}"))
    assert read(wall).codes == ["bad-signature"]


@pytest.mark.parametrize(("length", "codes"), [(65_536, []), (65_537, ["damaged-frame"])])
@pytest.mark.parametrize("filler", ["🚀", " "])
def test_a_candidate_ends_after_65536_characters(length, codes, filler):
    wall = Wall()
    room = length - len(wall.sign("ada", "witness", '{"a":" "}').line)
    if filler == " ":
        wall.junk(wall.sign("ada", "witness", '{"a":" "}').line.replace(" ", " " * (room + 1), 1))
    else:
        wall.add("ada", "witness", f'{{"a":" {filler * room}"}}')
    assert read(wall).codes == codes
    pieces = [wall.data[:-8], *(bytes([byte]) for byte in wall.data[-8:])]
    assert Reading(pieces, wall.now_ms).codes == codes


@pytest.mark.parametrize("length", range(65_531, 65_542))
def test_a_start_that_straddles_the_end_of_a_long_candidate_is_found(length):
    wall = Wall()
    pieces = [START.ljust(length, "x").encode(), *(bytes([b]) for b in wall.data[:9])]
    reading = Reading([*pieces, wall.data[9:]], wall.now_ms)
    assert (reading.codes, reading.reader.head.size) == (["damaged-frame"], 1)


def test_an_endless_candidate_is_not_held():
    scanner = Scanner()
    (damage,) = scanner.feed(START.encode() + b"x" * 70_000)
    assert len(damage.text) == 65_536
    assert scanner.feed(b"x" * 70_000) == []
    assert scanner.held == ""


def test_a_torn_append_does_not_swallow_the_next():
    wall = Wall()
    torn = wall.sign("ada", "witness", {}).line[:-1]
    wall.post("bo")
    wall.lines[1] = torn + wall.lines[1]
    reading = read(wall)
    assert (reading.codes, reading.entries[1].name) == (["damaged-frame"], "bo")


def test_a_frame_counts_on_its_last_character_and_is_damaged_until_then():
    wall = Wall()
    wall.post("ada")
    reading = Reading([wall.data[:-2]], wall.now_ms)
    assert (reading.codes, reading.reader.head.size) == (["damaged-frame"], 1)
    reading.reader.feed("]")
    assert (list(reading.reader.standing_findings(wall.now_ms)), len(reading.entries)) == ([], 2)


def test_bad_bytes_read_as_the_replacement_character():
    wall = Wall()
    wall.add("ada", "witness", '{"a":"\ufffd"}')
    reading = Reading([wall.data.replace("\ufffd".encode(), b"\xff")], wall.now_ms)
    assert (reading.codes, reading.entries[1].body) == ([], {"a": "\ufffd"})


def test_a_string_with_a_lone_surrogate_is_only_bad_text():
    reader = Reading([], 0).reader
    reader.feed("\ud800" + Wall().text)
    assert reader.head.size == 1


def test_each_damaged_candidate_is_counted_at_its_line():
    wall = Wall()
    wall.junk("text\n[bk1 x\n[bk1 x\n[bk1[bk1[bk1 y\n\n[bk1")
    found = [(each.line, each.count) for each in read(wall).findings]
    assert found == [(3, 1), (4, 1), (5, 2), (5, 1), (7, 1)]


def test_lines_are_counted_from_the_top_of_the_text():
    assert Scanner().feed(b"a\nbanner\n[bk1 x[bk1") == [Damage("[bk1 x", 3)]


def test_a_flood_of_one_damaged_line_is_one_item():
    found = Scanner().feed(b"[bk1\n" * 5000 + b"[bk1 a[bk1")
    assert found == [Damage("[bk1\n", 1, 5000), Damage("[bk1 a", 5001)]


def test_a_flood_of_one_frame_is_never_merged():
    assert len(Scanner().feed(Wall().data * 1002)) == 1002


def test_a_frames_size_is_that_of_its_line_in_utf_8():
    line = Wall().sign("ada", "x-note", '{"a":"é"}').line
    [frame] = Scanner().feed(line.encode())
    assert frame.size_bytes == len(line.encode())
