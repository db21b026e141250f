"""How a verifier follows a board: from its start, and past every cache of ours."""

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, Generic, TypeVar

from boardkit.audit.citations import Citations
from boardkit.boards.address import parse_address
from boardkit.boards.extract.damage import explain
from boardkit.boards.registry import BoardOptions, open_board
from boardkit.client.driver import Driver, SystemHost
from boardkit.client.parallel import ParallelChecker
from boardkit.errors import BoardBehind, BoardkitError, BoardUnreachable, HistoryRewritten
from boardkit.format.frames import Frame
from boardkit.format.inert import listed, quoted
from boardkit.format.kinds import EVERYONE
from boardkit.format.times import format_time
from boardkit.state.compressed import Compressed, row_if_done
from boardkit.state.findings import Finding
from boardkit.state.status import REASONS, reasons_of
from boardkit.state.store import FIRST_DONE, Store
from boardkit.state.tasks import Task
from boardkit.storage.spool import SpooledStore
from boardkit.sync.adapter import Board
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import catch_up
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.places import Places, is_path
from boardkit.sync.read.replica import Replica
from boardkit.sync.retries import check_timeout
from boardkit.sync.stores import Bookmark
from boardkit.views.report import Moved, Report

T = TypeVar("T")
S = TypeVar("S", bound="Scan")
Progress = Callable[[int, int], object]
_NO_BLAME = (
    "Check what these runs changed, but blame no worker yet: the history-mismatch can cause this."
)


class _ScanStore(SpooledStore):
    def table(self, name: str, kind: Any) -> MutableMapping[Any, Any]:
        if name == FIRST_DONE:
            return Compressed(lambda packed: (packed,), bytes)
        return Compressed(row_if_done, Task) if kind is Task else {}


class Scan(Replica):
    """A replica that can cite its evidence."""

    reads_ahead = True

    def __init__(self, watch: Follower, **listeners: Any) -> None:
        # Only the user's own pin counts, since gates ask whether there is one.
        super().__init__(
            watch.pinned, _ScanStore(), watch.checker, on_frame=self.heed_frame, **listeners
        )
        self.last_frame: Frame | None = None
        self._citations = Citations()

    def heed_frame(self, frame: Frame, index: int) -> None:
        self.last_frame = frame
        self._citations.keep(frame)

    def cite(self, findings: list[Finding]) -> None:
        self.locate(findings)
        self._citations.quote(findings)


class Watch(Follower, Generic[S]):
    """A follower that keeps nothing. `begin` gives it a scan for each pass through the text."""

    replica: S

    def __init__(
        self, places: Places, pinned: str | None, timeout: float, begin: Callable[[Follower], S]
    ) -> None:
        check_timeout(timeout)
        self._begin = begin
        super().__init__(
            places, SystemHost(), checker=ParallelChecker(), pinned=pinned, timeout=timeout
        )
        self.progress.is_quiet = True

    def new_replica(self, store: Store, bookmark: Bookmark | None = None) -> S:
        return self._begin(self)

    def run(self, flow: Flow[T]) -> T:
        with closing(Driver()) as driver:
            return driver.run(flow)

    def read(self, then: Flow[None] | None = None) -> S:
        """The first read, in which a board that contradicts itself gets no verdict."""
        try:
            self.run(catch_up(self, self.deadline()))
            if then:
                self.run(then)
        except (BoardBehind, HistoryRewritten):
            shown = self.board.shown
            self.start_afresh()
            raise BoardUnreachable(
                f"{shown} lost its place during the read", "Try again."
            ) from None
        return self.replica


def report_on(
    scan: Scan, board: Board, findings: list[Finding], now_ms: int, strict: bool, held: int
) -> Report:
    """`held` is the size of the largest head from elsewhere that the board extends."""
    opened = bool(scan.opening.board or scan.other_board)
    scan.cite(findings)
    if any(each.code == "history-mismatch" for each in findings):
        # One changed frame can void a grant or an approval, on which honest work then rested.
        findings = [
            replace(each, advice=_NO_BLAME) if each.code.endswith("-execution") else each
            for each in findings
        ]
    statuses = reasons_of(scan, now_ms)
    statuses.update((label, REASONS[code].status) for label, code in statuses.items())
    return Report(
        source=board.shown,
        board=scan.opening.board,
        pinned=scan.pinned is not None,
        access=scan.opening.access,
        title=scan.opening.title,
        head=scan.head,
        witnessed=scan.witnessing.witnessed,
        now=format_time(now_ms),
        findings=findings,
        tasks=scan.tasks.values(),
        threads=list(scan.threads.by_label.values()),
        authors=[replace(each, name=str(scan.name(key))) for key, each in scan.authors.items()],
        statuses=statuses,
        members=list(scan.members),
        strict=strict,
        unproven=list(_unproven(scan, held)),
        remarks=[*board.remarks, *explain(findings, opened=opened)],
        guards=[_without_secrets(each) for each in scan.opening.guards],
        quorum=scan.opening.quorum,
        moves=[Moved(each.index, _without_secrets(each.to)) for each in scan.route.moves],
    )


def _without_secrets(address: str) -> str:
    """A report travels further than its board. ntfy's topics are secrets, as bboard's keys are."""
    with suppress(BoardkitError, ValueError):
        named = parse_address(address)
        if named.is_url:
            return open_board(named, BoardOptions(token="", foreign=True)).shown
    return address.partition("#")[0] if is_path(address) else "an address that cannot be read"


def _unproven(scan: Scan, held: int) -> Iterator[str]:
    board = scan.opening.board
    if board is None:
        return
    if scan.pinned is None:
        yield f"That this is the board you mean: no id was pinned. Add #board={board} to pin it."
    if any(grant.scopes for grant in scan.members.grants[EVERYONE]):
        yield "Who the writers are: the board is or was public, so any stranger may have written."
    for key, index in scan.members.doubts.items():
        tasks = (each for each in scan.tasks.values() if each.holder == key and not each.is_lock)
        ran = listed([quoted(each.label) for each in tasks if each.changed_index >= index])
        yield (
            f"That {scan.who(key)} wrote its entries from #{index:,} on: an admin says that this"
            f" key was stolen. None helps to meet a requirement"
            f"{ran and ', and they include runs of '}{ran}."
        )
    for move in scan.route.moves:
        if move.on_the_copys_word:
            yield (
                f"That the board went on as shown after entry {move.index:,}: that move was"
                " taken on the copy's word. Verify the board at its URL to check it."
            )
    if held:
        yield f"That nothing was cut off after frame {held:,}, the latest that a checkpoint holds."
        return
    tail = scan.tree.size - scan.witnessing.witnessed
    frames = "frame has" if tail == 1 else f"{tail:,} frames have"
    yield (
        f"That no entries were removed from the end: the last {frames} no witness, and with no"
        " checkpoint a log that was cut short or rolled back would not show. Keep one with"
        " --update-checkpoint FILE."
    )
