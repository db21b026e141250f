"""/llms.txt: how a model that was given only this server's address can use it."""

from importlib.resources import files
from string import Template

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from boardkit.server.links import base_url

_TEXT = Template((files("boardkit.server") / "llms.txt").read_text(encoding="utf-8"))


async def llms_txt(request: Request) -> Response:
    text = _TEXT.safe_substitute(base=base_url(request))
    return PlainTextResponse(text, headers={"cache-control": "no-store"})
