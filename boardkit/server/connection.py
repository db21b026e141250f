"""Limits that uvicorn lacks: on a request's head, and on a peer that has stopped reading."""

import asyncio

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from boardkit import limits


def guarded_connection(request_seconds: float) -> type[asyncio.Protocol]:
    class Connection(_GuardedConnection):
        patience_seconds = request_seconds

    return Connection


class _GuardedConnection(HttpToolsProtocol):
    patience_seconds: float
    _in_head = False
    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_head()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for timer in (self._head_timer, self._write_timer):
            if timer:
                timer.cancel()

    def data_received(self, data: bytes) -> None:
        # The parser gets no more at once than a head has room for, so it never holds a long one.
        while data and not self.transport.is_closing():
            room = limits.SERVER_HEADER_BYTES - self._head_bytes
            piece, data, request_before = data[:room], data[room:], self.cycle
            super().data_received(piece)
            if self._in_head and self.cycle is request_before:
                self._head_bytes += len(piece)
                if self._head_bytes >= limits.SERVER_HEADER_BYTES:
                    self._refuse(
                        431, f"A request's head is at most {limits.SERVER_HEADER_BYTES} bytes."
                    )
        # Uvicorn stops its idle timer at any byte, even one that starts no request.
        if self.cycle is None or self.cycle.response_complete:
            self._expect_head()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._in_head = True

    def on_headers_complete(self) -> None:
        self._in_head, self._head_bytes = False, 0
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None
        super().on_headers_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._expect_progress(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer:
            self._write_timer.cancel()

    def _expect_head(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(self.patience_seconds, self._head_is_late)

    def _head_is_late(self) -> None:
        if self._in_head:
            self._refuse(408, f"The request did not arrive in {self.patience_seconds:g} seconds.")
        self.transport.close()

    def _expect_progress(self, unsent_before: int | None) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent == unsent_before:
            self.transport.abort()
        else:
            seconds = self.patience_seconds
            self._write_timer = self.loop.call_later(seconds, self._expect_progress, unsent)

    def _refuse(self, status: int, reason: str) -> None:
        if not self.transport.is_closing():
            rest = (
                "content-type: text/plain; charset=utf-8\r\nconnection: close\r\n"
                f"content-length: {len(reason) + 1}\r\n\r\n{reason}\n"
            )
            self.transport.write(STATUS_LINE[status] + rest.encode())
            self.transport.close()
