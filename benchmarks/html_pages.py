"""What the report and the wall page cost on a large board: benchmarks/html_pages.py [FRAMES]"""

import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from measuring import MB, print_table
from sample_boards import board_file, swarm

from boardkit.views.html.report import render
from pages.browsing import chromium
from support.pages import full_report
from support.server import Server

PLAIN = {"content-type": "text/plain"}
NEXT_PAINT = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def timed(call):
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def report_rows(board, folder):
    path = folder / "report.html"
    verifying, report = timed(lambda: full_report(board))
    rendering, text = timed(lambda: render(report))
    path.write_text(text, encoding="utf-8")
    yield "report: render / verify", f"{rendering:.1f} s / {verifying:.1f} s"
    sizes = (path.stat().st_size / MB, board.stat().st_size / MB)
    yield "report: file / board", "{:.0f} MB / {:.0f} MB".format(*sizes)
    with chromium(shutil.which("chromium")) as browser:
        page = browser.new_page()
        for step, act in {
            "open": lambda: page.goto(path.as_uri()),
            "zoom": lambda: page.click("#zoom-in"),
            "search": lambda: page.fill("#threads input", "nightly index"),
        }.items():
            seconds, _ = timed(lambda act=act: (act(), page.evaluate(NEXT_PAINT)))
            yield f"report: {step}", f"{seconds:.2f} s"


def look(url):
    with httpx.Client(headers={"accept": "text/html"}, timeout=60) as http:
        while "refresh" in http.get(url).raise_for_status().headers:
            pass


def append_times(http, url, more):
    times = []
    while more(times):
        times.append(1000 * timed(lambda: http.post(url, content="x\n").raise_for_status())[0])
        time.sleep(0.01)
    return f"{statistics.median(times):.1f} / {statistics.quantiles(times, n=100)[-1]:.1f} ms"


def resident_mb(server):
    return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * 4096 / MB


def wall_rows(board, folder):
    with Server(folder / "db", "--cap", 0) as server, httpx.Client(headers=PLAIN) as http:
        url, other = f"{server.url}/b/large", f"{server.url}/b/other"
        for each in (url, other):
            http.put(each).raise_for_status()
        with board.open("rb") as file:
            while lines := file.readlines(500_000):
                http.post(url, content=b"".join(lines)).raise_for_status()
        before = resident_mb(server)
        yield "appends, median / p99: idle", append_times(http, other, lambda t: len(t) < 300)
        with ThreadPoolExecutor(1) as thread:
            first = thread.submit(timed, lambda: look(url))
            yield "  during a first look", append_times(http, other, lambda _: not first.done())
        yield "wall: first look", f"{first.result()[0]:.1f} s"
        yield "wall: next look", f"{timed(lambda: look(url))[0]:.2f} s"
        yield "wall: memory", f"{resident_mb(server) - before:.0f} MB"


if __name__ == "__main__":
    board = board_file(swarm, int(sys.argv[1]) if sys.argv[1:] else 100_000)
    with tempfile.TemporaryDirectory() as folder:
        rows = [*report_rows(board, Path(folder)), *wall_rows(board, Path(folder))]
    print_table(["Measure", "Result"], rows)
