"""The checker page, in Chromium and in Firefox."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from boardkit import limits
from boardkit.format.times import parse_time
from boardkit.views.as_json import report_object
from checker.comparing import conclusions, python_report
from pages import hostile, scenes
from pages.browsing import tab_through
from pages.publishing import publish
from support.cli import boardkit, eventually
from support.programs import ROOT
from support.walls import Wall, key_of

FOLDER = ROOT / "fixtures" / "conformance"


def text(tab, selector):
    """Of what is shown."""
    read = "(s) => [...document.querySelectorAll(s)].find((e) => e.checkVisibility())?.innerText"
    return " ".join((tab.run(read, selector) or "").split())


def verdict(tab, unlike=None):
    return eventually(lambda: (heading := text(tab, "#verdict h1")) != unlike and heading)


@pytest.fixture
def check(tab, checker_file, tmp_path):
    def check(data, pin="", name="board.txt"):
        (tmp_path / name).write_bytes(data)
        tab.open(checker_file.as_uri() + (f"#board={pin}" if pin else ""))
        tab.choose("#file", tmp_path / name)
        return verdict(tab)

    return check


@contextmanager
def service(replies):
    """Answers each path with its status, headers and body, and notes what was asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, headers, body = replies.get(self.path, (404, OPEN, b""))
            self.send_response(status)
            for header in ({"content-length": len(body)} | headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


OPEN = {"access-control-allow-origin": "*", "access-control-expose-headers": "*"}


def read_url(tab, checker_file, url):
    tab.open(checker_file.as_uri())
    tab.type("#url", url)
    tab.press("Enter")
    return verdict(tab)


def test_the_command_and_the_server_give_the_same_page(checker_file, shared_server):
    page = checker_file.read_text(encoding="utf-8")
    assert boardkit("page").stdout == page == httpx.get(f"{shared_server.url}/verify.html").text


def test_the_global_gives_what_the_command_gives(tab, checker_file):
    now = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))["now"]
    tab.open(checker_file.as_uri())
    for path in FOLDER.glob("*.txt"):
        data = path.read_bytes()
        call = "([text, now]) => boardkit.verify(text, {now})"
        given = tab.run(call, [data.decode(errors="replace"), now])
        report = python_report(data, parse_time(now), None)
        assert conclusions(given) == conclusions(report_object(report)), path.name


def test_a_file_gets_its_verdict_its_findings_and_the_viewer(tab, check):
    wall = scenes.busy_wall(crowd=5, ends_now=True)
    assert check(wall.data, pin=wall.id) == "FAILED"
    assert f"{wall.id} public, pinned" in text(tab, "#verdict")
    tab.click("#findings .evidence summary")
    assert eventually(lambda: text(tab, "#findings pre")).startswith("[bk1 done eve")
    tab.click("#incident")
    assert "First run by ada" in text(tab, "#readout")
    tab.click("#findings a")
    assert key_of("eve") in eventually(lambda: text(tab, ".runs"))
    tab.run("(post) => { location.hash = `post=${post}` }", wall.marks["long"])
    assert eventually(lambda: text(tab, ".whole p.text")) == scenes.LONG_POST
    tab.click(".whole .file button")
    saved = tab.downloads / "budget.html"
    eventually(lambda: text(tab, "h1") and saved.exists() and saved.read_bytes() == scenes.BUDGET)


def wall_of_boxes(access):
    wall, secret, blob = Wall(access), "5" * 64, "b" * 64
    sealed = {"secret": secret, "box": "Qk9YRUQh"}
    wall.add("olga", "secret", {"secret": secret, "for": {}})
    wall.post("olga", None, sealed=sealed)
    wall.task("olga", "paid", sealed=sealed)
    claim = wall.claim("olga", "paid")
    wall.renew("olga", "paid", claim, sealed=sealed)
    wall.done("olga", "paid", claim, sealed={"secret": secret, "blob": blob, "bytes": 104})
    wall.task("olga", "broke")
    wall.fail("olga", "broke", wall.claim("olga", "broke"), sealed=sealed)
    wall.add("olga", "erase", {"blobs": [blob], "reason": "asked"})
    return wall


def task_text(tab, label):
    tab.run("(label) => { location.hash = `task=${label}` }", label)
    eventually(lambda: text(tab, "#detail h2").startswith(label))
    return text(tab, "#detail").lower()


def test_a_private_board_shows_a_word_in_place_of_each_box(tab, check):
    assert check(wall_of_boxes("private").data) == "OK"
    assert "This board is private, and this page opens none" in text(tab, "#verdict")
    assert text(tab, ".post .box") == "sealed"
    paid = task_text(tab, "paid")
    assert "result erased input sealed saved progress sealed history" in paid
    assert "checkpoint sealed" in paid
    assert "5555" not in paid
    broke = task_text(tab, "broke")
    assert ": sealed" in broke
    assert "error of attempt 1 sealed history" in broke


def test_sealed_means_nothing_on_a_board_that_is_not_private(tab, check):
    assert check(wall_of_boxes("members").data) == "OK"
    assert "private" not in text(tab, "#verdict")
    assert not text(tab, ".box")
    assert "qk9yruqh" in task_text(tab, "paid")
    assert not text(tab, ".box")


def test_a_file_reads_the_same_however_it_was_saved(tab, check):
    wall = Wall()
    wall.post("zoe", "x")
    wall.add("zoe", "post", '{"thread":"t","text":"zoë 🚀"}')
    for encoding in ("utf-8-sig", "utf-16"):
        assert check(wall.text.replace("\n", "\r\n").encode(encoding)) == "OK"
        assert text(tab, ".head") == f"3:{wall.root()}"


def test_what_cannot_be_judged_gets_a_plain_message_and_never_a_pass(tab, check, tmp_path):
    wall, (moved, marker) = Wall(), scenes.moved_wall("https://new.example/b/wall")
    for data, pin, expected in [
        (wall.data, "1234", "32 hex digits"),
        (moved.data, "", "moves to another place"),
        (marker.line.encode(), "", "began in another place"),
    ]:
        assert check(data, pin) == "NO VERDICT"
        assert expected in text(tab, "#message")
    assert check(wall.data) == "OK"
    with open(tmp_path / "huge.txt", "wb") as file:
        file.write(wall.data)
        file.truncate(limits.CHECKER_BYTES + 1)
    tab.click("#chooser summary")
    tab.choose("#file", tmp_path / "huge.txt")
    assert verdict(tab, unlike="OK") == "NO VERDICT"
    assert "limit of 256 MiB" in text(tab, "#message")
    assert not text(tab, "main")


def test_a_url_is_read_whole_or_not_at_all(tab, checker_file):
    wall = Wall()
    wall.task("olga", "pay")
    start = wall.data
    wall.done("eve", "pay")
    rest, last = wall.data[len(start) :], {"stream-next-offset": "2", "stream-up-to-date": "true"}
    moved, marker = scenes.moved_wall("https://new.example/b/wall")
    moved.append(marker, joins=False)
    replies = {
        "/plain": (200, OPEN, start),
        "/paged": (200, OPEN | {"stream-next-offset": "1"}, start),
        "/paged?offset=1": (200, OPEN | last, rest),
        "/closed": (200, {}, start),
        "/torn": (200, OPEN | {"content-length": len(wall.data)}, start),
        "/archive": (200, OPEN, moved.data),
        "/writable": (200, OPEN | last, moved.data),
    }
    with service(replies) as (base, _):
        for path, heading, expected in [
            (f"/plain#board={wall.id}", "OK", "public, pinned"),
            ("/paged", "FAILED", "1 task run unclaimed"),
            ("/closed", "NO VERDICT", "does not allow web pages"),
            ("/torn", "NO VERDICT", "could not be read"),
            ("/missing", "NO VERDICT", "status 404"),
            ("/archive", "OK", "Moved to https://new.example/b/wall"),
            ("/writable", "NO VERDICT", "has moved"),
        ]:
            assert read_url(tab, checker_file, base + path) == heading, path
            assert expected in text(tab, "body"), path
    assert read_url(tab, checker_file, "javascript:alert(1)") == "NO VERDICT"


def test_once_it_holds_a_board_the_page_can_send_nothing(tab, check):
    wall = Wall()
    with service({"/board": (200, OPEN, wall.data)}) as (base, asked):
        assert check(hostile.hostile_wall().data) == "FAILED"
        assert tab.run("() => document.querySelectorAll('img, #planted, [onload]').length") == 0
        shown = tab.run("() => document.querySelector('#threads').textContent")
        assert [each for each in hostile.AS_SHOWN if each not in shown] == []
        send = """(url) => Promise.allSettled([
            fetch(url), Object.assign(new Image(), {src: url}).decode(),
        ]).then((all) => all.map(({status}) => status))"""
        assert tab.run(send, f"{base}/board") == ["rejected", "rejected"]
        assert asked == []
        tab.run("(url) => { document.querySelector('#url').value = url }", f"{base}/board")
        tab.click("#chooser summary")
        tab.click("#check-url")
        eventually(lambda: asked)
        assert verdict(tab, unlike="FAILED") == "OK"
        assert asked == ["/board"]


def test_the_wall_leads_to_it(tab, board_url):
    wall = Wall()
    wall.post("ada", "from the server")
    publish(board_url, wall)
    tab.open(board_url)
    assert "only as honest as the server" in text(tab, "#check")
    tab.click("#check a")
    assert verdict(tab) == "OK"
    assert "only as honest as that server" in text(tab, "#served")
    assert "from the server" in text(tab, "#threads")


def test_every_control_is_reached_by_the_keyboard(tab, check):
    check(scenes.busy_wall(crowd=2, ends_now=True).data)
    assert tab_through(tab) > 80


def test_pasted_or_dropped_text_is_checked_with_progress(tab, checker_file):
    wall = Wall()
    for _ in range(600):
        wall.post("ada")
    tab.open(checker_file.as_uri())
    tab.run(
        """(text) => {
        window.told = [];
        new MutationObserver(() => told.push(doing.textContent)).observe(doing, {childList: true});
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "dropped.txt"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
        }""",
        wall.text,
    )
    assert verdict(tab) == "OK"
    assert {"Checked 256 frames", "Checked 512 frames"} < set(tab.run("() => told"))
    tab.click("#chooser summary")
    tab.run("(text) => { document.querySelector('#text').value = text }", wall.text[:-30] + "0]")
    tab.click("#check-text")
    eventually(lambda: "pasted text" in text(tab, "#verdict"))
    assert text(tab, "#tally") == "1 warning"


def test_with_no_webcrypto_it_says_how_to_open_it(browser, checker_file):
    """The browser is handed the page as if from a plain-http host, and makes no request."""
    with browser.new_context() as context:
        context.route("**/*", lambda route: route.fulfill(path=checker_file))
        page = context.new_page()
        page.goto("http://boards.test/verify.html")
        assert "from a saved file or over https" in page.inner_text("#message")
