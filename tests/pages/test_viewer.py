"""The report and the checker show what was signed, in plain words, and on a phone too."""

import base64
import io
from dataclasses import replace

import pytest

from boardkit.views.html.report import render
from boardkit.views.report import Check
from checker.locking import LOCK_NEEDS
from pages.test_statuses import blocks, words
from support.pages import full_report
from support.walls import PrivateWall, Wall, key_of, time_text

both = pytest.mark.parametrize("look", ["report", "checker"], indirect=True)
PHONE = {"viewport": {"width": 390, "height": 844}}
FAR = 60 * 60 * 24 * 365 * 100
NAME, PRICE = "\u05e9\u05dd", "\u05de\u05d7\u05d9\u05e8"
TRACEBACK = (
    "Traceback (most recent call last):\n"
    + '  File "ship.py", line 7, in ship\n    book()\n' * 9
    + "ValueError: no courier"
)
#: Each result as it is signed, and as it is shown.
RESULTS = {
    **{each: each for each in ("1", "1.0", "-0.0", str(2**64 + 1), "null", "true", "[]", "{}")},
    **{f'"{each}"': f'"{each}"' for each in ("1", "1e3", "null", "true", "", "[]", "sealed")},
    '"123\\n"': '"123\\n"',
    '"paid"': "paid",
    '"paid\\u0020"': '"paid "',
    '{"2":"a\\\\","1":["\\"]",1.5]}': '{ "2": "a\\\\", "1": [ "\\"]", 1.5 ] }',
}
# Where the first character of each text is drawn.
LEFT_EDGES = """(root, texts) => texts.map((text) => {
  const nodes = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (nodes.nextNode() && !nodes.currentNode.data.includes(text));
  const [range, at] = [new Range(), nodes.currentNode.data.indexOf(text)];
  range.setStart(nodes.currentNode, at);
  range.setEnd(nodes.currentNode, at + 1);
  return range.getBoundingClientRect().left;
})"""


def who(name):
    return f"{name} {key_of(name)[:8]}"


def run(wall, label, **fields):
    wall.task("olga", label, **fields)
    return wall.claim("bo", label)


@pytest.fixture(scope="module")
def wall():
    wall = Wall()
    wall.grant("olga", "grace", "post", give_name="grace")
    for number, signed in enumerate(RESULTS):
        claim = run(wall, f"value/{number}")
        wall.add(
            "bo", "done", f'{{"task":"value/{number}","claim":"{claim.id}","result":{signed}}}'
        )
    for _ in range(4):
        wall.post("bo")
    wall.post("ada", "for you", to=[key_of("grace"), key_of("bo")], data={NAME: PRICE, "n": 1.0})
    wall.post("ada", "line\n" * 60 + "the end", to=[key_of("grace"), "nobody"])
    wall.task("olga", "both", after=[NAME, PRICE])
    wall.fail("bo", "crash", run(wall, "crash"), error=TRACEBACK, result={"output": TRACEBACK})
    wall.done("bo", "long", run(wall, "long"), result=list(range(500)))
    wall.done("bo", "shipped", run(wall, "shipped"))
    wall.add("grace", "approval", {"task": "shipped", "approved": False, "reason": "wrong commit"})
    needs = ["boardkit-run", "boardkit-2", "gpu"]
    wall.task("olga", "call", needs=needs, input={"order": 7, "(digests)": {"card": "2a2d"}})
    for label in ("backoff", "again"):
        claim = run(wall, label, safety="idempotent")
        wall.fail("bo", label, claim, error="busy", not_before=time_text(FAR))
    wall.claim("bo", "again", attempt=2, at=FAR)
    run(wall, "order", safety="idempotent")
    wall.task("bo", "order/ship", needs=["boardkit-run"], safety="idempotent")
    wall.fail("bo", "order/ship", wall.claim("bo", "order/ship"), not_before=time_text(FAR))
    wall.resolve("olga", "order", 1, "cancel")
    for name in ("1:idle", "1:dead", "1:src/", "1:src/a", "1:pool", "2:pool", "1:gone"):
        wall.task("olga", f"lock:{name}", safety="idempotent", needs=LOCK_NEEDS)
    wall.release("bo", "lock:1:idle", wall.claim("bo", "lock:1:idle"))
    wall.claim("bo", "lock:1:dead")
    wall.resolve("olga", "lock:1:gone", 0, "cancel")
    wall.renew("ada", "lock:1:src/", wall.claim("ada", "lock:1:src/"), at=FAR)
    for holder, name in (("bo", "1:src/a"), ("ada", "1:pool"), ("bo", "2:pool")):
        wall.claim(holder, f"lock:{name}", at=FAR)
    wall.done("eve", "unasked")
    return wall


def turn_to(page, label):
    page.evaluate("(label) => { location.hash = `task=${label}` }", label)
    page.wait_for_selector(f"#detail h2 >> text='{label}'")
    return page


def row_of(page, label):
    page.fill("#tasks input", label)
    return page.locator(f".tasks tr:has(a[href='#task={label}']) td")


@pytest.fixture
def both_pages(visit, checker_file, tmp_path):
    def both_pages(wall):
        (tmp_path / "board.txt").write_bytes(wall.data)
        (tmp_path / "r.html").write_text(render(full_report(io.BytesIO(wall.data))), "utf-8")
        checker = visit(checker_file.as_uri())
        checker.set_input_files("#file", tmp_path / "board.txt")
        checker.wait_for_selector("#verdict")
        return visit((tmp_path / "r.html").as_uri()), checker

    return both_pages


@both
def test_no_two_values_look_the_same(look):
    page = look()
    for number, shown in enumerate(RESULTS.values()):
        assert blocks(turn_to(page, f"value/{number}"), "Result") == {"Result": shown}
        in_history = words(page.locator(".fields code"))[-1]
        assert in_history.replace(" ", "") == shown.replace(" ", "")


def test_the_checker_keeps_a_numbers_spelling_however_it_was_sent(both_pages):
    wall, body = Wall(), '{"thread":"t","data":[1e3,1.50,-0]}'
    wall.add("ada", "post", base64.b64encode(f" {body}\n".encode()).decode())
    wall.append(*reversed(wall.sign_parts("ada", "post", body, 3)))
    real = wall.sign("ada", "post", body)
    wall.junk(real.line.replace("1e3", "1000"))
    wall.append(real)
    wall.junk(real.line)
    refused = wall.add("ada", "post", '{"data":"it has no thread"}')
    wall.add("ada", "post", '{"thread":"t","data":7}', id=refused.id)
    report, checker = both_pages(wall)
    assert words(checker.locator(".post pre")) == ["[ 1e3, 1.50, -0 ]"] * 3 + ["7"]
    assert words(report.locator(".post pre")) == words(checker.locator(".post pre"))


@both
def test_right_to_left_text_moves_nothing_around_it(look):
    page = look()
    for place, texts in [
        (page.locator(".post pre"), ["{", NAME, ":", PRICE, ","]),
        (row_of(page, "both").last, ["after", NAME, "missing", PRICE]),
    ]:
        edges = place.evaluate(LEFT_EDGES, texts)
        assert edges == sorted(edges)


def test_right_to_left_labels_do_not_turn_the_reports_sentences_round(visit, tmp_path):
    said, report = f"'{NAME}', '{PRICE}' are not done", full_report(io.BytesIO(Wall().data))
    report = replace(report, checks=[Check("gate", None, False, said)], incidents=[said])
    (tmp_path / "r.html").write_text(render(report), encoding="utf-8")
    page = visit((tmp_path / "r.html").as_uri())
    assert "The end is not proven" in page.inner_text("header")
    for section in ("#checks", "#incidents"):
        edges = page.locator(section).evaluate(LEFT_EDGES, [NAME, PRICE, "are not"])
        assert edges == sorted(edges)


@both
def test_a_traceback_is_shown_as_lines(look):
    page = look("task=crash")
    shown = page.locator("#detail pre", has_text="Traceback").all_inner_texts()
    assert [TRACEBACK in each for each in shown] == [True] * 3


@pytest.mark.parametrize("look", ["checker"], indirect=True)
def test_the_summary_of_a_traceback_is_its_exception(look):
    assert row_of(look(), "crash").last.inner_text().endswith(": 'ValueError: no courier'")


@both
def test_a_long_value_is_cut_with_a_way_to_see_all(look):
    page = look("task=long")
    assert blocks(page, "Result")["Result"].endswith("… Show all")
    page.click("#detail >> text=Show all")
    assert blocks(page, "Result")["Result"].endswith("498, 499 ]")


@both
def test_a_denial_of_a_done_task_stands_beside_its_status(look):
    page, beside = look(), f"done denied by grace ({key_of('grace')[:8]})"
    assert beside in words(page.locator(".tasks td:first-child"))
    assert turn_to(page, "shipped").inner_text("#detail h2") == f"shipped {beside}"
    assert "wrong commit" in blocks(page, "Denials")["Denials"]


@both
def test_no_internal_marker_is_shown(look):
    page = look()
    assert "boardkit-" not in row_of(page, "call").last.inner_text()
    for label in ("lock:1:idle", "call"):
        shown = turn_to(page, label).inner_text("#detail")
        assert "the command or call that added it" in shown
        assert ("boardkit-" in shown, "(digests)" in shown) == (False, False)
    assert 'only a digest is stored { "card": "2a2d" }' in blocks(page, "Input")["Input"]


@both
def test_retries_and_steps_that_are_not_needed(look):
    page = look()
    assert row_of(page, "again").last.inner_text().startswith("attempt 2 held by bo")
    detail = row_of(page, "backoff").last.inner_text()
    assert (time_text(FAR) in detail, detail.endswith("failed: 'busy'")) == (True, True)
    [about] = words(turn_to(page, "backoff").locator("#detail .facts"))
    assert f"Next try attempt 2, not before {time_text(FAR)}" in about
    assert "it is a step of 'order' (cancelled)" in turn_to(page, "order/ship").inner_text(".why")
    assert time_text(FAR) not in page.inner_text("#detail .facts")


@both
def test_locks_have_a_section_that_says_who_holds_them(look):
    page, until = look(), f"until {time_text(FAR + 60)}"
    assert words(page.locator("#locks .lock")) == [
        f"dead, held by {who('bo')} until {time_text(60)}, but that lease has run out",
        f"src/, held by {who('ada')} {until}",
        f"pool, held by {who('ada')} {until}, and held by {who('bo')} {until}",
        "idle, free",
        "src/a, free, but it overlaps src/, which is held",
        "gone, ended, so nobody can take it",
    ]
    page.click("#locks >> text=src/ >> nth=0")
    assert page.inner_text("#detail .lock") == f"src/, held by {who('ada')} {until}"


@both
def test_a_post_says_whom_it_is_for_and_is_found_as_it_is_shown(look):
    page = look()
    assert words(page.locator(".post .to")) == [f"to {who('grace')}, {who('bo')}"]
    for wanted in ("to grace", '"n": 1.0'):
        page.fill("#threads input", wanted)
        assert words(page.locator(".post p.text")) == ["for you"]


def test_a_box_is_a_word_and_never_its_ciphertext(both_pages):
    wall, blob = PrivateWall(), "b" * 64
    wall.post("olga", "for members")
    wall.task("olga", "paid", input=1)
    claim = wall.claim("olga", "paid", sealed="no box")
    wall.done("olga", "paid", claim, sealed={"secret": "5" * 64, "blob": blob, "bytes": 104})
    wall.add("olga", "erase", {"blobs": [blob], "reason": "asked"})
    for page in both_pages(wall):
        assert "private" in page.inner_text("#caveats")
        assert words(page.locator(".post .box")) == ["sealed"]
        turn_to(page, "paid")
        assert blocks(page, "(Result|Input)") == {"Result": "erased", "Input": "sealed"}
        assert words(page.locator(".fields")) == [
            "input sealed",
            "attempt 1 lease 60 sealed no box",
            f"claim {claim.id} result erased",
        ]


@both
def test_on_a_phone_each_badge_leads_somewhere(look):
    page = look("task=crash", **PHONE)
    header = page.locator("header").bounding_box()
    assert header["y"] + header["height"] < 844 / 3
    for badge, section in [("#troubles a", "#tasks")] * 2 + [("#tally a", "#findings")]:
        page.evaluate("scrollTo(0, 0)")
        page.click(badge)
        page.wait_for_selector(section)
        page.wait_for_function("() => scrollY > 0")
        assert abs(page.locator(section).bounding_box()["y"]) < 40
    page.click("#about summary")
    assert page.locator("header .head").is_visible()


@both
def test_on_a_phone_a_list_turns_from_below_and_nothing_is_clipped_unsaid(look):
    page = look(**PHONE)
    page.click("#tasks .rows + * .next")
    assert page.inner_text("#tasks .range").startswith("21")
    assert 0 <= page.locator("#tasks .range").bounding_box()["y"] < 100
    page.click("text=Read the whole post")
    assert page.inner_text(".whole .text").endswith("line\nthe end")
    clipped = "(all) => all.filter((each) => each.scrollHeight > each.clientHeight + 1).length"
    for label in ("crash", "shipped", "call", "lock:1:pool"):
        assert turn_to(page, label).locator("pre").evaluate_all(clipped) == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 390
