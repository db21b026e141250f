"""Pick the adapter for an address. Each is imported only when it is chosen."""

import os
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from boardkit.boards.address import Address, origin_of, parse_address
from boardkit.boards.github import github_site
from boardkit.boards.tokens import Tokens, bound_token, general_token, is_token_host
from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line, quoted
from boardkit.limits import DURATION_SECONDS
from boardkit.sync.adapter import Board
from boardkit.sync.read.places import Places

ENTRY_POINTS = "boardkit.adapters"
KINDS = ("bboard", "streams", "github", "gitea", "ntfy", "s3", "text")
_BY_HOST = {
    "bboard.ai": "bboard",
    "codeberg.org": "gitea",
    "gitea.com": "gitea",
    "ntfy.sh": "ntfy",
}


@dataclass(frozen=True, slots=True)
class BoardOptions:
    #: Overrides the kind of board that the address suggests.
    kind: str | None = None
    #: An empty one keeps BOARDKIT_TOKEN away from this board.
    token: Tokens = None
    #: The text lists its frames newest first.
    reverse: bool = False
    #: The user named a board on another origin, so this one gets only tokens that name it.
    foreign: bool = False
    #: Replaces the settle time. For a board that another `is_named` in, only if it has one.
    settle: float | None = None
    is_named: bool = False
    #: A board chose this one's kind, so the variables for that kind's token are not for it.
    other_kind: bool = False


def options_for(
    other: Address, first: str, options: BoardOptions, first_kind: str | None = None
) -> BoardOptions:
    """The options for a guard, a new place or any other board that comes with the first one.

    `first` is the location that the user gave with `options`. A token goes only to the origin
    that it was given for, and neither a kind nor an order carries over.
    """
    if not other.is_url or (origin_of(other.location) == origin_of(first) and not options.foreign):
        kind = "gitea" if other.kind == "forgejo" else other.kind
        other_kind = options.other_kind or kind not in (None, first_kind)
        return BoardOptions(
            token=options.token, settle=options.settle, is_named=True, other_kind=other_kind
        )
    given = None if isinstance(options.token, str) else options.token
    token = given or _token(other.location, BoardOptions(token=given, foreign=True))
    return BoardOptions(token=token or "", foreign=True, settle=options.settle, is_named=True)


def options_at(address: Address, options: BoardOptions) -> BoardOptions:
    """An address from a file gets only a token that was bound to its origin."""
    if address.file is None:
        return options
    is_loose = isinstance(options.token, str) and not is_token_host(address.location)
    return replace(options, token="" if is_loose else options.token, foreign=True)


def places_of(home: Board, options: BoardOptions, *, home_is_copy: bool = False) -> Places:
    def reach(address: str) -> Board:
        other = parse_address(address)
        if other.location == home.address:
            return home
        return open_board(other, options_for(other, home.address, options, home.kind))

    return Places(home, reach, home_is_copy=home_is_copy)


def open_board(address: Address | Board, options: BoardOptions) -> Board:
    board = address if isinstance(address, Board) else _adapter(address, options)
    if options.settle is not None and not 0 <= options.settle <= DURATION_SECONDS:
        raise InvalidInput("the settle time must be a number of seconds, from 0 up")
    if options.settle is not None and (board.settle or not options.is_named):
        board.settle = options.settle
    return board


def _adapter(address: Address, options: BoardOptions) -> Board:
    url, kind = address.location, options.kind or address.kind
    if not address.is_url:
        if kind not in (None, "text", "file"):
            raise InvalidInput(f"a board of kind {quoted(str(kind))} needs an http(s) URL")
        from boardkit.boards.file import FileBoard

        return FileBoard(url, options.reverse)
    if url.startswith("git+"):
        if kind not in (None, "git") or options.reverse:
            raise InvalidInput(
                "a git board has its own kind and order", "Omit --kind and --reverse."
            )
        from boardkit.boards.git.board import GitBoard

        return GitBoard(url, options.foreign)
    if url.startswith("s3://") or kind == "s3":
        return _in_s3(url, kind, options)
    from boardkit.boards.web import WebBoard

    board = _on_the_web(url, kind, options)
    is_held_back = options.foreign or "BOARDKIT_TOKEN_HOST" in os.environ
    if isinstance(board, WebBoard) and is_held_back and not board.has_token:
        board.token_advice = f"If it needs a token, add {origin_of(url)}=TOKEN to BOARDKIT_TOKENS."
    return board


def _in_s3(url: str, kind: str | None, options: BoardOptions) -> Board:
    if kind not in (None, "s3") or options.reverse:
        raise InvalidInput(
            "an s3:// board has its own kind and order", "Omit --kind and --reverse."
        )
    from boardkit.boards.s3.board import S3Board

    return S3Board(url)


def _on_the_web(url: str, kind: str | None, options: BoardOptions) -> Board:
    kind = kind or _kind_of(url) or ("text" if options.reverse else "streams")
    if kind == "text":
        from boardkit.boards.page import TextBoard

        return TextBoard(url, _token(url, options), options.reverse)
    if kind.lower().endswith(".toml"):
        from boardkit.boards.custom.board import DescribedBoard
        from boardkit.boards.custom.schema import load_description

        return DescribedBoard(url, load_description(kind), _token(url, options), options.reverse)
    board = _service(kind, url, options)
    if options.reverse:
        raise InvalidInput(f"a {kind} board has its own order", "Omit --reverse.")
    return board


def _kind_of(url: str) -> str | None:
    host = (urlsplit(url).hostname or "").rstrip(".").removeprefix("www.")
    kind = "github" if github_site(url) else _BY_HOST.get(host)
    if kind in ("github", "gitea"):
        from boardkit.boards.issues import is_issue

        # Any other page there, such as a raw file, may hold a saved board.
        return kind if is_issue(url) else "text"
    return kind


def _service(kind: str, url: str, options: BoardOptions) -> Board:
    if kind == "streams":
        from boardkit.boards.streams import StreamsBoard

        return StreamsBoard(url, _token(url, options))
    if kind == "bboard":
        from boardkit.boards.bboard import Bboard

        return Bboard(url)
    if kind == "github":
        from boardkit.boards.issues import GitHubBoard, github_token_names

        # These variables are for one host each, whoever named it.
        return GitHubBoard(url, _token(url, options, own=github_token_names(url)))
    if kind in ("gitea", "forgejo"):
        from boardkit.boards.issues import GiteaBoard

        return GiteaBoard(url, _token(url, options, "GITEA_TOKEN", "FORGEJO_TOKEN"))
    if kind == "ntfy":
        from boardkit.boards.ntfy import NtfyBoard

        return NtfyBoard(url, _token(url, options, "NTFY_TOKEN"))
    return _registered(kind, url, _token(url, options))


def _token(url: str, options: BoardOptions, *of_kind: str, own: tuple[str, ...] = ()) -> str | None:
    given = options.token
    token = (isinstance(given, str) and given) or bound_token(url, given)
    names = own if options.foreign or options.other_kind else own + of_kind
    token = token or next(filter(None, map(os.environ.get, names)), None)
    if token or given is not None:
        return token
    return general_token(url, only_if_bound=options.foreign)


def _registered(kind: str, url: str, token: str | None) -> Board:
    """An adapter from another package."""
    from importlib.metadata import entry_points

    registered = entry_points(group=ENTRY_POINTS)
    if kind not in registered.names:
        raise InvalidInput(
            f"{quoted(kind)} is not a kind of board",
            f"Use {', '.join([*KINDS, *sorted(registered.names)])}, or the path of a .toml file.",
        )
    try:
        make = registered[kind].load()
    except (ImportError, AttributeError) as error:
        raise InvalidInput(
            f"the adapter {quoted(kind)} cannot be loaded: {one_line(str(error))}"
        ) from None
    board = make(url, token)
    if not isinstance(board, Board):
        raise InvalidInput(f"the adapter {quoted(kind)} did not give a boardkit.adapter.Board")
    return board
