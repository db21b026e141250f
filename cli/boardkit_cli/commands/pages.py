"""`page` and `evidence`: what somebody who has no boardkit needs to check a board."""

import sys
from typing import Annotated

from boardkit.errors import InvalidInput
from boardkit.format.inert import one_line
from boardkit_cli.audit_options import BoardOption, only, option
from boardkit_cli.connecting import load_identity
from boardkit_cli.options import (
    AgentOption,
    KeyOption,
    KindOption,
    ReverseOption,
    SettleOption,
    TimeoutOption,
    UrlArgument,
)
from boardkit_cli.output import hint, say
from boardkit_cli.reports import writing


def page(
    output: Annotated[
        str | None, option("--output", "FILE", None, "Write it here, such as verify.html.")
    ] = None,
) -> None:
    """Write one web page that checks a board in any browser, with no network."""
    from boardkit.views.html.checker import checker_page

    if output is None and sys.stdout.isatty():
        raise InvalidInput("the page is too long for a terminal", "Use --output verify.html.")
    with writing(output, "report") as file:
        file.write(checker_page().encode())
    if output is not None:
        hint(f"Open {one_line(output)} in a browser, and drop a saved board on it.")


def evidence(
    url: UrlArgument,
    output: Annotated[str, option("--output", "DIR", None, "A folder that is new or empty.")],
    task: Annotated[
        str | None, option("--task", "LABEL", None, "Only this task's history, with its steps.")
    ] = None,
    board: BoardOption = None,
    key: KeyOption = None,
    agent: AgentOption = None,
    settle: SettleOption = None,
    reverse: ReverseOption = False,
    timeout: TimeoutOption = 60,
    kind: KindOption = None,
) -> None:
    """Write a folder that a third party can check with only a browser and ssh-keygen."""
    from boardkit.audit.proofs.evidence import write_evidence
    from boardkit.audit.proofs.sshsig import ssh_fingerprint
    from boardkit.boards.registry import BoardOptions
    from boardkit.views.wording import summary, verdict

    options = BoardOptions(kind, None, reverse, settle=settle)
    pinned, identity = only("board", board), load_identity(key, agent)
    report = write_evidence(
        url,
        output,
        identity,
        task=task,
        board=pinned,
        options=options,
        timeout=timeout,
        opens=key is not None,
    )
    say(f"Wrote {one_line(output)}. Its README.txt says how to check it.")
    if key is not None and report.access == "private":
        say("history.csv may hold private text. To keep that out, give the key in BOARDKIT_KEY.")
    unread = " Its guards were not read: `verify` does that." if report.quorum else ""
    say(f"The board's text is {verdict(report)}: {summary(report)}.{unread}")
    key = f"{identity.key}, whose fingerprint is {ssh_fingerprint(identity.key)}"
    say(f"Send these by another way: board {report.board}, and your key {key}.")
