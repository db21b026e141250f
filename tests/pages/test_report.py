"""The HTML report, in Chromium."""

import io
import json
import re
from dataclasses import replace

import pytest

from boardkit.state.entries import Entry
from boardkit.views.html.report import render
from boardkit.views.report import Check, Waived
from pages import hostile
from pages.scenes import moved_wall
from support.pages import full_report
from support.walls import Wall, key_of


def audited(wall):
    return full_report(io.BytesIO(wall.data), wall.now)


@pytest.fixture
def show(visit, tmp_path):
    def show(report, **options):
        path = tmp_path / "report.html"
        path.write_text(render(report), encoding="utf-8")
        return visit(path.as_uri(), **options)

    return show


def eventful_wall():
    wall = Wall()
    wall.task("olga", "stolen", safety="idempotent", assignee="ada")
    wall.steal("bo", "stolen", "ada")
    wall.done("bo", "stolen", wall.claim("bo", "stolen"))
    wall.task("olga", "dropped", safety="idempotent")
    wall.claim("ada", "dropped")
    wall.wait(90)
    wall.done("bo", "dropped", wall.claim("bo", "dropped", attempt=2))
    wall.task("olga", "twice")
    claim = wall.claim("ada", "twice")
    wall.done("eve", "twice")
    wall.done("ada", "twice", claim)
    return wall


def lane_at(page, y):
    names = page.locator("#lanes .lane").all()
    nearest = min(names, key=lambda name: abs(centre(name)[1] - y))
    return nearest.locator("title").text_content().split()[0]


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_verdict_and_the_evidence_need_no_javascript(show):
    wall = eventful_wall()
    page = show(audited(wall), java_script_enabled=False)
    assert page.inner_text("h1") == "FAILED"
    assert page.inner_text("#tally") == "2 errors"
    assert "'twice' was done by eve" in page.inner_text("#findings")
    assert wall.lines[-1] not in page.inner_text("#findings")
    page.locator(".evidence summary").last.click()
    assert wall.lines[-1] in page.inner_text("#findings")


def test_a_clean_board_is_ok_in_light_and_dark(show):
    page = show(audited(Wall()))
    assert page.inner_text("h1") == "OK"
    assert "no id was pinned" in page.inner_text("#unproven")
    background = "() => getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(245, 246, 248)"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) == "rgb(14, 17, 23)"


def test_a_text_with_no_board_fails(show):
    page = show(audited(Wall(access=None)))
    assert page.inner_text("h1") == "FAILED"
    assert "no-board" in page.inner_text("#findings")


def test_the_timeline_puts_each_deed_in_its_agents_lane(show):
    page = show(audited(eventful_wall()), viewport={"width": 1200, "height": 1600})
    for axis in ("clock", "log"):
        page.select_option("#axis", axis)
        for shape, agent in {"steal": "bo", "lapsed": "ada", "unclaimed": "eve"}.items():
            assert lane_at(page, centre(page.locator(f"#lanes path.{shape}"))[1]) == agent
    # Ada's receipt made the double, but she had the claim.
    assert lane_at(page, centre(page.locator("#lanes path.double"))[1]) == "ada"
    assert page.locator("#lanes .accused title").all_text_contents() == [f"eve {key_of('eve')[:8]}"]
    page.mouse.move(*centre(page.locator("#lanes path.steal")))
    assert "task stolen · from ada" in page.inner_text("#readout")

    before = page.locator("#lanes path.steal").bounding_box()
    page.mouse.move(before["x"] - 150, before["y"])
    page.mouse.down()
    page.mouse.move(before["x"] + 150, before["y"])
    page.mouse.up()
    assert page.locator("#lanes path.steal").bounding_box()["x"] > before["x"] + 100
    assert page.locator("#lanes path.double").count() == 0


def test_replies_hang_under_their_posts(show):
    wall = Wall()
    first, second = wall.post("ada", "first"), wall.post("bo", "second")
    reply = wall.post("bo", "reply", reply_to=first)
    wall.post("ada", "elsewhere", thread="other", reply_to=second)
    wall.post("ada", "deeper", reply_to=reply)
    wall.post("ada", "sibling " + "x" * 3000, reply_to=first)
    page = show(audited(wall))
    posts = page.locator("article").all()
    indents = sorted({post.bounding_box()["x"] for post in posts})
    assert [
        (post.locator(".text").inner_text().split()[0], indents.index(post.bounding_box()["x"]))
        for post in posts
    ] == [
        ("first", 0),
        ("reply", 1),
        ("deeper", 2),
        ("sibling", 1),
        ("second", 0),
        ("elsewhere", 0),
    ]
    assert "Read the whole post" in posts[3].inner_text()


def test_hostile_text_stays_text_even_with_the_policy_off(show):
    report = audited(hostile.hostile_wall())
    report = replace(
        report,
        source=hostile.TEXTS[4],
        checks=[Check("require-done", text, False, text) for text in hostile.TEXTS],
        waived=[Waived(report.findings[0], text, "2027-01-31") for text in hostile.TEXTS],
        **dict.fromkeys(("settings", "proven", "remarks"), hostile.TEXTS),
    )
    page = show(report, bypass_csp=True)
    page.click("#incident")
    hostile.assert_inert(page, scripts=2)
    for section in ("findings", "tasks", "threads", "checks", "waived", "settings", "proven"):
        hostile.assert_all_shown(page.locator(f"#{section}"))
    assert hostile.TEXTS[0] in page.inner_text("#readout")
    assert "until 2027-01-31" in page.inner_text("#waived")
    assert "13 waived" in page.inner_text("#tally")
    for number, shown in enumerate(hostile.AS_SHOWN):
        page.locator("#tasks td a").nth(number).click()
        assert page.text_content("#detail h2 bdi") == shown
        hostile.assert_inert(page, scripts=2)
        page.click(".back a")


def test_the_policy_blocks_a_script_that_is_not_ours(visit, tmp_path):
    report = audited(Wall())
    path = tmp_path / "report.html"
    planted = "<script>document.title = 'ran'</script></body>"
    path.write_text(render(report).replace("</body>", planted), encoding="utf-8")
    page = visit(path.as_uri())
    assert page.title() == "OK · boardkit report"
    assert page.locator("#lanes .lane").count() == 1


def crowd(kinds_and_bodies):
    """Entries from 500 agents, made directly: signing so many would take too long."""
    report = audited(Wall())
    for index, (agent, kind, body) in enumerate(kinds_and_bodies, 1):
        at, ids = "2026-06-01T09:00:00.000Z", reference(agent, index)
        entry = Entry(index, kind, ids["id"], ids["key"], "a", at, body, index, 0, True, index, 1)
        report.state.history.add(entry, None)
        report.pieces.append(json.dumps(body))
    return report


def reference(agent, index):
    return {"key": key_of(f"agent-{agent % 500}"), "id": f"{index:032x}"}


def test_a_reply_chain_100_000_deep(show):
    bodies = (
        {"thread": "t", "text": f"post {n}.", "reply_to": reference(n - 1, n - 1)}
        for n in range(1, 100_001)
    )
    page = show(crowd((n, "post", body) for n, body in enumerate(bodies, 1)))
    page.click("#threads .last")
    last = page.locator("article").last
    assert "99,999 deep" in last.inner_text()
    assert last.bounding_box()["width"] > 500
    page.fill("#threads input", "post 54321.")
    assert page.locator(".post .text").all_inner_texts() == ["post 54321."]
    assert page.locator("*").count() < 2000


def test_one_double_execution_shows_among_100_000_entries(show):
    def entries():
        for n in range(33_333):
            task = {"task": f"task-{n}"}
            yield 0, "task", task
            yield n, "claim", task | {"attempt": 1, "lease": 60}
            yield n, "done", task | {"claim": reference(n, 3 * n + 2)["id"]}
        yield 499, "done", {"task": "task-17000"}

    page = show(crowd(entries()))
    assert page.locator("#lanes path.double").is_visible()
    assert page.locator("#lanes .accused").count() == 1
    assert page.locator("#lanes .lane").last.text_content().startswith("442 others")
    page.click("#incident")
    assert "task task-17000" in page.inner_text("#readout")
    assert page.locator("*").count() < 2000


def test_next_incident_names_both_runs_and_needs_no_mouse(show):
    wall = eventful_wall()
    page = show(audited(wall))
    page.focus("#incident")
    for _ in range(2):
        page.keyboard.press("Enter")
    eve, ada, last = key_of("eve")[:8], key_of("ada")[:8], wall.size - 1
    _, first, again = page.locator("#readout p").all_inner_texts()
    assert first.startswith(f"First run by eve {eve} · #{last - 1}, line {last} ")
    assert again.startswith(f"Run again by ada {ada} · #{last}, line {last + 1} ")
    page.keyboard.press("Tab")
    for _ in range(2):
        page.keyboard.press("ArrowLeft")
    assert page.inner_text("#readout").startswith("claim won · task twice")
    page.keyboard.press("Enter")
    assert page.inner_text("#detail h2") == "twice run twice"
    page.go_back()
    page.wait_for_selector("#lanes path.double")


def test_the_last_page_keeps_the_focus_and_one_author_is_one(show):
    wall = Wall()
    for number in range(45):
        wall.task("olga", f"task-{number}")
    page = show(audited(wall))
    assert page.locator(".tile").last.inner_text().split() == ["1", "author"]
    page.focus("#tasks .last")
    page.keyboard.press("Enter")
    assert page.inner_text("#tasks .range").endswith("45 of 45")
    assert page.inner_text(":focus") == "Last"


def test_guards_and_moves_are_shown_without_their_secrets(show):
    guards = [f"https://ntfy.sh/secret-topic#board={'1' * 32}", f"/srv/guard#board={'2' * 32}"]
    wall, marker = moved_wall("https://new.example/b/wall?key=secret", guards=guards, quorum=2)
    wall.append(marker, joins=False)
    page = show(audited(wall))
    assert "Quorum\n2 of 2" in page.inner_text("#places")
    assert "/srv/guard" in page.inner_text("#places")
    assert re.search(r"Moved to\s+https://new.example/.*, by entry #3", page.inner_text("#places"))
    assert not re.search("secret-topic|key=secret", page.content())
