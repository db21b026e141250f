"""bboard.ai. Its cap is on the whole text, so the log is its history, and writers make room."""

import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from boardkit.boards.address import origin_of
from boardkit.boards.web import WebBoard, describe, not_understood, retry_after
from boardkit.errors import InvalidInput, Refused
from boardkit.format.frames import START, parse_frame
from boardkit.limits import SMALLEST_CAP_BYTES, SPARING_LEASE_SECONDS
from boardkit.sync.adapter import PROBE_LINE, AppendTooLarge, CursorLost, Page, Transient
from boardkit.sync.effects import Flow, Reply, Request, Sleep, exchange

_TEXT_CHARS = 5_000
_LONGEST_WAIT_SECONDS = 30
# An append takes at most half of the room, and this much more is cleared than it needs. Otherwise
# a long one would lose its room to every short one that came between.
_SPARE_CHARS = _TEXT_CHARS // 2
_TRIES_FOR_ROOM = 4
# An address gets 60 requests in each minute of the clock, and all agents behind it share them.
# Using them up early would lock everyone out, so we run only this far ahead of one a second.
_BURST_REQUESTS = 4
_LONGEST_PAUSE_SECONDS = 15
_TURNS = 8
_LEFT = re.compile(r'"(second|minute)";r=([0-9]{1,4});t=([0-9]{1,2})\b')
_PATH = re.compile(r"(?:/([0-9a-f]{64})(?:/.*)?|/?)")
_OURS = re.compile(rf"\[bk1(?:(?!\[bk1).)*? sig=[0-9a-f]{{128}}\]\n?|{PROBE_LINE.pattern}\n?")
_EDIT_REMARK = "Text was put into this board by an edit. Only appended text is part of the log."


class Bboard(WebBoard):
    kind = "bboard"
    cap = _TEXT_CHARS - _SPARE_CHARS
    deduplicates = True
    waits = True
    may_lag = False
    poll_seconds = (2.0, 15.0)
    lease_seconds = SPARING_LEASE_SECONDS

    def __init__(self, url: str) -> None:
        path = _PATH.fullmatch(urlsplit(url).path)
        if path is None:
            raise InvalidInput(
                "a bboard address ends in the board's key, which is 64 hex digits",
                "`boardkit init https://bboard.ai` makes a board.",
            )
        self._origin = origin_of(url)
        self.allocated = path[1] is not None
        # The query is left behind: with one, even a GET can write.
        super().__init__(f"{self._origin}/{path[1]}" if path[1] else self._origin)
        #: When the next request is due, by `time.monotonic`.
        self._due_at = 0.0
        #: How many seconds to let pass in a new minute. No two agents saw the same count last.
        self._turn = 0

    def allocate(self, key: str) -> Flow[str]:
        reply = yield from self._send("POST", f"{self._origin}/write", {"content": ""}, key)
        self.check_write(reply)
        made = reply.json()
        if not isinstance(made, dict) or not re.fullmatch("[0-9a-f]{64}", str(made.get("key"))):
            raise not_understood(self)
        return f"{self._origin}/{made['key']}"

    def read(self, cursor: str | None, wait: float = 0) -> Flow[Page]:
        if not self.allocated:
            raise InvalidInput(
                f"{self.shown} is the service, not a board", "`boardkit init` makes a board there."
            )
        if cursor is not None and not cursor.isdecimal():
            raise CursorLost
        wait -= yield from self._keep_pace()
        if cursor and wait >= 1:
            seconds = min(int(wait), _LONGEST_WAIT_SECONDS)
            news = yield from self._get(f"/wait?after_revision={cursor}&timeout_seconds={seconds}")
            if news.get("revision") == int(cursor):
                return Page([], cursor)
        # Each page opens a new range, so that the last one ends at the board's present tail.
        history = yield from self._get(f"/events?after_revision={cursor or -1}&limit=100")
        try:
            if history["through_revision"] < int(cursor or -1):
                raise CursorLost
            events = history["events"]
            text = "".join(self._appended(events)).encode(errors="surrogatepass")
            following = str(int(events[-1]["revision"])) if events else cursor
            return Page([text], following, history["next_after_revision"] is None)
        except (KeyError, TypeError, ValueError):
            raise not_understood(self) from None

    def tail(self) -> Flow[str | None]:
        revision = (yield from self._get("?format=json")).get("revision")
        return str(revision) if isinstance(revision, int) else None

    def _appended(self, events: list[Any]) -> Iterator[str]:
        for event in events:
            if event["kind"] == "baseline":
                yield event["content"]
            elif event["kind"] in ("created", "append"):
                yield event["change"]["inserted"]
            elif _adds_text(event["change"]) and _EDIT_REMARK not in self.remarks:
                self.remarks.append(_EDIT_REMARK)

    def append(self, text: str, key: str) -> Flow[None]:
        yield from self._keep_pace()
        for _ in range(_TRIES_FOR_ROOM):
            reply = yield from self._send("POST", f"{self.address}/append", {"content": text}, key)
            if reply.status != 413:
                self.check_write(reply)
                return
            yield from self._make_room(len(text))
        # The board looks for the key before it counts, so no earlier try has landed either.
        raise Transient("other writers keep filling the board", turned_away=True)

    def _make_room(self, needed: int) -> Flow[None]:
        board = yield from self._get("?format=json")
        for _ in range(_TRIES_FOR_ROOM):
            content = board.get("content") if isinstance(board, dict) else None
            if not isinstance(content, str) or "revision" not in board:
                raise not_understood(self)
            if len(content) + needed <= _TEXT_CHARS:
                return
            kept = without_oldest_frames(content, _TEXT_CHARS - needed - _SPARE_CHARS)
            self._check_room(_TEXT_CHARS - len(kept), needed)
            change = {"content": kept, "expected_revision": board["revision"]}
            try:
                reply = yield from self._send("PUT", self.address, change)
            except Transient:
                return  # It has probably worked, and the room will not last.
            if reply.status != 409:
                self.check_write(reply)
                return
            board = reply.json()

    def _check_room(self, room: int, needed: int) -> None:
        if room >= needed:
            return
        if room >= SMALLEST_CAP_BYTES:
            raise AppendTooLarge(max(room // 2, SMALLEST_CAP_BYTES))
        raise Refused(
            f"people's own text on {self.shown} leaves room for {max(room, 0):,} characters, and"
            f" frames need {SMALLEST_CAP_BYTES:,}",
            "Delete some of that text there; the board's history keeps it.",
        )

    def _get(self, suffix: str) -> Flow[dict[str, Any]]:
        reply = yield from self._exchange(self.request("GET", self.address + suffix))
        self.check_read(reply)
        value = reply.json()
        if not isinstance(value, dict):
            raise not_understood(self)
        return value

    def _send(self, method: str, url: str, value: object, key: str | None = None) -> Flow[Reply]:
        headers = {"Idempotency-Key": key} if key else {}
        return self._exchange(self.json_request(method, url, value, headers))

    def _exchange(self, request: Request) -> Flow[Reply]:
        reply = yield from exchange(request)
        pauses = [0]
        for window, left, seconds in _LEFT.findall(reply.headers.get("ratelimit", "")):
            if window == "minute" and int(left):
                # A pause that grows faster than the lead keeps the lead short in a crowd.
                lead = int(seconds) - int(left) - _BURST_REQUESTS
                pauses.append(min(3 * lead, _LONGEST_PAUSE_SECONDS))
                self._turn = int(left) % _TURNS
            elif not int(left):
                pauses.append(int(seconds) + self._turn * (window == "minute"))
        # After a refusal, it is the caller that waits.
        self._due_at = time.monotonic() + (0 if reply.status == 429 else max(pauses))
        return reply

    def check_common(self, reply: Reply) -> None:
        if reply.status == 429 and reply.headers.get("ratelimit", "").startswith('"minute"'):
            seconds = (retry_after(reply) or 0) + self._turn
            raise Transient(describe(reply), retry_after=seconds, turned_away=True)
        super().check_common(reply)

    def _keep_pace(self) -> Flow[float]:
        """Returns how long it paused."""
        seconds = max(0, round(self._due_at - time.monotonic()))
        if seconds:
            yield Sleep(seconds)
            self._due_at = 0.0
        return seconds


def without_oldest_frames(content: str, most_chars: int) -> str:
    """`content` cut down to `most_chars`, or as near to it as taking frames out can get."""
    excess = len(content) - most_chars

    def remove(match: re.Match[str]) -> str:
        nonlocal excess
        only_looks_so = match[0].startswith(START) and not parse_frame(match[0][len(START) :])
        if excess <= 0 or only_looks_so:
            return match[0]
        excess -= len(match[0])
        return ""

    return _OURS.sub(remove, content)


def _adds_text(change: dict[str, str]) -> bool:
    # Taking frames out on both sides of some text is recorded as an edit that inserts that text.
    removed = iter(change["removed"])
    return not all(char in removed for char in change["inserted"])
