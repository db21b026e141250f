"""Repeating a routine command must not destroy the proof of a lie."""

from pathlib import Path

import pytest

from audit.scenes import key_file, save, team_wall


@pytest.mark.parametrize("command", ["snapshot", "checkpoint"])
def test_a_file_is_replaced_only_by_one_that_extends_it(run, command):
    wall = team_wall()
    run(command, save(wall), "--output", "kept")
    first = Path("kept").read_bytes()
    wall.post("bo")
    run(command, save(wall), "--output", "kept")
    second = Path("kept").read_bytes()
    wall.lines.pop()
    assert "evidence" in run(command, save(wall), "--output", "kept", exits=1).err
    assert first != second == Path("kept").read_bytes()


def test_a_private_key_is_never_an_output(run):
    key = Path(key_file("bo"))
    before = key.read_bytes()
    run("verify", save(team_wall()), "--output", key, exits=2)
    assert key.read_bytes() == before
