"""Whatever holds the frames gives the verdict of the clean text."""

import gzip
import html
import io
import json
import textwrap
from collections import Counter

import pytest

from boardkit import BoardUnreachable, Client, Identity, LimitExceeded, Refused, verify
from boardkit.boards import page as text_module
from boardkit.boards.extract.html import HtmlText
from boardkit.boards.extract.json import json_text
from boardkit.boards.extract.window import Window
from support.cli import boardkit, boardkit_json
from support.programs import ROOT
from support.stand_ins import Answer, Site, served
from support.walls import Wall

FOLDER = ROOT / "fixtures" / "conformance"
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


def sample_wall():
    """It has an error, so that a form which loses frames cannot pass for the same verdict."""
    wall = Wall()
    wall.add("ada", "post", '{"thread":"t","text":"it\'s é 日本 😀 \\"q\\" a/b \\\\ *x*"}')
    wall.task("ada", "build")
    wall.done("bo", "build", wall.claim("bo", "build"))
    wall.done("eve", "build")
    return wall


WALL = sample_wall()


def verdict(source, **options):
    report = verify(source, now=options.pop("now", WALL.now), **options)
    return report.board, report.head, Counter(each.code for each in report.findings)


def forum(lines, head=""):
    posts = "".join(
        f'<article data-raw="{html.escape(line)}"><h3>someone</h3><p class=body>'
        + html.escape(line).replace("sig=", "<b>sig</b>=<wbr>").replace(" key=", "<br>\nkey=&shy;")
        + "</p></article>"
        for line in lines
    )
    return (
        f"<!DOCTYPE html>\n<html><head>{head}<title>{html.escape(lines[0][:60])}</title>"
        f"<script>if (a<b) posts = {json.dumps(lines)}</script></head>"
        f"<body><!-- {lines[0][:70]} -->{posts}</body></html>"
    )


def comments(lines, **options):
    return json.dumps([{"id": 1, "user": {"a": None}, "body": each} for each in lines], **options)


def wrapped(lines):
    options = {"break_long_words": False, "break_on_hyphens": False}
    return "\n".join(textwrap.fill(each, 72, **options) for each in lines)


def json_lines(lines):
    return "".join(json.dumps({"message": each}) + "\n" for each in lines)


FORMS = {
    "plain": lambda lines: "\n".join(lines).encode(),
    "byte order mark": lambda lines: "\n".join(lines).encode("utf-8-sig"),
    "PowerShell": lambda lines: "\r\n".join(lines).encode("utf-16"),
    "UTF-16 with no mark": lambda lines: "\n".join(lines).encode("utf-16-be"),
    "UTF-32 with no mark": lambda lines: "\n".join(lines).encode("utf-32-le"),
    "old Mac": lambda lines: "\r".join(lines).encode(),
    "title": lambda lines: "\n".join(["Receipts <2026>", "", *lines]).encode(),
    "title like JSON": lambda lines: "\n".join(['["wall"]', *lines]).encode(),
    "title like a tag": lambda lines: "\n".join(["<wall>", *lines]).encode(),
    "wrapped": lambda lines: wrapped(lines).encode(),
    "gzip": lambda lines: gzip.compress("\n".join(lines).encode()),
    "HTML": lambda lines: forum(lines).encode(),
    "HTML in UTF-16": lambda lines: forum(lines).encode("utf-16"),
    "HTML in Windows-1252": lambda lines: forum(lines, "<meta charset=windows-1252>").encode(
        "cp1252", "xmlcharrefreplace"
    ),
    "JSON": lambda lines: comments(lines).encode(),
    "JSON, indented": lambda lines: comments(lines, indent=2, ensure_ascii=False).encode(),
    "JSON from PHP": lambda lines: comments(lines).replace("/", "\\/").encode(),
    "JSON of one string": lambda lines: json.dumps("\n".join(lines)).encode(),
    "JSON of HTML": lambda lines: comments([f"<p>{html.escape(e)}</p>" for e in lines]).encode(),
    "JSON Lines": lambda lines: json_lines(lines).encode(),
    "JSON Lines with a title": lambda lines: ("Export\n" + json_lines(lines)).encode("utf-8-sig"),
    "JSON Lines in gzip": lambda lines: gzip.compress(json_lines(lines).encode("utf-16")),
}
CLEAN = verdict(io.BytesIO(WALL.data))


@pytest.fixture(scope="module")
def site():
    pages = {}
    with served(Site(pages)) as url:
        yield url, pages


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_alike_from_a_stream_a_file_and_a_url(form, reverse, tmp_path, site):
    assert CLEAN[1].size == 6
    data = FORMS[form](WALL.lines[::-1] if reverse else WALL.lines)
    (tmp_path / "saved").write_bytes(data)
    url, pages = site
    pages["/wall"] = data
    for source in (io.BytesIO(data), tmp_path / "saved", f"{url}/wall"):
        assert verdict(source, reverse=reverse) == CLEAN
    with Client(tmp_path / "saved", reverse=reverse) as reader:
        assert len(reader.read()) == 6


@pytest.mark.parametrize("name", EXPECTED["boards"])
def test_a_conformance_board_keeps_its_verdict_in_each_form(name):
    path, expected = FOLDER / f"{name}.txt", EXPECTED["boards"][name]
    text = path.read_bytes().decode(errors="replace")
    forms = [text, json.dumps({"content": text}), f"<html><pre>{html.escape(text)}</pre>"]
    for source in (path, *(io.BytesIO(each.encode()) for each in forms)):
        board, head, findings = verdict(source, now=EXPECTED["now"])
        assert (board, head.root) == (expected["board"], expected["head"]["root"])
        assert findings == expected["findings"]


@pytest.mark.parametrize("form", ["HTML", "JSON"])
def test_reversing_keeps_the_order_within_one_post(form):
    wall = Wall()
    parts = wall.sign_parts("ada", "post", {"thread": "t", "text": "x" * 50}, 2)
    last = wall.sign("ada", "post", {"thread": "t"})
    wall.append(*parts, last)
    wall.post("bo")
    posts = [wall.lines[4], "\n".join(wall.lines[1:4]), wall.lines[0]]
    assert verdict(io.BytesIO(FORMS[form](posts)), reverse=True) == verdict(io.BytesIO(wall.data))


JUNK = ["<!--", "<script>", "<html><a href='", '["', '{"a": "\\', "\0" * 600, "\x1f\x8b", "[bk1 “"]


@pytest.mark.parametrize("start", ["", "<html>\n", '["[bk1 x"]\n', '{"a":'])
@pytest.mark.parametrize("junk", JUNK, ids=range(len(JUNK)))
def test_a_strangers_junk_hides_no_frame(start, junk):
    """Not even if the stranger wrote first, and so chose the form."""
    lines = [each + "\n" for each in WALL.lines]
    text = start + "".join(lines[:-1]) + junk + lines[-1] + "'>--></script>\"]"
    board, head, findings = verdict(io.BytesIO(text.encode()))
    del findings["damaged-frame"]
    assert (board, head, findings) == CLEAN


@pytest.mark.parametrize("lookahead", [5000, 5001, 6007])
def test_a_long_document_reads_alike_through_a_small_window(lookahead):
    lines = WALL.lines * 20
    for extract, text in [
        (HtmlText, forum(lines)),
        (HtmlText, f"<pre>{html.escape(' '.join(lines))}"),
        (json_text, comments(lines)),
        (json_text, json.dumps([" ".join(lines)])),
    ]:
        pieces = [text[at : at + 7] for at in range(0, len(text), 7)]
        assert "".join(extract(Window(pieces, lookahead))) == "".join(extract(Window([text])))


def test_an_entity_of_endless_digits_is_only_text():
    text = f"<html>&#{'9' * 5000};<p>" + html.escape(WALL.text)
    assert verdict(io.BytesIO(text.encode())) == CLEAN


def test_next_links_are_followed_in_pages_and_in_headers(site):
    url, pages = site
    failures = iter([Answer(429, headers={"retry-after": "0.01"})])
    pages["/t"] = forum(WALL.lines[:2], '<link rel="next" href="?p=2&copy=1&amp;x">')
    pages["/t?p=2&copy=1&x"] = Answer(200, comments(WALL.lines[2:3]), {"link": "</u>; rel=next"})
    pages["/u"] = lambda _: next(failures, forum(WALL.lines[3:]) + "<a href=/t rel='x next'>")
    assert verdict(f"{url}/t") == verdict(f"{url}/t", kind="text") == CLEAN

    pages["/new"] = forum(WALL.lines[:2:-1], "<link rel=next href=old>")
    pages["/old"] = forum(WALL.lines[2::-1])
    assert verdict(f"{url}/new", reverse=True) == CLEAN


def test_there_is_no_verdict_on_the_first_pages_alone(site, monkeypatch):
    url, pages = site
    elsewhere = Site({})
    with served(elsewhere) as other:
        pages["/away"] = forum(WALL.lines[:2], f'<link rel=next href="{other}/2">')
        with pytest.raises(BoardUnreachable, match="another site"):
            verify(f"{url}/away", token="secret")
    assert elsewhere.asked == []

    pages["/fork"] = forum(WALL.lines[:2]) + "<a rel=next href=/mine></a><a rel=next href=/2>"
    with pytest.raises(BoardUnreachable, match="several next pages"):
        verify(f"{url}/fork")

    pages["/gap"] = forum(WALL.lines[:2], "<link rel=next href=/missing>")
    with pytest.raises(BoardUnreachable, match="later page"):
        verify(f"{url}/gap")

    monkeypatch.setattr(text_module, "FOLLOWED_PAGES", 5)
    pages["/on"] = lambda asked: f"<html><a rel=next href=?n={asked.query.get('n', '')}1>"
    with pytest.raises(LimitExceeded, match="5 pages"):
        verify(f"{url}/on")


def test_a_token_stays_behind_when_a_redirect_leads_to_pages_elsewhere(site):
    url, pages = site
    first = forum(WALL.lines[:2], "<link rel=next href=/2>")
    elsewhere = Site({"/1": first, "/2": forum(WALL.lines[2:])})
    with served(elsewhere) as other:
        pages["/moved"] = Answer(302, headers={"location": f"{other}/1"})
        assert verdict(f"{url}/moved", token="secret") == CLEAN
    assert [each.headers.get("authorization") for each in elsewhere.asked] == [None, None]


def test_a_saved_page_says_that_it_goes_on():
    page = forum(WALL.lines[:2], "<link rel=next href=/2>")
    assert "next page" in verify(io.BytesIO(page.encode())).remarks[0]


@pytest.mark.parametrize("form", ["HTML", "JSON Lines", "gzip", "PowerShell"])
def test_nothing_is_appended_to_an_export(form, tmp_path):
    path, data = tmp_path / "saved", FORMS[form](WALL.lines)
    path.write_bytes(data)
    with Client(path, Identity.generate("cy")) as board, pytest.raises(Refused, match="not plain"):
        board.post("hello")
    assert path.read_bytes() == data


def test_the_command_reads_a_newest_first_page_from_standard_input():
    page = forum(WALL.lines[::-1])
    assert "Add --reverse" in boardkit("verify", "-", input=page, exits=3).stderr
    assert boardkit_json("verify", "-", "--reverse", input=page, exits=1)["head"]["size"] == 6
