"""Digests of commands and files."""

import os
import tracemalloc
from hashlib import sha256
from pathlib import Path

import pytest

from boardkit import InvalidInput
from boardkit.audit.provenance import command_digest, describe_artifacts


def test_a_commands_digest_is_that_of_its_compact_json():
    assert command_digest(["make", "tést"]) == sha256('["make","tést"]'.encode()).hexdigest()
    alike = [["a b"], ["a", "b"], ['a","b'], ["\udc80"], ["\\udc80"]]
    assert len(set(map(command_digest, alike))) == len(alike)


def test_each_file_is_described_once_under_a_plain_name():
    Path("dist/docs").mkdir(parents=True)
    names = ["dist/.hidden", "dist/a[1].whl", "dist/docs/index.html"]
    for name in names:
        Path(name).write_text(name)
    described = [
        {"name": name, "digest": {"sha256": sha256(name.encode()).hexdigest()}} for name in names
    ]
    for patterns in (["dist"], ["./dist/*", "dist/*.whl"], [Path("dist").absolute()], ["dist/**"]):
        assert describe_artifacts(patterns) == described
    assert describe_artifacts(["dist/a[1].whl"]) == described[1:2]


def test_what_is_no_file_is_refused():
    Path("empty").mkdir()
    os.mkfifo("pipe")
    for pattern, cause in [("*.whl", "no file"), ("empty", "no file"), ("pipe", "not a file")]:
        with pytest.raises(InvalidInput, match=cause):
            describe_artifacts([pattern])


def test_a_large_file_is_never_held_in_memory():
    with open("large", "wb") as file:
        file.truncate(64 << 20)
    tracemalloc.start()
    describe_artifacts(["large"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 << 20
