"""A git board's address. Only what passes here reaches git, and no part of it can be an option."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from boardkit.boards.git.program import ask_users_git
from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted

DEFAULT_BRANCH = "boardkit"
_WORD = r"[A-Za-z0-9_][A-Za-z0-9._+-]*"
_HOST = rf"(?:{_WORD}|\[[0-9a-fA-F:.]+\])"
_PATH = r"[^\x00-\x20\x7f?#]"
_URL = re.compile(
    rf"(?P<web>https?://)(?P<secret>[^/@\s]+@)?{_HOST}(?::[0-9]+)?(?P<path>/{_PATH}*)"
    rf"|ssh://(?:{_WORD}@)?{_HOST}(?::[0-9]+)?/{_PATH}+"
    # As `git@host:team/repo.git`, where the path starts from the user's home folder.
    rf"|ssh://(?P<scp>(?:{_WORD}@)?{_HOST}:(?![0-9]+/)[A-Za-z0-9_~.]{_PATH}*)"
    r"|file://(?P<file>/[^\x00-\x1f\x7f]+)"
)
_AUTHORITY = re.compile(r"ssh://(?:[^/@:]+@)?[^/@]*|\w+://[^/]*")
_NAME = re.compile(rf"(?!.*(?:\.\.|\.(?:lock)?(?:/|$))){_WORD}(?:/{_WORD})*")


class Place(NamedTuple):
    #: As git takes it; and without any password, as an address has it.
    url: str
    public: str
    branch: str


def git_location(text: str, folder: Path | None) -> str:
    """With its branch spelled out, so that it is the same for every spelling."""
    if text.startswith("git:"):
        name, has_branch, branch = text.removeprefix("git:").partition("@")
        text = f"git+{_url_of_remote(name, folder)}@{branch if has_branch else DEFAULT_BRANCH}"
    place = place_of(text)
    has_secret = place.url.startswith("http")
    return f"git+{place.url if has_secret else place.public}@{place.branch}"


def place_of(location: str) -> Place:
    url, branch = location.removeprefix("git+"), DEFAULT_BRANCH
    start = authority.end() if (authority := _AUTHORITY.match(url)) else len(url)
    if "@" in url[start:]:
        url, _, branch = url.rpartition("@")
    if not _NAME.fullmatch(branch):
        raise InvalidInput(
            f"{quoted(branch)} cannot be a board's branch",
            "Use letters, digits, dots, dashes and slashes, and begin with a letter or digit.",
        )
    if not (found := _URL.fullmatch(url := url.rstrip("/"))):
        raise InvalidInput(
            "that is not the address of a git repository",
            "Use git+https://HOST/PATH, git+ssh://USER@HOST/PATH, git+file:///PATH or git:REMOTE.",
        )
    if found["file"]:
        url = Path(os.path.realpath(unquote(found["file"]))).as_uri()
    return Place(found["scp"] or url, without_secret(url), branch)


def refuse_one_that_was_sent(location: str, project: Path) -> None:
    """A pull request can bring a whole bare repository, and git would run its hooks."""
    if (url := place_of(location).url).startswith("file:"):
        path = Path(unquote(url.removeprefix("file://")))
        if any(e == project.resolve() or (e / ".git").exists() for e in (path, *path.parents)):
            raise InvalidInput(
                "boardkit.toml cannot name a repository that lies in a working tree",
                "Add it as a remote, and write git:REMOTE.",
            )


def without_secret(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def _url_of_remote(name: str, folder: Path | None) -> str:
    """Where `git push` goes. Any password stays in the repository's settings."""
    if not _NAME.fullmatch(name):
        raise InvalidInput(f"{quoted(name)} is not the name of a remote", "Write git:origin.")
    url = ask_users_git(folder, "remote", "get-url", "--push", "--", name).rstrip("\n")
    if not url:
        raise InvalidInput(
            f"there is no git repository here with a remote {quoted(name)}",
            "`git remote -v` lists them.",
        )
    if re.match(r"\w+::|(?!https?:|ssh:|file:)[\w+]+://", url):
        raise InvalidInput(f"the remote {quoted(name)} is not reached by https, ssh or a path")
    if "://" in url:
        return without_secret(url)
    if scp := re.fullmatch(r"([^/]{2,}?):(?!:)(.*)", url):
        is_absolute = re.match(r"/|[0-9]+/", scp[2])
        return f"ssh://{scp[1]}/{scp[2].lstrip('/')}" if is_absolute else f"ssh://{url}"
    top = ask_users_git(folder, "rev-parse", "--show-toplevel").rstrip("\n") or folder or ""
    return f"file://{quote(Path(top, os.path.expanduser(url)).absolute().as_posix())}"
