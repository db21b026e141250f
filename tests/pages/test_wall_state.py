"""What the pages keep of a board, against the reader's own account of it."""

import pytest

from boardkit.server.model import Page
from boardkit.server.wall import state
from support.walls import Wall


def read(data, piece_bytes):
    wall = state.Wall()
    for start in range(0, len(data), piece_bytes):
        body = data[start : start + piece_bytes]
        page = Page(None, wall.offset, wall.offset.after(body), body)
        wall.add(page)
        wall.add(page)
    return wall


@pytest.mark.parametrize("piece_bytes", [1, 7, 450, 100_000])
def test_unsigned_text_is_all_but_the_frames_however_it_arrives(piece_bytes):
    wall = Wall()
    wall.junk("\n  zoë was here\nand here")
    wrapped = wall.post("ada", "a ] b")
    wall.lines[-1] = wrapped.line.replace(" at=", "\nat=") + " behind it"
    wall.junk("[bk1 torn")
    wall.post("ada")
    wall.junk("y" * 2500)
    wall.post("ada")
    shown = read(wall.data + b"[bk1 post ada", piece_bytes)
    assert [(each.line, each.text, each.left_out) for each in shown.unsigned.passages()] == [
        (3, "zoë was here\nand here\n", 0),
        (6, "behind it\n[bk1 torn\n", 0),
        (9, "y" * 2000, 501),
        (11, "[bk1 post ada", 0),
    ]
    assert len(shown.posts.by_index) == 3
    assert [(each.first[0].code, each.total) for each in shown.findings(True)] == [
        ("damaged-frame", 2)
    ]
