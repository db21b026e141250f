"""Repeating a routine command must not destroy the proof of a lie."""

from pathlib import Path

import pytest

from audit.scenes import key_file, save, team_wall
from boardkit import Identity
from boardkit.audit.proofs.sshsig import signers_line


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


@pytest.mark.parametrize("command", [["verify"], ["verify", "missing"], ["page"], ["prove"]])
@pytest.mark.parametrize("kind", ["board", "checkpoint", "signers file"])
def test_nor_is_a_board_or_what_vouches_for_one(run, command, kind):
    wall = save(team_wall())
    texts = {
        "board": Path(wall).read_text(),
        "checkpoint": run("checkpoint", wall).out,
        "signers file": f"# Ours\n\n{signers_line('bo', Identity.generate().key)}",
    }
    Path("kept").write_text(texts[kind])
    words = {"verify": [wall], "prove": [wall, 1]}.get(" ".join(command), [])
    assert f"is a {kind}" in run(*command, *words, "--output", "kept", exits=2).err
    assert Path("kept").read_text() == texts[kind]
