"""Version 0.1.0 ran this to write fixtures/stored/fallbacks-5d3abd4.txt."""

import sys
from dataclasses import dataclass

from boardkit import Client


class Declined(Exception):
    pass


def handler(effects, is_declined):
    def card():
        if is_declined:
            raise Declined("no funds")
        effects.append("card")

    def handle(lease):
        safety, _, way = lease.task.partition("-")
        try:
            lease.step("card", card, safety=safety)
        except Declined:
            if way == "uncaught":
                raise
            lease.step("voucher", lambda: effects.append("voucher"))
        lease.wait_for("settled", missing_ok=True)

    return handle


def till(board, effects):
    @dataclass
    class Till:
        shop: str

        @board.once_per("sale/{number}")
        def sell(self, number: int, currency: str = "EUR") -> str:
            effects.append("sale")
            return f"{self.shop} {number} {currency}"

    return Till


if __name__ == "__main__":
    with Client(sys.argv[1]) as board:
        board.init()
        till(board, [])("north").sell(1)
        for label in ("once-caught", "idempotent-caught", "idempotent-uncaught"):
            board.add_task(label, safety="idempotent")
            try:
                with board.claim(label) as lease:
                    handler([], is_declined=True)(lease)
            except Declined:
                print(label, "has failed an attempt")
