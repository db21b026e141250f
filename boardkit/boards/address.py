"""A board's address: a URL or a path, then perhaps `#kind=NAME`, then perhaps `#board=ID`."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from boardkit.errors import InvalidInput
from boardkit.format.frames import BOARD_ID
from boardkit.format.inert import quoted

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_GIT = re.compile(r"git:|git\+\w+://")
_SCP = re.compile(r"git@[\w.-]+:")
_HOST_AND_PORT = re.compile(r"(localhost|[\w.-]+\.\w+):\d+(/|$)|localhost/")
_LONG_HEX = re.compile(r"([0-9a-fA-F]{6})[0-9a-fA-F]{42,}")


@dataclass(frozen=True, slots=True)
class Address:
    #: An http(s), s3 or git+ URL with no fragment, or an absolute path.
    location: str
    pinned: str | None = None
    #: The name of an adapter. It is never the path of a description.
    kind: str | None = None
    #: The boardkit.toml that it came from, which whoever sends a pull request can change.
    file: Path | None = field(default=None, compare=False)
    #: As `git:origin`, which every clone reaches in its own way.
    remote: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        kind = f"#kind={self.kind}" if self.kind else ""
        return self.location + kind + (f"#board={self.pinned}" if self.pinned else "")

    @property
    def is_url(self) -> bool:
        return self.location.startswith(("http://", "https://", "s3://", "git+"))


def parse_address(given: str | os.PathLike[str], pinned: str | None = None) -> Address:
    named = os.environ.get("BOARDKIT_URL")
    if given == "@" and named is None:
        from boardkit.boards.project import nearest_settings, no_project, url_in

        if not (url := (file := nearest_settings()) and url_in(file)):
            raise no_project(file)
        return _parse(url, pinned, file)
    if named is None or given not in ("@", named):
        return _parse(os.fspath(given), pinned, None)
    if named.strip() in ("", "@"):
        raise InvalidInput("BOARDKIT_URL is set, but to no address", "Is a CI variable missing?")
    # `run` gives its command a file's address in this way, which earns that no more trust.
    source = os.environ.get("BOARDKIT_URL_FILE")
    return replace(_parse(named, pinned, None), file=Path(source) if source else None)


def _parse(given: str, pinned: str | None, file: Path | None) -> Address:
    text, marked, fragment = given.strip().partition("#board=")
    pins = {board_id(each) for each in (fragment if marked else None, pinned) if each is not None}
    if len(pins) > 1:
        raise InvalidInput("the address pins one board id, and --board another")
    text, has_kind, kind = text.partition("#kind=")
    if has_kind and not re.fullmatch("[a-z0-9-]+", kind):
        raise InvalidInput(
            f"{quoted(kind)} is not the name of a kind of board", "A description needs --kind."
        )
    if not text or "\0" in text:
        raise InvalidInput("the board's address is empty", "Give a URL or a path.")
    pin, folder = pins.pop() if pins else None, file and file.parent
    if _GIT.match(text):
        from boardkit.boards.git.address import git_location, refuse_one_that_was_sent

        remote = text if text.startswith("git:") else None
        location = git_location(text, folder)
        if folder and not remote:
            refuse_one_that_was_sent(location, folder)
        return Address(location, pin, kind or None, file, remote)
    return Address(_location(text, folder), pin, kind or None, file)


def board_id(given: str) -> str:
    """From the id itself, or from a pinned address."""
    text = given.rpartition("#board=")[2]
    if "#kind=" in text:
        raise InvalidInput("in an address, #kind=NAME comes before #board=ID")
    if not BOARD_ID.fullmatch(text.lower()):
        raise InvalidInput(f"{quoted(text)} is not a board id, which is 32 hex digits")
    return text.lower()


def redact(url: str) -> str:
    """The URL without what may be secret: a password, the query, and a long hex key."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    path = _LONG_HEX.sub(r"\1…", parts.path)
    return f"{parts.scheme}://{host}{path}{'?…' if parts.query else ''}"


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    return f"{parts.scheme}://{host.removesuffix(':443' if parts.scheme == 'https' else ':80')}"


def writes_when_read(url: str) -> bool:
    """Whether it is one of bboard's URLs that write even on a GET, wherever that is hosted."""
    parts = urlsplit(url)
    names = parse_qs(parts.query, keep_blank_values=True).keys()
    path = unquote(parts.path).rstrip("/")
    if "append" in names:
        return "op" in names or _LONG_HEX.search(path) is not None
    return path.endswith("/write") and bool(names & {"content", "op"})


def _location(text: str, folder: Path | None) -> str:
    scheme = match[1].lower() if (match := _SCHEME.match(text)) else None
    if scheme == "file":
        from urllib.request import url2pathname

        return os.path.realpath(url2pathname(urlsplit(text).path))
    if scheme is None:
        if _HOST_AND_PORT.match(text) and not os.path.exists(text):
            raise InvalidInput("the address has no scheme", "Put http:// or https:// in front.")
        if _SCP.match(text) and not os.path.exists(text):
            raise InvalidInput("the address has no scheme", "Put git+ssh:// in front.")
        return os.path.realpath(os.path.join(folder or "", os.path.expanduser(text)))
    if scheme not in ("http", "https", "s3"):
        raise InvalidInput(
            f"a board cannot be at a {scheme}:// address",
            "Use http(s), s3, git+https, git+ssh or a path.",
        )
    try:
        parts = urlsplit(text)
        valid = bool(parts.hostname) and parts.port != 0 and not re.search(r"\s", parts.netloc)
    except ValueError:
        valid = False
    if not valid:
        raise InvalidInput("the board's URL has no valid host and port")
    if parts.fragment.lower().startswith("board") or BOARD_ID.search(parts.fragment):
        raise InvalidInput("a pin is written #board=ID", "As it stands, it would pin nothing.")
    return parts._replace(fragment="").geturl()
