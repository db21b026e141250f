"""Short ways to ask what a board holds."""

from collections import Counter

from boardkit import verify


def findings(board, **options):
    counts = Counter()
    for finding in verify(board, **options).findings:
        counts[finding.code] += finding.count
    return dict(counts)


def entries(board, kind=None):
    """The accepted entries, as an auditor's fresh read finds them."""
    found = []
    verify(board, on_entry=found.append)
    return [entry for entry in found if kind in (None, entry.kind)]


def texts(board):
    return [entry.body.get("text") for entry in entries(board, "post")]
