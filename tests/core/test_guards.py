"""Section 8: which guards a board names, what a start is, and what answers one."""

import pytest

from boardkit import BoardkitError, BoardUnreachable, Client, Identity, InDoubt, verify
from boardkit.audit.checks import guards as checks
from boardkit.sync.read.guards import is_answered
from boardkit.testing.memory import MemoryBoard
from core.reading import disagreeing, read_alone
from support.walls import Wall, key_of, seed_of

CLAIM, BOARD = "00000000-0000-0000-0000-000000000000", "b" * 32


def addresses(count):
    return [f"https://guard.example/{n}#kind=my-2#board={n:032x}" for n in range(count)]


def named(**fields):
    opening = read_alone(Wall(**fields)).reader.opening
    return list(opening.guards), opening.quorum


@pytest.mark.parametrize(("count", "quorum"), [(1, 1), (3, 2), (4, 3), (9, 9)])
def test_the_open_names_one_to_nine_guards_and_a_majority(count, quorum):
    assert named(guards=addresses(count), quorum=quorum) == (addresses(count), quorum)


def test_null_guards_are_absent():
    assert named(guards=None, quorum=1) == named(access=None) == ([], 0)


@pytest.mark.parametrize(
    ("guards", "quorum"),
    [
        ([], 0),
        (addresses(10), 10),
        (addresses(4), 2),
        (addresses(3), 4),
        (addresses(1), True),
        (dict.fromkeys(addresses(1)), 1),
        ([5], 1),
        (["https://guard.example/unpinned"], 1),
        ([f"relative/path#board={BOARD}"], 1),
        ([f"/path#board={BOARD}0"], 1),
        ([f"/one#board={BOARD}", f"/other#board={BOARD}"], 2),
    ],
)
def test_guards_of_another_form_give_a_quorum_that_nothing_meets(guards, quorum):
    assert named(guards=guards, quorum=quorum) == ([], 1)


@pytest.mark.parametrize(
    ("author", "fields", "counts"),
    [
        ("bo", {}, True),
        ("poster", {}, False),
        ("bo", {"board": BOARD + "0"}, False),
        ("bo", {"board": int("1" * 32)}, False),
        ("bo", {"task": 5}, False),
        ("bo", {"claim": CLAIM + "0"}, False),
    ],
)
def test_a_start_has_its_three_fields_and_the_work_scope(author, fields, counts):
    guard = Wall()
    guard.grant("olga", "poster", "post")
    guard.add(author, "start", {"board": BOARD, "task": "t", "claim": CLAIM} | fields)
    assert read_alone(guard).entries[-1].effective == counts


@pytest.fixture
def wall():
    """bo's claim on "t" won at index 2."""
    wall = Wall()
    wall.task("ada", "t")
    wall.held = wall.claim("bo", "t")
    return wall


def answered(wall, claim, author="bo", label="t"):
    return is_answered(read_alone(wall).reader, key_of(author), claim, label)


def test_a_release_answers_its_own_keys_claim_even_if_it_takes_no_effect(wall):
    wall.fail("bo", "t", wall.held)
    assert not answered(wall, wall.held.id)
    wall.add("bo", "release", {"task": "t", "claim": CLAIM})
    assert answered(wall, CLAIM)
    assert not answered(wall, CLAIM, "cy")
    assert not answered(wall, wall.held.id)


@pytest.mark.parametrize(
    ("attempt", "outcome", "seen", "answers"),
    [
        (1, "requeue", 3, True),
        (1, "requeue", 2, False),
        (1, "requeue", f"3:{'0' * 64}", False),
        (0, "requeue", 3, False),
        (1, "cancel", 3, False),
    ],
)
def test_a_requeue_answers_a_claim_that_it_saw_win(wall, attempt, outcome, seen, answers):
    wall.resolve("ada", "t", attempt, outcome, seen=seen)
    assert answered(wall, wall.held.id) == answers


def test_a_requeue_answers_no_claim_that_did_not_win_that_task(wall):
    lost, renewal = wall.claim("bo", "t", seen=2), wall.renew("bo", "t", wall.held)
    wall.task("ada", "other")
    others = wall.claim("bo", "other")
    wall.resolve("ada", "t", 1, "requeue")
    assert [answered(wall, each) for each in (lost.id, renewal.id, others.id, CLAIM)] == [False] * 4


@pytest.mark.parametrize(
    ("attempt", "outcome", "answers"),
    [(1, "requeue", True), (0, "requeue", False), (1, "cancel", False)],
)
def test_a_requeue_answers_the_claims_in_its_despite(wall, attempt, outcome, answers):
    wall.resolve("ada", "t", attempt, outcome, despite=[CLAIM], seen=disagreeing(wall))
    assert (answered(wall, CLAIM), answered(wall, wall.held.id)) == (answers, False)


def test_only_a_resolve_with_a_list_in_despite_is_never_an_illegal_move(wall):
    wall.resolve("olga", "missing", 0, "cancel", despite=[])
    wall.resolve("olga", "t", 7, "cancel", despite=[CLAIM])
    assert read_alone(wall).codes == []
    wall.resolve("olga", "t", 7, "cancel", despite=CLAIM)
    wall.claim("bo", "missing", despite=[CLAIM])
    assert read_alone(wall).codes == ["illegal-move"] * 2


class Guarded:
    """A board with the task "t" and three guards, in files. The quorum is 2."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "wall.txt"
        self.guards = {folder / f"guard-{n}.txt": Wall(title=f"{n}") for n in range(3)}
        names = [f"{path}#board={guard.id}" for path, guard in self.guards.items()]
        self.wall = Wall(guards=names, quorum=2)
        self.wall.task("ada", "t")

    def start(self, on, claim, author="bo", **fields):
        for guard in (list(self.guards.values())[n] for n in on):
            guard.add(
                author, "start", {"board": self.wall.id, "task": "t", "claim": claim} | fields
            )

    def save(self, down):
        for n, (path, wall) in enumerate([*self.guards.items(), (self.path, self.wall)]):
            path.write_text("" if n in down else wall.text)

    def findings(self, down=()):
        self.save(down)
        found = verify(self.path, guards=True, now=self.wall.now).findings
        return [each for each in found if each.code in ("lost-start", "unguarded-execution")]

    def codes(self, down=()):
        return [each.code for each in self.findings(down)]

    def worker(self, down=()):
        self.save(down)
        return Client(self.path, Identity(seed_of("cy"), "cy"), home=self.folder / "home")


@pytest.fixture
def guarded(tmp_path):
    return Guarded(tmp_path)


def test_a_start_whose_claim_did_not_win_is_lost_until_a_resolve_lists_it(guarded):
    guarded.start([0, 2], CLAIM)
    guarded.wall.resolve("ada", "t", 0, "requeue", despite=[guarded.wall.new_id()])
    guarded.wall.task("ada", "t", despite=[CLAIM])
    assert guarded.codes() == ["lost-start"]
    guarded.wall.resolve("ada", "t", 7, "cancel", despite=[CLAIM])
    assert guarded.codes() == []


def test_a_lost_start_is_told_by_the_first_entry_that_shows_it(guarded):
    guarded.start([0], CLAIM)
    first = next(iter(guarded.guards.values())).lines[-1]
    guarded.start([0, 1], CLAIM)
    [lost] = guarded.findings()
    assert f"id={lost.evidence[0].id} " in first


def test_only_starts_for_this_board_can_be_lost(guarded):
    guarded.start([0], CLAIM, board=BOARD)
    guarded.start([0], "no UUID")
    assert guarded.codes() == []


@pytest.mark.parametrize(
    ("on", "down", "codes"),
    [([0, 2], [], []), ([1], [], ["unguarded-execution"]), ([1], [0], [])],
)
def test_a_done_needs_its_start_on_a_quorum_of_guards(guarded, on, down, codes):
    claim = guarded.wall.claim("bo", "t")
    guarded.start(on, claim.id)
    guarded.wall.done("bo", "t", claim)
    assert guarded.codes(down) == codes


def test_the_first_done_under_a_claim_is_unguarded(guarded):
    claim = guarded.wall.claim("bo", "t")
    first, _ = (guarded.wall.done("bo", "t", claim) for _ in range(2))
    assert guarded.findings()[0].evidence[0].id == first.id


def test_a_done_that_lands_after_the_guards_were_read_is_not_unguarded(guarded, monkeypatch):
    claim, ask = guarded.wall.claim("bo", "t"), checks.ask_every_guard

    def ask_and_then_work(*arguments):
        answers = yield from ask(*arguments)
        guarded.start([0, 1, 2], claim.id)
        guarded.wall.done("bo", "t", claim)
        guarded.save(down=())
        return answers

    monkeypatch.setattr(checks, "ask_every_guard", ask_and_then_work)
    assert guarded.codes() == []
    assert guarded.wall.size == 4


def test_only_a_claimed_done_of_a_once_task_needs_a_start(guarded):
    wall = guarded.wall
    wall.task("ada", "movable", safety="idempotent")
    wall.done("bo", "movable", wall.claim("bo", "movable"))
    wall.fail("bo", "t", wall.claim("bo", "t"))
    wall.done("eve", "t", wall.witness("eve"))
    assert guarded.codes() == []


@pytest.mark.slow
@pytest.mark.parametrize(("on", "down"), [([], []), ([], [1]), ([0], [])])
def test_a_worker_starts_once_a_quorum_clears_it(guarded, on, down):
    guarded.start(on, CLAIM)
    with guarded.worker(down) as board:
        board.claim("t").done()
        assert board.task("t").state == "done"
    assert [f.code for f in verify(guarded.path, guards=True).findings] == ["lost-start"] * len(on)


@pytest.mark.slow
def test_answered_starts_and_those_of_other_boards_and_tasks_stop_nobody(guarded):
    claim = guarded.wall.claim("bo", "t")
    guarded.wall.release("bo", "t", claim)
    guarded.start([0, 1, 2], claim.id)
    guarded.start([0, 1, 2], CLAIM, board=BOARD)
    guarded.start([0, 1, 2], CLAIM, task="other")
    with guarded.worker() as board:
        board.claim("t").done()
        assert board.task("t").state == "done"


@pytest.mark.slow
@pytest.mark.parametrize(("on", "down"), [([0, 1], []), ([0], [1])])
def test_a_worker_that_a_start_stops_fails_with_that_claim_in_elsewhere(guarded, on, down):
    guarded.start(on, CLAIM, author="cy")
    with guarded.worker(down) as board:
        with pytest.raises(InDoubt):
            board.claim("t")
        last = board.read()[-1]
    assert (last.kind, last.body["elsewhere"]) == ("fail", [CLAIM])


@pytest.mark.slow
def test_a_worker_with_too_few_guards_releases_and_backs_off(guarded):
    with guarded.worker(down=[0, 1]) as board:
        with pytest.raises(BoardUnreachable, match="fewer than 2"):
            board.claim("t")
        claim, last = board.read()[-2:]
    assert last.kind == "release"
    assert last.body["not_before"] > claim.at


@pytest.mark.slow
def test_no_agent_starts_a_once_task_if_the_guards_are_of_another_form(tmp_path):
    wall = Wall(guards=[], quorum=0)
    wall.task("ada", "t")
    with Client(MemoryBoard(wall.text), Identity(seed_of("cy"), "cy"), home=tmp_path) as board:
        with pytest.raises(BoardkitError, match="guards"):
            board.claim("t")
        assert board.task("t").state == "queued"
