"""How the values in an entry's body are shown. No two values look the same."""

import base64
import re
from typing import Any, NamedTuple

from markupsafe import Markup

from boardkit.limits import SHOWN_POST_CHARS
from boardkit.views.html.markup import paragraph
from boardkit.views.signed import json_text

# Indenting deep JSON can make it sixty times as long.
_INDENTED_CHARS = 250_000
_SHOWN_ARTIFACTS = 1_000
_SHOWN_LINES = 20
_WEB_ADDRESS = re.compile(r"https?://[!-~]+")
_OTHER_VALUES = ("true", "false", "null", "none", "nan", "infinity", "sealed", "erased")
# In JSON that may be cut anywhere: what is before a string, the string, and what ends it.
_STRING = re.compile(r'([^"]*+)(?:"((?:[^"\\]|\\.?)*+)(":|",?\n?)?)?')
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}


class Shown(NamedTuple):
    html: Markup
    is_cut: bool


def prose(text: str, is_whole: bool = True) -> Shown:
    kept = text if is_whole else _start_of(text, "\n")
    return Shown(paragraph(kept) + "…" * (kept != text), kept != text)


def shown(value: object, is_whole: bool = True, indent: int | None = 2) -> Shown:
    """As JSON, but a string of ordinary words needs no quotes."""
    if isinstance(value, str) and _is_words(value):
        return prose(value, is_whole)
    text = json_text(value)
    text = json_text(value, indent) if (fits := len(text) <= _INDENTED_CHARS) else text
    kept = text if is_whole else _start_of(text, r"\n|\\n")
    if is_whole and not fits:
        return prose(text)
    html = "".join(paragraph(before) + _string(*rest) for before, *rest in _STRING.findall(kept))
    return Shown(Markup(html) + "…" * (kept != text), kept != text)


def _is_words(text: str) -> bool:
    has_clear_end = not text[-1:].isspace() or "\n" in text.rstrip()
    return text[:1].isalpha() and has_clear_end and text.casefold() not in _OTHER_VALUES


def _start_of(text: str, line_end: str) -> str:
    text = text[:SHOWN_POST_CHARS]
    ends = [each.start() for each in re.finditer(line_end, text.rstrip())]
    return text[: ends[_SHOWN_LINES - 1]] if len(ends) >= _SHOWN_LINES else text


def _string(text: str, end: str) -> Markup:
    """Isolated, so that right-to-left text moves no punctuation. Lines are shown as lines."""
    if not (text or end):
        return Markup()
    lines = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), text)
    if "\n" in lines and end != '":':
        return Markup(f'<span class="lines">"{paragraph(lines)}{end}</span>')
    return Markup(f'"<bdi>{paragraph(text)}</bdi>{end}')


def is_web_address(text: str) -> bool:
    return bool(_WEB_ADDRESS.fullmatch(text))


def file_bytes(file: dict[str, str]) -> bytes | None:
    """None if the content is not base64, which the format does not check."""
    try:
        return base64.b64decode(file["base64"], validate=True)
    except ValueError:
        return None


def taken_apart(value: Any, names: tuple[str, ...]) -> tuple[Any, dict[str, Any]]:
    """What is left of a value, and those of these fields of boardkit's own that it has."""
    if not isinstance(value, dict):
        return value, {}
    own = {name: value[name] for name in names if _is_in_form(name, value.get(name))}
    return {name: each for name, each in value.items() if name not in own}, own


def _is_in_form(name: str, value: object) -> bool:
    if name == "artifacts":
        items = value if isinstance(value, list) else []
        return 0 < len(items) <= _SHOWN_ARTIFACTS and all(map(_is_artifact, items))
    return isinstance(value, str if name == "command_sha256" else dict)


def _is_artifact(item: object) -> bool:
    match item:
        case {"name": str(), "digest": {"sha256": str()}}:
            return True
    return False
