"""The checker page against `boardkit verify`, on one board: checker_page.py [FRAMES]"""

import shutil
import sys
import tempfile
from pathlib import Path

from measuring import at_least, measure, print_table
from sample_boards import TOOLS, board_file, swarm

from boardkit.views.html.checker import checker_page
from pages.browsing import ChromiumTab, FirefoxTab, chromium, firefox

# From the choice of the file until the verdict and the viewer are drawn.
WATCH = """() => { window.watched = new Promise((resolve) => addEventListener("change", () => {
  const began = performance.now();
  let [last, longest] = [began, 0];
  const timer = setInterval(() => {
    [longest, last] = [Math.max(longest, performance.now() - last), performance.now()];
    const verdict = document.querySelector("#verdict h1")?.textContent;
    if (!verdict) return;
    clearInterval(timer);
    resolve({verdict, seconds: (last - began) / 1000, pause: longest / 1000});
  }, 20);
}, true)); }"""
# Selenium gives up on any one call after two minutes.
WAIT = "() => Promise.race([watched, new Promise((resolve) => setTimeout(resolve, 10_000))])"


def page_row(name, tab, page, board, frames, command_seconds):
    tab.open(page.as_uri())
    tab.run(WATCH)
    tab.choose("#file", board.resolve())
    while not (watched := tab.run(WAIT)):
        pass
    assert watched["verdict"] == "OK", watched
    ratio = command_seconds / watched["seconds"]
    rate = f"{frames / watched['seconds']:,.0f}"
    return *at_least(name, rate, ratio, 0.25), f"{watched['pause']:.2f} s"


def rows(frames, folder):
    board, page = board_file(swarm, frames), folder / "verify.html"
    page.write_text(checker_page(), encoding="utf-8")
    command = measure(sys.executable, "-m", "boardkit_cli", "verify", board)
    assert command.exit_code == 0, command.output
    yield "boardkit verify", f"{frames / command.seconds:,.0f}", "1", "", "", ""
    given = (page, board, frames, command.seconds)
    with chromium(shutil.which("chromium")) as browser:
        yield page_row("Chromium", ChromiumTab(browser.new_page(), folder), *given)
    with firefox(shutil.which("firefox-esr"), str(TOOLS / "bin/geckodriver"), folder) as driver:
        yield page_row("Firefox", FirefoxTab(driver, folder), *given)


if __name__ == "__main__":
    heading = ["Reader", "Frames a second", "Ratio", "Target", "", "Longest pause"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(heading, rows(int(sys.argv[1]) if sys.argv[1:] else 100_000, Path(folder)))
