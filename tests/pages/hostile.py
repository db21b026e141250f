"""A board whose every free text tries to be more than text."""

import re

from support.walls import Wall

PLAIN = [
    "<script>alert(1)</script>",
    "</script><img src=x onerror=alert(1)>",
    "<!--<script>",
    "\"'><svg onload=alert(1)>",
    "</title></pre></style><b id=planted>",
    "[bold red]rich[/]",
    "::error::workflow",
    "[link](javascript:alert(1)) **bold** ```",
    "{{ 7 * 7 }} &amp;",
]
SPELLED_OUT = {
    "\x1b[2Jescape": r"\x1b[2Jescape",
    "bidi\u202egpj.exe\u2066": r"bidi\u202egpj.exe\u2066",
    "xml\x00\x0b\ufffe\uffff": r"xml\x00\x0b\ufffe\uffff",
    "line\u2028tag\U000e0041": r"line\u2028tag\U000e0041",
}
TEXTS = [*PLAIN, *SPELLED_OUT]
AS_SHOWN = [*PLAIN, *SPELLED_OUT.values()]
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\u2028\u202e\u2066\ufffe\uffff\U000e0041]")


def hostile_wall():
    wall = Wall(title=" ".join(TEXTS[3:]))
    for text in TEXTS:
        wall.post("eve", text, thread=text, data=text, file={"name": text, "base64": ""})
        wall.task("eve", text)
        wall.done("ada", text, wall.claim("ada", text))
        wall.done("eve", text)
        wall.junk(text)
    wall.junk("[bk1 " + " ".join(TEXTS))
    return wall


def assert_inert(page, scripts=0):
    planted = page.locator("img, #planted, [onload], [onerror], a[href^=javascript]")
    assert planted.count() == 0
    assert page.locator("script").count() == scripts
    assert not _HIDDEN.search(page.content())


def assert_all_shown(locator):
    text = locator.text_content()
    assert [each for each in AS_SHOWN if each not in text] == []
