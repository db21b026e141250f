"""Read all of a board's text, from its start and past every cache of ours."""

import math
from collections.abc import Iterator
from functools import partial
from typing import IO

from boardkit.boards import documents
from boardkit.client.driver import Driver
from boardkit.client.host import SystemHost
from boardkit.errors import BoardUnreachable, InvalidInput
from boardkit.flows.board import Board, CursorLost, Page
from boardkit.flows.effects import Flow, call
from boardkit.flows.retries import Deadline, persistently


class StreamSource(Board):
    """An open file, such as standard input, as a board that can only be read."""

    kind = "stream"

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(
            "standard input" if getattr(stream, "name", "") == "<stdin>" else "a stream"
        )
        self._stream = stream

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        copy = yield from call(partial(documents.spool, self._stream))
        return Page(documents.extract(copy, self.remarks), None, whole=True)

    def append(self, text: str, key: str) -> Flow[None]:
        raise InvalidInput(f"{self.shown} cannot be written to")


def whole_text(board: Board, timeout: float) -> Iterator[bytes]:
    """The text in pieces. `timeout` counts only the time spent waiting on the board."""
    if not 0 < timeout < math.inf:
        raise InvalidInput("the timeout must be a positive number of seconds")
    host, driver = SystemHost(), Driver()
    deadline = Deadline(host, timeout)
    cursor = None
    try:
        while True:
            read = partial(board.read, cursor)
            page = driver.run(persistently(board, read, deadline, known_to_answer=bool(cursor)))
            began = host.monotonic()
            yield from page.chunks
            deadline.extend(host.monotonic() - began)
            if page.at_tail:
                return
            cursor = page.cursor
    except CursorLost:
        raise BoardUnreachable(
            f"{board.shown} lost its place during the read", "Try again."
        ) from None
    finally:
        driver.close()
