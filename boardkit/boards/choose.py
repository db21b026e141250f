"""Pick the adapter for an address."""

import os
from dataclasses import dataclass

from boardkit.boards.address import Address
from boardkit.errors import InvalidInput
from boardkit.flows.board import Board
from boardkit.inert import quoted


@dataclass(frozen=True, slots=True)
class BoardOptions:
    #: Overrides the kind of board that the address suggests.
    kind: str | None = None
    token: str | None = None
    #: The text lists its frames newest first.
    reverse: bool = False


def open_board(address: Address, options: BoardOptions) -> Board:
    if options.kind not in (None, "streams"):
        raise InvalidInput(f"{quoted(options.kind)} is not a kind of board")
    if not address.is_url:
        from boardkit.boards.file import FileBoard

        return FileBoard(address.location)
    from boardkit.boards.streams import StreamsBoard

    return StreamsBoard(address.location, options.token or os.environ.get("BOARDKIT_TOKEN"))
