"""What the adapters for boards on the web share: credentials, and the meaning of a status."""

import base64
import re
from urllib.parse import unquote, urlsplit

from boardkit.boards.address import redact
from boardkit.errors import BoardMissing, BoardUnreachable, InvalidInput, Refused
from boardkit.flows.board import AppendTooLarge, Board, Transient
from boardkit.flows.effects import Reply, Request
from boardkit.inert import one_line

PLAIN_TEXT = "text/plain; charset=utf-8"
_TOKEN = re.compile(r"[\x21-\x7e]+")
_TOKEN_ADVICE = "If it needs a token, set BOARDKIT_TOKEN."


class WebBoard(Board):
    def __init__(self, url: str, token: str | None = None) -> None:
        parts = urlsplit(url)
        credentials, _, host = parts.netloc.rpartition("@")
        super().__init__(parts._replace(netloc=host.lower()).geturl(), redact(url))
        self._authorization: dict[str, str] = {}
        if credentials:
            encoded = base64.b64encode(unquote(credentials).encode()).decode()
            self._authorization["Authorization"] = f"Basic {encoded}"
        elif token := (token or "").strip():
            if not _TOKEN.fullmatch(token):
                raise InvalidInput("the token holds a space, a line break or a non-ASCII character")
            self._authorization["Authorization"] = f"Bearer {token}"

    def request(
        self,
        method: str,
        url: str,
        headers: dict[str, str] | None = None,
        body: bytes | None = None,
    ) -> Request:
        return Request(method, url, self._authorization | (headers or {}), body)

    def check_read(self, reply: Reply) -> None:
        """Raise unless the reply to a read is a success."""
        if 200 <= reply.status < 300:
            return
        self._raise_if_common(reply)
        advice = _TOKEN_ADVICE if reply.status in (401, 403) else "Check the address."
        raise BoardUnreachable(f"cannot read {self.shown}: {describe(reply)}", advice)

    def check_write(self, reply: Reply) -> None:
        """Raise unless the reply to a write is a success. A redirect is not one."""
        if 200 <= reply.status < 300:
            return
        if reply.status == 413:
            raise AppendTooLarge(stated_cap(reply))
        if reply.status in (409, 423):
            # An earlier try under this key is still in progress.
            raise Transient(describe(reply), retry_after=retry_after(reply))
        self._raise_if_common(reply)
        if 300 <= reply.status < 400:
            raise Refused(
                f"{self.shown} redirected the write ({reply.status}) and did not take it",
                "Use the board's final address; a login page may be in the way.",
            )
        advice = _TOKEN_ADVICE if reply.status in (401, 403) else ""
        raise Refused(f"{self.shown} refused the write: {describe(reply)}", advice)

    def _raise_if_common(self, reply: Reply) -> None:
        if reply.status in (404, 410):
            raise BoardMissing(
                f"there is no board at {self.shown} (HTTP {reply.status})", "Check the address."
            )
        if reply.status in (408, 425, 429) or (reply.status >= 500 and reply.status != 501):
            turned_away = reply.status in (425, 429)
            raise Transient(
                describe(reply), retry_after=retry_after(reply), turned_away=turned_away
            )


def describe(reply: Reply) -> str:
    """The status, with the board's own words if they are plain and short."""
    plain = reply.headers.get("content-type", "").startswith("text/plain")
    words = reply.file.read(300).decode(errors="replace").strip() if plain else ""
    # A server may echo the request, secrets and all.
    words = re.sub(r"[\w+/=-]{32,}|\?\S+|(?<=Bearer )\S+", "…", words.partition("\n")[0])
    return f"HTTP {reply.status}" + (f" ({one_line(words.rstrip('.'), 160)})" if words else "")


def stated_cap(reply: Reply) -> int | None:
    cap = reply.headers.get("board-cap", "")
    return int(cap) if re.fullmatch("[1-9][0-9]{0,11}", cap) else None


def retry_after(reply: Reply) -> float | None:
    value = reply.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value):
        return float(value)
    from email.utils import parsedate_to_datetime

    try:
        # Both times are the board's, so our own clock does not matter.
        until, now = (parsedate_to_datetime(each) for each in (value, reply.headers["date"]))
        return max(0.0, (until - now).total_seconds())
    except (KeyError, TypeError, ValueError):
        return None
