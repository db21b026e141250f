"""One signed line (format, section 1).

[bk1 KIND NAME PIECE |bk1 id=UUID part=I/N at=TIME board=BOARD seen=SIZE:ROOT key=KEY sig=SIG]
"""

import re
from dataclasses import dataclass
from datetime import datetime
from sys import intern

from boardkit.core.merkle import leaf_hash
from boardkit.core.times import to_ms
from boardkit.limits import CANDIDATE_CHARS

START = "[bk1"
TRAILER = "|bk1"
NO_BOARD = "0" * 32

KIND = re.compile(r"[a-z][a-z0-9-]{0,31}")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,31}")
UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
BOARD_ID = re.compile(r"[0-9a-f]{32}")
KEY = re.compile(r"[0-9a-f]{64}")

_COUNT = "[1-9][0-9]{0,4}"
_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]\.[0-9]{3}Z"
_OPENING = re.compile(f" ({KIND.pattern}) ({NAME.pattern}) ")
_CLOSING = re.compile(
    rf" \|bk1 id=({UUID.pattern}) part=({_COUNT})/({_COUNT}) at=({_TIME})"
    rf" board=({BOARD_ID.pattern}) seen=(0|[1-9][0-9]{{0,14}}):({KEY.pattern})"
    rf" key=({KEY.pattern}) sig=([0-9a-f]{{128}})\]"
)
_SIGNATURE_CHARS = len(" sig=") + 128 + len("]")
_WHITE_SPACE = re.compile("[\t\n\r \xa0]+")


@dataclass(slots=True)
class Frame:
    """A candidate of the right form. Its signature is still to be checked."""

    kind: str
    name: str
    piece: str
    id: str
    part: int
    parts: int
    at: str
    at_ms: int
    board: str
    seen_size: int
    seen_root: str
    key: str
    signature: str
    message: bytes
    hash: bytes
    line: int

    @property
    def text(self) -> str:
        return f"{self.message.decode()} sig={self.signature}]"


def parse_frame(rest: str, line: int = 1) -> Frame | None:
    """The frame that a candidate begins with, if any. `rest` is the candidate after its START."""
    rest = rest[: CANDIDATE_CHARS - len(START)]
    frame = _parse_tidy(rest, line)
    # Replacing white space costs more than parsing, and few frames need it.
    if frame and frame.piece.isprintable() and "  " not in f" {frame.piece} ":
        return frame
    if TRAILER not in rest:
        return None
    return _parse_tidy(_WHITE_SPACE.sub(" ", rest), line)


def _parse_tidy(rest: str, line: int) -> Frame | None:
    opening = _OPENING.match(rest)
    piece_end = rest.find(TRAILER) - 1
    if opening is None or piece_end <= opening.end():
        return None
    closing = _CLOSING.match(rest, piece_end)
    if closing is None:
        return None
    uuid, part, parts, at, board, size, root, key, signature = closing.groups()
    try:
        at_ms = to_ms(datetime.fromisoformat(at))
    except ValueError:
        return None
    if at_ms < 0 or int(part) > int(parts):
        return None
    message = (START + rest[: closing.end() - _SIGNATURE_CHARS]).encode()
    return Frame(
        opening[1],
        opening[2],
        rest[opening.end() : piece_end],
        uuid,
        int(part),
        int(parts),
        at,
        at_ms,
        board,
        int(size),
        root,
        intern(key),
        signature,
        message,
        leaf_hash(message),
        line,
    )
