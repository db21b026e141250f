"""`boardkit verify`, as a whole process, beside its yardsticks in one run.

    python benchmarks/verify.py [SECTION…]

The sections are speed, tasks, sendings, junk and start; by default all of them run. Rounds
alternate between the things compared. The best of each is kept, since noise only adds time.
The comparison with obsigna needs:

    python -m venv .tools/obsigna && .tools/obsigna/bin/pip install 'obsigna==0.16.*'
"""

import json
import os
import platform
import random
import sys
import tempfile
from pathlib import Path

from measuring import MB, at_least, at_most, measure, print_table
from sample_boards import TOOLS, board_file, swarm, tasks_only

from core.hostile_boards import unfinished_sendings

HERE = Path(__file__).resolve().parent
BOARDKIT = Path(sys.executable).with_name("boardkit")
OBSIGNA_PYTHON = TOOLS / "obsigna" / "bin" / "python"
FRAMES = 100_000
ROUNDS = 3
JUNK_BYTES = 200 * MB
# Linear time would take 4 times as long on 4 times the text, and quadratic 16 times.
MOST_JUNK_RATIO = 5
EMPTY_TYPER_COMMAND = "import typer; typer.run(lambda: None)"


def verify(path, frames):
    """The usual text report of an honest board, which has to pass with all of its frames read."""
    run = measure(BOARDKIT, "verify", path)
    if run.exit_code or f"{frames:,} signed frames" not in run.output:
        sys.exit(f"verify did not pass all of {path.name}:\n{run.output}")
    return run


def rate_printed_by(*command):
    run = measure(*command)
    if run.exit_code:
        sys.exit(f"{command[1]} failed")
    return float(run.output)


def best_rates():
    """Signatures a second: ours, the bare loop's, and obsigna's or None."""
    path, ours, bare, obsigna = board_file(swarm, FRAMES), [], [], []
    for _ in range(ROUNDS):
        ours.append(FRAMES / verify(path, FRAMES).seconds)
        bare.append(rate_printed_by(sys.executable, HERE / "bare_loop.py", FRAMES))
        if OBSIGNA_PYTHON.exists():
            obsigna.append(rate_printed_by(OBSIGNA_PYTHON, HERE / "obsigna_chain.py", FRAMES // 10))
    return max(ours), max(bare), max(obsigna, default=None)


def speed():
    ours, bare, obsigna = best_rates()
    what = f"{FRAMES:,} frames, against"
    figures = f"{ours:,.0f} and {bare:,.0f} a second"
    yield at_least(f"{what} a bare PyNaCl loop on all cores", figures, ours / bare, 0.65)
    if obsigna is None:
        yield [f"{what} obsigna 0.16", "not measured: obsigna is not installed", "", "≥ 5", ""]
    else:
        figures = f"{ours:,.0f} and {obsigna:,.0f} a second"
        yield at_least(f"{what} obsigna 0.16", figures, ours / obsigna, 5)


def tasks():
    frames = 10 * FRAMES
    tenth, run = (verify(board_file(tasks_only, each), each) for each in (FRAMES, frames))
    what = f"{frames:,} frames of tasks, claims and receipts"
    figures = f"{run.seconds:.1f} s and {tenth.seconds:.1f} s"
    yield at_most(f"{what}, time against {FRAMES:,}", figures, run.seconds / tenth.seconds, 11)
    yield at_most(f"{what}, peak memory", f"{frames // 3:,} tasks", run.peak_bytes / MB, 350, " MB")


def sendings():
    count = 10 * FRAMES
    path = board_file(unfinished_sendings, count)
    run = measure(BOARDKIT, "verify", path, "--format", "json")
    findings = json.loads(run.output)["findings"]
    if sum(each["count"] for each in findings if each["code"] == "incomplete-entry") != count:
        sys.exit(f"verify did not report every unfinished sending in {path.name}")
    size = path.stat().st_size
    figures = f"{run.peak_bytes / MB:,.0f} MB and {size / MB:,.0f} MB"
    what = f"{count:,} unfinished sendings, peak memory against the text"
    yield at_most(what, figures, run.peak_bytes / size, 1)


def junk():
    blocks = {
        "random bytes": random.Random(1).randbytes(MB),
        "`[bk1` over and over": b"[bk1" * (MB // 4),
        "`[bk1` on every line": b"[bk1\n" * (MB // 5),
    }
    for name, block in blocks.items():
        quarter, whole = (verify_junk(block, size) for size in (JUNK_BYTES // 4, JUNK_BYTES))
        what = f"{JUNK_BYTES // MB} MB of {name}"
        figures = f"{whole.cpu_seconds:.2f} s and {quarter.cpu_seconds:.2f} s of CPU"
        ratio = whole.cpu_seconds / quarter.cpu_seconds
        yield at_most(f"{what}, time against a quarter of it", figures, ratio, MOST_JUNK_RATIO)
        yield at_most(f"{what}, peak memory", "", whole.peak_bytes / MB, 150, " MB")


def verify_junk(block, size):
    with tempfile.NamedTemporaryFile(suffix=".txt") as file:
        file.writelines([block] * (size // len(block)))
        file.flush()
        run = measure(BOARDKIT, "verify", file.name, "--format", "json")
    if run.exit_code != 1 or json.loads(run.output)["board"] is not None:
        sys.exit(f"verify did not turn the junk down:\n{run.output[:1000]}")
    return run


def start():
    path, ours, typer = board_file(swarm, 40), [], []
    for _ in range(3 * ROUNDS):
        ours.append(verify(path, 40).seconds)
        typer.append(measure(sys.executable, "-c", EMPTY_TYPER_COMMAND).seconds)
    figures = f"{min(ours) / min(typer):.1f} times an empty typer command's {min(typer):.2f} s"
    yield at_most("A file of 40 frames", figures, min(ours), 0.35, " s")


SECTIONS = {section.__name__: section for section in (speed, tasks, sendings, junk, start)}


def main(names):
    if not set(names) <= set(SECTIONS):
        sys.exit(__doc__)
    cores = len(os.sched_getaffinity(0))
    print(f"Python {platform.python_version()}, {cores} cores, load {os.getloadavg()[0]:.1f}\n")
    rows = (row for name in names or SECTIONS for row in SECTIONS[name]())
    print_table(["`boardkit verify` on", "Measured", "Result", "Target", ""], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
