import io

import pytest

from boardkit.views.html.report import render
from pages.browsing import ChromiumTab, FirefoxTab, chromium, firefox
from pages.publishing import publish
from support.cli import boardkit
from support.pages import full_report
from support.programs import program


# Playwright keeps an event loop running on this thread, which other modules' tests must not meet.
@pytest.fixture(scope="module")
def browser():
    with chromium(program("chromium")) as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox_tab(tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    with firefox(program("firefox-esr"), program("geckodriver"), downloads) as driver:
        yield FirefoxTab(driver, downloads)


@pytest.fixture(params=[pytest.param(b, marks=pytest.mark.slow) for b in ("chromium", "firefox")])
def tab(request, tmp_path):
    """A tab of each browser in turn."""
    if request.param == "firefox":
        yield request.getfixturevalue("firefox_tab")
        return
    with request.getfixturevalue("browser").new_context() as context:
        yield ChromiumTab(context.new_page(), tmp_path)


@pytest.fixture(scope="session")
def checker_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("checker") / "verify.html"
    boardkit("page", "--output", path)
    return path


def _is_expected(request):
    return request.is_navigation_request() or request.url.startswith("blob:")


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
        page.on("request", lambda asked: _is_expected(asked) or trouble.append(asked))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not trouble


@pytest.fixture(scope="module")
def published(wall, shared_server, tmp_path_factory):
    """The module's `wall` as a file, as a report and on a server."""
    folder = tmp_path_factory.mktemp("views")
    (folder / "board.txt").write_bytes(wall.data)
    report = full_report(io.BytesIO(wall.data))
    (folder / "report.html").write_text(render(report), encoding="utf-8")
    url = f"{shared_server.url}/b/views/{folder.name}"
    publish(url, wall)
    return folder, url


@pytest.fixture(params=["report", "checker", "wall"])
def look(request, visit, published, checker_file):
    """Opens a view by its own link. The wall gets no JavaScript."""
    folder, url = published

    def look(view="", **options):
        if request.param == "wall":
            return visit(f"{url}?{view}", **{"java_script_enabled": False} | options)
        if request.param == "report":
            return visit(f"{(folder / 'report.html').as_uri()}#{view}", **options)
        page = visit(f"{checker_file.as_uri()}#{view}", **options)
        page.set_input_files("#file", folder / "board.txt")
        page.wait_for_selector("#verdict")
        return page

    look.is_wall = request.param == "wall"
    return look
