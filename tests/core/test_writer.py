"""Section 1, "Writing": whatever is written comes back, inside the cap, from boards that tidy."""

import html
import re
import textwrap
import unicodedata
import uuid
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from boardkit.errors import InvalidInput
from boardkit.format.writer import (
    derived_uuid,
    draft,
    encoded,
    escape,
    pack_appends,
    several,
    without_absent,
)
from core.reading import Reading
from core.writing import broken_writing_rules, write
from support.walls import Wall

TRICKY = [
    *["[bk1", "|bk1", "[", "|", "bk1", "]", " ", "  ", "\n", "\r\n", "\t", "\\", '"', "<&>", "="],
    *["\xa0", "\x7f", "\x85", "\xad", "\u2003", "\u2028", "\u2029", "\ufeff", "\U000e0080", "🚀"],
    # Characters that NFC joins, reorders or replaces.
    *["e", "é", "\u0301", "\u0323", "\u0327", "\u0338", "\u0345", "\u212b", "\u0f73", "\u0344"],
    *["\u1100", "\u1161", "\u11a8", "가", "\u09c7", "\u09be"],
]
TEXT = st.lists(st.sampled_from(TRICKY) | st.characters(codec="utf-8"), max_size=12).map("".join)
LONG_TEXT = st.builds(lambda lead, text: "x" * lead + text * 60, st.integers(0, 20), TEXT)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | TEXT
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(TEXT, v), max_leaves=4)


def packed(texts, cap):
    sized = (SimpleNamespace(text=each, size_bytes=len(each.encode())) for each in texts)
    return [[each.text for each in append] for append in pack_appends(sized, cap)]


def tidied(text):
    """What the fussiest board would make of a text."""
    text = unicodedata.normalize("NFC", html.escape(text, quote=False))
    lines = [" ".join(line.split()) for line in text.splitlines()]
    wrapper = textwrap.TextWrapper(72, break_long_words=False, break_on_hyphens=False)
    return "".join("<p>" + "\r\n".join(wrapper.wrap(line)) + "</p>" for line in lines)


def body_read_back(wall, text):
    reading = Reading([wall.data, text.encode()], wall.now_ms)
    assert reading.codes == []
    (_, entry) = reading.entries
    return entry.body


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=200)
@given(LONG_TEXT, VALUES, st.sampled_from([1000, 1001, 1002, 5000]), st.booleans())
@example("a " * 2000, None, 1000, False)
@example("a " * 2000, None, 1001, False)
@example(Wall().text * 3, -0.0, 1000, False)
def test_any_payload_round_trips_inside_the_cap(text, data, cap, in_base64):
    wall, body = Wall(), {"thread": "general", "text": text, "data": data}
    frames = write(wall, body, cap=cap, in_base64=in_base64)
    appends = ["".join(f"{frame}\n" for frame in each) for each in packed(frames, cap)]
    assert max(len(append.encode()) for append in appends) <= cap
    assert broken_writing_rules(frames) == []
    assert repr(body_read_back(wall, "".join(appends))) == repr(body)
    assert repr(body_read_back(wall, tidied("".join(appends)))) == repr(body)


def test_every_pair_of_tricky_characters_is_escaped_as_needed():
    wall = Wall()
    body = {"thread": "general", "data": [a + b for a in TRICKY for b in TRICKY]}
    frames = write(wall, body)
    assert broken_writing_rules(frames) == []
    assert body_read_back(wall, "\n".join(frames)) == body


def test_an_accent_that_would_reach_past_another_to_its_letter_is_escaped():
    assert escape('"ê\u0316\u0301"') == '"ê\u0316\\u0301"'


def test_a_megabyte_round_trips_and_no_frame_passes_60000_bytes():
    wall, body = Wall(), {"thread": "general", "text": "先构建 then ship. " * 50_000}
    frames = write(wall, body, cap=10**6)
    assert 59_900 < max(len(frame.encode()) for frame in frames) <= 60_000
    assert body_read_back(wall, "\n".join(frames)) == body


def test_everything_else_stays_readable():
    text = '{"text":"Plan: é, 先构建 🚀 नमस्ते q\u0301 [ok] a|b"}'
    assert escape(text) == text
    assert "先构建" in write(Wall(), {"thread": "先构建"})[0]
    assert escape('"\\n\u0303 é\u200b先"') == '"\\n\\u0303 é\\u200b先"'


def test_base64_needs_no_quotes_or_backslashes():
    (frame,) = write(Wall(), {"thread": "a\\b"}, in_base64=True)
    assert not re.search(r'["\\]', frame)


def test_frames_are_packed_in_order_into_as_few_appends_as_fit():
    frames = ["é" * 249 + "a", "b" * 499, "c" * 499, "d" * 500, "e" * 999]
    assert packed(frames, 1000) == [frames[:2], [frames[2]], [frames[3]], [frames[4]]]
    assert packed([], 1000) == []


@pytest.mark.parametrize(("length", "counts"), [(499, [2, 2]), (500, [1, 1, 1, 1])])
def test_an_append_is_filled_to_its_last_byte(length, counts):
    appends = packed(["a" * 499, "b" * length] * 2, 1000)
    assert list(map(len, appends)) == counts


def test_a_frame_over_the_cap_goes_alone_and_no_append_is_empty():
    assert packed(["a" * 1000], 1000) == [["a" * 1000]]


@pytest.mark.parametrize("cap", [1000, 1001])
@pytest.mark.parametrize("char", "xé")
def test_a_full_frame_leaves_room_for_just_the_longest_part_numbers(char, cap):
    first = write(Wall(), {"a": char * 1000}, "x-note", cap=cap)[0]
    longest = re.sub("part=1/[0-9]", "part=99999/99999", first) + "\n"
    assert cap - len(char.encode()) < len(longest.encode()) <= cap


def test_the_writer_opens_a_board():
    wall = Wall(access=None)
    (frame,) = write(wall, {"access": "members"}, "open")
    assert Reading([frame.encode()], wall.now_ms).reader.opening.access == "members"


def nested(depth):
    body = {}
    for _ in range(depth - 1):
        body = {"a": body}
    return body


@pytest.mark.parametrize(
    ("kind", "body", "reason"),
    [
        ("Post", {}, "cannot be a kind"),
        ("post now", {}, "cannot be a kind"),
        ("x-note", [], "must be a dict"),
        ("x-note", {"a": "\ud800"}, "lone surrogate"),
        ("x-note", {"a": float("nan")}, "NaN"),
        ("x-note", {"a": 10**100}, "over 100 characters"),
        ("x-note", {"a": b"bytes"}, "not JSON"),
        ("x-note", {1: 1, "1": 1}, "duplicate key"),
        ("x-note", nested(65), "nested over 64"),
        ("post", {"thread": "x" * 201}, "`thread`"),
        ("open", {"access": "public", "title": "x" * 5000}, "title is too long"),
    ],
)
def test_an_entry_that_readers_would_refuse_is_not_written(kind, body, reason):
    with pytest.raises(InvalidInput, match=reason):
        write(Wall(), body, kind)


def test_a_body_too_deep_for_python_is_refused_like_any_other():
    with pytest.raises(InvalidInput, match="was not sent"):
        write(Wall(), nested(100_000), "x-note")


def test_a_body_over_16_mib_is_refused_before_it_is_encoded():
    id = Wall().new_id()
    assert len(encoded(draft("x-note", id, {"a": "x" * (2**24 - 8)}), False)) == 2**24
    with pytest.raises(InvalidInput, match=r"^the entry was not sent: .* over 16,777,216 bytes"):
        encoded(draft("x-note", id, {"a": "x" * (2**24 - 7)}), False)


def test_a_body_that_grows_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("boardkit.format.writer.BODY_BYTES", 3000)
    assert write(Wall(), {"a": "x" * 2992}, "x-note", cap=1000)
    for text, in_base64 in [("é" * 1497, False), ("<" * 499, False), ("x" * 2243, True)]:
        with pytest.raises(InvalidInput, match="once encoded"):
            write(Wall(), {"a": text}, "x-note", in_base64=in_base64)
    with pytest.raises(InvalidInput, match="once encoded"):
        write(Wall(), {"a": "x " * 1496}, "x-note", cap=1000)  # By the spaces at its cuts.


def test_a_cap_under_1000_is_refused():
    with pytest.raises(InvalidInput, match="too small"):
        write(Wall(), {"thread": "general"}, cap=999)


def test_a_derived_uuid_depends_on_just_its_parts():
    assert derived_uuid("a", "b") == derived_uuid("a", "b")
    assert len({derived_uuid("a", "b"), derived_uuid("ab"), derived_uuid("b", "a")}) == 3
    assert uuid.UUID(derived_uuid("a")).version == 4


def test_a_draft_is_refused_at_once_only_if_no_board_could_take_it(monkeypatch):
    """With a store, the private fields are no part of the body that is sent."""
    monkeypatch.setattr("boardkit.format.writer.BODY_BYTES", 100)
    monkeypatch.setattr("boardkit.format.writer.STORED_BYTES", 1000)
    assert len(draft("x-note", "", {"a": "x" * 1092}).text) == 1100
    with pytest.raises(InvalidInput, match=r"^the entry was not sent: .* over 100 bytes"):
        draft("x-note", "", {"a": "x" * 1093})


def test_a_body_is_measured_as_it_is_encoded(monkeypatch):
    monkeypatch.setattr("boardkit.format.writer.BODY_BYTES", 100)
    with pytest.raises(InvalidInput, match="once encoded"):
        encoded(draft("x-note", "", {"a": "<" * 20}), False)


def test_a_writer_leaves_out_absent_fields_and_takes_a_bare_string_as_one_label():
    body = without_absent(after=several("ab"), needs=several(("a", "b")), priority=0, input=None)
    assert body == {"after": ["ab"], "needs": ["a", "b"], "priority": 0}
