"""Any bytes, cut anywhere: the scanner finds the same frames and damage as the model."""

import harness

from boardkit.format.frames import Frame
from boardkit.format.scanner import Scanner
from core import model


def scanned(pieces):
    scanner = Scanner()
    for each in [
        *(found for piece in pieces for found in scanner.feed(piece)),
        scanner.unfinished(),
    ]:
        if isinstance(each, Frame):
            yield each.line, each.message, each.piece, each.at_ms, each.part, each.signature
        elif each:
            yield from [each.line] * each.count


def modelled(text):
    for line, candidate in model.candidates(text):
        frame = model.parse_frame(line, candidate)
        yield (line, frame.message, frame.piece, frame.at, frame.part, frame.sig) if frame else line


def check(data):
    if data:
        size, text = data[0] + 1, data[1:]
        pieces = [text[start : start + size] for start in range(0, len(text), size)]
        assert list(scanned(pieces)) == list(modelled(text))


if __name__ == "__main__":
    boards = (harness.ROOT / "fixtures" / "conformance").glob("*.txt")
    harness.run(check, [b"\x40" + path.read_bytes()[-1000:] for path in boards])
