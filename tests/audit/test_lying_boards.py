"""Each lie is caught, with evidence that stands without the board."""

import copy
import json
from pathlib import Path

import httpx
import pytest
from nacl.signing import VerifyKey

from audit.scenes import finish, key_file, pinned, save, serving, team_wall
from boardkit.format.notes import parse_checkpoint
from support.walls import Wall, key_of, signed_data


def signer_of(frame):
    message, _, signature = frame.removesuffix("]").rpartition(" sig=")
    key = message[-64:]
    VerifyKey(bytes.fromhex(key)).verify(signed_data(message.encode()), bytes.fromhex(signature))
    return key


def grown(wall, *tasks):
    wall = copy.deepcopy(wall)
    for task in tasks:
        finish(wall, task)
    return wall


BEFORE = team_wall()
HONEST = grown(BEFORE, "ship")
LIES = {
    "cuts the tail": ("".join(HONEST.text.splitlines(True)[:-1]), "shows only 9"),
    "rolls back": (BEFORE.text, "shows only 7"),
    "rolls back and grows": (grown(BEFORE, "a", "b").text, "two different histories"),
    "shows two branches": (grown(BEFORE, "other").text, "two different histories"),
    "is replaced": (Wall(opener="eve").text, f"is of board {HONEST.id}"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_checkpoint_catches_what_the_text_alone_cannot(run, verdict, lie):
    text, cause = LIES[lie]
    with serving(HONEST.text, text) as server:
        run("checkpoint", server.url, "--key", key_file("cy"), "--output", "head")
        assert "--update-checkpoint" in verdict(server.url)["unproven"][-1]
        report = verdict(server.url, "--checkpoint", "head", exits=1)
    [found] = [each for each in report["findings"] if each["severity"] == "error"]
    assert (found["code"], cause in found["message"]) == ("checkpoint-mismatch", True)
    held, shown = (each["text"] for each in found["evidence"])
    assert parse_checkpoint(held).keys == (key_of("cy"),)
    assert parse_checkpoint(held).head.root == HONEST.root()
    assert signer_of(shown) in (key_of("bo"), key_of("eve"))


def test_a_dropped_frame_is_caught_by_the_frames_that_saw_it(run, verdict):
    wall = team_wall()
    dropped = wall.post("cy")
    wall.post("di")
    with serving(wall.text.replace(dropped.line, "")) as server:
        [found] = verdict(server.url, exits=1)["findings"]
        for command in (["checkpoint"], ["witness"], ["prove", "build"]):
            refused = run(command[0], server.url, *command[1:], exits=1)
            assert (refused.out, "history-mismatch" in refused.err) == ("", True)
    assert found["code"] == "history-mismatch"
    assert signer_of(found["evidence"][0]["text"]) == key_of("di")


def test_every_checkpoint_must_hold(run, verdict):
    for name, wall in {"old": BEFORE, "new": HONEST, "fork": grown(BEFORE, "x")}.items():
        run("checkpoint", save(wall), "--output", name)
    report = verdict(save(HONEST), "--checkpoint=old", "--checkpoint=new")
    assert "after frame 10" in report["unproven"][-1]
    verdict("wall.txt", "--checkpoint=fork", "--checkpoint=new", exits=1)


def test_a_kept_checkpoint_needs_no_key_and_never_passes_a_mismatch(verdict, home):
    keep, kept = "--update-checkpoint=cache/head", Path("cache/head")
    assert "is not being kept" in verdict(save(BEFORE), keep)["unproven"][-1]
    assert "is not being kept" not in verdict(save(HONEST), keep)["unproven"][-1]
    assert parse_checkpoint(kept.read_text()).head.size == HONEST.size
    good, disputed = kept.read_text(), grown(HONEST, "x")
    disputed.witness("cy", seen=f"{disputed.size}:{'0' * 64}")
    for text in ("", disputed.text, *(text for text, _ in LIES.values())):
        Path("wall.txt").write_text(text)
        verdict("wall.txt", keep, exits=1)
        assert kept.read_text() == good
    assert not home.exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "", "three lines"),
        (lambda text: text.replace("\n10\n", "\n9\n"), "it was changed"),
        (lambda text: text.replace("\n10\n", "\n0\n"), "empty log"),
        (lambda text: text.replace("\n\n", "\n"), "one blank line"),
        (lambda text: text.replace("\n", "\n\n"), "three lines in a row"),
        (lambda text: text.replace("—", "-"), "damaged signature line"),
        (lambda text: text[:-9], "checkpoint head"),
        (lambda text: text.replace("boardkit/", "other/", 1), "not boardkit/"),
    ],
)
def test_a_damaged_checkpoint_is_refused_and_accuses_nobody(run, damage, cause):
    text = damage(run("checkpoint", save(HONEST)).out)
    Path("head").write_text(text, encoding="utf-8")
    for flag in ("--checkpoint=head", "--update-checkpoint=head"):
        assert cause in run("verify", "wall.txt", flag, exits=2).err
    assert Path("head").read_text(encoding="utf-8") == text


@pytest.mark.parametrize(
    "start", ["", "<html><!--\n", '{"boardkit-receipt": 1}\n', "\0", "\0a" * 300]
)
def test_a_snapshot_verifies_offline_to_the_same_verdict(run, verdict, board_url, start):
    wall = team_wall()
    wall.done("cy", "build")
    headers = {"Content-Type": "text/plain"}
    httpx.put(board_url, headers=headers).raise_for_status()
    for text in filter(None, (start, wall.text)):
        httpx.post(board_url, headers=headers, content=text).raise_for_status()
    run("snapshot", board_url, "--output", "copy")
    live, saved = (verdict(each, "--now", wall.now, exits=1) for each in (board_url, "copy"))
    assert saved | {"source": board_url} == live
    assert run("snapshot", board_url).out.endswith(start + wall.text)


def test_a_failed_snapshot_leaves_the_last_one(run):
    run("snapshot", pinned(HONEST), "--output", "copy")
    run("snapshot", "gone.txt", "--output", "copy", exits=3)
    assert Path("copy").read_text() == HONEST.text
    assert sorted(each.name for each in Path().iterdir()) == ["copy", "wall.txt"]


@pytest.mark.slow
def test_a_receipt_served_in_place_of_the_board_does_not_pass(run, verdict):
    receipt = run("prove", save(HONEST), "build").out
    assert json.loads(receipt)["frames"]
    with serving(receipt) as server:
        assert verdict(server.url, exits=1)["codes"] == ["no-board"]
        run("snapshot", server.url, "--output", "copy")
    assert verdict("copy", exits=1)["codes"] == ["no-board"]
    Path("wall.txt").write_text(receipt + HONEST.text)
    assert verdict("wall.txt")["receipt"] is False
