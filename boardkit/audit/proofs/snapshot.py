"""Save a board's text, so that it verifies offline to the same verdict."""

import shutil
import weakref
from tempfile import TemporaryFile
from typing import IO

from boardkit.audit.scan import Scan, Watch
from boardkit.audit.source import RECEIPT_MARK
from boardkit.boards.extract.documents import SAMPLE_BYTES, is_plain
from boardkit.errors import InvalidInput
from boardkit.state.route import Relocation
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.places import Places

# On the text's first line, so that no line's number changes, and longer than any reader sniffs.
_PREFACE = b"The text of a board:".ljust(SAMPLE_BYTES, b".") + b" "


def save_text(
    places: Places, pinned: str | None, timeout: float, file: IO[bytes], *, archive: bool = False
) -> int:
    """Every place in turn, each cut after its `move`. Returns how many bytes that is.

    An `archive` ends at the last move, so that whoever reads it goes on at the present place.
    """
    copy = Watch(places, pinned, timeout, _Copy).read()
    with copy.file:
        if archive and not copy.route.moves:
            raise InvalidInput(
                "this board has never moved, so it has no archive", "Omit --archive."
            )
        if archive:
            copy.cut_after(copy.route.moves[-1], from_the_start=True)
        size = copy.file.tell()
        copy.file.seek(0)
        start = copy.file.read(SAMPLE_BYTES)
        # A file that began so would be taken for a receipt, a page, JSON or an archive.
        could_be_misread = RECEIPT_MARK.encode() in start or not is_plain(start)
        file.write(_PREFACE + start if could_be_misread else start)
        shutil.copyfileobj(copy.file, file)
        return size


class _Copy(Scan):
    def __init__(self, watch: Follower) -> None:
        super().__init__(watch)
        self.keeps_history = False
        self.file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        #: Where the place that is being read begins: its offset, and its first line.
        self._begins = (0, 1)

    def heed_text(self, piece: bytes) -> None:
        self.file.write(piece)

    def leave_place(self) -> None:
        super().leave_place()
        self.cut_after(self.route.moves[-1] if self.route.is_skipping else None)

    def cut_after(self, move: Relocation | None, from_the_start: bool = False) -> None:
        """With no move, the text so far only led back to an earlier place, and all of it goes."""
        offset, line = (0, 1) if from_the_start or move is None else self._begins
        self.file.seek(offset)
        end = f"sig={move.signature}]".encode() if move else b""
        for number, text in enumerate(self.file if move else (), line):
            if move and number >= move.line and end in text:
                offset += text.index(end) + len(end)
                line = number + 1
                break
            offset += len(text)
        self.file.seek(offset)
        self.file.truncate()
        self.file.write(b"\n" if move else b"")
        self._begins = (self.file.tell(), line)
