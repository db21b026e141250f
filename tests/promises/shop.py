"""The user's program that wrote fixtures/stored/shop-5d3abd4. Its labels and inputs are stored."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from boardkit import Worker, current_lease


@dataclass
class Refund:
    amount: Decimal
    due: date
    reference: str


class Shop:
    def __init__(self, board):
        self.board = board
        #: The label of each step or call that ran here.
        self.effects = []

        @board.once_per("refund/{order}", ignore=["db"])
        def refund(order: str, amount: Decimal, due: date, items: set, db=None, note="") -> Refund:
            self.effect()
            return Refund(amount, due, f"re_{order}")

        @board.once_per("weigh/{order}")
        def weigh(order: str) -> float:
            self.effect()
            return float("nan")  # It cannot be stored.

        self.refund, self.weigh = refund, weigh

    def effect(self):
        self.effects.append(current_lease().task)

    def charge(self):
        self.effect()
        return f"ch_{current_lease().task.split('/')[1]}"

    def fulfil(self, lease):
        order = lease.input
        # With the key in its input, the step is refused by a release that derives another key.
        payment = lease.step("charge", self.charge, input=[order["cents"], lease.idempotency_key])
        if "pause" in order:
            lease.pause("cool-off", seconds=order["pause"])
        if "stock" in order:
            lease.wait_for(order["stock"])
        lease.step("ship", self.effect, input=payment, approvers=order.get("approvers", ()))
        lease.step("mail", self.effect, safety="idempotent")
        return payment

    def work(self, **options):
        return Worker(self.board, {"order/*": self.fulfil}, **options).run(until_idle=True)
