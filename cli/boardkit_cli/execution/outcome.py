"""What `run` says of a task, and the exit code that goes with it."""

from typing import Any

from boardkit.audit.artifacts import recorded_in
from boardkit.audit.provenance import command_digest
from boardkit.client.command_run import Outcome
from boardkit.errors import LeaseLost, PossiblyCommitted
from boardkit.format import inert
from boardkit.format.inert import listed, one_line, quoted
from boardkit.limits import KEPT_OUTPUT_BYTES
from boardkit.views.tasks import remedy_lines, sentence
from boardkit_cli.exits import Exit
from boardkit_cli.output import hint, say


def tell(outcome: Outcome, words: list[str], failure_here: str | None) -> Exit:
    task, error, standing = outcome.standing.task, outcome.error, sentence(outcome.standing)
    if isinstance(error, PossiblyCommitted):
        raise PossiblyCommitted(f"the command has run, but {error.message}", error.advice)
    if isinstance(error, LeaseLost):
        hint(f"boardkit: {one_line(str(error))}")
    elif error:
        raise error
    if failure_here:
        cause = one_line(failure_here)
        hint(f"boardkit: the command failed{'' if cause in standing else f': {cause}'}; {standing}")
        _advise(outcome)
        return Exit.FAILED
    if not (outcome.started and task.state == "done"):
        hint(f"boardkit: {'' if outcome.started else 'not run here: '}{standing}")
    if not outcome.started:
        _show_kept(outcome.result)
    if task.state == "done":
        return _of_done(outcome, words)
    for line in remedy_lines(outcome.standing, "URL"):
        hint(line)
    _advise(outcome)
    has_failed = outcome.standing.why.condition in ("failed", "cancelled", "denied", "not-needed")
    has_failed |= outcome.started and task.state == "failed"  # It was cut off here.
    return Exit.FAILED if has_failed else Exit.NOT_OURS


def _advise(outcome: Outcome) -> None:
    if (
        outcome.standing.why.condition == "in-doubt"
        and outcome.standing.task.ending != "stood-down"
    ):
        hint(
            "If the command is safe to repeat, give `run` the flag --rerun. Do not resolve it as"
            " done if a gate requires it: a gate wants a receipt, and a done task never runs again."
        )


def flaws_of(result: dict[str, Any]) -> list[str]:
    """What the receipt of finished work lacks."""
    leads = {"output_error": "some output was lost: ", "result_file_error": ""}
    flaws = [lead + one_line(str(result[n]), 300) for n, lead in leads.items() if n in result]
    files = recorded_in(result)
    if old := [quoted(each.name, 200) for each in files if each.is_leftover]:
        cure = ". A gate refuses them: build in a clean folder, under a new label" * (
            len(old) < len(files)
        )
        flaws.append(f"its command did not write these artifacts: {listed(old)}{cure}")
    return flaws


def _of_done(outcome: Outcome, words: list[str]) -> Exit:
    result = outcome.result
    if result.get("command_sha256") not in (None, command_digest(words)):
        text = f": {one_line(inert.as_json(result['command']), 300)}" if "command" in result else ""
        hint(f"boardkit: it was done by another command than this one{text}")
    for flaw in flaws_of(result):
        hint(f"boardkit: {quoted(outcome.standing.task.label)} is done, but {flaw}")
    return Exit.FAILED if "result_file_error" in result else Exit.OK


def _show_kept(result: dict[str, Any]) -> None:
    """It is board text, so only its line ends and tabs are left as they are."""
    for name, show in (("output", say), ("stderr", hint)):
        if (text := result.get(name)) and isinstance(text, str):
            rows = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
            show("\n".join(_inert_row(row) for row in rows))
    size = result.get("output_bytes")
    if "output" in result and isinstance(size, int) and size > KEPT_OUTPUT_BYTES:
        hint(f"boardkit: that is only the end of its output, which had {size:,} bytes")


def _inert_row(row: str) -> str:
    shown = "\t".join(map(one_line, row.split("\t")))
    # GitHub's runner obeys a line that starts with `::`.
    return shown.replace(":", r"\x3a", 1) if shown.lstrip().startswith("::") else shown
