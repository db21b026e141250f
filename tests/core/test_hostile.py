"""The verdicts on small copies of the boards whose cost benchmarks/hostile.py measures."""

from collections import Counter

import pytest

from boardkit.state.entries import entry_tag
from boardkit.state.threads import reply_trees
from core.hostile_boards import HOSTILE
from core.reading import Reading, read
from support.walls import Wall, key_of


def wall_of(name, n):
    wall = Wall()
    list(HOSTILE[name].write(wall, n))
    return wall


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_board_gets_its_verdict(name):
    assert Counter(read(wall_of(name, 24)).codes) == HOSTILE[name].findings(24)


def test_chains_may_be_deeper_than_pythons_stack():
    wall = wall_of("reply_chain", 1100)
    list(HOSTILE["dependency_chain"].write(wall, 1100))
    reading = Reading([wall.data], wall.now_ms)
    posts = [entry for entry in reading.entries if entry.kind == "post"]
    assert [depth for depth, _ in reply_trees(posts)] == list(range(1100))
    assert reading.codes == ["blocked"]


def test_an_author_cannot_choose_ids_that_collide_in_a_table():
    reading = read(wall_of("ids_that_python_hashes_alike", 24))
    eve = reading.reader.authors[key_of("eve")]
    assert len({hash(entry_tag(eve, entry.id)) for entry in reading.entries[1:]}) == 24
