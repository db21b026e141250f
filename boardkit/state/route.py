"""A board's way from place to place (format, section 9), and the guards that it names (8)."""

import re
from dataclasses import dataclass, field
from typing import TypeGuard

from boardkit.format.bodies import Body, MalformedBody, parse_body
from boardkit.format.frames import BOARD_ID, KEY, UUID, Frame
from boardkit.limits import GUARDS
from boardkit.state.entries import Entry
from boardkit.state.members import Scopes

#: An address inside a board. The groups are its location, and the id that it pins.
ADDRESS = re.compile(
    r"((?:[A-Za-z][A-Za-z0-9+.-]*://|/|[A-Za-z]:[\\/]|\\\\)(?:(?!#kind=|#board=).)*)"
    r"(?:#kind=[a-z0-9-]+)?(?:#board=([0-9a-f]{32}))?"
)


@dataclass(slots=True)
class Relocation:
    """A `move` that took effect."""

    index: int
    to: str
    #: The marker's hash, in hex.
    marker: str
    #: Where the entry ends in the text: the line and the signature of its last frame.
    line: int
    signature: str
    #: Whether the marker was found in the rest of the same text, and not at `to`.
    on_the_copys_word: bool = False


@dataclass(slots=True)
class Route:
    """Where a reader is. Unlike its other state, this is not a function of the log alone."""

    moves: list[Relocation] = field(default_factory=list)
    #: The address of the place that is being read, and of the one that opened the board.
    #: None stands for the address that the user gave.
    at: str | None = None
    first: str | None = None
    #: The number of that place's first line.
    first_line: int = 1
    #: Between a move and its marker, all text is skipped. Only some of it may hold the marker.
    is_skipping: bool = False
    is_looking: bool = False
    has_left: bool = False
    #: The `from` of a marker that is the text's first frame; and the hashes of all such markers.
    back_to: str | None = None
    must_pass: list[str] = field(default_factory=list)
    has_frames: bool = False

    def take_move(self, entry: Entry, frame: Frame, scopes: Scopes, is_copy: bool) -> bool:
        """Returns whether it takes effect."""
        to, marker = entry.body.get("to"), entry.body.get("marker")
        if not (isinstance(to, str) and isinstance(marker, str) and KEY.fullmatch(marker)):
            return False
        if "admin" not in scopes or not entry.agrees:
            return False
        if self.moves and entry.seen <= self.moves[-1].index:
            return False
        self.moves.append(Relocation(entry.index, to, marker, frame.line, frame.signature))
        self.is_skipping, self.is_looking, self.has_left = True, is_copy, False
        return True

    def pass_over(self, frame: Frame) -> None:
        if self.is_looking and frame.hash.hex() == self.moves[-1].marker:
            self.is_skipping = self.is_looking = False
            self.moves[-1].on_the_copys_word = not self.has_left

    def take_first(self, frame: Frame, pinned: str | None) -> None:
        self.has_frames = True
        if (origin := origin_in_marker(frame)) is not None and pinned in (None, frame.board):
            self.back_to, self.is_skipping = origin, True
            self.must_pass.append(frame.hash.hex())


def origin_in_marker(frame: Frame) -> str | None:
    """The old place's address, if the frame is a marker."""
    if frame.kind != "arrive" or frame.parts != 1:
        return None
    try:
        origin = parse_body(frame.kind, frame.piece)[0].get("from")
    except MalformedBody:
        return None
    return origin if isinstance(origin, str) else None


def is_quorum(number: object, guards: int) -> TypeGuard[int]:
    return type(number) is int and guards / 2 < number <= guards


def guards_in(opening: Body) -> tuple[tuple[str, ...], int]:
    """The guards and the quorum. If they are of the wrong form, it is one that cannot be met."""
    guards, quorum = opening.get("guards"), opening.get("quorum")
    if guards is None:
        return (), 0
    if isinstance(guards, list) and is_quorum(quorum, len(guards)):
        found = [ADDRESS.fullmatch(each) if isinstance(each, str) else None for each in guards]
        if len({each[2] for each in found if each and each[2]}) == len(guards) <= GUARDS:
            return tuple(guards), quorum
    return (), 1


def is_start(entry: Entry, scopes: Scopes) -> bool:
    """Whether an entry of the kind `start` counts as one."""
    board, task, claim = (entry.body.get(name) for name in ("board", "task", "claim"))
    has_fields = isinstance(board, str) and isinstance(task, str) and isinstance(claim, str)
    return (
        has_fields
        and "work" in scopes
        and bool(BOARD_ID.fullmatch(str(board)) and UUID.fullmatch(str(claim)))
    )
