"""What a task's status means for the report, the checker and the wall, in Chromium."""

import re
from urllib.parse import quote

import pytest

from boardkit.state.status import TONES
from pages import scenes
from support.walls import key_of

TROUBLES = [
    ("error", "1 task run twice"),
    ("error", "2 tasks run unclaimed"),
    ("error", "1 task run unapproved"),
    ("error", "1 task in doubt"),
    ("error", "2 tasks failed"),
    ("warning", "1 task done late"),
    ("warning", "1 task lease expired"),
    ("warning", "1 task denied"),
    ("warning", "1 task needs approval"),
    ("warning", "1 task blocked"),
]


@pytest.fixture(scope="module")
def wall():
    return scenes.every_status_wall()


@pytest.fixture
def open_task(look):
    page = look("task=order/9")
    base = page.url.partition("task=")[0]

    def open_task(label):
        page.goto(f"{base}task={quote(label, safe='')}")
        page.wait_for_selector(f"h2 >> text='{label}'")
        return page

    return open_task


def words(locator):
    return [" ".join(text.split()) for text in locator.all_inner_texts()]


def blocks(page, heading):
    """The text under each heading that begins so."""
    headings = page.locator("h3:visible", has_text=re.compile(f"^{heading}"))
    return dict(zip(words(headings), words(headings.locator("+ .card")), strict=True))


def history(page):
    return words(page.locator("h3:text-is('History') + * .kind"))


def test_every_status_is_counted_and_the_longest_fits_its_column(look):
    page = look("view=tasks")
    assert [chip.split(" ", 1)[1] for chip in words(page.locator(".chip"))] == ["all", *TONES]
    cell = page.locator(".tasks td:first-child", has_text=max(TONES, key=len))
    assert cell.evaluate("(cell) => cell.scrollWidth <= cell.clientWidth")


def test_a_receipt_that_took_no_effect_ran_anyway(open_task):
    before = ["task", "claim", "claim no effect", "resolve"]
    assert history(open_task("late/done")) == [*before, "done ran anyway"]
    assert history(open_task("late/fail")) == [*before, "fail ran anyway"]
    assert history(open_task("mail/welcome")) == ["task", "done ran anyway"]


def test_a_late_done_gives_the_result(open_task):
    for label, status in {"late/done": "done late", "late/resolved": "resolved by hand"}.items():
        page = open_task(label)
        assert page.inner_text("h2 .badge") == status
        assert blocks(page, "Result") == {"Result": "parcel 77"}
    assert blocks(open_task("pay/invoice-7"), "Result") == {"Result": "transfer 811"}


def test_an_error_belongs_to_its_attempt(open_task):
    for label, own in {
        "retry/queued": {"Error of attempt 1": "the first error"},
        "retry/failed": {"Error of attempt 2": "the second error"},
        "retry/running": {},
        "retry/requeued": {},
    }.items():
        page = open_task(label)
        assert blocks(page, "Error") == own, label
        assert "the first error" in blocks(page, "History")["History"]
    assert blocks(open_task("late/fail"), "Error") == {}


def test_a_finding_leads_to_the_runs_of_a_label_that_nobody_added(look):
    page = look("view=findings")
    page.click("#findings a[href$='added'], .wall .finding a[href$='added']")
    page.wait_for_selector("h2 >> text='never/added'")
    assert page.inner_text("h2 .badge") == "run unclaimed"
    assert words(page.locator("main .facts:visible"))[0].startswith("State missing, attempt 0")
    assert history(page) == ["done ran anyway"]
    assert "sent all the same" in blocks(page, "History")["History"]
    assert blocks(page, "Result") == {}


@pytest.mark.parametrize("look", ["report", "checker"], indirect=True)
def test_a_label_with_no_task_and_no_receipt_still_shows_its_entries(look):
    page = look()
    page.click("#findings a[href$='run']")
    page.wait_for_selector("h2 >> text='never/run'")
    assert history(page) == ["claim no effect"]
    assert look("task=never/named").inner_text("#detail h2") == "This board has no such task"


def test_the_header_counts_the_tasks_that_need_a_person(look):
    page = look()
    everything = " ".join(["12 tasks need a person:", *(text for _, text in TROUBLES)])
    assert words(page.locator("#troubles")) == [everything]
    tones = [badge.get_attribute("class") for badge in page.locator("#troubles a").all()]
    assert tones == [f"badge {tone}" for tone, _ in TROUBLES]
    page.click("#troubles >> text=done late")
    page.wait_for_selector(".chip[aria-current] >> text=done late")
    assert words(page.locator(".tasks a:visible")) == ["late/done"]


def test_the_header_fits_a_phone_with_every_kind_of_trouble(look):
    page = look(viewport={"width": 390, "height": 844})
    assert page.locator("header").bounding_box()["height"] < 844 / 3


def test_a_key_has_one_name_whatever_it_signs(look, open_task, wall):
    carol = f"carol {key_of('cy')[:8]}"
    page = open_task("renamed/work")
    assert page.inner_text(".why") == f"done by carol ({key_of('cy')[:8]})"
    assert words(page.locator(".entry .who"))[1:] == [carol, carol]
    assert words(look(f"post={wall.marks['renamed']}").locator(".whole .who")) == [carol]
    page = look("view=authors")
    if not look.is_wall:
        page.fill("#members input", "carol")
    assert f"carol post, task, work {key_of('cy')} 3" in words(page.locator(".members tr"))
    page = look()
    page.fill("[aria-label='Search the posts']", "carol")
    page.keyboard.press("Enter")
    page.wait_for_selector("text=/^1 post$|^1–1 of 1$/")  # noqa: RUF001
    assert words(page.locator(".post .text")) == ["Call me what you like."]


@pytest.mark.parametrize("look", ["report", "checker"], indirect=True)
def test_the_timeline_has_the_one_name_and_tells_what_ran_anyway(look):
    page = look()
    carol = f"carol {key_of('cy')[:8]}"
    assert carol in page.locator("#lanes .lane title").all_text_contents()
    page.press("#lanes", "End")
    assert f"Signed by {carol}" in page.inner_text("#readout")
    for _ in range(6):
        page.press("#lanes", "ArrowLeft")
    said = "unclaimed execution · ran anyway · task never/added"
    assert page.inner_text("#readout p") == said
