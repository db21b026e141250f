"""Lead a reader from place to place of a board that has moved (format, section 9)."""

from collections.abc import Callable
from typing import NoReturn

from boardkit.errors import BoardMissing, BoardUnreachable, InvalidInput, LimitExceeded
from boardkit.format.scanner import Scanner
from boardkit.limits import MOVES
from boardkit.state.route import ADDRESS, Route
from boardkit.state.state import State
from boardkit.sync.adapter import Board, Page

#: Gives the adapter for an address that a board names. It raises `InvalidInput`.
Reach = Callable[[str], Board]
_FOLLOWED_GIT = ("git+https://", "git+ssh://")


def nowhere(_: str) -> NoReturn:
    raise InvalidInput("no other address can be reached from this board")


def is_path(address: str) -> bool:
    """Whatever is not a URL of a board may name a file, even with `://` in it."""
    return not address.lower().startswith(("http://", "https://", "s3://", "git+"))


def missing_place(missing: BoardMissing) -> BoardMissing:
    """The error to give instead, once it is known that the board has moved."""
    return BoardMissing(
        f"a place of this board, which has moved, is missing: {missing.message}",
        "Bring that place back. If it is an old one, give the URL of the board's archive.",
    )


class Places:
    """The adapters of one board's places. `home` is at the address that the user gave."""

    def __init__(self, home: Board, reach: Reach = nowhere, *, home_is_copy: bool = False) -> None:
        self.home, self._reach, self._home_is_copy = home, reach, home_is_copy
        self._boards: dict[str, Board] = {}
        #: It has given frames that were written in a later place.
        self.is_home_an_archive = False

    def at(self, address: str | None) -> Board:
        if address is None:
            return self.home
        if address not in self._boards:
            self._boards[address] = self._reach(address)
        return self._boards[address]

    def check_named(self, address: str, by: Board) -> None:
        """Raise `InvalidInput` unless a reader may follow this address from that place."""
        if not ADDRESS.fullmatch(address):
            raise InvalidInput("it is neither a URL nor an absolute path")
        if address.lower().startswith("git") and not address.startswith(_FOLLOWED_GIT):
            raise InvalidInput("inside a board, a git address begins git+https:// or git+ssh://")
        if is_path(address) and by.kind != "file":
            raise InvalidInput("only a board in a file may lead to a path on this machine")

    def before_page(self, state: State) -> None:
        board = self.at(state.route.at)
        is_given_copy = self._home_is_copy and board is self.home and board.kind == "file"
        state.is_copy = is_given_copy or board.kind in ("text", "stream")

    def after_page(self, state: State, page: Page) -> bool:
        """Whether the reader goes on at the start of another place. The page then says so."""
        route, here = state.route, self.at(state.route.at)
        if max(len(route.moves), len(route.must_pass)) > MOVES:
            raise LimitExceeded(f"the board has moved more than {MOVES:,} times")
        if route.back_to is not None:
            if route.must_pass.count(route.must_pass[-1]) > 1:
                raise BoardUnreachable(f"{here.shown} leads back to itself, and to no opening")
            self._go(state, route.back_to, "continues a board from", line=1)
            route.first, route.back_to = route.at, None
            route.is_skipping = route.has_frames = False
        elif route.is_skipping and not route.has_left and (page.at_tail or not route.is_looking):
            self._go(state, route.moves[-1].to, "has moved to", line=route.moves[-1].line + 1)
            route.is_looking = route.has_left = True
        else:
            if page.at_tail:
                self._check_end(route, here)
            return False
        page.cursor, page.at_tail, page.whole = None, False, False
        return True

    def _go(self, state: State, address: str, verb: str, line: int) -> None:
        here = self.at(state.route.at)
        try:
            self.check_named(address, here)
            self.at(address)
        except InvalidInput as refusal:
            raise BoardUnreachable(
                f"{here.shown} {verb} an address that cannot be followed: {refusal.message}",
                "Give the address at which the board was opened, or an archive of its old places.",
            ) from None
        state.route.at, state.route.first_line, state.scanner = address, line, Scanner(line)

    def _check_end(self, route: Route, here: Board) -> None:
        if route.is_skipping:
            raise BoardUnreachable(
                f"the board has moved to {here.shown}, and its marker is not there",
                "That place has lost its text, or lags. Try again, or ask the board's admin.",
            )
        if not {move.marker for move in route.moves}.issuperset(route.must_pass):
            raise BoardUnreachable(
                f"{self.home.shown} says that it continues a board, but that board, at"
                f" {here.shown}, has not moved there",
                "Either a move was cut off, or the old place was restored from a backup, and its"
                " tasks could run again. Run `boardkit move` again: it tells which.",
            )
