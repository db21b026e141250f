"""Saves a board's text, so that it verifies offline to the same verdict."""

from typing import IO

from boardkit.audit.source import BoardText
from boardkit.boards.documents import is_plain
from boardkit.core.frames import START
from boardkit.flows.board import Board

_SNIFFED_BYTES = 4096
# On the text's first line, so that no line's number changes, and longer than any reader sniffs.
_PREFACE = b"The text of a board:".ljust(_SNIFFED_BYTES, b".") + b" "


def save_text(board: Board, timeout: float, file: IO[bytes]) -> int:
    """Returns how many bytes the board gave."""
    text = BoardText(board, timeout)
    pieces, start = text.read_on(), b""
    for piece in pieces:
        start += piece
        if len(start) >= _SNIFFED_BYTES:
            break
    file.write(_PREFACE + start if _could_be_misread(start[:_SNIFFED_BYTES]) else start)
    file.writelines(pieces)
    return text.size


def _could_be_misread(start: bytes) -> bool:
    """Whether a file that began so would be taken for a receipt, a page, JSON or an archive."""
    opening = start.decode("utf-8-sig", "replace").lstrip()
    is_markup = opening.startswith(("{", "[", "<", '"')) and not opening.startswith(START)
    return is_markup or not is_plain(start)
