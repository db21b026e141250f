"""A simulated board whose past can change: appends show late, or a backup is restored."""

import zlib
from collections.abc import Callable

from boardkit.sync.adapter import CursorLost, Page
from boardkit.sync.effects import Flow, Signal, Sleep
from boardkit.testing.memory import MemoryBoard
from boardkit.testing.timeline import Timeline


class ShiftingBoard(MemoryBoard):
    """As on a real one, a cursor is lost once the text before it has changed."""

    def __init__(self, timeline: Timeline, seed: int, appends: list[bytes] | None = None) -> None:
        super().__init__(seed=seed)
        self._timeline = timeline
        self.grew = Signal()
        #: Draws how long an append takes to show. It has its place in the order from the start.
        self.lateness: Callable[[], float] = float
        #: Called with each append, and before each read.
        self.on_append: Callable[[bytes], object] = len
        self.on_read: Callable[[], object] = int
        self._dated = [(0.0, each) for each in appends or ()]
        self._show()

    @property
    def appends(self) -> list[bytes]:
        return list(self._appends)

    def is_at_end(self, cursor: str | None) -> bool:
        return cursor == self._cursors[-1]

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        yield from ()
        self._fail_on("drop_requests")
        self.on_read()
        if cursor and cursor not in self._cursors:
            raise CursorLost
        start = self._cursors.index(cursor) if cursor else 0
        return Page([b"".join(self._appends[start:])], self._cursors[-1])

    def append(self, text: str, key: str) -> Flow[None]:
        self._fail_on("drop_requests")
        data, taken_at = text.encode(), self._timeline.now
        self.on_append(data)
        if seconds := self.lateness():
            self.injected["appends_that_show_late"] += 1
            self._timeline.after(seconds, lambda: self.add(data, taken_at))
            yield Sleep(seconds)
        else:
            self.add(data, taken_at)
        self._fail_on("drop_replies")

    def add(self, data: bytes, taken_at: float) -> None:
        if data not in self._appends:
            self._dated.append((taken_at, data))
            self._show()

    def restore(self, appends: int) -> None:
        self.injected["restores"] += 1
        del self._dated[appends:]
        self._show()

    def cut(self, append: int) -> None:
        self.injected["cut_lines"] += 1
        del self._dated[append]
        self._show()

    def _show(self) -> None:
        self._dated.sort(key=lambda each: each[0])
        self._appends = [data for _, data in self._dated]
        self._cursors, checksum = ["0:0"], 0
        for count, data in enumerate(self._appends, 1):
            checksum = zlib.crc32(data, checksum)
            self._cursors.append(f"{count}:{checksum}")
        self.grew.fire()
