"""A shop is upgraded in the middle of its work. Commit 5d3abd4 wrote the board, with shop.py."""

import json
import os
import shutil
import sys
from datetime import date
from decimal import Decimal

import httpx
import pytest

from boardkit import (
    BoardBehind,
    Client,
    HistoryRewritten,
    IdConflict,
    Identity,
    InDoubt,
    InvalidInput,
    ResultLost,
    TaskFailed,
    verify,
)
from promises.shop import Refund, Shop
from support.cli import boardkit, boardkit_json
from support.programs import ROOT
from support.server import Server

STORED = ROOT / "fixtures" / "stored" / "shop-5d3abd4"
PIN = "#board=61dedf27e1f7f92c6b5f954c9b1ab996"
URL, NEW_URL = f"http://shop.invalid/b/shop{PIN}", f"http://new.invalid/b/shop-2{PIN}"
HEAD = "67:7d63f2eea493cc0914a4978919715d1cf5891d04d8bbe0bd74dd6a3c90b70aba"
REFUND_A = "A-7", Decimal("9.50"), date(2027, 1, 4), {"café", "mug"}
REFUND_B = "B-8", Decimal("20"), date(2027, 1, 5), {"pot"}


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """The board's addresses are signed, so a server on any port answers for them as their proxy."""

    def fill(restored_to_before=None):
        with httpx.Client(headers={"content-type": "text/plain"}, trust_env=False) as http:
            for name in ("shop", "shop-2", "guard-1", "guard-2"):
                url = f"{server.url}/b/{name}"
                http.put(url).raise_for_status()
                for line in (STORED / f"{name}.txt").read_bytes().splitlines(keepends=True):
                    is_lost = restored_to_before and restored_to_before.encode() in line
                    if is_lost and name == "shop-2":
                        break
                    http.post(url, content=line).raise_for_status()

    with Server(tmp_path / "boards.db") as server:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HTTP_PROXY", server.url)
        yield fill


@pytest.fixture
def ada(connect, tmp_path):
    """The admin and approver, on a machine of her own."""
    return lambda: connect(URL, Identity.load(STORED / "ada.key"), home=tmp_path / "ada")


def add_cache(home):
    shutil.unpack_archive(STORED / "cache.zip", home)
    # Each Python looks for a cache under its own name.
    python = "py{}.{}".format(*sys.version_info)
    for cache in list(home.glob("cache/*/*")):
        cache.rename(cache.with_name(cache.name.replace("py3.11", python)))


@pytest.fixture(params=["the same machine", "a new key at the new address"])
def shop(request, serve, ada, home):
    serve()
    if request.param == "the same machine":
        add_cache(shutil.copytree(STORED / "home", home))
        url = URL
    else:
        ada().grant(Identity.default(), ["task", "work"])
        url = NEW_URL
    with Client(url) as board:
        yield Shop(board)


def findings():
    return {(each.code, each.task) for each in verify(URL).findings if each.severity != "note"}


def test_the_board_verifies_across_its_move_and_with_its_guards(serve):
    serve()
    for url in (URL, NEW_URL):
        report = verify(url, guards=True)
        assert report.ok
        assert str(report.head) == HEAD
    assert findings() == {("in-doubt", "by-hand"), ("in-doubt", "order/doubt/charge")}


def test_the_cache_is_read_rightly_or_not_at_all(serve, home, tmp_path):
    def seen(**options):
        with Client(URL, Identity.generate(), **options) as board:
            return board.read(), board.members(), [each.result for each in board.tasks()]

    serve()
    add_cache(shutil.copytree(STORED / "home", home))
    stored = json.loads((STORED / "tasks.json").read_bytes())
    for then, now in zip(stored, boardkit_json("task", "list", URL), strict=True):
        if then["step_of"] and then["reason"] == "failed":
            then["stuck"] = False  # Its task is stuck in its place.
        lasting = then.keys() - {"age_seconds", "why", "remedies"}
        assert {key: now[key] for key in lasting} == {key: then[key] for key in lasting}
    assert seen() == seen(home=tmp_path / "fresh")


@pytest.mark.slow
def test_each_order_goes_on_from_where_it_stopped(shop, ada):
    def steps_run():
        shop.effects.clear()
        shop.work()
        by_order = {}
        for label in shop.effects:
            _, order, step = label.split("/")
            by_order.setdefault(order, []).append(step)
        return by_order

    admin, rest = ada(), ["ship", "mail"]
    assert steps_run() == {"paused": rest, "approved": rest}
    with pytest.raises(TaskFailed, match="the card was declined"):
        shop.board.result("order/declined", timeout=0)

    admin.approve("order/unanswered/ship")
    admin.claim("restock").done()
    admin.resolve("order/doubt/charge", "done", result="ch_from_the_bank")
    admin.resolve("order/declined/charge", "requeue")
    admin.resolve("order/declined", "requeue")
    assert steps_run() == {
        "unanswered": rest,
        "stock": rest,
        "doubt": rest,
        "declined": ["charge", *rest],
    }

    orders = {each.label: each for each in shop.board.tasks() if each.label.count("/") == 1}
    for order in ("paused", "approved", "unanswered", "stock", "declined"):
        assert orders[f"order/{order}"].result == f"ch_{order}"
    assert orders["order/doubt"].result == "ch_from_the_bank"
    assert (orders["order/asleep"].state, orders["order/asleep"].attempt) == ("queued", 1)
    assert findings() == {("in-doubt", "by-hand")}


@pytest.mark.slow
def test_finished_calls_give_their_stored_results(shop, tmp_path):
    assert shop.refund(*REFUND_A, db=object()) == Refund(*REFUND_A[1:3], "re_A-7")
    assert shop.refund(*REFUND_B, note="cracked") == Refund(*REFUND_B[1:3], "re_B-8")
    with pytest.raises(IdConflict):
        shop.refund(*REFUND_B, note="chipped")
    with pytest.raises(ResultLost):
        shop.weigh("A-7")
    assert shop.effects == []
    boardkit("run", URL, "invoice-7", "--", "touch", tmp_path / "paid")
    assert not (tmp_path / "paid").exists()


@pytest.mark.slow
def test_the_guards_stop_a_fresh_machine_after_a_restore(serve):
    serve(restored_to_before="refund/B-8")
    assert ("lost-start", "refund/B-8") in findings()
    with Client(URL, Identity.load(STORED / "home" / "default.key")) as board:
        shop = Shop(board)
        with pytest.raises(InDoubt):
            shop.refund(*REFUND_B, note="cracked")
    assert shop.effects == []


def test_the_starts_of_a_killed_worker_reveal_a_restore(serve, home):
    # The worker was killed before it saved its notes, so only starts.jsonl knows of this order.
    serve(restored_to_before="order/doubt")
    shutil.copytree(STORED / "home", home)
    with (
        pytest.raises((HistoryRewritten, BoardBehind), match="order/doubt/charge"),
        Client(URL, timeout=2) as board,
    ):
        board.claim("restock")
    forgotten = boardkit("forget", URL)
    assert "order/doubt/charge" in forgotten.stdout + forgotten.stderr


def test_only_a_task_that_had_not_begun_can_be_released(serve, home):
    serve()
    shutil.copytree(STORED / "home", home)
    with Client(URL) as board:
        with pytest.raises(InvalidInput):
            board.release("order/doubt/charge")
        board.release("by-hand")
        assert board.task("order/doubt/charge").state == "running"
        assert board.task("by-hand").state == "queued"
