"""This server's own address, in a form that is safe to show inside a shell command."""

import re
from urllib.parse import quote

from starlette.requests import Request

_HOST = re.compile(r"([A-Za-z0-9][A-Za-z0-9._-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\])(:[0-9]{1,5})?")


def base_url(request: Request) -> str:
    """The Host header is the sender's text: anything but a host and port becomes a placeholder."""
    host = request.headers.get("host", "")
    scheme = "https" if request["scheme"] == "https" else "http"
    return f"{scheme}://{host if _HOST.fullmatch(host) else 'HOST'}"


def board_url(request: Request, name: str) -> str:
    return f"{base_url(request)}/b/{quote(name)}"
