"""Section 7, "Approvals"."""

import pytest

from boardkit import Client, Identity
from boardkit.testing.memory import MemoryBoard
from core.reading import disagreeing, is_due, read_alone
from support.walls import Wall, key_of, seed_of, time_text

CY, DI = key_of("cy"), key_of("di")


def asking(approvers=(CY, DI), **fields):
    wall = Wall()
    wall.task("ada", "t", approvers=approvers, **fields)
    return wall


def answer(wall, author="cy", approved=True, task="t", **fields):
    return wall.add(author, "approval", {"task": task, "approved": approved}, **fields)


def approved(wall):
    return read_alone(wall).tasks["t"].approved


def test_a_task_waits_for_one_of_its_approvers():
    wall = asking()
    answer(wall, "eve")
    assert (approved(wall), is_due(wall)) == (None, False)
    answer(wall, "di")
    assert (approved(wall), is_due(wall)) == (True, True)
    assert [(e.task, e.effective) for e in read_alone(wall).entries[2:]] == [("t", True)] * 2


def test_a_denial_is_an_approval_that_says_no_and_took_effect():
    wall = asking()
    answer(wall, approved=True)
    answer(wall, approved=0)
    wall.add("cy", "x-note", {"task": "t", "approved": False})
    answer(wall, approved=False)
    assert [each.is_denial for each in read_alone(wall).entries] == [False] * 5 + [True]


@pytest.mark.parametrize("first", [True, False])
def test_the_first_answer_stands_for_good(first):
    wall = asking()
    answer(wall, "cy", first)
    answer(wall, "di", not first)
    answer(wall, "cy", not first)
    assert (approved(wall), is_due(wall)) == (first, first)
    assert read_alone(wall).tasks["t"].state == "queued"


@pytest.mark.parametrize("approvers", [[], CY, [CY, 5], [CY, "cy"], {CY: 1}, False])
def test_nobody_can_approve_if_the_approvers_are_of_another_form(approvers):
    wall = asking(approvers)
    answer(wall)
    assert (approved(wall), is_due(wall)) == (None, False)


@pytest.mark.parametrize("fields", [{}, {"not_before": time_text(0)}])
def test_null_approvers_are_absent(fields):
    wall = asking(None, **fields)
    answer(wall, approved=False)
    wall.resolve("olga", "t", 0, "requeue", approvers=[CY])
    task = read_alone(wall).tasks["t"]
    assert (task.approvers, task.approved, is_due(wall)) == ((), None, True)
    wall.done("bo", "t", wall.claim("bo", "t"))
    assert read_alone(wall).codes == ["resolved"]


@pytest.mark.parametrize(
    ("fault", "about"),
    [
        ({"seen": 1}, "t"),
        ({"seen": f"2:{'0' * 64}"}, "t"),
        ({"task": "other"}, "other"),
        ({"task": ["t"]}, None),
        ({"approved": 1}, None),
    ],
)
def test_an_approval_is_no_answer_unless_its_author_saw_the_task(fault, about):
    wall = asking()
    answer(wall, **fault)
    last = read_alone(wall).entries[-1]
    assert (last.kind, last.effective, last.task) == ("approval", False, about)
    assert approved(wall) is None


def test_only_an_approval_answers():
    wall = asking()
    wall.add("cy", "x-approval", {"task": "t", "approved": True})
    last = read_alone(wall).entries[-1]
    assert (approved(wall), last.task, last.effective) == (None, None, True)


def test_a_denied_task_blocks_what_follows_only_while_it_is_queued():
    wall = asking()
    wall.task("ada", "next", after=["t"])
    assert read_alone(wall).codes == []
    answer(wall, approved=False)
    assert read_alone(wall).only("blocked").task == "next"
    wall.claim("bo", "t")
    assert read_alone(wall).codes == []


def test_an_admin_asks_again_with_a_new_list():
    wall = asking([CY], not_before=time_text(0))
    answer(wall, "cy")
    wall.resolve("olga", "t", 0, "requeue", approvers=[DI])
    answer(wall, "di", seen=3)
    answer(wall, "cy")
    task = read_alone(wall).tasks["t"]
    assert (task.approvers, task.approved, task.not_before) == ((DI,), None, time_text(0))
    answer(wall, "di", seen=4)
    assert approved(wall) is True


def test_asking_again_mends_approvers_of_another_form():
    wall = asking([])
    wall.resolve("olga", "t", 0, "requeue", approvers=[DI])
    answer(wall, "di")
    assert approved(wall) is True


@pytest.mark.parametrize(
    ("author", "attempt", "outcome", "approvers", "first"),
    [
        ("ada", 0, "requeue", [DI], True),
        ("olga", 1, "requeue", [DI], True),
        ("olga", 0, "cancel", [DI], True),
        ("olga", 0, "requeue", [], True),
        ("olga", 0, "requeue", [DI], False),
    ],
)
def test_no_other_resolve_asks_again(author, attempt, outcome, approvers, first):
    wall = asking([CY])
    answer(wall, approved=first)
    wall.resolve(author, "t", attempt, outcome, approvers=approvers)
    task = read_alone(wall).tasks["t"]
    assert (task.approvers, task.approved) == ((CY,), first)


@pytest.mark.parametrize(("receipt", "state"), [(Wall.done, "done"), (Wall.fail, "failed")])
def test_a_receipt_is_unapproved_if_the_approval_came_after_its_claim(receipt, state):
    wall = asking()
    claim = wall.claim("bo", "t")
    answer(wall)
    receipt(wall, "bo", "t", claim)
    reading = read_alone(wall)
    assert (reading.tasks["t"].state, reading.codes) == (state, ["unapproved-execution"])


def test_a_receipt_is_approved_if_the_task_was_when_its_claim_won():
    wall = asking()
    answer(wall)
    claim = wall.claim("bo", "t")
    wall.resolve("olga", "t", 1, "requeue", approvers=[DI])
    wall.done("bo", "t", claim)
    assert read_alone(wall).codes == ["resolved", "late-receipt"]


def test_an_unclaimed_receipt_is_not_unapproved_as_well():
    wall = asking()
    claim = wall.claim("bo", "t")
    wall.release("bo", "t", claim)
    wall.done("bo", "t", claim)
    assert read_alone(wall).codes == ["unclaimed-execution"]


@pytest.mark.parametrize(
    ("author", "outcome", "first", "more"),
    [
        ("ada", "done", None, ["unapproved-execution"]),
        ("ada", "done", False, ["unapproved-execution"]),
        ("ada", "done", True, []),
        ("olga", "done", None, []),
        ("ada", "cancel", None, []),
    ],
)
def test_only_an_admin_resolves_an_unapproved_task_as_done(author, outcome, first, more):
    wall = asking()
    answer(wall, approved=first)
    wall.claim("bo", "t")
    wall.resolve(author, "t", 1, outcome)
    assert read_alone(wall).codes == ["resolved", *more]


def test_an_answer_whose_seen_disagrees_is_no_news():
    wall = asking()
    wall.task("ada", "waiter")
    wall.release("bo", "waiter", wall.claim("bo", "waiter"), wakes_on=["t"])
    answer(wall, seen=disagreeing(wall))
    assert not is_due(wall, "waiter")


class Overtaken(MemoryBoard):
    """Other frames land just before the next append, and just after it."""

    before = after = ""

    def append(self, text, key):
        text, self.before, self.after = self.before + text + self.after, "", ""
        return super().append(text, key)


@pytest.mark.parametrize(
    ("meanwhile", "before", "starts"),
    [
        ([], 0, True),
        (["asked"], 1, False),
        (["asked", "approved"], 1, False),
        (["asked", "approved"], 2, True),
        (["doubted"], 1, False),
    ],
)
def test_a_worker_starts_only_if_the_task_was_approved_where_its_claim_won(
    tmp_path, meanwhile, before, starts
):
    wall = asking()
    answer(wall)
    board, sent = Overtaken(wall.text), wall.size
    if "asked" in meanwhile:
        wall.resolve("olga", "t", 0, "requeue", approvers=[DI])
    if "approved" in meanwhile:
        answer(wall, "di")
    if "doubted" in meanwhile:
        wall.grant("olga", "cy", doubt_from=0)
    lines = wall.text.splitlines(keepends=True)[sent:]
    board.before, board.after = "".join(lines[:before]), "".join(lines[before:])
    with Client(board, Identity(seed_of("bo"), "bo"), home=tmp_path) as bo:
        assert (bo.claim("t") is not None) == starts
        assert (bo.task("t").attempt, bo.task("t").state) == (1, "running" if starts else "queued")


@pytest.mark.parametrize("fields", [{}, {"not_before": "2020-01-01T00:00:00.000Z"}])
def test_a_worker_needs_no_approval_for_a_task_with_no_approvers(tmp_path, fields):
    board = MemoryBoard(asking(None, **fields).text)
    with Client(board, Identity(seed_of("bo"), "bo"), home=tmp_path) as bo:
        assert bo.claim("t").attempt == 1


def test_a_task_knows_where_it_was_asked_again_and_answered():
    def indexes():
        terms = read_alone(wall).tasks["t"].terms
        return terms.asked_index, terms.answer_index

    wall = asking()
    assert indexes() == (0, 0)
    wall.resolve("olga", "t", 0, "requeue", approvers=[DI])
    answer(wall, "di")
    assert indexes() == (2, 3)
