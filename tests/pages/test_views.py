"""What the report, the checker and the wall must all show, in Chromium."""

import re
from pathlib import Path
from urllib.parse import quote

import pytest

from pages import scenes
from support.walls import key_of

# The contrast of each piece of text against what is behind it, by WCAG's formula.
LEAST_CONTRAST = """() => {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const luminance = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const hasText = (e) => [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  const ratios = [...document.body.querySelectorAll(":not(svg *, option)")]
    .filter((e) => e.checkVisibility() && hasText(e))
    .map((e) => luminance(behind(e)) / luminance([getComputedStyle(e).color]));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def wall():
    return scenes.busy_wall(crowd=120, ends_now=True)


def shown(page):
    return " ".join(page.inner_text("main").split())


def task_rows(page):
    rows = page.locator(".tasks tr:has(td):visible").all_inner_texts()
    return [tuple(cell.strip() for cell in row.split("\t"))[:2] for row in rows]


def test_each_row_tells_the_truth_and_trouble_comes_first(look):
    page = look("view=tasks")
    rows = task_rows(page)[:19]
    assert {label: status for status, label in rows} == {
        label.removeprefix("order/9/"): status
        for label, status in scenes.STATUSES.items()
        if label not in ("migrate/v6", "build/7c63366")
    }
    assert [status for status, _ in rows[:4]] == list(scenes.STATUSES.values())[:4]
    order = [label for _, label in rows].index("order/9")
    assert [label for _, label in rows[order + 1 : order + 3]] == ["charge", "ship"]
    assert page.inner_text(".chip.ok") == "122 done"
    assert "`" not in page.inner_text("body")
    page.click("#troubles >> text=1 task failed")
    page.wait_for_selector(".chip[aria-current] >> text=failed")
    assert sorted(task_rows(page)) == [("failed", "order/9/ship"), ("failed", "test/py3.13")]
    page.click(".tasks >> text=test/py3.13")
    page.wait_for_selector("text=History")
    assert "Error of attempt 1 exit 1 FAILED test_clock.py::test_leap_year" in shown(page)
    assert 'Input { "python": "3.13" }' in shown(page)


def test_a_task_has_a_link_that_shows_all_about_it(look):
    ada, eve, grace = (f"{name} {key_of(name)[:8]}" for name in ("ada", "eve", "grace"))
    page = look("task=order/9")
    base = re.split("task=", page.url)[0]
    for label, expected in {
        "pay/invoice-7": [key_of("ada"), key_of("eve"), "transfer 811", "transfer 812", eve],
        "build/7c63366": [f"any.whl {scenes.WHEEL}", f"Command's SHA-256 {scenes.COMMAND}"],
        "deploy/friday": [f"Approvers {grace} {ada} denied", "Friday"],
        "deploy/production": ["After build/7c63366 done", f"Approvers {grace} {ada} "],
        "order/9": ["Wakes on order/9/ship failed", 'Saved progress { "at": "ship" }', "Steps"],
        "order/9/ship": ["Step of order/9", "Error of attempt 1 no courier"],
        "remind/9": ["Not before 21"],
        "sms/4410": ["resolved by hand", "the carrier's log has it"],
    }.items():
        page.goto(f"{base}task={quote(label, safe='')}")
        page.wait_for_selector(f"h2 >> text='{label}'")
        assert [each for each in expected if each not in shown(page)] == []


def test_a_long_post_is_found_by_its_last_word_and_read_whole(look):
    page = look()
    page.fill("[aria-label='Search the posts']", "zeppelin")
    page.keyboard.press("Enter")
    page.wait_for_selector("text=/^1 post$|^1–1 of 1$/")  # noqa: RUF001
    page.click("text=Read the whole post")
    assert page.inner_text(".whole p.text") == scenes.LONG_POST
    assert page.inner_text(".whole pre").startswith(f'{{\n  "cents": {2**64 + 1},\n  "items": [\n')
    assert page.inner_text(".whole .file").split()[:3] == ["budget.html", "52", "bytes"]
    with page.expect_download() as download:
        page.click(".whole .file >> text=Download")
    assert download.value.suggested_filename == "budget.html"
    assert Path(download.value.path()).read_bytes() == scenes.BUDGET


def test_a_reply_leads_to_its_post_and_a_post_to_its_page_of_the_thread(look, wall):
    page = look(f"post={wall.marks['reply']}")
    page.click(".whole >> text=reply to")
    page.wait_for_selector(".whole >> text=Shall we ship on Monday?")
    page = look(f"post={wall.marks['reply'] - 1}")
    assert page.inner_text(".post[aria-current] .text") == "Batch 119 is through."


def test_ordinary_text_shows_as_written(look, wall):
    page = look(f"post={wall.marks['ordinary']}")
    assert page.text_content(".whole .text").split("\n") == scenes.ORDINARY


def test_members_have_names_and_scopes(look):
    page = look("view=authors")
    for name, scopes in {"eve": "revoked", "grace": "post"}.items():
        if not look.is_wall:
            page.fill("#members input", name)
        assert f"{name} {scopes} {key_of(name)}" in shown(page)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_reads_well_on_a_phone(look, wall, scheme):
    phone = {"viewport": {"width": 390, "height": 844}, "color_scheme": scheme}
    for view in ("task=build/7c63366", f"post={wall.marks['long']}", "view=tasks"):
        page = look(view, **phone, java_script_enabled=True)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
    assert page.locator("header").bounding_box()["height"] < 844 / 3
    for cell in page.locator(".tasks td").all()[:30]:
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= 390
    assert page.locator(".tasks >> text=resize/hero.png").bounding_box()["height"] < 25
