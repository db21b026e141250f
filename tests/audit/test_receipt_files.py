import base64
import json
import subprocess
from pathlib import Path

import pytest

from audit.scenes import identity, key_file, pinned, save, signers_file, team_wall
from boardkit import Head
from boardkit.format.frames import parse_frame
from boardkit.format.inclusions import write_receipt
from boardkit.format.notes import make_checkpoint
from boardkit.format.proofs import Prover
from support.programs import ROOT, program
from support.walls import Wall, key_of

STORED = ROOT / "fixtures" / "stored"


@pytest.fixture
def wall():
    wall = team_wall()
    parts = wall.sign_parts("bo", "post", {"thread": "t", "text": "long " * 9}, 3)
    wall.append(parts[2])
    wall.post("di")
    wall.append(*parts[:2])
    wall.long_post = parts[0].id
    return wall


@pytest.fixture
def receipt(run, wall):
    run("prove", save(wall), wall.long_post, "--key", key_file("cy"), "--output=receipt")
    Path("wall.txt").unlink()
    return json.loads(Path("receipt").read_text())


def test_it_says_what_it_proves_and_on_whose_word(run, verdict, receipt, wall):
    report = verdict("receipt")
    author, word = report["proven"]
    assert (key_of("bo") in author, "long long" in author) == (True, True)
    assert f"entry 10 in that board's log of 11 frames, on the word of key {key_of('cy')}" in word
    assert len(report["unproven"]) == 3
    assert (
        len(
            verdict("receipt", "--board", wall.id, "--signers", signers_file("bo", "cy"))[
                "unproven"
            ]
        )
        == 1
    )
    assert "the board was not read" in run("verify", "receipt").out.split("\n")[0]


def test_every_entry_can_be_proved_by_its_index(run, verdict, wall):
    for index in (0, 1, 6, 8, 10):
        run("prove", pinned(wall), index, "--output=receipt")
        assert f"entry {index} " in verdict("receipt")["proven"][1]
    for no_entry in (7, 11, "ship"):
        assert run("prove", "wall.txt", no_entry, exits=1).out == ""


def test_an_id_that_two_keys_used_must_be_told_apart(run):
    wall = Wall()
    first = wall.post("ada")
    wall.post("eve", id=first.id)
    assert "'#1' or '#2'" in run("prove", save(wall), first.id, exits=2).err


def test_stock_ssh_keygen_accepts_each_exported_frame(run, receipt):
    run("verify", "receipt", "--export=out", "--signers", signers_file("bo", "cy"))
    for part in (1, 2, 3):
        command = [program("ssh-keygen"), "-Y", "verify", "-f", "out/allowed_signers"]
        command += ["-I", "bo@example.org", "-n", "boardkit-v1", "-s", f"out/frame-{part}.sig"]
        message = Path(f"out/frame-{part}").read_bytes()
        subprocess.run(command, input=message, check=True, capture_output=True)
    assert subprocess.run(command, input=message + b"x", capture_output=True).returncode


def edit_frame(receipt):
    frame = receipt["frames"][1]
    frame["frame"] = base64.b64encode(
        base64.b64decode(frame["frame"]).replace(b" bo ", b" al ")
    ).decode()


DAMAGE = [
    ("form", lambda receipt: receipt.pop("frames")),
    ("form", lambda receipt: receipt.update({"boardkit-receipt": 0})),
    ("form", lambda receipt: receipt["frames"].append(7)),
    ("form", lambda receipt: receipt["seen_proof"].append("é")),
    (
        "checkpoint",
        lambda receipt: receipt.update(checkpoint=receipt["checkpoint"].replace("\n11", "\n12")),
    ),
    (
        "checkpoint",
        lambda receipt: receipt.update(checkpoint=receipt["checkpoint"].split("\n—")[0]),
    ),
    ("board", lambda receipt: receipt.update(opening=receipt["frames"][0])),
    ("signature", edit_frame),
    ("inclusion", lambda receipt: receipt["frames"][0].update(index=6)),
    ("inclusion", lambda receipt: receipt["frames"][0]["proof"].reverse()),
    ("entry", lambda receipt: receipt["frames"].clear()),
    ("entry", lambda receipt: receipt["frames"].pop()),
    ("entry", lambda receipt: receipt["frames"].append(receipt["opening"])),
    ("history", lambda receipt: receipt["seen_proof"].clear()),
]


@pytest.mark.parametrize(("step", "damage"), DAMAGE)
def test_a_failed_offline_check_names_its_step(run, receipt, step, damage):
    damage(receipt)
    Path("receipt").write_text(json.dumps(receipt))
    assert f"the step `{step}` failed: " in run("verify", "receipt", "--export=out", exits=1).out
    assert not Path("out").exists()


def test_a_receipt_that_is_cut_short_or_newer_is_refused(run, receipt):
    for text in (json.dumps(receipt)[:500], f"```json\n{json.dumps(receipt)}\n```"):
        Path("receipt").write_text(text)
        assert "`form` failed: the file is" in run("verify", "receipt", exits=1).out
    Path("receipt").write_text(json.dumps({"boardkit-receipt": 2}))
    assert "newer" in run("verify", "receipt", exits=2).err


@pytest.mark.parametrize(("board", "step"), [(None, "history"), ("a" * 32, "board")])
def test_a_real_frame_in_a_made_up_log_proves_nothing(run, board, step):
    real, made_up = team_wall(), Wall("members")
    receipt = real.sign("bo", "done", {"task": "build"}, board=board)
    for _ in range(real.size - 1):
        made_up.post("eve")
    made_up.append(receipt)
    frames = [parse_frame(line.removeprefix("[bk1")) for line in made_up.lines]
    checkpoint = make_checkpoint(real.id, Head(made_up.size, made_up.root()), identity("eve"))
    prover = Prover(each.hash for each in frames)
    Path("receipt").write_text(write_receipt(checkpoint, prover, frames[0], [(7, frames[7])]))
    assert f"`{step}` failed" in run("verify", "receipt", exits=1).out


def test_the_pin_and_the_signers_are_held_to(run, receipt):
    assert "`board` failed" in run("verify", f"receipt#board={'a' * 32}", exits=1).out
    for only in ("bo", "cy"):
        shown = run("verify", "receipt", "--signers", signers_file(only), exits=1).out
        assert "`signers` failed" in shown


@pytest.mark.parametrize(
    "setting",
    [
        'require-done = "build"',
        "require-complete = true",
        "max-age = 9",
        "min-witnesses = 1",
        'checkpoint = "head"',
        'witnessed-on = "other"',
    ],
)
def test_it_never_passes_a_gate_that_it_was_not_checked_against(run, receipt, setting):
    Path("boardkit.toml").write_text(setting)
    assert "need the whole board" in run("verify", "receipt", exits=2).err


def test_the_stored_checkpoint_and_receipt_still_open(verdict):
    wall = save(team_wall())
    assert verdict(wall, "--checkpoint", STORED / "checkpoint-v1.txt")["checks"][0]["ok"]
    report = verdict(STORED / "receipt-v1.json", "--signers", signers_file("bo", "cy"))
    assert '"task": "build"' in report["proven"][0]
