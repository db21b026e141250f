"""Templates that keep board text inert, for the report and for the server's wall page."""

import base64
import json
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from boardkit import inert
from boardkit.audit.formats.wording import counted

_PACKAGE = "boardkit.audit.formats.html"


def _inert(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return inert.one_line(str(value)) if is_text else value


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
        "paragraph": lambda text: Markup("\n").join(inert.lines(text)),
    }
    return environment


@cache
def asset(*names: str) -> Markup:
    """Our own styles or scripts, joined, to be written into a page."""
    folder = files(_PACKAGE) / "assets"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in names))


def security_policy(style: str, script: str | None = None) -> str:
    """Allows just this style and this script, and no request of any kind."""
    rules = ["default-src 'none'", "base-uri 'none'", "form-action 'none'"]
    rules.append(f"style-src {_digest(style)}")
    if script:
        rules += [f"script-src {_digest(script)}", "require-trusted-types-for 'script'"]
    return "; ".join(rules)


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(sha256(source.encode()).digest()).decode()}'"


def script_data(value: object) -> Markup:
    """JSON that can neither end its <script> element nor open a comment in it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))
