"""A store for a whole board that is read once, as by `verify` or the wall."""

import marshal
import weakref
from array import array
from dataclasses import fields
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import Any

from boardkit.format.series import Series
from boardkit.limits import HISTORY_MEMORY_BYTES
from boardkit.state.entries import Entry
from boardkit.state.store import PackedStore
from boardkit.storage.files import explained

_FIELDS = attrgetter(*(each.name for each in fields(Entry)))


class Spool:
    """A series of plain values: packed in memory, and past `memory_bytes` in a temporary file."""

    def __init__(self, memory_bytes: int) -> None:
        self._file = SpooledTemporaryFile(memory_bytes)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("Q", [0])

    def append(self, value: Any) -> None:
        with explained("write a temporary file", "Make room, or set TMPDIR."):
            self._file.seek(self._ends[-1])
            self._ends.append(self._ends[-1] + self._file.write(marshal.dumps(value)))

    def __getitem__(self, position: int) -> Any:
        start, end = self._ends[position], self._ends[position + 1]
        with explained("read a temporary file", "Make room, or set TMPDIR."):
            self._file.seek(start)
            return marshal.loads(self._file.read(end - start))

    def __len__(self) -> int:
        return len(self._ends) - 1


class _Entries(Spool):
    def append(self, value: Entry | None) -> None:
        super().append(value and _FIELDS(value))

    def __getitem__(self, position: int) -> Entry | None:
        values = super().__getitem__(position)
        return Entry(*values) if values else None


class SpooledStore(PackedStore):
    """Its entries are packed too, since parsed JSON can be many times the size of its text."""

    def series(self, name: str, kind: Any) -> Series[Any]:
        return _Entries(HISTORY_MEMORY_BYTES) if kind is Entry else []
