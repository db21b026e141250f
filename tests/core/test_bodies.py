"""Section 3, rules 1 and 2: which bodies are well formed, and which are equal."""

import base64

import pytest

from boardkit.format.bodies import is_equal, parse_body
from core.reading import Reading, read
from support.walls import Wall, key_of

KEY, UUID = key_of("ada"), Wall().new_id()


def is_well_formed(body, kind="x-note"):
    wall = Wall()
    wall.add("olga", kind, body)
    return "malformed-entry" not in read(wall).codes


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (['{"b":1,"B":1}'], ['{"b":1,"b":1}', r'{"b":1,"\u0062":2}']),
        ([r'"\ud83d\ude80"'], [r'"\ud83d"', r'"\ude80\ud83d"', r'{"\ud83d":1}']),
        (["1e308", "1e-999", "-0"], ["NaN", "Infinity", "-Infinity", "1e309", "-1e309"]),
        (["9" * 100, "0." + "1" * 98], ["9" * 101, "-" + "9" * 100, "0." + "1" * 99]),
        (["[" * 63 + "]" * 63], ["[" * 64 + "]" * 64, "[" * 20_000 + "]" * 20_000]),
        (['{"":' * 63 + "1" + "}" * 63], ['{"":' * 64 + "1" + "}" * 64]),
        ([f'["{"[" * 99}"]', f"[{'[],' * 99}{'[' * 62}{']' * 62}]"], []),
        (['"\x7f"'], ["01", "1.", "+1", "'a'", "[1,]", '"\x01"', r'"\x41"', "\u0661"]),
    ],
)
def test_the_edges_of_json(good, bad):
    assert [value for value in good + bad if is_well_formed(f'{{"a":{value}}}')] == good


def test_a_body_is_one_object():
    good = ["{}", "{ }", encoded("{}"), encoded(" \t\r\n{} \t\r\n"), encoded('{"a":"é???>"}')]
    bad = ["{}{}", "{}x", "{", "[]", "null", encoded("[]"), encoded("1"), encoded(" ")]
    bad += [encoded("\ufeff{}"), encoded("\x0c{}"), encoded("{}\xa0"), encoded(encoded("{}"))]
    assert list(filter(is_well_formed, good + bad)) == good


def test_base64_has_one_spelling():
    not_utf_8 = base64.b64encode(b'{"a":"\xff"}').decode()
    url_safe = base64.urlsafe_b64encode(b'{"a":"???>>>"}').decode()
    spellings = ["e30=", "e30", "e30==", "e31=", "e3 0=", "e30=e30=", "é30=", not_utf_8, url_safe]
    assert list(filter(is_well_formed, spellings)) == ["e30="]


LABELS = ["x", "🚀" * 200], [None, "", "x" * 201, 1, ["x"]]
KEYS = [KEY], [KEY.upper(), KEY[1:], KEY + "0", KEY + "\n", "*", 1]
UUIDS = [UUID], [UUID.upper(), UUID + "0", UUID.replace("-", ""), 1]
STRINGS = ["", "x"], [0, False, []]
LISTS_OF_LABELS = [[], ["x", "y"]], ["x", {}, [""], ["x", None], ["x" * 201]]
NAMES = ["N" * 32], ["", "n" * 33, "_n", 1]
REPLIES = [{"key": KEY, "id": UUID, "x": 1}], [{}, [], {"key": KEY}, {"key": "*", "id": UUID}]
FILES = [{"name": "", "base64": "!"}], ["", {"name": "n"}, {"name": 1, "base64": ""}]


def integers(least, most):
    return [least, most], [least - 1, most + 1, float(most), "1", True]


def optional(form):
    good, bad = form
    return [None, *good], bad


def required(form):
    good, bad = form
    return good, [None, *bad]


FIELDS = {
    "grant": {
        "key": (["*", KEY], [None, "", "ada", KEY.upper()]),
        "scopes": ([[], ["post", "unknown"]], [None, "post", [1]]),
        "name": optional(NAMES),
    },
    "post": {
        "thread": LABELS,
        "reply_to": optional(REPLIES),
        "text": optional(STRINGS),
        "file": optional(FILES),
    },
    "task": {
        "task": LABELS,
        "safety": optional((["once", "idempotent", "checkpointed"], ["", "Once", []])),
        "for": optional(KEYS),
        "after": optional(LISTS_OF_LABELS),
        "needs": optional(LISTS_OF_LABELS),
        "priority": optional(integers(-1000, 1000)),
        "max_attempts": optional(integers(1, 1000)),
        "cooldown": optional(integers(0, 604_800)),
    },
    "claim": {
        "task": LABELS,
        "attempt": required(integers(1, 2**53 - 1)),
        "lease": required(integers(1, 604_800)),
    },
    "renew": {"task": LABELS, "claim": required(UUIDS)},
    "done": {"task": LABELS, "claim": optional(UUIDS)},
    "fail": {
        "task": LABELS,
        "claim": optional(UUIDS),
        "error": optional(STRINGS),
        "final": optional(([True, False], [0, 1, "true"])),
    },
    "release": {"task": LABELS, "claim": required(UUIDS), "to": optional(KEYS)},
    "steal": {"task": LABELS, "from": required(KEYS)},
    "resolve": {
        "task": LABELS,
        "attempt": required(integers(0, 2**53 - 1)),
        "outcome": (["requeue", "done", "cancel"], [None, "cancelled"]),
        "to": optional(KEYS),
        "reason": optional(STRINGS),
    },
}


@pytest.mark.parametrize(("kind", "field"), [(k, field) for k in FIELDS for field in FIELDS[k]])
def test_the_table_of_fields(kind, field):
    body = {name: good[0] for name, (good, _) in FIELDS[kind].items()} | {"unknown": 1}
    good, bad = FIELDS[kind][field]
    assert [value for value in good + bad if is_well_formed(body | {field: value}, kind)] == good
    del body[field]
    assert is_well_formed(body, kind) == (None in good)


@pytest.mark.parametrize("access", [None, "secret", ["public"]])
def test_an_open_says_public_members_or_private(access):
    wall = Wall(access=None)
    wall.add("olga", "open", {"access": access})
    assert read(wall).codes == ["extra-open", "no-board"]


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        ('{"a":1,"b":{"c":1,"d":2}}', '{ "b":{"d":2,"c":1}, "a":1 }', "retried-entry"),
        ('{"é":"/"}', r'{"\u00e9":"\/"}', "retried-entry"),
        ('{"a":1}', encoded('{"a":1}'), "retried-entry"),
        ('{"a":1.0}', '{"a":10e-1}', "retried-entry"),
        ('{"a":0}', '{"a":-0}', "retried-entry"),
        ('{"a":0.1}', '{"a":0.10000000000000000001}', "retried-entry"),
        ('{"a":1}', '{"a":1.0}', "id-conflict"),
        ('{"a":1}', '{"a":true}', "id-conflict"),
        ('{"a":0.0}', '{"a":-0.0}', "id-conflict"),
        ('{"a":9007199254740992}', '{"a":9007199254740993}', "id-conflict"),
        ('{"a":[1,2]}', '{"a":[2,1]}', "id-conflict"),
        ('{"a":null}', "{}", "id-conflict"),
        ('{"a":"é"}', '{"a":"e\u0301"}', "id-conflict"),
    ],
)
def test_bodies_are_equal_when_their_values_are(first, second, code):
    wall = Wall()
    wall.add("ada", "x-note", first, id=UUID)
    wall.add("ada", "x-note", second, id=UUID)
    assert read(wall).codes == [code]


@pytest.mark.parametrize(("extra", "codes"), [("", []), ("x", ["malformed-entry"])])
def test_a_body_is_at_most_16_mib_of_utf_8(extra, codes):
    wall = Wall()
    text = f'{{"a":"{"🚀" * (2**22 - 2)}{extra}"}}'
    wall.append(*wall.sign_parts("ada", "x-note", text, 70))
    reading = Reading([wall.data], wall.now_ms)
    assert (reading.codes, len(reading.entries)) == (codes, 2 - len(codes))


def test_values_are_compared_as_bodies_are():
    assert is_equal({"a": 1, "b": [None]}, {"b": [None], "a": 1})
    assert not is_equal([1], [1.0])
    assert not is_equal([float("nan")], [None])
    with pytest.raises(TypeError):
        is_equal({(1, 2): 3}, {})


def test_sealed_counts_in_a_body_unless_the_board_is_known_to_be_private():
    assert parse_body("post", '{"sealed":1}')[1] != parse_body("post", "{}")[1]
