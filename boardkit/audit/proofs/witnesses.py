"""Witnesses: signing a verified head, and reading what others signed on another board."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from boardkit.audit.findings import audit_finding
from boardkit.audit.policy import Path
from boardkit.audit.proofs.checkpoints import (
    mismatch,
    parse_saved_checkpoint,
    refuse_to_sign,
    sign_checkpoint,
)
from boardkit.audit.scan import Scan, Watch
from boardkit.audit.source import open_source
from boardkit.audit.trust import Membership, Signers
from boardkit.boards.address import parse_address
from boardkit.boards.registry import BoardOptions, options_for
from boardkit.boards.tokens import Tokens
from boardkit.client.connection import Connection
from boardkit.errors import HistoryRewritten, InvalidInput
from boardkit.format.merkle import Head
from boardkit.format.notes import ORIGIN_PREFIX, Checkpoint, MalformedNote
from boardkit.format.writer import draft
from boardkit.state.entries import Entry
from boardkit.sync.adapter import Board
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.read.follower import Follower
from boardkit.sync.write.commit import commit
from boardkit.sync.write.posts import Post, post
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import missing_scope
from boardkit.views.report import Outcomes, Report

THREAD = "checkpoints"


def sign_head(connection: Connection, report: Report) -> Receipt:
    """Write a `witness` entry whose `seen` is the report's head, even if the log grew."""
    refuse_to_sign(report, report.fails_on)
    return connection.run(_send_witness(connection.session, report.head))


def post_checkpoint(connection: Connection, report: Report, other: Path) -> Receipt:
    refuse_to_sign(report, report.fails_on)
    session = connection.session
    connection.run(_confirm(session, report.head))
    checkpoint = sign_checkpoint(report, connection.identity())
    options = BoardOptions(token=token_for(other, session.home, connection.options.token))
    elsewhere = replace(
        connection, target=parse_address(other), options=options, cap=None, base64=False
    )
    with closing(elsewhere):
        if elsewhere.session.home.address in (session.home.address, session.board.address):
            raise InvalidInput("--to must name another board")
        wanted = Post(checkpoint.text, THREAD, id=checkpoint.text)
        return elsewhere.run(post(elsewhere.session, [wanted]))[0]


def _confirm(session: Session, head: Head) -> Flow[None]:
    """The client's memory of the board keeps it from signing two branches, or a rollback."""
    yield from ready_to_read(session, session.deadline())
    if not session.replica.tree.extends(head):
        raise HistoryRewritten(
            f"nothing was signed: {session.board.shown} showed the head {head} to the audit,"
            f" and {session.replica.tree.head()} to this client, which does not extend it"
        )


def _send_witness(session: Session, head: Head) -> Flow[Receipt]:
    entry = draft("witness", session.host.uuid(), {})
    yield from _confirm(session, head)
    if refusal := missing_scope(session, entry, head.size):
        raise type(refusal)(refusal.message, f"{refusal.advice} Or use --to OTHER.")
    # Not by the outbox, which may sign an entry again at a head that nobody verified.
    return (yield from commit(session, [entry], durable=False, seen=head))[0]


def token_for(other: Path, board: Board, token: Tokens) -> Tokens:
    """The token for another board that the user has named."""
    options = options_for(parse_address(other), board.address, BoardOptions(token=token))
    return os.environ.get("BOARDKIT_OTHER_TOKEN") or options.token


@dataclass(frozen=True, slots=True)
class _Posted:
    checkpoint: Checkpoint
    at_ms: int


class WitnessBoard:
    """Another board, with the checkpoints that were posted on it."""

    def __init__(
        self,
        address: Path,
        token: Tokens,
        timeout: float,
        signers: Signers | None,
        trust_anyone: bool,
    ) -> None:
        self._signers, self._trust_anyone = signers, trust_anyone
        board, pinned = open_source(address, None, BoardOptions(token=token))
        self._shown = board.home.shown
        self._posted: dict[str, _Posted] = {}
        self._scan = Watch(board, pinned, timeout, self._begin).read()

    def _begin(self, watch: Follower) -> Scan:
        scan = Scan(watch, on_entry=self._observe)
        scan.keeps_history = False
        return scan

    def _observe(self, entry: Entry) -> None:
        text = entry.payload.text
        if text and text.startswith(ORIGIN_PREFIX) and text not in self._posted:
            with suppress(MalformedNote):
                self._posted[text] = _Posted(parse_saved_checkpoint(text), entry.at_ms)

    def judge(self, scan: Scan, outcomes: Outcomes) -> None:
        board = scan.opening.board
        is_trusted = self._trust(scan)
        elsewhere = self._scan.opening.board != board
        trusted, strangers, held = 0, 0, 0
        for posted in self._posted.values():
            checkpoint = posted.checkpoint
            if checkpoint.board != board or not elsewhere:
                continue
            source = f"a checkpoint on {self._shown}"
            found = mismatch("witness-mismatch", checkpoint, source, scan)
            if not any(is_trusted(key, posted.at_ms) for key in checkpoint.keys):
                strangers += found is not None
                continue
            trusted += 1
            if found:
                outcomes.failed("witnessed-on", self._shown, found)
            else:
                held = max(held, checkpoint.head.size)
        if held:
            message = f"the board extends a checkpoint of {held:,} frames on {self._shown}"
            outcomes.passed("witnessed-on", self._shown, message)
        if not trusted:
            why = "holds no checkpoint of this board by a signer or a member"
            message = f"{self._shown} {why if elsewhere else 'is not another board'}"
            found = audit_finding("no-checkpoint", message, self._shown)
            outcomes.failed("witnessed-on", self._shown, found)
        outcomes.unproven.extend(self._doubts(strangers))
        outcomes.held = max(outcomes.held, held)

    def _trust(self, scan: Scan) -> Callable[[str, int], bool]:
        """Anyone can sign a checkpoint, to accuse an honest board or to cover for a lying one."""
        if signers := self._signers:
            return lambda key, at_ms: signers.allow(key, at_ms, at_ms)
        here, there = Membership(scan), Membership(self._scan)
        return lambda key, _: self._trust_anyone or key in here or key in there

    def _doubts(self, strangers: int) -> list[str]:
        reader, doubts = self._scan, []
        if strangers:
            doubts.append(
                f"That nobody was shown another board: on {self._shown}, {strangers:,} of the"
                " checkpoints by keys that do not count disagree. If you know one of those keys,"
                " name it with --signers."
            )
        if reader.witnessing.mismatches:
            doubts.append(f"That no checkpoint was dropped: {self._shown} has a history-mismatch.")
        if reader.pinned is None and self._signers is None:
            doubts.append(f"Who the witnesses are: the id of {self._shown} was not pinned.")
        return doubts
