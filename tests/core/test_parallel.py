"""Whatever becomes of the child processes, the verdicts are those of a plain check."""

import functools
import subprocess
import sys

import pytest

from boardkit.client import parallel
from boardkit.client.parallel import ParallelChecker
from boardkit.format.signatures import CHECK_BYTES, pack_check
from core.reading import Reading
from support.walls import Wall


@functools.cache
def wall_with_forgeries():
    wall = Wall()
    for number in range(150):
        forged = {"sig": "0" * 128, "joins": False} if number % 7 == 0 else {}
        wall.post("ada", **forged)
    return wall


def batches():
    lines = wall_with_forgeries().data.splitlines(keepends=True)
    return [b"".join(lines[start : start + 10]) for start in range(0, len(lines), 10)]


def assert_reads_rightly(checker, pieces):
    wall = wall_with_forgeries()
    reading = Reading(pieces, wall.now_ms, checker=checker)
    assert [each.line for each in reading.findings] == list(range(2, 152, 7))
    assert reading.reader.head.root == wall.root()


@pytest.fixture
def children(monkeypatch):
    """The processes that are started, on a machine with two cores where 20 checks are a backlog."""
    started, start = [], subprocess.Popen

    def record(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", record)
    monkeypatch.setattr(parallel, "core_count", lambda: 2)
    monkeypatch.setattr(parallel, "_BACKLOG_CHECKS", 20)
    return started


@pytest.fixture
def checker(children):
    checker = ParallelChecker()
    yield checker
    checker.rest()


def test_the_children_do_the_checks_and_end_at_rest(checker, children, monkeypatch):
    done_here, run_checks = [], parallel.run_checks
    monkeypatch.setattr(parallel, "run_checks", lambda c: done_here.append(c) or run_checks(c))
    assert_reads_rightly(checker, batches())
    assert (done_here, [child.poll() for child in children]) == ([], [None, None])
    checker.rest()
    assert None not in [child.poll() for child in children]


def test_a_small_read_starts_no_child(checker, children):
    assert Reading(batches()[:2], 0, checker=checker).reader.head.size == 17
    assert children == []


@pytest.mark.parametrize("batch", [3, 12])
def test_a_child_that_dies_changes_no_verdict(checker, children, batch):
    def pieces():
        yield from batches()[:batch]
        children[0].kill()
        children[0].wait()
        yield from batches()[batch:]

    assert_reads_rightly(checker, pieces())


@pytest.mark.parametrize(
    "program",
    [
        "import sys; sys.stdout.buffer.write(b'\\1' * 9999); sys.stdout.flush(); sys.stdin.read()",
        "import hashlib, sys; read = sys.stdin.buffer.read; checks = read(int.from_bytes(read(4)));"
        "sys.stdout.buffer.write(hashlib.sha256(checks).digest() + b'\\1')",
    ],
    ids=["prints something else", "dies in mid-answer"],
)
def test_a_child_that_does_not_answer_properly_passes_nothing(checker, monkeypatch, program):
    monkeypatch.setattr(parallel, "_CHILD_PROGRAM", program)
    assert_reads_rightly(checker, batches())


def test_children_that_cannot_start_change_no_verdict(checker, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert_reads_rightly(checker, batches())


def test_an_answer_that_nobody_collected_is_not_taken_for_a_later_one(checker):
    frame = Wall().sign("ada", "witness", {})
    good = pack_check(frame.key, frame.line[-129:-1], frame.message)
    for _ in range(2):
        checker.submit(good * 30)
    assert checker.submit(bytes(CHECK_BYTES) * 30)() == bytes(30)
