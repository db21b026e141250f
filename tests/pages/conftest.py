import pytest

from pages.browsing import chromium
from support.programs import program


# Playwright keeps an event loop running on this thread, which other modules' tests must not meet.
@pytest.fixture(scope="module")
def browser():
    with chromium(program("chromium")) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a URL. The test fails if the page raises, opens a dialog, or asks for anything else."""
    trouble, contexts = [], []

    def open_page(url, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog), dialog.dismiss()))
        page.on("request", lambda asked: asked.is_navigation_request() or trouble.append(asked))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not trouble
