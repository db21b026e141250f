"""Section 9: a board goes on in another place."""

import io

import pytest

from boardkit import BoardUnreachable, LimitExceeded, verify
from boardkit.state.state import State
from boardkit.sync.adapter import Page
from boardkit.sync.read import places
from boardkit.testing.memory import MemoryBoard
from core.reading import read_alone
from support.walls import Wall

OLD, NEW, THIRD = (f"https://{name}.example/wall" for name in ("old", "new", "third"))


def move(wall, origin=OLD, to=NEW, **fields):
    """Returns the marker, which is in no place yet."""
    marker = wall.sign("olga", "arrive", {"from": origin}, **fields)
    wall.add("olga", "move", {"to": to, "marker": marker.hash.hex()})
    return marker


def leave(wall, marker):
    """Returns the old place's text. The wall's lines are then the new place's."""
    text, wall.lines = wall.text, [marker.line]
    return text


@pytest.mark.parametrize(
    ("author", "body", "seen", "takes_effect"),
    [
        ("olga", {}, 0, True),
        ("ada", {}, 1, False),
        ("olga", {}, f"1:{'0' * 64}", False),
        ("olga", {"to": 5}, 1, False),
        ("olga", {"marker": 5}, 1, False),
        ("olga", {"marker": "a" * 65}, 1, False),
    ],
)
def test_a_move_needs_its_fields_an_admin_and_a_seen_that_agrees(author, body, seen, takes_effect):
    wall = Wall()
    wall.add(author, "move", {"to": NEW, "marker": "a" * 64} | body, seen=seen)
    wall.post("ada")
    entries = read_alone(wall).entries
    assert (entries[1].effective, len(entries)) == (takes_effect, 2 if takes_effect else 3)


@pytest.mark.parametrize(("seen", "takes_effect"), [(3, False), (4, True)])
def test_a_move_must_have_seen_the_last_one(seen, takes_effect):
    wall = Wall()
    for _ in range(3):
        wall.append(move(wall), joins=False)
    wall.add("olga", "move", {"to": NEW, "marker": "a" * 64}, seen=seen)
    last = read_alone(wall).entries[-1]
    assert (last.index, last.effective) == (4, takes_effect)


def test_all_text_is_skipped_up_to_the_marker_whatever_its_signature():
    wall = Wall()
    marker = move(wall, sig="0" * 128)
    late = wall.post("ada", joins=False)
    wall.post("eve", sig="0" * 128, joins=False)
    wall.junk("[bk1 torn")
    reading = read_alone(wall)
    assert (reading.codes, reading.reader.route.moves[0].on_the_copys_word) == ([], False)
    wall.append(marker, joins=False)
    wall.append(late)
    reading = read_alone(wall)
    assert (reading.codes, reading.reader.head.root) == ([], wall.root())
    assert reading.reader.route.moves[0].on_the_copys_word


def test_a_later_copy_of_the_marker_is_an_ordinary_frame():
    wall = Wall()
    marker = move(wall)
    wall.append(marker, joins=False)
    wall.append(marker)
    assert [each.kind for each in read_alone(wall).entries] == ["open", "move", "arrive"]


def test_a_stream_may_hold_every_place_in_turn():
    wall = Wall()
    for _ in range(2):
        wall.append(move(wall), joins=False)
    wall.post("ada")
    assert verify(io.BytesIO(wall.data)).head.root == wall.root()
    route = read_alone(wall).reader.route
    assert (route.first_line, [each.on_the_copys_word for each in route.moves]) == (1, [True, True])


def test_nothing_is_read_in_a_place_whose_first_frame_is_a_marker():
    wall = Wall()
    leave(wall, move(wall))
    wall.post("ada")
    reading = read_alone(wall, wall.id)
    assert (reading.codes, reading.reader.route.back_to) == (["no-board"], OLD)


@pytest.mark.parametrize(
    ("kind", "body", "fields", "pinned"),
    [
        ("x-arrive", {"from": OLD}, {}, False),
        ("arrive", {"from": OLD}, {"part": "1/2"}, False),
        ("arrive", {"from": 5}, {}, False),
        ("arrive", "{torn", {}, False),
        ("arrive", {"from": OLD}, {"board": "b" * 32}, True),
    ],
)
def test_a_first_frame_that_is_no_marker_of_this_board_is_foreign(kind, body, fields, pinned):
    wall = Wall()
    wall.lines.insert(0, wall.sign("olga", kind, body, **fields).line)
    reading = read_alone(wall, wall.id if pinned else None)
    assert (reading.codes, reading.reader.head.size) == (["foreign-frame"], 1)


class Place(MemoryBoard):
    def __init__(self, text, kind):
        super().__init__(text)
        self.kind = kind


def follow(texts, start, kind="streams", **options):
    """Reads a line at a time, from boards of that `kind`."""
    boards = {at: Place(text, kind) for at, text in texts.items()}
    way, state = places.Places(boards[start], boards.pop, **options), State()
    for _ in range(8):
        lines = way.at(state.route.at).text.splitlines(keepends=True)
        for number, line in enumerate([*lines, ""]):
            page = Page([], f"{number}", at_tail=not line, whole=True)
            way.before_page(state)
            state.feed(line)
            if way.after_page(state, page):
                assert (page.cursor, page.at_tail, page.whole) == (None, False, False)
                break
        else:
            return state
    raise AssertionError("it goes round for ever")


@pytest.fixture
def moved():
    """A board that has moved twice, and the text of each place."""
    wall = Wall()
    old = leave(wall, move(wall))
    wall.post("ada")
    new = leave(wall, move(wall, NEW, THIRD))
    wall.post("bo")
    return wall, {OLD: old, NEW: new, THIRD: wall.text}


@pytest.mark.parametrize("start", [OLD, NEW, THIRD])
def test_every_place_leads_to_the_same_log(moved, start):
    wall, texts = moved
    state = follow(texts, start)
    route = state.route
    assert state.head.root == wall.root()
    assert (route.first, route.at, route.first_line) == (None if start == OLD else OLD, THIRD, 6)
    assert [each.on_the_copys_word for each in route.moves] == [False, False]
    assert [entry.line for entry in state.history.after()] == [1, 2, 4, 5, 7]


@pytest.mark.parametrize(
    ("kind", "options", "is_believed"),
    [
        ("streams", {}, False),
        ("streams", {"home_is_copy": True}, False),
        ("file", {}, False),
        ("file", {"home_is_copy": True}, True),
        ("text", {}, True),
        ("stream", {}, True),
    ],
)
def test_only_a_copy_is_searched_for_the_marker(kind, options, is_believed):
    wall = Wall()
    marker = move(wall)
    pasted, real = wall.sign("eve", "witness", {}), wall.sign("ada", "witness", {})
    texts = {
        OLD: f"{wall.text}{marker.line}\n{pasted.line}\n",
        NEW: f"{marker.line}\n{real.line}\n",
    }
    state = follow(texts, OLD, kind, **options)
    assert state.history[2].id == (pasted if is_believed else real).id
    assert state.route.moves[0].on_the_copys_word == is_believed


def test_a_copy_without_the_marker_leads_on_to_a_place_that_is_no_copy(moved):
    wall, texts = moved
    texts[NEW] += texts[THIRD].splitlines()[0] + "\n"
    assert follow(texts, OLD, "file", home_is_copy=True).head.root == wall.root()


def test_a_reader_leaves_the_old_place_at_the_move():
    wall = Wall()
    marker, state = move(wall), State()
    way = places.Places(Place("", "streams"), lambda _: Place("", "streams"))
    way.before_page(state)
    state.feed(f"{wall.text}{marker.line}\n{wall.sign('eve', 'witness', {}).line}\n[bk1 torn")
    assert way.after_page(state, Page([], "1", at_tail=False))
    assert (state.head.size, state.scanner.unfinished()) == (2, None)
    assert not way.is_home_an_archive


def test_there_is_no_verdict_without_the_marker(moved):
    _, texts = moved
    texts[THIRD] = texts[THIRD].partition("\n")[2]
    with pytest.raises(BoardUnreachable, match="its marker is not there"):
        follow(texts, OLD)


def test_there_is_no_verdict_unless_the_moves_lead_back_to_the_marker(moved):
    _, texts = moved
    texts[NEW] = "".join(texts[NEW].splitlines(keepends=True)[:-1])
    with pytest.raises(BoardUnreachable, match="has not moved there"):
        follow(texts, THIRD)


def test_markers_that_lead_in_a_circle_give_no_verdict():
    wall = Wall()
    texts = {at: move(wall, to).line for at, to in ((OLD, NEW), (NEW, THIRD), (THIRD, NEW))}
    with pytest.raises(BoardUnreachable, match="leads back to itself"):
        follow(texts, OLD)


@pytest.mark.parametrize("start", [OLD, THIRD])
def test_no_reader_follows_more_moves_than_the_limit(moved, monkeypatch, start):
    wall, texts = moved
    assert places.MOVES == 1000
    monkeypatch.setattr(places, "MOVES", 2)
    assert follow(texts, start).head.root == wall.root()
    monkeypatch.setattr(places, "MOVES", 1)
    with pytest.raises(LimitExceeded):
        follow(texts, start)


@pytest.mark.parametrize(
    ("to", "kind", "is_followed"),
    [
        ("/srv/wall.txt", "file", True),
        ("/srv/wall.txt", "streams", False),
        ("file:///srv/wall.txt", "streams", False),
        ("wall.txt", "file", False),
        (f"{NEW}#kind=Upper", "streams", False),
        ("HTTP://new.example/wall", "streams", True),
        ("s3://bucket/wall", "streams", True),
        ("git+https://new.example/wall", "streams", True),
        ("git+ssh://new.example/wall", "streams", True),
        ("git+file:///srv/wall", "streams", False),
        ("GIT+file:///srv/wall", "streams", False),
    ],
)
def test_no_reader_follows_a_url_to_a_path_or_what_is_no_address(to, kind, is_followed):
    wall = Wall()
    texts = {OLD: leave(wall, move(wall, to=to)), to: wall.text}
    if is_followed:
        assert follow(texts, OLD, kind).route.at == to
    else:
        with pytest.raises(BoardUnreachable, match="cannot be followed"):
            follow(texts, OLD, kind)


def test_there_is_no_verdict_if_the_new_place_has_no_adapter():
    wall, state = Wall(), State()
    move(wall)
    state.feed(wall.text)
    with pytest.raises(BoardUnreachable, match="cannot be followed"):
        places.Places(MemoryBoard()).after_page(state, Page([], "1"))
