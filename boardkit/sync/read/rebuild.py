"""Get back what a damaged cache held, in the middle of whatever needed it."""

from dataclasses import replace

from boardkit.format.merkle import Head
from boardkit.format.signatures import Checker
from boardkit.state.store import Store
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import catch_up
from boardkit.sync.session import Session
from boardkit.sync.stores import Cache, Notebook


class _OneStore(Cache):
    def __init__(self, store: Store) -> None:
        self._unused = [store]

    def blank(self) -> Store:
        return self._unused.pop() if self._unused else Store()


def refill(session: Session, store: Store, head: Head) -> Flow[bool]:
    """Fill a blank store with the state at `head`. False if the board does not give that."""
    apart = replace(
        session,
        notebook=Notebook(),
        cache=_OneStore(store),
        checker=Checker(),
        pinned=session.board_id,
    )
    replica = apart.replica
    replica.last_size = head.size
    yield from catch_up(apart, apart.deadline())
    return not replica.torn and replica.tree.head() == head
