"""A new machine's `run` with a summary that is 1,000 frames old, and that summary's size.

python benchmarks/summaries.py [FRAMES…]
"""

import os
import shutil
import sys
import tempfile
from itertools import count
from pathlib import Path

from measuring import MB, at_most, measure, print_table
from sample_boards import board_file, swarm, tasks_only

from boardkit import Identity
from support.cli import BOARDKIT

AGE_FRAMES, ROUNDS = 1000, 3
_numbers = count()


def command(home, *words, **variables):
    os.environ.update(variables, BOARDKIT_HOME=str(home))
    run = measure(*BOARDKIT, *words)
    for name in variables:
        del os.environ[name]
    if run.exit_code:
        sys.exit(f"{words[0]} failed")
    return run


def rows(scratch, recipe, frames):
    board, summary = scratch / "board.txt", scratch / "summary"
    with board_file(recipe, frames).open("rb") as sample, board.open("wb") as file:
        file.writelines(sample.readline() for _ in range(frames - AGE_FRAMES))
        file.flush()
        command(scratch / "warm", "read", board)
        writing = command(scratch / "warm", "summarize", board, "--output", summary)
        shutil.copyfileobj(sample, file)

    def run(home, **variables):
        return command(
            home, "run", board, f"job-{next(_numbers)}", "--", "true", **variables
        ).seconds

    run(scratch / "warm")
    rounds = [
        (run(scratch / f"new-{n}", BOARDKIT_SUMMARY=str(summary)), run(scratch / "warm"))
        for n in range(ROUNDS)
    ]
    new, warm = map(min, zip(*rounds, strict=True))
    what = f"{frames:,} frames of {recipe.__name__.replace('_', ' ')}"
    if frames < 1_000_000:
        figures = f"{new:.2f} s and {warm:.2f} s"
        yield at_most(f"{what}: a new machine's `run`, against a warm one", figures, new / warm, 3)
    else:
        audit = command(scratch / "warm", "verify", board).seconds
        figures = f"{new:.2f} s and {audit:.1f} s"
        yield at_most(
            f"{what}: a new machine's `run`, against `verify`", figures, new / audit, 0.04
        )
    size, text = summary.stat().st_size, board.stat().st_size
    figures = f"{size / MB:.1f} MB and {text / MB:.1f} MB"
    yield at_most(f"{what}: the summary's size, against the text", figures, size / text, 0.15)
    figures = f"{writing.seconds:.1f} s and {writing.peak_bytes / MB:.0f} MB"
    yield [f"{what}: writing it, on a warm machine", figures, "", "", ""]


def every(sizes):
    for frames in sizes:
        with tempfile.TemporaryDirectory() as folder:
            Identity.generate().save(key := Path(folder) / "key")
            os.environ["BOARDKIT_KEY"] = str(key)
            yield from rows(Path(folder), swarm if frames == 150_000 else tasks_only, frames)


if __name__ == "__main__":
    asked = list(map(int, sys.argv[1:])) or [150_000, 1_000_000]
    print_table(["Measure", "Measured", "Ratio", "Target", ""], every(asked))
