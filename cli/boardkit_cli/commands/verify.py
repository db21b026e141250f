"""`verify` and `explain`."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boardkit.errors import BoardkitError, InvalidInput
from boardkit.limits import MIB
from boardkit_cli import reports
from boardkit_cli.audit_options import (
    CONFIG,
    GATES,
    HEADS,
    RECEIPTS,
    SETTINGS,
    AllowNoiseOption,
    BoardOption,
    ConfigOption,
    NoConfigOption,
    config_file,
    only,
    option,
    policy_from,
)
from boardkit_cli.exits import Exit
from boardkit_cli.options import (
    Format,
    FormatOption,
    KindOption,
    ReverseOption,
    SettleOption,
    TimeoutOption,
)
from boardkit_cli.output import say, say_json, styled
from boardkit_cli.reports import Reporter, ReportFormat, refuse_overwriting

if TYPE_CHECKING:
    from boardkit import Policy, Report


def verify(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="URL|PATH|-", help="The board, a snapshot, or a receipt file.")
    ],
    board: BoardOption = None,
    now: Annotated[
        str | None, option("--now", "TIME", None, "Judge leases and clocks as of this time.")
    ] = None,
    allow_noise: AllowNoiseOption = False,
    strict: Annotated[bool, option("--strict", None, None, "Fail on warnings too.")] = False,
    everything: Annotated[bool, option("--all", None, None, "Show every finding.")] = False,
    form: Annotated[
        ReportFormat, option("--format", "FORMAT", None, f"{', '.join(ReportFormat)}.")
    ] = ReportFormat.TEXT,
    outputs: Annotated[
        list[str] | None,
        option("--output", "[FORMAT=]FILE", None, "Also write a report here. Repeatable."),
    ] = None,
    follow: Annotated[
        bool, option("--follow", None, None, "Keep watching, and print each new finding.")
    ] = False,
    variables: Annotated[
        list[str] | None,
        option("--var", "NAME=VALUE", GATES, "For {NAME} in a requirement. Repeatable."),
    ] = None,
    require_done: Annotated[
        list[str] | None, option("--require-done", "TASK", GATES, "A label or a glob. Repeatable.")
    ] = None,
    require_complete: Annotated[
        bool, option("--require-complete", None, GATES, "There are tasks, each done or cancelled.")
    ] = False,
    accept_resolved: Annotated[
        bool, option("--accept-resolved", None, GATES, "A task closed by hand counts as done.")
    ] = False,
    max_age: Annotated[
        list[str] | None,
        option(
            "--max-age", "AGE", GATES, "Of each required receipt, or the newest entry: 90, 12h."
        ),
    ] = None,
    min_witnesses: Annotated[
        list[int] | None,
        option("--min-witnesses", "N", GATES, "Other keys that saw each required receipt."),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        option("--fail-on", "CODE", GATES, "Make this finding an error. Repeatable."),
    ] = None,
    no_failed_tasks: Annotated[
        bool, option("--no-failed-tasks", None, GATES, "Fail if any task has failed.")
    ] = False,
    require_gate: Annotated[
        bool, option("--require-gate", None, GATES, "It is wrong use to ask for no gate.")
    ] = False,
    signers: Annotated[
        list[str] | None,
        option("--signers", "FILE", GATES, "Only these keys count (allowed_signers)."),
    ] = None,
    trust_anyone: Annotated[
        bool, option("--trust-anyone", None, GATES, "Judge gates though strangers can write.")
    ] = False,
    artifacts_from: Annotated[
        list[str] | None,
        option("--artifacts-from", "DIR", GATES, "Look for a requirement's artifacts here."),
    ] = None,
    wait: Annotated[
        str | None, option("--wait", "SECONDS", GATES, "Wait while more text could make it pass.")
    ] = None,
    checkpoint: Annotated[
        list[str] | None,
        option("--checkpoint", "FILE", HEADS, "The board must extend it. Repeatable."),
    ] = None,
    update_checkpoint: Annotated[
        list[str] | None,
        option("--update-checkpoint", "FILE", HEADS, "Check it, then move it forward."),
    ] = None,
    witnessed_on: Annotated[
        list[str] | None,
        option("--witnessed-on", "OTHER", HEADS, "Check the checkpoints on that board."),
    ] = None,
    witness_signers: Annotated[
        list[str] | None,
        option("--witness-signers", "FILE", HEADS, "Only these keys' checkpoints count there."),
    ] = None,
    summary: Annotated[
        list[str] | None,
        option("--summary", "ADDRESS", HEADS, "Fail unless this summary is true."),
    ] = None,
    expect_task: Annotated[
        list[str] | None,
        option("--expect-task", "LABEL", RECEIPTS, "The entry must be a done for this task."),
    ] = None,
    artifacts: Annotated[
        list[str] | None,
        option("--artifact", "PATH", RECEIPTS, "The entry must record this file. Repeatable."),
    ] = None,
    export: Annotated[
        str | None, option("--export", "FOLDER", RECEIPTS, "Save its signatures for ssh-keygen.")
    ] = None,
    config: ConfigOption = None,
    no_config: NoConfigOption = False,
    write_waivers: Annotated[
        str | None,
        option("--write-waivers", "REASON", SETTINGS, "Waive today's findings, in the settings."),
    ] = None,
    waive_until: Annotated[
        str | None, option("--waive-until", "DAY", SETTINGS, "The last day of those waivers.")
    ] = None,
    guards: Annotated[
        bool | None,
        option("--guards/--no-guards", None, HEADS, "Read the board's guards. For a URL it does."),
    ] = None,
    key: Annotated[
        str | None,
        option("--key", "PATH", None, "Open a private board's values. Reports may then hold them."),
    ] = None,
    settle: SettleOption = None,
    reverse: ReverseOption = False,
    timeout: TimeoutOption = 60,
    kind: KindOption = None,
    token_from: Annotated[
        str | None,
        option("--token-from", "VARIABLE", None, "Use the token in this variable, and no other."),
    ] = None,
) -> None:
    """Check every signature and rule of a board. It needs no key, and never writes to the board."""
    file = config_file(source, config, no_config)
    reporter = Reporter(form, outputs or [], everything)
    lists = (
        signers,
        witness_signers,
        checkpoint,
        update_checkpoint,
        witnessed_on,
        artifacts,
        summary,
    )
    inputs = [source, file, key, *(path for paths in lists for path in paths or ())]
    refuse_overwriting((path for _, path in reporter.files), inputs)
    reporter.begin()
    try:
        _check_use(source, reporter, context.params)
        report = _judge(source, file, reporter, context.params)
    except BoardkitError as error:
        reporter.no_verdict(error)
        raise
    if not follow:
        reporter.verdict(report)
    raise typer.Exit(Exit.OK if report.ok else Exit.FAILED)


def _check_use(source: str, reporter: Reporter, given: dict[str, Any]) -> None:
    reason = given["write_waivers"]
    is_plain = given["form"] in ("text", "json") and not reporter.files
    if given["follow"] and (not is_plain or reason is not None or source == "-"):
        raise InvalidInput("--follow prints a live board's findings as text or json, and no more")
    if reason is None and given["waive_until"] is not None:
        raise InvalidInput("--waive-until needs --write-waivers")
    if reason is not None and given["no_config"]:
        raise InvalidInput("--write-waivers writes to the settings, so it cannot have --no-config")


def _judge(source: str, file: str | None, reporter: Reporter, given: dict[str, Any]) -> "Report":
    from boardkit.audit.source import is_receipt_file
    from boardkit.audit.verify import Auditor, clock_at
    from boardkit.boards.registry import BoardOptions

    reason, text = given["write_waivers"], sys.stdin.buffer if source == "-" else source
    path = os.path.expanduser(file or "")
    is_new = reason is not None and not (os.path.exists(path) and os.path.getsize(path))
    policy = policy_from(None if is_new else file, given)
    if source != "-" and reason is None and not given["follow"] and is_receipt_file(source):
        from boardkit.audit.proofs.receipt_files import verify_receipt

        return verify_receipt(
            source,
            policy=policy,
            now=given["now"],
            export=given["export"],
            expect_task=only("expect_task", given["expect_task"]),
            artifacts=given["artifacts"] or (),
        )
    for name in ("export", "expect_task", "artifacts"):
        if given[name] not in (None, (), []):
            flag = name.replace("_", "-").removesuffix("s")
            raise InvalidInput(f"--{flag} is for a receipt file", "Make one with `boardkit prove`.")

    if policy.wait:
        from boardkit_cli.connecting import show_notices

        show_notices()
    token = None if given["token_from"] is None else os.environ.get(given["token_from"], "")
    if token == "":
        raise InvalidInput("--token-from names a variable that is not set, or is empty")
    options = BoardOptions(given["kind"], token, given["reverse"], settle=given["settle"])
    clock, timeout, guards = clock_at(given["now"]), given["timeout"], given["guards"]
    key = None
    if given["key"] is not None:
        from boardkit_cli.connecting import load_identity

        key = load_identity(given["key"])
    with _progress() as progress:

        def audit(policy: "Policy") -> Auditor:
            shown = None if given["follow"] else progress
            return Auditor(
                text,
                policy,
                options,
                timeout,
                clock,
                shown,
                guards=guards,
                history=reporter.needs_history,
                key=key,
            )

        if given["follow"]:
            return reports.follow(audit(policy), given["form"] == "json")
        if reason is None:
            return audit(policy).verdict()
        return reports.write_waivers(audit, policy, file or CONFIG, reason, given["waive_until"])


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None] | None]:
    """On a terminal, a live count once a megabyte or a second has gone by."""
    with ExitStack() as stack:
        shown: list[Any] = []
        began = time.monotonic()

        def update(size: int, frames: int) -> None:
            if size < MIB and time.monotonic() - began < 1:
                return
            if not shown:
                from rich.console import Console

                shown.append(stack.enter_context(Console(stderr=True).status("")))
            shown[0].update(f"Verifying: {frames:,} frames in {size / 1e6:,.0f} MB so far")

        yield update if sys.stderr.isatty() else None


def explain(
    code: Annotated[
        str | None, typer.Argument(metavar="CODE", help="A finding's code. Leave out to list all.")
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Say what a finding means, and what to do about it."""
    from boardkit.audit.findings import rule_for
    from boardkit.views.rules import RULES

    if code is not None:
        rule_for(code)
    if output is Format.JSON:
        rules = {name: {"code": name} | rule._asdict() for name, rule in RULES.items()}
        say_json(rules[code] if code else list(rules.values()))
    elif code:
        severity, meaning, advice = RULES[code]
        say(f"{styled(code, 'bold')} ({severity})\n{meaning}\n→ {advice}")
    else:
        say("\n".join(f"{rule.severity:8}{name}" for name, rule in RULES.items()))
