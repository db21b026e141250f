"""`verify`: holds a board to a policy, once or for as long as it is watched."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice
from typing import TYPE_CHECKING

from boardkit.audit.findings import Collector, rule_for
from boardkit.audit.policy import Path, Policy, digests_of, settings_in_force, with_flags
from boardkit.audit.scan import Progress, Scan, Watch, report_on
from boardkit.audit.source import Source, StreamSource, open_source, options_of
from boardkit.boards.blobs import open_store
from boardkit.boards.registry import BoardOptions
from boardkit.boards.tokens import Tokens
from boardkit.client.driver import SystemHost
from boardkit.errors import (
    BoardBehind,
    BoardUnreachable,
    HistoryRewritten,
    InvalidInput,
    LimitExceeded,
)
from boardkit.format.frames import Frame
from boardkit.format.inert import one_line
from boardkit.format.payloads import SEALED
from boardkit.format.times import parse_time
from boardkit.limits import HISTORY_MEMORY_BYTES
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding, ignore
from boardkit.state.keyring import NotFetched
from boardkit.storage.spool import Spool
from boardkit.sync.adapter import Board
from boardkit.sync.effects import Flow
from boardkit.sync.read.blobs import OpenStore, fetch
from boardkit.sync.read.catch_up import catch_up, read_afresh, wait_for_change
from boardkit.sync.read.follower import Follower
from boardkit.views.report import Outcomes, Report

if TYPE_CHECKING:
    from boardkit.audit.checks.checkpoints import HeldHeads
    from boardkit.audit.checks.guards import GuardCheck
    from boardkit.audit.trust import Signers
    from boardkit.storage.identity import Identity

logger = logging.getLogger("boardkit")

_LONGEST_WAIT_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 1.0
_CAUSES_TOLD = 5


def verify(
    source: Source,
    *,
    board: str | None = None,
    now: datetime | str | None = None,
    allow_noise: bool = False,
    strict: bool = False,
    timeout: float = 60.0,
    kind: str | None = None,
    token: Tokens = None,
    reverse: bool = False,
    progress: Progress | None = None,
    on_entry: Callable[[Entry], None] = ignore,
    policy: Policy | None = None,
    guards: bool | None = None,
    settle: float | None = None,
    key: "Identity | Path | None" = None,
) -> Report:
    """Check every signature and rule. It needs no key, and never writes to the board.

    source: a URL, a path, an open binary file or a board object.
    board: the id to pin, as `#board=ID` does.
    now: the time to judge leases and clocks by; by default this machine's.
    allow_noise: report what a stranger can cause as notes.
    strict: fail on warnings too.
    timeout: the most seconds to spend waiting on the board.
    progress: called now and then with the bytes and the frames read so far.
    on_entry: called with each accepted entry, in order. The report keeps none.
    policy: gates, waivers and checkpoints. No boardkit.toml is read unless you load it.
    guards: whether to read the board's guards. By default they are read for a URL.
    settle: seconds that new text must keep its place, where the usual for the kind is wrong.
    key: a member's key, to open a private board's values. The report may then hold them.

    Bad text is a finding in the report. `BoardUnreachable` means that there is no verdict.
    """
    policy = with_flags(policy or Policy(), board=board, allow_noise=allow_noise, strict=strict)
    options = BoardOptions(kind, token, reverse, settle=settle)
    clock = clock_at(now, source if isinstance(source, Board) else None)
    if isinstance(key, str | os.PathLike):
        from boardkit.storage.identity import Identity

        key = Identity.load(key)
    return Auditor(
        source, policy, options, timeout, clock, progress, on_entry, guards, key=key
    ).verdict()


def clock_at(now: datetime | str | None, board: Board | None = None) -> Callable[[], int]:
    """This machine's clock in milliseconds, or one that stands still at `now`."""
    if now is None:
        return SystemHost(board).now_ms
    now_ms = parse_time(now)
    return lambda: now_ms


def _signers_in(path: Path | None) -> "Signers | None":
    if path is None:
        return None
    from boardkit.audit.trust import load_signers

    return load_signers(path)


class Auditor:
    """Code that only some policies need is imported where it is asked for, to start quickly."""

    def __init__(
        self,
        source: Source,
        policy: Policy,
        options: BoardOptions,
        timeout: float,
        clock: Callable[[], int],
        progress: Progress | None = None,
        on_entry: Callable[[Entry], None] = ignore,
        guards: bool | None = None,
        history: bool = False,
        key: "Identity | None" = None,
    ) -> None:
        policy.refuse_unused()
        for code in policy.fail_on:
            rule_for(code)
        self.policy, self.keeps_history, self.key = policy, history, key
        self.open_store: OpenStore = open_store
        places, pinned = open_source(source, policy.board, options)
        self.board, options = places.home, options_of(source, options)
        self.on_entry = on_entry
        self.on_frame: Callable[[Frame, int], None] | None = None
        #: Called with each finding that is not waived, perhaps more than once.
        self.on_finding: Callable[[Finding], None] = ignore
        self.clock, self.progress = clock, progress
        self._witnesses = []
        self._heads: HeldHeads | None = None
        self.signers, self._witness_signers = map(
            _signers_in, (policy.signers, policy.witness_signers)
        )
        if policy.checkpoint or policy.update_checkpoint:
            self._held_heads()
        for other in policy.witnessed_on:
            from boardkit.audit.checks.witnesses import WitnessBoard, token_for

            token = token_for(other, self.board, options)
            signers = self._witness_signers or self.signers
            witness = WitnessBoard(other, token, timeout, signers, policy.trust_anyone)
            self._witnesses.append(witness)
        self.next_index = 0
        self._may_pass_later = False
        self._watch = Watch(places, pinned, timeout, lambda watch: _Pass(self, watch))
        self._watch.open_store = lambda *where: self.open_store(*where)
        self._guards: GuardCheck | None = None
        self._guard_settings = (guards, options)
        self._summary = None
        if policy.summary:
            from boardkit.audit.checks.summary import SummaryCheck

            if isinstance(self.board, StreamSource):
                raise InvalidInput(
                    "to check a summary the board is read twice, so give its address"
                )
            self._summary = SummaryCheck(policy.summary, self._watch, guards)

    @property
    def scan(self) -> "_Pass":
        return self._watch.replica

    def verdict(self) -> Report:
        """Read the board, and for as long as the policy allows, wait for its gates."""
        end = time.monotonic() + self.policy.wait * (not isinstance(self.board, StreamSource))
        self._outlast(self.read, end)
        report, told = self.report(is_waiting=bool(self.policy.wait)), set[object]()
        while not report.ok and self._may_pass_later and time.monotonic() < end:
            for each in islice(filter(report.fails_on, report.findings), _CAUSES_TOLD):
                if (news := (each.fingerprint, report.statuses.get(each.task or ""))) not in told:
                    told.add(news)
                    logger.warning("waiting, as %s", one_line(each.message))
            self._outlast(lambda: self.advance(max(0, end - time.monotonic())), end)
            report = self.report(is_waiting=True)
        report = self.report() if self.policy.wait else report
        self.keep_checkpoint(report)
        return report

    def report(self, *, is_waiting: bool = False) -> Report:
        """The verdict on the text so far."""
        policy, reader, now_ms = self.policy, self.scan, self.clock()
        reader.keyring.troubles.clear()  # The store may be back.
        outcomes, collector = Outcomes(), self.scan.collector.copy()
        if reader.gates:
            reader.gates.judge(reader.repeats, now_ms, outcomes, is_waiting)
        if self._guards:
            self._guards.judge(outcomes)
        if self._heads:
            self._heads.judge(reader, outcomes)
        if self._summary:
            self._summary.judge(outcomes)
        for witness in self._witnesses:
            witness.judge(reader, outcomes)
        for finding in chain(reader.standing_findings(now_ms), outcomes.findings.values()):
            if collector.add(finding):
                self.on_finding(finding)

        # A warning that a gate made an error is shown once.
        raised = {
            each.fingerprint for each in outcomes.findings.values() if each.severity == "error"
        }
        findings = [
            each
            for each in collector.findings()
            if each.severity == "error" or each.fingerprint not in raised
        ]
        report = report_on(self.scan, self.board, findings, now_ms, policy.strict, outcomes.held)
        report.waived = list(collector.waived.values())
        self.scan.cite([each.finding for each in report.waived])
        excused = {each.finding.message for each in report.waived}
        report.checks = [c for c in dict.fromkeys(outcomes.checks) if c.message not in excused]
        report.gated = policy.has_gates
        if self.keeps_history:
            report.state, report.pieces = reader, reader.pieces
        if report.board and not report.gated:
            unread = "" if policy.file else ", and no boardkit.toml was read"
            report.unproven.insert(0, f"That any work was done: no gate was asked for{unread}.")
        report.unproven += outcomes.unproven
        report.incidents = outcomes.incidents
        report.settings = [*settings_in_force(policy), *collector.remarks()]
        if reader.opening.is_private:
            self._tell_of_privacy(report)
        every = list(filter(None, (self.signers, self._witness_signers)))
        report.settings += (remark for signers in every for remark in signers.remarks())
        report.sha256 = digests_of(policy, *every)
        lasting = any(map(report.fails_on, self.scan.collector.findings()))
        self._may_pass_later = not (lasting or outcomes.final)
        return report

    def _tell_of_privacy(self, report: Report) -> None:
        scan, saving = self.scan, [each for each in self.scan.tasks.values() if each.is_saved_apart]
        progress: list[object] = [SEALED] * len(saving)
        if self.key:
            saves = [scan.history[each.save_index] for each in saving]
            progress = [each.payload.checkpoint for each in scan.keyring.open_all(saves)]
            report.settings.append(
                f"Key {self.key.key[:8]} was given to open this private board, so this report may"
                " hold private text."
            )
        else:
            report.unproven.append("What the sealed values are: no member's key was given.")
        shown = {t.label: replace(t, checkpoint=p) for t, p in zip(saving, progress, strict=True)}
        if shown:
            report.tasks = [shown.get(each.label, each) for each in report.tasks]

    def fetch(self, lack: NotFetched) -> object:
        return self._watch.run(fetch(self._watch.blobs, lack, self._watch.deadline()))

    def read(self) -> None:
        """The witnesses come first, so that no honest checkpoint is ahead of the board's text."""
        for witness in self._witnesses:
            witness.read()
        self._watch.read(self._read_guards())

    def advance(self, seconds: float) -> None:
        """Read on, after waiting at most `seconds` for more text."""
        self._follow(wait_for_change(self._watch, min(seconds, _LONGEST_WAIT_SECONDS)))
        for witness in self._witnesses:
            witness.read()
            self._follow(catch_up(self._watch, self._watch.deadline()))
        self._follow(self._read_guards())

    def read_again(self) -> None:
        """Read from the start, which alone shows an edit to old text."""
        self._follow(read_afresh(self._watch))

    def _follow(self, flow: Flow[None]) -> None:
        """Where a client would stop at a rewrite, a verifier reports it and goes on."""
        watch = self._watch
        try:
            watch.run(flow)
        except (BoardBehind, HistoryRewritten):
            if watch.notes.board:
                self._held_heads().remember(watch.notes.board, watch.notes.head)
            watch.start_afresh()
            watch.read()

    def _read_guards(self) -> Flow[None]:
        if self.scan.opening.quorum:
            from boardkit.audit.checks.guards import GuardCheck

            self._guards = self._guards or GuardCheck(self._watch, *self._guard_settings)
            yield from self._guards.read()

    def keep_checkpoint(self, report: Report) -> None:
        if self._heads:
            self._heads.keep(report)

    def _held_heads(self) -> "HeldHeads":
        from boardkit.audit.checks.checkpoints import HeldHeads

        self._heads = self._heads or HeldHeads(self.policy)
        return self._heads

    def _outlast(self, read: Callable[[], None], end: float) -> None:
        """A board that is down, or is not there yet, is an error only when the wait is over."""
        pause, has_told = self.board.poll_seconds[0], False
        while True:
            try:
                return read()
            except BoardUnreachable as trouble:
                if isinstance(trouble, LimitExceeded) or time.monotonic() + pause >= end:
                    raise
                if not has_told:
                    logger.warning("waiting, as %s", trouble.message)
                time.sleep(pause)
                pause, has_told = min(2 * pause, _LONGEST_PAUSE_SECONDS), True


class _Pass(Scan):
    """One pass through the text, with the findings that it has given."""

    def __init__(self, auditor: Auditor, watch: Follower) -> None:
        super().__init__(watch, on_finding=self._heed_finding, on_entry=self._heed_entry)
        policy, self._auditor, self._size = auditor.policy, auditor, 0
        self.keyring.opener, self.keyring.fetch_at_once = lambda: auditor.key, auditor.fetch
        self.collector = Collector(policy, auditor.clock())
        #: By task, each `repeated-execution` that is not waived. The collector may drop some.
        self.repeats: dict[str | None, list[Finding]] = {}
        self.pieces = Spool(HISTORY_MEMORY_BYTES)
        self.gates = None
        if policy.has_gates or policy.signers:
            from boardkit.audit.checks.gates import Gates

            self.gates = Gates(self, policy, auditor.signers, auditor.clock)

    def heed_text(self, piece: bytes) -> None:
        self._size += len(piece)
        if self._auditor.progress:
            self._auditor.progress(self._size, self.tree.size)

    def heed_frame(self, frame: Frame, index: int) -> None:
        super().heed_frame(frame, index)
        if index == 0:
            is_opened = self._auditor.key and self.opening.is_private
            is_asked = self._auditor.keeps_history or self.gates or is_opened
            self.keeps_history = bool(is_asked or self.opening.quorum)
        if self._auditor.keeps_history:
            self.pieces.append(frame.piece)
        if self._auditor.on_frame:
            self._auditor.on_frame(frame, index)

    def _heed_finding(self, finding: Finding) -> None:
        if self.collector.add(finding):
            if self.gates and finding.code == "repeated-execution":
                self.repeats.setdefault(finding.task, []).append(finding)
            self._auditor.on_finding(finding)

    def _heed_entry(self, entry: Entry) -> None:
        if entry.index >= self._auditor.next_index:  # An earlier pass may have given it.
            self._auditor.next_index = entry.index + 1
            self._auditor.on_entry(entry)
