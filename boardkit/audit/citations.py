"""Adds to findings what the reader does not keep: indexes, and both receipts of a double run."""

import marshal
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from boardkit.format.frames import Frame
from boardkit.limits import MIB, QUOTED_RECEIPT_CHARS
from boardkit.state.findings import Evidence, Finding
from boardkit.state.log import Log

_DOUBLE_RUNS = ("duplicate-execution", "repeated-execution")
_Sending = tuple[str | None, str | None, str | None]


class Citations:
    """Every `done` frame waits in a temporary file, since any may be the first of two."""

    def __init__(self) -> None:
        self._spool = SpooledTemporaryFile(MIB)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._texts: dict[_Sending, str] = {}

    def keep(self, frame: Frame) -> None:
        if frame.kind == "done" and not self._spool.closed:
            try:
                self._spool.write(marshal.dumps(((frame.key, frame.id, frame.at), frame.text)))
            except OSError:  # The verdict must not depend on a disk.
                with suppress(OSError):
                    self._spool.close()

    def complete(self, findings: Sequence[Finding], log: Log) -> None:
        for finding in findings:
            for each in finding.evidence:
                each.index = log.index_of(bytes.fromhex(each.hash))
            if finding.evidence and finding.evidence[-1].line == finding.line:
                finding.index = finding.evidence[-1].index
        self._quote([each for f in findings if f.code in _DOUBLE_RUNS for each in f.evidence])

    def _quote(self, receipts: list[Evidence]) -> None:
        if new := {(each.key, each.id, each.at) for each in receipts} - self._texts.keys():
            parts: dict[_Sending, list[str]] = {sending: [] for sending in new}
            for sending, text in self._kept():
                if sending in parts:
                    parts[sending].append(text)
            self._texts |= {sending: "\n".join(texts) for sending, texts in parts.items()}
        room = QUOTED_RECEIPT_CHARS
        for each in receipts:
            text = self._texts[each.key, each.id, each.at]
            if 0 < len(text) <= room:
                each.text, room = text, room - len(text)

    def _kept(self) -> Iterator[tuple[_Sending, str]]:
        with suppress(EOFError, OSError, ValueError):
            self._spool.seek(0)
            while True:
                yield marshal.load(self._spool)
