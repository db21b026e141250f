"""`snapshot`, `checkpoint`, `witness` and `prove`."""

import sys
from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line
from boardkit_cli.audit_options import (
    AllowNoiseOption,
    BoardOption,
    ConfigOption,
    NoConfigOption,
    config_file,
    option,
    policy_from,
)
from boardkit_cli.connecting import load_identity, show_notices
from boardkit_cli.options import (
    AgentOption,
    Format,
    FormatOption,
    KeyOption,
    KindOption,
    ReverseOption,
    SettleOption,
    TimeoutOption,
    UrlArgument,
)
from boardkit_cli.output import hint, say_either
from boardkit_cli.reports import writing

if TYPE_CHECKING:
    from boardkit import Report
    from boardkit.audit.verify import Auditor

_Output = Annotated[
    str | None, option("--output", "FILE", None, "Write it here, as a whole or not at all.")
]


def snapshot(
    url: UrlArgument,
    output: _Output = None,
    archive: Annotated[
        bool, option("--archive", None, None, "End at the last move: an address for the board.")
    ] = False,
    settle: SettleOption = None,
    reverse: ReverseOption = False,
    timeout: TimeoutOption = 60,
    kind: KindOption = None,
) -> None:
    """Save a board's text, which then verifies offline. Its guards are not saved."""
    from boardkit.audit.proofs.snapshot import save_text
    from boardkit.audit.source import open_source
    from boardkit.boards.registry import BoardOptions

    if output is None and sys.stdout.isatty():
        raise InvalidInput("a board's raw text is not safe for a terminal", "Use --output FILE.")
    places, pinned = open_source(url, None, BoardOptions(kind, None, reverse, settle=settle))
    with writing(output, "board", url) as file:
        size = save_text(places, pinned, timeout, file, archive=archive)
    pin = f" with --board {pinned}" if pinned else ""
    hint(f"Saved {size:,} bytes, unchecked. Run `boardkit verify` on them{pin}.")


def checkpoint(
    context: typer.Context,
    url: UrlArgument,
    output: _Output = None,
    form: FormatOption = Format.TEXT,
    board: BoardOption = None,
    config: ConfigOption = None,
    no_config: NoConfigOption = False,
    key: KeyOption = None,
    agent: AgentOption = None,
    reverse: ReverseOption = False,
    timeout: TimeoutOption = 60,
    kind: KindOption = None,
    settle: SettleOption = None,
) -> None:
    """Verify a board, and print its head as a signed C2SP checkpoint."""
    from boardkit.audit.proofs.checkpoints import refuse_replacing_evidence, sign_checkpoint
    from boardkit.format.notes import verifier_key
    from boardkit.views.as_json import inert_json

    identity = load_identity(key, agent)
    with writing(output, "checkpoint", url, key) as file:
        auditor = _auditor(context)
        report = auditor.verdict()
        if output:
            refuse_replacing_evidence(output, auditor.scan)
        text, vkey = sign_checkpoint(report, identity).text, verifier_key(identity.key)
        fields = {"board": report.board, "head": asdict(report.head), "verifier_key": vkey}
        file.write((inert_json(fields | {"checkpoint": text}) if form == "json" else text).encode())
    _warn_unless_ok(report)


def witness(
    context: typer.Context,
    url: UrlArgument,
    to: Annotated[
        str | None, option("--to", "OTHER", None, "Post a checkpoint on that board instead.")
    ] = None,
    allow_noise: AllowNoiseOption = False,
    form: FormatOption = Format.TEXT,
    config: ConfigOption = None,
    no_config: NoConfigOption = False,
    key: KeyOption = None,
    agent: AgentOption = None,
    timeout: TimeoutOption = 60,
    kind: KindOption = None,
    settle: SettleOption = None,
    reverse: ReverseOption = False,
) -> None:
    """Verify a board, and if it is ok, sign the head that was verified."""
    from boardkit import Client
    from boardkit.audit.proofs.witnesses import post_checkpoint, sign_head
    from boardkit.client.base import connection_of

    show_notices()
    identity, report = load_identity(key, agent), _auditor(context).verdict()
    client = Client(url, identity, timeout=timeout, kind=kind, reverse=reverse, settle=settle)
    with closing(client):
        via = connection_of(client)
        receipt = sign_head(via, report) if to is None else post_checkpoint(via, report, to)
    place = "" if to is None else " on the other board"
    text = f"Witnessed {report.head}: entry #{receipt.index} {receipt.id}{place}"
    say_either(form, asdict(receipt) | {"head": asdict(report.head)}, text)


def prove(
    context: typer.Context,
    url: UrlArgument,
    entry: Annotated[
        str, typer.Argument(metavar="ENTRY", help="Its index or id, or the label of a done task.")
    ],
    output: _Output = None,
    board: BoardOption = None,
    config: ConfigOption = None,
    no_config: NoConfigOption = False,
    key: KeyOption = None,
    agent: AgentOption = None,
    reverse: ReverseOption = False,
    timeout: TimeoutOption = 60,
    kind: KindOption = None,
    settle: SettleOption = None,
) -> None:
    """Write a receipt file for one entry, which `boardkit verify` checks offline."""
    from boardkit.audit.proofs import receipt_files

    identity = load_identity(key, agent)
    with writing(output, "receipt", url, key) as file:
        text, found, left_out, report = receipt_files.prove(_auditor(context), entry, identity)
        file.write(text.encode())
    what = f"entry #{found.index} (line {found.line}), a {found.kind} by {found.name}"
    hint(f"This is a receipt for {what}.")
    for fact in left_out:
        hint(f"The receipt cannot show that {fact}.")
    _warn_unless_ok(report)


def _auditor(context: typer.Context) -> "Auditor":
    from boardkit.audit.verify import Auditor, clock_at
    from boardkit.boards.registry import BoardOptions

    given = context.params
    file = config_file(given["url"], given["config"], given["no_config"])
    policy = policy_from(file, given)
    if file:
        hint(f"Settings were read from {one_line(file)}.")
    options = BoardOptions(given["kind"], None, given["reverse"], settle=given["settle"])
    return Auditor(given["url"], policy.without_gates(), options, given["timeout"], clock_at(None))


def _warn_unless_ok(report: "Report") -> None:
    if not report.ok:
        hint(
            "boardkit: this says only what the board holds, and it is not ok: run `boardkit verify`"
        )
