"""Offsets: a position in a board's text, and a checksum of all the text before it.

The checksum catches accidents, such as a reader that returns to a restored backup. It is no
defence against an operator, which is the signed log's job.
"""

import re
import zlib
from typing import NamedTuple

_SPELLING = re.compile(r"([0-9]{16})_([0-9a-f]{8})")


class Offset(NamedTuple):
    position: int
    checksum: int

    def __str__(self) -> str:
        return f"{self.position:016d}_{self.checksum:08x}"

    def after(self, body: bytes) -> "Offset":
        return Offset(self.position + len(body), zlib.crc32(body, self.checksum))


START = Offset(0, 0)


def parse_offset(text: str) -> Offset | None:
    if text == "-1":
        return START
    match = _SPELLING.fullmatch(text)
    return Offset(int(match[1]), int(match[2], 16)) if match else None
