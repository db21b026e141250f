import asyncio
import shutil
import sys
import threading
from pathlib import Path

import pytest

from boardkit import (
    AsyncClient,
    BoardUnreachable,
    Identity,
    InDoubt,
    InvalidInput,
    Refused,
    Worker,
    verify,
)
from boardkit.sync.read.guards import Answers
from boardkit.work import clearance
from simulation.sabotage import with_rule_2_weakened
from support.cli import boardkit, boardkit_json, eventually
from support.quirky import QuirkyBoard
from support.walls import Wall


@pytest.fixture
def guards(tmp_path):
    return [tmp_path / f"guard-{n}.txt" for n in range(3)]


@pytest.fixture
def ada(board_file, guards, connect):
    board = connect(board_file)
    board.init(guards=guards)
    return board


@pytest.fixture
def fresh_machine(ada, machine):
    return lambda who: machine(ada.url, who)


def codes(source, **options):
    return sorted(
        each.code for each in verify(source, **options).findings if each.severity != "note"
    )


@pytest.fixture
def paid_then_restored(ada, board_file, fresh_machine):
    ada.add_task("pay")
    backup = Path(board_file).read_bytes()
    with fresh_machine("bo").claim("pay"):
        pass
    assert codes(board_file, guards=True) == []
    Path(board_file).write_bytes(backup)


@pytest.mark.usefixtures("paid_then_restored")
def test_a_restored_board_does_not_let_a_fresh_machine_pay_again(ada, board_file, fresh_machine):
    with pytest.raises(InDoubt, match=r"bo \(\w+\) started it at .* guard-\d|guard .*guard-\d"):
        fresh_machine("cy").claim("pay")
    assert (codes(board_file), codes(board_file, guards=True)) == ([], ["lost-start"])

    with pytest.raises(Refused, match="--force"):
        ada.resolve("pay", "requeue")
    ada.resolve("pay", "done", result=7)
    assert (fresh_machine("di").result("pay"), codes(board_file, guards=True)) == (7, [])


@pytest.mark.usefixtures("paid_then_restored")
def test_a_forced_requeue_answers_the_lost_start(ada, board_file, fresh_machine):
    ada.resolve("pay", "requeue", force=True)
    with fresh_machine("cy").claim("pay"):
        pass
    assert codes(board_file, guards=True) == []


def test_work_goes_on_with_a_quorum_and_backs_off_without_one(ada, guards, fresh_machine):
    ada.add_tasks(["a", "b"])
    guards[0].unlink()
    with fresh_machine("bo").claim("a"):
        pass
    shutil.move(guards[1], guards[0])
    with pytest.raises(BoardUnreachable, match="fewer than 2 of its guards"):
        fresh_machine("cy").claim("b")
    assert (ada.task("b").state, ada.tasks("ready")) == ("queued", [])


@pytest.mark.parametrize("quorum", [0, 1, 4])
def test_a_quorum_must_be_a_majority(board_file, guards, connect, quorum):
    with pytest.raises(InvalidInput, match="quorum"):
        connect(board_file).init(guards=guards, quorum=quorum)
    assert not any(each.exists() for each in guards)


@pytest.mark.usefixtures("paid_then_restored")
def test_a_lost_start_is_resolved_as_done_before_any_worker_meets_it(
    ada, board_file, fresh_machine
):
    ada.resolve("pay", "done", result=7)
    assert fresh_machine("cy").result("pay") == 7
    assert codes(board_file, guards=True) == []


def test_resolving_a_task_that_the_board_lost_whole_says_what_it_did_not_do(
    ada, board_file, fresh_machine, caplog
):
    backup = Path(board_file).read_bytes()
    fresh_machine("bo").once("pay", lambda: 1)
    Path(board_file).write_bytes(backup)
    with pytest.raises(Refused, match="may have run"):
        ada.resolve("pay", "requeue")
    ada.resolve("pay", "done")
    assert "not on the board" in caplog.text
    assert codes(board_file, guards=True) == []
    with pytest.raises(InDoubt):
        fresh_machine("cy").once("pay", pytest.fail)


def by_run(url, effect):
    command = [sys.executable, "-c", f"open({str(effect)!r}, 'a').write('x')"]
    said = boardkit("run", url, "pay", "--", *command, exits=None)
    return said.returncode == 5 and said.stderr


def by_work(url, effect):
    boardkit("task", "add", url, "pay")
    command = [sys.executable, "-c", f"open({str(effect)!r}, 'a').write('x')"]
    return boardkit("work", url, "--until-idle", "--", *command, exits=None).stderr


def by_task_claim(url, effect):
    boardkit("task", "add", url, "pay")
    said = boardkit("task", "claim", url, "pay", exits=None)
    return said.stderr if said.returncode else pay(effect)


def by_once(url, effect):
    async def call():
        async with AsyncClient(url) as board:
            await board.once("pay", lambda: pay(effect))

    return doubt_in(call())


def by_a_step(url, effect):
    async def call():
        async with AsyncClient(url) as board:
            await board.add_task("order", safety="idempotent")
            async with await board.claim("order") as lease:
                await lease.step("pay", lambda: pay(effect))
            # The task has been parked until somebody resolves its step.
            await board.result("order/pay")

    return doubt_in(call())


def doubt_in(call):
    try:
        asyncio.run(call)
    except InDoubt as doubt:
        return str(doubt)


def by_mcp(url, effect):
    import mcp

    from boardkit_cli.mcp_server.leases import Leases, Terms
    from boardkit_cli.mcp_server.server import build_server
    from boardkit_cli.mcp_server.tools import Tools

    async def call():
        async with AsyncClient(url) as board:
            await board.add_task("pay")
            leases = Leases(board, Terms(60, 3600, ()))
            async with mcp.Client(build_server(Tools(board, leases, verify), leases)) as model:
                answer = await model.call_tool("claim_task", {"task": "pay"})
            await leases.close()
        return answer.content[0].text if answer.is_error else pay(effect)

    return asyncio.run(call())


def pay(effect):
    with effect.open("a") as file:
        file.write("x")


@pytest.mark.parametrize(
    "way",
    [
        by_task_claim,
        by_once,
        by_a_step,
        *(pytest.param(way, marks=pytest.mark.slow) for way in (by_run, by_work, by_mcp)),
    ],
)
def test_every_way_to_start_goes_through_the_guards(
    ada, board_file, tmp_path, monkeypatch, way, privacy, home
):
    if privacy:  # The fresh machine needs a key that is a member's.
        monkeypatch.setenv("BOARDKIT_KEY", str(home / "default.key"))
    backup, effect = Path(board_file).read_bytes(), tmp_path / "effect"
    way(ada.url, effect)
    assert effect.read_text() == "x"
    Path(board_file).write_bytes(backup)
    monkeypatch.setenv("BOARDKIT_HOME", str(tmp_path / "fresh"))
    said = way(ada.url, effect)
    assert effect.read_text() == "x"
    assert "started it at" in said


def test_a_movable_task_leaves_the_guards_alone(ada, guards):
    before = [each.read_bytes() for each in guards]
    ada.add_task("resize", safety="idempotent")
    assert Worker(ada, lambda _: None).run(until_idle=True)["done"] == 1
    assert [each.read_bytes() for each in guards] == before


def test_a_task_that_was_released_or_requeued_starts_again(ada, board_file, fresh_machine):
    ada.add_task("pay")
    fresh_machine("bo").claim("pay").release()
    with fresh_machine("cy").claim("pay") as lease:
        lease.fail("declined")
    ada.resolve("pay", "requeue")
    with fresh_machine("di").claim("pay"):
        pass
    assert (ada.task("pay").state, codes(board_file, guards=True)) == ("done", [])


def test_a_worker_waits_out_guards_that_are_down(ada, guards, fresh_machine):
    ada.add_task("pay")
    texts = [each.read_bytes() for each in guards]
    for each in guards:
        each.unlink()
    bo = fresh_machine("bo")
    with pytest.raises(BoardUnreachable):
        bo.claim("pay")
    for each, text in zip(guards, texts, strict=True):
        each.write_bytes(text)
    eventually(lambda: ada.tasks("ready"))
    with bo.claim("pay") as lease:
        assert lease.attempt == 2


def test_a_guard_that_hangs_is_not_waited_for(board_file, guards, quirky, connect):
    board, let_go, answered = connect(board_file), threading.Event(), threading.Event()
    board.init(guards=[*guards[:2], quirky.url])
    quirky.on_append = lambda *append: (let_go.wait(20), answered.set(), quirky.commit(*append))[2]
    assert board.once("pay", answered.is_set) is False
    let_go.set()


def wrong_forms(folder):
    one, other = (f"{folder}/{name}.txt#board={name * 32}" for name in "ab")
    nine = [f"{folder}/{n}.txt#board={n:032x}" for n in range(9)]
    return [
        {"guards": [], "quorum": 1},
        {"guards": one, "quorum": 1},
        {"guards": [one]},
        {"guards": [one], "quorum": True},
        {"guards": [one], "quorum": 1.0},
        {"guards": [one, other], "quorum": 1},
        {"guards": [one, other], "quorum": 3},
        {"guards": [one, one.replace("a.txt", "c.txt")], "quorum": 2},
        {"guards": [one, 7], "quorum": 2},
        {"guards": [f"{folder}/a.txt"], "quorum": 1},
        {"guards": [one.replace("#", "#kind=forum.toml#")], "quorum": 1},
        {"guards": [f"{one}#board={'b' * 32}"], "quorum": 1},
        {"guards": [*nine, one], "quorum": 6},
    ]


@pytest.mark.parametrize("number", range(len(wrong_forms(""))))
def test_no_once_task_starts_where_the_guards_are_malformed(board_file, tmp_path, connect, number):
    Path(board_file).write_text(Wall(**wrong_forms(tmp_path)[number]).text)
    board = connect(board_file)
    board.add_task("pay")
    board.add_task("resize", safety="idempotent")
    with pytest.raises(Refused, match="wrong form"):
        board.claim("pay")
    assert Worker(board, lambda _: None).run(until_idle=True)["done"] == 1
    assert board.task("pay").attempt == 0
    assert "wrong form" in str(verify(board_file).unproven)
    assert "wrong form" in boardkit("status", board_file).stdout


def test_grants_and_revocations_reach_the_guards(board_file, guards, connect, machine, caplog):
    ada, bo = connect(board_file), Identity.generate("bo")
    ada.init(members=True, guards=guards)
    away = guards[2].rename(guards[2].with_suffix(".away"))
    ada.grant(bo.key, ["work"], name="bo")
    assert "guard-2.txt" in caplog.text
    away.rename(guards[2])
    assert "bo" in ada.status().surroundings.warnings[0]

    ada.grant("bo", ["task"])  # It makes up for the grant that one guard missed.
    assert ada.status().surroundings.warnings == []
    assert machine(ada.url, bo).once("pay", lambda: 7) == 7
    ada.revoke("bo")
    for guard in guards:
        assert [each.scopes for each in connect(guard).members() if each.key == bo.key] == [()]


def test_init_again_wants_the_same_guards(ada, guards, board_file):
    assert ada.init(guards=reversed(guards)) == ada.url
    for other in ({"guards": guards[:2]}, {"guards": guards, "quorum": 3}):
        with pytest.raises(Refused, match="other guards"):
            ada.init(**other)
    for twice in ([guards[0], guards[0]], [board_file]):
        with pytest.raises(InvalidInput, match="twice"):
            ada.init(guards=twice)


def test_init_says_what_the_choice_survives_and_warns_of_a_poor_one(board_url, connect):
    connect(f"{board_url}-0").init(members=True)
    named = [word for n in range(3) for word in ("--guard", f"{board_url}-{n}")]
    said = boardkit("init", board_url, *named).stderr
    assert "at most 1 of the guards are down" in said
    assert "the board and 1 of the guards lie" in said
    assert said.count("own host") == 3
    assert said.count("members only") == 1


def test_doctor_and_status_name_each_guard(ada, guards):
    guards[1].unlink()
    for command in ("doctor", "status"):
        said = boardkit(command, ada.url).stdout
        assert [said.count(f"{each}\n") for each in guards] == [1, 0, 1]
        assert "there is no file" in said
        assert "2 of 3" in said
    guards[2].unlink()
    assert "needs 2" in boardkit("doctor", ada.url, exits=1).stdout
    assert "needs 2" in boardkit_json("status", ada.url)["problems"][0]


def test_verify_reads_the_guards_of_a_url_and_says_which_it_could_not(board_url, connect):
    with QuirkyBoard() as one, QuirkyBoard() as two:
        url = connect(board_url).init(guards=[one.url, two.url, f"{board_url}-guard"])
        one.exists = False
        assert one.url in " ".join(verify(url).unproven)
        boardkit("verify", url, "--guards", "--strict")
        two.exists = False
        boardkit("verify", url)
        assert "fewer than 2" in boardkit("verify", url, "--guards", exits=3).stderr
        assert "were not read" in boardkit("verify", url, "--no-guards").stdout


@pytest.mark.parametrize("is_rule_on", [True, False])
def test_a_requeue_that_never_saw_the_claim_answers_no_start(
    guards, board_file, connect, machine, is_rule_on
):
    wall = Wall(guards=[connect(guards[0]).init()], quorum=1)
    wall.task("olga", "pay")
    spliced = wall.sign("olga", "resolve", {"task": "pay", "attempt": 1, "outcome": "requeue"})
    Path(board_file).write_text(wall.text)
    with machine(board_file, "bo").claim("pay"):
        claimed = Path(board_file).read_text()
    Path(board_file).write_text(f"{claimed}{spliced.line}\n")

    with pytest.raises(InDoubt) if is_rule_on else with_rule_2_weakened():
        assert machine(board_file, "cy").claim("pay").attempt == 2


@pytest.mark.parametrize(
    "entry", ["another's release", "despite another", "void", "a cancel", "of another fork"]
)
def test_what_only_resembles_an_answer_is_none(guards, board_file, connect, machine, entry):
    wall, file = Wall(guards=[connect(guards[0]).init()], quorum=1), Path(board_file)
    wall.task("olga", "pay")
    file.write_text(wall.text)
    with machine(board_file, "bo").claim("pay") as lease:
        claimed = file.read_text()
    requeue, text = {"task": "pay", "attempt": 0, "outcome": "requeue"}, None
    match entry:
        case "another's release":
            wall.release("di", "pay", wall.claim("di", "pay"))
        case "despite another":
            wall.add("olga", "resolve", requeue | {"despite": [wall.new_id()]})
        case "void":
            wall.add("olga", "resolve", requeue | {"attempt": 5, "despite": [lease.claim]})
        case "a cancel":
            wall.add("olga", "resolve", requeue | {"outcome": "cancel", "despite": [lease.claim]})
            wall.add("olga", "resolve", requeue)
        case "of another fork":
            wall.claim("di", "pay")
            text = f"{claimed}{wall.sign('olga', 'resolve', requeue | {'attempt': 1}).line}\n"
    file.write_text(text or wall.text)
    with pytest.raises(InDoubt):
        machine(board_file, "cy").claim("pay")


def test_a_worker_that_skips_the_guards_is_named(guards, board_file, connect):
    wall = Wall(guards=[connect(guards[0]).init()], quorum=1)
    wall.task("olga", "pay")
    wall.done("bo", "pay", wall.claim("bo", "pay"))
    Path(board_file).write_text(wall.text)
    assert codes(board_file, guards=True) == ["unguarded-execution"]


def test_a_lagging_board_is_read_again_before_it_is_accused(quirky, board_url, connect):
    board = connect(quirky.url)
    board.init(guards=[board_url])
    stale = iter([quirky.data] * 2)
    board.once("pay", lambda: 1)
    quirky.shown = lambda: next(stale, quirky.data)
    assert codes(board.url) == []
    assert next(stale, None) is None


def test_a_lagging_guard_is_read_again_before_a_worker_is_accused(quirky, board_file, connect):
    board = connect(board_file)
    board.init(guards=[quirky.url])
    stale = iter([quirky.data])
    board.once("pay", lambda: 1)
    quirky.shown = lambda: next(stale, quirky.data)
    assert codes(board_file, guards=True) == []


def test_a_restore_in_the_middle_of_verify_gives_no_verdict(quirky, board_url, connect):
    board = connect(quirky.url)
    board.init(guards=[board_url])
    backup = quirky.data
    board.post("lost")
    newer = iter([quirky.data])
    quirky.shown = lambda: next(newer, backup)
    with pytest.raises(BoardUnreachable, match="during the read"):
        verify(board.url, timeout=1)


@pytest.fixture
def work(fresh_machine):
    """Runs an order of one step on a new machine. `work.paid` has the steps that ran."""

    def work(name, **options):
        def handler(lease):
            return lease.step(name, lambda: work.paid.append(name), **options)

        Worker(fresh_machine("bo"), {"order": handler}).run(until_idle=True)

    work.paid = []
    return work


@pytest.mark.slow
@pytest.mark.parametrize("is_put_back", [False, True])
def test_a_renamed_step_is_not_paid_again_after_a_restore(ada, board_file, work, is_put_back):
    ada.add_task("order", safety="idempotent")
    backup = Path(board_file).read_bytes()
    work("charge")
    Path(board_file).write_bytes(backup)
    if is_put_back:
        ada.add_task("order/charge")
    else:
        work("pay", was="charge")
        assert ada.standing("order/charge").status == "in doubt"
    ada.resolve("order/charge", "done", result="ch_1")
    work("pay", was="charge")
    assert (work.paid, ada.result("order", 0)) == (["charge"], "ch_1")


@pytest.mark.slow
def test_a_renamed_step_waits_for_the_guards_to_answer_for_its_old_name(
    ada, board_file, work, monkeypatch
):
    def down_at_first(agent):
        answers = yield from read_guards(agent)
        return outages.pop() if outages else answers

    outages, read_guards = [Answers()], clearance.read_guards
    ada.add_task("order", safety="idempotent")
    backup = Path(board_file).read_bytes()
    work("charge")
    Path(board_file).write_bytes(backup)
    monkeypatch.setattr(clearance, "read_guards", down_at_first)
    work("pay", was="charge")
    assert (work.paid, ada.standing("order/charge").status) == (["charge"], "in doubt")
