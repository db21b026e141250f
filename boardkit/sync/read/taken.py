"""Reads overlap, and so do appends that are answered with text. An overtaken page still counts."""

from dataclasses import replace
from hashlib import sha256
from itertools import chain

from boardkit.sync.adapter import Page


class TakenText:
    """The length and the digest of the text that has been taken."""

    def __init__(self) -> None:
        self._size, self._digest = 0, sha256()

    def copy(self) -> "TakenText":
        twin = TakenText()
        twin._size, twin._digest = self._size, self._digest.copy()
        return twin

    def add(self, text: bytes) -> None:
        self._size += len(text)
        self._digest.update(text)

    def rest_of(self, page: Page, asked_at: "TakenText") -> Page | None:
        """What is left of a page, if it begins with all that was taken since it was asked for."""
        ours, chunks, rest = asked_at.copy(), iter(page.chunks), b""
        while (lacking := self._size - ours._size) and (chunk := next(chunks, None)) is not None:
            ours.add(chunk[:lacking])
            rest = chunk[lacking:]
        is_same = ours._digest.digest() == self._digest.digest()
        return replace(page, chunks=chain([rest], chunks)) if is_same else None
