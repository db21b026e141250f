"""Version 0.1.0 raised a step's first error, and stored no class for it."""

import pytest

from boardkit import Client, IdConflict, Worker, verify
from boardkit.testing import MemoryBoard
from promises.fallbacks import handler, till
from support.programs import ROOT


@pytest.fixture
def memory():
    return MemoryBoard((ROOT / "fixtures" / "stored" / "fallbacks-5d3abd4.txt").read_text())


@pytest.mark.parametrize(
    ("order", "paid"),
    [("once-caught", []), ("idempotent-caught", []), ("idempotent-uncaught", ["card"])],
)
def test_an_order_goes_on_along_the_branch_that_it_took(memory, order, paid):
    with Client(memory) as board:
        board.add_task("settled")
        board.claim("settled").done()
        effects = []
        Worker(board, {order: handler(effects, is_declined=False)}).run(until_idle=True)
        assert (board.task(order).state, effects) == ("done", paid)
    assert verify(memory).ok


def test_a_call_that_stored_its_self_and_its_defaults_is_still_the_same_call(memory):
    with Client(memory) as board:
        kind = till(board, effects := [])
        assert kind("north").sell(1) == kind("north").sell(1, "EUR") == "north 1 EUR"
        for shop, currency in ("south", "EUR"), ("north", "USD"):
            with pytest.raises(IdConflict):
                kind(shop).sell(1, currency)
    assert effects == []
