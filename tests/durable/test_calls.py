"""Which calls are the same call, and what of them reaches the board."""

from dataclasses import dataclass, field
from datetime import time
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, SecretStr

from boardkit import Client, IdConflict, Identity, InvalidInput, ResultLost, current_lease
from boardkit.format import results
from boardkit.testing import MemoryBoard


@dataclass
class Card:
    id: str


@dataclass
class Voucher:
    id: str


@dataclass
class Split:
    shares: dict[str, int] = field(default_factory=dict)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Split({"ann": 100}), Split({"bob": 100})),
        (Split({"ann": 1, "bob": 2}), Split({"bob": 1, "ann": 2})),
        (Card("1"), Voucher("1")),
        ([Card("1")], [Voucher("1")]),
    ],
)
def test_two_calls_that_differ_never_share_a_task(shop, first, second):
    pay = shop.once_per("pay/{number}")(lambda number, to: None)
    pay(1, first)
    shop.once("plain", print, input=first)
    with pytest.raises(IdConflict):
        pay(1, second)
    with pytest.raises(IdConflict):
        shop.once("plain", print, input=second)


def test_a_class_that_was_renamed_is_no_other_class(shop):
    old = dataclass(type("Cheque", (), {"__annotations__": {"id": str}, "__module__": "gone"}))
    shop.once("pay", lambda: 1, input=old("1"))
    assert shop.once("pay", lambda: 2, input=Card("1")) == 1


def test_a_default_is_stored_alike_whether_or_not_it_is_spelt_out():
    def stored(*more):
        with Client(MemoryBoard()) as board:
            board.init()
            board.once_per("pay/{n}")(lambda n, fee=Decimal("1.5"): None)(1, *more)
            return board.task("pay/1").input

    assert stored() == stored(Decimal("1.5")) == stored(Decimal("1.50")) != stored(Decimal(2))


def test_taking_a_task_over_skips_no_approval(shop, memory):
    shop.add_task("pay", safety="idempotent", needs=["boardkit-run"])
    shop.claim("pay", lease=1)
    memory.advance(5)
    with pytest.raises(IdConflict, match="approver"):
        shop.once("pay", print, safety="idempotent", approvers=[Identity.generate()], timeout=0)


class Login(BaseModel):
    password: SecretStr


def test_an_unfit_input_is_refused_only_for_a_step_that_is_not_on_the_board(shop):
    login = Login(password="hunter2")
    with shop.claim("order") as lease:
        lease.step("old", lambda: 1, input={"password": "**********"})
        lease.release()
    with shop.claim("order") as lease:
        assert lease.step("old", lambda: 2, input=login) == 1
        with pytest.raises(InvalidInput, match="SecretStr"):
            lease.step("new", print, input=login)


def fail_with(text):
    raise ValueError(text)


KEY = "sk_live_0123456789abcdefghij"


@pytest.mark.parametrize(
    ("ignored", "leak"),
    [
        (KEY, lambda shop: shop.once("inner", lambda: fail_with(KEY))),
        (KEY, lambda _: current_lease().fail(KEY)),
        (KEY, lambda _: fail_with(f"{KEY[:14]}...{KEY[-12:]}")),
        ({"Authorization": f"Bearer {KEY}"}, lambda _: fail_with(KEY)),
        (b"\xff0123\xfe", lambda _: fail_with(repr(b"\xff0123\xfe"))),
        (None, lambda _: fail_with("postgres://app:sk/0123@db/main")),
    ],
)
def test_no_way_round_puts_an_ignored_value_on_the_board(shop, memory, ignored, leak):
    call = shop.once_per("call/{n}", ignore=["key"])(lambda n, key: leak(shop))
    with pytest.raises(Exception, match=r"0123|hidden"):
        call(1, ignored)
    errors = [each.body["error"] for each in shop.read(kind="fail")]
    assert errors
    assert not any("0123" in each or "abcd" in each for each in errors)


def test_a_tool_tells_the_model_of_an_empty_id(shop):
    tool = shop.once_per("refund/{order}", as_tool=True)(lambda order: "refunded")
    assert tool("").startswith("Refused: ")


class Open(BaseModel, extra="allow"):
    pass


@pytest.mark.parametrize("value", [time(9, tzinfo=ZoneInfo("Europe/Paris")), Open(fee=Decimal(1))])
def test_a_zone_and_an_extra_field_come_back(value):
    assert repr(results.rebuilt(*results.stored(value, type(value)), type(value))) == repr(value)


def test_board_text_cannot_make_a_caller_work_out_a_huge_number(shop):
    def share() -> Fraction: ...

    shop.add_task("share", needs=["boardkit-run"])
    shop.claim("share").done("1e999999999")
    with pytest.raises(ResultLost):
        shop.once("share", share)
