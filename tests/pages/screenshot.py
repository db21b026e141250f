"""Remakes docs/report.png from the demo's red wall: python tests/pages/screenshot.py"""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from browsing import chromium

from boardkit.views.html.report import render
from support.pages import full_report

PICTURE = Path(__file__).resolve().parents[2] / "docs" / "report.png"
WIDTH = 1100


def red_wall_report():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        subprocess.run([sys.executable, "-m", "boardkit_cli", "demo"], check=True)
        [wall] = Path().glob("*/red*.txt")
        report = full_report(wall)
    return render(replace(report, source=wall.as_posix()))


if __name__ == "__main__":
    with chromium(shutil.which("chromium")) as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.set_content(red_wall_report())
        lanes = page.locator("#lanes").bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": lanes["y"] + lanes["height"]}
        page.screenshot(path=PICTURE, clip=clip, full_page=True)
