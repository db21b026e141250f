"""One read of a board from its start, which can be carried on as the board grows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from boardkit.audit.citations import Citations
from boardkit.audit.source import BoardText
from boardkit.boards.address import parse_address
from boardkit.boards.extract.damage import explain
from boardkit.boards.registry import BoardOptions, open_board
from boardkit.client.parallel import ParallelChecker
from boardkit.errors import BoardkitError
from boardkit.format.frames import Frame
from boardkit.format.kinds import EVERYONE
from boardkit.format.times import format_time
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding
from boardkit.state.state import State
from boardkit.state.status import REASONS, reasons_of
from boardkit.storage.spool import SpooledStore
from boardkit.sync.read.places import Places, is_path
from boardkit.views.report import Moved, Report

Progress = Callable[[int, int], object]


def ignore(*_: object) -> None:
    pass


class Scan:
    def __init__(
        self,
        places: Places,
        pinned: str | None,
        timeout: float,
        *,
        on_finding: Callable[[Finding], None] = ignore,
        on_entry: Callable[[Entry], None] = ignore,
        on_frame: Callable[[Frame, int], None] | None = None,
        progress: Progress | None = None,
        history: bool = False,
    ) -> None:
        self.last_frame: Frame | None = None
        self._on_frame, self._progress = on_frame, progress
        self._checker = ParallelChecker()
        self._citations = Citations()
        self.reader = State(
            pinned,
            on_finding=on_finding,
            on_entry=on_entry,
            on_frame=self._joined,
            checker=self._checker,
            store=SpooledStore(),
        )
        self.reader.keeps_history = history
        self.text = BoardText(places, self.reader, timeout)

    def read_on(self, wait: float = 0) -> None:
        """Read to the board's end. Only a later call may raise `CursorLost`."""
        try:
            self.text.read_on(wait, self._tell_progress)
        finally:
            self._checker.rest()

    def report(self, findings: list[Finding], now_ms: int, strict: bool, held: int = 0) -> Report:
        """`held` is the size of the largest head from elsewhere that the board extends."""
        reader, board = self.reader, self.text.places.home
        opened = bool(reader.opening.board or reader.other_board)
        self.cite(findings)
        reasons = reasons_of(reader, now_ms)
        return Report(
            source=board.shown,
            board=reader.opening.board,
            pinned=reader.pinned is not None,
            access=reader.opening.access,
            title=reader.opening.title,
            head=reader.head,
            witnessed=reader.witnessing.witnessed,
            now=format_time(now_ms),
            findings=findings,
            tasks=list(reader.tasks.values()),
            threads=list(reader.threads.by_label.values()),
            authors=[
                replace(each, name=str(reader.name(key))) for key, each in reader.authors.items()
            ],
            statuses={label: REASONS[code].status for label, code in reasons.items()},
            state=reader if reader.keeps_history else None,
            members=list(reader.members),
            strict=strict,
            unproven=list(_unproven(reader, held)),
            remarks=[*board.remarks, *explain(findings, opened=opened)],
            guards=[_without_secrets(each) for each in reader.opening.guards],
            quorum=reader.opening.quorum,
            moves=[Moved(each.index, _without_secrets(each.to)) for each in reader.route.moves],
        )

    def cite(self, findings: list[Finding]) -> None:
        self.reader.locate(findings)
        self._citations.quote(findings)

    def _joined(self, frame: Frame, index: int) -> None:
        self.last_frame = frame
        self._citations.keep(frame)
        if self._on_frame:
            self._on_frame(frame, index)

    def _tell_progress(self, _: bytes) -> None:
        if self._progress:
            self._progress(self.text.size, self.reader.tree.size)


def _without_secrets(address: str) -> str:
    """A report travels further than its board. ntfy's topics are secrets, as bboard's keys are."""
    with suppress(BoardkitError, ValueError):
        named = parse_address(address)
        if named.is_url:
            return open_board(named, BoardOptions(token="", foreign=True)).shown
    return address.partition("#")[0] if is_path(address) else "an address that cannot be read"


def _unproven(reader: State, held: int) -> Iterator[str]:
    board = reader.opening.board
    if board is None:
        return
    if reader.pinned is None:
        yield f"That this is the board you mean: no id was pinned. Add #board={board} to pin it."
    if any(grant.scopes for grant in reader.members.grants[EVERYONE]):
        yield "Who the writers are: the board is or was public, so any stranger may have written."
    for move in reader.route.moves:
        if move.on_the_copys_word:
            yield (
                f"That the board went on as shown after entry {move.index:,}: that move was"
                " taken on the copy's word. Verify the board at its URL to check it."
            )
    if held:
        yield f"That nothing was cut off after frame {held:,}, the latest that a checkpoint holds."
        return
    tail = reader.tree.size - reader.witnessing.witnessed
    frames = "frame has" if tail == 1 else f"{tail:,} frames have"
    yield (
        f"That no entries were removed from the end: the last {frames} no witness, and with no"
        " checkpoint a log that was cut short or rolled back would not show. Keep one with"
        " --update-checkpoint FILE."
    )
