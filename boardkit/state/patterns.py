"""Patterns for labels, in which only `*` is special."""

from collections.abc import Sequence


class Pattern:
    """Literal parts, with any text between each two."""

    def __init__(self, parts: Sequence[str]) -> None:
        self._parts = parts
        self.text = "*".join(parts)
        self.is_literal = len(parts) == 1

    def fits(self, text: str) -> bool:
        if self.is_literal:
            return text == self.text
        first, *middle, last = self._parts
        at = len(first)
        for part in middle:
            if (at := text.find(part, at)) < 0:
                return False
            at += len(part)
        return text.startswith(first) and text.endswith(last) and at <= len(text) - len(last)

    def lower(self) -> "Pattern":
        return Pattern([part.lower() for part in self._parts])


def matches(pattern: str, label: str) -> bool:
    return pattern == "*" or Pattern(pattern.split("*")).fits(label)
