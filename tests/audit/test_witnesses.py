import json
from contextlib import closing
from pathlib import Path

import pytest

from audit.scenes import identity, key_file, pinned, save, serving, signers_file, team_wall
from boardkit import Client, Head, HistoryRewritten, verify
from boardkit.audit.proofs.witnesses import sign_head
from boardkit.client.base import connection_of
from boardkit.format.notes import make_checkpoint
from support.walls import Wall


def checkpoint_by(name, wall, root=None):
    return make_checkpoint(wall.id, Head(wall.size, root or wall.root()), identity(name)).text


def test_a_witness_satisfies_the_gate_on_a_real_server(run, verdict, board_url):
    with Client(board_url, identity("olga")) as board:
        url = board.init(members=True)
        board.grant(identity("cy"), ["post"])
        board.add_task("build")
        board.claim("build").done()
    Path("boardkit.toml").write_text('require-done = "build"\nmin-witnesses = 1')
    before = verdict(url, exits=1)
    assert "--to OTHER" in run("witness", url, "--key", key_file("eve"), exits=1).err
    said = json.loads(run("witness", url, "--key", key_file("cy"), "--format=json").out)
    assert said["head"] == before["head"]
    verdict(url)


def test_it_signs_the_head_that_it_verified_though_the_board_has_grown():
    wall = team_wall()
    report = verify(save(wall))
    wall.done("di", "never-checked")
    with closing(Client(save(wall), identity("cy"))) as witness:
        sign_head(connection_of(witness), report)
        [entry] = witness.read(kind="witness")
    assert (entry.seen, entry.agrees, entry.index) == (report.head.size, True, wall.size)


def test_it_signs_nothing_if_the_board_changes_branch_after_the_audit():
    audited, other = team_wall(), team_wall()
    audited.post("bo")
    other.post("di")
    report = verify(save(audited))
    with closing(Client(save(other), identity("cy"))) as witness, pytest.raises(HistoryRewritten):
        sign_head(connection_of(witness), report)
    assert Path("wall.txt").read_text() == other.text


def test_it_signs_nothing_on_a_board_that_is_not_ok(run):
    wall = team_wall()
    wall.done("di", "build")
    for more in ([], ["--to=other.txt"]):
        run("witness", save(wall), "--key", key_file("cy"), *more, exits=1)
    assert Path("wall.txt").read_text() == wall.text
    assert not Path("other.txt").exists()


def test_a_checkpoint_on_another_board_catches_a_cut(run, verdict, board_url):
    wall = team_wall()
    short = save(wall, "short.txt")
    wall.post("bo")
    for _ in range(2):
        run("witness", save(wall), "--to", board_url)
    assert verdict(board_url)["threads"] == [{"thread": "checkpoints", "posts": 1}]
    verdict("wall.txt", "--witnessed-on", board_url)
    assert verdict(short, "--witnessed-on", board_url, exits=1)["codes"] == ["witness-mismatch"]
    assert "rewritten" in run("witness", save(team_wall()), "--to", board_url, exits=1).err


def test_a_stranger_can_neither_accuse_the_board_nor_vouch_for_it(verdict):
    wall, other = team_wall(), Wall(opener="wes")
    other.post("eve", checkpoint_by("eve", wall))
    asked = (pinned(wall), "--witnessed-on", "other.txt")
    save(other, "other.txt")
    assert verdict(*asked, exits=1)["codes"] == ["no-checkpoint"]
    verdict(*asked, "--witness-signers", signers_file("eve"))

    other.post("cy", checkpoint_by("cy", wall))
    other.post("eve", checkpoint_by("eve", wall, "0" * 64))
    other.post("eve", checkpoint_by("cy", wall).replace("\n7\n", "\n8\n"))
    save(other, "other.txt")
    assert any("do not count disagree" in each for each in verdict(*asked)["unproven"])
    verdict(*asked, "--signers", signers_file("bo", "cy"))
    verdict(*asked, "--signers", signers_file("bo", "cy", "eve"), exits=1)


def test_a_trusted_witness_that_was_wrong_can_be_waived_once(run, verdict):
    wall, other = team_wall(), Wall(opener="wes")
    other.post("wes", checkpoint_by("wes", wall, "0" * 64))
    other.post("wes", checkpoint_by("wes", wall))
    asked = (pinned(wall), "--witnessed-on", save(other, "other.txt"))
    run("verify", *asked, "--write-waivers", "wes had a bug", exits=1)
    assert all(each["ok"] for each in verdict(*asked)["checks"])
    other.post("wes", checkpoint_by("wes", wall, "1" * 64))
    save(other, "other.txt")
    assert verdict(*asked, exits=1)["codes"] == ["witness-mismatch"]


def test_a_board_is_no_witness_to_itself(run, verdict):
    wall = team_wall()
    wall.post("cy", checkpoint_by("cy", wall))
    assert verdict(save(wall), "--witnessed-on=wall.txt", exits=1)["codes"] == ["no-checkpoint"]
    run("witness", "wall.txt", "--to=wall.txt", exits=2)
    run("verify", "wall.txt", "--witnessed-on=gone.txt", exits=3)


def test_one_boards_token_does_not_go_to_the_other(verdict, monkeypatch):
    monkeypatch.setenv("BOARDKIT_TOKEN", "ours")
    wall, other = team_wall(), Wall(opener="wes")
    other.post("wes", checkpoint_by("wes", wall))
    with serving(wall.text) as here, serving(other.text) as there:
        verdict(here.url, "--witnessed-on", there.url)
        monkeypatch.setenv("BOARDKIT_OTHER_TOKEN", "theirs")
        verdict(here.url, "--witnessed-on", there.url)
    assert there.authorizations == [None, "Bearer theirs"]
