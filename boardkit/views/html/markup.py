"""Templates that keep board text inert, for the report, the checker and the server's wall."""

import base64
import posixpath
import re
from functools import cache
from hashlib import sha256
from importlib.resources import files
from itertools import accumulate

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from boardkit.format import inert
from boardkit.views.wording import counted

_PACKAGE = "boardkit.views.html"
_ORDINARY = "\t\xad\u0600-\u070f\u0890-\u08e2\u180e\u200b-\u200f\u202a-\u202c\u2060"
_ISOLATES = "\u2066-\u2069"
_RIGHT_TO_LEFT = re.compile(
    "[\u0590-\u08ff\u200f\u202b\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
)
_QUOTE = re.compile(r"((?<!\w)'|'(?!\w))")
_IMPORT = re.compile(r'^import \{[^}]*\} from "([^"]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def as_written(line: str) -> str:
    """Marks that languages need stay. What could hide text or reorder others is spelled out.

    checker/viewer/dom.js has the same rule.
    """
    if line.isprintable():
        return line
    # An isolate with no partner would end the one that keeps this text from its neighbours.
    steps = (-1 if each == "\u2069" else 1 for each in re.findall(f"[{_ISOLATES}]", line))
    depths = list(accumulate(steps, initial=0))
    kept = _ORDINARY + (_ISOLATES if min(depths) == depths[-1] == 0 else "")
    pattern = f"({inert.FLAGS})|[^ -~{kept}]"
    return re.sub(pattern, lambda found: found[1] or inert.one_line(found[0]), line)


def _inert(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return _escaped(as_written(value))


def _escaped(text: str) -> Markup:
    return Markup(inert.without_commands(str(escape(text)), "&#35;"))


def paragraph(text: str) -> Markup:
    return _escaped("\n".join(map(as_written, re.split(r"\r?\n", text))))


def _sentence(text: str) -> Markup:
    """Our own words around quoted board text, which cannot reorder them."""
    parts = (_escaped(as_written(each)) for each in _QUOTE.split(text))
    return Markup("".join(f"<bdi>{p}</bdi>" if _RIGHT_TO_LEFT.search(p) else p for p in parts))


def _with_code(sentence: str) -> Markup:
    """For our own sentences, which put a command between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(_sentence(sentence))))


@cache
def templates(*packages: str) -> Environment:
    """Whatever a template prints is escaped, with hidden characters spelled out."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(each) for each in (*packages, _PACKAGE)]),
        autoescape=True,
        finalize=_inert,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "counted": counted,
        "number": "{:,}".format,
        "paragraph": paragraph,
        "sentence": _sentence,
        "with_code": _with_code,
    }
    return environment


@cache
def style(*names: str) -> Markup:
    """Our own styles, joined, to be written into a page."""
    folder = files(_PACKAGE) / "assets"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in names))


@cache
def script(name: str) -> Markup:
    """A module of boardkit/checker and all that it imports, as one module.

    Two top-level names that are the same are then a syntax error, so neither can hide the other.
    """
    joined: dict[str, str] = {}

    def add(path: str) -> None:
        if path not in joined:
            source = files("boardkit").joinpath(f"checker/{path}").read_text(encoding="utf-8")
            for needed in _IMPORT.findall(source):
                add(posixpath.normpath(posixpath.join(posixpath.dirname(path), needed)))
            joined[path] = f"// checker/{path}\n" + _EXPORT.sub("", _IMPORT.sub("", source))

    add(name)
    return Markup("\n".join(joined.values()))


def security_policy(style: str, script: str | None = None, *, forms: str = "'none'") -> str:
    """Allows just this style and this script, and no request of any kind."""
    rules = ["default-src 'none'", "base-uri 'none'", f"form-action {forms}"]
    rules.append(f"style-src {_digest(style)}")
    if script:
        rules += [f"script-src {_digest(script)}", "require-trusted-types-for 'script'"]
    return "; ".join(rules)


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(sha256(source.encode()).digest()).decode()}'"


def script_data(value: object) -> Markup:
    """JSON that can neither end its <script> element nor open a comment in it."""
    return Markup(inert.as_json(value).replace("<", "\\u003c"))
