"""What the author of an adapter needs. docs/guides/adapters.md has an example.

Register a callable that takes a URL and a token, or None, and returns a `Board`, as an entry
point in the group `boardkit.adapters`. Its name is then a `--kind`.
"""

from boardkit.boards.web import WebBoard
from boardkit.sync.adapter import AppendTooLarge, Board, CursorLost, Page, Transient
from boardkit.sync.effects import Flow, Reply, Request, call, exchange

__all__ = [
    "AppendTooLarge",
    "Board",
    "CursorLost",
    "Flow",
    "Page",
    "Reply",
    "Request",
    "Transient",
    "WebBoard",
    "call",
    "exchange",
]
