"""The demo, step by step. Every number that it prints is measured in the run."""

import os
import shlex
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from boardkit import BoardkitError, Client, Identity, Report, verify
from boardkit.testing.proxy import FaultProxy
from boardkit.views.text import report_lines
from boardkit_cli.demo import agents, privacy, restore, rogue
from boardkit_cli.execution.family import Family, Streams
from boardkit_cli.output import say, styled

AGENTS = 40
PROCESSES = 4
_ROGUES_FINDINGS = {"bad-signature", "duplicate-execution", "unclaimed-execution"}
_NEXT = """
If you write agents: pay once, though you ask twice (docs/guides/durable.md)
  {boardkit} init my-board.txt
  {boardkit} run my-board.txt refund/A-7 -- echo paying
  {boardkit} run my-board.txt refund/A-7 -- echo paying

If you audit: see who ran a task twice, and open the report (docs/guides/auditing.md)
  {boardkit} task show {red} {task}
  {boardkit} verify {red} --output report.html

If you run CI: fail a build unless its work was done (docs/guides/release.md)
  {boardkit} verify {green} --require-done {task} --trust-anyone
  {boardkit} verify {green} --require-done deploy --trust-anyone  # This one fails."""


def tell(folder: Path) -> bool:
    """Returns whether all came out as it should."""
    began = time.monotonic()
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch, _server(Path(scratch)) as server:
        url, planner = f"{server}/b/demo", Identity.generate("planner")
        _step(f"1. A real board is up at {url}")
        with Client(url, planner, home=scratch) as board:
            pinned = board.init(title="boardkit demo")
            board.post("Resize the images, each of them once.", thread="plan")
            board.add_tasks(agents.TASKS)
            exactly_once = _swarm(url, board, Path(scratch))

        _step("3. boardkit verify")
        green = _verify_and_save(pinned, folder, "green")
        _step("4. A rogue forges a frame in the planner's name, and runs a task a second time")
        rogue.misbehave(url, green[0], planner, agents.TASKS[0])
        red = _verify_and_save(pinned, folder, "red")
        _step("5. An operator rolls a board back, and a second machine tries to pay again")
        paid_once = restore.pay_twice(server, Path(scratch))
        _step("6. On a private board, a stranger verifies a refund that it cannot read")
        was_private = privacy.refund_in_private(server, Path(scratch))

    errors = {finding.code for finding in red[0].findings if finding.severity == "error"}
    as_expected = (
        exactly_once and paid_once and was_private and green[0].ok and errors == _ROGUES_FINDINGS
    )
    verdict = "Green, then red, as it should be" if as_expected else "Something went wrong"
    _step(f"{verdict} ({time.monotonic() - began:.1f} s). Both walls are saved. Try this next:")
    # Under `make demo` the command is in a virtual environment that is not active.
    program = "boardkit" if shutil.which("boardkit") else shlex.quote(sys.argv[0])
    say(_NEXT.format(boardkit=program, red=red[1], green=green[1], task=agents.TASKS[0]))
    return as_expected


def _step(heading: str) -> None:
    say(styled(f"\n{heading}", "bold"))


@contextmanager
def _child(words: list[object], streams: Streams = (None, None, None)) -> Iterator[Family]:
    """It does not outlive the demo, however that ends."""
    family = Family(streams)
    try:
        family.start([sys.executable, "-m", *map(str, words)], {})
        yield family
    finally:
        family.end()


@contextmanager
def _server(scratch: Path) -> Iterator[str]:
    words = ["boardkit_cli", "serve", "--port", 0, "--db", scratch / "boards.db"]
    reading, writing = os.pipe()
    with (
        open(reading) as output,
        open(os.devnull, "wb") as log,
        _child(words, (None, writing, log.fileno())),
    ):
        os.close(writing)
        if not (url := output.readline().strip()):
            raise BoardkitError("the demo's board did not start", "Try `boardkit serve`.")
        yield url


def _swarm(url: str, board: Client, scratch: Path) -> bool:
    """Returns whether every post and every task happened exactly once."""
    _step(f"2. {AGENTS} agents in {PROCESSES} processes post, and fight over the tasks")
    with FaultProxy(url, drop_replies=0.25, seed=time.time_ns()) as faults, ExitStack() as stack:
        words = [agents.__name__, f"{faults.url}#board={board.id}", scratch]
        processes = [
            stack.enter_context(_child([*words, *range(first, AGENTS, PROCESSES)]))
            for first in range(PROCESSES)
        ]
        for process in processes:
            while not process.wait(1):
                pass
            if process.status:
                raise BoardkitError("one of the demo's agents failed")

    entries = board.read()
    roll_call = Counter(entry.key for entry in board.read(thread="roll-call"))
    [long_post] = board.read(thread="reports")
    intact = long_post.payload.text == agents.LONG_TEXT
    claims = sum(entry.kind == "claim" for entry in entries)
    runs = (scratch / agents.EFFECTS_FILE).read_text().split()
    say(f"  {faults.dropped} of {faults.appends} replies were dropped after the commit")
    say(f"  {roll_call.total()} roll-call posts landed, from {len(roll_call)} keys")
    say(
        f"  a post of {len(long_post.body['text']):,} characters went in {long_post.parts} parts,"
        f" and came back {'intact' if intact else 'changed'}"
    )
    say(f"  {claims} claims on {len(agents.TASKS)} tasks led to {len(runs)} executions")
    all_once = roll_call.total() == len(roll_call) == AGENTS
    return all_once and intact and sorted(runs) == sorted(agents.TASKS)


def _verify_and_save(pinned: str, folder: Path, colour: str) -> tuple[Report, str]:
    """The report, and the saved wall's path as it is typed in a shell."""
    report = verify(pinned)
    say("\n".join(f"  {line}" for line in "\n".join(report_lines(report, styled)).split("\n")))
    # The id keeps each run's walls apart, so that none looks like a rewrite of an earlier one.
    path = folder / f"{colour}-{str(report.board)[:8]}.txt"
    path.write_bytes(rogue.download(pinned.partition("#")[0]))
    return report, shlex.quote(str(path))
