"""One signed line (format, section 1).

[bk1 KIND NAME PIECE |bk1 id=UUID part=I/N at=TIME board=BOARD seen=SIZE:ROOT key=KEY sig=SIG]
"""

import re
from dataclasses import dataclass
from datetime import datetime
from sys import intern

from boardkit.format.merkle import leaf_hash
from boardkit.format.times import to_ms
from boardkit.limits import CANDIDATE_CHARS

START = "[bk1"
TRAILER = "|bk1"
NO_BOARD = "0" * 32
#: The most that a candidate holds after its START.
REST_CHARS = CANDIDATE_CHARS - len(START)

KIND = re.compile(r"[a-z][a-z0-9-]{0,31}")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,31}")
UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
BOARD_ID = re.compile(r"[0-9a-f]{32}")
KEY = re.compile(r"[0-9a-f]{64}")

_COUNT = "[1-9][0-9]{0,4}"
_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]\.[0-9]{3}Z"
TIME = re.compile(_TIME)
_OPENING = re.compile(f" ({KIND.pattern}) ({NAME.pattern}) ")
# The tab never matches, as white space is replaced first. With it in the set, `re` looks
# characters up in a table, which on random digits is much faster than comparing ranges.
_HEX = r"[0-9a-f\t]"
_CLOSING = re.compile(
    rf" \|bk1 id=({UUID.pattern}) part=({_COUNT})/({_COUNT}) at=({_TIME})"
    rf" board=({_HEX}{{32}}) seen=(0|[1-9][0-9]{{0,14}}):({_HEX}{{64}})"
    rf" key=({_HEX}{{64}}) sig=({_HEX}{{128}})\]"
)
SIGNATURE_CHARS = len(" sig=") + 128 + len("]")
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
    def size_bytes(self) -> int:
        return len(self.message) + SIGNATURE_CHARS

    @property
    def text(self) -> str:
        return f"{self.message.decode()} sig={self.signature}]"


def parse_frame(rest: str, line: int = 1) -> Frame | None:
    """The frame that a candidate begins with, if any. `rest` is the candidate after its START."""
    rest = rest[:REST_CHARS].rstrip("\r\n")
    # Replacing white space costs more than parsing, and few frames need it.
    if "\n" in rest or "\r" in rest or "\t" in rest or "\xa0" in rest or "  " in rest:
        rest = _WHITE_SPACE.sub(" ", rest) if TRAILER in rest else ""
    opening = _OPENING.match(rest)
    if opening is None:
        return None
    piece_start, piece_end = opening.end(), rest.find(TRAILER) - 1
    closing = _CLOSING.match(rest, piece_end)
    if closing is None or piece_end <= piece_start:
        return None
    uuid, i, n, at, board, size, root, key, signature = closing.groups()
    try:
        at_ms = to_ms(datetime.fromisoformat(at))
    except ValueError:
        return None
    part, parts = (1, 1) if i == n == "1" else (int(i), int(n))
    if at_ms < 0 or part > parts:
        return None
    message = (START + rest[: closing.end() - SIGNATURE_CHARS]).encode()
    return Frame(
        opening[1],
        opening[2],
        rest[piece_start:piece_end],
        uuid,
        part,
        parts,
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
