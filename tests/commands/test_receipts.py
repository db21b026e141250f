"""What `run` and `work` put in a receipt, for a gate to read."""

import os
from hashlib import sha256
from pathlib import Path

import pytest

from boardkit.audit.provenance import command_digest
from support.cli import boardkit

pytestmark = pytest.mark.slow


def test_a_receipt_has_the_command_its_files_and_its_own_fields(board):
    script = """mkdir dist; cat > dist/a.whl; echo '{"failed":0,"exit":7,"output":"x"}' > r.json"""
    command = ["sh", "-c", script, os.fsdecode(b"\xff")]
    options = ("--record-command", "--artifact", "dist/*", "--result-file", "r.json")
    said = boardkit("run", board.url, "t", "--input", "[1]", *options, "--", *command).stderr
    result = board.result("t")
    digest = {"sha256": sha256(b"[1]\n").hexdigest()}
    assert result["artifacts"] == [{"name": "dist/a.whl", "digest": digest}]
    assert result["command"][:3] == command[:3]
    assert result["command_sha256"] == command_digest(command)
    assert (result["failed"], result["exit"], "output" in result) == (0, 0, False)
    assert "'exit' in the result file 'r.json' is left out" in said

    assert "another command" not in boardkit("run", board.url, "t", "--", *command).stderr
    assert "another command" in boardkit("run", board.url, "t", "--", "true").stderr
    assert (
        "another input"
        in boardkit("run", board.url, "t", "--input", "[2]", "--", "true", exits=1).stderr
    )


def test_a_missing_artifact_fails_the_task(board, privacy):
    board.add_task("t")
    said = boardkit("work", board.url, "--until-idle", "--artifact", "*.whl", "--", "true").stderr
    receipt = board.read(last=1)[0]
    assert (receipt.kind, receipt.body["error"]) == ("fail", "no file matches the artifact '*.whl'")
    assert (receipt.body["error"] in said) == (not privacy)  # A log is no place for private text.
    assert receipt.body["result"]["command_sha256"] == command_digest(["true"])
    assert "command" not in receipt.body["result"]


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("true", "did not write"),
        ("echo '{\"failed\": NaN}' > r.json", "NaN"),
        ("echo '[]' > r.json", "not a JSON object"),
    ],
)
def test_a_stale_or_bad_result_file_keeps_the_receipt_and_is_no_pass(board, script, why):
    Path("r.json").write_text('{"failed": 0}')
    command = ("run", board.url, "t", "--result-file", "r.json", "--", "sh", "-c", script)
    assert why in boardkit(*command, exits=1).stderr
    result = board.result("t")
    assert why in result["result_file_error"]
    assert "failed" not in result


def test_a_later_run_prints_the_kept_output_as_text(board):
    command = ("run", board.url, "t", "--keep-output", "--", "sh", "-c")
    boardkit(*command, r"printf 'a\tb\n\033[2J\n::error::x\n'; echo secret >&2")
    assert "stderr" not in board.result("t")
    assert boardkit(*command, "true").stdout == "a\tb\n\\x1b[2J\n\\x3a:error::x\n"


def test_the_last_lines_of_a_failed_commands_errors_are_kept(board):
    command = ("run", board.url, "t", "--keep-output", "--", "sh", "-c", "seq 9999 >&2; exit 3")
    assert boardkit(*command, exits=1).stderr.startswith("1\n2\n")
    kept = list(map(int, board.read(last=1)[0].body["result"]["stderr"].split()))
    assert kept == list(range(kept[0], 10_000))
    assert kept[0] > 9000
    assert "9998\n9999\n" in boardkit(*command, exits=1).stderr


def test_a_command_that_ran_out_of_time_has_its_record_too(board):
    boardkit("run", board.url, "t", "--time-limit", 0.1, "--", "sleep", 50, exits=1)
    receipt = board.read(last=1)[0].body
    assert "time limit" in receipt["error"]
    assert receipt["result"]["command_sha256"] == command_digest(["sleep", "50"])
