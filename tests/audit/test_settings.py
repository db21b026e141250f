"""boardkit.toml, waivers and allowed signers."""

import subprocess
from pathlib import Path

import pytest

from audit.scenes import identity, pinned, save, signer_line, team_wall
from boardkit.audit.trust import parse_signers
from boardkit.errors import InvalidInput
from support.programs import program
from support.walls import Wall, key_of

CONFIG = Path("boardkit.toml")


def test_gates_come_from_the_file_and_its_paths_start_beside_it(verdict):
    wall = team_wall()
    Path("ci").mkdir()
    Path("ci/keys").write_text(signer_line("bo"))
    Path("ci/gate.toml").write_text('require-done = "build"\nsigners = "keys"\nmax-age = "1h"')
    asked = (save(wall), "--config", "ci/gate.toml", "--now", wall.now)
    assert [each["name"] for each in verdict(*asked)["checks"]] == ["require-done", "max-age"]
    more = verdict(*asked, "--require-done", "ship", exits=1)
    assert [each["ok"] for each in more["checks"]] == [False, True, True]


@pytest.mark.parametrize("form", ["text", "json", "junit", "sarif", "github", "markdown", "html"])
def test_a_file_in_this_folder_cannot_loosen_a_verdict_in_silence(run, form):
    wall = Wall("members")
    wall.post("eve", joins=False)
    CONFIG.write_text("allow-noise = true\ntrust-anyone = true")
    shown = run("verify", save(wall), "--format", form).out
    assert all(each in shown for each in ("boardkit.toml", "allow-noise:", "trust-anyone:"))
    run("verify", "wall.txt", "--no-config", exits=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('require_done = ["a"]', "Did you mean require-done?"),
        ("[gates]\nstrict = true", "'gates' is not a setting"),
        ('strict = "false"', "true or false"),
        ("require-done = []", "check nothing"),
        ("min-witnesses = true", "whole number"),
        ('max-age = "soon"', "length of time"),
        ("version = 2\nnew = 1", "newer"),
        ("strict = ", "not valid TOML"),
        ("\n", "is empty"),
        ('version = "1"', "`version` must be a whole number"),
        (f'board = "{"a" * 32}"', "pins one board id"),
        (f'[[waivers]]\nfingerprint = "{"a" * 32}"', "needs a reason"),
        ('[[waivers]]\nfingerprint = "*"\nreason = "all"', "not a fingerprint"),
        ("[[waivers]]\nstrict = true", "Move it above"),
        ("[[waivers]]\nwhy = 'a'", "'why' is not a setting of [[waivers]]. There are: finger"),
        ("[[waivers]]\nexpires = 2027-01-31T09:00:00", "waivers: expires: it must be a day"),
        ("[require]\ntask = 'a'", "`require` must be tables headed [[require]]"),
        ("[[require]]\ntask = 1", "`require.task` must be a string in quotes"),
        ("fail-on = 1", "`fail-on` must be a string in quotes, or a list of them"),
        ("fail-on = ['churn', 1]", "a value in `fail-on` must be a string in quotes"),
        ("signers = ''", "in boardkit.toml, `signers` is empty"),
        ("min-witnesses = -1", "in boardkit.toml, min-witnesses must be a number, 0 or more"),
        ("signers = “keys”", "quotes are curled"),
        ("strict\xa0= true", "no-break space"),
        ("strict = true\n\u200bwait = 1", "invisible character"),
        ("```toml\nstrict = true\n```", "Markdown fence"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(run, text, cause):
    CONFIG.write_text(text)
    assert cause in run("verify", pinned(team_wall()), exits=2).err


def test_an_old_incident_is_waived_and_shown_and_the_next_still_fails(run, verdict):
    wall = team_wall()
    wall.done("cy", "lint")
    CONFIG.write_text("# Ours.\nstrict = true\n")
    run("verify", save(wall), "--write-waivers", 'a "test" run', exits=1)
    assert CONFIG.read_text().startswith("# Ours.\nstrict = true\n")
    wall.post("bo")
    [waived] = verdict(save(wall))["waived"]
    assert (waived["code"], waived["reason"]) == ("unclaimed-execution", 'a "test" run')
    assert 'waived: a "test" run' in run("verify", "wall.txt").out
    wall.done("cy", "docs")
    assert verdict(save(wall), exits=1)["codes"] == ["unclaimed-execution"]


def test_a_further_history_mismatch_is_a_new_incident(run, verdict):
    wall = team_wall()
    wall.witness("cy", seen=f"{wall.size}:{'0' * 64}")
    run("verify", save(wall), "--write-waivers", "cy had a bug", exits=1)
    wall.post("bo")
    verdict(save(wall))
    wall.witness("cy", seen=f"{wall.size}:{'0' * 64}")
    assert verdict(save(wall), exits=1)["codes"] == ["history-mismatch"]


def test_a_waiver_holds_through_its_last_day(run, verdict):
    wall = team_wall()
    wall.done("cy", "lint")
    run("verify", save(wall), "--write-waivers=known", "--waive-until=2030-01-31", exits=1)
    verdict("wall.txt", "--now=2030-01-31T23:59:59Z")
    assert "1 expired" in verdict("wall.txt", "--now=2030-02-01", exits=1)["settings"][-1]


def test_waivers_apply_before_the_cap(run, verdict):
    wall = team_wall()
    for number in range(1005):
        wall.junk(f"[bk1 torn {number}")
    run("verify", save(wall), "--strict", "--write-waivers", "an outage", exits=1)
    assert len(verdict("wall.txt", "--strict")["waived"]) == 1005


@pytest.mark.parametrize("text", ["Please log in", team_wall().text])
def test_neither_no_board_nor_a_gate_can_be_waived(run, verdict, text):
    Path("wall.txt").write_text(text)
    asked = ("wall.txt", "--require-done=ship", "--trust-anyone")
    assert "added 0 waivers" in run("verify", *asked, "--write-waivers=x", exits=1).err
    [found] = verdict(*asked, exits=1)["findings"]
    CONFIG.write_text(f'[[waivers]]\nfingerprint = "{found["fingerprint"]}"\nreason = "x"')
    assert verdict(*asked, exits=1)["findings"] == [found]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_file_reads_the_same_as_windows_saves_it(run, verdict, encoding):
    source = save(team_wall())
    texts = {
        "signers": f"# Ours\n\n{signer_line('bo')}",
        "boardkit.toml": 'signers = "signers"\nrequire-done = ["build"]\ncheckpoint = "head"\n',
        "head": run("checkpoint", source).out.replace("\n", " \n") + "\n",
        "receipt": run("prove", source, "build").out,
    }
    for name, text in texts.items():
        Path(name).write_text(text, encoding, newline="\r\n")
    assert [each["name"] for each in verdict(source)["checks"]] == ["require-done", "checkpoint"]
    assert verdict("receipt", "--no-config")["receipt"]


BO = identity("bo").ssh_public_key


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"bo no-touch-required {BO}", "not an option"),
        (f"bo namespaces=git {BO}", "not an option"),
        (f'bo valid-before="2026-01-01" {BO}', "must be a time"),
        (f'bo valid-before="20261301" {BO}', "must be a time"),
        (f'bo namespaces="git",namespaces="*" {BO}', "twice"),
        (f"cert-authority {BO}", "name must come first"),
        (f'namespaces="git" {BO}', "name must come first"),
        (f"bo {BO[:40]}", "cut short"),
        (key_of("bo")[1:], "no public key"),
        (f"# bo {BO}\nold ssh-rsa AAAAB3NzaC1yc2E= {BO}", "allows no Ed25519 key"),
    ],
)
def test_a_wrong_signers_line_is_refused_with_its_cause(line, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_signers(line, "signers")


def test_a_pub_file_and_quoted_names_are_taken():
    for line in (BO, f'"bo b,*@example.org"\t{BO} it\'s "mine'):
        assert list(parse_signers(line, "signers").lines) == [key_of("bo")]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "cert-authority",
        'namespaces="boardkit-v?"',
        'namespaces="boardkit-v[1]"',
        'namespaces="!git"',
        'namespaces="git, boardkit-v1"',
        'valid-after="20260601090000Z"',
        'valid-before="20260601090000Z"',
        'valid-before="20260601085959Z"',
    ],
)
def test_openssh_reads_the_options_as_we_do(run, options):
    wall = team_wall()
    run("prove", save(wall), "build", "--output", "receipt")
    run("verify", "receipt", "--export", "out")
    Path("signers").write_text(signer_line("cy") + signer_line("bo", options))
    theirs = subprocess.run(
        [
            *(program("ssh-keygen"), "-Y", "verify", "-f", "signers", "-I", "bo@example.org"),
            *("-n", "boardkit-v1", "-s", "out/frame-1.sig", "-Overify-time=20260601090000Z"),
        ],
        input=Path("out/frame-1").read_bytes(),
        capture_output=True,
    )
    ours = parse_signers(Path("signers").read_text(), "signers")
    assert ours.allow(key_of("bo"), wall.now_ms, wall.now_ms) == (theirs.returncode == 0)


def test_a_path_with_a_tilde_names_the_same_file_at_each_step(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("own.toml").write_text('require-done = "never"\ntrust-anyone = true\n')
    source = save(wall := team_wall())
    run("verify", source, "--config=~/own.toml", "--write-waivers=known", exits=1)
    run("checkpoint", source, "--output=~/head")
    Path("short.txt").write_text("".join(f"{line}\n" for line in wall.lines[:-1]))
    assert "kept as evidence" in run("checkpoint", "short.txt", "--output=~/head", exits=1).err


def test_wrong_use_leaves_no_earlier_pass_in_a_report(run):
    run("verify", source := save(team_wall()), "--output=r.json")
    run("verify", source, "--output=r.json", "--waive-until=2030-01-01", exits=2)
    assert "--waive-until needs" in Path("r.json").read_text()
