"""Each way of being stuck: paste a remedy, run a worker, and no effect happens twice."""

import re
import shlex
from collections import Counter
from contextlib import suppress

import pytest

from boardkit import FinalFailure, Identity, Refused, Worker, current_lease, verify
from boardkit.state.status import REASONS
from boardkit.work.finish import end
from support.cli import boardkit, boardkit_json, eventually


class Shop:
    """`order` has two steps, the second with one of its own. Any other task is one effect."""

    def __init__(self, board):
        self.board, self.effects = board, Counter()
        self.broken, self.approvers = set(), []

    def effect(self, label):
        if label in self.broken:
            raise FinalFailure(f"{label} is out of order")
        self.effects[label] += 1
        return label

    def handle(self, lease):
        if lease.task != "order":
            return self.effect(lease.task)
        return [
            lease.step("pay", lambda: self.effect("order/pay"), approvers=self.approvers),
            lease.step("ship", self.ship, safety="idempotent"),
        ]

    def ship(self):
        return current_lease().step("pack", lambda: self.effect("order/ship/pack"))

    def work(self):
        Worker(self.board, self.handle, backoff=0, lease=1).run(until_idle=True)

    def abandon(self, label):
        """Claim it, and let the lease run out."""
        lease = self.board.claim(label, lease=1)
        eventually(lambda: self.board.standing(label).status != "running")
        return lease

    def fail(self, label, broken=None, **settings):
        self.broken = {broken or label}
        self.board.add_task(label, **settings)
        self.work()
        self.broken = set()

    def stranger(self, name, scopes):
        key = Identity.generate(name)
        self.board.grant(key, scopes, name=name)
        return key


def failed(shop):
    shop.fail("job")


def failed_by_its_step(shop):
    shop.fail("order", "order/pay", safety="idempotent")


def failed_by_a_step_of_its_step(shop):
    shop.fail("order", "order/ship/pack", safety="idempotent")


def a_once_task_failed_by_its_step(shop):
    shop.fail("order", "order/ship/pack")


def failed_by_a_denied_step(shop):
    a_step_needs_approval(shop)
    shop.board.deny("order/pay")
    shop.work()


def failed_by_a_cancelled_step(shop):
    a_step_needs_approval(shop)
    shop.board.approve("order/pay")
    shop.board.resolve("order/pay", "cancel")
    shop.work()


def in_doubt(shop):
    shop.board.add_task("job")
    shop.abandon("job")


def stood_down(shop):
    shop.board.add_task("job")
    lease = shop.board.claim("job")
    lease._driver.run(end(lease._session, lease._held, "fail", elsewhere=[lease.idempotency_key]))


def a_step_in_doubt(shop):
    shop.board.add_task("order", safety="idempotent")
    order = shop.board.claim("order")
    shop.board.add_task("order/pay", needs=["boardkit-run"])
    shop.abandon("order/pay")
    order.release()


def failed_by_a_step_that_may_have_run(shop):
    shop.board.add_task("order", safety="idempotent")
    with shop.board.claim("order") as order:
        shop.board.add_task("order/pay", needs=["boardkit-run"])
        shop.abandon("order/pay")
        order.release()
    shop.board.resolve("order/pay", "cancel")
    shop.work()


def lease_expired(shop):
    shop.board.add_task("job", safety="idempotent")
    shop.abandon("job")


def done_after_a_cancel(shop):
    shop.board.add_task("job")
    with shop.board.claim("job") as lease:
        shop.board.resolve("job", "cancel", force=True)
        lease.done(shop.effect("job"))


def done_while_another_holds_it(shop):
    shop.board.add_task("job")
    first = shop.board.claim("job")
    shop.board.resolve("job", "requeue", force=True)
    assert shop.board.claim("job")
    first.done(shop.effect("job"))


def denied(shop):
    needs_approval(shop)
    shop.board.deny("job")


def needs_approval(shop):
    shop.board.add_task("job", approvers=[shop.board.identity])


def a_step_needs_approval(shop):
    shop.approvers = [shop.board.identity]
    shop.board.add_task("order", safety="idempotent")
    shop.work()


def its_only_approver_is_revoked(shop):
    shop.bob = shop.stranger("bob", ["post"])
    shop.board.add_task("job", approvers=[shop.bob])
    shop.board.revoke(shop.bob)


def queued_for_a_revoked_key(shop):
    shop.board.add_task("job", assignee=(gone := shop.stranger("gone", ["work"])))
    shop.board.revoke(gone)


def after(earlier, label="job"):
    def blocked(shop):
        earlier(shop)
        shop.board.add_task("next", after=[label])

    return blocked


def cancelled(shop):
    shop.board.add_task("job")
    shop.board.resolve("job", "cancel")


#: For each: the task that is stuck, its reason, and how each remedy leaves it.
STUCK = {
    failed: ("job", "failed", ["done", "cancelled"]),
    failed_by_its_step: ("order", "failed", ["done", "cancelled"]),
    failed_by_a_step_of_its_step: ("order", "failed", ["done", "cancelled"]),
    a_once_task_failed_by_its_step: ("order", "failed", ["done", "cancelled"]),
    failed_by_a_cancelled_step: ("order", "failed", ["done", "cancelled"]),
    failed_by_a_step_that_may_have_run: ("order", "failed", ["done", "done", "cancelled"]),
    failed_by_a_denied_step: ("order", "failed", ["cancelled"]),
    in_doubt: ("job", "in-doubt", ["done", "done"]),
    stood_down: ("job", "in-doubt", ["done", "done"]),
    a_step_in_doubt: ("order/pay", "in-doubt", ["done", "done"]),
    lease_expired: ("job", "lease-expired", ["done"]),
    done_after_a_cancel: ("job", "done-late", ["done"]),
    done_while_another_holds_it: ("job", "done-late", ["done"]),
    denied: ("job", "denied", ["cancelled"]),
    needs_approval: ("job", "approval", ["done", "cancelled"]),
    a_step_needs_approval: ("order/pay", "approval", ["done", "queued"]),
    its_only_approver_is_revoked: ("job", "approval", ["done", "cancelled"]),
    queued_for_a_revoked_key: ("job", "blocked", ["done"]),
    after(failed): ("next", "blocked", ["done", "cancelled"]),
    after(cancelled): ("next", "blocked", ["done", "cancelled"]),
    after(denied): ("next", "blocked", ["cancelled"]),
    after(stood_down): ("next", "blocked", ["done", "done", "cancelled"]),
    after(done_after_a_cancel): ("next", "blocked", ["done", "cancelled"]),
    after(failed_by_its_step, "order"): ("next", "blocked", ["done", "cancelled"]),
}
CASES = [
    pytest.param(
        scene, at, id=f"{number}-{scene.__name__}-{at}", marks=[pytest.mark.slow] * bool(at)
    )
    for number, (scene, (_, _, ends)) in enumerate(STUCK.items())
    for at in range(len(ends))
]


@pytest.fixture
def shop(board_file, connect):
    board = connect(board_file, Identity.default())
    board.init(members=True)
    return Shop(board)


def paste(command):
    program, *words = shlex.split(command.replace("--result JSON", "--result '\"order/pay\"'"))
    assert program == "boardkit"
    boardkit(*words)


def stuck_on(shop):
    return {each["task"]: each for each in boardkit_json("status", shop.board.url)["stuck"]}


@pytest.mark.slow
@pytest.mark.parametrize(("scene", "at"), CASES)
def test_a_pasted_remedy_finishes_the_task(shop, connect, scene, at):
    label, reason, ends = STUCK[scene]
    scene(shop)
    shown = stuck_on(shop)[label]
    assert (shown["reason"], len(shown["remedies"])) == (reason, len(ends))

    paste(shown["remedies"][at]["command"])
    if scene is its_only_approver_is_revoked and at == 0:
        shop.board.approve(label)
    shop.work()
    # These leave the task stuck in another way, with a remedy of its own.
    if re.search("to deny it|first give", shown["remedies"][at]["when"]):
        [then] = stuck_on(shop).values()
        paste(then["remedies"][0]["command"])
        shop.work()

    assert shop.board.task(label).state == ends[at]
    assert label not in stuck_on(shop)
    if label.startswith("order") and ends[at] == "done":
        assert shop.board.result("order") == ["order/pay", "order/ship/pack"]
        assert stuck_on(shop) == {}
    assert set(shop.effects.values()) <= {1}
    assert verify(shop.board.url).ok


def test_every_way_of_being_stuck_that_has_a_remedy_is_tried():
    """Nothing takes back a run that broke a rule."""
    stuck = {
        code for code, each in REASONS.items() if each.is_stuck and not code.startswith("run-")
    }
    assert {reason for _, reason, _ in STUCK.values()} == stuck


def test_a_step_in_doubt_is_not_resolved_until_its_result_is_given(shop):
    a_step_in_doubt(shop)
    _, *words = shlex.split(stuck_on(shop)["order/pay"]["remedies"][0]["command"])
    assert "--result" in boardkit(*words, exits=2).stderr
    assert shop.board.task("order/pay").state == "running"


def test_a_failed_step_shows_the_remedy_of_the_task_that_it_failed(shop):
    failed_by_a_step_of_its_step(shop)
    [remedy] = shop.board.standing("order/ship/pack").why.remedies
    assert remedy.command("URL") == "boardkit task retry URL order"
    assert list(stuck_on(shop)) == ["order"]


def test_a_retry_leaves_a_failure_that_the_handler_caught(shop):
    def pay(lease):
        with suppress(Exception):
            return lease.step("card", lambda: shop.effect("card"))
        return lease.step("voucher", lambda: shop.effect("voucher"))

    shop.broken = {"card", "voucher"}
    shop.board.add_task("order", safety="idempotent")
    Worker(shop.board, pay, backoff=0).run(until_idle=True)
    shop.broken = set()
    assert len(shop.board.retry("order")) == 2
    Worker(shop.board, pay, backoff=0).run(until_idle=True)
    assert (shop.board.result("order"), shop.effects) == ("voucher", {"voucher": 1})


@pytest.mark.parametrize(
    ("scene", "label", "cause"),
    [
        (failed_by_a_denied_step, "order", "'order/pay' was denied"),
        (stood_down, "job", "may have run"),
        (done_after_a_cancel, "job", "done late"),
        (needs_approval, "job", "has not failed"),
    ],
)
def test_a_retry_that_could_not_help_or_could_harm_is_refused(shop, scene, label, cause):
    scene(shop)
    head = shop.board.head
    with pytest.raises(Refused, match=cause):
        shop.board.retry(label)
    assert shop.board.head == head
