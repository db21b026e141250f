import os
import pty

import pytest

from boardkit import Identity, TaskFailed
from support.cli import boardkit, boardkit_json, start_boardkit


@pytest.fixture
def lead(board_file, connect):
    """Has added a task that the default key must approve."""
    lead = connect(board_file, "lead")
    lead.add_task("wire", input={"to": "x" * 5000 + "\x1b[2J"}, approvers=[Identity.default()])
    return lead


def on_a_terminal(*words):
    keyboard, terminal = pty.openpty()
    process = start_boardkit(*words, stdin=terminal)
    os.close(terminal)
    shown = ""
    while "[y/N]" not in shown:
        shown += (more := process.stderr.read(1))
        assert more, shown

    def answer(text):
        os.write(keyboard, text)
        process.communicate()
        os.close(keyboard)
        return process.returncode

    return shown, answer


def test_approve_shows_the_whole_input_and_frees_the_task(board_file, lead):
    assert lead.claim("wire") is None
    shown = boardkit("approve", board_file, "wire").stdout
    assert "x" * 5000 + "\\u001b[2J" in shown
    assert "added by lead" in shown
    assert lead.claim("wire")


def test_the_first_answer_stands(board_file, lead):
    assert boardkit_json("deny", board_file, "wire", "--reason", "too much")["approved"] is False
    assert "first answer stands" in boardkit("approve", board_file, "wire", exits=1).stderr
    with pytest.raises(TaskFailed, match="too much"):
        lead.result("wire")


def test_a_task_that_is_missing_or_not_yours_to_approve_is_refused(board_file, lead):
    lead.add_task("other", approvers=[lead.identity])
    assert "no task" in boardkit("approve", board_file, "wir", exits=1).stderr
    assert "not an approver" in boardkit("approve", board_file, "other", exits=1).stderr
    assert not lead.read(kind="approval")


def test_a_terminal_is_asked_and_no_signs_nothing(board_file, lead):
    shown, answer = on_a_terminal("approve", board_file, "wire")
    assert "xxxx" in shown
    assert answer(b"\n") == 1
    assert not lead.read(kind="approval")


def test_an_answer_covers_only_the_receipt_that_was_shown(board_file, lead):
    lead.add_task("build")
    lease = lead.claim("build")
    _, answer = on_a_terminal("approve", board_file, "build")
    receipt = lease.done({"sha256": "abc"})
    assert answer(b"y\n") == 0
    assert lead.read(kind="approval")[-1].seen <= receipt.index

    assert '"sha256": "abc"' in boardkit("approve", board_file, "build").stdout
    assert lead.read(kind="approval")[-1].seen > receipt.index


def test_an_answer_that_may_change_nothing_says_so(board_file, lead):
    lead.add_task("build")
    assert boardkit("approve", board_file, "build").stderr == ""
    assert boardkit("deny", board_file, "build").stderr == ""
    assert "has been denied by" in boardkit("approve", board_file, "build").stderr
    lead.add_task("build/ship", approvers=[Identity.default()])
    assert "'build/ship' waits for" in boardkit("approve", board_file, "build").stderr
