"""`run` and `work`: exactly-once for a shell command."""

import shutil
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from boardkit.errors import BoardkitError, InvalidInput, LeaseLost
from boardkit.format.inert import one_line, quoted
from boardkit_cli.connecting import writes
from boardkit_cli.options import (
    CanOption,
    LeaseOption,
    SafetyOption,
    TaskArgument,
    json_option,
    parse_json,
)
from boardkit_cli.output import hint

if TYPE_CHECKING:
    from boardkit import Client, Lease

_Command = Annotated[
    list[str],
    typer.Argument(
        metavar="-- COMMAND…",
        help="It gets BOARDKIT_TASK, BOARDKIT_ATTEMPT, and any input as JSON on standard input.",
    ),
]
_TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Stop a command that runs longer.")
]
_KeepOutput = Annotated[
    bool, typer.Option("--keep-output", help="Put the output's last 64 KiB in the receipt.")
]
_RecordCommand = Annotated[
    bool, typer.Option("--record-command", help="Put the command in the receipt, as text.")
]
_Artifacts = Annotated[
    list[str] | None,
    typer.Option("--artifact", metavar="PATTERN", help="Put these files' digests in the receipt."),
]
_ResultFile = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="The command writes a JSON object there, for the receipt."),
]


@writes
def run(
    board: "Client",
    task: TaskArgument,
    command: _Command,
    safety: SafetyOption = "once",
    task_input: Annotated[str | None, json_option("--input", "What the command is given.")] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="CRON", help="Stay up, and run TASK/SLOT at each slot."),
    ] = None,
    lease: LeaseOption = None,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Wait for somebody else's outcome.")
    ] = 0,
    rerun: Annotated[
        bool,
        typer.Option(
            "--rerun", help="It is safe to repeat: run it again if it failed or is in doubt."
        ),
    ] = False,
    time_limit: _TimeLimit = None,
    keep_output: _KeepOutput = False,
    record_command: _RecordCommand = False,
    artifacts: _Artifacts = None,
    result_file: _ResultFile = None,
) -> None:
    """Run a command once, however many machines try.

    Exit 0: the task is done. 1: it failed. 5: somebody else has it, it waits, or it is in doubt.
    """
    from boardkit import NewTask
    from boardkit_cli.execution.command import Command, ready_for
    from boardkit_cli.execution.record import Recording
    from boardkit_cli.execution.stand_in import StandIn

    if sys.argv[-len(command) - 2 :] == ["--", task, *command] and shutil.which(task):
        raise InvalidInput(
            f"there is no task before --, and {quoted(task)} is a program",
            "Give a label, as in `boardkit run URL TASK -- COMMAND`. Is a variable unset?",
        )
    recording = Recording(keep_output, record_command, artifacts or (), result_file)
    wanted = NewTask(task, parse_json(task_input, "--input"), safety)
    what = Command(command, recording, time_limit, stands_in=True)
    with ready_for(what):
        raise typer.Exit(StandIn(board, what, lease, wait, rerun).run(wanted, every))


@writes
def work(
    board: "Client",
    command: _Command,
    match: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Take only tasks that match. Only * is special."),
    ] = None,
    lease: LeaseOption = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit when no more work is in sight.")
    ] = False,
    concurrency: Annotated[int, typer.Option(help="How many commands run at once.")] = 1,
    can: CanOption = None,
    time_limit: _TimeLimit = None,
    grace: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="After SIGTERM, until movable tasks are handed back."),
    ] = 10,
    steal: Annotated[bool, typer.Option(help="When idle, relieve other workers' queues.")] = True,
    keep_summary: Annotated[
        bool, typer.Option("--keep-summary", help="Write BOARDKIT_SUMMARY anew as the board grows.")
    ] = False,
    keep_output: _KeepOutput = False,
    record_command: _RecordCommand = False,
    artifacts: _Artifacts = None,
    result_file: _ResultFile = None,
) -> None:
    """Be a worker: claim tasks, and run a command for each."""
    from boardkit import Worker, steal_from_slowest
    from boardkit.client.command_run import is_private
    from boardkit_cli.execution.command import Command, Execution, ready_for
    from boardkit_cli.execution.outcome import flaws_of
    from boardkit_cli.execution.record import Recording

    if result_file and concurrency > 1:
        raise InvalidInput("commands that run at once cannot share a --result-file")
    recording = Recording(keep_output, record_command, artifacts or (), result_file)
    what = Command(command, recording, time_limit, stands_in=False)
    obstacles: list[BoardkitError] = []

    def give_up(obstacle: BoardkitError) -> None:
        """Every other task would fare the same."""
        if not obstacles:
            worker.stop()
        obstacles.append(obstacle)

    def handle(held: "Lease") -> None:
        execution, which = Execution(what, board, held), quoted(held.task)
        try:
            execution.run()
        except InvalidInput as cannot_start:
            return give_up(cannot_start)
        except LeaseLost as lost:
            if not held.ended:
                raise
            execution.error = lost.message
        finally:
            if execution.has_broken_output:
                give_up(BoardkitError("stopped, since standard output takes no more"))
        verdict = "failed" if execution.error else "done"
        notes = [one_line(execution.error)] if execution.error else flaws_of(execution.result)
        notes = [] if is_private(held) else notes  # A worker's log is no place for private text.
        return hint("; ".join([f"{verdict}: {which}, attempt {held.attempt}", *notes]))

    worker = Worker(
        board,
        dict.fromkeys(match or ["*"], handle),
        concurrency=concurrency,
        lease=lease,
        can=can or (),
        grace=grace,
        steal=steal_from_slowest if steal else None,
        keep_summary=keep_summary,
    )
    with ready_for(what):
        tally = worker.run(until_idle=until_idle)
    hint(f"{tally['done']} done, {tally['fail']} failed, {tally['release']} handed back")
    if obstacles:
        raise obstacles[0]
