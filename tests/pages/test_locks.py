"""The report and the checker keep locks out of the work, and still show their entries."""

import pytest

from checker.locking import LOCK_NEEDS
from support.walls import Wall

pytestmark = pytest.mark.parametrize("look", ["report", "checker"], indirect=True)
LOCK = "lock:1:deploy"


@pytest.fixture(scope="module")
def wall():
    wall = Wall()
    for label in (LOCK, "lock:1:abused"):
        wall.task("ada", label, safety="idempotent", needs=LOCK_NEEDS)
    wall.done("bo", "lock:1:abused")
    wall.task("ada", "later", after=[LOCK])
    wall.release("bo", LOCK, wall.claim("bo", LOCK))
    wall.claim("cy", LOCK, attempt=2)
    return wall


def test_a_lock_is_not_listed_but_its_links_lead_to_its_history(look):
    page = look()
    assert page.locator(".tasks a").all_inner_texts() == ["lock:1:abused", "later"]
    assert page.inner_text("#tiles [href='#tasks'] b") == "2"
    assert page.inner_text("#troubles b") == "1 task needs a person:"
    assert "missing" not in page.inner_text("#tasks")

    page.press("#lanes", "End")
    assert page.inner_text("#readout p") == f"claim won · lock {LOCK}"
    page.press("#lanes", "Enter")
    assert page.inner_text("#detail h2 .badge") == "lock"
    assert page.locator(".kind b").all_inner_texts() == ["task", "claim", "release", "claim"]

    page.go_back()
    page.click(".tasks >> text='later'")
    assert page.inner_text(f"#detail .facts p:has(a:has-text('{LOCK}')) .badge") == "lock"
