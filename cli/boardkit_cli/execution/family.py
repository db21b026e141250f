"""A command with all that it starts, as one thing to signal, wait for and stop."""

import marshal
import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit_cli.execution import inherited

GRACE_SECONDS = 5.0
#: Descriptors for standard input, output and error. None leaves one as ours is.
Streams = Sequence[int | None]


def find_program(name: str) -> str:
    if (program := shutil.which(name)) is None:
        raise InvalidInput(f"the command {quoted(name)} is not found, or not executable")
    return program


def get_ready() -> None:
    """So that little time passes between a claim and its start."""
    if sys.platform != "win32":
        _guardians()


def _kill_tree(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for process in [(root := psutil.Process(pid)), *root.children(recursive=True)]:
            with suppress(psutil.Error):
                process.kill()


if sys.platform == "win32":

    def _refuse_what_cmd_would_act_on(command: Sequence[str]) -> None:
        """A batch file is run by cmd.exe, which has no safe way to quote these characters."""
        for mark in (each for each in '"%^&|<>\r\n' if each in "".join(command[1:])):
            raise InvalidInput(
                f"{quoted(command[0])} is a batch file, so Windows would act on the {quoted(mark)}"
                " in its arguments",
                "Put the whole command in a script, and run that.",
            )

    class Family:
        """Windows has no signals to pass on, so whatever stops the command kills it."""

        def __init__(self, streams: Streams, *, group: int = 0, lease: float = 0) -> None:
            self._streams = streams
            self._process: subprocess.Popen[bytes] | None = None
            self.status: int | None = None

        def start(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
            (stdin, stdout, stderr), env = self._streams, {**os.environ, **variables}
            # By itself Windows looks only for an .exe, and `npm` is npm.cmd.
            words = [find_program(command[0]), *command[1:]]
            if words[0].lower().endswith((".cmd", ".bat")):
                _refuse_what_cmd_would_act_on(command)
            self._process = subprocess.Popen(
                words, stdin=stdin, stdout=stdout, stderr=stderr, env=env
            )

        def wait(self, seconds: float) -> bool:
            assert self._process
            with suppress(subprocess.TimeoutExpired):
                self.status = self._process.wait(seconds)
            return self.status is not None

        def pass_on(self, number: int, *, to_all: bool) -> None:
            if number != signal.SIGINT:  # The console has given Ctrl-C to the command too.
                self.end()

        def end(self, number: int = signal.SIGTERM) -> None:
            if self._process and self._process.poll() is None:
                _kill_tree(self._process.pid)
                self.status = self._process.wait()

        def leave(self) -> None:
            pass

else:
    import socket
    from functools import cache
    from threading import Lock

    from boardkit_cli.execution import guardian

    @cache
    def _guardians() -> "tuple[socket.socket, subprocess.Popen[bytes]]":
        """The process that forks them. It ends when we do."""
        ours, theirs = socket.socketpair()
        with theirs:
            return ours, subprocess.Popen(
                [sys.executable, "-I", "-S", guardian.__file__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), *inherited.descriptors()),
                process_group=0,
            )

    class Family:
        """Our side of a guardian. Finish with `end` or `leave`."""

        def __init__(self, streams: Streams, *, group: int = 0, lease: float = 60) -> None:
            """The command joins the process `group`, or else has one of its own."""
            self._group, self._lease = group, lease
            self._closed = [n for n in inherited.closed_streams() if streams[n] is None]
            self._ordering, self._is_over = Lock(), False
            self.pid = 0
            #: As `Popen.returncode`; and the signal that last stopped the command.
            self.status: int | None = None
            self.stopped_by: int | None = None
            (orders, self._orders), (self._reports, reports) = os.pipe(), os.pipe()
            given = [n if stream is None else stream for n, stream in enumerate(streams)]
            try:
                socket.send_fds(_guardians()[0], [b"."], [*given, orders, reports])
            finally:
                os.close(orders)
                os.close(reports)
            self._hear()

        def start(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
            """If this raises, the command has not started."""
            added = {
                name.encode(): text.encode(errors="surrogateescape")
                for name, text in variables.items()
            }
            plan = {
                "program": os.fsencode(find_program(command[0])),
                "words": list(map(os.fsencode, command)),
                "environment": inherited.environment() | added,
                "ignored": inherited.ignored_signals(),
                "descriptors": inherited.descriptors(),
                "closed": self._closed,
                "group": self._group,
                "grace": GRACE_SECONDS,
                # With nobody to renew it, the lease has about two thirds of its length left.
                "grace_if_orphaned": min(GRACE_SECONDS, self._lease / 3),
                "path": sys.path,
            }
            with open(self._orders, "wb", closefd=False) as pipe:
                marshal.dump(plan, pipe)
            word, number = self._hear()
            if word == guardian.FAILED:
                raise OSError(number, os.strerror(number))
            self.pid = number

        def wait(self, seconds: float) -> bool:
            """Returns whether the command itself has exited."""
            waiting = select.poll()
            waiting.register(self._reports, select.POLLIN)
            while self.status is None and waiting.poll(seconds * 1000):
                self._hear()
            return self.status is not None

        def send(self, number: int) -> None:
            self._order(guardian.TO_ALL, number)

        def pass_on(self, number: int, *, to_all: bool) -> None:
            """For a signal that we got, which the command may have got too."""
            self._order(guardian.PASS_ON if to_all else guardian.TO_COMMAND, number)

        def end(self, number: int = signal.SIGTERM) -> None:
            """The signal (0 for none), the grace and SIGKILL. It returns when all are gone."""
            self._finish(guardian.END, number)

        def leave(self) -> None:
            self._finish(guardian.LEAVE, 0)

        def _finish(self, order: bytes, number: int) -> None:
            if self._is_over:
                return
            self._order(order, number)
            with self._ordering:
                self._is_over = True
                os.close(self._orders)
            while self._hear()[0]:
                pass
            os.close(self._reports)

        def _order(self, order: bytes, number: int) -> None:
            with self._ordering, suppress(BrokenPipeError):
                if self.pid and not self._is_over:
                    os.write(self._orders, guardian.MESSAGE.pack(order, number))

        def _hear(self) -> tuple[bytes, int]:
            message = os.read(self._reports, guardian.MESSAGE.size)
            word, number = guardian.MESSAGE.unpack(message) if message else (b"", 0)
            if word == guardian.STOPPED:
                self.stopped_by = number
            elif word == guardian.EXITED:
                self.status = number
            elif not word and self.status is None:  # Somebody has killed the guardian.
                self.status = -signal.SIGKILL
                if self.pid:
                    _kill_tree(self.pid)
            return word, number
