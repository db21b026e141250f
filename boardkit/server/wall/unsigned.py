"""The text between frames, which the reader passes over and the wall page sets apart."""

import codecs
from dataclasses import dataclass, replace

from boardkit.format.frames import START, TRAILER, parse_frame
from boardkit.format.scanner import Scanner
from boardkit.limits import SHOWN_POST_CHARS


@dataclass(slots=True)
class Passage:
    line: int
    text: str = ""
    left_out: int = 0

    def extend(self, text: str) -> None:
        room = SHOWN_POST_CHARS - len(self.text)
        self.text += text[:room]
        self.left_out += max(0, len(text) - room)


class UnsignedText:
    def __init__(self) -> None:
        self._closed: list[Passage] = []
        #: The passage that no frame has ended yet.
        self._open: Passage | None = None
        self._line = 1
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes, scanner: Scanner) -> None:
        """`scanner` has just read `data`. What it holds back could still become a frame."""
        text, self._held = self._held + self._decoder.decode(data), scanner.held
        before, *candidates = text[: len(text) - len(self._held)].split(START)
        self._add(before)
        for rest in candidates:
            if TRAILER in rest and parse_frame(rest):
                end = rest.index("]", rest.index(TRAILER)) + 1
                self._line += rest.count("\n", 0, end)
                self._closed += [self._open] if self._open else []
                self._open = None
                self._add(rest[end:])
            else:
                self._add(START + rest)

    def passages(self) -> list[Passage]:
        if not (self._open or self._held):
            return self._closed
        last = replace(self._open) if self._open else Passage(self._line)
        last.extend(self._held)
        return [*self._closed, last]

    def _add(self, text: str) -> None:
        if self._open:
            self._open.extend(text)
        elif visible := text.lstrip():
            self._open = Passage(self._line + text.count("\n", 0, len(text) - len(visible)))
            self._open.extend(visible)
        self._line += text.count("\n")
