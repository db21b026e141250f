"""What the adapters for boards on the web share: credentials, and the meaning of a status."""

import base64
import json
import re
from urllib.parse import unquote, urljoin, urlsplit

from boardkit.boards.address import origin_of, redact
from boardkit.errors import BoardMissing, BoardUnreachable, InvalidInput, Refused
from boardkit.format.inert import one_line
from boardkit.sync.adapter import AppendTooLarge, Board, Transient
from boardkit.sync.effects import Reply, Request

PLAIN_TEXT = "text/plain; charset=utf-8"
_TOKEN = re.compile(r"[\x21-\x7e]+")
_JSON_WORDS = re.compile(r'"(?:message|detail|error)": ?"([^"\\]*)')
_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_NEXT = re.compile(r'(?i)\brel=(?:"[^"]{0,100}?)?\bnext\b')


class WebBoard(Board):
    """A board behind HTTP. Its requests carry the token, or the password in its URL."""

    token_advice = "If it needs a token, set BOARDKIT_TOKEN."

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

    @property
    def has_token(self) -> bool:
        return bool(self._authorization)

    def request(
        self,
        method: str,
        url: str,
        headers: dict[str, str] | None = None,
        body: bytes | None = None,
    ) -> Request:
        return Request(method, url, self._headers(headers or {}), body)

    def _headers(self, given: dict[str, str]) -> dict[str, str]:
        return self._authorization | given

    def json_request(
        self, method: str, url: str, value: object, headers: dict[str, str] | None = None
    ) -> Request:
        # In ASCII: Gitea 1.25 spoils some raw characters of other scripts in a long request.
        body = json.dumps(value).encode()
        return self.request(
            method, url, {"Content-Type": "application/json"} | (headers or {}), body
        )

    def check_read(self, reply: Reply) -> None:
        """Raise unless the reply to a read is a success."""
        if 200 <= reply.status < 300:
            return
        self.check_common(reply)
        advice = self._advice(reply) or "Check the address."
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
        self.check_common(reply)
        if 300 <= reply.status < 400:
            raise Refused(
                f"{self.shown} redirected the write ({reply.status}) and did not take it",
                "Use the board's final address; a login page may be in the way.",
            )
        raise Refused(f"{self.shown} refused the write: {describe(reply)}", self._advice(reply))

    def _advice(self, reply: Reply) -> str:
        # A 403 that gives a reason of its own, such as a limit, may have nothing to do with tokens.
        unexplained = describe(reply).lower() in ("http 403", "http 403 (forbidden)")
        return self.token_advice if reply.status == 401 or unexplained else ""

    def check_common(self, reply: Reply) -> None:
        """Raise for a failure that means the same after a read as after a write."""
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
    start = reply.file.read(1000).decode(errors="replace")
    reply.file.seek(0)
    if reply.headers.get("content-type", "").startswith("text/plain"):
        words = start.strip()
    else:
        words = match[1] if (match := _JSON_WORDS.search(start)) else ""
    return f"HTTP {reply.status}" + (f" ({without_secrets(words)})" if words else "")


def without_secrets(words: str) -> str:
    """The first line of what a server said. It may echo the request, secrets and all."""
    words = re.sub(r"[\w+/=-]{32,}|\?\S+|(?<=Bearer )\S+", "…", words.partition("\n")[0])
    return one_line(words.rstrip("."), 160)


def stated_cap(reply: Reply) -> int | None:
    cap = reply.headers.get("board-cap", "")
    return int(cap) if re.fullmatch("[1-9][0-9]{0,11}", cap) else None


def retry_after(reply: Reply) -> float | None:
    value = reply.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value):
        return float(value)
    # Both times are the board's, so our own clock does not matter.
    until, now = reply.time("retry-after"), reply.time()
    return None if until is None or now is None else max(0.0, until - now)


def not_understood(board: Board) -> BoardUnreachable:
    return BoardUnreachable(
        f"{board.shown} does not answer as a {board.kind} board does",
        "Check the address and --kind; a login page may be in the way.",
    )


def on_same_origin(base: str, link: str) -> str | None:
    """Where a link on the page `base` leads, unless that is another site."""
    try:
        url = urljoin(base, link).partition("#")[0]
        return url if origin_of(url) == origin_of(base) and "@" not in urlsplit(url)[1] else None
    except ValueError:
        return None


def next_in_header(reply: Reply) -> str | None:
    links = _LINK.findall(reply.headers.get("link", ""))
    return next((url for url, parameters in links if _NEXT.search(parameters)), None)
