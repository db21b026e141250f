"""What `Client` and `AsyncClient` share: their arguments, and their connection."""

import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from boardkit.boards.address import Address, parse_address
from boardkit.boards.registry import BoardOptions, options_at
from boardkit.boards.tokens import Tokens
from boardkit.client.arguments import keys, labels
from boardkit.client.connection import Connection
from boardkit.client.driver import Driver
from boardkit.errors import InvalidInput
from boardkit.format.merkle import Head
from boardkit.format.writer import check_cap
from boardkit.state.tasks import Safety
from boardkit.storage.identity import Identity, has_default
from boardkit.storage.public_keys import KeyLike
from boardkit.sync.adapter import Board
from boardkit.sync.read import losses
from boardkit.sync.read.losses import Forgotten
from boardkit.sync.retries import check_timeout
from boardkit.work.agent import Agent
from boardkit.work.retry import Retry

if TYPE_CHECKING:
    from boardkit.boards.summary_place import SummaryPlace

F = TypeVar("F", bound=Callable[..., Any])


class BaseClient:
    def __init__(
        self,
        url: str | os.PathLike[str] | Board,
        identity: Identity | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        timeout: float = 30.0,
        cap: int | None = None,
        base64: bool = False,
        kind: str | None = None,
        token: Tokens = None,
        reverse: bool = False,
        settle: float | None = None,
        summary: str | os.PathLike[str] | None = None,
    ) -> None:
        """Nothing is read or written until it is needed.

        url: a URL or a path, pinned with `#board=ID`; `@` for the project's; or a board object.
        identity: by default `Identity.default()`, which is loaded at the first write.
        home: the state folder; by default BOARDKIT_HOME, or the user's own.
        timeout: the most seconds that a call waits on a board that makes no progress.
        cap: the most bytes in one append, where that is not 5,000.
        base64: encode bodies from the start, for a board that is known to change text.
        kind, token, reverse: the kind of board, its bearer token, and whether it is newest first.
        settle: seconds that new text must keep its place, where the usual for the kind is wrong.
        summary: where a summary to start from is; by default BOARDKIT_SUMMARY.
        """
        check_timeout(timeout)
        if cap is not None:
            check_cap(cap)
        if not isinstance(identity, Identity | None):
            raise InvalidInput("the identity must be an Identity", "Use Identity.load(path).")
        target = url if isinstance(url, Board) else parse_address(url)
        options = BoardOptions(kind, token, reverse, settle=settle)
        self._connection = Connection(
            target,
            options if isinstance(target, Board) else options_at(target, options),
            cache(lambda: identity or Identity.default(home)),
            lambda: identity is not None or has_default(home),
            home,
            timeout,
            cap,
            base64,
            _place_of(summary or os.environ.get("BOARDKIT_SUMMARY")),
        )

    @property
    def identity(self) -> Identity:
        return self._connection.identity()

    @property
    def id(self) -> str | None:
        """The board's id, once it is pinned or has been read."""
        return self._session.board_id

    @property
    def url(self) -> str:
        """The address to share: pinned, once the id is known."""
        target = self._connection.target
        kind = target.kind if isinstance(target, Address) else None
        return str(Address(self._session.home.address, self.id, kind))

    @property
    def head(self) -> Head:
        """The largest head that has been verified on this board."""
        return self._session.notes.head

    def once_per(
        self,
        template: str,
        *,
        ignore: Iterable[str] = (),
        safety: Safety = "once",
        approvers: Iterable[KeyLike] = (),
        lease: int | None = None,
        timeout: float | None = None,
        as_tool: bool = False,
        retry: Retry | None = None,
    ) -> Callable[[F], F]:
        """Decorate a plain or async function, so that each call of it goes through `once`.

        The label is the template filled in with the arguments, which are also the input.
        With `as_tool`, trouble is returned as a short text that a model can act on.
        """
        from boardkit.client.once import Options, once_per

        if not isinstance(template, str):
            raise InvalidInput(
                "once_per takes a label's template", 'Write @once_per("pay/{order}").'
            )
        options = Options(safety, keys(approvers), lease, timeout, retry, as_tool)
        return partial(once_per, self._connection, template, labels(ignore), options)

    def forget(self) -> Forgotten:
        """After `HistoryRewritten`: accept the board as it is now. The outbox is kept.

        Returns the tasks that the board has lost, and where a record of them is kept.
        """
        self._connection.backlogs.clear()
        return self._connection.run(losses.forget(self._session))

    @property
    def _session(self) -> Agent:
        return self._connection.session

    @property
    def _driver(self) -> Driver:
        return self._connection.driver


def connection_of(client: BaseClient) -> Connection:
    return client._connection


def _place_of(summary: str | os.PathLike[str] | None) -> "SummaryPlace | None":
    if not summary:
        return None
    from boardkit.boards.summaries import summary_place

    return summary_place(summary)
