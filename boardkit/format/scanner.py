"""Finds frames in a text that arrives in any pieces (format, section 1, "Finding frames")."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from boardkit.format.frames import REST_CHARS, START, Frame, parse_frame
from boardkit.limits import CANDIDATE_CHARS, LISTED_FINDINGS_PER_CODE

# About 280 ordinary frames: enough to keep a core busy, and little to hold.
_BATCH_BYTES = 128 * 1024


def batches(text: bytes) -> Iterator[bytes]:
    return (text[start : start + _BATCH_BYTES] for start in range(0, len(text), _BATCH_BYTES))


@dataclass(slots=True)
class Damage:
    """A candidate that is no frame, `count` times in a row from `line` on."""

    text: str
    line: int
    count: int = 1


@dataclass(slots=True)
class Scanner:
    """Its fields are all of its state, so a copy resumes where it stopped."""

    line: int = 1
    #: The bytes of a character that has not all arrived.
    undecoded: bytes = b""
    #: A last candidate that could still become a frame, or what could be the front of a START.
    held: str = ""

    def feed(self, data: bytes) -> list[Frame | Damage]:
        data = self.undecoded + data
        text, used = codecs.utf_8_decode(data, "replace", False)
        self.undecoded = data[used:]

        unsigned, *candidates = (self.held + text).split(START)
        self.line += unsigned.count("\n")
        if not candidates:
            self._hold_front_of_start(unsigned)
            return []
        last = candidates.pop()
        found: list[Frame | Damage] = []
        for rest, run in groupby(candidates):
            self._close(rest, len(list(run)), found)

        # Only a new "]" can have finished a frame. A START that straddles the limit ends it sooner.
        complete = "]" in text and parse_frame(last) is not None
        if complete or len(last) >= REST_CHARS + len(START):
            self._close(last, 1, found)
            self._hold_front_of_start(last)
        else:
            self.held = START + last
        return found

    def unfinished(self) -> Damage | None:
        """The last candidate, which is damaged if the text ends here."""
        if not self.held.startswith(START):
            return None
        return Damage(self.held[:CANDIDATE_CHARS], self.line)

    def _close(self, rest: str, count: int, found: list[Frame | Damage]) -> None:
        breaks = rest.count("\n")
        while count:
            frame = parse_frame(rest, self.line)
            # Copies of damage differ only in their lines, and a flood would not be listed anyway.
            alike = frame is None and (not breaks or count > LISTED_FINDINGS_PER_CODE)
            taken = count if alike else 1
            found.append(frame or Damage(START + rest[:REST_CHARS], self.line, taken))
            self.line += breaks * taken
            count -= taken

    def _hold_front_of_start(self, text: str) -> None:
        self.held = next((START[:n] for n in (3, 2, 1) if text.endswith(START[:n])), "")
