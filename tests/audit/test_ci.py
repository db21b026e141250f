"""The Action and the examples. Their scripts run here; GitHub's and GitLab's runners cannot."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from junitparser import JUnitXml

from audit.scenes import finish, pinned, team_wall
from support.programs import ROOT, program

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
SCRIPTS = Path(sys.executable).parent


def bash(script, **variables):
    command = [program("bash"), "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def run_action(**inputs):
    """The last step, as the runner starts it, with boardkit already installed."""
    if not Path("boardkit").exists():
        Path("boardkit").symlink_to(SCRIPTS.parent)
    step = ACTION["runs"]["steps"][-1]
    variables = {"RUNNER_TEMP": os.getcwd(), "GITHUB_STEP_SUMMARY": "summary"}
    for variable, expression in step["env"].items():
        name = re.fullmatch(r"\$\{\{ inputs\.(.*) \}\}", expression)[1]
        default = ACTION["inputs"][name].get("default", "")
        variables[variable] = inputs.get(name.replace("-", "_"), default)
    return bash(step["run"], **variables)


def test_the_action_gives_the_verdict_and_takes_its_inputs_as_data():
    label = "$(touch ran); `touch ran` \"' --trust-anyone"
    wall = team_wall()
    finish(wall, label)
    passed = run_action(
        url=pinned(wall), require_done=f"bui*\r\n{label}\n", require_complete="true", output="r.xml"
    )
    assert passed.returncode == 0, passed
    assert JUnitXml.fromfile("r.xml").tests == 6
    assert "boardkit: OK" in Path("summary").read_text()
    assert not Path("ran").exists()

    failed = run_action(url="wall.txt", require_done="build\n--trust-anyone")
    assert (failed.returncode, "::error title=boardkit open-board" in failed.stdout) == (1, True)
    assert run_action(url="--help").returncode == 3
    assert run_action(url="wall.txt", require_complete="yes").returncode == 2


def test_every_input_is_used_and_none_is_pasted_into_a_script():
    steps = ACTION["runs"]["steps"]
    assert not any("${{" in step.get("run", "") for step in steps)
    for name in ACTION["inputs"]:
        variable = name.upper().replace("-", "_")
        assert steps[-1]["env"][variable] == f"${{{{ inputs.{name} }}}}"
        assert f'"${variable}"' in steps[-1]["run"]


def test_actionlint_accepts_the_action_and_the_example():
    workflows = Path(".github/workflows")
    for folder in (workflows, Path(".git"), Path("tools/boardkit")):
        folder.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", "tools/boardkit")
    shutil.copy(ROOT / "examples/ci/github.yml", workflows)
    # actionlint reads only an action's metadata, so its steps go into a workflow as well.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    as_workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(as_workflow))

    command = [program("actionlint"), "-shellcheck", program("shellcheck")]
    linted = subprocess.run(command, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout + linted.stderr
    example = workflows / "github.yml"
    example.write_text(example.read_text().replace("wait:", "patience:"))
    assert "patience" in subprocess.run(command, capture_output=True, text=True).stdout


def test_the_gitlab_job_writes_what_it_keeps():
    job = yaml.safe_load((ROOT / "examples/ci/gitlab.yml").read_text())["receipts"]
    Path("boardkit.toml").write_text('require-done = "ship"')
    path = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"
    assert bash(*job["script"], BOARD_URL=pinned(team_wall()), PATH=path).returncode == 1
    assert JUnitXml.fromfile(job["artifacts"]["reports"]["junit"]).failures == 2
    assert all(map(os.path.exists, job["cache"]["paths"] + job["artifacts"]["paths"]))
