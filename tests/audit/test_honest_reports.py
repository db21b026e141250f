"""A report says what was not checked, and its evidence does not mislead."""

import csv
import os
import subprocess
import unicodedata
from pathlib import Path

import pytest
from junitparser import JUnitXml

from audit.scenes import (
    finish,
    identity,
    key_file,
    pinned,
    save,
    serving,
    signer_line,
    signers_file,
    team_wall,
)
from boardkit.audit.provenance import describe_artifacts
from boardkit.audit.trust import load_signers
from boardkit.format.notes import to_base64
from support.programs import program
from support.walls import Wall, key_of


def run_twice(safety="once"):
    wall = team_wall()
    wall.junk("a line that is no frame")
    wall.task("olga", "pay", safety=safety)
    first = wall.claim("bo", "pay")
    wall.resolve("olga", "pay", 1, "requeue")
    second = wall.claim("cy", "pay", attempt=2)
    body = {"task": "pay", "claim": first.id, "result": "=" + "x" * 12_000}
    wall.first = wall.sign_parts("bo", "done", body, 2)
    wall.append(*wall.first)
    wall.second = wall.done("cy", "pay", second, result="y" * 6000)
    return wall


@pytest.mark.parametrize(
    "gate", ['require-done = "pay"', "require-complete = true", '[[require]]\ntask = "p*"']
)
def test_a_required_once_task_that_ran_twice_fails_unless_that_is_waived(run, verdict, gate):
    verdict(pinned(run_twice()), "--require-done=build")
    Path("boardkit.toml").write_text(gate)
    verdict(pinned(run_twice("idempotent")))
    source = pinned(run_twice())
    for more in ([], ["--fail-on=repeated-execution"]):
        findings = verdict(source, *more, exits=1)["findings"]
        repeats = [each for each in findings if each["code"] == "repeated-execution"]
        assert [each["severity"] for each in repeats] == ["error"]
    run("verify", source, "--write-waivers=refunded", exits=1)
    assert all(each["ok"] for each in verdict(source)["checks"])


def test_a_double_run_has_indexes_to_prove_and_both_receipts_whole(run, verdict):
    wall = run_twice()
    [found] = [
        each for each in verdict(save(wall))["findings"] if each["code"] == "repeated-execution"
    ]
    first, second = found["evidence"]
    assert first["text"].split("\n") == [each.line for each in wall.first]
    assert second["text"] == wall.second.line
    assert [(each["line"], each["index"]) for each in (first, second, found)] == [
        (14, 12),
        (15, 13),
        (15, 13),
    ]
    assert "repeated-execution, line 15 (entry #13)" in run("verify", "wall.txt").out
    assert "entry #12 (line 14), a done by bo" in run("prove", "wall.txt", 12).err


def test_a_holder_is_named_and_a_forged_frame_has_no_index(verdict):
    wall = team_wall()
    wall.task("olga", "pay")
    wall.claim("cy", "pay")
    wall.post("bo", sig="0" * 128, joins=False)
    forged, doubt = verdict(save(wall), exits=1)["findings"]
    assert (forged["index"], doubt["index"]) == (None, 8)
    assert f"held by cy ({key_of('cy')[:8]})" in doubt["message"]


def test_csv_has_a_row_for_each_receipt_of_a_double_run_and_no_formula(run):
    wall = run_twice()
    finish(wall, "=cmd|' /C calc'!A0")
    run("verify", save(wall), "--output=r.csv")
    rows = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert (rows[0]["record"], rows[0]["status"]) == ("verdict", "OK")
    receipts = [r for r in rows if (r["record"], r["code"]) == ("evidence", "repeated-execution")]
    assert [(row["name"], row["key"], row["index"]) for row in receipts] == [
        ("bo", key_of("bo"), "12"),
        ("cy", key_of("cy"), "13"),
    ]
    assert "'=cmd|' /C calc'!A0" in [row["subject"] for row in rows]


def test_a_job_that_keeps_writing_waivers_never_turns_green(run):
    wall = team_wall()
    wall.done("cy", "lint")
    for added in ("1 waiver", "0 waivers"):
        assert added in run("verify", save(wall), "--write-waivers=known", exits=1).err
    run("verify", "wall.txt")


@pytest.mark.parametrize(
    "flag", ["signers", "config", "board", "update-checkpoint", "witness-signers"]
)
def test_a_second_value_does_not_silently_replace_the_first(run, flag):
    shown = run("verify", save(team_wall()), f"--{flag}=a", f"--{flag}=b", exits=2).err
    assert f"--{flag} was given twice" in shown


def test_a_report_says_that_no_gate_was_asked_for(run, verdict):
    report = verdict(pinned(team_wall()))
    assert not report["gated"]
    assert "no gate was asked for, and no boardkit.toml was read" in report["unproven"][0]
    run("verify", "wall.txt", "--require-gate", "--signers", signers_file("bo"), exits=2)
    report = verdict(pinned(team_wall()), "--require-gate", "--require-done=build")
    assert (report["gated"], "no gate" in str(report)) == (True, False)


def test_a_flag_tightens_a_limit_and_never_loosens_one(verdict):
    Path("boardkit.toml").write_text("min-witnesses = 2\nmax-age = 60")
    flags = ("--min-witnesses=0", "--max-age=1", "--max-age=99999d")
    report = verdict(pinned(team_wall()), *flags, exits=1)
    assert report["codes"] == ["too-old", "too-few-witnesses"]
    assert report["settings"][1:] == [
        "--max-age 1 overrode the setting 60.",
        "--max-age 8639913600 is looser than the setting 1, which holds.",
        "--min-witnesses 0 is looser than the setting 2, which holds.",
    ]


def test_a_report_says_what_met_each_gate(verdict):
    def met(*flags):
        return verdict(pinned(wall), "--now", wall.now, *flags)["checks"][-1]["message"]

    wall = team_wall()
    finish(wall, "shard1")
    for label, outcome in (("a", "cancel"), ("b", "done")):
        wall.task("olga", label)
        wall.claim("bo", label)
        wall.resolve("olga", label, 1, outcome)
    wall.witness("di")
    assert "2 done with a receipt, 1 resolved as done by hand, 1 cancelled" in met(
        "--require-complete"
    )
    assert "the witness #16 by di" in met("--max-age=1")
    assert "'shard1' was done by bo" in met("--require-done=shard[1]")
    assert "matches the glob 'shard[1]'" in met("--require-done=shard[1]")
    assert "such as di (" in met("--require-done=build", "--min-witnesses=1")


def test_a_label_that_exists_is_no_glob_unless_a_stranger_added_it(verdict):
    wall = team_wall()
    wall.grant("olga", "*", "task")
    wall.task("olga", "test2")
    finish(wall, "test[py3.12]")
    finish(wall, "test[12]", maker="eve")
    verdict(pinned(wall), "--require-done=test[py3.12]")
    verdict(pinned(wall), "--require-done=test[12]", exits=1)


def test_fail_on_and_no_failed_tasks_turn_a_pass_red(run, verdict):
    wall = team_wall()
    wall.junk("[bk1 torn")
    verdict(save(wall), "--no-failed-tasks", "--fail-on=churn")
    verdict("wall.txt", "--fail-on=damaged-frame", "--allow-noise", exits=1)
    assert "Did you mean churn?" in run("verify", "wall.txt", "--fail-on=chrun", exits=2).err
    wall = team_wall()
    wall.task("olga", "ship")
    wall.fail("bo", "ship", wall.claim("bo", "ship"))
    assert verdict(save(wall), "--no-failed-tasks", exits=1)["codes"] == ["failed-task"]
    run("verify", "wall.txt", "--output=r.xml")
    [ship] = [case for suite in JUnitXml.fromfile("r.xml") for case in suite if case.name == "ship"]
    assert [type(each).__name__ for each in ship.result] == ["Failure"]


def test_witness_signers_leave_signers_its_whole_meaning(run, verdict):
    source = pinned(team_wall())
    run("witness", source, "--to=other.txt", "--key", key_file("wit"))
    asked = (source, "--witnessed-on=other.txt", "--signers", signers_file("wit"))
    assert verdict(*asked, exits=1)["codes"] == ["untrusted-key"]
    Path("witnesses").write_text(signer_line("wit"))
    assert verdict(*asked, "--witness-signers=witnesses", exits=1)["codes"] == ["untrusted-key"]
    signers_file("bo")
    verdict(*asked, "--witness-signers=witnesses")
    assert verdict(*asked, "--witness-signers=signers", exits=1)["codes"] == ["no-checkpoint"]
    run("verify", source, "--witness-signers=witnesses", exits=2)


def test_a_named_token_wins_over_the_services_own(run, monkeypatch):
    monkeypatch.setenv("NTFY_TOKEN", "the-jobs")
    monkeypatch.setenv("MINE", "the-inputs")
    with serving("") as server:
        run("verify", server.url, "--kind=ntfy", "--token-from=MINE", "--timeout=1", exits=3)
        run("verify", server.url, "--kind=ntfy", "--token-from=UNSET", exits=2)
    assert set(server.authorizations) == {"Bearer the-inputs"}


def test_a_checkpoint_may_carry_signatures_of_unknown_keys(run, verdict):
    source = save(team_wall())
    text = run("checkpoint", source, "--key", key_file("cy")).out
    lines = [f"— pq{n}.example {to_base64(bytes(5000))}\n" for n in range(16)]
    lines += [f"— boardkit/key/{key_of(name)} {to_base64(bytes(68))}\n" for name in ("cy", "di")]
    Path("head").write_text(text + "".join(lines), "utf-8")
    assert verdict(source, "--checkpoint=head")["checks"][0]["ok"]
    Path("head").write_text(text.replace("\n7\n", "\n6\n") + "".join(lines), "utf-8")
    assert "was changed" in run("verify", source, "--checkpoint=head", exits=2).err


@pytest.mark.parametrize(("signed", "saved"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_that_were_respelt_are_named_as_the_cause(verdict, signed, saved):
    wall = Wall()
    wall.add("bo", "post", unicodedata.normalize(signed, '{"thread":"t","text":"café"}'))
    Path("wall.txt").write_text(unicodedata.normalize(saved, wall.text), "utf-8")
    assert "not forged: accents were" in verdict("wall.txt", exits=1)["remarks"][0]


BO = identity("bo").ssh_public_key.encode()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bo", b"x gpg 4AEE18F83AFDEB23\nbo " + BO),
        ("bo", b"# Ren\xe9e's\nbo " + BO + b" caf\xe9"),
        ("bo", b"bo ssh-ed25519 AAAAC3\nbo garbage\nalone\nbo " + BO),
        ("cn=bo", b"cn=bo " + BO),
        ("bo b", b'"bo b,cy" ' + BO),
        ("bo", b'bo namespaces="a\\" b,boardkit-v1" ' + BO),
        ("bo", b"b? " + BO),
        ("bo", b"!* " + BO),
        ("bo", b"!cy " + BO),
        ("bo", b"bo,!b* " + BO),
        ("bo", b"bo no-touch-required " + BO),
        ("bo", b'bo valid-before="soon" ' + BO),
    ],
)
def test_a_signers_file_allows_whom_ssh_keygen_allows(run, name, text):
    run("prove", save(team_wall()), "build", "--output=receipt")
    run("verify", "receipt", "--export=out")
    Path("signers").write_bytes(signer_line("cy").encode() + text + b"\n")
    command = [program("ssh-keygen"), "-Y", "verify", "-f", "signers", "-I", name]
    command += ["-n", "boardkit-v1", "-s", "out/frame-1.sig"]
    theirs = subprocess.run(command, input=Path("out/frame-1").read_bytes(), capture_output=True)
    assert load_signers("signers").allow(key_of("bo"), 0, 0) == (theirs.returncode == 0)


def test_a_signers_line_that_was_passed_over_is_reported_and_a_key_may_be_hex(verdict):
    Path("signers").write_text(f"x gpg 4AEE\nbo {key_of('bo')}\n")
    settings = verdict(save(team_wall()), "--signers=signers")["settings"]
    assert "signers, line 1: there is no public key" in settings[-1]


@pytest.fixture
def shipped(run):
    Path("dist").mkdir()
    Path("dist/app.whl").write_text("app")
    wall = team_wall()
    finish(wall, "build/3f2a", result={"artifacts": describe_artifacts(["dist"])})
    wall.task("olga", "build/9999")
    made = {"artifacts": describe_artifacts(["dist"])}
    wall.fail("bo", "build/9999", wall.claim("bo", "build/9999"), result=made)
    for name, entry in (("app", "build/3f2a"), ("other", "build"), ("fail", wall.size - 1)):
        run("prove", save(wall), entry, "--key", key_file("cy"), f"--output={name}.receipt")
    os.rename("dist/app.whl", "app.whl")


def test_a_receipt_file_vouches_for_the_download_beside_it(run, verdict, shipped):
    asked = ("--expect-task=build/3f2a", "--artifact=app.whl", "--require-gate")
    report = verdict("app.receipt", *asked, "--signers", signers_file("bo", "cy"))
    assert [each["name"] for each in report["checks"]] == ["receipt", "expect-task", "artifact"]
    assert "by bo@example.org" in report["checks"][1]["message"]
    assert "no signers file names" in run("verify", "app.receipt", *asked).out
    assert "one entry, not a board" in run("verify", "app.receipt").out.split("\n")[0]
    Path("app.whl").rename("renamed.whl")
    assert "is missing" in run("verify", "app.receipt", *asked, exits=1).out
    assert "was added" in run("verify", "app.receipt", "--artifact=renamed.whl", exits=1).out
    Path("app.whl").write_text("evil")
    assert "was changed" in run("verify", "app.receipt", *asked, "--export=out", exits=1).out
    assert not Path("out").exists()


def test_a_receipt_file_must_be_a_done_for_that_task(run, verdict, shipped):
    for file, *flags in (
        ("other.receipt", "--expect-task=build/3f2a"),
        ("app.receipt", "--expect-task=build/*"),
        ("fail.receipt", "--expect-task=build/9999"),
        ("fail.receipt", "--artifact=app.whl"),
    ):
        assert verdict(file, *flags, exits=1)["codes"] == ["wrong-entry"]
    for flag in ("--expect-task=build/3f2a", "--artifact=app.whl"):
        assert "for a receipt file" in run("verify", "wall.txt", flag, exits=2).err
    for flag in ("--expect-task=", "--artifact=", "--require-gate", "--no-failed-tasks"):
        run("verify", "app.receipt", flag, exits=2)


def test_an_export_keeps_an_earlier_one_and_takes_no_name_from_the_key(run, shipped):
    for _ in range(2):
        run("verify", "app.receipt", "--export=out")
    kept = {path: path.read_text() for path in Path("out").iterdir()}
    assert kept[Path("out/allowed_signers")].split()[0] == key_of("bo")
    assert "another export" in run("verify", "other.receipt", "--export=out", exits=2).err
    assert kept == {path: path.read_text() for path in Path("out").iterdir()}
