"""Who did what and when: the filters and the CSV of `read` and `task list`."""

import csv
import io
import json
import time

import pytest

from boardkit import NotPermitted
from support.cli import boardkit, boardkit_json, start_boardkit


def table(*words):
    return list(csv.DictReader(io.StringIO(boardkit(*words, "--format", "csv").stdout)))


@pytest.fixture
def team(board_file, connect):
    lead, bo, cy = (connect(board_file, name) for name in ("lead", "bo", "cy"))
    lead.init()
    lead.grant(bo.identity, ["work"], name="bo")
    lead.add_tasks(["=pay", "mail", "idle"])
    slow = bo.claim("=pay")
    lead.resolve("=pay", "requeue", force=True)
    second = cy.claim("=pay")
    slow.done({"transfer": "T-1"})
    second.done({"transfer": "T-2"})
    time.sleep(0.002)
    cy.claim("mail").fail('@SUM(A1)\n"no", disk')
    return lead, bo, cy


def test_read_as_csv_has_both_runs_and_no_formula(board_file, team):
    team[0].post("+1", file=("big.bin", b"x" * 3000))
    rows = table("read", board_file)
    runs = [(r["name"], json.loads(r["result"])) for r in rows if r["kind"] == "done"]
    assert runs == [("bo", {"transfer": "T-1"}), ("cy", {"transfer": "T-2"})]
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]
    assert rows[-2]["error"] == '\'@SUM(A1)\\n"no", disk'
    assert (rows[-1]["text"], rows[-1]["other"]) == ("'+1", '{"file": "big.bin"}')


def test_by_takes_a_key_or_a_granted_name(board_file, team):
    assert [row["kind"] for row in table("read", board_file, "--by", "bo")] == ["claim", "done"]
    assert [row["kind"] for row in table("read", board_file, "--by", "bo", "--limit", 1)] == [
        "done"
    ]
    [row] = table("task", "list", board_file, "--by", "bo")
    assert (row["task"], row["last_holder_name"]) == ("'=pay", "cy")
    assert json.loads(row["result"]) == {"transfer": "T-2"}
    assert len(table("task", "list", board_file, "--by", team[2].identity.key)) == 2
    assert "anyone can call itself" in boardkit("read", board_file, "--by", "cy", exits=2).stderr


def test_two_stretches_of_time_that_meet_share_nothing_and_miss_nothing(board_file, team):
    rows = table("read", board_file)
    edge = rows[-2]["at"]
    assert table("read", board_file, "--until-time", edge) == rows[:-2]
    assert table("read", board_file, "--from-time", edge) == rows[-2:]
    assert [row["task"] for row in table("task", "list", board_file, "--from-time", edge)] == [
        "mail"
    ]
    assert table("task", "list", board_file, "--until-time", "2020-01-01") == []
    boardkit("read", board_file, "--from-time", "yesterday", exits=2)
    boardkit("read", board_file, "--from-time", "2026-01-01", "--until-time", "2026-01-01", exits=2)


def test_a_follower_keeps_to_its_filter(board_file, team):
    lead, bo, _ = team
    with start_boardkit("read", board_file, "--follow", "--by", "bo", "--format", "csv") as reader:
        try:
            heading, *_ = [reader.stdout.readline() for _ in range(3)]
            assert heading.startswith("index,")
            lead.post("not this")
            bo.post("this")
            assert ",bo," in reader.stdout.readline()
        finally:
            reader.terminate()


@pytest.mark.slow
def test_show_has_a_denial_beside_the_status_and_an_error_as_lines(board_file, connect):
    ada, bo = connect(board_file, "ada"), connect(board_file, "bo")
    ada.add_task("test")
    ada.claim("test").fail("Traceback:\n  step one\nKeyError: 7")
    assert "error:\n│ Traceback:\n│   step one\n│ KeyError: 7\n" in show(board_file, "test")
    ada.add_task("pay", approvers=[ada.identity])
    with pytest.raises(NotPermitted):
        bo.deny("pay")
    assert "denied by" not in show(board_file, "pay")
    ada.once("build", lambda: 1)
    bo.deny("build")
    shown = show(board_file, "build")
    assert shown.splitlines()[1].startswith("denied by bo")
    assert "boardkit-run" not in shown


def show(board, task):
    return boardkit("task", "show", board, task).stdout


@pytest.mark.slow
def test_large_values_get_in_from_a_file_and_do_not_stop_a_command(board_file, tmp_path):
    (tmp_path / "big.json").write_text(json.dumps(big := "é" * 200_000))
    boardkit("task", "add", board_file, "long", "--safety", "checkpointed")
    boardkit("task", "claim", board_file, "long")
    boardkit("task", "release", board_file, "long", "--checkpoint", f"@{tmp_path}/big.json")
    script = 'echo "$BOARDKIT_CHECKPOINT"'
    assert "task show" in boardkit("run", board_file, "long", "--", "sh", "-c", script).stdout
    assert boardkit_json("task", "show", board_file, "long")["checkpoint"] == big
