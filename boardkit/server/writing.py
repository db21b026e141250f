"""PUT and POST: from a request to an `Append`, and from its `Receipt` to a reply."""

import asyncio
import re
from contextlib import suppress
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from boardkit import limits
from boardkit.server import content
from boardkit.server.model import Append, Producer
from boardkit.server.offsets import parse_offset
from boardkit.server.reading import board_headers, page_headers
from boardkit.server.refusal import Refusal
from boardkit.server.rules import too_long
from boardkit.server.service import BoardService
from boardkit.server.settings import Settings

Headers = dict[str, str]

#: With this header, the reply to an append has the text after that offset.
READ_FROM = "board-read-from"
_NEVER_EXPIRES = "Boards never expire, so {} is refused."
_NEVER_FORKS = "A board has one history, so {} is refused."
_REFUSED_ON_CREATE = {
    "Stream-TTL": _NEVER_EXPIRES,
    "Stream-Expires-At": _NEVER_EXPIRES,
    "Stream-Forked-From": _NEVER_FORKS,
    "Stream-Fork-Offset": _NEVER_FORKS,
    "Stream-Fork-Sub-Offset": _NEVER_FORKS,
}
_PRINTABLE = re.compile(rf"[ -~]{{1,{limits.SERVER_KEY_CHARS}}}")
_NUMBER = re.compile(r"[0-9]{1,16}")


async def create(request: Request, name: str, boards: BoardService, settings: Settings) -> Response:
    headers = _headers(request)
    for header, reason in _REFUSED_ON_CREATE.items():
        if header.lower() in headers:
            raise Refusal(400, reason.format(header))
    media_type = content.media_type(headers.get("content-type"), settings.any_type)
    if media_type != content.TEXT and not settings.any_type:
        raise Refusal(415, "This server holds text/plain boards only.")
    media_type = media_type or "application/octet-stream"
    body = await _body(request, headers, settings)
    if _is_past_cap(body, settings.cap_chars):
        raise too_long(settings.cap_chars)
    first = Append(
        name,
        media_type,
        content.to_stored(media_type, body),
        key=_printable(headers, "Idempotency-Key"),
        close=_closes(headers, settings),
    )
    board, is_new = await boards.create(first)
    if (board.media_type, board.closed) != (first.media_type, first.close):
        state = "closed" if board.closed else "open"
        raise Refusal(409, f"This board exists, holds {board.media_type} and is {state}.")
    reply = board_headers(board, board.tail, settings)
    if is_new:
        reply["location"] = f"{request.base_url}b/{quote(name)}"
    return Response(status_code=201 if is_new else 200, headers=reply)


async def append(request: Request, name: str, boards: BoardService, settings: Settings) -> Response:
    headers = _headers(request)
    body = await _body(request, headers, settings)
    close = _closes(headers, settings)
    media_type = content.media_type(headers.get("content-type"), settings.any_type) or ""
    if body and not media_type:
        raise Refusal(400, "An append needs a Content-Type.")
    stored = content.to_stored(media_type, body) if settings.any_type else body
    if not stored and (body or not close):
        raise Refusal(400, "There is nothing to append.")
    receipt = await boards.append(
        Append(
            name,
            media_type,
            stored,
            key=_printable(headers, "Idempotency-Key"),
            producer=_producer(headers),
            stream_seq=_printable(headers, "Stream-Seq"),
            if_match=_if_match(headers),
            close=close,
            past_cap=settings.cap_chars if _is_past_cap(body, settings.cap_chars) else None,
        )
    )
    reply = {"stream-next-offset": str(receipt.end)}
    if receipt.producer:
        reply["producer-epoch"] = str(receipt.producer.epoch)
        reply["producer-seq"] = str(receipt.producer.seq)
    if receipt.closed:
        reply["stream-closed"] = "true"
    if not receipt.is_new:
        reply["idempotent-replayed"] = "true"
    if start := parse_offset(headers.get(READ_FROM, "")):
        with suppress(Refusal):  # The append stands. A read of its own will say what is wrong.
            page = await boards.page(name, start)
            reply |= page_headers(page, settings) | {READ_FROM: headers[READ_FROM]}
            return Response(content.to_served(page.board.media_type, page.body), headers=reply)
    # The protocol tells a producer's new text from its repeat by 200 against 204.
    status = 200 if receipt.producer and receipt.is_new and stored else 204
    return Response(status_code=status, headers=reply)


def _headers(request: Request) -> Headers:
    # Starlette searches a list for each header, and an append asks for ten.
    return {key.decode("latin-1"): value.decode("latin-1") for key, value in request["headers"]}


async def _body(request: Request, headers: Headers, settings: Settings) -> bytes:
    if int(headers.get("content-length", 0)) > limits.SERVER_BODY_BYTES:
        raise _too_large(settings)
    body = bytearray()
    try:
        async with asyncio.timeout(settings.request_seconds):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limits.SERVER_BODY_BYTES:
                    raise _too_large(settings)
    except TimeoutError:
        reason = f"The body did not arrive within {settings.request_seconds:g} seconds."
        raise Refusal(408, reason, {"connection": "close"}) from None
    return bytes(body)


def _too_large(settings: Settings) -> Refusal:
    if 0 < 4 * settings.cap_chars <= limits.SERVER_BODY_BYTES:
        return too_long(settings.cap_chars)
    return Refusal(413, f"A body can be at most {limits.SERVER_BODY_BYTES} bytes.")


def _is_past_cap(body: bytes, cap_chars: int) -> bool:
    # A byte that is not UTF-8 counts as one character.
    return 0 < cap_chars < len(body) and len(body.decode(errors="surrogateescape")) > cap_chars


def _closes(headers: Headers, settings: Settings) -> bool:
    closes = headers.get("stream-closed", "").lower() == "true"
    if closes and not settings.allow_close:
        raise Refusal(403, "This server does not let writers close a board.")
    return closes


def _printable(headers: Headers, name: str) -> str | None:
    value = headers.get(name.lower())
    if value is not None and not _PRINTABLE.fullmatch(value):
        raise Refusal(
            400, f"{name} must be 1 to {limits.SERVER_KEY_CHARS} printable ASCII characters."
        )
    return value


def _producer(headers: Headers) -> Producer | None:
    producer_id = _printable(headers, "Producer-Id")
    epoch, seq = headers.get("producer-epoch"), headers.get("producer-seq")
    if producer_id is None and epoch is None and seq is None:
        return None
    if producer_id is None or epoch is None or seq is None:
        raise Refusal(400, "Send Producer-Id, Producer-Epoch and Producer-Seq together.")
    return Producer(producer_id, _number(epoch, "Producer-Epoch"), _number(seq, "Producer-Seq"))


def _number(text: str, name: str) -> int:
    if not _NUMBER.fullmatch(text) or int(text) > limits.SERVER_PRODUCER_NUMBER:
        raise Refusal(
            400, f"{name} must be a whole number from 0 to {limits.SERVER_PRODUCER_NUMBER}."
        )
    return int(text)


def _if_match(headers: Headers) -> tuple[str, ...] | None:
    tags = headers.get("if-match")
    return None if tags is None else tuple(tag.strip().strip('"') for tag in tags.split(","))
