"""Locks and reservations through the SDK. The simulator's `locks` scene checks their laws."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from boardkit import (
    AsyncClient,
    IdConflict,
    Identity,
    InvalidInput,
    LeaseLost,
    Policy,
    Refused,
    TimedOut,
    verify,
)
from boardkit.testing import MemoryBoard
from boardkit.work import reservations


@pytest.fixture
def team(board_file, connect):
    clients = [connect(board_file, name) for name in ("ada", "bo", "cy")]
    clients[0].init()
    return clients


def is_free(board, *names, **options):
    try:
        with board.lock(names, **options):
            return True
    except TimedOut:
        return False


def test_one_holder_at_a_time_and_a_waiter_writes_nothing(team, board_file):
    ada, bo, _ = team
    with ada.lock("deploy") as first:
        first.check()
        size = ada.head.size
        with pytest.raises(TimedOut, match="'deploy' is held by ada"), bo.lock("deploy", wait=0.1):
            pass
        assert (is_free(ada, "deploy"), ada.head.size) == (False, size)
    with pytest.raises(LeaseLost):
        first.check()
    with bo.lock("deploy") as second:
        assert second.token > first.token
        assert [(each.name, each.key) for each in ada.locks()] == [("deploy", bo.identity.key)]
    assert (ada.locks(), verify(board_file, strict=True).findings) == ([], [])


@pytest.mark.parametrize(
    ("held", "wanted", "free"),
    [
        ("src/", "src/api/a.py", False),
        ("src/api/a.py", "src/", False),
        ("./src/", "src/", False),
        ("src", "src/a.py", True),
        ("src/a/", "src/ab/", True),
        ("src/a.py", "src/b.py", True),
    ],
)
def test_a_folder_covers_all_beneath_it(team, held, wanted, free):
    with team[0].lock(held):
        assert is_free(team[1], wanted) == free


def test_several_names_are_taken_in_one_append_or_not_at_all(connect):
    board = MemoryBoard()
    ada, bo = connect(board, "ada"), connect(board, "bo")
    ada.init()
    assert is_free(ada, "a", "b", "c")
    before = len(board._appends)
    with ada.lock(["a", "b", "c"]):
        assert len(board._appends) == before + 1
        assert not is_free(bo, "c", "d")
        assert [each.name for each in bo.locks()] == ["a", "b", "c"]


def test_threads_of_one_client_keep_to_the_slots(team):
    ada, inside, most = team[0], [], []

    def enter(_):
        with ada.lock("vendor", slots=2, wait=None):
            inside.append(1)
            most.append(len(inside))
            threading.Event().wait(0.03)
            inside.pop()

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(enter, range(10)))
    assert (len(most), max(most) <= 2) == (10, True)
    with ada.lock("vendor", slots=2), ada.lock("vendor", slots=2):
        assert not is_free(team[1], "vendor", slots=2)


def test_an_async_holder_that_is_cancelled_lets_go(team):
    async def main():
        async with AsyncClient(team[0].url, team[0].identity) as board:
            has_entered = asyncio.Event()

            async def hold():
                async with board.lock("a", wait=None) as held:
                    held.check()
                    has_entered.set()
                    await asyncio.Event().wait()

            tasks = [asyncio.create_task(hold()) for _ in range(2)]
            await has_entered.wait()
            for each in tasks:
                each.cancel()
            await asyncio.wait(tasks)

    asyncio.run(main())
    assert team[1].locks() == []


def test_a_lock_is_no_work(team, board_file):
    ada, bo, _ = team
    ada.once("build", lambda: 1)
    with ada.lock("held"), ada.lock("released"):
        pass
    ada.reserve("held")
    assert [each.label for each in ada.tasks()] == ["build"]
    assert (bo.claim_next(), ada.unfinished(ada.identity)) == (None, [])
    policy = Policy(require_complete=True, require_done="*", trust_anyone=True, strict=True)
    assert verify(board_file, policy=policy).ok


def test_a_lock_gets_no_receipt_and_no_cancel_but_can_be_broken(team):
    ada, label = team[0], "lock:1:a"
    with team[1].lock("a") as held:
        for act in (ada.claim, ada.cancel, team[1].done, lambda _: ada.resolve(label, "done")):
            with pytest.raises(InvalidInput, match="is a lock"):
                act(label)
        with pytest.raises(IdConflict, match="It is a lock"):
            ada.once(label, int)
        ada.resolve(label, "requeue", force=True)
        team[1].read()
        with pytest.raises(LeaseLost):
            held.check()
    assert is_free(ada, "a")


def test_a_label_that_is_somebody_elses_task_is_never_claimed(team):
    team[0].add_task("lock:1:a")
    with pytest.raises(Refused, match="cannot be taken"), team[1].lock("a", wait=None):
        pass
    assert team[0].task("lock:1:a").attempt == 0


@pytest.mark.parametrize(
    "wrong",
    [
        {"name": ""},
        {"name": []},
        {"name": "./"},
        {"name": "x" * 191},
        {"name": [1]},
        {"slots": 0},
        {"wait": -1},
    ],
)
def test_wrong_arguments(team, wrong):
    with pytest.raises(InvalidInput), team[0].lock(**{"name": "a"} | wrong):
        pass


def test_a_reservation_is_renewed_only_for_its_claim_or_its_agent(team, board_file, connect):
    ada = team[0]
    first = ada.reserve(["a", "src/"])
    with pytest.raises(TimedOut, match="give its --claim"):
        ada.reserve("a")
    with pytest.raises(Refused, match="more than one caller"):
        ada.unlock("a")
    again = ada.reserve(["src/x", "b"], claim=first.claim)
    assert (again.claim, [each.name for each in again.locks]) == (first.claim, ["b", "src/"])
    assert again.locks[1].token == first.locks[1].token
    with pytest.raises(LeaseLost, match="held by ada"):
        team[1].unlock("a")
    assert ada.unlock(claim=first.claim) == ["a", "b", "src/"]
    assert ada.unlock("a") == []


@pytest.mark.in_the_clear
def test_an_agent_renews_its_reservation_but_never_a_running_lock(team, board_file, connect):
    one, twin = (connect(board_file, Identity.agent("one")) for _ in range(2))
    assert one.reserve("a").locks[0].token == twin.reserve("a").locks[0].token
    with one.lock("b"):
        with pytest.raises(TimedOut):
            twin.reserve("b")
        assert twin.unlock() == ["a"]


def test_a_reservation_that_has_run_out_is_cleared_with_no_watch(connect):
    board = MemoryBoard()
    ada, bo = connect(board, "ada"), connect(board, "bo")
    ada.init()
    old = ada.reserve("src/", lease=1800)
    assert [each.name for each in bo.locks("src/a.py")] == ["src/"]
    assert ada.locks("src/a.py") == []
    board.advance(1801)
    assert bo.locks("src/a.py") == []
    bo.reserve("src/a.py")
    with pytest.raises(TimedOut, match="held by bo"):
        ada.reserve("src/", claim=old.claim)
    assert verify(board, strict=True).findings == []


def test_a_reservation_whose_caller_was_cancelled_is_handed_back(team, monkeypatch):
    async def main():
        async with AsyncClient(team[0].url, team[0].identity) as board:
            loop, made = asyncio.get_running_loop(), reservations.Reservation

            def at_the_last_moment(*fields):
                loop.call_soon_threadsafe(reserving.cancel)
                return made(*fields)

            monkeypatch.setattr(reservations, "Reservation", at_the_last_moment)
            reserving = asyncio.create_task(board.reserve("a"))
            await asyncio.wait([reserving])
            return reserving.cancelled()

    assert (asyncio.run(main()), team[1].locks()) == (True, [])
