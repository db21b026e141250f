"""One run of a command under a lease, from its start to its receipt."""

import json
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from boardkit import BoardkitError, Client, FinalFailure, InvalidInput, Lease, LeaseLost
from boardkit.audit.artifacts import recorded_in
from boardkit.audit.provenance import Versions, describe_artifacts, versions_of
from boardkit.client.command_run import (
    Stopped,
    follows_an_interrupted_run,
    hand_back,
    lock_token,
    report_stop,
    terms_of,
    variables_for,
)
from boardkit.client.signals import named
from boardkit.format.inert import quoted
from boardkit.limits import ENVIRONMENT_VALUE_CHARS
from boardkit.work.failures import describe_error
from boardkit.work.finish import EndedOtherwise
from boardkit.work.lease import check_lease
from boardkit_cli.execution.family import Family, find_program, get_ready
from boardkit_cli.execution.record import Recording, ResultFile
from boardkit_cli.execution.relay import check_output, check_reader, hand_over_all
from boardkit_cli.execution.streams import OURS, CommandStreams
from boardkit_cli.execution.terminal import Job, our_job, suspending_commands_too

_CHECK_SECONDS = 0.05
# A signal to the whole group may end the command before we have heard of it.
_SIGNAL_LAG_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Command:
    words: list[str]
    recording: Recording
    time_limit: float | None
    #: `run` stands in for a bare command, and shares its standard input and its place in the
    #: foreground. A worker's commands are kept apart, so that Ctrl-C lets them finish.
    stands_in: bool

    def __post_init__(self) -> None:
        check_lease(1, self.time_limit)


@contextmanager
def ready_for(command: Command) -> Iterator[None]:
    """What cannot be done is refused here, before any claim."""
    find_program(command.words[0])
    check_output()
    get_ready()
    try:
        with suspending_commands_too():
            yield
    finally:
        hand_over_all()


class Execution:
    def __init__(self, command: Command, board: Client, lease: Lease) -> None:
        self._command, self._of_board, self._lease = command, variables_for(board), lease
        self._group = our_job() if command.stands_in else 0
        self._family: Family | None = None
        self._starting = threading.Lock()
        self._stop_signal: int | None = None
        self._told_at = math.inf
        #: Once it has run: why it failed, the receipt's result, and whether our output is gone.
        self.error: str | None = None
        self.result: dict[str, Any] = {}
        self.has_broken_output = False

    def run(self) -> None:
        """Run it and end the claim. It raises `LeaseLost` if the command had to be stopped."""
        lease, recording = self._lease, self._command.recording
        result_file = ResultFile(recording.result_file) if recording.result_file else None
        before = versions_of(recording.artifacts)
        with self._starting:
            family, streams = self._start(self._variables())
        began = time.monotonic()
        with closing(Job(family, is_apart=not self._group)) as job:
            try:
                lost = self._supervise(family, job, began + (self._command.time_limit or math.inf))
                seconds = round(time.monotonic() - began, 3)
                streams.drain(lambda: bool(lost or self._stop_signal or self._loss()))
                self.has_broken_output = streams.are_broken
                self.error = _in_words(family.status) or streams.loss
                if was_told := self._told_at < began + seconds + _SIGNAL_LAG_SECONDS:
                    ending = _in_words(family.status) or "exit status 0"
                    self.error = f"it was told to stop by signal {self._stop_signal}: {ending}"
                if not (lost or self.error):
                    self._record_artifacts(before)
                # A bare command may leave a daemon behind. But nothing may overlap a retry.
                if not (self.error and terms_of(lease).movable):
                    family.leave()
            finally:
                family.end()
        self.result |= {"exit": family.status, "seconds": seconds}
        self.result |= streams.summary(bool(lost or self.error))
        self.result |= recording.of_command(self._command.words)
        self.result |= result_file.fields() if result_file else {}
        self._report(lost, was_told)

    def stop(self, number: int) -> None:
        """Pass a signal on to all of it. What outlives the command then gets the grace."""
        self._stop_signal, self._told_at = number, min(self._told_at, time.monotonic())
        if self._family:
            self._family.pass_on(number, to_all=True)

    def tell(self, number: int) -> bool:
        """Pass a signal on to the command alone. Returns False if it has not started."""
        with self._starting:  # It may be running already.
            family = self._family
        if family:
            family.pass_on(number, to_all=False)
        return family is not None

    def _variables(self) -> dict[str, str]:
        lease = self._lease
        checkpoint = json.dumps(lease.last_checkpoint)
        if len(checkpoint) > ENVIRONMENT_VALUE_CHARS:
            # It is no JSON, so that no command takes it for a fresh start.
            checkpoint = "too long: get it with `boardkit task show --format json`"
        if "\0" in lease.task:
            raise FinalFailure("its label does not fit an environment variable")
        return self._of_board | {
            "BOARDKIT_TASK": lease.task,
            "BOARDKIT_ATTEMPT": str(lease.attempt),
            "BOARDKIT_CLAIM": lease.claim,
            "BOARDKIT_IDEMPOTENCY_KEY": lease.idempotency_key,
            "BOARDKIT_CHECKPOINT": checkpoint,
        }

    def _start(self, variables: dict[str, str]) -> tuple[Family, CommandStreams]:
        """If the command does not start, its task is handed back."""
        command, lease, family = self._command, self._lease, None
        given = OURS if command.stands_in and lease.input is None else lease.input
        try:
            check_reader()
            streams = CommandStreams(given, command.recording.output)
            try:
                family = Family(streams.descriptors, group=self._group, lease=terms_of(lease).lease)
                lease.check()
                if self._stop_signal:
                    raise Stopped
                family.start(command.words, variables)
            finally:
                streams.begin()
        except BaseException as error:
            if family:
                family.end()
            hand_back(lease)
            if isinstance(error, OSError):
                raise _cannot_start(command.words[0], error) from None
            raise
        self._family = family
        if self._stop_signal:
            self.stop(self._stop_signal)
        return family, streams

    def _supervise(self, family: Family, job: Job, stop_at: float) -> LeaseLost | None:
        """Returns why the command was stopped. The lease is renewed until all of it is gone."""
        while not family.wait(_CHECK_SECONDS):
            lost = self._loss(stop_at)
            if lost and not family.wait(0):
                family.end()
                return lost
            job.tend()
        if self._stop_signal:
            family.end(0 if self._stop_signal == signal.SIGTERM else signal.SIGTERM)
        elif family.status and -family.status in named("INT", "TERM", "HUP", "QUIT", "KILL"):
            family.end()
        return None

    def _loss(self, stop_at: float = math.inf) -> LeaseLost | None:
        lease = self._lease
        try:
            lease.check()
        except LeaseLost as lost:
            if not lease.ended:  # A command that has ended the claim itself may go on.
                return lost
        if time.monotonic() >= stop_at:
            return LeaseLost(
                f"the lease on {quoted(lease.task)} is lost: it ran past its time limit"
            )
        return None

    def _record_artifacts(self, before: Versions) -> None:
        try:
            if patterns := self._command.recording.artifacts:
                self.result["artifacts"] = describe_artifacts(patterns, before)
                is_old = all(each.is_leftover for each in recorded_in(self.result))
                if is_old and follows_an_interrupted_run(self._lease):
                    self.error = (
                        "it wrote none of its artifacts, which the run that was interrupted may"
                        " have left half made. Remove them, and run it again. If the command only"
                        " reads them, and you know that they are whole, use a new label"
                    )
        except InvalidInput as fault:
            self.error = fault.message
        except OSError as fault:
            self.error = f"cannot look for its artifacts: {fault.strerror}"

    def _report(self, lost: LeaseLost | None, was_told: bool) -> None:
        lease = self._lease
        # The command may have ended the claim itself, with `boardkit task`.
        with suppress(EndedOtherwise):
            if lost:
                report_stop(lease, describe_error(lost), self.result, is_signal=False)
            elif was_told:
                report_stop(lease, str(self.error), self.result, is_signal=True)
            elif self.error:
                lease.fail(self.error, result=self.result)
            else:
                lease.done(self.result)
        if lost:
            raise lost


class LockedExecution(Execution):
    """Its lease is on a lock, which gets no receipt."""

    def _variables(self) -> dict[str, str]:
        return self._of_board | {"BOARDKIT_LOCK_TOKEN": str(lock_token(self._lease))}

    def _report(self, lost: LeaseLost | None, was_told: bool) -> None:
        if lost:
            self._lease.check()
            raise BoardkitError("the command ran past its time limit, and was stopped")


def _in_words(status: int | None) -> str | None:
    if not status:
        return None
    return f"exit status {status}" if status > 0 else f"signal {-status}"


def _cannot_start(name: str, error: OSError) -> InvalidInput:
    return InvalidInput(
        f"the command {quoted(name)} could not be started: {error.strerror}",
        "Its task was handed back."
        + (" Check the program in its #! line." if isinstance(error, FileNotFoundError) else ""),
    )
