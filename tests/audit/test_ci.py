"""The Action and the examples. Their scripts run here; GitHub's and GitLab's runners cannot."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from junitparser import JUnitXml

from audit.scenes import finish, identity, key_file, pinned, serving, signers_file, team_wall
from boardkit import Client, Identity
from support.cli import boardkit
from support.git import bare, clone
from support.manual import sample
from support.programs import ROOT, program

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
SCRIPTS = Path(sys.executable).parent


def bash(script, **variables):
    script = f"echo $$ > job.pid\n{script}"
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


@pytest.mark.slow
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


def test_the_action_installs_what_an_s3_address_needs():
    assert '"${GITHUB_ACTION_PATH}[s3]"' in ACTION["runs"]["steps"][1]["run"]


@pytest.mark.slow
def test_the_action_opens_a_private_board_with_a_key():
    Identity.generate().save("lead.key")
    with Client("private.txt", Identity.load("lead.key")) as board:
        url = board.init(private=True)
        board.once("test", lambda: {"failed": 0})
    Path("boardkit.toml").write_text('[[require]]\ntask = "test"\nresult = { failed = 0 }\n')
    assert run_action(url=url).returncode == 2
    assert run_action(url=url, key=Path("lead.key").read_text()).returncode == 0
    assert list(Path().glob("key.*")) == []


def test_every_input_is_used_and_none_is_pasted_into_a_script():
    steps = ACTION["runs"]["steps"]
    assert not any("${{" in step.get("run", "") for step in steps)
    for name in ACTION["inputs"]:
        variable = name.upper().replace("-", "_")
        assert steps[-1]["env"][variable] == f"${{{{ inputs.{name} }}}}"
        assert f'"${variable}"' in steps[-1]["run"]


def test_actionlint_accepts_the_action_and_the_example():
    workflows = Path(".github/workflows")
    for folder in (workflows, Path(".git"), Path("policy/tools/boardkit")):
        folder.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", "policy/tools/boardkit")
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


@pytest.mark.slow
def test_the_action_refuses_a_check_that_was_dropped_and_warns_if_there_is_none():
    url = pinned(team_wall())
    assert "::warning title=boardkit no gate::" in run_action(url=url).stdout
    assert run_action(url=url, require_gate="true").returncode == 2
    checks = "require_done max_age min_witnesses fail_on signers config artifacts_from witnessed_on"
    for name in (*checks.split(), "checkpoint", "update_checkpoint"):
        dropped = run_action(**{"url": url, "require_done": "build", name: ""})
        assert (dropped.returncode, "is empty" in dropped.stdout) == (2, True)
    assert "::warning" not in run_action(url=url, require_done="build").stdout


@pytest.mark.slow
def test_the_actions_token_wins(monkeypatch):
    monkeypatch.setenv("BOARDKIT_TOKEN", "the-jobs")
    Path("boardkit/bin").mkdir(parents=True)
    Path("boardkit/bin/boardkit").write_text(
        f'#!/bin/sh\nshift; {SCRIPTS}/boardkit verify --kind=github "$@"'
    )
    Path("boardkit/bin/boardkit").chmod(0o755)
    with serving("[]") as server:
        origin = server.url.removesuffix("/wall")
        monkeypatch.setenv("GH_HOST", origin.removeprefix("http://"))
        monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "the-jobs")
        run_action(url=f"{origin}/o/r/issues/1", token="the-inputs")
    assert set(server.authorizations) == {"Bearer the-inputs"}


def example(name):
    return yaml.safe_load((ROOT / "examples/ci" / name).read_text())


def github_job(name, secrets, commit, leg=""):
    """Each of its steps that runs boardkit. Returns the first."""

    def filled(values):
        context = {f"secrets.{name}": value for name, value in secrets.items()}
        context |= {"github.sha": commit, "matrix.python": leg}
        return {
            name: re.sub(r"\$\{\{ (\S*).*?\}\}", lambda match: context[match[1]], str(value))
            for name, value in values.items()
        }

    ran = []
    for step in example("github.yml")["jobs"][name]["steps"]:
        if "BOARD_URL" in step.get("run", ""):
            variables = {"GITHUB_SHA": commit, "RUNNER_TEMP": os.getcwd()} | filled(step["env"])
            ran.append(bash(step["run"], **variables))
        elif step.get("uses") == "./policy/tools/boardkit":
            inputs = filled(step["with"] | {"wait": 0, "require-gate": "true"})
            ran.append(run_action(**{n.replace("-", "_"): each for n, each in inputs.items()}))
    Path("seen.checkpoint").unlink(missing_ok=True)  # A runner keeps nothing.
    return ran[0]


def gitlab_job(name, secrets, commit, leg=""):
    job = example("gitlab.yml")[name]
    files = {f"{name.upper()}_KEY": key_file(name) for name in ("ci", "builder", "gate")}
    variables = {"CI_COMMIT_SHA": commit, "LEG": leg, "POLICY": "policy"} | secrets | files
    ran = bash("\n".join(job["script"]).replace("--wait 50m", "--wait 0"), **variables)
    bash("\n".join(job.get("after_script", ())), **variables)
    Path("seen.checkpoint").unlink(missing_ok=True)
    return ran


MAKEFILE = """\
test:
\tif [ -e flaky ]; then rm flaky; exit 1; fi
\tif [ -e cancel ]; then rm cancel; kill -INT $$(cat job.pid); sleep 60; fi
dist:
\tmkdir dist && echo app > dist/app.whl
"""


@pytest.fixture
def secrets(run, monkeypatch):
    monkeypatch.setenv("PATH", f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}")
    program("make")
    Path("Makefile").write_text(MAKEFILE)
    Path("policy").mkdir()
    shutil.copy(ROOT / "examples/ci/boardkit.toml", "policy")
    ada = f"ada@people.example.org {identity('ada').ssh_public_key}"
    shutil.move(signers_file("ci", "builder", "gate", extra=ada), "policy")
    Path("boardkit.toml").write_text("trust-anyone = true")  # As a pull request might.
    names = ("ci", "builder", "gate")
    given = {f"{name.upper()}_KEY": Path(key_file(name)).read_text() for name in names}
    given |= {"BOARD_URL": run("init", "wall.txt").out.strip()}
    given |= {"HEADS_URL": run("init", "heads.txt").out.strip()}
    run("witness", given["BOARD_URL"], "--to", given["HEADS_URL"], "--key", key_file("gate"))
    return given


@pytest.mark.slow
@pytest.mark.parametrize("job", [github_job, gitlab_job])
def test_each_example_gates_one_commit_through_a_flaky_test_and_a_cancel(job, run, secrets):
    legs = example("github.yml")["jobs"]["test"]["strategy"]["matrix"]["python"]
    assert legs == example("gitlab.yml")["test"]["parallel"]["matrix"][0]["LEG"]
    for trouble, leg in zip(("flaky", "cancel"), legs, strict=False):
        Path(trouble).touch()
        assert job("test", secrets, "3f2a", leg).returncode == 1
    for name, leg in [*(("test", leg) for leg in legs), ("build", ""), ("build", "")]:
        ran = job(name, secrets, "3f2a", leg)
        assert ran.returncode == 0, ran
    assert "must be approved" in job("gate", secrets, "3f2a").stdout
    run("approve", secrets["BOARD_URL"], "build/3f2a", "--key", key_file("ada"))
    assert job("gate", secrets, "3f2a").returncode == 0
    assert "was interrupted" in Path("report.html").read_text()
    assert job("gate", secrets, "9b1c").returncode == 1

    # What a run that failed has seen cannot be dropped either.
    run("deny", secrets["BOARD_URL"], "build/3f2a", "--key", key_file("ada"))
    assert job("gate", secrets, "3f2a").returncode == 1
    Path("wall.txt").write_text("".join(Path("wall.txt").read_text().splitlines(True)[:-1]))
    heads = Path("heads.txt").read_text()
    assert "witness-mismatch" in job("gate", secrets, "3f2a").stdout
    assert Path("heads.txt").read_text() == heads
    Path("heads.txt").write_text(heads.splitlines(True)[0])
    for _ in range(2):
        assert "no-checkpoint" in job("gate", secrets, "3f2a").stdout


def test_the_examples_keep_the_head_after_a_failure_and_the_address_secret():
    gate = example("github.yml")["jobs"]["gate"]
    [verifying] = (step for step in gate["steps"] if "boardkit" in step.get("uses", ""))
    [keeping] = (step for step in gate["steps"] if "run" in step)
    assert (gate["if"], keeping["if"]) == ("always()", "always()")
    inputs = verifying["with"]
    assert (inputs["url"], inputs["require-gate"]) == ("${{ secrets.BOARD_URL }}", True)


def test_the_guide_shows_the_examples_policy():
    policy = (ROOT / "examples/ci/boardkit.toml").read_text()
    assert policy.partition("\n")[2] == sample("guides/release.md", "toml")


@pytest.mark.slow
def test_the_gitlab_gate_writes_what_it_keeps(secrets):
    job = example("gitlab.yml")["gate"]
    assert gitlab_job("gate", secrets, "3f2a").returncode == 1
    assert JUnitXml.fromfile(job["artifacts"]["reports"]["junit"]).failures == 3
    assert all(map(os.path.exists, job["artifacts"]["paths"]))


@pytest.mark.slow
def test_the_action_checks_the_git_board_that_the_checkout_names(tmp_path, monkeypatch):
    monkeypatch.chdir(clone(bare(tmp_path), tmp_path / "checkout"))
    boardkit("init", "git:origin", "--members", "--save")
    assert run_action(require_done="build").returncode == 1
    boardkit("run", "@", "build", "--", "true")
    assert run_action(require_done="build").returncode == 0
