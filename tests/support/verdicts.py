"""Short ways to ask what a board holds."""

from collections import Counter

from boardkit import verify
from boardkit.audit.policy import Policy
from boardkit.audit.verify import Auditor, clock_at
from boardkit.boards.registry import BoardOptions

#: The key that opens the boards of a test that runs privately.
READER = None
#: The ids of the grants that only such a run needs.
SCAFFOLD = set()


def findings(board, **options):
    counts = Counter()
    for finding in verify(board, **options).findings:
        counts[finding.code] += finding.count
    return dict(counts)


def entries(board, kind=None):
    """The accepted entries, as an auditor's fresh read finds them."""
    state = (
        Auditor(board, Policy(), BoardOptions(), 60, clock_at(None), history=True).verdict().state
    )
    found = state.keyring.open_all(list(state.history.after()))
    found = [each for each in found if each.id not in SCAFFOLD and each.kind != "secret"]
    return [entry for entry in found if kind in (None, entry.kind)]


def texts(board):
    return [entry.body.get("text") for entry in entries(board, "post")]
