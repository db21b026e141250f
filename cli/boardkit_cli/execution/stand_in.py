"""`run` and `lock run` stand in for a bare command: a signal to us is a signal to that."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from boardkit import BoardkitError, Client, Lease, NewTask, PossiblyCommitted
from boardkit.client.command_run import CommandRun, Outcome, Stopped
from boardkit.client.signals import (
    named,
    reacting_to,
    stop_signals,
    stopping_on_signals,
    was_ignored,
)
from boardkit.format.inert import one_line, quoted
from boardkit_cli.execution.command import Command, Execution, LockedExecution
from boardkit_cli.execution.outcome import tell
from boardkit_cli.exits import Exit
from boardkit_cli.output import hint


class _StandIn:
    _kind = Execution

    def __init__(
        self, board: Client, command: Command, lease: int | None, wait: float, rerun: bool = False
    ) -> None:
        self._board, self._command = board, command
        self._tries = CommandRun(board, self._handle, lease=lease, wait=wait, rerun=rerun)
        self._execution: Execution | None = None
        self._stop_signal = 0

    @contextmanager
    def _passing_signals_on(self) -> Iterator[None]:
        heeded = {number for number in stop_signals() if not was_ignored(number)}
        # A command may have a use for these, as dd has for SIGUSR1.
        messages = heeded & {*named("USR1", "USR2", "ALRM")}
        with (
            stopping_on_signals(self._stop, heeded - messages),
            reacting_to(messages, self._tell),
            suppress(Stopped),
        ):
            yield

    def _handle(self, lease: Lease) -> None:
        self._execution = execution = self._kind(self._command, self._board, lease)
        if self._stop_signal:
            execution.stop(self._stop_signal)
        execution.run()

    def _stop(self, number: int) -> None:
        self._stop_signal = number
        if execution := self._execution:
            execution.stop(number)
        self._tries.stop()

    def _tell(self, number: int) -> None:
        if not ((execution := self._execution) and execution.tell(number)):
            self._stop(number)


class LockedStandIn(_StandIn):
    _kind = LockedExecution

    def run(self, names: list[str], slots: int) -> int:
        """Returns the exit code."""
        with self._passing_signals_on():
            self._tries.locked(names, slots)
            assert self._execution
            status, error = self._execution.result["exit"], self._execution.error
            if error and not status:
                hint(f"boardkit: the command failed: {one_line(error)}")
            return 128 - status if status < 0 else status or int(bool(error))
        return 128 + self._stop_signal


class StandIn(_StandIn):
    def run(self, wanted: NewTask, cron: str | None) -> int:
        """Returns the exit code."""
        with self._passing_signals_on():
            if cron is None:
                return self._conclude(self._tries.run(wanted))
            for outcome in self._tries.every(cron, wanted):
                self._conclude_slot(outcome)
        return 128 + self._stop_signal if cron is None else Exit.OK

    def _conclude(self, outcome: Outcome) -> Exit:
        execution, self._execution = self._execution, None
        failure = execution.error if execution and not outcome.error else None
        return tell(outcome, self._command.words, failure)

    def _conclude_slot(self, outcome: Outcome) -> None:
        is_broken = self._execution and self._execution.has_broken_output
        try:
            if self._conclude(outcome) == Exit.OK and outcome.started:
                hint(f"done: {quoted(outcome.standing.task.label)}")
        except PossiblyCommitted as trouble:  # The receipt is sent again by itself.
            hint(f"boardkit: {one_line(trouble.message)}")
        if is_broken:
            raise BoardkitError("stopped, since standard output takes no more")
