"""The ways to a wrong verdict that version 0.1.0 had. tests/gates checks the laws at random."""

import hashlib
from pathlib import Path

import pytest

from audit.scenes import (
    finish,
    key_file,
    pinned,
    save,
    signer_line,
    signers_file,
    team_wall,
)
from boardkit import BoardUnreachable, Policy, Requirement, verify
from boardkit.audit.artifacts import Pairing, Recorded
from boardkit.audit.verify import Auditor
from support.walls import Wall


def errors(wall, **settings):
    report = verify(pinned(wall), now=wall.now, policy=Policy(**settings))
    return [each.code for each in report.findings if each.severity == "error"]


def test_min_witnesses_holds_for_a_requirement_beside_a_flag():
    wall = team_wall()
    finish(wall, "release", "cy")
    asked = {"require": [Requirement("release")], "min_witnesses": 1}
    assert (
        errors(wall, **asked)
        == errors(wall, require_done="build", **asked)
        == ["too-few-witnesses"]
    )


@pytest.mark.parametrize("more", [{}, {"max_age": 3600}, {"min_witnesses": 1}])
def test_no_gate_switches_the_signers_off(more):
    wall = team_wall()
    wall.post("cy")
    assert errors(wall, signers=signers_file("cy"), **more) == ["untrusted-key"]


def test_a_step_of_a_match_is_neither_counted_nor_the_newest():
    wall = team_wall()
    wall.grant("olga", "bo", "task", "work")
    wall.task("olga", "backup/1")
    claim = wall.claim("bo", "backup/1")
    wall.task("bo", "backup/1/dump", needs=["boardkit-run"])
    wall.done("bo", "backup/1/dump", wall.claim("bo", "backup/1/dump"))
    assert errors(wall, require=[Requirement("backup/*", newest=True)]) == ["not-done"]
    wall.done("bo", "backup/1", claim)
    assert errors(wall, require=[Requirement("backup/*", count=2)]) == ["not-done"]
    assert errors(wall, require=[Requirement("backup/1/*")]) == []


def test_no_failed_tasks_is_a_gate():
    assert errors(team_wall(), no_failed_tasks=True, require_gate=True) == []


RECORDED = [Recorded("dist/linux/app", "L", False), Recorded("dist/mac/app", "M", False)]


@pytest.mark.parametrize(
    ("local", "faulty"),
    [
        ({"got/linux/app": "L", "got/mac/app": "M"}, []),
        ({"got/linux/app": "M", "got/mac/app": "L"}, ["got/linux/app", "got/mac/app"]),
        ({"app": "M"}, []),
        ({"a/mac/app": "M", "b/mac/app": "M"}, []),
        ({"a/app": "M", "b/app": "L"}, ["a/app", "b/app"]),
        ({"dist/mac/app": "M", "copy/mac/app": "M"}, ["copy/mac/app"]),
    ],
)
def test_files_are_paired_by_the_ends_of_their_paths(local, faulty):
    assert [path for path, _ in Pairing(local, [RECORDED], "it").faults()] == faulty


def test_a_report_says_where_it_looked_and_which_policy_it_was(verdict):
    wall = team_wall()
    artifact = {"name": "app", "digest": {"sha256": hashlib.sha256(b"app").hexdigest()}}
    finish(wall, "dist", result={"artifacts": [artifact]})
    Path("app").write_text("app")
    Path("trusted").mkdir()
    Path("trusted/signers").write_text(signer_line("bo"))
    Path("trusted/p.toml").write_text(
        'signers="signers"\n[[require]]\ntask="dist"\nartifacts="app"'
    )
    asked = (pinned(wall), "--config", "trusted/p.toml")
    assert "trusted'" in verdict(*asked, exits=1)["findings"][0]["message"]
    assert verdict(*asked, "--artifacts-from", ".")["sha256"] == {
        path: hashlib.sha256(Path(path).read_bytes()).hexdigest()
        for path in ("trusted/p.toml", "trusted/signers")
    }


@pytest.mark.parametrize("form", ["text", "json", "junit", "sarif", "markdown", "csv", "html"])
def test_a_pass_hides_nothing_in_any_format(run, form):
    wall = team_wall()
    wall.task("olga", "ship")
    wall.claim("cy", "ship")
    wall.resolve("olga", "ship", 1, "requeue")
    wall.done("bo", "ship", wall.claim("bo", "ship", 2))
    wall.add("di", "approval", {"task": "ship", "approved": False})
    wall.grant("olga", "bo")
    shown = run("verify", pinned(wall), "--require-done=ship", "--format", form).out
    for words in ("was denied", "was revoked", "was requeued", "was interrupted"):
        assert words in shown


def test_a_receipt_file_outlives_the_rotation_of_its_key(run, verdict):
    run("prove", pinned(team_wall()), "build", "--key", key_file("bo"), "--output", "receipt")
    for end, exits in ("20260602Z", 0), ("20260531Z", 1):
        Path("signers").write_text(signer_line("bo", f'valid-before="{end}"'))
        report = verdict("receipt", "--signers", "signers", exits=exits)
        assert ("signed in time" in "".join(report["unproven"])) == (not exits)


def test_a_wait_outlasts_a_failure_an_outage_and_a_witness_that_is_late(run, monkeypatch, caplog):
    def fail():
        wall.fail("bo", "ship", wall.claim("bo", "ship"))

    def go_down():
        raise BoardUnreachable("it is down")

    def run_again():
        wall.resolve("olga", "ship", 1, "requeue")
        wall.done("bo", "ship", wall.claim("bo", "ship", 2))

    def witness():
        run("witness", source, "--to", "other.txt", "--key", key_file("cy"))

    def advance(auditor, _, advance=Auditor.advance):
        events.pop(0)()
        save(wall)
        advance(auditor, 0)

    wall, events = team_wall(), [fail, go_down, run_again, witness]
    wall.task("olga", "ship")
    source = pinned(wall)
    save(Wall(opener="wes"), "other.txt")
    monkeypatch.setattr(Auditor, "advance", advance)
    assert verify(source, policy=Policy(require_done="ship", witnessed_on="other.txt", wait=600)).ok
    assert events == []
    assert "waiting, as 'ship' is not done (failed)" in caplog.text


def test_a_cancelled_match_that_is_passed_over_is_told_of():
    wall = team_wall()
    wall.grant("olga", "ci", "task", "work")
    wall.task("ci", "build-e2e")
    wall.fail("ci", "build-e2e", wall.claim("ci", "build-e2e"))
    wall.grant("olga", "ci", doubt_from=0)
    wall.resolve("olga", "build-e2e", 1, "cancel")
    report = verify(pinned(wall), policy=Policy(require_done="build*"))
    assert report.ok
    assert "'build-e2e' matches but is not required" in "".join(report.incidents)
    assert "'build-e2e' failed" in "".join(report.incidents)
