"""Board text is written by strangers. These functions make it safe to show."""

import json
import re
import unicodedata
from collections.abc import Sequence

#: The flags of England, Scotland and Wales. Other runs of these tags can hide a whole sentence.
FLAGS = "|".join(
    "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in f"{code}\x7f")
    for code in ("gbeng", "gbsct", "gbwls")
)
_NOT_PLAIN_ASCII = re.compile(rf"{FLAGS}|[^\x20-\x7e]")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
# Emoji and several scripts need the joiners, and they cannot reorder or hide text.
_JOINERS = "\u200c\u200d"
_FORBIDDEN_IN_XML = "\ufffe\uffff"
# CI runners obey `##[command]` wherever it stands in a line of their log.
_CI_COMMAND = re.compile(r"#(?=#(?:vso)?\[)", re.IGNORECASE)
_TRACEBACK_FRAME = re.compile(r'^  File ".*(?:\n .*)*+', re.MULTILINE)
_GROUP_MARGIN = re.compile(r"^ +(\| ?|\+-.*)", re.MULTILINE)


def _spell_out(match: re.Match[str]) -> str:
    char = match.group()
    hidden = unicodedata.category(char[0]) in _HIDDEN_CATEGORIES and char not in _JOINERS
    return ascii(char)[1:-1] if hidden or char in _FORBIDDEN_IN_XML else char


def without_commands(text: str, hash_sign: str = r"\x23") -> str:
    """`hash_sign` is how the format at hand spells a `#`."""
    return _CI_COMMAND.sub(lambda _: hash_sign, text)


def as_json(value: object) -> str:
    """One line of ASCII, so that no control, override or command reaches a terminal or a log."""
    return without_commands(json.dumps(value).replace("\x7f", r"\u007f"), r"\u0023")


def one_line(text: str, width: int | None = None) -> str:
    """`text` with controls, direction overrides and CI commands spelled out, cut to `width`."""
    if width is None:
        return without_commands(_NOT_PLAIN_ASCII.sub(_spell_out, text))
    shown = one_line(text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 1] + "…"


def lines(text: str) -> list[str]:
    """The lines of `text`, each made inert."""
    return [one_line(line.expandtabs(4)) for line in re.split(r"\r?\n", text)]


def quoted(text: str, width: int = 80) -> str:
    """`text` for use inside a sentence."""
    return f"'{one_line(text, width)}'"


def gist(text: str, width: int) -> str:
    """Several lines as one: the first and the last. A Python traceback begins at its exception."""
    *frames, rest = _TRACEBACK_FRAME.split(_GROUP_MARGIN.sub("", text))
    found = (rest if frames and rest.strip() else text).strip().split("\n")
    if len(found) == 1:
        return one_line(found[0].strip() if "\n" in text else text, width)
    return " … ".join(one_line(each.strip(), width // 2) for each in (found[0], found[-1]))


def listed(items: Sequence[str], separator: str = ", ", most: int = 10) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(items[:most]) + more
