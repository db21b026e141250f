import json
import random
from datetime import datetime

import pytest

from boardkit.format.times import to_ms
from core.model import Model
from core.reading import Reading, assert_agrees, in_random_pieces
from support.programs import ROOT

FOLDER = ROOT / "fixtures" / "conformance"
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
NOW_MS = to_ms(datetime.fromisoformat(EXPECTED["now"]))
each_board = pytest.mark.parametrize("name", EXPECTED["boards"])


def text_of(name):
    return (FOLDER / f"{name}.txt").read_bytes()


def test_every_board_has_an_expected_verdict():
    assert {path.stem for path in FOLDER.glob("*.txt")} == set(EXPECTED["boards"])
    assert len(EXPECTED["boards"]) == 51


@each_board
def test_a_whole_board_gives_its_verdict_and_the_model_agrees(name):
    reading = Reading([text_of(name)], NOW_MS)
    assert reading.verdict() == EXPECTED["boards"][name]
    # The model knows sections 1 to 6. The JavaScript reader is the second opinion on the rest.
    if not name.startswith(("approved", "denied", "move", "private", "lock")):
        assert_agrees(reading, Model(text_of(name), NOW_MS))


@each_board
@pytest.mark.parametrize("largest", [2000, 50, pytest.param(1, marks=pytest.mark.slow)])
def test_a_board_in_pieces_gives_the_same_verdict(name, largest):
    pieces = in_random_pieces(text_of(name), random.Random(name), largest)
    assert Reading(pieces, NOW_MS).verdict() == EXPECTED["boards"][name]
