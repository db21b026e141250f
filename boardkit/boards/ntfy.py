"""A topic on ntfy. Its messages expire, and the board with them."""

import json
import re
from urllib.parse import urlsplit

from boardkit.boards.address import origin_of
from boardkit.boards.dated import Place, Post
from boardkit.boards.web import PLAIN_TEXT, WebBoard, describe, not_understood
from boardkit.errors import BoardMissing, BoardUnreachable, InvalidInput, LimitExceeded, Refused
from boardkit.limits import SPARING_LEASE_SECONDS
from boardkit.sync.adapter import USUAL_SETTLE_SECONDS, AppendTooLarge, Page, Transient
from boardkit.sync.effects import Flow, Reply, exchange

_MESSAGE_BYTES = 4_095
_REQUEST_SECONDS = 5.0
_TOPIC = re.compile(r"/([\w-]{1,64})(?:/(?:json|sse|raw|ws)?)?", re.ASCII)
_BEGINNING = re.compile(rb"\[bk1 (open|arrive) ")
_EXPIRY = "ntfy keeps messages for 12 hours by default"
_ATTACHMENTS_ARE_OFF = 40014
# All topics, the day's bandwidth and the day's messages. No wait of seconds brings these back.
_QUOTAS = re.compile(rb'"code": ?4290[458]\b')


class NtfyBoard(WebBoard):
    kind = "ntfy"
    cap = _MESSAGE_BYTES
    settle = USUAL_SETTLE_SECONDS
    poll_seconds = (_REQUEST_SECONDS + 1, 30.0)
    lease_seconds = SPARING_LEASE_SECONDS
    token_advice = "If it needs a token, set NTFY_TOKEN."

    def __init__(self, url: str, token: str | None = None) -> None:
        topic = _TOPIC.fullmatch(urlsplit(url).path)
        if topic is None:
            raise InvalidInput("an ntfy address ends in a topic, as in https://ntfy.sh/TOPIC")
        super().__init__(url, token)
        self.address = f"{origin_of(url)}/{topic[1]}"
        # Whoever knows a topic's name can write to it.
        self.shown = f"{origin_of(url)}/{topic[1][: min(4, len(topic[1]) // 2)]}…"
        self._has_written = False

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        # Not by id: ids are given in another order than the listing's, so one could be skipped.
        place = Place.of(cursor)
        since = place.since or "all"
        reply = yield from exchange(
            self.request("GET", f"{self.address}/json?poll=1&since={since}")
        )
        self.check_read(reply)
        if reply.headers.get("x-messages-truncated") == "1":
            raise LimitExceeded(f"{self.shown} holds more than the server will give back")
        posts = self._messages(reply)
        if not place.total:
            self._check_start([each.text for each in posts])
        return place.page(posts, True, reply.time(), self.settle)

    def _messages(self, reply: Reply) -> list[Post]:
        try:
            events = [json.loads(line) for line in reply.read().splitlines() if line.strip()]
            return [
                Post(
                    int(each["time"]), f"{each.get('message', '')}\n".encode(errors="surrogatepass")
                )
                for each in events
                if each["event"] == "message"
            ]
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
            raise not_understood(self) from None

    def _check_start(self, texts: list[bytes]) -> None:
        if not texts and not self._has_written:
            raise BoardMissing(
                f"{self.shown} has no messages: it is new, or its history has expired ({_EXPIRY})",
                "`boardkit init` starts a board there.",
            )
        if any(b"[bk1" in each for each in texts) and not any(_BEGINNING.search(t) for t in texts):
            raise BoardUnreachable(
                f"the history of {self.shown} has expired, and the board's opening with it"
                f" ({_EXPIRY})",
                "Verify a saved copy, or start a board on a new topic.",
            )

    def append(self, text: str, key: str) -> Flow[None]:
        self._has_written = True
        headers = {"Content-Type": PLAIN_TEXT}
        reply = yield from exchange(self.request("POST", self.address, headers, text.encode()))
        if reply.status == 429 and _QUOTAS.search(reply.file.read(1000)):
            reply.file.seek(0)
            raise Refused(
                f"{self.shown} takes no more for now: {describe(reply)}",
                "ntfy.sh allows 250 messages a day, and each renewal of a lease is one.",
            )
        reply.file.seek(0)
        if reply.status != 400:
            self.check_write(reply)
        words, answer = describe(reply), reply.json()
        answer = answer if isinstance(answer, dict) else {}
        # A message that is too long is turned into an attachment, if the server has those.
        if answer.get("code") == _ATTACHMENTS_ARE_OFF or "attachment" in answer:
            raise AppendTooLarge(_MESSAGE_BYTES)
        if reply.status == 400:
            raise Refused(f"{self.shown} refused the write: {words}")

    def check_common(self, reply: Reply) -> None:
        if reply.status == 429:
            raise Transient(describe(reply), retry_after=_REQUEST_SECONDS, turned_away=True)
        super().check_common(reply)
