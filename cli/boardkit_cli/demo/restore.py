"""The act in which a board goes back in time, and its guards stop a second payment."""

from pathlib import Path

from boardkit import Client, Identity, InDoubt, verify
from boardkit.format.inert import one_line
from boardkit_cli.output import say

_INVOICE = "invoice-7"


def pay_twice(server: str, scratch: Path) -> bool:
    """Returns whether the invoice was paid once, and `verify` names what the board lost."""
    wall, payments = scratch / "payments.txt", list[str]()

    def machine(name: str) -> Client:
        return Client(wall, Identity.generate(name), home=scratch / name)

    with machine("planner") as planner:
        url = planner.init(guards=[f"{server}/b/guard-{number}" for number in (1, 2, 3)])
    backup = wall.read_bytes()
    with machine("ada") as ada:
        ada.once(_INVOICE, lambda: payments.append("ada"))
    say(f"  ada pays {_INVOICE}, on a board with three guards")

    wall.write_bytes(backup)
    say("  the board is restored from a backup, and knows nothing of that")
    try:
        with machine("bo") as bo:
            bo.once(_INVOICE, lambda: payments.append("bo"))
    except InDoubt as doubt:
        say(f"  bo, on a fresh machine, wins the task and is stopped: {one_line(doubt.message)}")
    found = [(each.code, each.task) for each in verify(url, guards=True).findings]
    said = ", ".join(f"{code} for {task}" for code, task in found) or "nothing"
    say(f"  payments made: {len(payments)}; boardkit verify finds {said}")
    return payments == ["ada"] and found == [("lost-start", _INVOICE)]
