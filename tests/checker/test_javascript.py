"""Runs the JavaScript reader's own tests, on Node's test runner."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("node") and not os.environ.get("CI"), reason="needs node")
@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*.test.js")), ids=lambda p: p.name
)
@pytest.mark.slow
def test_on_node(path):
    ran = subprocess.run(
        ["node", "--test-reporter=tap", path], capture_output=True, encoding="utf-8"
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    if "# SKIP " in ran.stdout:
        pytest.skip(ran.stdout.partition("# SKIP ")[2].splitlines()[0])
