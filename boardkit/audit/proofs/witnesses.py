"""Witnesses: signing a verified head, on its own board or on another."""

from contextlib import closing
from dataclasses import replace

from boardkit.audit.checks.witnesses import token_for
from boardkit.audit.policy import Path
from boardkit.audit.proofs.checkpoints import refuse_to_sign, sign_checkpoint
from boardkit.boards.address import parse_address
from boardkit.boards.registry import BoardOptions
from boardkit.client.connection import Connection
from boardkit.errors import HistoryRewritten, InvalidInput
from boardkit.format.merkle import Head
from boardkit.format.writer import draft
from boardkit.sync.effects import Flow
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import look_for_board
from boardkit.sync.write.posts import Post, post
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import missing_scope
from boardkit.views.report import Report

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
    options = BoardOptions(token=token_for(other, session.home, connection.options))
    elsewhere = replace(
        connection,
        target=parse_address(other),
        options=options,
        cap=None,
        base64=False,
        summary=None,
    )
    with closing(elsewhere):
        if elsewhere.session.home.address in (session.home.address, session.board.address):
            raise InvalidInput("--to must name another board")
        elsewhere.run(look_for_board(elsewhere.session))
        if elsewhere.session.replica.opening.is_private:
            raise InvalidInput("--to names a private board, where no auditor could read it")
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
