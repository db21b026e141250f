"""A bare repository of our own, with the end of one branch in it. Any doubt, and it goes."""

import os
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from boardkit.boards.git import commits
from boardkit.boards.git.commits import Commit
from boardkit.boards.git.program import Ran, run_git
from boardkit.boards.git.settings import REMOTE, Settings
from boardkit.errors import LimitExceeded, StorageError
from boardkit.limits import LEAST_BYTES_PER_SECOND

# These win over the user's own settings.
_CONFIG = f"""
[core]
bare = true
hooksPath = {os.devnull}
fsync = none
fsmonitor = false
[color]
ui = false
[gc]
auto = 0
[maintenance]
auto = false
[fetch]
unpackLimit = 1
writeCommitGraph = false
prune = false
recurseSubmodules = false
[fastimport]
unpackLimit = 0
[push]
gpgSign = false
followTags = false
negotiate = false
recurseSubmodules = no
pushOption =
"""
_SHA256 = "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"


class Failed(Exception):
    def __init__(self, ran: Ran) -> None:
        self.ran = ran


class Patience:
    """The time for one read or append. No single command may use up that of the retries."""

    def __init__(self, seconds: float, share: float) -> None:
        self._end, self._most = time.monotonic() + seconds, max(1.0, seconds * share)

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    @property
    def for_a_command(self) -> float:
        return min(self.left, self._most)

    def give_back(self, seconds: float) -> None:
        self._end += seconds


def remote_tip(
    settings: Settings, branch: str, patience: Patience, *, lists_all: bool
) -> tuple[str | None, int]:
    """And how many refs were listed. Over HTTP, only listing them all is a single request."""
    words = ["-c", "protocol.version=0", "ls-remote"] if lists_all else ["ls-remote", "--heads"]
    listed = _run(settings, os.devnull, patience, [*words, REMOTE])
    found = re.search(rb"(?m)^(\w+)\trefs/heads/%b$" % re.escape(branch).encode(), listed)
    return found[1].decode() if found else None, listed.count(b"\n")


def _run(
    settings: Settings, repository: str, patience: Patience, words: Sequence[str], **more: Any
) -> bytes:
    variables = settings.variables | {"GIT_DIR": repository}
    folder = settings.folder if os.path.isdir(settings.folder) else None
    ran = run_git(words, patience.for_a_command, folder=folder, variables=variables, **more)
    if ran.status != 0:
        raise Failed(ran)
    return ran.output


class Scratch:
    def __init__(self, settings: Settings, branch: str) -> None:
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="boardkit-git-"))
            weakref.finalize(self, _remove, self._folder, os.getpid())
            for name in ("objects/pack", "refs"):
                (self._folder / name).mkdir(parents=True)
            (self._folder / "HEAD").write_text("ref: refs/heads/none\n")
            (self._folder / "config").write_text(_CONFIG + _SHA256 * settings.is_sha256)
        except OSError as error:
            raise StorageError(f"cannot make a folder for git: {error.strerror}") from None
        self._settings, self._ref = settings, f"refs/heads/{branch}"
        #: The branch's last commit, as of our last fetch or push, and how many of those there were.
        self.tip: Commit | None = None
        self.uses = 0

    def fetch(self, patience: Patience, depth: int | None) -> Commit:
        """So many commits; or with no depth, those since the last fetch."""
        began, before = time.monotonic(), self._size()
        words = ["fetch", "--quiet", "--no-tags", *([f"--depth={depth}"] if depth else [])]
        self._git(
            patience,
            *words,
            REMOTE,
            f"+{self._ref}:refs/tip",
            received=lambda: self._size() - before,
        )
        earned = (self._size() - before) / LEAST_BYTES_PER_SECOND
        patience.give_back(min(earned, time.monotonic() - began))
        [self.tip] = self.read(patience, ["refs/tip"])
        self.uses += 1
        return self.tip

    def ids(self, patience: Patience, tip: Commit, count: int) -> list[str]:
        """Of the last commits, oldest first; or of as many as have been fetched."""
        if count == 1:
            return [tip.id]
        return (
            self._git(patience, "rev-list", f"--max-count={count}", tip.id).decode().split()[::-1]
        )

    def read(self, patience: Patience, ids: list[str]) -> list[Commit]:
        """Or only the first of them, if they are very large."""
        if self.tip and ids == [self.tip.id]:
            return [self.tip]
        try:
            output = self._git(patience, "cat-file", "--batch", given=commits.for_cat_file(ids))
        except LimitExceeded:
            if len(ids) == 1:
                raise
            return self.read(patience, ids[: len(ids) // 4 + 1])
        return list(commits.from_cat_file(len(ids), output))

    def commit(self, patience: Patience, text: bytes) -> Commit:
        """On top of the tip."""
        parent = self.tip
        # Git walks through all the commits of one second, each time that it compares two histories.
        at = max(int(time.time()), parent.time + 1 if parent else 0)
        new = Commit("", parent and parent.id, parent.number + 1 if parent else 1, at, text)
        given = commits.for_fast_import(new)
        made = self._git(patience, "fast-import", "--quiet", "--force", given=given)
        self.uses += 1
        return new._replace(id=made.decode().strip())

    def push(self, patience: Patience, commit: Commit) -> None:
        """It lands only on its parent. A plain push would also undo a rewind, unnoticed."""
        only_there = f"--force-with-lease={self._ref}:{commit.parent or ''}"
        self._git(patience, "push", "--porcelain", only_there, REMOTE, f"{commit.id}:{self._ref}")
        self.tip = commit

    def _git(self, patience: Patience, *words: str, **more: Any) -> bytes:
        return _run(self._settings, str(self._folder), patience, words, **more)

    def _size(self) -> int:
        size = 0
        with suppress(OSError), os.scandir(self._folder / "objects/pack") as packs:
            for each in packs:
                with suppress(FileNotFoundError):  # It has just been given its name.
                    size += each.stat().st_size
        return size


def _remove(folder: Path, pid: int) -> None:
    if os.getpid() == pid:  # A forked child must leave its parent's alone.
        shutil.rmtree(folder, ignore_errors=True)
