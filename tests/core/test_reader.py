"""The reader and what is around it: its source, its callbacks and its store."""

import pytest

from boardkit.format.signatures import Checker
from boardkit.state.reader import Reader
from boardkit.state.store import Store
from support.walls import Wall


class LookingAhead(Checker):
    lookahead = 2


def wall_of(frames):
    wall = Wall()
    while wall.size < frames:
        wall.post("ada")
    return wall


def test_no_frame_is_lost_when_the_source_fails_with_checks_in_flight():
    wall = wall_of(6)

    def dropped_connection():
        yield from (line.encode() for line in wall.lines[:4])
        yield wall.lines[4][:50].encode()
        raise ConnectionError

    reader = Reader(checker=LookingAhead())
    with pytest.raises(ConnectionError):
        reader.feed_all(dropped_connection())
    assert reader.head.size == 4
    reader.feed(wall.lines[4][50:] + wall.lines[5])
    assert reader.head.root == wall.root()


def test_a_reader_whose_callback_raised_goes_no_further():
    wall, indexes = wall_of(6), []

    def keep(entry):
        indexes.append(entry.index)
        if entry.index == 1:
            raise OSError("disk full")

    reader = Reader(on_entry=keep, checker=LookingAhead())
    with pytest.raises(OSError, match="disk full"):
        reader.feed_all(line.encode() for line in wall.lines)
    with pytest.raises(RuntimeError, match="interrupted"):
        reader.feed(wall.text)
    assert indexes == [0, 1]


def test_the_reader_stays_within_its_lookahead_of_the_source():
    reader, sizes = Reader(checker=LookingAhead()), []

    def source():
        for line in wall_of(6).lines:
            yield line.encode()
            sizes.append(reader.head.size)

    reader.feed_all(source())
    assert (sizes, reader.head.size) == ([0, 0, 1, 2, 3, 4], 6)


def test_the_reader_keeps_its_state_in_the_store_that_it_is_given():
    class Lasting(Store):
        def series(self, name, kind):
            return lists.setdefault(name, [])

    lists = {}
    Reader(store=Lasting()).feed(wall_of(3).data)
    assert Reader(store=Lasting()).head.size == 3


def test_the_store_is_never_asked_about_no_key():
    class OfStrings(dict):
        def get(self, key, default=None):
            assert key is not None
            return super().get(key, default)

    class Strict(Store):
        def table(self, name, kind):
            return OfStrings()

    reader = Reader(store=Strict())
    assert (reader.name(None), reader.members.is_doubted(None, 0)) == (None, False)


def test_the_reader_can_be_told_to_stop_after_so_many_frames():
    reader = Reader()
    reader.most_frames = 3
    reader.feed(wall_of(6).data)
    assert reader.head.size == 3


def test_a_reader_has_room_for_over_16_million_frames_and_authors():
    wall, entries = Wall(), []
    reader = Reader(on_entry=entries.append)
    reader.feed(wall.data)
    reader.tree.size = reader.witnessing.authors = 2**24
    reader.feed(wall.post("ada").line)
    assert entries[-1].index == 2**24
