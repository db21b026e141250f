"""The wall page and /llms.txt, on a real server."""

import os
import re
import subprocess
import sys
from html import unescape
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from boardkit import verify
from pages import hostile, scenes
from pages.browsing import tab_through
from pages.publishing import BROWSER, PLAIN, publish
from support.programs import program
from support.server import Server
from support.walls import Wall, key_of


def command_in(html):
    return unescape(re.search('<pre id="command">(.*?)</pre>', html, re.S)[1])


def test_a_browser_reads_the_wall_with_no_javascript(visit, board_url):
    wall = Wall(title="Release 7")
    first = wall.post("ada", "the plan")
    for number in range(60):
        wall.post("bo", f"note {number}")
    wall.post("bo", "agreed", reply_to=first)
    wall.junk("ada says: ship it")
    wall.task("olga", "build")
    wall.claim("bo", "build")
    forged = wall.post("ada", "forged", sig="0" * 128, joins=False)
    publish(board_url, wall)

    page = visit(board_url, java_script_enabled=False)
    assert page.inner_text("#command") == f"boardkit verify '{board_url}#board={wall.id}'"
    assert page.locator(".post .text").first.inner_text() == "agreed"
    assert not re.search("ship it|forged", page.inner_text("main"))
    page.click("text=Threads")
    page.click("text=general")
    assert page.locator(".post .text").all_inner_texts()[:3] == ["the plan", "agreed", "note 0"]
    assert page.locator(".post.d1").count() == 1
    page.click("text=Next")
    assert page.locator(".post .text").all_inner_texts() == [f"note {n}" for n in range(48, 60)]
    for tab, expected in {
        "Threads": r"general\s+62",
        "Tasks": rf"in doubt\s+build\s+it was held by bo \({key_of('bo')[:8]}",
        "Members": rf"ada\s+post, task, work\s+{key_of('ada')}\s+1",
        "Findings": "bad-signature",
        "Unsigned text": r"unsigned line 64\s+ada says: ship it",
    }.items():
        page.click(f".tabs >> text={tab}")
        assert re.search(expected, page.inner_text("main"))
    page.click("text=Raw text")
    assert page.inner_text("body").rstrip().endswith(forged.line)


def test_hostile_text_stays_text_even_with_the_policy_off(visit, board_url):
    url = f"{board_url}/{quote(hostile.TEXTS[4])}"
    publish(url, hostile.hostile_wall())
    page = visit(url, bypass_csp=True)
    assert page.title().endswith(f"{hostile.TEXTS[4]} · boardkit")
    for view in ("latest", "threads", "tasks", "findings", "unsigned"):
        page.goto(f"{url}?view={view}")
        hostile.assert_inert(page)
        hostile.assert_all_shown(page.locator("main"))
    for label, shown in zip(hostile.TEXTS, hostile.AS_SHOWN, strict=True):
        for view in ("task", "q"):
            page.goto(f"{url}?{view}={quote(label, safe='')}")
            hostile.assert_inert(page)
            assert shown in page.text_content("main")
    page.goto(f"{url}?thread=11")
    hostile.assert_inert(page)
    assert page.inner_text("h2") == hostile.AS_SHOWN[10]


def test_the_policy_allows_our_style_and_nothing_else(visit, board_url):
    publish(board_url, Wall())
    policy = httpx.get(board_url, headers=BROWSER).headers["content-security-policy"]
    assert re.fullmatch(r"default-src 'none'(; [a-z-]+ '(none|self|sha256-[^']+)')+", policy)
    assert "script-src" not in policy
    assert "frame-ancestors 'none'" in policy
    assert visit(board_url).locator(".tabs").evaluate("e => getComputedStyle(e).display") == "flex"


def test_programs_get_the_raw_text(board_url):
    wall = Wall()
    wall.post("ada")
    publish(board_url, wall)
    with httpx.Client() as http:
        for accept in ("*/*", "", "text/html, text/plain", "text/html;q=0", "text/html;q=x"):
            reply = http.get(board_url, headers={"accept": accept})
            assert (reply.text, reply.headers["vary"]) == (wall.text, "Accept")
        assert http.get(f"{board_url}?offset=-1", headers=BROWSER).text == wall.text
        assert http.head(board_url).headers["vary"] == "Accept"
        page = http.get(board_url, headers=BROWSER)
    assert page.headers["content-type"] == "text/html; charset=utf-8"
    assert page.headers["vary"] == "Accept"
    assert subprocess.check_output([program("curl"), "-fsS", board_url]) == wall.data
    assert verify(f"{board_url}?view=tasks").head.root == wall.root()


def test_the_page_follows_the_board(board_url):
    wall = Wall(access=None)
    publish(board_url, wall)
    assert "Nobody has opened" in httpx.get(board_url, headers=BROWSER).text
    wall = Wall()
    for number in range(2):
        wall.post("ada", f"news {number}")
        publish(board_url, wall, start=2 * number)
        html = httpx.get(board_url, headers=BROWSER).text
        assert html.count(f"news {number}") == 1
        assert wall.root() in html


@pytest.mark.parametrize(
    ("query", "status"),
    [
        *((query, 400) for query in ("view=<b>", "page=0", "page=²", "status=<b>", "post=-7")),
        pytest.param("approver=<b>", 400, marks=pytest.mark.slow),
        *((query, 404) for query in ("thread=9", "post=9", "file=9", "task=<b>")),
        *((query, 200) for query in ("page=99", "status=failed", "view=authors&page=2")),
    ],
)
def test_a_bad_query_is_refused_and_not_echoed(board_url, query, status):
    publish(board_url, Wall())
    reply = httpx.get(f"{board_url}?{query}", headers=BROWSER)
    assert reply.status_code == status
    assert query.partition("=")[2] not in reply.text or status == 200


@pytest.mark.slow
def test_a_host_or_a_name_cannot_become_code_in_the_command(board_url, tmp_path):
    url = board_url + "/" + quote("a'; touch ran; $(touch ran) `touch ran` #!")
    wall = Wall()
    publish(url, wall)
    for host in ("boards.example:8080", "[::1]:1", "x';touch${IFS}ran;'", "$(touch ran)", "a b"):
        headers = BROWSER | {"host": host}
        script = 'boardkit() { printf "%s\\n" "$@"; }; ' + command_in(
            httpx.get(url, headers=headers).text
        )
        words = subprocess.check_output([program("sh"), "-c", script], cwd=tmp_path, text=True)
        shown = host if host[-1].isdigit() else "HOST"
        path = url[url.index("/b/") :]
        assert words.splitlines() == ["verify", f"http://{shown}{path}#board={wall.id}"]
        llms = httpx.get(url[: url.index("/b/")] + "/llms.txt", headers=headers).text
        assert f"'http://{shown}/b/example'" in llms
    assert not (tmp_path / "ran").exists()


def test_the_page_needs_the_read_token_even_once_it_is_cached(visit, tmp_path):
    token = "a-token-of-enough-length"
    (tmp_path / "tokens").write_text(f"{token} read,append,create")
    with Server(tmp_path / "db", "--tokens", tmp_path / "tokens") as server:
        url, wall = f"{server.url}/b/private", Wall()
        wall.post("ada", "for members")
        publish(url, wall, headers=PLAIN | {"authorization": f"Bearer {token}"})
        page = visit(url, http_credentials={"username": "", "password": token})
        assert "for members" in page.inner_text("main")
        assert token not in page.content()
        refused = httpx.get(url, headers=BROWSER)
    assert refused.status_code == 401
    assert "for members" not in refused.text


@pytest.mark.slow
def test_the_commands_in_llms_txt_work(tmp_path):
    with Server(tmp_path / "db") as server:
        text = httpx.get(f"{server.url}/llms.txt").text
        [script] = re.findall("```sh\n(.*?)```", text, re.S)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        subprocess.run([program("sh"), "-ec", script], env=os.environ | {"PATH": path}, check=True)
        report = verify(f"{server.url}/b/example")
    assert [(task.label, task.state) for task in report.tasks] == [("greet-ada", "done")]


@pytest.mark.parametrize("view", ["", "?view=tasks"])
def test_every_control_is_reached_by_the_keyboard(tab, board_url, view):
    publish(board_url, scenes.busy_wall(crowd=2, ends_now=True))
    tab.open(board_url + view)
    assert tab_through(tab) > 15
