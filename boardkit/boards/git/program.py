"""Run git: with no terminal to prompt on, within a time, and with its failures in plain words."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event, Thread
from typing import NamedTuple

from boardkit.errors import BoardUnreachable, InvalidInput, LimitExceeded
from boardkit.format.inert import one_line
from boardkit.limits import DOCUMENT_BYTES, LEAST_BYTES_PER_SECOND, REPLY_BYTES

_LOOK_SECONDS = 0.1
# For git to remove its lock files, which a remote on this machine would otherwise keep.
_GRACE_SECONDS = 1.0
_LOCAL_SECONDS = 10.0
_KEPT_ERROR_BYTES = 4096


class Ran(NamedTuple):
    #: None if it was stopped for taking too long.
    status: int | None
    output: bytes
    errors: str

    @property
    def cause(self) -> str:
        if self.status is None:
            return "git did not answer in time"
        lines = (
            re.sub(r"^(?:(?:fatal|error|remote): *)+", "", e) for e in self.errors.splitlines()
        )
        said = [each.strip(" .") for each in lines if not _CHATTER.match(each)]
        text = re.sub(r"(://)[^/\s]*@", r"\1", "; ".join(filter(None, dict.fromkeys(said))))
        return one_line(text, 400) or f"git ended with status {self.status}"


_CHATTER = re.compile(r"hint:|To |Please make sure|and the repository exists|failed to push some")


def run_git(
    words: Sequence[str],
    seconds: float,
    *,
    folder: str | Path | None,
    variables: Mapping[str, str] | None = None,
    given: bytes = b"",
    received: Callable[[], int] = lambda: 0,
) -> Ran:
    """`received` gives the bytes that have come so far. They earn more time, as a download's do."""
    if not (program := shutil.which("git")):
        raise InvalidInput("a git board needs the program git, and there is none", "Install git.")
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(given)
        stdin.seek(0)
        # In a session of its own it has no terminal, and all that it starts can be ended with it.
        git = subprocess.Popen(
            [os.path.abspath(program), *words],
            cwd=folder,
            env=variables,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        began, has_ended, status = time.monotonic(), Event(), None
        Thread(target=_tell_of_end, args=(git, has_ended), daemon=True).start()
        try:
            while (
                time.monotonic() - began < seconds + (size := received()) / LEAST_BYTES_PER_SECOND
            ):
                is_over = has_ended.wait(_LOOK_SECONDS)
                printed = max(os.fstat(each.fileno()).st_size for each in (stdout, stderr))
                if printed > REPLY_BYTES or size > DOCUMENT_BYTES:
                    raise LimitExceeded("the git repository holds more than a board may")
                if is_over:
                    status = git.returncode
                    break
        finally:
            if status is None or status < 0:
                _end(git, has_ended)
        stdout.seek(0)
        stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _KEPT_ERROR_BYTES))
        return Ran(status, stdout.read(), stderr.read().decode(errors="replace"))


def _tell_of_end(git: "subprocess.Popen[bytes]", has_ended: Event) -> None:
    """With a timeout, `wait` would poll, and add to the time of each command."""
    git.wait()
    has_ended.set()


def _end(git: "subprocess.Popen[bytes]", has_ended: Event) -> None:
    if sys.platform == "win32":
        git.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(git.pid, signal.SIGTERM)
            if not has_ended.wait(_GRACE_SECONDS):
                os.killpg(git.pid, signal.SIGKILL)


def ask_users_git(folder: Path | None, *words: str) -> str:
    """A question about the user's own repository. The answer is empty if there is none."""
    for _ in range(3):
        ran = run_git(words, _LOCAL_SECONDS, folder=folder)
        if ran.status is not None and ran.status >= 0:
            return "" if ran.status else os.fsdecode(ran.output)
    raise BoardUnreachable(f"cannot read the repository's settings: {ran.cause}")


def staged_paths() -> list[str]:
    """From the top of the repository. A file that was moved is there under both names."""
    words = ("diff", "--cached", "--name-only", "--no-renames", "--no-relative", "-z")
    return list(filter(None, ask_users_git(None, *words).split("\0")))
