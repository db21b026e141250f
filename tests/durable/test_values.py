"""Laws 3 to 5: what is stored of a call, and what comes back."""

import dataclasses
import enum
import ipaddress
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, NewType, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import msgspec
import pydantic
import pytest
from pydantic import BaseModel, Field, SecretStr

from boardkit import FinalFailure, IdConflict, Identity, InvalidInput, ResultLost, TimedOut, Worker
from boardkit.format import results

PARIS = ZoneInfo("Europe/Paris")
SUMMER = datetime(2026, 7, 1, 12, tzinfo=PARIS)


@dataclasses.dataclass(frozen=True)
class Payment:
    cents: int


@dataclasses.dataclass(frozen=True)
class Card(Payment):
    at: datetime


@dataclasses.dataclass(frozen=True)
class Cash(Payment):
    pass


@dataclasses.dataclass
class Declined:
    cents: int


@dataclasses.dataclass
class Link:
    url: str

    def __post_init__(self):
        self.url = f"https://shop.example/{self.url}"


@attrs.frozen
class Parcel:
    where: Path
    paid: Payment


class Slip(msgspec.Struct, frozen=True):
    at: datetime


class Point(NamedTuple):
    x: int
    at: datetime


class Row(TypedDict):
    on: date


class Colour(enum.StrEnum):
    RED = "red"


class Animal(BaseModel):
    name: str


class Dog(Animal):
    tricks: set[str]


class Kennel(BaseModel):
    inside: Animal
    url: pydantic.HttpUrl | None = None
    since: datetime | None = None


class Aliased(BaseModel):
    first: int = Field(alias="one")


class TwoAliases(BaseModel):
    second: int = Field(0, validation_alias="in", serialization_alias="out")


class Key(BaseModel):
    token: SecretStr


class Hidden(BaseModel):
    token: str | None = Field(None, exclude=True)


class Doubling(BaseModel):
    cents: Annotated[int, pydantic.AfterValidator(lambda cents: cents * 100)]


class Holder(BaseModel):
    thing: Any = None


DOG = Dog(name="Rex", tricks={"sit"})
WHOLE = [
    (Payment, Card(5, SUMMER)),
    (Payment, Cash(5)),
    (list[Payment], [Payment(1), Cash(2), Card(3, SUMMER)]),
    (dict[int, Payment], {1: Cash(2)}),
    (Payment | Declined, Declined(5)),
    (list[Payment | Declined], [Declined(5), Payment(5)]),
    (Sequence[Payment], (Payment(5),)),
    (datetime, SUMMER),
    (datetime, datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=PARIS)),
    (datetime, datetime(2026, 1, 2, tzinfo=timezone(timedelta(hours=-3)))),
    (datetime, SUMMER.replace(tzinfo=None)),
    (time, time(3, 4, tzinfo=UTC)),
    (timedelta, timedelta(days=-1, microseconds=1)),
    (Path, Path("/tmp/a b")),
    (Path | str, Path("a")),
    (PurePosixPath | None, PurePosixPath("a")),
    (Parcel, Parcel(Path("a"), Cash(1))),
    (Slip, Slip(SUMMER)),
    (Point, Point(1, SUMMER)),
    (tuple, Point(1, SUMMER)),
    (Row, {"on": date(2026, 1, 2)}),
    (str, Colour.RED),
    (str, None),
    (float, 0),
    (int, True),
    (Literal["a"], "a"),
    (NewType("Cents", Decimal), Decimal("1.10")),
    (Annotated[UUID, "note"], UUID(int=7)),
    (dict, {"at": SUMMER, "sum": Decimal("9.50"), "pair": (1, 2), "ids": {3}, "raw": b"\0"}),
    (dict[str, list], defaultdict(list, a=[1])),
    (Mapping[str, int], OrderedDict(a=1)),
    (Counter[str], Counter("aab")),
    (deque[date], deque([date(2026, 1, 2)])),
    (Fraction, Fraction(1, 3)),
    (ipaddress.IPv4Address, ipaddress.IPv4Address("192.0.2.1")),
    (Animal, DOG),
    (BaseModel, DOG),
    (Kennel, Kennel(inside=DOG, url="https://a.example/", since=SUMMER)),
    (Aliased, Aliased(one=1)),
    (TwoAliases, TwoAliases(**{"in": 2})),
    (Holder, Holder(thing=(1, Decimal(2)))),
]
LOST = [
    (Key, Key(token="s3cr3t")),
    (Any, Key(token="s3cr3t")),
    (Hidden, Hidden(token="s3cr3t")),
    (Doubling, Doubling(cents=5)),
    (Link, Link("a")),
    (dict[str, Any], {"paid": Payment(5)}),
    (Payment, Declined(5)),
    (Decimal, Decimal("NaN")),
    (set, {Decimal(1)}),
]


def returning(annotation, value):
    def give():
        return value

    give.__annotations__["return"] = annotation
    return give


def short(value):
    return getattr(value, "__name__", type(value).__name__)


@pytest.mark.parametrize(("annotation", "value"), WHOLE, ids=short)
def test_a_value_comes_back_whole(board, connect, annotation, value):
    for client in (board, connect(board.url, "later")):
        back = client.once("t", returning(annotation, value))
        assert (type(back), back, getattr(back, "tzinfo", 0)) == (
            type(value),
            value,
            getattr(value, "tzinfo", 0),
        )
        assert repr(back) == repr(value) or isinstance(value, defaultdict)


@pytest.mark.parametrize(("annotation", "value"), LOST, ids=short)
def test_or_only_its_first_caller_gets_it(board, annotation, value):
    give = returning(annotation, value)
    assert board.once("t", give) is value
    with pytest.raises(ResultLost):
        board.once("t", give)
    board.add_task("order")
    with board.claim("order") as lease, pytest.raises(ResultLost):
        lease.step("s", give)
    assert "s3cr3t" not in Path(board.url.partition("#")[0]).read_text()


def test_whoever_gives_no_type_gets_plain_json(board):
    board.once("t", returning(Payment, Card(5, SUMMER)))
    assert board.result("t") == board.once("t", int) == {"cents": 5, "at": SUMMER.isoformat()}


def test_a_result_that_no_longer_fits_is_lost_and_never_a_dict(board):
    board.once("t", lambda: {"euros": 5})
    with pytest.raises(ResultLost, match="cannot be rebuilt as Payment"):
        board.once("t", returning(Payment, None))
    board.once("u", lambda: {"name": "Rex"})
    assert board.once("u", returning(Payment | Animal, None)) == Animal(name="Rex")


@pytest.mark.parametrize(
    "mend",
    [
        {"at": [], "class": "subprocess.Popen", "value": "true"},
        {"at": [], "class": f"{__name__}.Declined", "value": {"cents": 5}},
        {"at": [], "class": "antigravity.Anything"},
        {"at": 7},
    ],
)
def test_a_form_on_the_board_names_only_classes_that_fit(mend):
    with pytest.raises(results.NotWhole):
        results.rebuilt({"cents": 5}, {"mends": [mend]}, Payment)


def test_an_annotation_that_cannot_be_looked_up_is_refused_before_anything_runs(board):
    @dataclasses.dataclass
    class Local:
        number: int

    def known() -> "Iterable[Local]":  # noqa: F821
        return [Local(1)]

    assert board.once("t", known) == board.once("t", known) == [Local(1)]
    with pytest.raises(InvalidInput, match=r"'Invoice' is not defined.*TYPE_CHECKING"):
        board.once("u", returning("Invoice", None))
    assert len(board.tasks()) == 1


@pytest.mark.parametrize(
    "argument",
    [
        SecretStr("a"),
        [Key(token="a")],
        Hidden(token="a"),
        Holder(thing=object()),
        Kennel(inside=DOG),
    ],
    ids=short,
)
def test_an_argument_that_would_not_survive_is_refused_by_name(board, argument):
    with pytest.raises(InvalidInput, match=r"argument 'given' cannot be stored.*ignore"):
        board.once_per("t")(lambda given: None)(argument)
    assert board.tasks() == []


@dataclasses.dataclass
class Entity:
    id: int
    amount: Decimal = dataclasses.field(compare=False)


@pytest.mark.parametrize(
    ("first", "equal", "other"),
    [
        (Decimal("9.50"), Decimal("9.5"), Decimal("9.51")),
        ({"a": [1]}, {"a": (1.0,)}, {"a": [True]}),
        (SUMMER, SUMMER.astimezone(UTC), SUMMER.replace(tzinfo=UTC)),
        (Entity(1, Decimal("1.0")), Entity(1, Decimal(1)), Entity(1, Decimal(2))),
        ("9.50", "9.50", "9.5"),
    ],
    ids=short,
)
def test_equal_calls_are_one_and_others_are_a_conflict(board, first, equal, other):
    runs = []
    pay = board.once_per("t")(lambda given: runs.append(1))
    pay(first), pay(equal)
    with pytest.raises(IdConflict):
        pay(other)
    assert runs == [1]


def test_a_call_outlives_a_new_parameter_and_a_newly_ignored_one(board):
    guard = partial(board.once_per, "refund/{order}")
    assert guard()(lambda order, trace: "paid")("A", "t-1") == "paid"
    later = guard(ignore=["trace"])(lambda order, trace, currency="EUR", *more, **rest: "again")
    assert later("A", "t-2") == later("A", "t-2", "EUR") == "paid"
    for different in (partial(later, currency="USD"), partial(later, note="x")):
        with pytest.raises(IdConflict):
            different("A", "t-2")


def test_only_a_digest_is_stored_of_self_and_of_defaults(board, board_file):
    @dataclasses.dataclass
    class Billing:
        api_key: str

        @board.once_per("credit/{order}")
        def credit(self, order, token="sk_DEFAULT"):
            raise FinalFailure(f"{self.api_key} and {token} were refused for {order}")

        @classmethod
        @board.once_per("count")
        def count(cls):
            return 1

    with pytest.raises(FinalFailure):
        Billing("sk_SELF").credit("A-7")
    assert Billing.count() == Billing.count() == 1
    for different in (Billing("sk_OTHER").credit, partial(Billing("sk_SELF").credit, token="x")):
        with pytest.raises(IdConflict):
            different("A-7")
    assert "sk_" not in Path(board_file).read_text()
    assert board.standing("credit/A-7").error == "[hidden] and [hidden] were refused for A-7"


def test_an_approver_sees_the_defaults(board):
    wire = board.once_per("t", approvers=[Identity.generate()], timeout=0)(lambda cents=5: None)
    with pytest.raises(TimedOut):
        wire()
    assert board.task("t").input == {"cents": 5}


def test_an_ignored_value_reaches_no_error_on_the_board_however_far_it_is_raised(board, board_file):
    @board.once_per("refund", ignore=["auth"])
    def refund(auth):
        raise ValueError(f"{auth} at postgres://ada:pw_1@db/shop, and url: /pay?sig=pw_2&a=b")

    def handle(lease):
        try:
            lease.step("pay", lambda: refund({"key": "sk live/\n1", "pin": 4711}))
        except ValueError as error:
            raise RuntimeError(f"it said {error}") from None

    board.add_task("order")
    Worker(board, handle).run(until_idle=True)
    errors = [each.body["error"] for each in board.read(kind="fail")]
    assert len(errors) == 3
    for error in errors:
        assert error.endswith(
            "{'key': '[hidden]', 'pin': [hidden]} at postgres://ada:[hidden]@db/shop, and url:"
            " /pay?[hidden]"
        )


class Order:
    def __str__(self):
        return "A-7"


@pytest.mark.parametrize(
    ("field", "value", "label"),
    [
        ("{x}", None, None),
        ("{x}", "", None),
        ("{x}", b"", None),
        ("{x}", DOG, None),
        ("{x}", SecretStr("a"), None),
        ("{x}", print, None),
        ("{x!r}", Order(), None),
        ("{x}", Order(), "A-7"),
        ("{x!r}", "a", "'a'"),
        ("{x}", 0, "0"),
        ("{x}", Decimal("9.50"), "9.50"),
        ("{x:%Y}", SUMMER, "2026"),
        ("{x!r}", UUID(int=0), f"UUID('{UUID(int=0)}')"),
        ("{x.name}", DOG, "Rex"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_label_is_the_same_in_every_process_or_is_refused(board, field, value, label):
    call = board.once_per(f"t/{field}", ignore=["x"])(lambda x: None)
    if label:
        call(value)
    else:
        with pytest.raises(InvalidInput, match=r"cannot be made: x\b"):
            call(value)
    assert [each.label for each in board.tasks()] == [f"t/{label}"] * bool(label)
