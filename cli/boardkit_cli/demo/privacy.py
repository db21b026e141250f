"""The act in which a stranger verifies a refund that it cannot read."""

from pathlib import Path

from boardkit import Client, Identity, Policy, verify
from boardkit.format.inert import one_line
from boardkit_cli.demo.rogue import download
from boardkit_cli.output import say

_CUSTOMER, _IBAN = "customer@example.com", "XX00 1234 5678"


def refund_in_private(server: str, scratch: Path) -> bool:
    """Returns whether the stranger saw that it was done once, and saw nothing else."""
    with Client(f"{server}/b/refunds", Identity.generate("shop"), home=scratch / "shop") as shop:
        url = shop.init(private=True)

        @shop.once_per("refund/{email:mask}")
        def refund(email: str, iban: str, cents: int) -> str:
            return f"{cents} cents went to {iban}"

        refund(_CUSTOMER, _IBAN, 950)
        [task] = shop.tasks()
        say(f"  the shop reads {task.label}: {one_line(task.result)}")

    with Client(url, Identity.generate("stranger"), home=scratch / "stranger") as stranger:
        seen = stranger.task(task.label)
    say(f"  a stranger reads that it is {seen.state}: input {seen.input}, result {seen.result}")
    report, text = (
        verify(url, policy=Policy(require_done=["refund/*"])),
        download(url.partition("#")[0]),
    )
    shown = [each for each in (_CUSTOMER, _IBAN) if each.encode() in text]
    say(f"  with no key, verify --require-done 'refund/*' {'passes' if report.ok else 'fails'}")
    say(f"  private values in the board's {len(text):,} bytes: {len(shown)}")
    return report.ok and not shown and _IBAN in task.result and _IBAN not in seen.result
