"""Models paste these recipes on shared boards, so each must finish only work that it did."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from boardkit import Client, Identity
from support.manual import BLOCK
from support.programs import ROOT, program


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "own"), [("SKILL.md", "issue/12"), ("boardkit/server/llms.txt", "greet-ada")]
)
def test_a_recipe_leaves_the_tasks_of_others_alone(page, own, tmp_path):
    blocks = BLOCK.finditer((ROOT / page).read_text(encoding="utf-8"))
    script = "".join(each["code"] for each in blocks if each["language"] == "sh")
    script = script.replace("$base/b/example", "team-board.txt")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with Client(str(tmp_path / "team-board.txt"), Identity.generate("other")) as board:
        board.add_task("pay-invoice")
        command = [program("sh"), "-ec", script]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
        states = {task.label: task.state for task in board.tasks()}
    assert (states["pay-invoice"], states[own]) == ("queued", "done")
