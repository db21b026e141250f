"""A report that holds its board's entries, as `verify --format html` makes it."""

from boardkit import Policy
from boardkit.audit.verify import Auditor, clock_at
from boardkit.boards.registry import BoardOptions


def full_report(source, now=None, board=None):
    policy = Policy(board=board)
    return Auditor(source, policy, BoardOptions(), 60, clock_at(now), history=True).verdict()
