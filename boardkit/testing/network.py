"""The simulated board, and each process's slow connection to it."""

from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import TypeVar

from boardkit.format.signatures import CHECK_BYTES, Checker, run_checks
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding
from boardkit.state.state import State
from boardkit.sync.adapter import Board, CursorLost, Page, Transient
from boardkit.sync.effects import Await, Flow, Signal, Sleep
from boardkit.testing.memory import MemoryBoard
from boardkit.testing.timeline import Timeline

T = TypeVar("T")
#: Draws the seconds that one request takes, there and back.
Latency = Callable[[Random], float]

_SILENT_SHARE = 0.1
_LONGEST_SILENCE_SECONDS = 10.0


class SharedVerdicts(Checker):
    """libsodium checks each signature once, and all simulated readers share its verdict."""

    def __init__(self) -> None:
        self._verdicts: dict[bytes, bytes] = {}

    def submit(self, checks: bytes) -> Callable[[], bytes]:
        each = [checks[at : at + CHECK_BYTES] for at in range(0, len(checks), CHECK_BYTES)]
        return lambda: b"".join(map(self._verdict, each))

    def _verdict(self, check: bytes) -> bytes:
        if check not in self._verdicts:
            self._verdicts[check] = run_checks(check)
        return self._verdicts[check]


class SimulatedBoard(MemoryBoard):
    """It lives in virtual time, and has an auditor that reads each append as it is committed."""

    def __init__(self, timeline: Timeline, seed: int, deduplicates: bool) -> None:
        super().__init__(seed=seed, deduplicates=deduplicates)
        self._timeline = timeline
        self.grew = Signal()
        self.checker = SharedVerdicts()
        self.entries: list[Entry] = []
        self.findings: list[Finding] = []
        self.auditor = State(
            on_entry=self.entries.append, on_finding=self.findings.append, checker=self.checker
        )

    def is_at_end(self, cursor: str | None) -> bool:
        return int(cursor or 0) == len(self._appends)

    def _commit(self, data: bytes, key: str | None) -> None:
        before = len(self._appends)
        super()._commit(data, key)
        if len(self._appends) > before:
            self.auditor.feed(data)
            self.grew.fire()

    def _later(self, seconds: float, action: Callable[[], None]) -> None:
        self._timeline.after(seconds, action)


class Connection(Board):
    kind = "simulated"
    lasting = False
    poll_seconds = (0.25, 5.0)

    def __init__(self, board: SimulatedBoard, latency: Latency, waits: bool, seed: str) -> None:
        super().__init__("the simulated board")
        self.deduplicates, self.waits = board.deduplicates, waits
        self._board, self._latency, self._random = board, latency, Random(seed)

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        return self._there_and_back(self._read(cursor, wait))

    def append(self, text: str, key: str) -> Flow[None]:
        return self._there_and_back(self._board.append(text, key))

    def append_and_read(self, text: str, key: str, cursor: str | None) -> Flow[Page | None]:
        def both() -> Flow[Page | None]:
            yield from self._board.append(text, key)
            with suppress(CursorLost):
                return (yield from self._board.read(cursor))
            return None

        return self._there_and_back(both())

    def _read(self, cursor: str | None, wait: float) -> Flow[Page]:
        if wait and self._board.is_at_end(cursor):
            yield Await(self._board.grew, wait)
        return (yield from self._board.read(cursor))

    def _there_and_back(self, request: Flow[T]) -> Flow[T]:
        one_way = self._latency(self._random) / 2
        yield Sleep(one_way)
        try:
            answer = yield from request
        except Transient:
            silent = self._random.random() < _SILENT_SHARE
            yield Sleep(one_way + silent * self._random.random() * _LONGEST_SILENCE_SECONDS)
            raise
        yield Sleep(one_way)
        return answer
