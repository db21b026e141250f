"""`boardkit evidence`, tried as its recipient would: with ssh-keygen and a browser."""

import csv
import re
import subprocess

import pytest

from boardkit import verify
from boardkit.audit.proofs import evidence
from pages import hostile, scenes
from pages.test_checker import text, verdict
from support.cli import boardkit
from support.programs import program
from support.walls import Wall, key_of


@pytest.fixture
def make(tmp_path):
    def make(wall, *options, folder="evidence", exits=0):
        (tmp_path / "wall.txt").write_bytes(wall.data)
        arguments = (tmp_path / "wall.txt", "--output", tmp_path / folder, *options)
        make.said = boardkit("evidence", *arguments, exits=exits)
        return tmp_path / folder

    return make


def double_run():
    wall = Wall()
    wall.task("olga", "pay")
    wall.task("olga", "pay/unrelated")
    claim = wall.claim("ada", "pay")
    wall.task("ada", "pay/charge", needs=["boardkit-run"])
    wall.done("ada", "pay", claim, result="=1+1")
    wall.append(*wall.sign_parts("eve", "done", {"task": "pay"}, 2, name="bank"))
    wall.post("bo", "the end")
    return wall


def run_the_note(folder):
    """What each of its commands prints, or None if it fails."""
    program("ssh-keygen")
    note = (folder / "README.txt").read_text(encoding="utf-8")
    commands = re.findall(r"^    (ssh-keygen .*)", note, re.MULTILINE)
    ran = [subprocess.run(c, shell=True, cwd=folder, capture_output=True) for c in commands]
    return [each.stdout.decode() if each.returncode == 0 else None for each in ran]


def history(folder):
    return list(csv.DictReader((folder / "history.csv").read_text(encoding="utf-8").splitlines()))


def test_ssh_keygen_shows_who_signed_each_half_of_a_double_run(make):
    folder = make(double_run(), "--task", "pay")
    assert "FAILED" in make.said.stdout
    whole, *halves = run_the_note(folder)
    assert whole.startswith('Good "boardkit-evidence" signature')
    assert [each.split()[4] for each in halves] == [key_of(who) for who in ("ada", "eve", "eve")]
    assert "bank" not in (folder / "allowed_signers").read_text()
    assert [(row["task"], row["kind"], row["frames"]) for row in history(folder)] == [
        ("pay", "task", "frames/1.txt"),
        ("pay", "claim", "frames/3.txt"),
        ("pay/charge", "task", "frames/4.txt"),
        ("pay", "done", "frames/5.txt"),
        ("pay", "done", "frames/6.txt frames/7.txt"),
    ]
    checked = boardkit(
        "verify", folder / "board.txt", "--checkpoint", folder / "board.checkpoint", exits=1
    )
    assert "extends the 9 frames" in checked.stdout


def test_ssh_keygen_notices_a_changed_byte_and_a_cut_end(make):
    wall = double_run()
    folder = make(wall)
    for changed in (wall.data.replace(b"end", b"End"), wall.data[: -len(wall.lines[-1]) - 1]):
        (folder / "board.txt").write_bytes(changed)
        assert run_the_note(folder)[0] is None
    frame = folder / "frames/5.txt"
    frame.write_bytes(frame.read_bytes().replace(b"1+1", b"1+2"))
    assert [each is not None for each in run_the_note(folder)] == [False, False, True, True]


def test_the_browser_confirms_the_double_run_and_notices_a_cut_end(make, tab):
    wall = double_run()
    folder = make(wall, "--task", "pay")

    def look(data):
        (folder / "board.txt").write_bytes(data)
        tab.open((folder / "verify.html").as_uri() + "#task=pay")
        tab.choose("#file", folder / "board.txt", folder / "board.checkpoint")
        return verdict(tab), tab.run("() => document.querySelector('#findings').textContent")

    assert "checkpoint-mismatch" not in look(wall.data)[1]
    assert f"matches; signed by {re.findall('[0-9a-f]{64}', make.said.stdout)[-1]}" in text(
        tab, "#verdict"
    )
    assert re.findall("Signed by the key (\\w+)", text(tab, ".runs")) == [
        key_of("ada"),
        key_of("eve"),
    ]
    before_the_second_run = "\n".join(wall.lines[:6]).encode()
    for changed in (before_the_second_run, wall.data[:-2] + b")\n"):
        heading, findings = look(changed)
        assert (heading, "checkpoint-mismatch" in findings) == ("FAILED", True)
        assert "matches" not in text(tab, "#verdict")
    checkpoint = folder / "board.checkpoint"
    checkpoint.write_bytes(checkpoint.read_bytes().replace(b"\n9\n", b"\n6\n"))
    assert look(before_the_second_run)[0] == "NO VERDICT"
    assert "it was changed" in text(tab, "#message")


def test_it_never_overwrites_and_leaves_nothing_when_it_refuses(make):
    folder = make(double_run())
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    make(Wall(), exits=2)
    assert "never overwritten" in make.said.stderr
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before
    for wall, options, cause in [
        (Wall(), ["--task", "typo"], "no task 'typo'"),
        (Wall(), ["--task", ""], "empty name"),
        (Wall(access=None), [], "no frame in the text opens a board"),
        (Wall(), ["--board", "1" * 32], "not the pinned"),
    ]:
        assert not make(wall, *options, folder="other", exits=None).exists()
        assert make.said.returncode
        assert cause in make.said.stderr


def test_a_board_whose_history_is_in_dispute_is_saved_with_an_unsigned_checkpoint(make):
    wall = double_run()
    del wall.lines[2]
    folder = make(wall)
    assert "—" not in (folder / "board.checkpoint").read_text(encoding="utf-8")
    assert "history-mismatch" in (folder / "README.txt").read_text(encoding="utf-8")
    assert all(run_the_note(folder))


def test_a_moved_board_is_saved_whole(make, tmp_path):
    wall, marker = scenes.moved_wall(str(tmp_path / "new.txt"), str(tmp_path / "wall.txt"))
    later = wall.sign("ada", "post", {"thread": "t"})
    (tmp_path / "new.txt").write_text(f"{marker.line}\n{later.line}\n")
    saved = make(wall) / "board.txt"
    (tmp_path / "new.txt").unlink()
    assert verify(saved).head.size == wall.size + 1


def test_a_large_board_exports_only_the_tasks_at_fault(make, monkeypatch):
    monkeypatch.setattr(evidence, "EVIDENCE_FRAMES", 5)
    rows = history(make(double_run()))
    assert {row["task"] for row in rows if row["frames"]} == {"pay"}
    assert len(rows) == 6


def test_board_text_stays_text(make):
    wall = hostile.hostile_wall()
    wall.task("eve", "=cmd()\n    ssh-keygen x")
    wall.done("eve", "=cmd()\n    ssh-keygen x")
    folder = make(wall, "--task", "=cmd()\n    ssh-keygen x")
    assert history(folder)[0]["task"].startswith("'=cmd()")
    assert len(run_the_note(folder)) == 2
    for name in ("README.txt", "history.csv"):
        written = (make(wall, folder=name) / name).read_text(encoding="utf-8")
        assert written.replace("\n", "").isprintable()


def note_in(folder):
    return (folder / "README.txt").read_text(encoding="utf-8")


def signers_in(folder):
    return [each.split()[4] for each in run_the_note(folder)[1:]]


@pytest.mark.slow
def test_the_note_has_the_worst_findings_and_counts_the_rest(make):
    wall = Wall()
    for number in range(12):
        wall.post("eve", sig="0" * 128, joins=False)
        wall.task("olga", f"job-{number}")
        wall.done("eve", f"job-{number}")
    wall.task("olga", "pay")
    wall.done("ada", "pay", wall.claim("ada", "pay"))
    wall.done("bo", "pay")
    folder = make(wall)
    assert re.search(r"^  error ([a-z-]+)", note_in(folder), re.M)[1] == "duplicate-execution"
    assert "and 16 more: 4 unclaimed-execution, 12 bad-signature" in note_in(folder)
    assert signers_in(folder)[:2] == [key_of("ada"), key_of("bo")]
    assert "10 of the 28 frames" in note_in(folder)
    of_one = note_in(make(wall, "--task", "pay", folder="one"))
    assert "job-" not in of_one
    assert re.search("and 16 more: .*12 unclaimed-execution", of_one)


@pytest.mark.slow
@pytest.mark.parametrize(("receipts", "parts"), [(1, 12), (12, 1)])
def test_the_first_worker_cannot_crowd_out_the_second(make, receipts, parts):
    wall = Wall()
    wall.task("olga", "pay")
    body = {"task": "pay", "claim": wall.claim("ada", "pay").id, "result": "x" * 99}
    for _ in range(receipts):
        wall.append(*wall.sign_parts("ada", "done", body, parts))
    wall.done("eve", "pay")
    folder = make(wall)
    assert set(signers_in(folder)) == {key_of("ada"), key_of("eve")}
    assert "of the 15 frames" in note_in(folder)


@pytest.mark.slow
def test_a_large_board_exports_a_run_that_a_retry_repeated(make, monkeypatch):
    monkeypatch.setattr(evidence, "EVIDENCE_FRAMES", 5)
    rows = history(make(scenes.busy_wall(crowd=1)))
    assert all(row["frames"] for row in rows if row["task"] == "index/search")


@pytest.mark.slow
def test_the_history_has_numbers_as_they_were_signed(make):
    wall = Wall()
    wall.append(*wall.sign_parts("ada", "task", '{"task":"t","input":[1e3,1.10,-0]}', 2)[::-1])
    assert history(make(wall))[0]["body"] == '{"task": "t", "input": [1e3, 1.10, -0]}'


@pytest.mark.slow
def test_the_note_goes_by_a_fingerprint_that_a_relabelled_key_cannot_have(make, tmp_path):
    folder = make(double_run())
    [sent] = re.findall(r"SHA256:[\w+/]+", make.said.stdout)
    assert sent in (folder / "README.txt").read_text()
    assert run_the_note(folder)[0].split()[-1] == sent


@pytest.mark.slow
def test_a_theft_is_told_of_with_no_gate(tmp_path, connect):
    lead, ci = (connect(tmp_path / "team.txt", name) for name in ("lead", "ci"))
    lead.init(members=True)
    lead.grant(ci.identity, ["task", "work"], name="ci")
    ci.once("honest", lambda: 1)
    theft = lead.post("All is well").index
    ci.once("stolen", lambda: 1)
    lead.revoke(ci.identity, compromised_since=theft)
    [told] = [each for each in verify(lead.url).unproven if "was stolen" in each]
    assert told.endswith("include runs of 'stolen'.")
    boardkit("evidence", lead.url, "--output", tmp_path / "evidence")
    assert told in (tmp_path / "evidence" / "README.txt").read_text()


@pytest.mark.slow
def test_no_worker_is_blamed_where_the_text_was_changed(make, tmp_path):
    wall = double_run()
    (tmp_path / "cut.txt").write_text("\n".join(wall.lines[:3] + wall.lines[4:]))
    findings = {each.code: each.advice for each in verify(tmp_path / "cut.txt").findings}
    assert "blame no worker" in findings["unclaimed-execution"]
