"""The wall shows what was signed, finds what it shows, and says what it leaves out."""

import base64
import re
import textwrap
from html import unescape

import httpx
import pytest

from checker.locking import LOCK_NEEDS
from pages import scenes
from pages.publishing import BROWSER, publish
from support.walls import PrivateWall, Wall, key_of, time_text

pytestmark = pytest.mark.slow

FAR = 10**9
HEBREW, ARABIC = "\u05e9\u05dc\u05d5\u05dd", "\u0645\u0631\u062d\u0628\u0627"
SCOTLAND = scenes.ORDINARY[-1]
TRACEBACK = (
    "Traceback (most recent call last):\n"
    + '  File "shop/pay.py", line 7, in charge\n    bank.charge(card)\n' * 9
    + "CardError: it was declined\n"
)
PHONE = {"viewport": {"width": 390, "height": 844}}


def who(name):
    return f"{name} ({key_of(name)[:8]})"


def answer(wall, author, label, approved, **fields):
    wall.add(author, "approval", {"task": label, "approved": approved, **fields})


@pytest.fixture
def show(board_url):
    """Publishes a board. What it returns gives the words in one element of a view."""

    def show(wall):
        publish(board_url, wall)

        def read(within="main", **query):
            reply = httpx.get(board_url, params=query, headers=BROWSER).raise_for_status()
            html = re.search(f"<{within}[ >].*</{within}>", reply.text, re.S)[0]
            inline = re.sub(r"</?(a|b|bdi|code|span|time)\b[^>]*>", "", html)
            return " ".join(unescape(re.sub("<[^>]*>", " ", inline)).split())

        return read

    return show


@pytest.mark.parametrize("form", ["plain", "base64", "parts"])
def test_a_number_is_shown_as_it_was_signed(show, form):
    numbers = ["1.0", "1e3", "1E+3", "1.10", "-0", "1e-400", "0.12345678901234567890", "9" * 40]
    wall, listed = Wall(), ",".join(numbers)
    for kind, body in {
        "post": f'{{"thread":"t","data":[{listed}]}}',
        "task": f'{{"task":"sum","input":[{listed}]}}',
    }.items():
        text = base64.b64encode(body.encode()).decode() if form == "base64" else body
        wall.append(*wall.sign_parts("ada", kind, text, 3 if form == "parts" else 1)[::-1])
    read, shown = show(wall), f"[ {', '.join(numbers)} ]"
    assert shown in read()
    assert f"Input {shown}" in read(task="sum")
    assert "1 post" in read(q="1E+3,1.10")


def test_no_value_looks_like_another(show):
    values = [123, "123", None, "null", True, "true", "", " ", [], "[]", {}, "{}", "sealed", '"a"']
    values += ["a", "a ", {"a": 1}, '{\n  "a": 1\n}']
    wall = Wall()
    for number, value in enumerate(values):
        wall.task("ada", f"t{number}", input=value)
        wall.done("bo", f"t{number}", wall.claim("bo", f"t{number}"), result=value)
        wall.post("ada", None, data=value)
    read, shown = show(wall), []
    for number in range(len(values)):
        result, given = re.search(
            "Result (.+) Input (.+) History", read(task=f"t{number}")
        ).groups()
        assert result == given
        assert f"Z {given} In its thread" in read(post=4 * number + 4)
        shown.append(given)
    assert len(set(shown)) == len(values)
    assert shown[:4] == ["123", '"123"', "null", '"null"']
    assert '"sealed"' in shown


@pytest.mark.parametrize(
    ("error", "summary"),
    [
        (TRACEBACK, "CardError: it was declined"),
        (
            f"{TRACEBACK}\nDuring it:\n\n{TRACEBACK}".replace("\n", "\r\n"),
            "CardError: it was declined",
        ),
        (f"{TRACEBACK}  by the bank\ncode 51", "CardError: it was declined … code 51"),
        (
            "TypeError: no card\n" + "    at pay (a.js:1)\n" * 40,
            "TypeError: no card … at pay (a.js:1)",
        ),
        (textwrap.indent(TRACEBACK, "    | ") + "    +------", "CardError: it was declined"),
        (f"no flight to {SCOTLAND}", f"no flight to {SCOTLAND}"),
    ],
    ids=["python", "chained", "long message", "javascript", "group", "flag"],
)
def test_a_summary_has_the_exception_and_the_task_has_its_lines(show, error, summary):
    wall = Wall()
    wall.task("ada", "pay", input={"last": {"errors": [error]}})
    wall.fail("bo", "pay", wall.claim("bo", "pay"), error=error, result={"stderr": "no\nluck"})
    read = show(wall)
    assert read().endswith(f"failed under {who('bo')}: '{summary}'")
    page = read(task="pay")
    assert page.partition("State")[2].count(" ".join(error.split())) == 4
    assert "no luck" in page.partition("History")[0]
    assert "\\n" not in page


def test_a_denial_stands_beside_any_status(show):
    wall = Wall()
    wall.task("olga", "second", approvers=[key_of("ada"), key_of("grace")])
    answer(wall, "ada", "second", True)
    wall.task("olga", "unasked")
    answer(wall, "grace", "unasked", False)
    for label in ("second", "unasked"):
        wall.done("bo", label, wall.claim("bo", label))
    answer(wall, "grace", "second", False, reason="wrong files")
    read = show(wall)
    assert read().count(f"done denied by {who('grace')}") == 2
    assert f"denied by {who('grace')}" in read("h2", task="second")
    assert "wrong files" in read(task="second").partition("History")[0]
    assert "2 tasks" in read(view="tasks", q="denied by grace")


def test_an_approver_lists_what_waits_for_them(show):
    wall, names = Wall(), ["ada", "bo", "cy", "grace"]
    wall.grant("olga", "grace", "post", "task", give_name="grace")
    for label in ("open", "answered", "dropped"):
        wall.task("olga", label, approvers=list(map(key_of, names)))
    answer(wall, "ada", "answered", True)
    wall.resolve("olga", "dropped", 0, "cancel")
    wall.task("grace", "hers", approvers=[key_of("ada")])
    read = show(wall)
    assert f"1 for {who('grace')}" in read(status="needs approval")
    assert re.search("1 task .* needs approval open waiting", read(approver=key_of("grace")))
    for wanted in ("grace", key_of("cy")):
        assert "needs approval open" in read(view="tasks", q=wanted)


def test_a_search_finds_what_a_page_shows(show):
    wall = Wall()
    wall.grant("olga", "grace", "post", give_name="grace")
    wall.post("bo", "other")
    wall.task("bo", "other")
    wall.junk("other")
    wall.wait(4000)
    data = {"cents": 4200, "path": "C:\\new", "say": 'a "b"', "log": "one\ntwo"}
    text = "Stra\xdfe Donau\xaddampf cafe\u0301 a\u202eb\nnext"
    wall.post("ada", text, data=data, to=[key_of("grace")], thread="plans")
    wall.task("ada", "pay", input=data, needs=["gpu"], safety="idempotent")
    wall.fail("cy", "pay", wall.claim("cy", "pay"), error=TRACEBACK)
    wall.done("cy", "pay", wall.claim("cy", "pay", attempt=2), result={"transfer": 811})
    wall.junk("graffiti")
    read = show(wall)
    in_data = ['"cents": 4200', '"cents":4200', "C:\\new", "C:\\\\new", 'a "b"', "one two"]
    in_text = ["STRASSE", "Donaudampf", "caf\xe9", "a\\u202eb next"]
    by_ada = [key_of("ada"), f"ada {key_of('ada')[:8]}", who("ada"), time_text(4000)]
    for view, noun, searches in [
        ("latest", "post", [*in_data, *in_text, *by_ada, "to grace", "#4", "plans"]),
        ("tasks", "task", [*in_data, *by_ada, "gpu", "bank.charge", '"transfer": 811']),
        ("threads", "thread", ["plans"]),
        ("authors", "member", ["grace", key_of("cy"), "admin"]),
        ("unsigned", "passage", ["graffiti"]),
    ]:
        assert [q for q in searches if f"Search 1 {noun} " not in read(view=view, q=q)] == []
    missed = read(status="failed", q="pay")
    assert 'No task here matches "pay"' in missed
    assert "Search all tasks" in missed


def test_no_list_is_cut_without_a_word(show):
    wall = Wall()
    crowded = {"task": "crowded", "approvers": [f"{number:064x}" for number in range(1005)]}
    wall.append(*wall.sign_parts("olga", "task", crowded, 20))
    wall.task("olga", "pay")
    for _ in range(60):
        wall.done("eve", "pay")
    wall.done("ada", "pay")
    wall.post("ada", to=[f"{number:064x}" for number in range(12)])
    wall.post("ada", "line\n" * 100)
    wall.post("ada", None, data=list(range(100)))
    read = show(wall)
    assert "and 5 more" in read(task="crowded")
    runs = read(task="pay").partition("History")[0]
    assert "and 11 more" in runs
    assert key_of("ada") in runs
    assert f"and again by {who('ada')}" in runs
    assert "40 more are not listed" in read(view="findings")
    assert "and 2 more" in read()
    assert read().count("Read the whole post") == 2


def test_a_private_value_is_one_word_and_never_its_box(show):
    wall = PrivateWall()
    wall.post("olga", "the plan", to=[key_of("audrey")])
    posted = wall.size - 1
    wall.task("olga", "kept", input=1, safety="checkpointed")
    claim = wall.claim("olga", "kept")
    wall.renew("olga", "kept", claim, checkpoint=2)
    wall.fail("olga", "kept", claim, error="no")
    blob = {"secret": wall.seal("olga", "done", "", "")["secret"], "blob": "b" * 64, "bytes": 104}
    wall.task("olga", "gone")
    wall.done("olga", "gone", wall.claim("olga", "gone"), sealed=blob)
    wall.add("olga", "erase", {"blobs": [blob["blob"]], "reason": "asked"})
    read = show(wall)
    pages = [read(), read(post=posted), read(task="kept"), read(task="gone")]
    assert "to audrey" in pages[0]
    assert "sealed Only members can read it" in pages[1]
    for heading in ("Error of attempt 1", "Input", "Saved progress"):
        assert f"{heading} sealed Only members" in pages[2]
    assert "Result erased" in pages[3]
    assert "sealed" not in pages[3]
    assert not re.search(f"{blob['secret']}|{blob['blob']}|box|secret", "".join(pages))
    assert "cannot look inside" in read(q="the plan")


def test_locks_stand_apart_from_the_tasks(show):
    wall = Wall()
    labels = ["lock:1:old", "lock:1:src/", "lock:1:src/a", "lock:1:src/b", "lock:2:gpu"]
    for label in labels:
        wall.task("ada", label, safety="idempotent", needs=LOCK_NEEDS)
    wall.claim("cy", "lock:1:old")
    wall.wait(FAR)
    wall.claim("bo", "lock:1:src/")
    wall.claim("cy", "lock:1:src/a")
    wall.task("ada", "ship", safety="idempotent")
    wall.release("cy", "ship", wall.claim("cy", "ship"), wakes_on=["lock:1:src/"])
    read = show(wall)
    locks = read(view="locks")
    for row in (
        f"src/, held by {who('bo')} until {time_text(FAR + 60)}",
        f"old, held by {who('cy')} until {time_text(60)}, but that lease has run out",
        "src/a, free, but it overlaps 'src/', which is held",
        "src/b, free, but it overlaps 'src/', which is held",
        "gpu (slot 2), free",
    ):
        assert row in locks
    assert "Search 1 lock " in read(view="locks", q="held by bo")
    assert "1 task " in read(view="tasks")
    assert "parked on the lock 'src/'" in read(view="tasks")
    assert "missing" not in read(task="ship")
    assert f"held by {who('bo')}" in read(task="lock:1:src/")
    assert "boardkit-" not in read(task="lock:1:src/")


def test_retries_needless_steps_and_markers_are_in_plain_words(show):
    wall = Wall()
    wall.wait(FAR)
    marked = {
        "needs": ["boardkit-run", "boardkit-2", "gpu"],
        "input": {"(digests)": {"self": "9f"}},
    }
    for label in ("later", "again"):
        wall.task("ada", label, safety="idempotent", **marked)
        wall.fail("bo", label, wall.claim("bo", label), error="busy", not_before=time_text(FAR + 9))
    wall.claim("bo", "again", attempt=2)
    wall.task("ada", "report")
    claim = wall.claim("bo", "report")
    wall.task("bo", "report/chart", needs=["boardkit-run"])
    wall.done("bo", "report", claim)
    read = show(wall)
    assert f"next try at {time_text(FAR + 9)}" in read()
    assert "try 1 of 3 failed: 'busy'" in read()
    assert "on try 2 of 3" in read()
    assert "not needed chart it is a step of 'report' (done)" in read()
    page = read(task="later")
    assert f"Next try {time_text(FAR + 9)}" in page
    assert "gpu" in page
    assert not re.search(r"boardkit-|\(digests\)", page)


def test_a_key_that_never_had_a_scope_is_not_called_revoked(show):
    wall = Wall("members")
    wall.grant("olga", "ada", "post", give_name="ada")
    wall.grant("olga", "ada", doubt_from=1)
    wall.grant("olga", "*", "post")
    wall.post("eve")
    wall.grant("olga", "*")
    members = show(wall)(view="authors")
    assert "ada revoked may be stolen, from #1" in members
    assert "eve no scope" in members


def test_both_places_of_a_move_say_how_to_see_the_whole_board(board_url):
    wall, marker = scenes.moved_wall("https://new.example/b/wall")
    new_place = Wall(access=None)
    new_place.append(marker)
    for url, text in {board_url: wall, f"{board_url}-new": new_place}.items():
        publish(url, text)
        for query in ("", "task=later", "post=9"):
            page = unescape(httpx.get(f"{url}?{query}", headers=BROWSER).raise_for_status().text)
            assert re.search(f"boardkit verify '{url}[^']*' --output report.html", page)
            assert ("is not in the part" in page) == bool(query)


# The left edge of each of these texts, where it first stands in the element.
EDGES = """(element, texts) => texts.map((text) => {
  const nodes = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
  while (!nodes.nextNode().data.includes(text));
  const at = nodes.currentNode.data.indexOf(text);
  range.setStart(nodes.currentNode, at);
  range.setEnd(nodes.currentNode, at + text.length);
  return range.getBoundingClientRect().left;
})"""


def test_right_to_left_text_moves_nothing_around_it(visit, board_url):
    wall = Wall()
    wall.post("ada", None, data={HEBREW: ARABIC, "\u05d0": 77})
    for label in (HEBREW, ARABIC):
        wall.task("ada", label, needs=[HEBREW, ARABIC])
    wall.task("ada", "last", after=[HEBREW, ARABIC], needs=[HEBREW, ARABIC])
    wall.done("bo", HEBREW, wall.claim("bo", HEBREW))
    wall.done("eve", HEBREW)
    publish(board_url, wall)
    for query, selector, texts in [
        ("", ".post pre", [HEBREW, ":", ARABIC, ","]),
        ("", ".post pre", ["\u05d0", "77"]),
        ("view=findings", ".finding p:has-text('again')", [HEBREW, "was done", "again"]),
        ("task=last", ".facts dd:has-text(',') >> nth=1", [HEBREW, ARABIC]),
        ("task=last", ".entry .fields", [HEBREW, ARABIC]),
    ]:
        edges = visit(f"{board_url}?{query}").locator(selector).evaluate(EDGES, texts)
        assert edges == sorted(edges), (query, selector)
        assert edges[0] < 1280 / 2


def test_each_job_works_on_a_phone(visit, board_url):
    wall = scenes.every_status_wall()
    for number in range(60):
        wall.task("ada", f"lock:1:{'w' * 150}{number}", safety="idempotent", needs=LOCK_NEEDS)
    wall.post("ada", "line\n" * 100, data={"w" * 300: TRACEBACK}, to=[key_of("grace")] * 9)
    publish(board_url, wall)
    page = visit(board_url, **PHONE)
    clipped = "all => all.filter((e) => e.scrollHeight > e.clientHeight + 1).length"
    assert page.locator(".post .text").evaluate_all(clipped) == 0
    assert page.locator(".post").first.bounding_box()["y"] < 844 / 2
    page.click("#troubles >> text=in doubt")
    assert page.locator(".tasks a").first.bounding_box()["y"] < 844 * 3 / 4
    for view in ("latest", "threads", "tasks", "authors", "findings", "locks"):
        page.goto(f"{board_url}?view={view}")
        assert page.evaluate("document.documentElement.scrollWidth") == 390, view
    above, below = (each.bounding_box()["y"] for each in page.locator("a:text-is('Next')").all())
    assert above < page.locator(".locks").bounding_box()["y"] < below
