"""A spoiled copy gets its cause named, and a stranger cannot use that to change a verdict."""

import csv
import html
import io
import json
import lzma
import re
import textwrap

import pytest

from boardkit import BoardUnreachable, Client, WrongBoard, verify
from support.walls import Wall


def sample_wall():
    wall = Wall()
    wall.add("ada", "post", '{"thread":"t","text":"café"}')
    wall.post("bo")
    return wall


def as_csv(text):
    out = io.StringIO()
    csv.writer(out).writerows(enumerate(text.splitlines()))
    return out.getvalue()


WALL = sample_wall()
SPOILERS = {
    "curled": lambda text: re.sub('"([^"]*)"', r"“\1”", text),
    "broken inside": lambda text: re.sub("(.{76})", "\\1\r\n", text),
    "lines were broken": lambda text: textwrap.fill(text, 70),
    "escaped for HTML": html.escape,
    "CSV": as_csv,
}


def report_on(text, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return verify(io.BytesIO(data), now=WALL.now, **options)


@pytest.mark.parametrize("cause", SPOILERS)
def test_a_copy_that_is_spoiled_throughout_has_no_verdict_and_a_cause(cause, tmp_path):
    path = tmp_path / "wall.txt"
    path.write_bytes(SPOILERS[cause](WALL.text).encode())
    with pytest.raises(BoardUnreachable, match=cause):
        verify(path)
    with Client(path) as reader, pytest.raises(WrongBoard, match=cause):
        reader.read()


@pytest.mark.parametrize(
    "data",
    [WALL.text.encode("cp1252"), WALL.data.decode("cp1252"), WALL.data.decode("cp437")],
    ids=["saved", "read", "read in a console"],
)
def test_a_wrong_encoding_is_named(data):
    report = report_on(data)
    assert not report.ok
    assert re.search("line 2 .* not forged.* wrong encoding", report.remarks[0])


def test_a_forgery_is_not_excused():
    report = report_on(WALL.text.replace("café", "“tea”"))
    assert (report.findings[0].code, report.remarks) == ("bad-signature", [])
    forged_opening = SPOILERS["curled"](WALL.text.replace("public", "members"))
    assert "no-board" in [each.code for each in report_on(forged_opening).findings]


def test_the_wrong_order_is_named_either_way():
    with pytest.raises(BoardUnreachable, match=r"newest first\. Add --reverse"):
        report_on("\n".join(WALL.lines[::-1]))
    with pytest.raises(BoardUnreachable, match=r"oldest first\. Omit --reverse"):
        report_on(WALL.text, reverse=True)


def test_an_opening_that_was_only_moved_is_still_an_error():
    opening, first, second = WALL.lines
    assert not report_on(f"{first}\n{opening}\n{second}\n").ok
    assert not report_on(f"{first}\n{second}\n{opening}\n").ok


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("<html><form><input type=password>Sign in</form>", "login page"),
        (json.dumps({"posts": WALL.lines[1:]}), "start missing"),
        (lzma.compress(WALL.data), "unknown encoding"),
    ],
    ids=["login", "no start", "binary"],
)
def test_a_text_with_no_board_says_what_it_looks_like(text, remark):
    report = report_on(text)
    assert "no-board" in [each.code for each in report.findings]
    assert remark in report.remarks[0]


@pytest.mark.parametrize("cause", SPOILERS)
def test_a_strangers_spoiled_or_reversed_copy_leaves_the_verdict(cause):
    spoiled, honest = SPOILERS[cause](WALL.text) + "\n", report_on(WALL.text)
    for text in (spoiled + WALL.text, WALL.text + spoiled + "\n".join(WALL.lines[::-1])):
        report = report_on(text, allow_noise=True)
        assert (report.ok, report.head) == (True, honest.head)
        assert not report_on(text, board="1" * 32).ok
