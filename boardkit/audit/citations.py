"""Quotes both signed receipts of a double run. The state keeps no frame's text."""

from collections.abc import Sequence
from contextlib import suppress

from boardkit.errors import StorageError
from boardkit.format.frames import Frame
from boardkit.limits import MIB, QUOTED_RECEIPT_CHARS
from boardkit.state.findings import Finding
from boardkit.storage.spool import Spool

_DOUBLE_RUNS = ("duplicate-execution", "repeated-execution")


class Citations:
    """Every `done` frame is kept, since any may be the first of two. No verdict depends on that."""

    def __init__(self) -> None:
        self._frames = Spool(MIB)
        self._texts: dict[object, list[str]] = {}

    def keep(self, frame: Frame) -> None:
        if frame.kind == "done":
            with suppress(StorageError):
                self._frames.append(((frame.key, frame.id, frame.at), frame.text))

    def quote(self, findings: Sequence[Finding]) -> None:
        cited = [
            each for found in findings if found.code in _DOUBLE_RUNS for each in found.evidence
        ]
        if new := {(each.key, each.id, each.at) for each in cited} - self._texts.keys():
            self._texts |= {sending: [] for sending in new}
            with suppress(StorageError):
                for sending, text in map(self._frames.__getitem__, range(len(self._frames))):
                    if sending in new:
                        self._texts[sending].append(text)
        room = QUOTED_RECEIPT_CHARS
        for each in cited:
            text = "\n".join(self._texts[each.key, each.id, each.at])
            if 0 < len(text) <= room:
                each.text, room = text, room - len(text)
