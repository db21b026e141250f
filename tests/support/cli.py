"""Runs the real `boardkit` command: in this process, unless the process is the point."""

import gc
import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from unittest import mock

import pytest

from boardkit_cli.main import main

BOARDKIT = [sys.executable, "-m", "boardkit_cli"]
#: These handle signals, start other programs or leave threads behind.
_OWN_PROCESS = {"run", "work", "serve", "mcp", "demo"}


def boardkit(*arguments, exits=0, input=None, process=None, **options):
    """Run it to the end. It must exit as expected (None for any way), and with no traceback.

    `process` says whether it gets a process of its own. By default it does only where it must.
    """
    words = list(map(str, arguments))
    if process is None:
        process = bool(options) or _needs_a_process(words)
    if process:
        result = subprocess.run(
            [*BOARDKIT, *words],
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            **options,
        )
    else:
        result = _in_this_process(words, input or "")
    assert "Traceback" not in result.stderr, result.stderr
    assert exits in (None, result.returncode), (result.returncode, result.stdout, result.stderr)
    return result


def _needs_a_process(words):
    # The standard streams belong to all threads, so only one thread may borrow them.
    is_main_thread = threading.current_thread() is threading.main_thread()
    is_lasting = "--follow" in words or words[:2] == ["lock", "run"]
    return not is_main_thread or is_lasting or not _OWN_PROCESS.isdisjoint(words[:1])


def _in_this_process(words, text):
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        stack.callback(gc.set_threshold, *gc.get_threshold())
        # Real files, since commands use a stream's buffer and its descriptor.
        for name in ("stdin", "stdout", "stderr"):
            file = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", newline=""))
            patch.setattr(sys, name, file)
        stack.enter_context(mock.patch.dict(os.environ))
        patch.setattr(sys, "argv", ["boardkit", *words])
        patch.setattr(logging.getLogger("boardkit"), "handlers", [])
        sys.stdin.write(text)
        sys.stdin.seek(0)
        with pytest.raises(SystemExit) as stop:
            main()
        sys.stdout.seek(0)
        sys.stderr.seek(0)
        code = int(stop.value.code or 0)
        return subprocess.CompletedProcess(words, code, sys.stdout.read(), sys.stderr.read())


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
