"""Runs the real `boardkit` command, in a process of its own."""

import json
import subprocess
import sys
import time

BOARDKIT = [sys.executable, "-m", "boardkit_cli"]


def boardkit(*arguments, exits=0, input=None, **options):
    """Run it to the end. It must exit as expected (None for any way), and with no traceback."""
    result = subprocess.run(
        [*BOARDKIT, *map(str, arguments)],
        input=input or "",
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        **options,
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert exits in (None, result.returncode), (result.returncode, result.stdout, result.stderr)
    return result


def boardkit_json(*arguments, **options):
    return json.loads(boardkit(*arguments, "--format", "json", **options).stdout)


def start_boardkit(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen([*BOARDKIT, *map(str, arguments)], text=True, **pipes | options)


def eventually(condition, seconds=60):
    """Wait for something that another process does. The limit only ends a test that has failed."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return value
